/* SPDX-License-Identifier: BSD-3-Clause */

/* Every byte arrives once and in order, whatever the calls, their sizes and the limits. */

#include "chan/traffic.h"
#include "flow.h"

#define WRAP 65536
#define REGION (8 * KIB)
#define PLACE_AT (1u << 30) /* Past the part of the pattern that is written. */

/* Placements that go on beside one direction's bytes, front to back in the reader's region. */
struct placing {
	struct probe *from;
	uint8_t *region;
	uint32_t placed;
	uint32_t goal;
	uint32_t vouched; /* This much was placed before byte number "voucher" was written. */
	uint32_t voucher;
};

static void
start_placing(struct placing *placing, struct probe *from)
{
	*placing =
		(struct placing){.from = from, .region = memory_to_map(from->peer->node, REGION)};
	CHECK_EQ(weir_stream_map(from->peer->stream, placing->region, REGION, PLACE_AT), 0);
	carry(from->peer, 1);
}

static void
check_placed(struct placing *placing)
{
	struct probe *from = placing->from;

	if (from->peer->received <= placing->voucher)
		return;
	CHECK(pattern_matches(placing->region, placing->vouched, from->salt, PLACE_AT));
	placing->vouched = placing->placed;
	placing->voucher = from->sent;
}

/* Writing pauses while a placement is under way, which could otherwise wait for good. */
static void
mixed_turn(struct placing *placing, uint32_t goal, uint32_t max_size)
{
	struct probe *from = placing->from;
	ssize_t taken;

	check_placed(placing);
	if (placing->placed == placing->goal) {
		uint32_t next = placing->goal + draw_size(300);

		if (next <= REGION && (placing->goal == 0 || draw_below(8) == 0))
			placing->goal = next;
		flow_turn(from, goal, max_size);
		return;
	}
	taken = place(from, placing->goal - placing->placed, PLACE_AT + placing->placed);
	CHECK(taken > 0 || taken == -EAGAIN);
	placing->placed += RTE_MAX(taken, 0);
	get_anyhow(from->peer, draw_size(max_size));
}

static void
finish_placing(struct placing *placing)
{
	carry(placing->from, 1);
	CHECK_GE(placing->placed, 1);
	CHECK(pattern_matches(placing->region, placing->placed, placing->from->salt, PLACE_AT));
	CHECK(is_all_zero(placing->region + placing->placed, REGION - placing->placed));
	CHECK_EQ(probe_get(placing->from, "tx_placed_bytes"), placing->placed);
	CHECK_EQ(probe_get(placing->from, "tx_bytes"), placing->from->sent);
}

/* It takes long in a guest, so the wait is for progress and not for the whole. */
static void
expect_mixed_traffic(struct link link, uint32_t length, uint32_t max_size)
{
	static struct placing there, back;

	start_placing(&there, link.a);
	start_placing(&back, link.b);
	while (link.a->received + link.b->received < 2 * length) {
		uint32_t before = link.a->received + link.b->received;

		WAIT((mixed_turn(&there, length, max_size), mixed_turn(&back, length, max_size),
		      link.a->received + link.b->received != before));
		step();
	}
	finish_placing(&there);
	finish_placing(&back);
	close_cleanly(link);
}

STREAM_TEST(device, seeded_traffic_in_every_form_with_default_sizes)
{
	expect_mixed_traffic(link_open(""), 1200 * KIB, 256 * KIB);
}

STREAM_TEST(device, seeded_traffic_in_every_form_with_the_least_sizes)
{
	expect_mixed_traffic(link_open(TINY), 8 * KIB, 600);
}

static struct node *
node_of_drawn_sizes(void)
{
	uint32_t sizes[6];
	char options[160];

	for (size_t i = 0; i < RTE_DIM(sizes); i++)
		sizes[i] = draw_size(i < 3 ? 16 * KIB : 64);
	snprintf(options, sizeof(options),
		 "rx_ring=%u,tx_ring=%u,segment_size=%u,recv_queue=%u,send_queue=%u,"
		 "signal_interval=%u,inline_max=%u",
		 255 + sizes[0], 255 + sizes[1], 15 + sizes[2], 9 + sizes[3], 4 + sizes[4],
		 sizes[5], draw_size(257) - 1);
	return node_open(options);
}

STREAM_TEST(host, seeded_traffic_between_ends_of_unlike_sizes)
{
	for (int round = 0; round < 8; round++) {
		struct node *a = node_of_drawn_sizes();

		expect_mixed_traffic(link_between(a, node_of_drawn_sizes()), 48 * KIB, 8 * KIB);
	}
}

STREAM_TEST(host, seeded_traffic_past_the_wrap_of_the_message_count_both_ways)
{
	struct link link = link_open("segment_size=3,recv_queue=101,rx_ring=1K,tx_ring=2K");

	expect_mixed_traffic(link, 3 * WRAP + KIB, 4 * KIB);
	CHECK_GE(probe_get(link.a, "tx_frames"), WRAP + 1);
	CHECK_GE(probe_get(link.b, "tx_frames"), WRAP + 1);
}

STREAM_TEST(device, seeded_traffic_past_the_wrap_of_the_message_count)
{
	struct link link = link_open("segment_size=1,rx_ring=8K,tx_ring=8K");

	while (link.a->sent <= WRAP)
		carry(link.a, 1 + 2 * KIB);
	CHECK_EQ(probe_get(link.a, "tx_frames"), link.a->sent);
	CHECK_EQ(probe_get(link.b, "rx_frames"), link.a->sent);
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, refused_sends_lose_and_repeat_nothing)
{
	const char *refusals = "refuse_sends=200000";

	expect_mixed_traffic(link_open_with(TINY, refusals), 32 * KIB, 600);
	expect_mixed_traffic(link_open_with(SMALL ",segment_size=50", refusals), 64 * KIB, RING);
}

STREAM_TEST_ON_SIM(host, refused_receive_ends_the_stream_and_is_never_granted)
{
	struct link link = link_open(SMALL ",segment_size=10");

	weir_sim_refuse_recv(probe_qp(link.b), 3, EAGAIN);
	put_all(link.a, RING);
	EXPECT_CLOSED(link.b, -EIO);
	EXPECT_CLOSED(link.a, -ECONNRESET);
	CHECK_EQ(drain(link.b), -ECONNRESET);
}

STREAM_TEST_SPLIT(host, first_of_a_split_pair_runs_the_whole_stream)
{
	struct link link = link_open(SMALL);
	struct node *node = link.a->node;
	struct weir_poller *second = node->tx_poller;

	CHECK(weir_stream_connect(second, link.b->node->uri.text, NULL, NULL) == NULL);
	CHECK_EQ(rte_errno, EINVAL);
	node->tx_poller = node->poller; /* So that the second is not polled. */
	expect_mixed_traffic(link, 64 * KIB, 2 * RING);
	node->tx_poller = second;
}

static void
expect_streams_beside_channels(void)
{
	struct link channel, streams[3];
	uint32_t done;

	world.kind = WEIR_KIND_CHAN;
	channel = link_open(SMALL);
	set_lengths(channel.a, 0, 3 * FRAME);
	node_unlisten(channel.b->node);
	world.kind = WEIR_KIND_STREAM;
	for (size_t i = 0; i < RTE_DIM(streams); i++)
		streams[i] = link_between(channel.a->node, channel.b->node);
	CHECK_EQ(node_get(channel.a->node, "channels"), 1 + RTE_DIM(streams));
	WAIT(({
		done = pump(channel.a, 300) + pump(channel.b, 300);
		for (size_t i = 0; i < RTE_DIM(streams); i++)
			done += flow_turn(streams[i].a, 32 * KIB, RING) +
				flow_turn(streams[i].b, 32 * KIB, RING);
		done == 2 + 2 * RTE_DIM(streams);
	}));
	weir_stream_abort(streams[0].a->stream);
	link_close(channel);
	carry_both_ways(streams[1], RING);
	close_cleanly(streams[1]);
}

STREAM_TEST(host, streams_and_channels_share_a_poller)
{
	expect_streams_beside_channels();
}

STREAM_TEST_SPLIT(host, streams_and_channels_share_a_split_pair)
{
	expect_streams_beside_channels();
}

static bool
carry_in_whole_calls(struct probe *from, uint32_t goal)
{
	put(from, goal - from->sent);
	drain(from->peer);
	return from->peer->received == goal;
}

STREAM_TEST(host, sizes_about_a_segment_and_beyond_the_window_cross_the_rings_end)
{
	static const uint32_t sizes[] = {0, 1, 4095, 4096, 4097, 32769, MIB};
	struct link link = link_open("segment_size=4K,recv_queue=16,rx_ring=32K,tx_ring=32K");

	CHECK_EQ(probe_get(link.b, "rx_window"), 8);
	for (size_t i = 0; i < RTE_DIM(sizes); i++) {
		uint32_t goal;

		/* Each begins 2 bytes before the end of both rings. */
		carry(link.a, 64 * KIB - 2 - link.a->sent % (32 * KIB));
		goal = link.a->sent + sizes[i];
		WAIT(carry_in_whole_calls(link.a, goal));
		CHECK_EQ(get(link.b, 1), -EAGAIN);
	}
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, segment_that_fails_is_never_delivered_nor_any_after_it)
{
	struct link link = link_open("segment_size=4K");
	bool paired = !(node_dev(link.a->node)->caps.flags & WEIR_CAP_IMM);

	/* Where a segment is a pair, its bytes land and its message does not. */
	settle();
	weir_sim_fail_send(probe_qp(link.a), paired ? 6 : 3, WEIR_STATUS_FATAL);
	put_all(link.a, 16 * KIB);
	EXPECT_CLOSED(link.a, -EIO);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(drain(link.b), -ECONNRESET);
	CHECK_EQ(link.b->received, 8 * KIB);
}

STREAM_TEST(device, reader_that_has_stopped_holds_up_no_other_stream_of_its_poller)
{
	struct link stalled = link_open(SMALL);
	struct link small = link_between(stalled.a->node, stalled.b->node);

	put_all(stalled.a, 2 * RING);
	for (int i = 0; i < 20; i++) {
		CHECK_EQ(put(stalled.a, RING), -EAGAIN);
		carry(small.a, 64);
		carry(small.b, 64);
	}
	get_all(stalled.b);
}
