/* SPDX-License-Identifier: BSD-3-Clause */

/* Short resources make a transfer wait, and plentiful ones are used well. */

#include <rte_random.h>

#include "area.h"
#include "chan/spy.h"

#define SPAN (3 * SEGMENT)

/* Reads and writes that overlap at the far end, in lists of any shape, among messages. */
static void
move_at_random(const char *options, uint32_t count)
{
	struct scene scene = scene_open(options, count * SPAN);

	rte_srand(count);
	set_lengths(scene.a, 0, 3 * FRAME);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t goal = scene.a->sent + (rte_rand_max(4) == 0);
		struct move move = {
			.way = rte_rand_max(2) ? WRITE : READ,
			.length = rte_rand_max(SPAN) >> 4 * rte_rand_max(3),
			.near = i * SPAN,
			.far = rte_rand_max(SPAN),
			.notify = rte_rand_max(2),
		};

		WAIT((offer(scene.a, goal - scene.a->sent), take(scene.b, 1),
		      scene.a->sent == goal));
		start_when_room(&scene, move);
	}
	finish_and_compare(&scene);
}

TRANSFER_TEST(queue, least_of_every_resource_only_makes_it_wait)
{
	move_at_random(
		FIXED_WINDOW(2) ",send_queue=4,transfer_queue=1,transfer_window=1,tx_queue=1", 20);
}

TRANSFER_TEST(queue, any_one_short_resource_only_makes_it_wait)
{
	static const char *const shortages[] = {
		"send_queue=4",	     "send_queue=7,segment_size=333",
		"transfer_queue=3",  "transfer_window=1",
		"signal_interval=1", "signal_interval=4096,send_queue=16,segment_size=512",
		"tx_queue=1",	     "window_min=2,window_max=2",
	};

	for (size_t i = 0; i < RTE_DIM(shortages); i++)
		move_at_random(shortages[i], 30 + i);
}

/* Waits for the event alone, as a program would. */
static void
await_writable_again(struct probe *probe)
{
	uint32_t seen = probe->events[WEIR_EVENT_WRITABLE];

	WAIT(probe->events[WEIR_EVENT_WRITABLE] > seen);
}

TRANSFER_TEST(queue, full_queue_says_eagain_and_then_writable)
{
	struct scene scene = scene_open("transfer_queue=3", 4 * SPAN);

	scene.a->node->max_events = 1;
	FOR_EACH_WAY(way) {
		const struct move last = {way, SPAN, 3 * SPAN, 3 * SPAN, .notify = true};

		area_refill(scene.near, GUARD, 4 * SPAN);
		for (uint32_t i = 0; i < 3; i++)
			start(&scene, MOVE(way, SPAN, i * SPAN, i * SPAN));
		CHECK_EQ(try_move(&scene, last), -EAGAIN);
		CHECK_EQ(probe_get(scene.a, "tx_transfers"), 3);
		await_writable_again(scene.a);
		start(&scene, last);
		finish_and_compare(&scene);
		CHECK_EQ(probe_get(scene.a, "tx_transfers"), 0);
	}
}

TRANSFER_TEST(queue, writable_waits_until_the_refused_list_would_fit)
{
	struct scene scene = scene_open("transfer_window=1", 8 * KIB);
	struct weir_slice slices[WEIR_SLICES_MAX];
	const struct weir_transfer longest = {slices, WEIR_SLICES_MAX, .token = &scene.token};

	for (size_t i = 0; i < RTE_DIM(slices); i++)
		slices[i] = (struct weir_slice){scene.near->region, 20 * i, 10};
	for (uint32_t round = 0; round < 3; round++) {
		for (uint32_t i = 0; i < 5; i++)
			start_list(&scene, MOVE(WRITE, .far = i), slices + i, 7);
		CHECK_EQ(submit(scene.a, WRITE, longest), -EAGAIN);
		await_writable_again(scene.a);
		start_list(&scene, MOVE(WRITE, .far = round), slices, WEIR_SLICES_MAX);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST(queue, message_refused_behind_a_transfer_is_followed_by_writable)
{
	struct scene scene = scene_open("tx_queue=2,transfer_window=1", SPAN);

	start(&scene, MOVE(READ, SPAN));
	CHECK_EQ(offer(scene.a, 3), 2);
	CHECK_EQ(scene.a->tx_error, EAGAIN);
	await_writable_again(scene.a);
	CHECK_EQ(offer(scene.a, 1), 1);
	finish_and_compare(&scene);
}

TRANSFER_TEST_ON_SIM(queue, refused_post_at_any_position_is_tried_again)
{
	struct scene scene = scene_open("", 3 * SPAN);

	/* Three transfers of three segments, two notices and a message. */
	for (uint32_t position = 1; position <= 12; position++) {
		uint64_t faults = weir_sim_stats().injected_faults;

		area_refill(scene.near, GUARD, 3 * SPAN);
		area_refill(scene.far, GUARD, 3 * SPAN);
		weir_sim_refuse_send(probe_qp(scene.a), position, EAGAIN);
		for (uint32_t i = 0; i < 3; i++)
			start(&scene, MOVE(i == 1 ? READ : WRITE, SPAN, i * SPAN, i * SPAN,
					   .notify = i != 2));
		finish_and_compare(&scene);
		CHECK_EQ(weir_sim_stats().injected_faults, faults + 1);
		CHECK_EQ(probe_get(scene.a, "tx_segments"), 9 * position);
		CHECK_EQ(probe_get(scene.a, "tx_write_bytes"), 2 * SPAN * position);
		CHECK_EQ(probe_get(scene.a, "tx_notices"), 2 * position);
	}
}

TRANSFER_TEST(queue, segments_go_together_and_few_are_signalled)
{
	FOR_EACH_WAY(way) {
		struct scene scene = scene_open("segment_size=512,signal_interval=16", 64 * 512);

		settle();
		spy_on(scene.a);
		start(&scene, MOVE(way, 64 * 512));
		CHECK_EQ(spy.sends, 0);
		node_poll(scene.a->node);
		CHECK_EQ(spy.sends, 64);
		CHECK_LE(spy.doorbells, 4);
		CHECK(spy.signalled >= 4 && spy.signalled <= 5);
		CHECK(spy.first_sends[63].flags & WEIR_WR_SIGNAL);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST(queue, small_transfers_share_a_doorbell_and_a_write_gathers)
{
	FOR_EACH_WAY(way) {
		struct scene scene = scene_open("", 8 * KIB);
		struct weir_region *region = scene.near->region;
		bool gathers = way == WRITE && probe_qp(scene.a)->conf.max_sges > 1;

		settle();
		spy_on(scene.a);
		for (uint32_t at = 0; at < 8 * KIB; at += KIB) {
			const struct weir_slice two[] = {{region, at, 300},
							 {region, at + 400, 300}};

			start_list(&scene, MOVE(way, .far = at), two, 2);
		}
		node_poll(scene.a->node);
		CHECK_EQ(spy.doorbells, 1);
		CHECK_EQ(spy.sends, gathers ? 8 : 16);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST_ON_SIM(queue, device_never_holds_more_than_the_window)
{
	FOR_EACH_WAY(way) {
		struct scene scene = scene_open("transfer_window=32K", 40 * SEGMENT);

		probe_set_quirks(scene.a, WEIR_SIM_HOLD_ACKS);
		start(&scene, MOVE(way, 5 * SEGMENT));
		start(&scene, MOVE(way, 35 * SEGMENT, 5 * SEGMENT, 5 * SEGMENT));
		settle();
		CHECK_EQ(probe_get(scene.a, "tx_segments"), 8);
		CHECK_EQ(unfinished(scene.a), 2);
		probe_set_quirks(scene.a, 0);
		finish_and_compare(&scene);
	}
}

TRANSFER_TEST_ON_SIM(queue, grants_pass_a_transfer_that_fills_the_send_queue)
{
	struct scene scene = scene_open(FIXED_WINDOW(4) ",send_queue=8", 40 * SEGMENT);

	probe_set_quirks(scene.a, WEIR_SIM_HOLD_ACKS);
	start(&scene, MOVE(WRITE, 40 * SEGMENT));
	transfer(scene.b, 8);
	CHECK_LE(probe_get(scene.a, "tx_segments"), 8 - CONTROL_RESERVE);
	probe_set_quirks(scene.a, 0);
	finish_and_compare(&scene);
}

/* The peer hears no data frame for several timeouts. */
TRANSFER_TEST_ON_SIM(queue, pings_keep_a_channel_alive_through_a_slow_transfer)
{
	FOR_EACH_WAY(way) {
		struct scene scene = scene_on(
			link_open_with(SMALL
				       "keepalive_timeout=20ms,transfer_window=1,segment_size=64",
				       "delay=1ms"),
			200 * 64);
		uint64_t began = target_now();

		world.hurried = true;
		start(&scene, MOVE(way, 200 * 64));
		WAIT(unfinished(scene.a) == 0);
		CHECK_GE(target_now() - began, 60 * MS);
		CHECK_GE(probe_get(scene.a, "tx_pings"), 6);
		finish_and_compare(&scene);
		link_close((struct link){scene.a, scene.b});
		world.hurried = false;
	}
}

/* In software, the passive end's poller is the device. */
static void
expect_passive_end_awake(void)
{
	struct link link = link_between(node_open(SMALL), node_open(SMALL "idle=sleep"));
	struct scene scene = scene_on(link, SEGMENT);
	struct node *passive = scene.b->node;

	FOR_EACH_WAY(way) {
		const struct area *goal = way == WRITE ? scene.far : scene.near;
		bool stayed_awake = false;
		uint64_t slept;

		area_refill(way == WRITE ? scene.near : scene.far, GUARD, SEGMENT);
		pass_time(10 * MS);
		slept = node_get(passive, "sleep_cycles");
		WAIT(node_get(passive, "sleep_cycles") > slept);
		start(&scene, MOVE(way, SEGMENT));
		for (uint64_t limit = target_now() + PATIENCE;
		     unfinished(scene.a) != 0 || !area_is_as_modelled(goal, GUARD, SEGMENT);) {
			CHECK(target_now() < limit);
			slept = node_get(passive, "sleep_cycles");
			step();
			stayed_awake |= node_get(passive, "sleep_cycles") == slept;
		}
		CHECK(stayed_awake);
	}
}

TEST_CASE(queue, passive_end_stays_awake_on_shm, "shm", areas_run)
{
	expect_passive_end_awake();
}

TEST_CASE(queue, passive_end_stays_awake_on_tcp, "tcp", areas_run)
{
	expect_passive_end_awake();
}

TRANSFER_TEST_ONCE(bulk, counts_wrap)
{
	struct scene scene = scene_open("transfer_queue=61,window_min=16", 64);

	for (uint32_t i = 0; i < UINT16_MAX + 200u; i++)
		start_when_room(&scene, MOVE(i % 512 < 8 ? READ : WRITE, 1, i % 64, i % 61,
					     .notify = i % 8 == 0));
	finish_and_compare(&scene);
}

/* Busy neighbours */

static void
fill_queues(const struct scene *scenes, size_t count, struct move move)
{
	for (size_t i = 0; i < count; i++)
		while (try_move(&scenes[i], move) == 0)
			;
}

/* The channels of two shm pollers share a ring, in which a READ itself is tiny. */
TEST_CASE(bulk, message_does_not_wait_for_all_other_channels_reads, "shm", areas_run_once)
{
	const uint32_t each = 16;
	struct scene first = scene_open("segment_size=128K,transfer_queue=16", 128 * KIB);
	struct link other = {first.a, first.b};
	struct scene scenes[16];
	uint32_t left = 0;

	for (size_t i = 0; i < RTE_DIM(scenes); i++)
		scenes[i] = scene_beside(&first);
	fill_queues(scenes, RTE_DIM(scenes), MOVE(READ, 128 * KIB));
	node_poll(other.a->node);
	CHECK_EQ(offer(other.a, 1), 1);
	WAIT(take(other.b, 1) == 1);
	for (size_t i = 0; i < RTE_DIM(scenes); i++)
		left += unfinished(scenes[i].a);
	CHECK_GE(left, RTE_DIM(scenes) * each / 3);
	for (size_t i = 0; i < RTE_DIM(scenes); i++)
		finish(&scenes[i]);
}

/* The longest transfer */

/* Returns how many messages came on each of the two channels while it was under way. */
static uint32_t
chatter_during(const struct scene *scene, struct link other)
{
	uint32_t before[] = {scene->a->received, other.b->received};

	WAIT((offer(scene->b, 1), take(scene->a, BURST), offer(other.a, 1), take(other.b, BURST),
	      unfinished(scene->a) == 0));
	return RTE_MIN(scene->a->received - before[0], other.b->received - before[1]);
}

/* Each page gets a mark of its own, which is cheaper than a pattern. */
static uint64_t *
mark_at(const struct area *area, size_t page)
{
	return (uint64_t *)RTE_PTR_ALIGN_CEIL(area->bytes + GUARD + page * 4 * KIB, 8);
}

static void
move_the_most(const struct scene *scene, struct link other, enum way way)
{
	const struct area *from = way == WRITE ? scene->near : scene->far;

	for (size_t page = 0; page < WEIR_TRANSFER_MAX / (4 * KIB); page++)
		*mark_at(from, page) = wide_number(2 * page + way);
	from->bytes[GUARD + WEIR_TRANSFER_MAX - 1] = way;
	CHECK_EQ(try_move(scene, MOVE(way, WEIR_TRANSFER_MAX + 1)), -EMSGSIZE);
	start(scene, MOVE(way, WEIR_TRANSFER_MAX, .notify = true));
	/* The windows are of 2, so the first channel's messages need grants from "a". */
	CHECK_GE(chatter_during(scene, other), 8);
	finish(scene);
	take_all(scene->a);
	take_all(other.b);
	CHECK(memcmp(scene->near->bytes, scene->far->bytes, from->length) == 0);
}

TRANSFER_TEST_ONCE(bulk, longest_transfer_starves_neither_grants_nor_another_channel)
{
	const size_t length = WEIR_TRANSFER_MAX + 1 + 2 * GUARD;
	struct link link = link_open(FIXED_WINDOW(2) ",tx_queue=1");
	struct link other = link_between(link.a->node, link.b->node);
	struct scene scene =
		scene_of(link, area_open_bare(link.a->node, length, usual_memory),
			 area_open_bare(link.b->node, length, exportable(usual_memory)));
	const struct weir_slice too_much[] = {{scene.near->region, 0, WEIR_TRANSFER_MAX},
					      {scene.near->region, 0, 1}};

	FOR_EACH_WAY(way) {
		CHECK_EQ(submit(link.a, way,
				(struct weir_transfer){too_much, 2, .token = &scene.token}),
			 -EMSGSIZE);
		move_the_most(&scene, other, way);
	}
	CHECK_EQ(probe_get(link.a, "tx_segments"), 2 * WEIR_TRANSFER_MAX / (128 * KIB));
}
