/* SPDX-License-Identifier: BSD-3-Clause */

/* Time stalled: each cause is charged while it lasts, and no other is. */

#include "blame.h"
#include "poller/poller.h"
#include "traffic.h"

#define HELD_MAX 256

CHAN_TEST(stalls, unread_messages_stall_the_reader_and_the_senders_credit)
{
	struct link link = link_open("window_max=8");

	set_lengths(link.a, FRAME, FRAME);
	send_all(link.a, 1);
	expect_stalls(link, NONE, NONE);
	offer_until_blocked(link.a);
	expect_stalls(link, CREDIT, READER);
	take_all(link.b);
	expect_stalls(link, NONE, NONE);
}

CHAN_TEST_ON_SIM(stalls, unread_large_message_is_the_readers_fault)
{
	struct link link = link_open("window_max=8");

	send_length(link.a, MAX_MESSAGE / 2);
	send_length(link.a, MAX_MESSAGE / 2);
	WAIT(link.b->events[WEIR_EVENT_READABLE] != 0);
	expect_stalls(link, CREDIT, READER);
	take_all(link.b);
	expect_stalls(link, NONE, NONE);
}

CHAN_TEST_ON_SIM(stalls, full_send_queue_is_not_a_lack_of_credit)
{
	struct link link = link_open(FIXED_WINDOW(64) ",send_queue=4");

	probe_set_quirks(link.a, WEIR_SIM_HOLD_ACKS);
	offer_until_blocked(link.a);
	expect_stalls(link, SENDQ, NONE);
	CHECK_EQ(probe_get(link.a, "tx_sendq_size"), 4);
	probe_set_quirks(link.a, 0);
	take_all(link.b);
	expect_stalls(link, NONE, NONE);
}

CHAN_TEST_ON_SIM(stalls, empty_bounce_pool_is_a_lack_of_buffers)
{
	struct link link = link_open_with(FIXED_WINDOW(64) ",bounce_memory=16K", "imm=off");

	set_lengths(link.a, FRAME, FRAME);
	probe_set_quirks(link.a, WEIR_SIM_HOLD_ACKS);
	offer_until_blocked(link.a);
	expect_stalls(link, TX_BUFFERS, NONE);
	probe_set_quirks(link.a, 0);
	take_all(link.b);
	expect_stalls(link, NONE, NONE);
}

static void
expect_holding_to_stall(const char *options, enum cause at_sender)
{
	struct link link = link_open(options);
	struct rte_mbuf *held[HELD_MAX];
	uint32_t count;

	set_lengths(link.a, 16, 16);
	count = hold_all(link, held, RTE_DIM(held));
	expect_stalls(link, at_sender, RX_BUFFERS);
	rte_pktmbuf_free_bulk(held, count);
	take_all(link.b);
	expect_stalls(link, NONE, NONE);
}

CHAN_TEST_ON_SIM(stalls, empty_receive_pool_is_a_lack_of_buffers)
{
	expect_holding_to_stall(FIXED_WINDOW(16) ",memory=128K,max_message=4K", CREDIT);
}

CHAN_TEST_ON_SIM(stalls, empty_unpack_pool_is_not_the_readers_fault)
{
	expect_holding_to_stall("unpack_buffers=8,window_max=4", CREDIT);
}

CHAN_TEST_ON_SIM(stalls, wait_for_reassembly_memory_is_a_lack_of_buffers)
{
	struct node *sender = node_open("");
	struct node *receiver = node_open("memory=384K,window_max=4");
	struct link first = link_between(sender, receiver);
	struct link second = link_between(sender, receiver);

	send_length(first.a, MAX_MESSAGE);
	WAIT(first.b->events[WEIR_EVENT_READABLE] != 0);
	send_length(second.a, MAX_MESSAGE);
	expect_stalls(second, CREDIT, RX_BUFFERS);
	take_all(first.b);
	take_all(second.b);
	expect_stalls(second, NONE, NONE);
}

CHAN_TEST_ON_SIM(stalls, they_end_with_the_channel)
{
	struct link link = link_open("window_max=8");

	offer_until_blocked(link.a);
	weir_chan_abort(link.a->chan);
	WAIT(probe_is_closed(link.a) && probe_is_closed(link.b));
	CHECK(probe_get(link.a, stall_keys[CREDIT]) > 0 &&
	      probe_get(link.b, stall_keys[READER]) > 0);
	expect_stalls(link, NONE, NONE);
}

CHAN_TEST_ON_SIM(stalls, empty_send_pool_is_timed_by_the_poller)
{
	struct node *node = node_open("send_memory=16K");
	struct rte_mbuf *held[HELD_MAX];
	uint32_t count = 0;
	uint64_t stalled;

	while ((held[count] = weir_alloc(node->poller, 1)) != NULL)
		count++;
	STEP_FOR((weir_alloc(node->poller, 1), step()), SPAN);
	rte_pktmbuf_free_bulk(held, count);
	pass_time(2 * MS);
	stalled = node_get(node, "alloc_stall_ns");
	CHECK(stalled >= SPAN - MS && stalled <= SPAN + MS);
	pass_time(SPAN);
	CHECK_EQ(node_get(node, "alloc_stall_ns"), stalled);
}

CHAN_TEST_ON_SIM(stalls, send_pool_that_is_empty_for_moments_is_charged_for_moments)
{
	struct node *node = node_open("send_memory=16K");
	struct rte_mbuf *held[HELD_MAX];
	uint32_t count = 0;

	while ((held[count] = weir_alloc(node->poller, 1)) != NULL)
		count++;
	for (uint64_t turn = 0; turn < SPAN / MS; turn++) {
		CHECK(weir_alloc(node->poller, 1) == NULL);
		STEP_FOR(step(), MS / 10);
		rte_pktmbuf_free(held[0]);
		held[0] = weir_alloc(node->poller, 1);
		STEP_FOR(step(), MS - MS / 10);
	}
	rte_pktmbuf_free_bulk(held, count);
	CHECK_GE(node_get(node, "alloc_stall_ns"), SPAN / 10);
	CHECK_LE(node_get(node, "alloc_stall_ns"), SPAN / 8);
}

/* Each stuck channel sends what it can, from memory that has to be copied. */
static void
hog_bounce_pool(struct node *hub, struct link *stuck, size_t count)
{
	struct node *peer = node_open_with(FIXED_WINDOW(32), "imm=off");

	for (size_t i = 0; i < count; i++)
		stuck[i] = link_between(hub, peer);
	settle();
	for (size_t i = 0; i < count; i++) {
		set_lengths(stuck[i].a, FRAME, FRAME);
		probe_set_quirks(stuck[i].a, WEIR_SIM_HOLD_ACKS);
		offer_until_blocked(stuck[i].a);
	}
}

CHAN_TEST_ON_SIM(stalls, stuck_channels_leave_bounce_buffers_for_the_others)
{
	struct node *hub = node_open("bounce_memory=32K");
	struct link stuck[3];
	struct link live;

	hog_bounce_pool(hub, stuck, RTE_DIM(stuck));
	live = link_between(hub, node_open(""));
	set_lengths(live.a, 0, 8 * FRAME);
	transfer(live.a, 200);
}

CHAN_TEST_ON_SIM(stalls, channel_opens_and_closes_while_the_bounce_pool_is_empty)
{
	struct node *hub = node_open("bounce_memory=16K");
	struct link stuck[12];

	hog_bounce_pool(hub, stuck, RTE_DIM(stuck));
	CHECK(rte_mempool_empty(hub->poller->pools.bounce));
	link_close(link_between(hub, node_open("")));
}
