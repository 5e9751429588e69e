/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/file.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <rte_common.h>

void
weir_mapping_close(struct weir_mapping *mapping)
{
	if (mapping->base != NULL)
		munmap(mapping->base, mapping->size);
	*mapping = (struct weir_mapping){0};
}

bool
weir_mapping_open(struct weir_mapping *mapping, int fd, size_t size, bool writable)
{
	void *base = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0),
			  MAP_SHARED | MAP_POPULATE, fd, 0);

	if (base == MAP_FAILED)
		return false;
	*mapping = (struct weir_mapping){base, size};
	/* A child that kept our mapping would keep the pages after we are done with them. */
	madvise(base, size, MADV_DONTFORK);
	if (madvise(base, size, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0 ||
	    errno == EINVAL)
		return true;
	weir_mapping_close(mapping);
	return false;
}

bool
weir_file_is_sealed(int fd, int seals, struct stat *status)
{
	int found = fcntl(fd, F_GET_SEALS);

	return found >= 0 && (found & seals) == seals && fstat(fd, status) == 0;
}

bool
weir_file_is_on_tmpfs(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

size_t
weir_host_memory(void)
{
	return (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
}

static int
file_create(struct weir_mapping *mapping, const char *name, size_t size, unsigned int flags,
	    int seals)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
	struct stat status;
	int error;

	if (fd < 0)
		return -1;
	if (fstat(fd, &status) == 0) {
		size = RTE_ALIGN_CEIL(size, (size_t)status.st_blksize);
		if (ftruncate(fd, (off_t)size) == 0 && weir_mapping_open(mapping, fd, size, true) &&
		    fcntl(fd, F_ADD_SEALS, seals) == 0)
			return fd;
	}
	error = errno;
	weir_mapping_close(mapping);
	close(fd);
	errno = error;
	return -1;
}

static int
file_create_either(struct weir_mapping *mapping, const char *name, size_t size, bool try_hugepages,
		   int seals)
{
	int fd = try_hugepages ? file_create(mapping, name, size, MFD_HUGETLB, seals) : -1;

	return fd >= 0 ? fd : file_create(mapping, name, size, 0, seals);
}

int
weir_sized_file_create(struct weir_mapping *mapping, const char *name, size_t size,
		       bool try_hugepages)
{
	return file_create_either(mapping, name, size, try_hugepages, WEIR_FILE_SIZE_SEALS);
}

int
weir_sealed_file_create(struct weir_mapping *mapping, const char *name, size_t size,
			bool try_hugepages)
{
	return file_create_either(mapping, name, size, try_hugepages, WEIR_FILE_SEALS);
}
