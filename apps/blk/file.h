/* SPDX-License-Identifier: BSD-3-Clause */

/* The regular file or block device that a target serves. */

#ifndef BLK_FILE_H
#define BLK_FILE_H

#include <stdbool.h>
#include <stdint.h>

#include "blk/protocol.h"

/* Buffers start at multiples of this, which direct I/O must be content with. */
#define FILE_PAGE 4096u

enum file_access { FILE_DIRECT, FILE_CACHED, FILE_IN_MEMORY };

struct file {
	const char *path;
	int fd;
	bool read_only;
	enum file_access access;
	uint64_t size;
	uint32_t sector; /* The unit of I/O: a power of two that divides the size. */
	struct blk_id id;
};

/* Opens and locks it, waiting up to @timeout_ns for another holder. Logs why it gives false. */
bool file_open(struct file *file, const char *path, bool read_only, uint64_t timeout_ns);
void file_close(struct file *file);

#endif /* BLK_FILE_H */
