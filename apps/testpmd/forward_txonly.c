/* SPDX-License-Identifier: BSD-3-Clause */

/* txonly: messages are made up as fast as credit allows. Any that arrive are counted and freed. */

#include <string.h>

#include <rte_errno.h>
#include <rte_ether.h>

#include "testpmd/stream.h"

/* A burst ends after this much, so that one channel does not take the whole send pool. */
#define BURST_BYTES (256 << 10)

/* Between two locally administered addresses, with the EtherType for experiments. */
static const uint8_t header[RTE_ETHER_HDR_LEN] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x88, 0xb5};

/* A count begins when it is set, and again at a start that finds it complete. */
static uint64_t
messages_left(struct stream_tx *tx, const struct forward_settings *settings)
{
	if (tx->counts_set != settings->counts_set ||
	    (tx->starts != settings->starts && tx->made >= settings->count))
		tx->made = 0;
	tx->counts_set = settings->counts_set;
	tx->starts = settings->starts;
	return settings->count - tx->made;
}

static void
make_up(struct stream *stream, uint16_t limit)
{
	struct worker *worker = stream->tx.task.worker;
	struct queue *queue = &stream->tx.outgoing;
	uint64_t size = worker->settings.txpkts;
	uint16_t count;

	for (count = 0; count < limit && count * size < BURST_BYTES; count++) {
		struct rte_mbuf *message = weir_alloc(worker->poller, size);

		if (message == NULL) {
			if (rte_errno != ENOBUFS)
				stream_fail(stream, "%s", weir_last_error());
			break;
		}
		/* The buffer has room for it, however short the message. */
		memcpy(rte_pktmbuf_mtod(message, void *), header, sizeof(header));
		queue->mbufs[count] = message;
	}
	queue_filled(queue, count);
	stream->tx.made += count;
	stream->tx.from_port = false;
	worker_note_activity(worker);
}

bool
txonly_generate(struct stream *stream, uint16_t limit)
{
	const struct forward_settings *settings = &stream->tx.task.worker->settings;

	if (settings->count != 0)
		limit = RTE_MIN((uint64_t)limit, messages_left(&stream->tx, settings));
	if (limit > 0) {
		make_up(stream, limit);
	} else if (settings->closes_after_count) {
		weir_chan_close(stream->chan);
		stream->tx.closed = true;
	}
	return limit > 0;
}
