/* SPDX-License-Identifier: BSD-3-Clause */

/* The lives of regions and exports. */

#include <unistd.h>

#include "area.h"
#include "common/pattern.h"

#define SOFT_KEYS 1024

TRANSFER_TEST(region, allocated_region_is_zeroes_on_a_page_and_is_counted)
{
	struct node *node = node_open(SMALL);
	const struct area *plain = area_open_bare(node, 1, ALLOCATED);
	const struct area *mappable = area_open_bare(node, 10001, MAPPABLE);

	CHECK((uintptr_t)plain->bytes % getpagesize() == 0 && is_all_zero(plain->bytes, 1));
	CHECK((uintptr_t)mappable->bytes % getpagesize() == 0);
	CHECK(is_all_zero(mappable->bytes, mappable->length));
	CHECK_EQ(node_get(node, "regions"), 2);
	CHECK_GE(node_get(node, "region_memory"), 10002);
}

static bool
failed_with(const struct weir_region *region, int error)
{
	return region == NULL && rte_errno == error;
}

TRANSFER_TEST(region, region_that_makes_no_sense_is_refused)
{
	struct node *node = node_open(SMALL);
	struct weir_poller *poller = node->tx_poller;
	char bytes[8];

	CHECK(failed_with(weir_region_alloc(poller, 0, 0), EINVAL));
	CHECK(failed_with(weir_region_alloc(poller, KIB, WEIR_REGION_MAPPABLE << 1), EINVAL));
	CHECK(failed_with(weir_region_alloc(poller, SIZE_MAX, 0), ENOMEM));
	CHECK(failed_with(weir_region_alloc(poller, SIZE_MAX / 4, 0), ENOMEM));
	CHECK(failed_with(weir_region_register(poller, NULL, KIB), EINVAL));
	CHECK(failed_with(weir_region_register(poller, bytes, 0), EINVAL));
	CHECK(failed_with(weir_region_register(poller, bytes, SIZE_MAX), EINVAL));
	CHECK_EQ(weir_region_free(NULL), 0);
	CHECK_EQ(node_get(node, "regions"), 0);
}

TRANSFER_TEST(region, region_serves_a_device_that_is_opened_later)
{
	struct node *a = node_create(SMALL);
	struct node *b = node_create(SMALL);
	struct area *near = area_open(a, 2 * KIB + 2 * GUARD);
	struct area *far = area_open_exportable(b, 2 * KIB + 2 * GUARD);
	struct scene scene;

	CHECK(node_open_dev(a, "") == 0 && node_open_dev(b, "") == 0);
	scene = scene_of(link_between(a, b), near, far);
	start(&scene, MOVE(WRITE, KIB));
	start(&scene, MOVE(READ, KIB, KIB, KIB));
	finish_and_compare(&scene);
}

TEST_CASE(region, region_serves_two_devices_at_once, "shm", areas_run)
{
	struct scene shm = scene_open("", 2 * KIB);
	const struct uri uri = {"sim://second"};
	struct weir_listener *listener =
		weir_chan_listen(shm.b->node->poller, uri.text, NULL, shm.b->node);
	struct probe *connector = probe_connect(shm.a->node, &uri, NULL);
	struct scene sim;

	CHECK(listener != NULL && connector != NULL);
	sim = scene_of(link_up(connector, node_await_arrival(shm.b->node)), shm.near, shm.far);
	weir_listener_close(listener);
	start(&shm, MOVE(WRITE, KIB));
	start(&sim, MOVE(READ, KIB, KIB, KIB));
	finish(&shm);
	finish_and_compare(&sim);
}

TRANSFER_TEST(region, region_is_busy_while_any_slice_of_a_transfer_is_in_it)
{
	struct scene scene = scene_open("", KIB);
	struct area *second = area_open_exportable(scene.a->node, KIB);
	struct area *unused = area_open(scene.a->node, KIB);
	const struct weir_slice slices[] = {{scene.near->region, 0, 10}, {second->region, 0, 10}};
	struct weir_token token = area_export(second, scene.a, 0, KIB, READ);

	FOR_EACH_WAY(way) {
		start_list(&scene, MOVE(way, .far = 20 * way), slices, 2);
		CHECK_EQ(area_free(scene.near), -EBUSY);
		CHECK_EQ(area_free(second), -EBUSY);
		finish_and_compare(&scene);
	}
	start_list(&scene, MOVE(WRITE), slices, 2);
	CHECK_EQ(area_free(unused), 0);
	finish_and_compare(&scene);
	CHECK_EQ(weir_chan_revoke(scene.a->chan, &token), 0);
	CHECK_EQ(area_free(second), 0);
}

TRANSFER_TEST(region, export_is_checked_and_its_token_says_what_it_allows)
{
	static const uint8_t head[] = {1, WEIR_RIGHT_WRITE, 0, 0};
	static const uint8_t tail[16] = {0, 0, 0, 0, 0, 0, 0x01, 0x02};
	struct scene scene = scene_open("", KIB);
	struct weir_region *region = scene.far->region;
	const uint64_t end = scene.far->length;
	struct weir_chan *chan = scene.b->chan;
	struct weir_token token;
	unsigned int rights;
	uint64_t length;

	CHECK_EQ(weir_chan_export(chan, region, 0, 0, READ, &token), -EINVAL);
	CHECK_EQ(weir_chan_export(chan, region, 1, end, READ, &token), -ERANGE);
	CHECK_EQ(weir_chan_export(chan, region, end, 1, READ, &token), -ERANGE);
	CHECK_EQ(weir_chan_export(chan, region, UINT64_MAX, 2, READ, &token), -ERANGE);
	CHECK_EQ(weir_chan_export(chan, region, 2, UINT64_MAX, READ, &token), -ERANGE);
	CHECK_EQ(weir_chan_export(chan, region, 0, 1, 0, &token), -EINVAL);
	CHECK_EQ(weir_chan_export(chan, region, 0, 1, READ | 4, &token), -EINVAL);
	CHECK_EQ(weir_chan_export(chan, scene.near->region, 0, 1, READ, &token), -EINVAL);
	CHECK_EQ(node_get(scene.b->node, "exports"), 1);

	token = area_export(scene.far, scene.b, end - 0x102, 0x102, WRITE);
	CHECK(memcmp(token.bytes, head, sizeof(head)) == 0);
	CHECK(memcmp(token.bytes + 16, tail, sizeof(tail)) == 0);
	CHECK(weir_token_inspect(&token, &length, &rights) == 0);
	CHECK(length == 0x102 && rights == WRITE);
	CHECK_EQ(weir_token_inspect(&token, NULL, NULL), 0);
	token.bytes[0]++;
	CHECK_EQ(weir_token_inspect(&token, &length, &rights), -EINVAL);
}

TRANSFER_TEST(region, revoking_one_export_leaves_another_of_the_same_range)
{
	struct scene scene = scene_open("", KIB);
	struct scene other = scene_beside(&scene);
	struct weir_token twin = area_export(scene.far, scene.b, GUARD, KIB, BOTH_RIGHTS);

	CHECK_EQ(node_get(scene.b->node, "exports"), 3);
	CHECK_EQ(weir_chan_revoke(other.b->chan, &twin), -ENOENT);
	CHECK_EQ(weir_chan_revoke(scene.b->chan, &twin), 0);
	CHECK_EQ(weir_chan_revoke(scene.b->chan, &twin), -ENOENT);
	CHECK_EQ(weir_chan_revoke(scene.b->chan, &(struct weir_token){0}), -EINVAL);
	link_close((struct link){other.a, other.b});
	CHECK_EQ(weir_chan_revoke(other.b->chan, &other.token), -ENOENT);
	CHECK_EQ(node_get(scene.b->node, "exports"), 1);
	start(&scene, MOVE(WRITE, KIB));
	finish_and_compare(&scene);
}

static void
expect_export_refused(const struct probe *probe, struct rte_mbuf *mbuf)
{
	struct weir_region *region =
		weir_region_register(probe->node->tx_poller, rte_pktmbuf_mtod(mbuf, void *), 16);
	struct weir_token token;

	CHECK(region != NULL);
	FOR_EACH_WAY(way)
		CHECK_EQ(weir_chan_export(probe->chan, region, 0, 16, way, &token), -EPERM);
	CHECK_EQ(weir_region_free(region), 0);
	rte_pktmbuf_free(mbuf);
}

TRANSFER_TEST(region, message_buffers_cannot_be_exported)
{
	struct link link = link_open(SMALL);
	struct rte_mempool *stranger;

	expect_export_refused(link.a, alloc_message(link.a, 16));
	send_all(link.a, 1);
	expect_export_refused(link.b, receive(link.b));
	/* Nor can those of another poller. */
	expect_export_refused(link.a, alloc_message(link.b, 16));
	/* Nor those of a pool that this poller has never heard of. */
	stranger = app_pool_create("stranger", 8, 64);
	expect_export_refused(link.a, rte_pktmbuf_alloc(stranger));
	rte_mempool_free(stranger);
}

/* DPDK 22.11 still calls pools of pinned buffers experimental. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

TRANSFER_TEST(region, pinned_message_buffers_cannot_be_exported)
{
	static uint8_t buffers[8][KIB];
	const struct rte_pktmbuf_extmem memory = {buffers, RTE_BAD_IOVA, sizeof(buffers), KIB};
	struct link link = link_open(SMALL);
	struct rte_mempool *pool = rte_pktmbuf_pool_create_extbuf("pinned", RTE_DIM(buffers), 0, 0,
								  KIB, SOCKET_ID_ANY, &memory, 1);

	CHECK(pool != NULL);
	expect_export_refused(link.a, rte_pktmbuf_alloc(pool));
	rte_mempool_free(pool);
}

TRANSFER_TEST(region, pool_of_plain_buffers_can_be_exported)
{
	struct link link = link_open(SMALL);
	/* With private data and large objects, it has the shape of a pool of mbufs. */
	struct rte_mempool *pool = rte_mempool_create("blocks", 8, 4 * KIB, 0, 8, NULL, NULL, NULL,
						      NULL, SOCKET_ID_ANY, 0);
	struct weir_region *region;
	struct weir_token token;
	void *block;

	CHECK(pool != NULL);
	CHECK_EQ(rte_mempool_get(pool, &block), 0);
	region = weir_region_register(link.a->node->tx_poller, block, 4 * KIB);
	CHECK(region != NULL);
	CHECK_EQ(weir_chan_export(link.a->chan, region, 0, 4 * KIB, BOTH_RIGHTS, &token),
		 target_is_proxy() ? -ENOTSUP : 0);
	CHECK_EQ(weir_region_free(region), 0);
	rte_mempool_free(pool);
}

TEST_CASE(region, own_memory_is_not_exported_through_a_daemon_and_still_serves, "proxy",
	  areas_run_once)
{
	struct scene scene = scene_open("", 2 * KIB);
	struct weir_token token;

	CHECK_EQ(scene.near->memory, REGISTERED);
	FOR_EACH_WAY(way) {
		CHECK_EQ(weir_chan_export(scene.a->chan, scene.near->region, 0, KIB, way, &token),
			 -ENOTSUP);
		CHECK_MENTIONS(weir_last_error(), "weir_region_alloc");
	}
	CHECK_EQ(node_get(scene.a->node, "exports"), 0);
	start(&scene, MOVE(WRITE, KIB));
	start(&scene, MOVE(READ, KIB, KIB, KIB));
	finish_and_compare(&scene);
}

TRANSFER_TEST(region, received_message_can_be_written_on_with_no_copy)
{
	struct scene scene = scene_open("", KIB);
	struct rte_mbuf *message;
	struct weir_slice slice;

	send_length(scene.b, KIB);
	message = receive(scene.a);
	slice = (struct weir_slice){weir_region_register(scene.a->node->tx_poller,
							 rte_pktmbuf_mtod(message, void *), KIB),
				    0, KIB};
	CHECK_EQ(submit(scene.a, WRITE, (struct weir_transfer){&slice, 1, .token = &scene.token}),
		 0);
	memcpy(scene.far->model + GUARD, rte_pktmbuf_mtod(message, void *), KIB);
	finish_and_compare(&scene);
	CHECK_EQ(weir_region_free(slice.region), 0);
	rte_pktmbuf_free(message);
}

static void
expect_keys_to_run_out_and_come_back(void)
{
	struct scene scene = scene_open("", KIB);
	struct weir_token token;
	uint32_t count = 1;
	int error;

	while ((error = weir_chan_export(scene.b->chan, scene.far->region, count, 1, READ,
					 &token)) == 0)
		CHECK_LE(++count, SOFT_KEYS);
	CHECK_EQ(error, -ENOSPC);
	CHECK_MENTIONS(weir_last_error(), "1024");
	CHECK_EQ(count, SOFT_KEYS);
	CHECK_EQ(node_get(scene.b->node, "exports"), SOFT_KEYS);
	start(&scene, MOVE(WRITE, KIB));
	finish_and_compare(&scene);
	link_close((struct link){scene.a, scene.b});

	scene = scene_beside(&scene);
	for (count = 1; count < SOFT_KEYS; count++)
		area_export(scene.far, scene.b, count, 1, READ);
}

TEST_CASE(region, keys_run_out_on_shm, "shm", areas_run)
{
	expect_keys_to_run_out_and_come_back();
}

TEST_CASE(region, keys_run_out_on_tcp, "tcp", areas_run)
{
	expect_keys_to_run_out_and_come_back();
}
