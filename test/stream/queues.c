/* SPDX-License-Identifier: BSD-3-Clause */

/* The device's queues: receives never run out, refunds come once, and inline is optional. */

#include "flow.h"
#include "stream/stream.h"

#define MAPS 4

/*
 * While "b" is not polled, "a" earns the right to every kind of message, and sends them
 * all: grants, both halves of its ring, mappings, data, the end, and a confirmation.
 */
static void
expect_room_for_a_pile(const char *options)
{
	static uint8_t regions[MAPS];
	struct link link = link_open(options);
	uint32_t credits = probe_get(link.b, "rx_window");

	for (uint32_t i = 0; i < 3 * credits; i++) {
		carry(link.b, 1);
		carry(link.a, 1);
	}
	put_until_blocked(link.b, RING);
	link.b->node->frozen = true;
	WAIT(get(link.a, 1) == 1);
	for (int i = 0; i < MAPS; i++)
		CHECK_EQ(weir_stream_map(link.a->stream, &regions[i], 1, i), 0);
	for (uint32_t i = 0; i < 2 * credits; i++, step())
		CHECK_EQ(put(link.a, 1), 1);
	while (get(link.a, 64) > 0)
		step();
	weir_stream_shutdown(link.a->stream);
	settle();
	weir_stream_close(link.a->stream);
	pass_time(2 * target_settling_time());
	CHECK_EQ(probe_get(link.a, "tx_credit"), 0);
	link.b->node->frozen = false;
	expect_clean_end(link);
}

STREAM_TEST(device, peer_that_is_not_polled_has_a_receive_for_all_that_piles_up)
{
	expect_room_for_a_pile("rx_ring=256,tx_ring=256,recv_queue=12,segment_size=64");
}

/* Who polls when is drawn, and a pause is long enough for the other end to do all it may. */
static bool
turn_with_pauses(struct link link, uint32_t goal)
{
	if (draw_below(24) == 0) {
		uint32_t who = draw_below(3);

		link.a->node->frozen = who == 0;
		link.b->node->frozen = who == 1;
	}
	return flow_turn(link.a, goal, 200) + flow_turn(link.b, goal, 200) == 2;
}

STREAM_TEST(host, ends_that_pause_at_random_never_find_a_receive_missing)
{
	static const char *const options[] = {TINY, TINY ",send_queue=64,segment_size=32",
					      "rx_ring=256,recv_queue=13,segment_size=7"};

	for (size_t i = 0; i < RTE_DIM(options); i++) {
		struct link link = link_between(node_open(options[i]), node_open(options[0]));

		WAIT(turn_with_pauses(link, 16 * KIB));
		link.a->node->frozen = link.b->node->frozen = false;
		close_cleanly(link);
	}
}

/* With no data to send, the end is not held up behind any, and comes on top of the grants. */
STREAM_TEST_ON_SIM(host, control_messages_alone_fill_no_more_than_their_reserve)
{
	struct link link = link_open("rx_ring=256,recv_queue=12,segment_size=64");

	settle();
	link.b->node->frozen = true;
	put_all(link.a, 4 * 64);
	settle();
	link.a->node->frozen = true;
	link.b->node->frozen = false;
	get_all(link.b);
	put_all(link.b, 4 * 64);
	weir_stream_shutdown(link.b->stream);
	settle();
	link.b->node->frozen = true;
	link.a->node->frozen = false;
	expect_end_of_input(link.a);
	put_all(link.a, 4 * 64);
	weir_stream_shutdown(link.a->stream);
	weir_stream_close(link.a->stream);
	pass_time(20 * MS);
	CHECK_LE(weir_sim_qp_stats(probe_qp(link.b)).recvs_ready, STREAM_RESERVE - 3);
	link.b->node->frozen = false;
	expect_clean_end(link);
}

static bool
device_can_be_masked(void)
{
	return target_is_sim() || strcmp(target_driver(target), "verbs") == 0;
}

/* The gauges are clamped to their ranges, so this looks at the ring's own accounts. */
static bool
turn_within_the_ring(struct link link, uint32_t goal)
{
	const struct stream_tx *tx = &link.a->stream->tx;

	CHECK_LE(stream_ring_room(tx) + (uint64_t)stream_unsent(tx), RING);
	return flow_turn(link.a, goal, RING);
}

/* rsocket refunded both halves of a WRITE and SEND pair, and then wrote over unsent bytes. */
STREAM_TEST(device, without_immediates_ring_space_is_refunded_once)
{
	struct link link = link_open_with(SMALL ",signal_interval=1,segment_size=700",
					  device_can_be_masked() ? "imm=off" : "");
	uint32_t goal = 16 * RING;

	WAIT(turn_within_the_ring(link, goal));
	WAIT(probe_get(link.a, "tx_ring_used") == 0);
	put_until_blocked(link.a, RING);
	CHECK_EQ(link.a->sent - goal, 2 * RING);
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, bytes_that_the_device_has_not_read_keep_their_place_in_the_ring)
{
	struct link link = link_open("tx_ring=4K,inline_max=0,signal_interval=1");

	for (int round = 0; round < 8; round++) {
		carry(link.a, draw_size(4 * RING));
		WAIT(probe_get(link.a, "tx_ring_used") == 0);
		probe_set_quirks(link.a, round % 2 ? WEIR_SIM_HOLD_SENDS : WEIR_SIM_HOLD_ACKS);
		put_until_blocked(link.a, 1000);
		CHECK_EQ(link.a->sent - link.b->received, RING);
		CHECK_EQ(probe_get(link.a, "tx_ring_used"), RING);
		probe_set_quirks(link.a, 0);
		get_all(link.b);
	}
}

/* Slots, mappings, bare words and the end: all that rsocket can send only inline. */
static void
expect_no_need_of_inline(const char *dev_options)
{
	struct link link = link_open_with(TINY ",inline_max=0", dev_options);
	static uint8_t region[8];

	memset(region, 0, sizeof(region));
	CHECK_EQ(weir_stream_map(link.b->stream, region, sizeof(region), 0), 0);
	carry_both_ways(link, 2 * KIB);
	WAIT(weir_stream_place(link.a->stream, "!", 1, 7) == 1);
	carry(link.a, 1);
	CHECK_EQ(region[7], '!');
	CHECK_EQ(probe_get(link.a, "tx_inline_frames") + probe_get(link.b, "tx_inline_frames"), 0);
	weir_stream_shutdown(link.b->stream);
	close_cleanly(link);
}

STREAM_TEST(device, nothing_needs_to_go_inline_with_or_without_immediates)
{
	expect_no_need_of_inline(device_can_be_masked() ? "max_inline=0" : "");
	if (device_can_be_masked())
		expect_no_need_of_inline("max_inline=0,imm=off");
}

STREAM_TEST_ON_SIM(host, any_inline_size_about_a_word_a_slot_or_an_entry_serves)
{
	static const uint32_t sizes[] = {3, 4, 15, 16, 23, 24};
	static uint8_t region;

	for (size_t i = 0; i < RTE_DIM(sizes); i++) {
		char options[32];
		struct link link;

		snprintf(options, sizeof(options), "max_inline=%u", sizes[i]);
		link = link_open_with(TINY, options);
		CHECK_EQ(weir_stream_map(link.a->stream, &region, 1, 0), 0);
		carry(link.a, 1);
		CHECK_EQ(probe_get(link.a, "tx_inline_frames"), 1);
		carry_both_ways(link, 2 * KIB);
		close_cleanly(link);
	}
}

STREAM_TEST_ON_SIM(host, queues_that_the_device_shortens_are_what_credit_is_given_from)
{
	struct link link = link_open_with("segment_size=16", "max_recv_depth=12,max_send_depth=7");

	CHECK_EQ(probe_get(link.a, "tx_credit"), 12 - STREAM_RESERVE);
	carry_both_ways(link, 8 * KIB);
	close_cleanly(link);
}
