/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/stream.h"

#include <stdarg.h>

#include <rte_errno.h>

#include "common/output.h"

void
stream_fail(struct stream *stream, const char *format, ...)
{
	va_list arguments;
	char cause[512];

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	app_log("channel %u: %s", stream->number, cause);
	stream->failed = true;
	if (stream->state == STREAM_CLOSED)
		return;
	stream->state = STREAM_CLOSING;
	weir_abort(stream->chan);
}

uint16_t
stream_read(struct stream *stream, struct queue *queue, uint16_t burst)
{
	uint16_t count = weir_rx_burst(stream->chan, queue->mbufs, burst);

	if (count < burst && (rte_errno == EPIPE || rte_errno == ECONNRESET))
		stream->drained = true;
	queue_filled(queue, count);
	stream->stats->rx_messages += count;
	stream->stats->rx_bytes += burst_bytes(queue->mbufs, count);
	return count;
}

uint16_t
stream_discard(struct stream *stream, uint16_t burst)
{
	stream_read(stream, &stream->incoming, burst);
	return queue_drop(&stream->incoming);
}

uint16_t
stream_send(struct stream *stream)
{
	struct queue *queue = &stream->outgoing;
	uint16_t count = queue_length(queue);
	uint64_t bytes;
	uint16_t taken;

	if (count == 0)
		return 0;
	/* Those that are taken may be freed at once, so they are measured first. */
	bytes = burst_bytes(queue_head(queue), count);
	taken = weir_tx_burst(stream->chan, queue_head(queue), count);
	queue->next += taken;
	stream->stats->tx_messages += taken;
	stream->stats->tx_bytes += bytes - burst_bytes(queue_head(queue), count - taken);
	if (taken == count || rte_errno == EAGAIN)
		return 0;
	if (rte_errno == EPIPE)
		stream->state = RTE_MAX(stream->state, (enum stream_state)STREAM_CLOSING);
	else
		stream_fail(stream, "%s", weir_last_error());
	return queue_drop(queue);
}
