/* SPDX-License-Identifier: BSD-3-Clause */

/* A node's polls, and the received messages that its application hoards. */

#include "soak.h"

#define EVENTS_MAX 8

static void
poll_once(struct weir_poller *poller)
{
	struct weir_event events[EVENTS_MAX];
	uint16_t max = between(1, EVENTS_MAX);
	uint16_t count = weir_poll(poller, events, max);

	EXPECT(count <= max);
	for (uint16_t i = 0; i < count; i++)
		end_take_event(events[i].context, &events[i], poller != poller->home);
}

void
node_poll_rx(struct actor *actor)
{
	poll_once(actor->node->poller);
	if (actor->node->nb_hoarded > 0 && one_in(32))
		node_free_hoard(actor->node);
}

void
node_poll_tx(struct actor *actor)
{
	poll_once(actor->node->poller->tx_poller);
}

void
node_dispose(struct node *node, struct rte_mbuf *message, uint32_t seed)
{
	if (node->nb_hoarded < HOARD_MAX && below(16) < world.hoards_in_16)
		node->hoard[node->nb_hoarded++] = (struct hoarded){message, seed};
	else
		rte_pktmbuf_free(message);
}

/* They outlive their channels, and even their poller. */
void
node_free_hoard(struct node *node)
{
	while (node->nb_hoarded > 0) {
		const struct hoarded *last = &node->hoard[--node->nb_hoarded];

		EXPECT(message_matches(last->message, last->seed));
		rte_pktmbuf_free(last->message);
	}
}
