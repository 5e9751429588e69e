/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Channels, regions and pollers that end with transfers unfinished. The fixture sees to it
 * that each has one WEIR_EVENT_DONE, in order, with the channel's status and before its end.
 */

#include "area.h"

#define BLOCK (8 * SEGMENT)
#define BLOCKS 6
/* It takes many polls to move the blocks. */
#define SLOW "transfer_window=8K"

static void
start_blocks(const struct scene *scene)
{
	for (uint32_t i = 0; i < BLOCKS; i++) {
		start(scene, MOVE(i % 3 == 1 ? READ : WRITE, BLOCK, i * BLOCK, i * BLOCK,
				  .notify = i % 2));
		CHECK_EQ(offer(scene->a, i == 2), i == 2);
	}
}

static struct scene
scene_under_way(uint32_t segments)
{
	struct scene scene = scene_open(SLOW, BLOCKS * BLOCK);

	start_blocks(&scene);
	WAIT(probe_get(scene.a, "tx_segments") >= segments);
	return scene;
}

/* Any part of a failed transfer may have happened. From now on nothing may. */
static void
expect_memory_left_alone(const struct scene *scene)
{
	area_refill(scene->near, GUARD, BLOCKS * BLOCK);
	if (scene->b->node->poller != NULL)
		area_refill(scene->far, GUARD, BLOCKS * BLOCK);
	settle();
	areas_compare();
}

TRANSFER_TEST(ending, clean_close_from_either_end_finishes_what_was_accepted)
{
	for (int passive_closes = 0; passive_closes < 2; passive_closes++) {
		struct scene scene = scene_under_way(0);

		weir_chan_close(passive_closes ? scene.b->chan : scene.a->chan);
		WAIT((take(scene.b, BURST), probe_is_closed(scene.a) && probe_is_closed(scene.b)));
		EXPECT_CLOSED(scene.a, 0);
		EXPECT_CLOSED(scene.b, 0);
		CHECK_EQ(scene.b->received, scene.a->sent);
		areas_compare();
	}
}

TRANSFER_TEST(ending, abort_from_either_end_fails_the_rest_one_event_at_a_time)
{
	for (int passive_aborts = 0; passive_aborts < 2; passive_aborts++) {
		struct scene scene = scene_under_way(10);

		scene.a->node->max_events = 1;
		weir_chan_abort(passive_aborts ? scene.b->chan : scene.a->chan);
		if (passive_aborts) {
			scene.a->node->frozen = true;
			WAIT(probe_is_closed(scene.b));
			scene.a->node->frozen = false;
		}
		EXPECT_CLOSED(scene.a, passive_aborts ? -ECONNRESET : -ECONNABORTED);
		EXPECT_CLOSED(scene.b, passive_aborts ? -ECONNABORTED : -ECONNRESET);
		CHECK(scene.a->transfers_failed >= BLOCKS - 2);
		expect_memory_left_alone(&scene);
	}
}

TRANSFER_TEST(ending, abort_before_the_first_poll_fails_them_all)
{
	struct scene scene = scene_under_way(0);

	weir_chan_abort(scene.a->chan);
	EXPECT_CLOSED(scene.a, -ECONNABORTED);
	CHECK_EQ(scene.a->transfers_failed, BLOCKS);
	CHECK_EQ(scene.a->discarded, 1);
}

TRANSFER_TEST(ending, done_events_that_were_not_collected_survive_an_abort)
{
	struct scene scene = scene_open("", KIB);

	for (int i = 0; i < 40; i++)
		start(&scene, MOVE(WRITE, KIB));
	scene.a->node->max_events = 0;
	WAIT(probe_get(scene.a, "tx_writes") == 40 && probe_get(scene.a, "tx_sendq_used") == 0);
	weir_chan_abort(scene.a->chan);
	settle();
	scene.a->node->max_events = 1;
	EXPECT_CLOSED(scene.a, -ECONNABORTED);
	CHECK_EQ(scene.a->transfers_failed, 0);
}

TRANSFER_TEST(ending, either_poller_may_be_destroyed_amid_transfers)
{
	struct scene scene = scene_under_way(10);

	node_destroy(scene.b->node);
	EXPECT_CLOSED(scene.a, -ECONNRESET);
	CHECK(scene.a->transfers_failed >= BLOCKS - 2);
	expect_memory_left_alone(&scene);

	scene = scene_under_way(10);
	node_destroy(scene.a->node);
	EXPECT_CLOSED(scene.b, -ECONNRESET);
	CHECK_EQ(node_get(scene.b->node, "exports"), 0);
}

TRANSFER_TEST(ending, released_channel_keeps_its_region_busy_until_it_is_gone)
{
	struct scene scene = scene_under_way(10);

	probe_release(scene.a);
	CHECK_EQ(area_free(scene.near), -EBUSY);
	WAIT(area_free(scene.near) == 0);
	EXPECT_CLOSED(scene.b, -ECONNRESET);
}

TRANSFER_TEST(ending, release_ends_the_exports_before_it_returns)
{
	struct scene scene = scene_open("", KIB);

	CHECK_EQ(node_get(scene.b->node, "exports"), 1);
	probe_release(scene.b);
	CHECK_EQ(node_get(scene.b->node, "exports"), 0);
	EXPECT_CLOSED(scene.a, -ECONNRESET);
}

static void
release_when_done(struct probe *probe, const struct weir_event *event)
{
	if (event->type == WEIR_EVENT_DONE)
		probe_release(probe);
}

TRANSFER_TEST(ending, channel_may_be_released_with_done_events_waiting)
{
	for (int aborted = 0; aborted < 2; aborted++) {
		struct scene scene = scene_open("", KIB);

		for (int i = 0; i < 10; i++)
			start(&scene, MOVE(WRITE, KIB));
		if (aborted)
			weir_chan_abort(scene.a->chan);
		scene.a->node->max_events = 1;
		scene.a->on_event = release_when_done;
		WAIT(node_get(scene.a->node, "channels") == 0);
		CHECK_EQ(area_free(scene.near), 0);
	}
}

TRANSFER_TEST(ending, close_that_outlasts_linger_fails_a_notice_that_has_no_credit)
{
	struct scene scene = scene_open(FIXED_WINDOW(2) ",linger=20ms", KIB);

	for (int i = 0; i < 3; i++)
		start(&scene, MOVE(WRITE, KIB, .notify = true));
	WAIT(unfinished(scene.a) == 1);
	weir_chan_close(scene.a->chan);
	world.hurried = true;
	EXPECT_CLOSED(scene.a, -ETIME);
	CHECK_EQ(scene.a->transfers_failed, 1);
}

static void
fail_completion(struct weir_qp *qp, uint32_t position)
{
	weir_sim_fail_send(qp, position, WEIR_STATUS_FATAL);
}

static void
fail_post(struct weir_qp *qp, uint32_t position)
{
	weir_sim_refuse_send(qp, position, EINVAL);
}

static void
expect_fault_at_each_position(void (*inject)(struct weir_qp *qp, uint32_t position))
{
	/* Two segments each, and a notice after the first two. */
	static const uint32_t transfer_at[] = {0, 0, 0, 1, 1, 1, 2, 2};
	const uint32_t length = 2 * SEGMENT;
	struct scene bystander = scene_open("", 3 * length);

	bystander.a->node->max_events = 1;
	for (uint32_t position = 0; position < RTE_DIM(transfer_at); position++) {
		struct scene scene = scene_beside(&bystander);

		inject(probe_qp(scene.a), position + 1);
		for (uint32_t i = 0; i < 3; i++)
			start(&scene, MOVE(i == 1 ? READ : WRITE, length, i * length, i * length,
					   .notify = i != 2));
		EXPECT_CLOSED(scene.a, -EIO);
		EXPECT_CLOSED(scene.b, -ECONNRESET);
		CHECK_GE(scene.a->transfers_failed, 3 - transfer_at[position]);
		CHECK_LE(take(scene.b, BURST), transfer_at[position]);
		link_release((struct link){scene.a, scene.b});

		area_refill(scene.near, GUARD, 3 * length);
		start(&bystander, MOVE(WRITE, 3 * length));
		finish_and_compare(&bystander);
	}
}

TRANSFER_TEST_ON_SIM(ending, error_completion_at_any_position_fails_the_rest)
{
	expect_fault_at_each_position(fail_completion);
}

TRANSFER_TEST_ON_SIM(ending, post_that_fails_at_any_position_fails_the_rest)
{
	expect_fault_at_each_position(fail_post);
}

TRANSFER_TEST_ON_SIM(ending, pulled_cable_or_removed_device_fails_the_rest)
{
	struct scene scene = scene_under_way(10);

	probe_set_quirks(scene.b, WEIR_SIM_SILENT);
	world.hurried = true;
	EXPECT_CLOSED(scene.a, -ECONNRESET);
	CHECK(scene.a->transfers_failed >= BLOCKS - 2);

	scene = scene_under_way(10);
	weir_sim_remove(node_dev(scene.a->node));
	EXPECT_CLOSED(scene.a, -ENODEV);
	CHECK(scene.a->transfers_failed >= BLOCKS - 2);

	/* Its regions serve the device that takes its place. */
	probe_release(scene.a);
	CHECK_EQ(node_open_dev(scene.a->node, ""), 0);
	world.hurried = false;
	scene = scene_beside(&scene);
	start(&scene, MOVE(READ, BLOCKS * BLOCK));
	finish(&scene);
	CHECK(memcmp(scene.near->bytes + GUARD, scene.far->bytes + GUARD, BLOCKS * BLOCK) == 0);
}
