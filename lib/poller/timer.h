/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TIMER_H
#define WEIR_TIMER_H

/*
 * A wheel of millisecond timers for one poller. Not rte_timer, which takes a lock
 * and cannot follow a simulated clock.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define WEIR_WHEEL_SLOTS 1024

struct weir_timer {
	LIST_ENTRY(weir_timer) link;
	void (*expire)(struct weir_timer *timer); /* NULL while it is not armed. */
	uint64_t due_ms;
};

LIST_HEAD(weir_timer_list, weir_timer);

struct weir_wheel {
	uint32_t turns_left; /* Until the clock is read again. */
	uint32_t stride;
	uint64_t last_read;
	uint64_t next_tick;
	uint64_t per_ms;
	uint64_t now_ms;
	struct weir_timer_list slots[WEIR_WHEEL_SLOTS];
};

void weir_wheel_init(struct weir_wheel *wheel);
void weir_wheel_advance(struct weir_wheel *wheel);

/*
 * Call once for each turn of the poller. Work may make the application slow, so the
 * turn after a busy one reads the clock; this one would delay a message by it.
 * Returns whether it was read.
 */
static inline bool
weir_wheel_turn(struct weir_wheel *wheel, bool busy)
{
	bool reads = --wheel->turns_left == 0;

	if (reads)
		weir_wheel_advance(wheel);
	if (busy)
		wheel->turns_left = 1;
	return reads;
}

/* Expires once, at the first tick that is more than "ms" away. */
void weir_timer_arm(struct weir_wheel *wheel, struct weir_timer *timer, uint64_t ms,
		    void (*expire)(struct weir_timer *timer));
void weir_timer_cancel(struct weir_timer *timer);

static inline bool
weir_timer_is_armed(const struct weir_timer *timer)
{
	return timer->expire != NULL;
}

#endif /* WEIR_TIMER_H */
