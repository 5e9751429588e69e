/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where nbdkit's workers meet the link's thread. A worker cuts its request into pieces, each
 * with a buffer in the exported region, and does the copying. The link's thread sends them,
 * again if need be, and keeps the time.
 */

#ifndef NBD_QUEUE_H
#define NBD_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

#include "blk/client.h"

#define PIECE_SIZE (UINT64_C(256) << 10)
#define PIECES_MAX BLK_CLIENT_DEPTH

struct request {
	enum blk_op op;
	uint16_t flags;
	uint64_t offset;
	uint32_t length;
	char *data; /* Of a read or write. */
};

/*
 * Carries out a request, and waits for it. Any worker, once the queue has been resumed.
 * Gives 0, the target's -errno, or what queue_expire() was given.
 */
int queue_run(const struct request *request);

/* The rest is for the link's thread. */

/* @buffers holds @count pieces. Workers wake @poller when they have queued one. */
void queue_init(struct weir_poller *poller, char *buffers, unsigned int count);

/* A new channel is ready, and takes reads and writes of up to @max_length. */
void queue_resume(uint32_t max_length);

/* Submits what waits, as far as the client takes it. Cheap if nothing does. */
void queue_send(struct blk_client *client);

void queue_complete(const struct blk_completion *completions, unsigned int count);

/* Whether a request has had no answer for @patience. */
bool queue_is_stalled(uint64_t patience);

/*
 * Fails such requests with @error. True if that abandons a piece, which the target may yet
 * carry out: nothing more may then be sent on this channel.
 */
bool queue_expire(uint64_t patience, int error);

#endif /* NBD_QUEUE_H */
