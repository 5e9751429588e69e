/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller/timer.h"

#include "base/clock.h"

/*
 * Reading the clock costs as much as the rest of an idle turn, so a poller that
 * turns fast skips some readings, and one that turns slowly skips none.
 */
#define STRIDE_MAX 16u
#define FAST_READS_PER_MS 50

void
weir_wheel_init(struct weir_wheel *wheel)
{
	wheel->turns_left = 1;
	wheel->stride = 1;
	wheel->per_ms = weir_clock_per_ms();
	wheel->now_ms = weir_clock_read() / wheel->per_ms;
}

static void
slot_expire(struct weir_timer_list *slot, uint64_t now_ms)
{
	struct weir_timer_list due = LIST_HEAD_INITIALIZER(due);
	struct weir_timer *timer;
	struct weir_timer *next;

	/* Set aside first, because one timer's handler may cancel or arm any other. */
	for (timer = LIST_FIRST(slot); timer != NULL; timer = next) {
		next = LIST_NEXT(timer, link);
		if (timer->due_ms <= now_ms) {
			LIST_REMOVE(timer, link);
			LIST_INSERT_HEAD(&due, timer, link);
		}
	}
	while ((timer = LIST_FIRST(&due)) != NULL) {
		void (*expire)(struct weir_timer *) = timer->expire;

		weir_timer_cancel(timer);
		expire(timer);
	}
}

void
weir_wheel_advance(struct weir_wheel *wheel)
{
	uint64_t now = weir_clock_read();
	bool fast = (now - wheel->last_read) * FAST_READS_PER_MS < wheel->per_ms;
	uint64_t now_ms;
	uint64_t ticks;

	wheel->stride =
		fast && weir_clock_override == NULL ? RTE_MIN(2 * wheel->stride, STRIDE_MAX) : 1;
	wheel->turns_left = wheel->stride;
	wheel->last_read = now;
	if (now < wheel->next_tick)
		return;

	now_ms = now / wheel->per_ms;
	ticks = RTE_MIN(now_ms - wheel->now_ms, (uint64_t)WEIR_WHEEL_SLOTS);
	wheel->now_ms = now_ms;
	wheel->next_tick = (now_ms + 1) * wheel->per_ms;
	while (ticks-- > 0)
		slot_expire(&wheel->slots[(now_ms - ticks) % WEIR_WHEEL_SLOTS], now_ms);
}

void
weir_timer_arm(struct weir_wheel *wheel, struct weir_timer *timer, uint64_t ms,
	       void (*expire)(struct weir_timer *timer))
{
	/* The wheel's own time is stale if the poller has not turned for a while. */
	uint64_t now_ms = RTE_MAX(weir_clock_read() / wheel->per_ms, wheel->now_ms);

	weir_timer_cancel(timer);
	timer->expire = expire;
	timer->due_ms = now_ms + ms + 1;
	LIST_INSERT_HEAD(&wheel->slots[timer->due_ms % WEIR_WHEEL_SLOTS], timer, link);
}

void
weir_timer_cancel(struct weir_timer *timer)
{
	if (!weir_timer_is_armed(timer))
		return;
	LIST_REMOVE(timer, link);
	timer->expire = NULL;
}
