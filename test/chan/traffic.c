/* SPDX-License-Identifier: BSD-3-Clause */

#include "traffic.h"

struct rte_mbuf *
alloc_message(const struct probe *probe, uint32_t length)
{
	struct rte_mbuf *message;

	WAIT((message = weir_alloc(probe->node->tx_poller, length)) != NULL);
	return message;
}

void
set_lengths(struct probe *probe, uint32_t min, uint32_t max)
{
	probe->min_length = min;
	probe->max_length = max;
}

/* Skewed towards the short, so that one range yields packed, whole and fragmented messages. */
static uint32_t
length_of(const struct probe *probe, uint32_t number)
{
	uint32_t hash = (number + probe->salt) * 2654435761u;
	uint32_t spread = (probe->max_length - probe->min_length) >> (hash >> 29);

	return probe->min_length + (hash >> 4) % (spread + 1);
}

static void
stamp(struct probe *probe, struct rte_mbuf *message, uint32_t number)
{
	probe->lengths[number % LENGTHS_KEPT] = message->pkt_len;
	probe->notices[number % LENGTHS_KEPT] = 0;
	message_fill(message, probe->salt + number);
}

static uint16_t
offer_burst(struct probe *probe, uint16_t count)
{
	struct rte_mbuf *messages[BURST];
	uint16_t made = 0;
	uint16_t taken;

	for (; made < count; made++) {
		messages[made] =
			weir_alloc(probe->node->tx_poller, length_of(probe, probe->sent + made));
		if (messages[made] == NULL)
			break;
		stamp(probe, messages[made], probe->sent + made);
	}
	taken = weir_tx_burst(probe->chan, messages, made);
	if (taken < count)
		probe->tx_error = taken < made ? rte_errno : ENOBUFS;
	CHECK(taken == made || probe->tx_error == EAGAIN || probe->tx_error == EPIPE);
	rte_pktmbuf_free_bulk(messages + taken, made - taken);
	probe->sent += taken;
	return taken;
}

uint32_t
offer(struct probe *probe, uint32_t count)
{
	uint32_t taken = 0;

	/* A blocked channel is tried with one message, which spares making a whole burst. */
	if (count > 0 && probe->tx_error != 0) {
		if (offer_burst(probe, 1) == 0)
			return 0;
		taken++;
	}
	probe->tx_error = 0;
	while (taken < count && probe->tx_error == 0)
		taken += offer_burst(probe, RTE_MIN(count - taken, BURST));
	return taken;
}

void
offer_until_blocked(struct probe *probe)
{
	while (offer(probe, LENGTHS_KEPT) != 0) {
		CHECK(probe->sent - probe->peer->received < LENGTHS_KEPT);
		settle();
	}
	CHECK_EQ(probe->tx_error, EAGAIN);
}

void
check_received(struct probe *probe, const struct rte_mbuf *message)
{
	const struct probe *peer = probe->peer;
	uint32_t length = peer->lengths[probe->received % LENGTHS_KEPT];
	uint8_t right = peer->notices[probe->received % LENGTHS_KEPT];
	struct weir_notice notice;

	CHECK_THAT(probe->received, <, peer->sent);
	CHECK_EQ(weir_notice_get(message, &notice), right != 0);
	if (right != 0) {
		CHECK_EQ(notice.tag, wide_number(probe->received));
		CHECK_EQ(notice.length, length);
		CHECK_EQ(notice.right, right);
	} else {
		CHECK_EQ(message->pkt_len, length);
		CHECK(message_matches(message, peer->salt + probe->received));
	}
	probe->received++;
	test_arrivals++;
}

uint32_t
take(struct probe *probe, uint32_t count)
{
	struct rte_mbuf *messages[BURST];
	uint32_t taken = 0;
	uint16_t got;

	do {
		got = weir_rx_burst(probe->chan, messages, RTE_MIN(count - taken, BURST));
		for (uint16_t i = 0; i < got; i++)
			check_received(probe, messages[i]);
		rte_pktmbuf_free_bulk(messages, got);
		taken += got;
	} while (got != 0 && taken < count);
	return taken;
}

static void
expect_open(const struct probe *probe)
{
	if (probe_is_closed(probe))
		FAIL("the channel ended: %s", weir_chan_reason(probe->chan));
}

bool
pump(struct probe *from, uint32_t goal)
{
	offer(from, RTE_MIN(goal - from->sent, 8 * BURST));
	take(from->peer, UINT32_MAX);
	if (from->peer->received == goal)
		return true;
	expect_open(from->peer);
	return false;
}

void
send_all(struct probe *probe, uint32_t count)
{
	uint32_t goal = probe->sent + count;

	WAIT((offer(probe, goal - probe->sent), probe->sent == goal));
}

void
take_all(struct probe *probe)
{
	WAIT(pump(probe->peer, probe->peer->sent));
}

void
transfer(struct probe *from, uint32_t count)
{
	uint32_t goal = from->sent + count;

	WAIT(pump(from, goal));
}

void
exchange(struct link link, uint32_t count)
{
	uint32_t goal_a = link.a->sent + count;
	uint32_t goal_b = link.b->sent + count;

	WAIT(pump(link.a, goal_a) + pump(link.b, goal_b) == 2);
}

void
send_mbuf(struct probe *probe, struct rte_mbuf *message)
{
	stamp(probe, message, probe->sent);
	WAIT(weir_tx_burst(probe->chan, &message, 1) == 1);
	probe->sent++;
}

void
send_length(struct probe *probe, uint32_t length)
{
	send_mbuf(probe, alloc_message(probe, length));
}

struct rte_mbuf *
receive(struct probe *probe)
{
	struct rte_mbuf *message;

	WAIT(weir_rx_burst(probe->chan, &message, 1) == 1 || (expect_open(probe), false));
	check_received(probe, message);
	return message;
}

int
rx_error(const struct probe *probe)
{
	struct rte_mbuf *message;

	rte_errno = 0;
	CHECK_EQ(weir_rx_burst(probe->chan, &message, 1), 0);
	return rte_errno;
}

int
tx_error(const struct probe *probe, uint32_t length)
{
	struct rte_mbuf *message = alloc_message(probe, length);

	rte_errno = 0;
	CHECK_EQ(weir_tx_burst(probe->chan, &message, 1), 0);
	rte_pktmbuf_free(message);
	return rte_errno;
}

struct rte_mempool *
app_pool_create(const char *name, uint32_t count, uint32_t payload)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		name, count, 0, 0, RTE_PKTMBUF_HEADROOM + payload, SOCKET_ID_ANY);

	CHECK(pool != NULL);
	return pool;
}

uint32_t
hold_all(struct link link, struct rte_mbuf **held, uint32_t max)
{
	uint32_t count = 0;
	uint16_t got;

	do {
		offer_until_blocked(link.a);
		settle();
		got = weir_rx_burst(link.b->chan, held + count, max - count);
		for (uint16_t i = 0; i < got; i++)
			check_received(link.b, held[count++]);
	} while (got != 0);
	CHECK(count < max);
	return count;
}
