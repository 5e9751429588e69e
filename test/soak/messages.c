/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending and checking messages. Each has the pattern of its sender's salt plus its number. */

#include "soak.h"

#define BURST_MAX 24
#define FOREIGN_BUFFERS 2047
#define FOREIGN_SEGMENT 1500

/* No device has it registered. */
static struct rte_mempool *foreign;

void
messages_start(void)
{
	foreign = rte_pktmbuf_pool_create("foreign", FOREIGN_BUFFERS, 0, 0,
					  RTE_PKTMBUF_HEADROOM + FOREIGN_SEGMENT, SOCKET_ID_ANY);
	EXPECT(foreign != NULL);
}

uint32_t
messages_foreign_in_use(void)
{
	return rte_mempool_in_use_count(foreign);
}

/* The lengths that matter most lie around a whole number of frames. */
static uint32_t
draw_length(const struct end *end)
{
	const struct wire_terms *terms = &end->chan->tx.terms;
	uint32_t most =
		RTE_MIN(RTE_MIN(end->longest, terms->max_message), end->actor.node->send_bytes);
	uint32_t length = mostly_low(0, most);

	if (one_in(16))
		return most;
	if (length > terms->first && one_in(2))
		length -= (length - terms->first) % terms->fragment + 1 - below(3);
	return RTE_MIN(length, most);
}

static struct rte_mbuf *
make_message(const struct end *end, uint32_t number)
{
	uint32_t length = draw_length(end);
	struct rte_mbuf *message;

	if (one_in(6))
		message = weir_pool_alloc_chain(foreign, length,
						between(length / 32 + 1, FOREIGN_SEGMENT));
	else
		message = weir_alloc(end->actor.node->poller, length);
	message_fill(message, end->salt + number);
	return message;
}

void
messages_send(struct end *end)
{
	struct rte_mbuf *messages[BURST_MAX];
	uint16_t wanted = between(1, RTE_MIN(end->burst, end->quota));
	uint16_t made = 0;
	uint16_t taken;

	if (below(16) < end->transfers_in_16 && transfers_send(end))
		return;
	for (; made < wanted && (messages[made] = make_message(end, end->sent + made)) != NULL;
	     made++)
		end->items[end->sent + made] =
			(struct item){messages[made]->pkt_len, 0, end->written, end->read};
	if (made == 0)
		return;
	taken = weir_tx_burst(end->chan, messages, made);
	end->sent += taken;
	end->quota -= taken;
	if (taken < made) {
		EXPECT(rte_errno == EAGAIN || rte_errno == EPIPE);
		end->writable = false;
		rte_pktmbuf_free_bulk(messages + taken, made - taken);
	}
	world_advance(end, "sends", taken);
}

static void
take_item(struct end *end, struct rte_mbuf *mbuf)
{
	const struct item *item = &end->peer->items[end->received];
	uint32_t seed = end->peer->salt + end->received;
	struct weir_notice notice;

	EXPECT_THAT(end->received, <, end->peer->sent);
	EXPECT(weir_notice_get(mbuf, &notice) == (item->right != 0));
	transfers_passed(end, item->written, item->read);
	end->received++;
	if (item->right != 0) {
		EXPECT(notice.tag == seed && notice.length == item->length &&
		       notice.right == item->right);
		rte_pktmbuf_free(mbuf);
		return;
	}
	EXPECT_THAT(mbuf->pkt_len, ==, item->length);
	EXPECT(message_matches(mbuf, seed));
	tally.messages++;
	node_dispose(end->actor.node, mbuf, seed);
}

void
messages_receive(struct end *end)
{
	struct rte_mbuf *mbufs[BURST_MAX];
	uint16_t wanted = between(1, BURST_MAX);
	uint16_t got = weir_rx_burst(end->chan, mbufs, wanted);
	int error = got < wanted ? rte_errno : 0;
	bool closed = end_saw(end, WEIR_EVENT_CLOSED);

	for (uint16_t i = 0; i < got; i++)
		take_item(end, mbufs[i]);
	if (got > 0)
		world_advance(end, "receives", got);
	end->readable = closed;
	if (!closed || error == 0 || error == ENOBUFS)
		return;
	EXPECT_THAT(error, ==, end->status == 0 ? EPIPE : ECONNRESET);
	end->drained = true;
}
