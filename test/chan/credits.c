/* SPDX-License-Identifier: BSD-3-Clause */

/* The ways in which credit schemes have gone wrong elsewhere. */

#include <stdio.h>

#include "meddler.h"
#include "poller/poller.h"
#include "spy.h"
#include "traffic.h"

static uint64_t
control_frames(struct link link)
{
	return probe_get(link.a, "tx_control_frames") + probe_get(link.b, "tx_control_frames");
}

static void
expect_silence(struct link link)
{
	uint64_t frames;

	settle();
	frames = control_frames(link);
	settle();
	CHECK_EQ(control_frames(link), frames);
}

/* What the sender may spend, what is on its way and what is unread all fit in the window. */
static void
check_books(const struct probe *from)
{
	const struct probe *to = from->peer;
	uint64_t in_flight = probe_get(from, "tx_frames") - probe_get(to, "rx_frames");
	uint64_t unused = probe_get(to, "rx_credit");

	CHECK_LE(probe_get(from, "tx_credit") + in_flight, unused);
	CHECK_LE(unused + probe_get(to, "rx_held"), probe_get(to, "rx_window"));
	CHECK_LE(probe_get(from, "tx_control_in_flight"), CONTROL_RESERVE);
	CHECK_LE(probe_get(from, "tx_sendq_used"), probe_qp(from)->conf.send_depth);
	if (target_is_sim())
		CHECK_EQ(probe_get(from, "tx_sendq_used"),
			 weir_sim_qp_stats(probe_qp(from)).send_slots_used);
}

/* With nothing on its way or unread, the whole window is posted again. */
static void
check_nothing_leaked(const struct probe *probe)
{
	uint64_t window = probe_get(probe, "rx_window");

	CHECK_EQ(probe_get(probe, "rx_credit"), window);
	CHECK_GE(2 * probe_get(probe->peer, "tx_credit"), window);
	if (target_is_sim())
		CHECK_EQ(weir_sim_qp_stats(probe_qp(probe)).recvs_ready, window + CONTROL_RESERVE);
}

static void
exchange_with_audit(struct link link, uint32_t count)
{
	uint32_t goal = link.a->sent + count;

	STEP_UNTIL((step(), check_books(link.a), check_books(link.b)),
		   pump(link.a, goal) + pump(link.b, goal) == 2,
		   target_is_sim() ? 200 * MS : PATIENCE);
	settle();
	check_nothing_leaked(link.a);
	check_nothing_leaked(link.b);
}

CHAN_TEST(credits, sender_never_outruns_the_receives_of_a_paused_reader)
{
	struct link link = link_open(FIXED_WINDOW(16));

	offer_until_blocked(link.a);
	pass_time(target_is_sim() ? 1000 * MS : 100 * MS);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 16);
	CHECK_EQ(tx_error(link.a, 1), EAGAIN);
	transfer(link.a, 512 - link.a->sent);
	CHECK_EQ(probe_get(link.a, "rnr") + probe_get(link.b, "rnr"), 0);
}

/* Were the first receives both assumed and granted, the peer's first frame would add them. */
CHAN_TEST(credits, initial_window_is_counted_once)
{
	struct link link = link_open(FIXED_WINDOW(16));

	CHECK_EQ(probe_get(link.a, "tx_credit"), 16);
	transfer(link.b, 1);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 16);
	link.b->node->frozen = true;
	offer_until_blocked(link.a);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 16);
	link.b->node->frozen = false;
	take_all(link.b);
}

CHAN_TEST(credits, each_direction_obeys_its_receivers_window_and_frame)
{
	struct node *large =
		node_open(FIXED_WINDOW(256) ",frame_size=32K,memory=10M,send_memory=16M");
	struct link link = link_between(large, node_open(FIXED_WINDOW(8) ",frame_size=4K"));

	CHECK(probe_get(link.a, "tx_credit") == 8 && probe_get(link.b, "tx_credit") == 256);
	CHECK_EQ(probe_get(link.a, "tx_frame_size"), 4 * KIB);
	offer_until_blocked(link.a);
	offer_until_blocked(link.b);
	CHECK(probe_get(link.a, "tx_frames") == 8 && probe_get(link.b, "tx_frames") == 256);
	set_lengths(link.a, 0, 36 * KIB);
	set_lengths(link.b, 0, 36 * KIB);
	exchange(link, 100);
}

CHAN_TEST(credits, only_buffers_that_were_posted_are_granted)
{
	struct rte_mempool *pool = app_pool_create("scarce", 64, 2 * FRAME);
	struct node *receiver = node_open(FIXED_WINDOW(16) ",rx_pool=scarce,max_message=4K");
	struct rte_mbuf *hoard[64 - CONTROL_RESERVE - 5];
	struct link link;

	CHECK_EQ(rte_pktmbuf_alloc_bulk(pool, hoard, RTE_DIM(hoard)), 0);
	link = link_between(node_open(""), receiver);
	offer_until_blocked(link.a);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 5);
	rte_pktmbuf_free_bulk(hoard, RTE_DIM(hoard));
	WAIT(probe_get(link.a, "tx_frames") == 16);
	take_all(link.b);
	node_destroy(receiver);
	rte_mempool_free(pool);
}

CHAN_TEST(credits, unworkable_pairing_fails_at_connect_and_names_both_values)
{
	struct node *a = node_open("");
	struct node *b = node_open("frame_size=8K,rx_align=4K");
	struct probe *probe;

	node_listen(b, NULL);
	probe = probe_connect(a, &b->uri, NULL);
	EXPECT_CLOSED(probe, -EPROTONOSUPPORT);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "2048");
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "4096");
	WAIT(node_get(b, "handshakes_failed") == 1);
	CHECK(b->arrival == NULL);
}

CHAN_TEST(credits, both_ends_may_spend_their_last_credit_before_reading)
{
	const unsigned int windows[] = {2, 3, 4, 16};
	char options[64];

	CHECK(weir_poller_create("window_min=1") == NULL);
	for (size_t i = 0; i < RTE_DIM(windows); i++) {
		struct link link;

		snprintf(options, sizeof(options), "pack_max=0,window_min=%u,window_max=%u",
			 windows[i], windows[i]);
		link = link_open(options);
		offer_until_blocked(link.a);
		offer_until_blocked(link.b);
		CHECK_EQ(probe_get(link.a, "tx_credit") + probe_get(link.b, "tx_credit"), 0);
		for (uint32_t left = target_repeats(1000, 100000); left > 0; left -= 1000)
			exchange(link, 1000);
		node_destroy(link.a->node);
		node_destroy(link.b->node);
	}
}

static struct link
link_blocked_both_ways(void)
{
	struct link link = link_open(FIXED_WINDOW(8) ",tx_queue=100");

	offer_until_blocked(link.a);
	offer_until_blocked(link.b);
	CHECK(link.a->sent == 108 && link.b->sent == 108);
	return link;
}

CHAN_TEST(credits, grant_leaves_on_the_next_poll_ahead_of_queued_data)
{
	struct link link = link_blocked_both_ways();

	CHECK_EQ(take(link.a, BURST), 8);
	node_poll(link.a->node);
	CHECK_EQ(probe_get(link.a, "tx_grants_bare"), 1);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 8);
	WAIT(probe_get(link.b, "tx_frames") == 16);
	exchange(link, 0);
}

/* An unsigned count that a grant took below zero would open every gate. */
CHAN_TEST(credits, grant_sent_at_zero_credit_neither_needs_nor_spends_any)
{
	struct link link = link_blocked_both_ways();

	WAIT((take(link.a, BURST), link.a->received == 108));
	settle();
	CHECK_GE(probe_get(link.a, "tx_grants_bare"), 100 / 8);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 0);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 8);
	take_all(link.b);
}

CHAN_TEST(credits, grants_do_not_breed_grants)
{
	struct link link = link_open(FIXED_WINDOW(2));

	for (int round = 0; round < 6; round++) {
		uint64_t before = control_frames(link);

		transfer(round % 3 ? link.a : link.b, 1);
		expect_silence(link);
		CHECK_LE(control_frames(link) - before, 3);
	}
}

CHAN_TEST(credits, grant_wakes_a_starved_sender_that_has_nothing_in_flight)
{
	struct link link = link_open(FIXED_WINDOW(4) ",signal_interval=1");

	CHECK_EQ(offer(link.a, 20), 20);
	settle();
	WAIT(probe_get(link.a, "tx_sendq_used") == 0);
	WAIT((take(link.b, BURST), link.b->received == 20));
	CHECK_EQ(probe_get(link.b, "tx_frames"), 0);
}

CHAN_TEST(credits, come_back_under_one_way_traffic_that_stops_short_of_the_threshold)
{
	struct link link = link_open(FIXED_WINDOW(64));

	transfer(link.a, 31);
	expect_silence(link);
	CHECK_EQ(probe_get(link.b, "tx_grants_bare"), 0);
	send_length(link.a, 40 * FRAME);
	take_all(link.b);
	CHECK_EQ(probe_get(link.b, "tx_frames"), 0);
	CHECK_EQ(link.a->events[WEIR_EVENT_READABLE], 0);
	expect_silence(link);
}

CHAN_TEST(credits, ride_on_data_when_there_is_some)
{
	struct link link = link_open(FIXED_WINDOW(16));

	for (int round = 0; round < 100; round++) {
		transfer(link.a, 1);
		transfer(link.b, 1);
	}
	CHECK_GE(probe_get(link.b, "tx_grants_piggybacked"), 99);
	CHECK_EQ(probe_get(link.b, "tx_grants_bare"), 0);
}

static void
expect_credit_flows(struct link link)
{
	CHECK(probe_get(link.a, "tx_credit") == 4 && probe_get(link.b, "tx_credit") == 4);
	transfer(link.a, 50);
	transfer(link.b, 50);
}

/* A path of its own for some kind of memory or of set-up is where a step gets forgotten. */
CHAN_TEST_ON_SIM(credits, flow_alike_with_on_demand_paging_and_after_a_manual_accept)
{
	struct link link = link_open_with(FIXED_WINDOW(4) ",on_demand=on", "paging=on");
	struct node *doorman = node_open(FIXED_WINDOW(4));
	struct probe *connector;
	struct probe *request;

	expect_credit_flows(link);
	node_listen(doorman, "accept=manual");
	connector = probe_connect(link.a->node, &doorman->uri, NULL);
	request = node_await_arrival(doorman);
	request->node = link.b->node;
	CHECK_EQ(weir_chan_accept(request->chan, request->node->poller, NULL, request), 0);
	expect_credit_flows(link_up(connector, request));
}

CHAN_TEST_ON_SIM(credits, flow_without_immediates_if_either_device_lacks_them)
{
	for (int connector_lacks = 0; connector_lacks < 2; connector_lacks++) {
		struct node *a =
			node_open_with(FIXED_WINDOW(4), connector_lacks ? "imm=off" : "imm=on");
		struct node *b =
			node_open_with(FIXED_WINDOW(4), connector_lacks ? "imm=on" : "imm=off");
		struct link link = link_between(a, b);

		spy_on(connector_lacks ? link.b : link.a);
		expect_credit_flows(link);
		for (size_t i = 0; i < SPY_KEPT; i++)
			CHECK(!(spy.first_sends[i].flags & WEIR_WR_IMM));
	}
}

/* An entry of length 0 is not portable. */
CHAN_TEST(credits, empty_frames_have_no_gather_entry_beyond_their_word)
{
	struct link link = link_open(FIXED_WINDOW(4));
	bool has_imm = node_dev(link.a->node)->caps.flags & WEIR_CAP_IMM;

	spy_on(link.a);
	set_lengths(link.a, 0, 0);
	transfer(link.a, 10);
	transfer(link.b, 10);
	CHECK(probe_get(link.a, "tx_grants_bare") > 0 && spy.sends < SPY_KEPT);
	for (const struct spied_send *send = spy.first_sends; send < spy.first_sends + spy.sends;
	     send++)
		CHECK_EQ(send->nb_sges, send->opcode == WEIR_OP_SEND && !has_imm);
}

CHAN_TEST_ON_SIM(credits, books_balance_after_every_step_while_posts_are_refused)
{
	uint64_t faults = weir_sim_stats().injected_faults;
	struct link link = link_open_with("window_max=16,send_queue=16", "refuse_sends=50000");

	set_lengths(link.a, 0, 8 * FRAME);
	set_lengths(link.b, 0, FRAME);
	exchange_with_audit(link, 600);
	link_close(link);
	CHECK_GE(weir_sim_stats().injected_faults - faults, 10);
}

CHAN_TEST_WHOLE(credits, books_balance_while_every_seventh_send_is_refused)
{
	struct link link = link_open("window_max=16,send_queue=16");

	refuse_sends_for_ever(link.a, 7);
	set_lengths(link.a, 0, 4 * FRAME);
	exchange_with_audit(link, 100);
	link_close(link);
	CHECK_GE(refusals(), 7);
}

/* The counts on the wire and in the send queue all start eight short of their wrap. */
CHAN_TEST(credits, books_balance_as_the_counters_wrap)
{
	struct node *a = node_open(FIXED_WINDOW(4));
	struct link link;

	a->poller->generation = a->tx_poller->generation = UINT32_MAX;
	link = link_between(a, node_open(FIXED_WINDOW(4)));
	exchange_with_audit(link, 1000);
	transfer(link.a, 1200);
	CHECK_GE(probe_get(link.b, "tx_control_frames"), 256);
}

CHAN_TEST(credits, counters_go_a_whole_lap)
{
	struct link link = link_open(FIXED_WINDOW(128));

	set_lengths(link.a, 8, 8);
	transfer(link.a, 66000);
	settle();
	check_books(link.a);
	check_nothing_leaked(link.b);
}

static bool
pump_all(struct link *links, size_t count, uint32_t goal)
{
	size_t done = 0;

	for (size_t i = 0; i < count; i++)
		done += pump(links[i].a, goal) + pump(links[i].b, goal);
	return done == 2 * count;
}

CHAN_TEST(credits, queued_sends_cannot_drain_the_buffers_that_receives_need)
{
	const char *options = "pack_max=0,window_max=4,memory=256K,max_message=4K,send_memory=512K";
	struct node *a = node_open(options);
	struct node *b = node_open(options);
	struct link links[8];

	for (size_t i = 0; i < RTE_DIM(links); i++)
		links[i] = link_between(a, b);
	for (size_t i = 0; i < RTE_DIM(links); i++) {
		offer(links[i].a, 200);
		offer(links[i].b, 200);
	}
	CHECK(links[0].a->tx_error == EAGAIN && links[7].a->tx_error == ENOBUFS);
	CHECK(node_get(a, "alloc_failures") > 0 && node_get(b, "alloc_failures") > 0);
	WAIT(pump_all(links, RTE_DIM(links), 200));
	for (size_t i = 0; i < RTE_DIM(links); i++)
		CHECK_EQ(probe_get(links[i].a, "rx_no_buffers") +
				 probe_get(links[i].b, "rx_no_buffers"),
			 0);
}
