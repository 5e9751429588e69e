/* SPDX-License-Identifier: BSD-3-Clause */

/* The right bytes reach the right place, or the call is refused. */

#include "area.h"
#include "chan/spy.h"

static void
move_each_way(const struct scene *scene, uint32_t length, uint32_t segment)
{
	size_t room = scene->far->length - 2 * GUARD;

	FOR_EACH_WAY(way) {
		const char *bytes_key = way == WRITE ? "tx_write_bytes" : "tx_read_bytes";
		uint64_t segments = probe_get(scene->a, "tx_segments");
		uint64_t bytes = probe_get(scene->a, bytes_key);

		area_refill(way == WRITE ? scene->near : scene->far, GUARD, room);
		start(scene, MOVE(way, length, .far = room - length, .notify = true));
		finish_and_compare(scene);
		CHECK_EQ(probe_get(scene->a, bytes_key) - bytes, length);
		if (length != 0)
			CHECK_EQ(probe_get(scene->a, "tx_segments") - segments,
				 (length + segment - 1) / segment);
	}
}

TRANSFER_TEST(bytes, sizes_from_nothing_to_several_segments)
{
	static const uint32_t lengths[] = {0,	    1,		 63,	      SEGMENT - 1,
					   SEGMENT, SEGMENT + 1, 5 * SEGMENT, 5 * SEGMENT + 1};
	struct scene scene = scene_open("", 5 * SEGMENT + 1);

	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		move_each_way(&scene, lengths[i], SEGMENT);
	CHECK_EQ(probe_get(scene.a, "tx_writes"), RTE_DIM(lengths));
	CHECK_EQ(probe_get(scene.a, "tx_reads"), RTE_DIM(lengths));
	CHECK_EQ(probe_get(scene.a, "tx_notices"), 2 * RTE_DIM(lengths));
	CHECK_EQ(probe_get(scene.b, "rx_notices"), 2 * RTE_DIM(lengths));
	CHECK_EQ(probe_get(scene.b, "rx_messages"), scene.b->received);
}

TRANSFER_TEST_ONCE(bytes, sizes_around_the_default_segment)
{
	const uint32_t segment = 128 * KIB;
	struct scene scene = scene_on(link_open(""), segment + 1);

	for (uint32_t length = segment - 1; length <= segment + 1; length++)
		move_each_way(&scene, length, segment);
}

TRANSFER_TEST_ONCE(bytes, any_kind_of_memory_to_any_other)
{
	const uint32_t length = 40 * KIB + 1;
	struct link link = link_open(SMALL "segment_size=32K");

	for (enum memory near = 0; near < MEMORIES; near++)
		for (enum memory far = 0; far < MEMORIES; far++) {
			struct scene scene = scene_of(
				link, area_open_as(link.a->node, length + 2 * GUARD, near),
				area_open_as(link.b->node, length + 2 * GUARD, exportable(far)));

			move_each_way(&scene, length, 32 * KIB);
		}
}

TRANSFER_TEST(bytes, empty_transfer_needs_no_slice_and_no_key)
{
	struct scene scene = scene_open("", 100);

	CHECK_EQ(weir_chan_revoke(scene.b->chan, &scene.token), 0);
	FOR_EACH_WAY(way) {
		start_list(&scene, MOVE(way, .notify = true), NULL, 0);
		start_list(&scene, MOVE(way), NULL, 0);
		start(&scene, MOVE(way, 0, .near = 100 + GUARD, .far = 100));
	}
	finish_and_compare(&scene);
}

#define STRIDE 600

/* Backwards through areas of each kind, with gaps. Some are empty, and one spans segments. */
static void
lay_out(struct weir_slice *slices, uint32_t count, struct area *const areas[MEMORIES])
{
	for (uint32_t i = 0; i < count; i++)
		slices[i] = (struct weir_slice){areas[i % MEMORIES]->region,
						(WEIR_SLICES_MAX - 1 - i) / MEMORIES * STRIDE + 1,
						i % 7 == 2 ? 0 : 1 + i * 131 % (STRIDE - 1)};
	slices[count / 2].offset = (WEIR_SLICES_MAX / MEMORIES + 1) * STRIDE;
	slices[count / 2].length = 2 * SEGMENT + 1;
}

TRANSFER_TEST(bytes, gather_and_scatter_lists_up_to_the_limit)
{
	static const uint32_t counts[] = {2, 3, 9, 17, WEIR_SLICES_MAX};
	struct scene scene = scene_open("", 96 * KIB);
	struct weir_slice slices[WEIR_SLICES_MAX];
	struct area *areas[MEMORIES];

	for (enum memory memory = 0; memory < MEMORIES; memory++)
		areas[memory] = area_open_as(scene.a->node, 64 * KIB, memory);
	for (size_t i = 0; i < RTE_DIM(counts); i++) {
		lay_out(slices, counts[i], areas);
		FOR_EACH_WAY(way) {
			start_list(&scene, MOVE(way, .far = 3 * i + way, .notify = true), slices,
				   counts[i]);
			finish_and_compare(&scene);
		}
	}
}

TRANSFER_TEST(bytes, both_ends_move_bytes_at_once)
{
	const uint32_t half = 32 * KIB;
	struct scene there = scene_open("", 2 * half);
	struct scene back = scene_on((struct link){there.b, there.a}, 2 * half);

	for (uint32_t at = 0; at < 2 * half; at += half / 4) {
		struct move move = {at % half == 0 ? WRITE : READ, half / 4, at, at, true};

		start(&there, move);
		start(&back, move);
	}
	exchange((struct link){there.a, there.b}, 1);
	finish(&there);
	finish_and_compare(&back);
}

/* Refusals */

static void
expect_refused(struct probe *probe, struct weir_transfer transfer, int error)
{
	FOR_EACH_WAY(way)
		CHECK_EQ(submit(probe, way, transfer), error);
}

/* The bad slice comes last, so that the good one would have gone if it could. */
static void
expect_slice_refused(const struct scene *scene, struct weir_slice bad, int error)
{
	const struct weir_slice slices[] = {{scene->near->region, 0, 10}, bad};

	expect_refused(
		scene->a,
		(struct weir_transfer){slices, 2, WEIR_TRANSFER_NOTIFY, .token = &scene->token},
		error);
}

static void
expect_bad_slices_refused(const struct scene *scene)
{
	struct weir_region *region = scene->near->region;
	const uint64_t end = scene->near->length;
	struct weir_slice many[WEIR_SLICES_MAX + 1];

	expect_slice_refused(scene, (struct weir_slice){region, end, 1}, -ERANGE);
	expect_slice_refused(scene, (struct weir_slice){region, end - 9, 10}, -ERANGE);
	expect_slice_refused(scene, (struct weir_slice){region, end + 1, 0}, -ERANGE);
	expect_slice_refused(scene, (struct weir_slice){region, UINT64_MAX, 2}, -ERANGE);
	expect_slice_refused(scene, (struct weir_slice){region, UINT64_C(1) << 32, 1}, -ERANGE);
	expect_slice_refused(scene, (struct weir_slice){region, 10, UINT64_MAX - 9}, -ERANGE);
	expect_slice_refused(scene, (struct weir_slice){scene->far->region, 0, 1}, -EINVAL);
	expect_slice_refused(scene, (struct weir_slice){NULL, 0, 1}, -EINVAL);
	for (size_t i = 0; i < RTE_DIM(many); i++)
		many[i] = (struct weir_slice){region, i, 1};
	expect_refused(scene->a,
		       (struct weir_transfer){many, RTE_DIM(many), .token = &scene->token},
		       -EMSGSIZE);
}

static void
expect_bad_aims_refused(const struct scene *scene, uint64_t length)
{
	const uint64_t offsets[] = {length - 9, length, UINT64_C(1) << 32, UINT64_MAX - 5};
	const struct weir_slice slice = {scene->near->region, 0, 10};
	struct weir_token token = scene->token;
	struct weir_transfer transfer = {&slice, 1, .token = &token};

	for (size_t i = 0; i < RTE_DIM(offsets); i++) {
		transfer.offset = offsets[i];
		expect_refused(scene->a, transfer, -ERANGE);
	}
	transfer.offset = 0;
	FOR_EACH_WAY(way) {
		token = area_export(scene->far, scene->b, 0, 10, BOTH_RIGHTS & ~way);
		CHECK_EQ(submit(scene->a, way, transfer), -EACCES);
	}
	token = (struct weir_token){0};
	expect_refused(scene->a, transfer, -EINVAL);
	token = scene->token;
	transfer.flags = WEIR_TRANSFER_NOTIFY << 1;
	expect_refused(scene->a, transfer, -EINVAL);
}

TRANSFER_TEST(bytes, refused_transfer_posts_nothing_and_leaves_its_regions_free)
{
	struct scene scene = scene_open("", KIB);

	settle();
	spy_on(scene.a);
	expect_bad_slices_refused(&scene);
	expect_bad_aims_refused(&scene, KIB);
	CHECK_EQ(probe_get(scene.a, "tx_transfers"), 0);
	settle();
	CHECK_EQ(spy.sends, 0);
	start(&scene, MOVE(WRITE, KIB));
	finish_and_compare(&scene);
}

TRANSFER_TEST(bytes, channel_takes_transfers_only_while_it_is_open)
{
	struct scene scene = scene_open("", KIB);
	struct scene early = scene;
	struct weir_token token;

	early.a = probe_connect(scene.a->node, &scene.b->node->uri, NULL);
	FOR_EACH_WAY(way)
		CHECK_EQ(try_move(&early, MOVE(way, KIB)), -EAGAIN);
	CHECK_EQ(weir_chan_export(early.a->chan, scene.near->region, 0, 1, READ, &token),
		 -ENOTCONN);
	probe_await_writable(early.a);

	weir_chan_close(scene.a->chan);
	FOR_EACH_WAY(way)
		CHECK_EQ(try_move(&scene, MOVE(way, KIB)), -EPIPE);
	EXPECT_CLOSED(scene.a, 0);
	FOR_EACH_WAY(way)
		CHECK_EQ(try_move(&scene, MOVE(way, KIB)), -EPIPE);
	CHECK_EQ(weir_chan_export(scene.a->chan, scene.near->region, 0, 1, READ, &token),
		 -ENOTCONN);
	node_await_arrival(scene.b->node);
	areas_compare();
}
