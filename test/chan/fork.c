/* SPDX-License-Identifier: BSD-3-Clause */

/* Forking, and the pages that registration takes. */

#include <stdlib.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "common/pattern.h"
#include "poller/poller.h"
#include "traffic.h"

#define HUGEPAGE (2 * MIB)

/* The calls with no result must do nothing, which the parent's traffic then shows. */
static bool
inherited_handles_fail(struct link link, struct rte_mbuf *message)
{
	struct weir_poller *poller = link.a->node->poller;
	struct uri uri = target_fresh_uri();
	struct weir_event event;
	struct rte_mbuf *got;
	uint64_t id;
	bool all = refused_in_child(weir_tx_burst(link.a->chan, &message, 1) == 0) &&
		   refused_in_child(weir_rx_burst(link.b->chan, &got, 1) == 0) &&
		   refused_in_child(weir_poll(link.b->node->poller, &event, 1) == 0) &&
		   refused_in_child(weir_chan_get(link.a->chan, "state", NULL, 0) < 0) &&
		   refused_in_child(weir_chan_get_u64(link.a->chan, "id", &id) < 0) &&
		   refused_in_child(weir_alloc(poller, 1) == NULL) &&
		   refused_in_child(weir_chan_connect(poller, link.b->node->uri.text, NULL, NULL) ==
				    NULL) &&
		   refused_in_child(weir_chan_listen(poller, uri.text, NULL, NULL) == NULL) &&
		   refused_in_child(weir_mem_register(poller, &event, sizeof(event)) < 0) &&
		   refused_in_child(weir_poller_create(NULL) == NULL);

	weir_chan_close(link.a->chan);
	weir_chan_release(link.b->chan);
	weir_listener_close(link.b->node->listener);
	weir_poller_destroy(poller);
	return all;
}

CHAN_TEST(fork, child_touches_its_heap_gets_errors_and_spoils_nothing)
{
	struct link link = link_open("");
	struct rte_mbuf *message = alloc_message(link.a, 100);
	uint8_t *heap = malloc(3 * KIB);
	pid_t child;

	CHECK(heap != NULL);
	pattern_fill(heap, 3 * KIB, 1, 0);
	CHECK_EQ(weir_mem_register(link.a->node->poller, heap + KIB, KIB), 0);
	set_lengths(link.a, 0, 3 * FRAME);
	offer_until_blocked(link.a);
	child = fork();
	if (child == 0) {
		memset(heap, 0, KIB);
		memset(heap + 2 * KIB, 0, KIB);
		_exit(inherited_handles_fail(link, message) ? 0 : 1);
	}
	expect_success(child);
	CHECK(pattern_matches(heap, 3 * KIB, 1, 0));
	take_all(link.b);
	exchange(link, 100);
	link_close(link);
	CHECK_EQ(weir_mem_unregister(link.a->node->poller, heap + KIB), 0);
	rte_pktmbuf_free(message);
	free(heap);
}

CHAN_TEST(fork, daemon_made_after_the_start_is_told_to_fork_first)
{
	struct node *node = node_open("");
	struct uri uri = target_fresh_uri();
	pid_t child = fork();

	if (child == 0)
		_exit(setsid() > 0 &&
				      weir_chan_listen(node->poller, uri.text, NULL, NULL) ==
					      NULL &&
				      strstr(weir_last_error(), "daemonise before") != NULL
			      ? 0
			      : 1);
	expect_success(child);
}

CHAN_TEST(fork, pollers_memory_is_registered_in_whole_pages_each_once)
{
	const struct weir_keys *keys = &node_open("")->poller->ports[0]->own_keys;

	CHECK(keys->covers_all || keys->count > 0);
	for (unsigned int i = 0; i < keys->count; i++) {
		const struct weir_key_range *range = &keys->ranges[i];

		CHECK_EQ((range->start | range->length) % getpagesize(), 0);
		CHECK(i == 0 || range[-1].start + range[-1].length < range->start);
	}
}

/* A heap of ordinary memory that EAL is told has large pages. */
CHAN_TEST_ON_SIM(fork, pool_is_registered_whole_hugepages_at_a_time)
{
	struct node *node = node_open("");
	const struct weir_keys *keys = &node->poller->ports[0]->app_keys;
	void *pages = aligned_alloc(HUGEPAGE, 4 * HUGEPAGE);
	struct rte_mempool *pool;

	CHECK(pages != NULL && rte_malloc_heap_create("large") == 0);
	CHECK_EQ(rte_malloc_heap_memory_add("large", pages, 4 * HUGEPAGE, NULL, 0, HUGEPAGE), 0);
	pool = rte_pktmbuf_pool_create("large", 1100, 0, 0, 2 * KIB,
				       rte_malloc_heap_get_socket("large"));
	CHECK(pool != NULL && weir_pool_register(node->poller, pool) == 0);
	CHECK_EQ(keys->count, 1);
	CHECK_EQ(keys->ranges[0].start % HUGEPAGE, 0);
	CHECK_EQ(keys->ranges[0].length, 2 * HUGEPAGE);
	CHECK_EQ(weir_pool_unregister(node->poller, pool), 0);
	rte_mempool_free(pool);
	CHECK_EQ(rte_malloc_heap_memory_remove("large", pages, 4 * HUGEPAGE), 0);
	CHECK_EQ(rte_malloc_heap_destroy("large"), 0);
	free(pages);
}
