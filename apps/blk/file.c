/* SPDX-License-Identifier: BSD-3-Clause */

#include "blk/file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include <rte_bitops.h>

#include "common/clock.h"
#include "common/output.h"
#include "common/signals.h"

#define SECTOR_MAX (64u << 10)
#define RETRY_NS (2 * APP_MS)

/*
 * The lock belongs to the open file, which each request in io_uring refers to. So it outlasts
 * a killed target for as long as one of its writes could still land.
 */
static int
open_locked(struct file *file, bool is_device)
{
	/* O_EXCL refuses a device that is mounted. */
	int mode = file->read_only ? O_RDONLY : O_RDWR | (is_device ? O_EXCL : 0);
	int error;

	file->fd = open(file->path, mode | O_CLOEXEC);
	if (file->fd < 0)
		return errno;
	if (flock(file->fd, (file->read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0)
		return 0;
	error = errno == EWOULDBLOCK ? EBUSY : errno;
	file_close(file);
	return error;
}

static bool
claim(struct file *file, bool is_device, uint64_t timeout_ns)
{
	uint64_t deadline = app_now_ns() + timeout_ns;
	int error = open_locked(file, is_device);

	if (error == EBUSY && timeout_ns > 0)
		app_log("waiting for %s, which is in use", file->path);
	while (error == EBUSY && app_now_ns() < deadline && !app_stop_requested()) {
		nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
		error = open_locked(file, is_device);
	}
	if (error == EBUSY)
		app_log("cannot serve %s: another target or program has locked it%s", file->path,
			is_device ? ", or it is mounted" : "");
	else if (error != 0)
		app_log("cannot open %s for %s: %s", file->path,
			file->read_only ? "reading" : "writing", strerror(error));
	return error == 0;
}

static void
set_id(struct file *file, uint64_t where, uint64_t when)
{
	rte_be64_t halves[] = {rte_cpu_to_be_64(where), rte_cpu_to_be_64(when)};

	memcpy(&file->id, halves, sizeof(file->id));
}

static bool
add_flag(const struct file *file, int flag)
{
	return fcntl(file->fd, F_SETFL, fcntl(file->fd, F_GETFL) | flag) == 0;
}

static int
examine_device(struct file *file, const struct statx *status)
{
	uint64_t sequence = 0;
	int read_only = 0;
	int sector = 0;

	if (ioctl(file->fd, BLKGETSIZE64, &file->size) < 0 ||
	    ioctl(file->fd, BLKSSZGET, &sector) < 0 || ioctl(file->fd, BLKROGET, &read_only) < 0 ||
	    !add_flag(file, O_DIRECT))
		return errno;
	if (read_only && !file->read_only)
		return EROFS;
	file->access = FILE_DIRECT;
	file->sector = sector;
	/* It tells one medium from the next, on kernels that have it. */
	ioctl(file->fd, BLKGETDISKSEQ, &sequence);
	set_id(file, (uint64_t)status->stx_rdev_major << 32 | status->stx_rdev_minor, sequence);
	return 0;
}

/* The unit of direct I/O, or 0 if it cannot be used. */
static uint32_t
direct_sector(const struct statx *status)
{
	uint32_t sector = FILE_PAGE;

	if (status->stx_mask & STATX_DIOALIGN)
		sector = RTE_MAX(status->stx_dio_offset_align, status->stx_dio_mem_align);
	if (!rte_is_power_of_2(sector) || sector > SECTOR_MAX ||
	    status->stx_dio_mem_align > FILE_PAGE)
		return 0;
	/* A part of a sector at the end needs the page cache, and the two ways do not mix. */
	return status->stx_size % sector == 0 ? sector : 0;
}

/* An inode's number is used again, but not with the same generation and time of birth. */
static void
identify_regular(struct file *file, const struct statx *status, const struct statfs *system)
{
	uint64_t system_id;
	uint64_t born = 0;
	long generation = 0;

	memcpy(&system_id, &system->f_fsid, sizeof(system_id));
	if (status->stx_mask & STATX_BTIME)
		born = status->stx_btime.tv_sec * APP_SECOND + status->stx_btime.tv_nsec;
	ioctl(file->fd, FS_IOC_GETVERSION, &generation);
	set_id(file, system_id ^ status->stx_ino, born ^ (uint64_t)generation);
}

static int
examine_regular(struct file *file, const struct statx *status)
{
	uint32_t sector = direct_sector(status);
	struct statfs system;

	if (fstatfs(file->fd, &system) < 0)
		return errno;
	if (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)
		file->access = FILE_IN_MEMORY;
	else if (sector != 0 && add_flag(file, O_DIRECT))
		file->access = FILE_DIRECT;
	else
		file->access = FILE_CACHED;
	file->sector = file->access == FILE_DIRECT ? sector : 1;
	file->size = status->stx_size;
	/* It saves time on each read, but is for the file's owner alone. */
	add_flag(file, O_NOATIME);
	identify_regular(file, status, &system);
	return 0;
}

static bool
examine(struct file *file)
{
	unsigned int wanted = STATX_BASIC_STATS | STATX_BTIME | STATX_DIOALIGN;
	struct statx status;
	int error;

	if (statx(file->fd, "", AT_EMPTY_PATH, wanted, &status) < 0)
		error = errno;
	else if (S_ISBLK(status.stx_mode))
		error = examine_device(file, &status);
	else
		error = examine_regular(file, &status);
	if (error == EROFS)
		app_log("cannot serve %s: the device is read-only; give --read-only", file->path);
	else if (error != 0)
		app_log("cannot examine %s: %s", file->path, strerror(error));
	else if (file->size == 0)
		app_log("cannot serve %s: it is empty, and a disk never grows", file->path);
	return error == 0 && file->size > 0;
}

bool
file_open(struct file *file, const char *path, bool read_only, uint64_t timeout_ns)
{
	struct stat status;

	*file = (struct file){.path = path, .fd = -1, .read_only = read_only};
	/* To open anything else may block, or have effects. */
	if (stat(path, &status) < 0)
		app_log("cannot open %s: %s", path, strerror(errno));
	else if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
		app_log("cannot serve %s: it is neither a regular file nor a block device", path);
	else if (claim(file, S_ISBLK(status.st_mode), timeout_ns) && !examine(file))
		file_close(file);
	return file->fd >= 0;
}

void
file_close(struct file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}
