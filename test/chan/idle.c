/* SPDX-License-Identifier: BSD-3-Clause */

/* Busy and idle cycles, and idle=sleep. The program is linked so that it sees every sleep. */

#include <time.h>

#include "traffic.h"

#define US UINT64_C(1000)

static struct {
	uint64_t count;
	uint64_t longest;
} naps;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_nanosleep(const struct timespec *length, struct timespec *left);
int __wrap_nanosleep(const struct timespec *length, struct timespec *left);

/* Simulated time passes with each poll, so there a real sleep would only slow the test. */
int
__wrap_nanosleep(const struct timespec *length, struct timespec *left)
{
	naps.count++;
	naps.longest = RTE_MAX(naps.longest, length->tv_sec * 1000 * MS + length->tv_nsec);
	return target_is_sim() ? 0 : __real_nanosleep(length, left);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
forget_naps(void)
{
	naps.count = naps.longest = 0;
}

CHAN_TEST_ON_SIM(idle, cycles_are_busy_with_traffic_and_idle_without)
{
	struct link link = link_open("");
	const struct node *node = link.b->node;
	uint64_t busy;
	uint64_t idle;

	settle();
	busy = node_get(node, "busy_cycles");
	idle = node_get(node, "idle_cycles");
	STEP_FOR(step(), 5 * MS);
	CHECK_EQ(node_get(node, "busy_cycles"), busy);
	idle = node_get(node, "idle_cycles") - idle;
	CHECK(idle > 4900 * US && idle < 5100 * US);

	/* The application's time after a turn that did work is busy too. */
	send_all(link.a, 1);
	WAIT(link.b->events[WEIR_EVENT_READABLE] != 0);
	link.b->node->frozen = true;
	pass_time(5 * MS);
	link.b->node->frozen = false;
	step();
	CHECK_GE(node_get(node, "busy_cycles") - busy, 5 * MS);
	take_all(link.b);
}

CHAN_TEST_ON_SIM(idle, poller_never_sleeps_unasked)
{
	struct link link = link_open("");

	forget_naps();
	pass_time(20 * MS);
	transfer(link.a, 1);
	CHECK_EQ(naps.count, 0);
}

CHAN_TEST_ON_SIM(idle, sleep_backs_off_to_its_bound_and_data_ends_it)
{
	struct link link = link_open("idle=sleep,idle_sleep=2ms");

	exchange(link, 10);
	forget_naps();
	STEP_FOR(step(), 400 * US);
	CHECK(naps.count > 0 && naps.longest < 200 * US);
	pass_time(20 * MS);
	CHECK_EQ(naps.longest, 2 * MS);

	/* One way only: credit alone must keep the far stages of split pollers awake. */
	set_lengths(link.a, FRAME, FRAME);
	transfer(link.a, 10);
	forget_naps();
	transfer(link.a, 2000);
	CHECK_LE(naps.longest, 200 * US);
}

CHAN_TEST_ON_SIM(idle, keepalives_and_unread_messages_do_not_keep_it_awake)
{
	struct link link = link_open("idle=sleep,keepalive_timeout=20ms");
	uint64_t pings;

	send_all(link.a, 1);
	pass_time(10 * MS);
	pings = probe_get(link.a, "tx_pings") + probe_get(link.b, "tx_pings");
	for (uint64_t end = target_now() + 10 * MS; target_now() < end;) {
		forget_naps();
		STEP_FOR(step(), 50 * US);
		CHECK_EQ(naps.longest, MS);
	}
	CHECK(probe_get(link.a, "tx_pings") + probe_get(link.b, "tx_pings") > pings);
	forget_naps();
	node_poll(link.b->node);
	CHECK(naps.count > 0);
	take_all(link.b);
}

CHAN_TEST(idle, sleeping_pollers_connect_deliver_and_close)
{
	struct link link = link_open("idle=sleep");

	exchange(link, 100);
	pass_time(10 * MS);
	CHECK(target_is_sim() || node_get(link.a->node, "sleep_cycles") > 0);
	CHECK_LE(node_get(link.a->node, "sleep_cycles"), node_get(link.a->node, "idle_cycles"));
	exchange(link, 100);
	link_close(link);
}

Test(idle, sleep_that_would_pass_for_silence_is_refused)
{
	CHECK_EQ(weir_options_check("idle=sleep,idle_sleep=10ms,keepalive_timeout=80ms"), 0);
	CHECK_EQ(weir_options_check("idle=sleep,idle_sleep=10ms,keepalive_timeout=79ms"), -EINVAL);
	CHECK_MENTIONS(weir_last_error(), "idle_sleep");
}
