/* SPDX-License-Identifier: BSD-3-Clause */

/* What channels cost while they last, what they leave behind, and how often they try. */

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "chan/chan.h"
#include "common/process.h"
#include "meddler.h"
#include "traffic.h"

#define WINDOW 2
#define IDLERS 4

/* The formula is that of doc/guarantees.md. */
CHAN_TEST_WHOLE(churn, receive_memory_follows_the_formula_whatever_the_peer_asks_for)
{
	struct node *greedy = node_open("frame_size=32K,window_min=16,window_max=4096,"
					"max_message=64M,memory=10M");
	struct node *server = node_open("pack_max=0,window_min=" RTE_STR(WINDOW) ",window_max=8");
	struct link link;

	for (uint32_t count = 1; count <= IDLERS; count++) {
		uint32_t frames = count * (WINDOW + CONTROL_RESERVE);

		link = link_between(greedy, server);
		CHECK_EQ(probe_get(link.b, "rx_memory"), (WINDOW + CONTROL_RESERVE) * FRAME);
		CHECK_EQ(node_get(server, "rx_memory"), frames * FRAME);
		WAIT(node_get(server, "buffers_in_use") == frames);
		CHECK_EQ(node_get(server, "tx_memory"), 0);
	}
	CHECK_EQ(probe_get(link.a, "tx_frame_size"), FRAME);
	CHECK_EQ(tx_error(link.a, MAX_MESSAGE + 1), EMSGSIZE);
	WAIT((offer(link.a, 1), probe_get(link.b, "rx_held") == 8));
	settle();
	CHECK_EQ(probe_get(link.b, "rx_memory"), (8 + CONTROL_RESERVE) * FRAME);
	take_all(link.b);
}

#define TOGETHER 8

/* What malloc keeps in its threads' caches counts as in use. */
#define HEAP_SLACK (256 * KIB)

/* Staging grows to its peak use and stays: for these links, by two doublings at each end. */
#define STAGING_SLACK 4

static unsigned int
shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned int count = 0;
	char rights[5];

	CHECK(maps != NULL);
	while (fscanf(maps, "%*s %4s%*[^\n]", rights) == 1)
		count += rights[3] == 's';
	fclose(maps);
	return count;
}

/* Half are aborted, from either end, with messages on their way that nobody else may get. */
static void
come_and_go(struct node *a, struct node *b, uint32_t first)
{
	struct link links[TOGETHER];

	for (uint32_t i = 0; i < TOGETHER; i++) {
		links[i] = link_between(a, b);
		links[i].a->salt = (first + i) * 16;
		CHECK_EQ(offer(links[i].a, 3), 3);
	}
	for (uint32_t i = 0; i < TOGETHER; i++) {
		struct probe *end = i / 2 % 2 ? links[i].a : links[i].b;

		(i % 2 ? weir_chan_abort : weir_chan_close)(end->chan);
	}
	for (uint32_t i = 0; i < TOGETHER; i++) {
		struct link link = links[i];

		WAIT((take(link.b, BURST), probe_is_closed(link.a) && probe_is_closed(link.b)));
		take(link.b, BURST);
		CHECK(i % 2 ? link.a->status != 0 && link.b->status != 0
			    : link.a->status == 0 && link.b->status == 0 && link.b->received == 3);
		probe_forget(link.a);
		probe_forget(link.b);
	}
}

CHAN_TEST_WHOLE(churn, cycles_of_which_half_are_aborted_leave_nothing_behind)
{
	const uint32_t cycles = target_repeats(target_connections(40), 10000);
	struct node *a = node_open(FIXED_WINDOW(2));
	struct node *b = node_open(FIXED_WINDOW(2));
	unsigned int mappings;
	unsigned int files;
	size_t heap;

	come_and_go(a, b, 0);
	settle();
	files = test_process_open_files();
	mappings = shared_mappings() + (target_is_proxy() ? STAGING_SLACK : 0);
	heap = mallinfo2().uordblks;
	for (uint32_t done = 0; done < cycles; done += TOGETHER)
		come_and_go(a, b, TOGETHER + done);
	WAIT(node_get(a, "buffers_in_use") + node_get(b, "buffers_in_use") == 0);
	WAIT(test_process_open_files() <= files);
	WAIT(shared_mappings() <= mappings);
	WAIT(mallinfo2().uordblks <= heap + HEAP_SLACK);
}

/* The least time from the first attempt to the fifth, and to the twentieth. */
#define FIVE_ATTEMPTS (145 * MS)
#define TWENTY_ATTEMPTS (5000 * MS)

#define ATTEMPTS_MAX 20

static struct connector {
	const void *watcher;
	uint64_t refused_at[ATTEMPTS_MAX];
	uint32_t refusals;
} connectors[2];

static bool
note_refusal(const struct weir_dev_event *event)
{
	struct connector *connector = &connectors[event->context == connectors[1].watcher];

	if (event->type == WEIR_DEV_UNREACHABLE && connector->refusals < ATTEMPTS_MAX) {
		connector->refused_at[connector->refusals] = target_now();
		__atomic_store_n(&connector->refusals, connector->refusals + 1, __ATOMIC_RELEASE);
	}
	return true;
}

static uint64_t
time_to_attempt(const struct connector *connector, uint32_t attempt)
{
	for (uint32_t count = 1; count <= attempt; count++)
		WAIT(__atomic_load_n(&connector->refusals, __ATOMIC_ACQUIRE) >= count);
	return connector->refused_at[attempt - 1] - connector->refused_at[0];
}

CHAN_TEST_WHOLE(churn, attempts_that_are_refused_at_once_back_off_and_spread_out)
{
	struct uri nowhere = target_fresh_uri();
	struct node *node = node_open("connect_timeout=3600s");

	for (size_t i = 0; i < RTE_DIM(connectors); i++) {
		struct probe *probe = probe_connect(node, &nowhere, NULL);

		connectors[i] = (struct connector){.watcher = &probe->chan->conn.watcher};
		filter_events(probe, note_refusal);
	}
	world.hurried = true;
	CHECK_GE(time_to_attempt(&connectors[0], 5), FIVE_ATTEMPTS);
	if (target_is_sim() || target_is_thorough())
		CHECK_GE(time_to_attempt(&connectors[0], 20), TWENTY_ATTEMPTS);
	/* On a real clock they would drift apart anyway. */
	if (target_is_sim())
		CHECK_GE(llabs((int64_t)(time_to_attempt(&connectors[0], 20) -
					 time_to_attempt(&connectors[1], 20))),
			 10 * MS);
}
