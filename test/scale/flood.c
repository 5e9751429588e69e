/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every channel sends bursts of 64 B messages for AMOUNT milliseconds. Those that have room take
 * turns, so one that the library holds back falls behind. The server checks each number.
 */

#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_ring.h>

#include "crowd.h"

#define SIZE 64
#define BURST 32
#define BURSTS_PER_POLL 8

static struct rte_ring *ready;
static uint64_t first_arrival;
static uint64_t last_arrival;

static void
line_up(struct member *member)
{
	REQUIRE(rte_ring_sp_enqueue(ready, member) == 0);
}

/* Nothing changes the other fields of the pool's mbufs. */
static bool
offer_burst(void)
{
	struct rte_mempool *pool = weir_poller_pool(crowd.poller);
	struct rte_mbuf *messages[BURST];
	struct member *member;
	uint16_t taken;

	if (rte_ring_empty(ready) || rte_mempool_get_bulk(pool, (void **)messages, BURST) != 0)
		return false;
	REQUIRE(rte_ring_sc_dequeue(ready, (void **)&member) == 0);
	for (uint16_t i = 0; i < BURST; i++) {
		messages[i]->pkt_len = messages[i]->data_len = SIZE;
		*rte_pktmbuf_mtod(messages[i], uint64_t *) = member->sent + i;
	}
	taken = weir_tx_burst(member->chan, messages, BURST);
	member->sent += taken;
	member->blocked = taken < BURST;
	if (member->blocked) {
		REQUIRE(rte_errno == EAGAIN);
		rte_pktmbuf_free_bulk(messages + taken, BURST - taken);
	} else {
		line_up(member);
	}
	return true;
}

static void
lead(uint64_t ms)
{
	uint64_t end = rte_rdtsc() + crowd_cycles(ms);
	uint64_t sent = 0;

	ready = rte_ring_create("ready", crowd.size, SOCKET_ID_ANY, RING_F_EXACT_SZ);
	REQUIRE(ready != NULL);
	for (uint32_t i = 0; i < crowd.size; i++)
		line_up(&crowd.members[i]);
	while (rte_rdtsc() < end) {
		for (int burst = 0; burst < BURSTS_PER_POLL && offer_burst(); burst++)
			crowd.arrivals++;
		crowd_poll();
	}
	for (uint32_t i = 0; i < crowd.size; i++)
		sent += crowd.members[i].sent;
	crowd_report("sent", (double)sent);
}

static void
sink(struct member *member, struct rte_mbuf **messages, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++)
		REQUIRE(messages[i]->pkt_len == SIZE &&
			*rte_pktmbuf_mtod(messages[i], uint64_t *) == member->received + i);
	member->received += count;
	rte_pktmbuf_free_bulk(messages, count);
	last_arrival = rte_rdtsc();
	first_arrival = first_arrival ?: last_arrival;
}

static void
report(void)
{
	uint64_t least = UINT64_MAX;
	uint64_t total = 0;

	for (uint32_t i = 0; i < crowd.size; i++) {
		least = RTE_MIN(least, crowd.members[i].received);
		total += crowd.members[i].received;
	}
	crowd_report("per_second", (double)total * (double)rte_get_tsc_hz() /
					   (double)(last_arrival - first_arrival));
	crowd_report("least_share_percent", 100.0 * (double)least * crowd.size / (double)total);
}

const struct work flood_work = {"flood", lead, NULL, sink, line_up, report};
