/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs requests on the file through io_uring, without blocking the lcore. */

#ifndef BLK_DISK_H
#define BLK_DISK_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

#include "blk/file.h"
#include "blk/io.h"

struct disk;

/* One source of requests. */
struct disk_user {
	struct io_queue finished; /* For the user to take. */
	unsigned int running;
	bool cancelled; /* Set it to have requests finish early, with -ECANCELED. */
	int buffer_index;
};

/* The kernel's workers run on @cpus, but for the caller's. Logs why it gives NULL. */
struct disk *disk_create(const struct file *file, const cpu_set_t *cpus);
void disk_destroy(struct disk *disk);

void disk_user_init(struct disk_user *user);

/* Pins the memory that all the user's buffers are in, if the kernel allows. */
void disk_pin(struct disk *disk, struct disk_user *user, void *base, size_t length);
void disk_unpin(struct disk *disk, struct disk_user *user);

/* Starts a request that lies within the file. It ends in the user's "finished". */
void disk_submit(struct disk *disk, struct disk_user *user, struct io *io);

/* Makes the calls that are due and takes their results. Gives whether any request runs on. */
bool disk_poll(struct disk *disk);

/* A count that grows whenever a request starts or a call ends. */
uint64_t disk_activity(const struct disk *disk);

#endif /* BLK_DISK_H */
