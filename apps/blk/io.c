/* SPDX-License-Identifier: BSD-3-Clause */

#include "blk/io.h"

/* fallocate() locks the file against other clients, so it gets this much at a time. */
#define FALLOCATE_MAX (32u << 20)

static uint64_t
sector_start(uint64_t offset, const struct file *file)
{
	return offset & ~(uint64_t)(file->sector - 1);
}

/* A partial request's buffer has a spare sector, then room for each sector that it touches. */
uint32_t
io_buffer_size(const struct io *io, const struct file *file)
{
	uint32_t spare = io_is_partial(io, file) ? file->sector : 0;

	if (blk_op_moves_data(io->op))
		return spare + (io->end - sector_start(io->offset, file));
	return io->op == BLK_OP_ZERO ? spare : 0;
}

uint8_t *
io_payload(const struct io *io, const struct file *file)
{
	if (!io_is_partial(io, file))
		return io->buffer;
	return io->buffer + file->sector + (io->offset - sector_start(io->offset, file));
}

static uint8_t *
payload_at_position(const struct io *io, const struct file *file)
{
	return io_payload(io, file) + (io->position - io->offset);
}

static void
choose_step(struct io *io, const struct file *file)
{
	if (io->position >= io->end)
		io->step = IO_DONE;
	else if (io->position != sector_start(io->position, file) ||
		 io->end - io->position < file->sector)
		io->step = IO_READ_SECTOR;
	else if (blk_op_moves_data(io->op))
		io->step = io->op == BLK_OP_READ ? IO_READ : IO_WRITE;
	else
		io->step = io->way_to_zero;
}

void
io_begin(struct io *io, const struct file *file)
{
	bool may_trim = io->op == BLK_OP_TRIM || (io->flags & BLK_FLAG_MAY_TRIM);

	if (io->op == BLK_OP_TRIM) {
		io->end = sector_start(io->end, file);
		io->offset = RTE_MIN(sector_start(io->offset + file->sector - 1, file), io->end);
	}
	io->status = 0;
	io->position = io->offset;
	io->way_to_zero = may_trim ? IO_PUNCH_HOLE : IO_ZERO_RANGE;
	choose_step(io, file);
}

struct io_call
io_call(const struct io *io, const struct file *file)
{
	uint64_t whole = sector_start(io->end, file) - io->position;

	switch (io->step) {
	case IO_READ:
	case IO_WRITE:
		return (struct io_call){payload_at_position(io, file), io->position, whole};
	case IO_READ_SECTOR:
	case IO_WRITE_SECTOR:
		return (struct io_call){io->buffer, sector_start(io->position, file), file->sector};
	case IO_WRITE_ZEROES:
		return (struct io_call){NULL, io->position, RTE_MIN(whole, IO_ZEROES_SIZE)};
	default:
		return (struct io_call){NULL, io->position, RTE_MIN(whole, FALLOCATE_MAX)};
	}
}

void
io_fail(struct io *io, int error)
{
	io->status = error;
	io->step = IO_DONE;
}

static void
move_on(struct io *io, const struct file *file, uint64_t position)
{
	io->position = position;
	choose_step(io, file);
}

static void
on_sector_read(struct io *io, const struct file *file)
{
	uint64_t start = sector_start(io->position, file);
	uint64_t end = RTE_MIN(start + file->sector, io->end);
	uint8_t *part = io->buffer + (io->position - start);

	if (io->op == BLK_OP_READ) {
		memcpy(payload_at_position(io, file), part, end - io->position);
		move_on(io, file, end);
		return;
	}
	if (io->op == BLK_OP_WRITE)
		memcpy(part, payload_at_position(io, file), end - io->position);
	else
		memset(part, 0, end - io->position);
	io->step = IO_WRITE_SECTOR;
}

static void
on_fallocate(struct io *io, const struct file *file, int result)
{
	if (result == 0)
		move_on(io, file, io->position + io_call(io, file).length);
	else if (result != -EOPNOTSUPP && result != -EINVAL && result != -ENODEV)
		io_fail(io, result);
	else if (io->op == BLK_OP_TRIM)
		io->step = IO_DONE;
	else
		io->step = ++io->way_to_zero;
}

void
io_advance(struct io *io, const struct file *file, int result)
{
	if (result == -EINTR || result == -EAGAIN)
		return;
	if (io->step == IO_PUNCH_HOLE || io->step == IO_ZERO_RANGE)
		on_fallocate(io, file, result);
	else if (result < 0)
		io_fail(io, result);
	else if ((uint32_t)result < file->sector)
		io_fail(io, -EIO); /* Something has cut the file short. */
	else if (io->step == IO_READ_SECTOR)
		on_sector_read(io, file);
	else
		move_on(io, file, sector_start(io->position, file) + sector_start(result, file));
}
