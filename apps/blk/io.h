/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One request's work on the file, as a series of system calls. This decides which comes
 * next and what its result means; disk.c makes them.
 */

#ifndef BLK_IO_H
#define BLK_IO_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "blk/file.h"

#define IO_ZEROES_SIZE (1u << 20)

enum io_step {
	IO_READ,
	IO_WRITE,
	IO_READ_SECTOR, /* Direct I/O cannot move a part of a sector. */
	IO_WRITE_SECTOR,
	/* The ways to zero, each the fallback of the one before. */
	IO_PUNCH_HOLE,
	IO_ZERO_RANGE,
	IO_WRITE_ZEROES,
	IO_DONE,
};

STAILQ_HEAD(io_queue, io);

struct io {
	enum blk_op op;
	uint16_t flags;
	uint64_t offset;
	uint64_t end;
	uint8_t *buffer; /* Of io_buffer_size() bytes, at a multiple of FILE_PAGE. */
	int status;

	enum io_step step;
	uint64_t position;
	enum io_step way_to_zero;

	STAILQ_ENTRY(io) next; /* For whoever has it. */

	/* For disk.c. */
	struct disk_user *user;
	TAILQ_ENTRY(io) change;
	struct io_queue blocked;
};

/* The arguments of a step's call. */
struct io_call {
	uint8_t *bytes; /* NULL unless they are in the buffer. */
	uint64_t offset;
	uint32_t length;
};

static inline struct io *
io_pop(struct io_queue *queue)
{
	struct io *io = STAILQ_FIRST(queue);

	if (io != NULL)
		STAILQ_REMOVE_HEAD(queue, next);
	return io;
}

/* Whether it starts or ends inside a sector. */
static inline bool
io_is_partial(const struct io *io, const struct file *file)
{
	return ((io->offset | io->end) & (file->sector - 1)) != 0;
}

uint32_t io_buffer_size(const struct io *io, const struct file *file);

/* Where in the buffer the bytes of a read or write are. */
uint8_t *io_payload(const struct io *io, const struct file *file);

/* Each of these sets "step". With IO_DONE, "status" is 0 or -errno. */
void io_begin(struct io *io, const struct file *file);
void io_advance(struct io *io, const struct file *file, int result);
void io_fail(struct io *io, int error);

struct io_call io_call(const struct io *io, const struct file *file);

#endif /* BLK_IO_H */
