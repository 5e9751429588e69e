/* SPDX-License-Identifier: BSD-3-Clause */

/* send_mappable: the send pool is a file, which peers on shm copy long frames out of. */

#include "common/process.h"
#include "traffic.h"

#define SHM_TEST(name) TEST_CASE(mappable, name, "shm", world_run)

static unsigned int
pool_mappings(void)
{
	return count_mappings("memfd:weir-pool");
}

static struct link
link_from_mappable_pool(void)
{
	struct link link =
		link_between(node_open("send_mappable=on"), node_open("send_mappable=off"));

	set_lengths(link.a, FRAME, FRAME);
	set_lengths(link.b, FRAME, FRAME);
	return link;
}

CHAN_TEST(mappable, any_device_carries_its_messages)
{
	struct link link = link_from_mappable_pool();

	exchange(link, 50);
	settle();
	set_lengths(link.a, 0, 5 * FRAME);
	exchange(link, 200);
	link_close(link);
}

SHM_TEST(only_the_pool_that_asks_for_it_is_mapped_by_the_peer)
{
	unsigned int before = pool_mappings();
	struct link link = link_from_mappable_pool();

	CHECK_EQ(pool_mappings(), before + 1);
	exchange(link, 50);
	WAIT(pool_mappings() == before + 2);
	exchange(link, 500);
	CHECK_EQ(pool_mappings(), before + 2);
	link_close(link);
}

SHM_TEST(a_close_waits_for_the_peer_to_copy)
{
	struct link link = link_from_mappable_pool();

	exchange(link, 50);
	settle();
	link.b->node->frozen = true;
	send_all(link.a, 10);
	weir_chan_close(link.a->chan);
	settle();
	CHECK(rte_mempool_in_use_count(weir_poller_pool(link.a->node->poller)) == 10);
	link.b->node->frozen = false;
	take_all(link.b);
	EXPECT_CLOSED(link.a, 0);
	EXPECT_CLOSED(link.b, 0);
}

SHM_TEST(its_file_lasts_as_long_as_any_of_its_mbufs)
{
	unsigned int before = pool_mappings();
	struct node *node = node_open("send_mappable=on");
	struct rte_mbuf *held = weir_alloc(node->poller, FRAME);

	node_destroy(node);
	CHECK_EQ(pool_mappings(), before + 1);
	memset(rte_pktmbuf_mtod(held, void *), 1, FRAME);
	rte_pktmbuf_free(held);
	node_open("send_mappable=off");
	CHECK_EQ(pool_mappings(), before);
}
