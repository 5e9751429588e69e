/* SPDX-License-Identifier: BSD-3-Clause */

/* Keepalive: a dead peer is noticed, and a live one never taken for dead. */

#include "traffic.h"

#define KEEPALIVE "keepalive_timeout=100ms"
#define TIMEOUT (100 * MS)

enum activity { IDLE, RECEIVING, OUT_OF_CREDIT, ACTIVITIES };

static void
begin_activity(struct link link, enum activity activity)
{
	if (activity == RECEIVING)
		transfer(link.b, 100);
	else if (activity == OUT_OF_CREDIT)
		offer_until_blocked(link.a);
}

/* The peer's last ping may be a quarter of the timeout old when it falls silent. */
static void
expect_peer_lost(struct probe *probe)
{
	uint64_t start = target_now();

	world.hurried = true;
	STEP_UNTIL(step(), probe_is_closed(probe), target_is_sim() ? 2 * TIMEOUT : PATIENCE);
	world.hurried = false;
	EXPECT_CLOSED(probe, -ETIMEDOUT);
	CHECK_GE(target_now() - start, TIMEOUT / 2);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "keepalive_timeout");
}

CHAN_TEST(liveness, frozen_peer_is_noticed_when_idle_receiving_or_out_of_credit)
{
	for (enum activity activity = IDLE; activity < ACTIVITIES; activity++) {
		struct link link = link_open(FIXED_WINDOW(4) "," KEEPALIVE);

		begin_activity(link, activity);
		link.b->node->frozen = true;
		expect_peer_lost(link.a);
	}
}

CHAN_TEST_ON_SIM(liveness, pulled_cable_is_noticed_when_idle_receiving_or_out_of_credit)
{
	for (enum activity activity = IDLE; activity < ACTIVITIES; activity++) {
		struct link link =
			link_open_with(FIXED_WINDOW(4) "," KEEPALIVE, "retry_timeout=off");

		begin_activity(link, activity);
		probe_set_quirks(link.b, WEIR_SIM_SILENT);
		expect_peer_lost(link.a);
	}
}

CHAN_TEST_ON_SIM(liveness, device_that_gives_up_first_reports_a_reset)
{
	struct link link = link_open_with("", "retry_timeout=1ms");

	probe_set_quirks(link.b, WEIR_SIM_SILENT);
	send_all(link.a, 1);
	EXPECT_CLOSED(link.a, -ECONNRESET);
	CHECK_MENTIONS(weir_chan_reason(link.a->chan), "gone");
}

static void
expect_alive(struct link link)
{
	exchange(link, 10);
	link_close(link);
}

CHAN_TEST(liveness, idle_pair_stays_up_on_a_few_pings)
{
	struct link link = link_open(KEEPALIVE);
	uint64_t start = target_now();

	pass_time(3 * TIMEOUT);
	CHECK_GE(probe_get(link.a, "tx_pings"), 3);
	CHECK_LE(probe_get(link.a, "tx_control_frames"), 4 + 16 * (target_now() - start) / TIMEOUT);
	CHECK_EQ(link.a->events[WEIR_EVENT_READABLE], 0);
	expect_alive(link);
}

static void
saturate(struct link link)
{
	offer(link.a, 8);
	offer(link.b, 8);
	take(link.a, 4);
	take(link.b, 4);
	step();
}

CHAN_TEST(liveness, saturated_link_stays_up)
{
	struct link link = link_open(FIXED_WINDOW(16) ",keepalive_timeout=40ms");

	world.hurried = true;
	STEP_FOR(saturate(link), 160 * MS);
	expect_alive(link);
}

CHAN_TEST(liveness, peer_that_polls_but_reads_nothing_is_back_pressure_not_loss)
{
	struct link link = link_open(FIXED_WINDOW(4) ",keepalive_timeout=40ms");

	offer_until_blocked(link.a);
	offer_until_blocked(link.b);
	pass_time(200 * MS);
	CHECK_EQ(tx_error(link.a, 1), EAGAIN);
	expect_alive(link);
}

CHAN_TEST(liveness, pollers_that_were_stalled_do_not_blame_each_other)
{
	struct link link = link_open("keepalive_timeout=40ms");

	link.a->node->frozen = link.b->node->frozen = true;
	pass_time(200 * MS);
	link.a->node->frozen = false;
	for (int i = 0; i < 5; i++)
		step();
	link.b->node->frozen = false;
	expect_alive(link);
}

static void
expect_patience(const char *options, uint64_t keepalive_ms)
{
	struct link link = link_between(node_open("keepalive_timeout=20ms"), node_open(options));

	CHECK_EQ(probe_get(link.a, "keepalive_ms"), keepalive_ms);
	CHECK_EQ(probe_get(link.b, "keepalive_ms"), keepalive_ms);
	link.b->node->frozen = true;
	pass_time(100 * MS);
	link.b->node->frozen = false;
	expect_alive(link);
}

CHAN_TEST(liveness, longer_of_the_two_timeouts_holds_and_off_is_longest)
{
	expect_patience("keepalive_timeout=10s", 10000);
	expect_patience("keepalive_timeout=off", 0);
}

CHAN_TEST(liveness, connect_timeout_does_not_count_the_callers_own_stall)
{
	struct node *listener = node_open("");
	struct node *connector = node_open("");
	struct probe *probe;

	world.in_lockstep = true;
	node_listen(listener, NULL);
	probe = probe_connect(connector, &listener->uri, "connect_timeout=300ms");
	connector->frozen = true;
	pass_time(400 * MS);
	connector->frozen = false;
	probe_await_writable(probe);
}

/* The reader's memory is taken by a message that it has not read, so the next waits half sent. */
CHAN_TEST_WHOLE(liveness, pings_pass_between_the_fragments_of_a_message)
{
	struct node *sender = node_open("keepalive_timeout=200ms");
	struct node *receiver = node_open("keepalive_timeout=200ms,memory=384K,window_max=4");
	struct link unread = link_between(sender, receiver);
	struct link link = link_between(sender, receiver);
	uint64_t heard;

	send_length(unread.a, MAX_MESSAGE);
	WAIT(unread.b->events[WEIR_EVENT_READABLE] != 0);
	send_length(link.a, MAX_MESSAGE);
	WAIT(probe_get(link.b, "rx_budget_waits") == 1);
	heard = probe_get(link.b, "rx_control_frames");
	world.hurried = true;
	WAIT(probe_get(link.b, "rx_control_frames") >= heard + 2);
	CHECK(probe_get(link.a, "tx_pings") > 0 && probe_get(link.a, "tx_queued") == 1);
	take_all(unread.b);
	take_all(link.b);
}
