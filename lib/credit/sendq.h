/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SENDQ_H
#define WEIR_SENDQ_H

/*
 * The local window: slots of the device's send queue. Only a local completion
 * frees one. Whatever the peer grants says nothing about them.
 */

#include <stdbool.h>
#include <stdint.h>

#define SENDQ_CONTROL_SLOTS 3

/* Cumulative counts of work requests. A request's position is "posted" after it. */
struct sendq {
	uint16_t posted;
	uint16_t signalled; /* Position of the latest signalled request. */
	uint16_t completed;
	uint16_t depth;
	uint16_t interval;
};

static inline struct sendq
sendq_start(uint16_t depth, uint16_t interval)
{
	const uint16_t near_wrap = 0xfff8;

	return (struct sendq){near_wrap, near_wrap, near_wrap, depth, interval};
}

static inline uint16_t
sendq_used(const struct sendq *sq)
{
	return sq->posted - sq->completed;
}

/* Requests that no completion is on its way for. */
static inline uint16_t
sendq_tail(const struct sendq *sq)
{
	return sq->posted - sq->signalled;
}

static inline bool
sendq_has_control_room(const struct sendq *sq)
{
	return sendq_used(sq) < sq->depth;
}

static inline uint16_t
sendq_data_room(const struct sendq *sq)
{
	int room = sq->depth - SENDQ_CONTROL_SLOTS - sendq_used(sq);

	return room > 0 ? room : 0;
}

/*
 * How many requests may go up to and including one that must be signalled. It
 * is never 0, so a queue that is full for data always has a completion coming.
 */
static inline uint16_t
sendq_until_signal(const struct sendq *sq)
{
	uint16_t by_interval = sq->interval - sendq_tail(sq);
	uint16_t by_room = sendq_data_room(sq);

	if (by_room == 0)
		return 1;
	return by_interval < by_room ? by_interval : by_room;
}

static inline void
sendq_post(struct sendq *sq, uint16_t count, bool last_is_signalled)
{
	sq->posted += count;
	if (last_is_signalled)
		sq->signalled = sq->posted;
}

/*
 * Frees every slot up to "position" and returns their number. A position that was
 * covered before frees none, so no slot is refunded twice.
 */
static inline uint16_t
sendq_complete(struct sendq *sq, uint16_t position)
{
	uint16_t count = position - sq->completed;

	if (count > sendq_used(sq))
		return 0;
	sq->completed = position;
	/* A failed request completes even if it was not signalled. */
	if (sendq_tail(sq) > sendq_used(sq))
		sq->signalled = position;
	return count;
}

#endif /* WEIR_SENDQ_H */
