/* SPDX-License-Identifier: BSD-3-Clause */

/* The device's queues: receives never run out, refunds come once, and inline is optional. */

#include "flow.h"
#include "stream/stream.h"

#define PIECE (2 * KIB)

/* Stands between a poller and its CQ. A frozen node would stop a software device as well. */
static struct {
	uint16_t (*poll)(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);
	struct weir_wc wcs[64];
	uint16_t kept;
	uint16_t given;
} dam;

static uint16_t
dam_keep(struct weir_cq *cq, struct weir_wc *wcs __rte_unused, uint16_t max __rte_unused)
{
	dam.kept += dam.poll(cq, dam.wcs + dam.kept, RTE_DIM(dam.wcs) - dam.kept);
	return 0;
}

static uint16_t
dam_give(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;

	while (count < max && dam.given < dam.kept)
		wcs[count++] = dam.wcs[dam.given++];
	if (dam.given == dam.kept) {
		cq->poll = dam.poll;
		dam.kept = dam.given = 0;
	}
	return count;
}

static void
await_controls_sent(struct probe *probe, uint32_t count)
{
	WAIT(probe_get(probe, "tx_control_frames") == count);
}

/* "a" uses all four of its credits, and sends the seven messages that can go without one. */
static void
pile_up(struct link link)
{
	uint32_t controls = probe_get(link.a, "tx_control_frames");
	uint8_t *region = memory_to_map(link.a->node, 1);

	for (uint32_t half = 1; half <= 2; half++) {
		CHECK(put(link.b, PIECE) == PIECE && put(link.b, PIECE) == PIECE);
		await_controls_sent(link.a, ++controls);
	}
	get_all(link.a);
	await_controls_sent(link.a, controls += 2);
	CHECK_EQ(weir_stream_map(link.a->stream, region, 1, 0), 0);
	await_controls_sent(link.a, ++controls);
	for (int i = 0; i < 3; i++)
		put_all(link.a, PIECE);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 0);
	weir_stream_shutdown(link.a->stream);
	await_controls_sent(link.a, ++controls);
	weir_stream_close(link.a->stream);
	await_controls_sent(link.a, ++controls);
	weir_stream_shutdown(link.b->stream);
	await_controls_sent(link.a, ++controls);
}

STREAM_TEST(device, end_that_takes_no_completion_has_a_receive_for_all_that_piles_up)
{
	struct link link = link_open("rx_ring=8K,recv_queue=12");
	struct weir_cq *cq = probe_qp(link.b)->conf.recv_cq;

	WAIT(probe_get(link.a, "rx_control_frames") + probe_get(link.b, "rx_control_frames") == 2);
	dam.poll = cq->poll;
	cq->poll = dam_keep;
	pile_up(link);
	settle();
	if (target_is_sim())
		CHECK_EQ(weir_sim_qp_stats(probe_qp(link.b)).recvs_ready, STREAM_RESERVE - 7);
	cq->poll = dam_give;
	expect_clean_end(link);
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

static bool
device_can_be_masked(void)
{
	return target_is_sim() ||
	       (strcmp(target_driver(target), "verbs") == 0 && target->other_spec == NULL);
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
	uint8_t *region = memory_to_map(link.b->node, 8);

	CHECK_EQ(weir_stream_map(link.b->stream, region, 8, 0), 0);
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

STREAM_TEST_ON_SIM(host, send_queue_with_no_room_for_a_pair_is_refused_by_name)
{
	struct node *node = node_open_with("", "imm=off");
	struct probe *probe;

	node_listen(node, NULL);
	probe = probe_connect(node, &node->uri, "send_queue=4");
	EXPECT_CLOSED(probe, -EIO);
	CHECK_MENTIONS(probe_reason(probe), "send_queue");
}
