/* SPDX-License-Identifier: BSD-3-Clause */

/* Notices, and the order of transfers among themselves and among messages. */

#include "area.h"
#include "chan/mock.h"

#define BLOCK (5 * SEGMENT + 7)
#define BLOCKS 12

/* Every other block is followed by a notice, and the rest by a message. */
static void
start_told_blocks(const struct scene *scene, enum way way)
{
	for (uint32_t i = 0; i < BLOCKS; i++) {
		start(scene, MOVE(way, BLOCK, i * BLOCK, i * BLOCK, .notify = i % 2));
		if (i % 2 == 0)
			CHECK_EQ(offer(scene->a, 1), 1);
	}
}

TRANSFER_TEST(order, written_bytes_are_in_place_when_a_notice_or_message_arrives)
{
	struct scene scene = scene_open("", BLOCKS * BLOCK);

	start_told_blocks(&scene, WRITE);
	for (uint32_t i = 0; i < BLOCKS; i++) {
		rte_pktmbuf_free(receive(scene.b));
		CHECK(area_is_as_modelled(scene.far, GUARD + i * BLOCK, BLOCK));
	}
	finish_and_compare(&scene);
}

TRANSFER_TEST(order, read_bytes_may_be_overwritten_when_a_notice_or_message_arrives)
{
	struct scene scene = scene_open("", BLOCKS * BLOCK);

	start_told_blocks(&scene, READ);
	for (uint32_t i = 0; i < BLOCKS; i++) {
		rte_pktmbuf_free(receive(scene.b));
		area_refill(scene.far, GUARD + i * BLOCK, BLOCK);
	}
	finish_and_compare(&scene);
}

static const struct scene *watched;

static void
use_bytes_when_done(struct probe *probe __rte_unused, const struct weir_event *event)
{
	static uint32_t number;
	size_t offset;

	if (event->type != WEIR_EVENT_DONE)
		return;
	offset = GUARD + number++ % BLOCKS * BLOCK;
	CHECK(area_is_as_modelled(watched->near, offset, BLOCK));
	area_refill(watched->near, offset, BLOCK);
}

TRANSFER_TEST(order, bytes_are_the_callers_again_the_moment_that_it_is_done)
{
	struct scene scene = scene_open("", BLOCKS * BLOCK);

	watched = &scene;
	scene.a->on_event = use_bytes_when_done;
	for (uint32_t i = 0; i < BLOCKS; i++)
		start(&scene, MOVE(i % 4 < 2 ? WRITE : READ, BLOCK, i * BLOCK, i * BLOCK));
	finish_and_compare(&scene);
}

TRANSFER_TEST(order, reads_and_writes_of_one_range_see_each_other_in_order)
{
	static const enum way ways[BLOCKS] = {READ, WRITE, READ,  READ, WRITE, WRITE,
					      READ, WRITE, WRITE, READ, READ,  WRITE};
	struct scene scene = scene_open("", BLOCKS * BLOCK);

	for (uint32_t i = 0; i < BLOCKS; i++)
		start(&scene, MOVE(ways[i], BLOCK, .near = i * BLOCK));
	finish_and_compare(&scene);
}

/* A device may fetch a READ's bytes at any time until it completes, though few of them do. */
TRANSFER_TEST_ON_SIM(order, only_reads_follow_a_read_that_has_not_completed)
{
	enum { NOTICE, MESSAGE, A_WRITE, FOLLOWERS };
	struct scene scene = scene_open("", 3 * SEGMENT);

	for (int follower = 0; follower < FOLLOWERS; follower++) {
		uint64_t frames = probe_get(scene.a, "tx_frames");
		uint64_t segments = probe_get(scene.a, "tx_segments");

		probe_set_quirks(scene.a, WEIR_SIM_HOLD_ACKS);
		start(&scene, MOVE(READ, SEGMENT));
		start(&scene, MOVE(READ, SEGMENT, SEGMENT, .notify = follower == NOTICE));
		if (follower == MESSAGE)
			CHECK_EQ(offer(scene.a, 1), 1);
		else if (follower == A_WRITE)
			start(&scene, MOVE(WRITE, SEGMENT, 2 * SEGMENT));
		settle();
		CHECK_EQ(probe_get(scene.a, "tx_segments"), segments + 2);
		CHECK_EQ(probe_get(scene.a, "tx_frames"), frames);
		probe_set_quirks(scene.a, 0);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST(order, transfer_does_not_pass_a_message_that_waits_for_credit)
{
	FOR_EACH_WAY(way) {
		struct scene scene = scene_open(FIXED_WINDOW(4), BLOCK);

		send_all(scene.a, 5);
		start(&scene, MOVE(way, BLOCK));
		settle();
		CHECK_EQ(probe_get(scene.a, "tx_segments"), 0);
		CHECK_EQ(unfinished(scene.a), 1);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST(order, notice_waits_for_credit_and_a_silent_transfer_needs_none)
{
	FOR_EACH_WAY(way) {
		struct scene scene = scene_open(FIXED_WINDOW(4), 3 * BLOCK);

		for (int i = 0; i < 4; i++)
			start(&scene, MOVE(way, 1, .notify = true));
		start(&scene, MOVE(way, BLOCK, BLOCK, BLOCK));
		WAIT(unfinished(scene.a) == 0);
		CHECK_EQ(probe_get(scene.a, "tx_credit"), 0);
		start(&scene, MOVE(way, BLOCK, 2 * BLOCK, 2 * BLOCK, .notify = true));
		settle();
		CHECK_EQ(unfinished(scene.a), 1);
		CHECK_EQ(probe_get(scene.a, "tx_notices"), 4);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST(order, notice_keeps_its_place_among_packed_and_fragmented_messages)
{
	struct scene scene = scene_open("tx_queue=64", KIB);

	set_lengths(scene.a, 0, 6 * FRAME);
	for (uint32_t i = 0; i < 100; i++) {
		uint32_t goal = scene.a->sent + i % 5;

		WAIT((offer(scene.a, goal - scene.a->sent), take(scene.b, 3),
		      scene.a->sent == goal));
		start_when_room(&scene, MOVE(WRITE, i, .notify = true));
	}
	finish_and_compare(&scene);
	CHECK(probe_get(scene.a, "tx_packed_frames") > 0);
}

/* Messages are as long as a notice's mbuf, and go through every buffer that held one. */
TRANSFER_TEST(order, buffer_that_held_a_notice_is_no_notice_afterwards)
{
	struct scene scene = scene_open("memory=64K,window_max=4,max_message=2K", KIB);
	uint32_t buffers = node_get(scene.b->node, "rx_buffers");
	struct rte_mbuf *notice;
	struct weir_notice told;

	set_lengths(scene.a, 16, 16);
	for (uint32_t i = 0; i < 2 * buffers; i++)
		start_when_room(&scene, MOVE(WRITE, 1, .notify = true));
	for (uint32_t i = 0; i < 2 * buffers; i++)
		transfer(scene.a, 1 + i % 2);

	/* Nor can one be made by sending it on. */
	start(&scene, MOVE(WRITE, 1, .notify = true));
	notice = receive(scene.b);
	CHECK_EQ(weir_tx_burst(scene.b->chan, &notice, 1), 1);
	WAIT(weir_rx_burst(scene.a->chan, &notice, 1) == 1);
	CHECK_EQ(weir_notice_get(notice, &told), 0);
	rte_pktmbuf_free(notice);
	finish_and_compare(&scene);
}

TRANSFER_TEST(order, notices_reach_a_receiver_that_aligns_its_messages)
{
	struct scene scene = scene_open("frame_size=8K,rx_align=4K,rx_header=8", KIB);

	set_lengths(scene.a, 0, 12 * KIB);
	for (uint32_t i = 0; i < 20; i++) {
		start(&scene, MOVE(WRITE, i, .notify = true));
		transfer(scene.a, 1);
	}
	finish_and_compare(&scene);
}

/* A peer that shares no code with the library */

/* clang-format off */
static const uint8_t good_notice[17] = {
	1, 2, 3, 4, 5, 6, 7, 8, /* The tag. */
	4, 0, 0, 0,		/* 64 MiB, */
	1, 0xff, 0xff, 0xff,	/* read. The rest is for later releases. */
};
/* clang-format on */

static struct probe *
join_and_notify(struct mock *mock, struct node *node)
{
	struct weir_notice notice;
	struct rte_mbuf *mbuf;
	struct probe *probe;

	mock_open(mock);
	probe = mock_join(mock, node, true);
	mock_send(mock, MOCK_NOTICE, good_notice, 16);
	WAIT(weir_rx_burst(probe->chan, &mbuf, 1) == 1);
	CHECK_EQ(weir_notice_get(mbuf, &notice), 1);
	CHECK_EQ(notice.tag, 0x0102030405060708);
	CHECK(notice.length == WEIR_TRANSFER_MAX && notice.right == WEIR_RIGHT_READ);
	rte_pktmbuf_free(mbuf);
	return probe;
}

static void
expect_breach(struct probe *probe, const char *reason, struct link bystander)
{
	EXPECT_CLOSED(probe, -EPROTO);
	CHECK_MENTIONS(probe_reason(probe), reason);
	exchange(bystander, 10);
}

TRANSFER_TEST_ON_SIM(order, malformed_notice_ends_its_channel_alone)
{
	static const struct {
		uint8_t length;
		uint8_t offset;
		uint8_t value;
	} flaws[] = {{0, 0, 0},	    {15, 0, 0},	 {17, 0, 0},  {16, 11, 1},
		     {16, 8, 0xff}, {16, 12, 0}, {16, 12, 3}, {16, 12, 4}};
	struct link bystander = link_open(SMALL);
	struct mock mock;

	for (size_t i = 0; i < RTE_DIM(flaws); i++) {
		struct probe *probe = join_and_notify(&mock, bystander.b->node);
		uint8_t bytes[sizeof(good_notice)];

		memcpy(bytes, good_notice, sizeof(bytes));
		bytes[flaws[i].offset] = flaws[i].value;
		mock_send(&mock, MOCK_NOTICE, bytes, flaws[i].length);
		expect_breach(probe, "malformed notice", bystander);
		CHECK_EQ(rx_error(probe), ECONNRESET);
	}
}

TRANSFER_TEST_ON_SIM(order, notice_without_credit_or_amid_a_message_ends_its_channel_alone)
{
	static const uint8_t first_of_3k[KIB + 4] = {[KIB + 2] = 0x0c};
	struct link bystander = link_open(SMALL FIXED_WINDOW(4));
	struct mock mock;
	struct probe *probe = join_and_notify(&mock, bystander.b->node);

	for (int i = 0; i < 5; i++)
		mock_send(&mock, MOCK_NOTICE, good_notice, 16);
	expect_breach(probe, "beyond its credit", bystander);

	probe = join_and_notify(&mock, bystander.b->node);
	mock_send(&mock, MOCK_FIRST, first_of_3k, sizeof(first_of_3k));
	mock_send(&mock, MOCK_NOTICE, good_notice, 16);
	expect_breach(probe, "out of turn", bystander);
	CHECK_EQ(rx_error(probe), ECONNRESET);
}

TRANSFER_TEST_ON_SIM(order, notice_on_the_wire)
{
	static const uint8_t expected[16] = {0x9e, 0x37, 0x79, 0xb9, 0x7f, 0x4a, 0x7c,
					     0x15, 0,	 0,    0x30, 0x01, 2};
	struct node *node = node_open(SMALL);
	struct area *area = area_open(node, 0x3001);
	const struct weir_slice slice = {area->region, 0, area->length};
	struct weir_token token;
	struct mock_frame frame;
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node, true);
	token = token_make(mock.end->mr->rkey, (uintptr_t)mock.end->memory + 768 * KIB, 64 * KIB);
	send_length(probe, 1);
	CHECK_EQ(submit(probe, WRITE,
			(struct weir_transfer){&slice, 1, WEIR_TRANSFER_NOTIFY, &token,
					       .offset = 5}),
		 0);
	mock_expect(&mock, MOCK_WHOLE);
	frame = mock_expect(&mock, MOCK_NOTICE);
	CHECK(frame.length == sizeof(expected) && memcmp(frame.bytes, expected, frame.length) == 0);
	CHECK(memcmp(mock.end->memory + 768 * KIB + 5, area->bytes, area->length) == 0);
	WAIT(unfinished(probe) == 0);
}
