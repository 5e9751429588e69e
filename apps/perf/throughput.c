/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The rate and bw tests: send as fast as credit allows.
 *
 * Messages are written a batch at a time, for each channel in turn. There is only
 * one batch, so what waits here does not grow with the number of channels.
 * Streams take turns too, with one write for each message, and so do channels
 * with a burst of transfers each.
 */

#include <rte_cycles.h>

#include "perf/client.h"
#include "perf/payload.h"

/* Small bursts are still allocated in bulk. */
#define BATCH_MIN 32

/* Few enough messages of this size fit in the queues for a 16-bit reference count. */
#define SHARED_SIZE_MIN (256u << 10)

/* A turn ends in a poll after this many messages, or as soon as a burst is cut short. */
#define MESSAGES_PER_TURN 256

struct batch {
	struct client_chan *chan;
	struct rte_mempool *pool;
	bool single_buffer;
	unsigned int capacity;
	unsigned int next; /* Messages from here up to "count" have not been taken yet. */
	unsigned int count;
	uint64_t unwritten;    /* What is left of --count. */
	struct rte_mbuf *body; /* The segments after the first, if messages share them. */
	uint16_t segments;
	uint16_t head_length;
	struct rte_mbuf *messages[PERF_BURST_MAX];
};

/*
 * Without --verify only the sequence number differs between messages, so large ones
 * share all but their first segment, as other benchmarks send one buffer again and again.
 */
static struct rte_mbuf *
allocate_chain(struct client *client, struct batch *batch)
{
	uint32_t size = client->test.size;
	struct rte_mbuf *message;

	if (batch->body == NULL) {
		message = weir_alloc(client->poller, size);
		if (message == NULL || message->next == NULL || client->test.verify ||
		    size < SHARED_SIZE_MIN)
			return message;
		batch->body = message->next;
		batch->segments = message->nb_segs;
		batch->head_length = message->data_len;
	} else {
		message = weir_alloc(client->poller, batch->head_length);
		if (message == NULL)
			return NULL;
		message->next = batch->body;
		message->nb_segs = batch->segments;
		message->pkt_len = size;
	}
	rte_pktmbuf_refcnt_update(batch->body, 1);
	return message;
}

static unsigned int
allocate(struct client *client, struct batch *batch, unsigned int wanted)
{
	uint32_t size = client->test.size;
	unsigned int count = 0;

	/* Nothing that uses this pool changes an mbuf's other fields. */
	if (batch->single_buffer &&
	    rte_mempool_get_bulk(batch->pool, (void **)batch->messages, wanted) == 0) {
		for (; count < wanted; count++) {
			batch->messages[count]->pkt_len = size;
			batch->messages[count]->data_len = size;
		}
		return count;
	}
	/* Chains, or a pool too low for a whole batch. */
	while (count < wanted && (batch->messages[count] = allocate_chain(client, batch)) != NULL)
		count++;
	if (count < wanted)
		client_check_refusal(client);
	return count;
}

static bool
refill(struct client *client, struct batch *batch)
{
	unsigned int count =
		allocate(client, batch, RTE_MIN((uint64_t)batch->capacity, batch->unwritten));
	bool verify = client->test.verify;
	uint64_t sequence;

	if (count == 0)
		return false;
	batch->chan = client_next_chan(client, batch->chan);
	sequence = batch->chan->sequence;
	for (unsigned int i = 0; i < count; i++)
		payload_write(batch->messages[i], sequence + i, verify);
	batch->chan->sequence += count;
	batch->unwritten -= count;
	batch->next = 0;
	batch->count = count;
	return true;
}

/* Gives how many messages the batch's channel took. */
static unsigned int
offer(struct client *client, struct batch *batch)
{
	struct weir_chan *chan = batch->chan->conn.chan;
	unsigned int burst = client->test.burst;
	unsigned int first = batch->next;
	unsigned int next = first;

	while (next < batch->count) {
		uint16_t offered = RTE_MIN(burst, batch->count - next);
		uint16_t taken = weir_tx_burst(chan, &batch->messages[next], offered);

		next += taken;
		if (taken < offered) {
			client_check_refusal(client);
			break;
		}
	}
	batch->next = next;
	batch->chan->sent += next - first;
	return next - first;
}

static unsigned int
send_turn(struct client *client, struct batch *batch)
{
	unsigned int sent = 0;

	do {
		if (batch->next == batch->count &&
		    (batch->unwritten == 0 || !refill(client, batch)))
			break;
		sent += offer(client, batch);
	} while (batch->next == batch->count && sent < MESSAGES_PER_TURN);
	return sent;
}

static unsigned int
batch_capacity(const struct perf_test *test)
{
	unsigned int whole_bursts = RTE_ALIGN_MUL_CEIL(BATCH_MIN, test->burst);

	if ((uint64_t)whole_bursts * test->size <= PERF_BURST_BYTES_MAX)
		return whole_bursts;
	return RTE_MAX(PERF_BURST_BYTES_MAX / test->size, 1u);
}

void
throughput_run(struct client *client)
{
	const struct perf_test *test = &client->test;
	struct rte_mempool *pool = weir_poller_pool(client->poller);
	struct batch batch = {
		.chan = &client->chans[test->channels - 1],
		.pool = pool,
		.single_buffer =
			test->size + RTE_PKTMBUF_HEADROOM <= rte_pktmbuf_data_room_size(pool),
		.capacity = batch_capacity(test),
		.unwritten = test->count,
	};
	uint64_t sent = 0;

	do {
		sent += send_turn(client, &batch);
		client_poll(client);
	} while (client_continues(client, sent, rte_rdtsc()));
	rte_pktmbuf_free_bulk(&batch.messages[batch.next], batch.count - batch.next);
	rte_pktmbuf_free(batch.body);
}

void
throughput_run_streams(struct client *client)
{
	const struct perf_test *test = &client->test;
	uint64_t per_turn =
		RTE_MIN(PERF_BURST_BYTES_MAX / test->size + 1, (uint32_t)MESSAGES_PER_TURN);
	struct client_chan *chan = client->chans;
	uint64_t sent = 0;

	do {
		uint64_t turn_end = RTE_MIN(sent + per_turn, test->count);

		for (; sent < turn_end; sent++)
			if (!client_write(client, chan))
				return;
		chan = client_next_chan(client, chan);
		client_poll(client);
	} while (client_continues(client, sent, rte_rdtsc()));
}

void
throughput_run_transfers(struct client *client)
{
	const struct perf_test *test = &client->test;
	struct client_chan *chan = client->chans;
	uint64_t sent = 0;

	do {
		uint32_t count = RTE_MIN((uint64_t)test->burst, test->count - sent);

		if (!transfer_burst(client, chan, count))
			return;
		sent += count;
		chan = client_next_chan(client, chan);
		client_poll(client);
	} while (client_continues(client, sent, rte_rdtsc()));
	for (uint32_t i = 0; i < test->channels; i++)
		transfer_await(client, &client->chans[i], 0);
}
