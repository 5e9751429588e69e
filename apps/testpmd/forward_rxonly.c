/* SPDX-License-Identifier: BSD-3-Clause */

/* rxonly: messages are counted and freed, but for those that it was told to hold. */

#include <stdlib.h>

#include "testpmd/stream.h"

void
rxonly_let_go(struct stream *stream, uint32_t keep)
{
	struct stream_rx *rx = &stream->rx;

	if (rx->held_count > keep) {
		rte_pktmbuf_free_bulk(rx->held + keep, rx->held_count - keep);
		rx->held_count = keep;
	}
	if (keep == 0) {
		free(rx->held);
		rx->held = NULL;
		rx->held_size = 0;
	}
}

static void
hold(struct stream *stream, uint32_t limit)
{
	struct stream_rx *rx = &stream->rx;
	struct queue *queue = &rx->incoming;

	if (rx->held_count + queue_length(queue) > rx->held_size) {
		uint32_t size = 2 * rx->held_size + BURST_MAX;
		struct rte_mbuf **held = reallocarray(rx->held, size, sizeof(struct rte_mbuf *));

		if (held == NULL) {
			stream_fail(stream, "out of memory");
			return;
		}
		rx->held = held;
		rx->held_size = size;
	}
	while (rx->held_count < limit && queue_length(queue) > 0)
		rx->held[rx->held_count++] = queue->mbufs[queue->next++];
}

void
rxonly_receive(struct stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	uint32_t limit = rx->task.worker->settings.hold;

	stream_read(stream, &rx->incoming);
	if (unlikely(rx->held_count < limit) && !rx->hurried && rx->state == STREAM_OPEN)
		hold(stream, limit);
	queue_drop(&rx->incoming);
}
