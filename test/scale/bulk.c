/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every channel sends AMOUNT messages of "max_message", all at once. They differ in their first
 * segment and share the rest, so that the client needs memory for only one. The server checks
 * every byte, and answers with the first segment.
 */

#include "common/pattern.h"
#include "crowd.h"

#define BODY_SEED UINT32_MAX

static uint32_t
seed_of(const struct member *member, uint64_t number)
{
	uint64_t id;

	REQUIRE(weir_chan_get_u64(member->chan, "id", &id) == 0);
	return id + number;
}

static void
check(struct member *member, struct rte_mbuf **messages, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		struct rte_mbuf *head = messages[i];
		size_t at = head->data_len;

		for (const struct rte_mbuf *part = head->next; part != NULL; part = part->next) {
			REQUIRE(pattern_matches(rte_pktmbuf_mtod(part, void *), part->data_len,
						BODY_SEED, at));
			at += part->data_len;
		}
		REQUIRE(at == head->pkt_len && at == crowd_get("max_message"));
		rte_pktmbuf_free(head->next);
		head->next = NULL;
		head->nb_segs = 1;
		head->pkt_len = head->data_len;
	}
	crowd_echo(member, messages, count);
}

static void
check_answer(struct member *member, struct rte_mbuf **messages, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++)
		REQUIRE(message_matches(messages[i], seed_of(member, member->received++)));
	rte_pktmbuf_free_bulk(messages, count);
}

/* The model, with another first segment. */
static struct rte_mbuf *
message_like(struct rte_mbuf *model, uint32_t seed)
{
	struct rte_mbuf *head = crowd_alloc(model->data_len);

	message_fill(head, seed);
	rte_pktmbuf_refcnt_update(model->next, 1);
	head->next = model->next;
	head->nb_segs = model->nb_segs;
	head->pkt_len = model->pkt_len;
	return head;
}

static void
lead(uint64_t rounds)
{
	struct rte_mbuf *model = crowd_alloc(crowd_get("max_message"));

	message_fill(model, BODY_SEED);
	for (uint64_t round = 0; round < rounds; round++)
		for (struct member *at = crowd.members; at < crowd.members + crowd.size; at++)
			crowd_send(at, message_like(model, seed_of(at, round)));
	while (crowd.arrivals < rounds * crowd.size)
		crowd_poll();
	rte_pktmbuf_free(model);
}

static void
report(void)
{
	crowd_report("budget_waits", (double)crowd_get("rx_budget_waits"));
}

const struct work bulk_work = {"bulk", lead, check_answer, check, NULL, report};
