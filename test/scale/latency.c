/* SPDX-License-Identifier: BSD-3-Clause */

/* 64 B go to and fro on one channel for AMOUNT milliseconds, while the others are idle. */

#include <rte_cycles.h>

#include "common/histogram.h"
#include "crowd.h"

#define SIZE 64

static struct rte_mbuf *answer;

static void
keep_answer(struct member *member __rte_unused, struct rte_mbuf **messages, uint16_t count)
{
	REQUIRE(count == 1 && answer == NULL);
	answer = messages[0];
}

static void
report_one_way(const struct histogram *trips, const char *key, unsigned int per_mille)
{
	crowd_report(key, (double)histogram_quantile(trips, per_mille) * 1e6 / 2 /
				  (double)crowd_cycles(1));
}

/* The answer is the next question, so nothing is allocated on the way. */
static void
lead(uint64_t ms)
{
	static struct histogram trips;
	struct member *member = &crowd.members[crowd.size / 2];
	uint64_t last = rte_rdtsc();
	uint64_t end = last + crowd_cycles(ms);

	for (answer = crowd_alloc(SIZE); last < end;) {
		struct rte_mbuf *question = answer;
		uint64_t now;

		answer = NULL;
		*rte_pktmbuf_mtod(question, uint64_t *) = member->sent;
		crowd_send(member, question);
		now = rte_rdtsc();
		histogram_add(&trips, now - last);
		last = now;
		while (answer == NULL)
			crowd_poll();
		REQUIRE(*rte_pktmbuf_mtod(answer, uint64_t *) == member->received++);
	}
	rte_pktmbuf_free(answer);
	report_one_way(&trips, "p50_ns", 500);
	report_one_way(&trips, "p99_ns", 990);
}

const struct work latency_work = {"latency", lead, keep_answer, crowd_echo, NULL, NULL};
