/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Conservation. Each count that the library keeps is checked against something else: a recount
 * of what it stands for, the peer's count, the device's, or the pool's.
 */

#include "soak.h"

enum { RECEIVE, UNPACK, SEND, BOUNCE, POOLS };

/* What a node's connections have, added up. */
struct stock {
	const struct rte_mempool *pools[POOLS];
	uint32_t buffers[POOLS];
	uint32_t windows;
	uint32_t growth;
	uint32_t grown;
	uint32_t reserved;
	uint32_t unsignalled;
	uint32_t connections;
	uint32_t cq_entries;
};

static void
count_chain(struct stock *stock, const struct rte_mbuf *mbuf)
{
	for (; mbuf != NULL; mbuf = mbuf->next)
		for (int pool = 0; pool < POOLS; pool++)
			stock->buffers[pool] += mbuf->pool == stock->pools[pool];
}

static void
audit_rx(struct stock *stock, const struct weir_chan *chan)
{
	const struct chan_rx *rx = &chan->rx;
	bool assembles = rx->assembly.head != NULL;
	uint32_t held = assembles ? rx->assembly.credits : 0;
	uint32_t reserved = assembles && rx->assembly.reserved ? rx->assembly.frames : 0;

	for (uint16_t i = rx->inbox_tail; i != rx->inbox_head; i++) {
		held += rx->inbox[i & rx->mask].credits;
		reserved += rx->inbox[i & rx->mask].reserved;
		count_chain(stock, rx->inbox[i & rx->mask].mbuf);
	}
	count_chain(stock, rx->assembly.head);
	stock->buffers[RECEIVE] += chan_rx_posted(rx);
	stock->reserved += reserved;
	EXPECT_THAT(rx->reserved, ==, reserved);
	if (chan->conn.state != CONN_OPEN)
		return;
	EXPECT_THAT(rx->held, ==, held);
	EXPECT_THAT(chan_rx_posted(rx), ==, credit_unused(rx->news) + CREDIT_CONTROL_RESERVE);
	EXPECT(rx->window >= rx->window_min && rx->window <= rx->window_max);
	/* What is neither held nor posted is owed, and the stage is going to see to it. */
	if (rx->stage.scheduled)
		EXPECT_THAT(held + credit_unused(rx->news), <=, rx->window);
	else
		EXPECT_THAT(held + credit_unused(rx->news), ==, rx->window);
}

static void
audit_sendq(const struct weir_conn *conn, const struct sendq *sendq)
{
	struct weir_sim_qp_stats device;

	EXPECT(sendq_tail(sendq) <= sendq_used(sendq) && sendq_used(sendq) <= sendq->depth);
	if (conn->state != CONN_OPEN)
		return;
	device = weir_sim_qp_stats(conn->qp);
	EXPECT_THAT(sendq_used(sendq), ==, device.send_slots_used);
	/* A failure completes what was not signalled too. */
	EXPECT_THAT(sendq_tail(sendq), ==,
		    RTE_MIN(device.unsignalled_tail, device.send_slots_used));
}

static void
audit_tx(struct stock *stock, const struct weir_chan *chan)
{
	const struct chan_tx *tx = &chan->tx;
	uint64_t queued_bytes = 0;
	uint64_t slot_bytes = 0;
	uint32_t bounces = 0;

	for (uint16_t i = tx->sendq.completed; i != tx->sendq.posted; i++) {
		const struct tx_slot *slot = &tx->slots[i & tx->slot_mask];

		slot_bytes += chan_tx_slot_bytes(tx, slot);
		count_chain(stock, slot->message);
		bounces += slot->bounce != NULL;
	}
	for (uint16_t i = 0; i < tx->queued; i++) {
		queued_bytes += tx->queue[tx->queue_start + i]->pkt_len;
		count_chain(stock, tx->queue[tx->queue_start + i]);
	}
	EXPECT_THAT(tx->bounces, ==, bounces);
	stock->buffers[BOUNCE] += bounces;
	stock->unsignalled += tx->tail_buffers;
	EXPECT(tx->slot_bytes == slot_bytes && tx->queued_bytes == queued_bytes);
	EXPECT(tx->queued <= tx->queue_size);
	audit_sendq(&chan->conn, &tx->sendq);
	if (tx->phase != TX_OPEN || tx->done)
		return;
	/* Every buffer in a slot has a completion coming, or a timer that will ask for one. */
	for (uint16_t i = tx->sendq.signalled; i != tx->sendq.posted; i++)
		if (chan_tx_slot_bytes(tx, &tx->slots[i & tx->slot_mask]) != 0)
			EXPECT(tx->tail_buffers > 0 &&
			       (weir_timer_is_armed(&tx->retire) || (tx->duties & TX_DUTY_RETIRE)));
}

static void
audit_chan(struct stock *stock, const struct weir_chan *chan)
{
	uint32_t growth = budget_beyond(chan->rx.window, chan->rx.window_min);

	audit_rx(stock, chan);
	audit_tx(stock, chan);
	stock->windows += chan->admitted_frames + growth;
	stock->growth += growth;
	stock->grown += growth > 0;
}

static void
audit_stream(const struct weir_stream *stream)
{
	const struct stream_rx *rx = &stream->rx;
	const struct stream_tx *tx = &stream->tx;

	if (stream->conn.state != CONN_OPEN)
		return;
	EXPECT(rx->taken <= rx->arrived && rx->arrived <= rx->offered &&
	       rx->offered <= rx->taken + rx->size);
	EXPECT(tx->freed <= tx->signalled && tx->signalled <= tx->posted &&
	       tx->posted <= tx->accepted && tx->accepted <= tx->freed + tx->size);
	audit_sendq(&stream->conn, &tx->sendq);
}

/* Each credit of a window is in one place, from the receiver's grant to its arrival there. */
static void
audit_chan_credits(const struct weir_chan *from, const struct weir_chan *to)
{
	const struct credit_tx *sent = &from->tx.credit;
	union credit_news here = from->rx.news;
	union credit_news there = to->rx.news;
	uint16_t unadvertised = there.limit - to->tx.credit.advertised;
	uint16_t being_granted = to->tx.credit.advertised - here.peer_limit;
	uint16_t spendable = credit_data_room(sent, here);
	uint16_t in_flight = sent->data_sent - there.received;
	uint8_t control_in_flight = credit_control_in_flight(sent, here);

	if (from->tx.phase != TX_OPEN || to->tx.phase != TX_OPEN)
		return;
	/* A count that has overtaken another shows as a difference of nearly 2^16. */
	EXPECT_THAT(unadvertised + being_granted + spendable + in_flight, ==, credit_unused(there));
	EXPECT_THAT(control_in_flight, <=, CREDIT_CONTROL_RESERVE);
	EXPECT_THAT((uint8_t)(sent->control_sent - there.control_seen), <=, control_in_flight);
}

static void
audit_stream_credits(const struct weir_stream *from, const struct weir_stream *to)
{
	uint16_t being_granted = to->rx.limit - from->tx.limit;
	uint16_t spendable = from->tx.limit - from->tx.sent;
	uint16_t in_flight = from->tx.sent - to->rx.received;

	EXPECT_THAT(being_granted + spendable + in_flight, <=, to->rx.window);
	EXPECT(to->rx.arrived <= from->tx.counters.tx_bytes &&
	       from->tx.counters.tx_bytes <= from->tx.bytes_offered &&
	       from->tx.bytes_offered <= to->rx.offered);
}

static void
audit_credits(const struct end *from, const struct end *to)
{
	if (from->talk->is_stream)
		audit_stream_credits(from->stream, to->stream);
	else
		audit_chan_credits(from->chan, to->chan);
}

/* The table of stages also has the connections that the application cannot see. */
static void
audit_connections(struct stock *stock, const struct weir_poller *poller)
{
	for (uint32_t i = 0; i < poller->nb_stages; i++) {
		const struct weir_stage *stage = poller->stages[i];
		const struct weir_conn *conn;

		if (stage == NULL || stage->kind != WEIR_STAGE_RX)
			continue;
		if (stage->complete == chan_rx_complete) {
			conn = &container_of(stage, const struct weir_chan, rx.stage)->conn;
			audit_chan(stock, conn->source.handle);
		} else {
			conn = &container_of(stage, const struct weir_stream, rx.stage)->conn;
			audit_stream(conn->source.handle);
		}
		stock->connections++;
		stock->cq_entries += conn->queues.send_depth + conn->queues.recv_depth;
	}
}

static void
audit_ends(struct stock *stock, const struct node *node)
{
	FOR_EACH_END(end) {
		if (end->actor.node != node || end_conn(end) == NULL)
			continue;
		if (end->chan != NULL && end->chan->conn.state == CONN_CLOSED)
			audit_rx(stock, end->chan);
		if (end_is_open(end) && end_is_open(end->peer)) {
			audit_credits(end, end->peer);
			audit_credits(end->peer, end);
		}
	}
}

static void
audit_budget(const struct stock *stock, const struct weir_poller *poller)
{
	const struct budget *budget = &poller->budget;
	uint32_t cq_promised = 0;

	for (unsigned int i = 0; i < poller->nb_cqs; i++)
		cq_promised += poller->ports[i]->cq_promised;
	EXPECT_THAT(budget->windows, ==, stock->windows);
	EXPECT_THAT(budget->growth, ==, stock->growth);
	EXPECT_THAT(budget->grown, ==, stock->grown);
	EXPECT_THAT(budget->reserved, ==, stock->reserved);
	EXPECT(budget->windows + RTE_MAX(budget->reserved, budget->message_share) <= budget->total);
	EXPECT_THAT(poller->tx_poller->unsignalled_buffers, ==, stock->unsignalled);
	EXPECT_THAT(poller->tx_poller->bounces_out, ==, stock->buffers[BOUNCE]);
	EXPECT_THAT(poller->channels, ==, stock->connections);
	EXPECT_THAT(cq_promised, ==, stock->cq_entries);
}

void
audit(const struct node *node)
{
	const struct weir_pools *pools = &node->poller->pools;
	struct stock stock = {.pools = {pools->receive, pools->unpack, pools->send, pools->bounce}};
	struct weir_sim_stats device = weir_sim_stats();

	EXPECT_THAT(device.rnrs, ==, 0);
	EXPECT_THAT(device.cq_overruns, ==, 0);
	EXPECT_THAT(device.full_posts + device.invalid_posts, ==, 0);
	EXPECT_THAT(device.early_reuses, ==, 0);
	audit_connections(&stock, node->poller);
	audit_ends(&stock, node);
	for (uint32_t i = 0; i < node->nb_hoarded; i++)
		count_chain(&stock, node->hoard[i].message);
	audit_budget(&stock, node->poller);
	for (int pool = 0; pool < POOLS; pool++)
		EXPECT_THAT(rte_mempool_in_use_count(stock.pools[pool]), ==, stock.buffers[pool]);
}
