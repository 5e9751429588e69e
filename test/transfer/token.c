/* SPDX-License-Identifier: BSD-3-Clause */

/* A forged or revoked token ends its channel, and reaches nothing that is not exported. */

#include "area.h"
#include "chan/chan.h"
#include "chan/spy.h"
#include "poller/poller.h"

#define LENGTH (2 * SEGMENT)

/* What the bytes are: the forger's, those exported, and those that it must never see. */
enum { OWN = 0x11, OFFERED = 0x22, SECRET = 0xee };

static uint64_t
addr_of(const struct scene *scene)
{
	return token_addr(&scene->token);
}

static struct scene
bystander_open(const char *options, size_t length)
{
	world.device_may_object = true;
	return scene_open(options, length);
}

/* A channel of its own, to the bystander's areas. */
static struct scene
victim_open(const struct scene *bystander)
{
	area_set(bystander->near, 0, bystander->near->length, OWN);
	area_set(bystander->far, 0, bystander->far->length, SECRET);
	area_set(bystander->far, GUARD, bystander->far->length - 2 * GUARD, OFFERED);
	return scene_beside(bystander);
}

/* The models stay as they are: nothing is meant to happen. */
static void
misuse(const struct scene *scene, enum way way, struct weir_token token, uint64_t length)
{
	const struct weir_slice slice = {scene->near->region, GUARD, length};

	CHECK_EQ(submit(scene->a, way,
			(struct weir_transfer){&slice, 1, WEIR_TRANSFER_NOTIFY, .token = &token}),
		 0);
}

/* Software tells both ends. RoCE need tell only the forger, and iWARP only the owner, if that. */
static void
expect_told(const struct probe *probe, bool is_forger)
{
	bool is_acked = node_dev(probe->node)->caps.flags & WEIR_CAP_ACKED;
	bool must_know = is_forger ? is_acked || !(target_is_sim() || target_runs_on("siw0"))
				   : !target_is_rdma();

	WAIT(probe_is_closed(probe));
	if (must_know || probe->status != -ECONNRESET)
		EXPECT_CLOSED(probe, -EKEYREJECTED);
}

static void
expect_rejected(const struct scene *scene, enum way way)
{
	expect_told(scene->a, true);
	expect_told(scene->b, false);
	CHECK(way == WRITE || scene->a->transfers_failed > 0);
	CHECK_EQ(rx_error(scene->b), ECONNRESET); /* No notice has come. */
	CHECK(memchr(scene->near->bytes, SECRET, scene->near->length) == NULL);
	link_release((struct link){scene->a, scene->b});
}

static void
expect_unharmed(const struct scene *bystander)
{
	areas_compare();
	start(bystander, MOVE(WRITE, 100));
	start(bystander, MOVE(READ, 100, 100, 100));
	finish_and_compare(bystander);
}

static void
expect_no_effect(const struct scene *bystander, const struct scene *scene, enum way way,
		 struct weir_token token, uint64_t length)
{
	misuse(scene, way, token, length);
	expect_rejected(scene, way);
	expect_unharmed(bystander);
}

/* Where part of a transfer is within the export, that part may have happened. */
static void
excuse(struct area *area, size_t length)
{
	memcpy(area->model + GUARD, area->bytes + GUARD, length);
}

TRANSFER_TEST(token, forged_key)
{
	static const uint32_t flips[] = {1, 0x80, 0x80000000, UINT32_MAX};
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way)
		for (size_t i = 0; i <= RTE_DIM(flips); i++) {
			struct scene scene = victim_open(&bystander);
			uint32_t key = i < RTE_DIM(flips) ? token_key(&scene.token) ^ flips[i] : 0;

			expect_no_effect(&bystander, &scene, way,
					 token_make(key, addr_of(&scene), LENGTH), LENGTH);
		}
}

TRANSFER_TEST(token, forged_address)
{
	static const int64_t shifts[] = {-1, -GUARD, LENGTH, INT64_C(1) << 32};
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way)
		for (size_t i = 0; i <= RTE_DIM(shifts); i++) {
			struct scene scene = victim_open(&bystander);
			uint64_t addr = i < RTE_DIM(shifts) ? addr_of(&scene) + shifts[i]
							    : UINT64_MAX - SEGMENT;

			expect_no_effect(&bystander, &scene, way,
					 token_make(token_key(&scene.token), addr, SEGMENT),
					 SEGMENT);
		}
}

static void
expect_overrun_stopped(size_t exported)
{
	struct scene bystander = bystander_open("", exported);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);

		misuse(&scene, way, token_make(token_key(&scene.token), addr_of(&scene), MIB),
		       exported + 1);
		expect_rejected(&scene, way);
		excuse(way == WRITE ? scene.far : scene.near, exported);
		expect_unharmed(&bystander);
	}
}

/* The export ends between two segments, or within one. */
TRANSFER_TEST(token, forged_length)
{
	expect_overrun_stopped(LENGTH);
	expect_overrun_stopped(LENGTH - 1);
}

TRANSFER_TEST(token, forged_right)
{
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);
		struct weir_token token =
			area_export(scene.far, scene.b, GUARD, LENGTH, BOTH_RIGHTS & ~way);

		expect_no_effect(&bystander, &scene, way,
				 token_make(token_key(&token), addr_of(&scene), LENGTH), LENGTH);
	}
}

static uint16_t
poll_nothing(struct weir_cq *cq __rte_unused, struct weir_wc *wcs __rte_unused,
	     uint16_t max __rte_unused)
{
	return 0;
}

/* Events and completions travel apart, so either may come first. */
TRANSFER_TEST_ON_SIM(token, refusal_is_told_though_the_disconnect_overtakes_it)
{
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);
		struct weir_cq *cq = probe_qp(scene.a)->conf.send_cq;
		const struct weir_cq real = *cq;

		settle();
		cq->poll = poll_nothing;
		misuse(&scene, way, token_make(token_key(&scene.token) ^ 1, addr_of(&scene), KIB),
		       KIB);
		WAIT(scene.a->chan->tx.phase == TX_STOPPED);
		cq->poll = real.poll;
		expect_rejected(&scene, way);
	}
}

/* The key that the device has for the whole of the far region. On sim it has a twin. */
static uint32_t
own_key_of_far_area(const struct scene *scene)
{
	struct scene back = scene_of((struct link){scene->b, scene->a}, scene->far,
				     area_open_exportable(scene->a->node, scene->far->length));

	spy_on(scene->b);
	start(&back, MOVE(WRITE, KIB));
	finish(&back);
	for (uint32_t i = 0; i < spy.sends; i++)
		if (spy.first_sends[i].first.addr == scene->far->bytes + GUARD)
			return spy.first_sends[i].first.lkey + target_is_sim();
	FAIL("nothing was written from the area");
}

TRANSFER_TEST(token, regions_own_key_reaches_none_of_it)
{
	struct scene bystander = bystander_open("", LENGTH);
	uint32_t key = own_key_of_far_area(&bystander);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);

		expect_no_effect(&bystander, &scene, way,
				 token_make(key, addr_of(&scene) - GUARD, KIB), KIB);
	}
}

/* What a peer would have to guess. Software devices give their pools no key at all. */
static uint32_t
pool_key(const struct node *node, const void *addr)
{
	const struct weir_keys *keys = &node->poller->ports[0]->own_keys;

	for (unsigned int i = 0; i < keys->count; i++)
		if ((uintptr_t)addr - keys->ranges[i].start < keys->ranges[i].length)
			return keys->ranges[i].mr->rkey;
	CHECK(keys->covers_all);
	return keys->lkey;
}

static void
expect_out_of_reach(const struct scene *bystander, struct rte_mbuf *message)
{
	uint8_t *bytes = memset(rte_pktmbuf_mtod(message, void *), SECRET, KIB);

	FOR_EACH_WAY(way)
		for (int with_export = 0; with_export < 2; with_export++) {
			struct scene scene = victim_open(bystander);
			uint32_t key = with_export ? token_key(&scene.token)
						   : pool_key(scene.b->node, bytes);

			expect_no_effect(bystander, &scene, way,
					 token_make(key, (uintptr_t)bytes, KIB), KIB);
			CHECK(memchr(bytes, OWN, KIB) == NULL);
		}
	rte_pktmbuf_free(message);
}

TRANSFER_TEST(token, no_key_reaches_a_message_pool)
{
	struct scene bystander = bystander_open("", LENGTH);

	send_length(bystander.a, KIB);
	expect_out_of_reach(&bystander, receive(bystander.b));
	expect_out_of_reach(&bystander, alloc_message(bystander.b, KIB));
}

/* Revocation */

TRANSFER_TEST(token, revoked_token_is_dead_though_it_was_used_and_the_range_is_exported_anew)
{
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);

		start(&scene, MOVE(way, 100));
		finish(&scene);
		CHECK_EQ(weir_chan_revoke(scene.b->chan, &scene.token), 0);
		area_export(scene.far, scene.b, GUARD, LENGTH, BOTH_RIGHTS);
		expect_no_effect(&bystander, &scene, way, scene.token, LENGTH);
	}
}

TRANSFER_TEST(token, token_dies_with_its_channel)
{
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way) {
		struct scene old = victim_open(&bystander);
		struct scene scene = victim_open(&bystander);

		link_close((struct link){old.a, old.b});
		expect_no_effect(&bystander, &scene, way, old.token, LENGTH);
	}
}

TRANSFER_TEST(token, token_dies_with_its_region)
{
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);
		struct area *doomed = area_open_exportable(scene.b->node, LENGTH);
		struct weir_token token = area_export(doomed, scene.b, 0, LENGTH, way);

		CHECK_EQ(area_free(doomed), 0);
		CHECK_EQ(weir_chan_revoke(scene.b->chan, &token), -ENOENT);
		/* It is likely to have the same address. */
		area_open_exportable(scene.b->node, LENGTH);
		expect_no_effect(&bystander, &scene, way, token, LENGTH);
		CHECK(doomed->memory != REGISTERED || area_is_as_modelled(doomed, 0, LENGTH));
	}
}

/* A writer could run ahead of a device in the kernel, so it stops after its first post. */
static void
await_first_byte(const struct scene *scene, enum way way)
{
	const volatile uint8_t *first = (way == WRITE ? scene->far : scene->near)->bytes + GUARD;

	WAIT(probe_get(scene->a, "tx_segments") != 0);
	scene->a->node->frozen = way == WRITE && !target_is("shm");
	WAIT(*first == (way == WRITE ? OWN : OFFERED));
	scene->a->node->frozen = false;
}

/*
 * Changes the bytes, so that any later access shows. siw leaves the pages of a READ that it
 * has answered to TCP, which may fetch them later still.
 */
static void
revoke_and_reuse(const struct scene *scene, enum way way, size_t length)
{
	CHECK_EQ(weir_chan_revoke(scene->b->chan, &scene->token), 0);
	if (way == WRITE || !target_runs_on("siw0"))
		area_set(scene->far, GUARD, length, SECRET);
}

static void
expect_revocation_to_bite(const char *options, size_t length)
{
	struct scene bystander = bystander_open(options, length);

	FOR_EACH_WAY(way) {
		struct scene scene = victim_open(&bystander);

		misuse(&scene, way, scene.token, length);
		await_first_byte(&scene, way);
		revoke_and_reuse(&scene, way, length);
		expect_rejected(&scene, way);
		if (way == READ)
			excuse(scene.near, length);
		areas_compare();
		area_set(scene.far, GUARD, length, OFFERED);
		expect_unharmed(&bystander);
	}
}

TRANSFER_TEST(token, revocation_amid_a_transfer_of_many_segments)
{
	expect_revocation_to_bite("transfer_window=16K", 32 * SEGMENT);
}

TRANSFER_TEST_ONCE(bulk, revocation_amid_a_long_segment)
{
	expect_revocation_to_bite("segment_size=2M,transfer_window=1", 6 * MIB);
}

/* The ends poll in turn. Either the transfer came first and is whole, or the channel ends. */
static void
revoke_after_polls(const struct scene *bystander, enum way way, unsigned int polls)
{
	struct scene scene = victim_open(bystander);

	misuse(&scene, way, scene.token, LENGTH);
	for (unsigned int i = 0; i < polls; i++)
		node_poll(i % 2 == 0 ? scene.a->node : scene.b->node);
	revoke_and_reuse(&scene, way, LENGTH);
	weir_chan_close(scene.a->chan);
	WAIT(probe_is_closed(scene.a) && probe_is_closed(scene.b));
	if (way == READ && scene.a->transfers_failed == 0)
		memset(scene.near->model + GUARD, OFFERED, LENGTH);
	else if (way == READ)
		excuse(scene.near, LENGTH);
	areas_compare();
	link_release((struct link){scene.a, scene.b});
}

TRANSFER_TEST(token, revocation_between_any_two_polls)
{
	struct scene bystander = bystander_open("", LENGTH);

	FOR_EACH_WAY(way)
		for (unsigned int polls = 0; polls < 5; polls++)
			revoke_after_polls(&bystander, way, polls);
}
