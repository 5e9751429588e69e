/* SPDX-License-Identifier: BSD-3-Clause */

/* What a stream adds to the figures of its connection. Any thread may run it. */

#include "stream/stream.h"

void
stream_describe(const struct weir_conn *conn, struct weir_chan_view *view)
{
	const struct weir_stream *stream = container_of(conn, const struct weir_stream, conn);

	view->peer_is_weir = stream->peer.is_weir;
	view->tx_frame_size = conn->conf.segment_size;
	view->rx_frame_size = stream->terms.first.length;
	view->keepalive_ms = conn->conf.keepalive_timeout / WEIR_NS_PER_MS;
}

static void
rx_measure(const struct stream_rx *rx, uint64_t now, struct weir_rx_view *view)
{
	const struct weir_rx_counters *counters = &rx->counters;

	WEIR_RX_COUNTERS(WEIR_COPY_COUNTER)
	view->rx_messages = view->rx_frames;
	view->rx_bytes = weir_count_read(rx->taken);
	view->rx_unread_bytes =
		weir_within((int64_t)(weir_count_read(rx->arrived) - view->rx_bytes), rx->size);
	view->rx_window = rx->window;
	view->rx_credit = weir_within(
		(int16_t)(weir_count_read(rx->limit) - weir_count_read(rx->received)), rx->window);
	view->rx_memory = rx->size;
	view->rx_stall_reader_ns = weir_stall_ns(&rx->stall, WEIR_STALL_READER, now);
}

static void
tx_measure(const struct weir_stream *stream, uint64_t now, struct weir_tx_view *view)
{
	const struct stream_tx *tx = &stream->tx;
	const struct weir_tx_counters *counters = &tx->counters;
	uint16_t room = weir_count_read(tx->limit) - weir_count_read(tx->sent);
	uint64_t accepted = weir_count_read(tx->accepted);

	WEIR_TX_COUNTERS(WEIR_COPY_COUNTER)
	view->tx_messages = view->tx_frames;
	view->tx_credit = room > stream->peer.credits ? 0 : weir_within(room - tx->margin, room);
	view->tx_credit_bytes = weir_within(
		(int64_t)(weir_count_read(tx->bytes_offered) - view->tx_bytes), UINT64_MAX);
	view->tx_sendq_size = tx->sendq.depth;
	view->tx_sendq_used =
		weir_within((int64_t)(weir_count_read(tx->slots_posted) - view->tx_slots_freed),
			    tx->sendq.depth);
	view->tx_unsent_bytes =
		weir_within((int64_t)(accepted - weir_count_read(tx->posted)), tx->size);
	view->tx_ring_used =
		weir_within((int64_t)(accepted - weir_count_read(tx->freed)), tx->size);
	view->tx_memory = tx->size;
	view->tx_stall_credit_ns = weir_stall_ns(&tx->stall, WEIR_STALL_CREDIT, now);
	view->tx_stall_sendq_ns = weir_stall_ns(&tx->stall, WEIR_STALL_SENDQ, now);
}

void
stream_measure(const struct weir_conn *conn, struct weir_traffic *traffic)
{
	const struct weir_stream *stream = container_of(conn, const struct weir_stream, conn);
	uint64_t now = weir_clock_read();

	if (!conn->opened)
		return;
	rx_measure(&stream->rx, now, &traffic->rx);
	tx_measure(stream, now, &traffic->tx);
}

int
weir_stream_get(const struct weir_stream *stream, const char *key, char *text, size_t size)
{
	return conn_get(&stream->conn, key, text, size);
}

int
weir_stream_get_u64(const struct weir_stream *stream, const char *key, uint64_t *value)
{
	return conn_get_u64(&stream->conn, key, value);
}

const char *
weir_stream_reason(const struct weir_stream *stream)
{
	return conn_reason(&stream->conn);
}
