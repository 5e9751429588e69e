/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands between rdma-core and libc, and answers for the two device nodes. Until the model is
 * started, and for every other file, each call goes straight through.
 */

#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "model.h"

#define UVERBS_NODE "/dev/infiniband/uverbs0"
#define CM_NODE "/dev/infiniband/rdma_cm"
#define FILES_MAX 4096

#define NEXT(name)                                                                                 \
	({                                                                                         \
		static __typeof__(name) *next;                                                     \
		if (__atomic_load_n(&next, __ATOMIC_RELAXED) == NULL)                              \
			__atomic_store_n(&next, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);        \
		next;                                                                              \
	})

static const char *const sysfs[][2] = {
	{"class/misc/rdma_cm/abi_version", "4"},
	{"class/infiniband_verbs/abi_version", "6"},
	{"class/infiniband_verbs/uverbs0/ibdev", CONNECTX_DEVICE},
	{"class/infiniband_verbs/uverbs0/abi_version", "1"},
	{"class/infiniband_verbs/uverbs0/dev", "231:192"},
	{"class/infiniband/" CONNECTX_DEVICE "/node_type", "1: CA"},
	{"class/infiniband/" CONNECTX_DEVICE "/node_guid", "0002:c903:0000:0001"},
	{"class/infiniband/" CONNECTX_DEVICE "/device/modalias", "pci:v000015B3d00001017sv0"},
};

static const struct stat *
node_status(void)
{
	static struct stat status = {.st_mode = S_IFCHR | 0666};

	status.st_rdev = makedev(231, 192);
	return &status;
}

static bool started;
static struct file *files[FILES_MAX];

static void
write_sysfs_file(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')) != NULL;) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	file = fopen(path, "we");
	INSIST(file != NULL, "cannot write %s", path);
	fprintf(file, "%s\n", text);
	fclose(file);
}

void
connectx_start(const char *folder)
{
	if (started)
		return;
	for (size_t i = 0; i < sizeof(sysfs) / sizeof(sysfs[0]); i++)
		write_sysfs_file(folder, sysfs[i][0], sysfs[i][1]);
	setenv("SYSFS_PATH", folder, 1);
	started = true;
}

static struct file *
file_of(int fd)
{
	return fd >= 0 && fd < FILES_MAX ? files[fd] : NULL;
}

static int
file_open(bool is_cm)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct file *file = calloc(1, sizeof(*file));

	INSIST(file != NULL && fd >= 0 && fd < FILES_MAX, "too many open files");
	*file = (struct file){.fd = fd, .is_cm = is_cm, .async_out = -1};
	files[fd] = file;
	return fd;
}

static int
fail_with(int error)
{
	errno = error;
	return -1;
}

/* A host that has RDMA would list its own devices there. */
int
socket(int domain, int type, int protocol)
{
	if (started && domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return fail_with(EPROTONOSUPPORT);
	return NEXT(socket)(domain, type, protocol);
}

int
stat(const char *path, struct stat *status)
{
	if (!started || strcmp(path, UVERBS_NODE) != 0)
		return NEXT(stat)(path, status);
	*status = *node_status();
	return 0;
}

int
fstat(int fd, struct stat *status)
{
	if (file_of(fd) == NULL)
		return NEXT(fstat)(fd, status);
	*status = *node_status();
	return 0;
}

int
open(const char *path, int flags, ...)
{
	bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
	va_list args;
	mode_t mode;

	if (started && (strcmp(path, UVERBS_NODE) == 0 || strcmp(path, CM_NODE) == 0))
		return file_open(strcmp(path, CM_NODE) == 0);
	va_start(args, flags);
	mode = has_mode ? va_arg(args, mode_t) : 0;
	va_end(args);
	return NEXT(open)(path, flags, mode);
}

int
close(int fd)
{
	struct file *file = file_of(fd);

	if (file != NULL) {
		files[fd] = NULL;
		uverbs_close(file);
		free(file);
	}
	return NEXT(close)(fd);
}

void *
mmap(void *addr, size_t length, int protection, int flags, int fd, off_t offset)
{
	void *page;

	if (file_of(fd) == NULL)
		return NEXT(mmap)(addr, length, protection, flags, fd, offset);
	page = NEXT(mmap)(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	INSIST(page != MAP_FAILED, "cannot map a page of registers");
	model_lock();
	uverbs_note_mapping(offset, page);
	model_unlock();
	return page;
}

int
ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list args;
	int error;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	if (file_of(fd) == NULL)
		return NEXT(ioctl)(fd, request, argument);
	model_lock();
	error = uverbs_ioctl(argument);
	model_unlock();
	return error == 0 ? 0 : fail_with(error);
}

ssize_t
write(int fd, const void *bytes, size_t length)
{
	struct file *file = file_of(fd);
	int error;

	if (file == NULL)
		return NEXT(write)(fd, bytes, length);
	model_lock();
	error = file->is_cm ? cm_write(file, bytes) : uverbs_write(file, bytes);
	model_unlock();
	return error == 0 ? (ssize_t)length : fail_with(error);
}
