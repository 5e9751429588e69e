/* SPDX-License-Identifier: BSD-3-Clause */

#include "blk/disk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <liburing.h>
#include <rte_branch_prediction.h>

#include "common/output.h"

#define SUBMISSIONS 256
#define COMPLETIONS 8192 /* The kernel holds back what does not fit. */
#define PINS 1024
#define NOT_PINNED (-1)

TAILQ_HEAD(io_list, io);

struct disk {
	const struct file *file;
	struct io_uring ring;
	void *zeroes;
	unsigned int running;
	uint64_t activity;
	struct io_queue ready; /* Their next call is due. */

	struct io_list changes; /* Writes, trims and zeroes, oldest first. */
	unsigned int partial_changes;

	/* One fdatasync() at a time: of two, only one would learn of an error. */
	struct io_queue syncing;
	struct io_queue unsynced;
	int sync_error;

	bool pinned[PINS];
};

static void
finish(struct disk *disk, struct io *io)
{
	disk->running--;
	io->user->running--;
	STAILQ_INSERT_TAIL(&io->user->finished, io, next);
}

/* Changes */

static bool
is_change(const struct io *io)
{
	return io->op != BLK_OP_READ && io->op != BLK_OP_FLUSH;
}

/* A partial change writes back what it read of a sector, which would undo another change. */
static bool
conflict(const struct io *a, const struct io *b, const struct file *file)
{
	uint64_t within = file->sector - 1;

	return (a->offset & ~within) < b->end && (b->offset & ~within) < a->end &&
	       (io_is_partial(a, file) || io_is_partial(b, file));
}

static void
start_or_block(struct disk *disk, struct io *io)
{
	struct io *older = disk->partial_changes > 0 ? TAILQ_PREV(io, io_list, change) : NULL;

	while (older != NULL && !conflict(older, io, disk->file))
		older = TAILQ_PREV(older, io_list, change);
	STAILQ_INSERT_TAIL(older != NULL ? &older->blocked : &disk->ready, io, next);
}

static void
begin_change(struct disk *disk, struct io *io)
{
	STAILQ_INIT(&io->blocked);
	TAILQ_INSERT_TAIL(&disk->changes, io, change);
	disk->partial_changes += io_is_partial(io, disk->file);
	start_or_block(disk, io);
}

static void
end_change(struct disk *disk, struct io *io)
{
	struct io *blocked;

	TAILQ_REMOVE(&disk->changes, io, change);
	disk->partial_changes -= io_is_partial(io, disk->file);
	while ((blocked = io_pop(&io->blocked)) != NULL)
		start_or_block(disk, blocked);
}

/* Flushes */

static void
on_synced(struct disk *disk, int result)
{
	struct io *io;

	/* Linux reports lost writes once, and they stay lost. */
	if (result < 0 && disk->sync_error == 0) {
		disk->sync_error = result;
		app_log("cannot flush %s: %s; writes may be lost, so every later flush will fail",
			disk->file->path, strerror(-result));
	}
	while ((io = io_pop(&disk->syncing)) != NULL) {
		io->status = disk->sync_error;
		finish(disk, io);
	}
}

static void
start_sync(struct disk *disk)
{
	struct io_uring_sqe *sqe;

	if (disk->file->read_only || disk->file->access == FILE_IN_MEMORY) {
		STAILQ_CONCAT(&disk->syncing, &disk->unsynced);
		on_synced(disk, 0);
		return;
	}
	sqe = io_uring_get_sqe(&disk->ring);
	if (sqe == NULL)
		return;
	STAILQ_CONCAT(&disk->syncing, &disk->unsynced);
	io_uring_prep_fsync(sqe, disk->file->fd, IORING_FSYNC_DATASYNC);
	io_uring_sqe_set_data(sqe, NULL);
}

/* Calls */

static void
on_last_call(struct disk *disk, struct io *io)
{
	bool needs_sync = io->op == BLK_OP_FLUSH || (io->flags & BLK_FLAG_FUA);

	if (is_change(io))
		end_change(disk, io);
	if (needs_sync && io->status == 0)
		STAILQ_INSERT_TAIL(&disk->unsynced, io, next);
	else
		finish(disk, io);
}

static void
on_result(struct disk *disk, struct io *io, int result)
{
	io_advance(io, disk->file, result);
	if (io->step == IO_DONE)
		on_last_call(disk, io);
	else
		STAILQ_INSERT_TAIL(&disk->ready, io, next);
}

static void
prepare_transfer(struct io_uring_sqe *sqe, int fd, const struct io *io, const struct io_call *call)
{
	bool reads = io->step == IO_READ || io->step == IO_READ_SECTOR;
	int index = io->user->buffer_index;

	if (index == NOT_PINNED && reads)
		io_uring_prep_read(sqe, fd, call->bytes, call->length, call->offset);
	else if (index == NOT_PINNED)
		io_uring_prep_write(sqe, fd, call->bytes, call->length, call->offset);
	else if (reads)
		io_uring_prep_read_fixed(sqe, fd, call->bytes, call->length, call->offset, index);
	else
		io_uring_prep_write_fixed(sqe, fd, call->bytes, call->length, call->offset, index);
}

static void
queue_call(struct disk *disk, struct io *io)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&disk->ring);
	struct io_call call = io_call(io, disk->file);
	int mode = io->step == IO_PUNCH_HOLE ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE;
	int fd = disk->file->fd;

	if (call.bytes != NULL)
		prepare_transfer(sqe, fd, io, &call);
	else if (io->step == IO_WRITE_ZEROES)
		io_uring_prep_write(sqe, fd, disk->zeroes, call.length, call.offset);
	else
		io_uring_prep_fallocate(sqe, fd, mode | FALLOC_FL_KEEP_SIZE, call.offset,
					call.length);
	io_uring_sqe_set_data(sqe, io);
}

/* tmpfs never promises not to block, so io_uring would wake a worker for each mere copy. */
static void
call_now(struct disk *disk, struct io *io)
{
	struct io_call call = io_call(io, disk->file);
	ssize_t result = io->step == IO_READ
				 ? pread(disk->file->fd, call.bytes, call.length, call.offset)
				 : pwrite(disk->file->fd, call.bytes, call.length, call.offset);

	on_result(disk, io, result < 0 ? -errno : (int)result);
}

static void
make_calls(struct disk *disk)
{
	bool in_memory = disk->file->access == FILE_IN_MEMORY;
	struct io *io;

	if (!STAILQ_EMPTY(&disk->unsynced) && STAILQ_EMPTY(&disk->syncing))
		start_sync(disk);
	while (io_uring_sq_space_left(&disk->ring) > 0 && (io = io_pop(&disk->ready)) != NULL) {
		if (unlikely(io->user->cancelled))
			io_fail(io, -ECANCELED);
		if (io->step == IO_DONE)
			on_last_call(disk, io);
		else if (in_memory && blk_op_moves_data(io->op))
			call_now(disk, io);
		else
			queue_call(disk, io);
	}
	/* What the kernel does not take now stays in the ring for the next turn. */
	if (io_uring_sq_ready(&disk->ring) > 0)
		io_uring_submit(&disk->ring);
}

static void
take_results(struct disk *disk)
{
	struct io_uring_cqe *cqe;

	while (io_uring_peek_cqe(&disk->ring, &cqe) == 0) {
		struct io *io = io_uring_cqe_get_data(cqe);

		if (io != NULL)
			on_result(disk, io, cqe->res);
		else
			on_synced(disk, cqe->res);
		io_uring_cqe_seen(&disk->ring, cqe);
		disk->activity++;
	}
}

bool
disk_poll(struct disk *disk)
{
	if (disk->running > 0)
		make_calls(disk);
	if (disk->running > 0)
		take_results(disk);
	return disk->running > 0;
}

uint64_t
disk_activity(const struct disk *disk)
{
	return disk->activity;
}

void
disk_submit(struct disk *disk, struct disk_user *user, struct io *io)
{
	disk->activity++;
	disk->running++;
	user->running++;
	io->user = user;
	io_begin(io, disk->file);
	if (is_change(io))
		begin_change(disk, io);
	else
		STAILQ_INSERT_TAIL(&disk->ready, io, next);
}

/* Setting up */

void
disk_user_init(struct disk_user *user)
{
	*user = (struct disk_user){.buffer_index = NOT_PINNED};
	STAILQ_INIT(&user->finished);
}

static bool
set_pin(struct disk *disk, int index, void *base, size_t length)
{
	struct iovec memory = {base, length};

	return io_uring_register_buffers_update_tag(&disk->ring, index, &memory, NULL, 1) == 1;
}

void
disk_pin(struct disk *disk, struct disk_user *user, void *base, size_t length)
{
	int index = 0;

	while (index < PINS && disk->pinned[index])
		index++;
	if (disk->file->access == FILE_DIRECT && index < PINS &&
	    set_pin(disk, index, base, length)) {
		disk->pinned[index] = true;
		user->buffer_index = index;
	}
}

void
disk_unpin(struct disk *disk, struct disk_user *user)
{
	if (user->buffer_index == NOT_PINNED)
		return;
	set_pin(disk, user->buffer_index, NULL, 0);
	disk->pinned[user->buffer_index] = false;
	user->buffer_index = NOT_PINNED;
}

/*
 * The kernel's workers inherit this lcore's CPU, which is never idle. They stay there unless
 * they are given a set without it.
 */
static void
move_workers(struct disk *disk, const cpu_set_t *cpus)
{
	cpu_set_t others = *cpus;

	CPU_CLR(sched_getcpu(), &others);
	if (CPU_COUNT(&others) > 0)
		io_uring_register_iowq_aff(&disk->ring, sizeof(others), &others);
}

static bool
open_ring(struct disk *disk, const cpu_set_t *cpus)
{
	struct io_uring_params params = {.flags = IORING_SETUP_CQSIZE, .cq_entries = COMPLETIONS};
	int result = io_uring_queue_init_params(SUBMISSIONS, &disk->ring, &params);

	if (result < 0) {
		app_log("cannot set up io_uring: %s; kernel.io_uring_disabled or seccomp may forbid it",
			strerror(-result));
		return false;
	}
	/* Both only add speed, and old kernels have neither. */
	move_workers(disk, cpus);
	io_uring_register_buffers_sparse(&disk->ring, PINS);
	return true;
}

struct disk *
disk_create(const struct file *file, const cpu_set_t *cpus)
{
	struct disk *disk = app_need(calloc(1, sizeof(*disk)));

	if (!open_ring(disk, cpus)) {
		free(disk);
		return NULL;
	}
	disk->file = file;
	disk->zeroes = app_need(aligned_alloc(FILE_PAGE, IO_ZEROES_SIZE));
	memset(disk->zeroes, 0, IO_ZEROES_SIZE);
	STAILQ_INIT(&disk->ready);
	TAILQ_INIT(&disk->changes);
	STAILQ_INIT(&disk->syncing);
	STAILQ_INIT(&disk->unsynced);
	return disk;
}

void
disk_destroy(struct disk *disk)
{
	io_uring_queue_exit(&disk->ring);
	free(disk->zeroes);
	free(disk);
}
