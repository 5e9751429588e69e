/* SPDX-License-Identifier: BSD-3-Clause */

/* A poller's timers and event queue, with no channel. */

#include "base/clock.h"
#include "common/check.h"
#include "poller/events.h"
#include "poller/timer.h"

static uint64_t now_ns = 123456789;
static struct weir_wheel wheel;
static struct weir_timer timers[2];
static unsigned int expiries;

static uint64_t
read_now(void)
{
	return now_ns;
}

static void
start_wheel(void)
{
	weir_clock_override = read_now;
	weir_wheel_init(&wheel);
}

static void
pass(uint64_t ms)
{
	now_ns += ms * WEIR_NS_PER_MS;
	weir_wheel_turn(&wheel, false);
}

static void
cancel_both(struct weir_timer *timer __rte_unused)
{
	expiries++;
	weir_timer_cancel(&timers[0]);
	weir_timer_cancel(&timers[1]);
}

Test(timer, expires_once_and_never_early, .init = start_wheel)
{
	static const uint64_t delays[] = {0, 1, WEIR_WHEEL_SLOTS - 1, WEIR_WHEEL_SLOTS, 5000};

	for (unsigned int i = 0; i < RTE_DIM(delays); i++) {
		weir_timer_arm(&wheel, &timers[0], delays[i], cancel_both);
		for (uint64_t ms = 0; ms < delays[i]; ms++)
			pass(1);
		CHECK_EQ(expiries, i);
		pass(1);
		CHECK_EQ(expiries, i + 1);
	}
}

Test(timer, counts_from_now_on_a_wheel_that_stood_still, .init = start_wheel)
{
	now_ns += 60000 * WEIR_NS_PER_MS;
	weir_timer_arm(&wheel, &timers[0], 10, cancel_both);
	pass(5);
	CHECK_EQ(expiries, 0);
	pass(60000);
	CHECK_EQ(expiries, 1);
}

Test(timer, may_be_cancelled_by_another_of_the_same_tick, .init = start_wheel)
{
	weir_timer_arm(&wheel, &timers[0], 3, cancel_both);
	weir_timer_arm(&wheel, &timers[1], 3, cancel_both);
	pass(4);
	CHECK_EQ(expiries, 1);
}

static struct weir_source_queue queue = TAILQ_HEAD_INITIALIZER(queue);
static void *context;
static struct weir_source one = {.handle = &one, .context = &context};
static struct weir_source two = {.handle = &two, .context = &context};

static void
check_next(const struct weir_source *source, enum weir_event_type type)
{
	struct weir_event event;

	CHECK(!TAILQ_EMPTY(&queue));
	CHECK_EQ(weir_events_collect(&queue, &event, 1), 1);
	CHECK((void *)event.chan == source);
	CHECK_EQ(event.type, type);
}

Test(events, a_level_starves_nothing_in_an_array_of_one)
{
	weir_source_raise_level(&queue, &one, WEIR_EVENT_READABLE);
	weir_source_raise_level(&queue, &two, WEIR_EVENT_READABLE);
	weir_source_raise(&queue, &one, WEIR_EVENT_CLOSED);
	check_next(&one, WEIR_EVENT_READABLE);
	check_next(&two, WEIR_EVENT_READABLE);
	check_next(&one, WEIR_EVENT_CLOSED);
	check_next(&two, WEIR_EVENT_READABLE);
	check_next(&two, WEIR_EVENT_READABLE);
	weir_source_clear(&queue, &two, WEIR_EVENT_BIT(WEIR_EVENT_READABLE));
	CHECK(TAILQ_EMPTY(&queue));
}

Test(events, what_follows_connected_carries_the_new_context)
{
	struct weir_event events[4];

	weir_source_raise(&queue, &one, WEIR_EVENT_CONNECTED);
	weir_source_raise_level(&queue, &one, WEIR_EVENT_READABLE);
	CHECK_EQ(weir_events_collect(&queue, events, 4), 1);
	context = &two;
	CHECK_EQ(weir_events_collect(&queue, events, 4), 1);
	CHECK(events[0].context == &two);
}

Test(events, steady_arrivals_do_not_starve_writable)
{
	weir_source_raise(&queue, &one, WEIR_EVENT_WRITABLE);
	weir_source_raise_level(&queue, &one, WEIR_EVENT_READABLE);
	check_next(&one, WEIR_EVENT_READABLE);
	weir_source_clear(&queue, &one, WEIR_EVENT_BIT(WEIR_EVENT_READABLE));
	weir_source_raise_level(&queue, &one, WEIR_EVENT_READABLE);
	check_next(&one, WEIR_EVENT_WRITABLE);
	weir_source_raise(&queue, &one, WEIR_EVENT_WRITABLE);
	check_next(&one, WEIR_EVENT_READABLE);
}
