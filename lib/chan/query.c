/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel adds to the figures of its connection. Any thread may run it. */

#include "chan/chan.h"

void
chan_describe(const struct weir_conn *conn, struct weir_chan_view *view)
{
	const struct weir_chan *chan = container_of(conn, const struct weir_chan, conn);
	struct wire_terms out = wire_terms_of(&chan->hello, &chan->peer_hello);

	view->peer_is_weir = 1;
	view->tx_max_message = out.max_message;
	view->rx_max_message = chan->rx.terms.max_message;
	view->tx_frame_size = out.fragment;
	view->rx_frame_size = chan->rx.terms.fragment;
	view->keepalive_ms = chan->keepalive_ms;
}

static void
rx_measure(const struct weir_chan *chan, uint64_t now, struct weir_rx_view *view)
{
	const struct chan_rx *rx = &chan->rx;
	const struct weir_rx_counters *counters = &rx->counters;
	uint64_t frames;

	WEIR_RX_COUNTERS(WEIR_COPY_COUNTER)
	view->rx_stall_buffers_ns = weir_stall_ns(&rx->stall, WEIR_STALL_BUFFERS, now);
	view->rx_stall_reader_ns = weir_stall_ns(&rx->stall, WEIR_STALL_READER, now);
	if (!rx->open)
		return;
	view->rx_window = weir_count_read(rx->window);
	view->rx_credit = credit_unused(chan_news(chan));
	view->rx_held = weir_count_read(rx->held);
	frames = view->rx_window + CREDIT_CONTROL_RESERVE + weir_count_read(rx->reserved);
	if (weir_count_read(chan->conn.state) != CONN_CLOSED)
		view->rx_memory = frames * chan->conn.poller->conf.frame_size;
}

/* The windows are derived from counters, so that the stage has nothing more to publish. */
static void
tx_measure(const struct weir_chan *chan, uint64_t now, struct weir_tx_view *view)
{
	const struct chan_tx *tx = &chan->tx;
	const struct weir_tx_counters *counters = &tx->counters;
	struct credit_tx sent = credit_tx_start();
	union credit_news news;
	uint64_t posted;

	WEIR_TX_COUNTERS(WEIR_COPY_COUNTER)
	news = chan_news(chan);
	view->tx_stall_credit_ns = weir_stall_ns(&tx->stall, WEIR_STALL_CREDIT, now);
	view->tx_stall_sendq_ns = weir_stall_ns(&tx->stall, WEIR_STALL_SENDQ, now);
	view->tx_stall_buffers_ns = weir_stall_ns(&tx->stall, WEIR_STALL_BUFFERS, now);
	if (!chan->rx.open)
		return;
	credit_sent(&sent, news, view->tx_frames, view->tx_control_frames);
	posted = view->tx_frames + view->tx_control_frames + view->tx_retires + view->tx_segments;
	view->tx_credit =
		weir_within((int16_t)credit_data_room(&sent, news), chan->peer_hello.window_max);
	view->tx_control_in_flight =
		weir_within((int8_t)credit_control_in_flight(&sent, news), CREDIT_CONTROL_RESERVE);
	view->tx_sendq_size = tx->sendq.depth;
	view->tx_sendq_used =
		weir_within((int64_t)(posted - view->tx_slots_freed), tx->sendq.depth);
	view->tx_queued = weir_count_read(tx->queued);
	view->tx_transfers = weir_within((int32_t)(weir_count_read(tx->transfers.accepted) -
						   weir_count_read(tx->transfers.reported)),
					 chan->conn.conf.transfer_queue);
	view->tx_memory = weir_count_read(tx->queued_bytes) + weir_count_read(tx->slot_bytes);
}

void
chan_measure(const struct weir_conn *conn, struct weir_traffic *traffic)
{
	const struct weir_chan *chan = container_of(conn, const struct weir_chan, conn);
	uint64_t now = weir_clock_read();

	rx_measure(chan, now, &traffic->rx);
	tx_measure(chan, now, &traffic->tx);
}

int
weir_chan_get_u64(const struct weir_chan *chan, const char *key, uint64_t *value)
{
	return conn_get_u64(&chan->conn, key, value);
}

int
weir_chan_get(const struct weir_chan *chan, const char *key, char *text, size_t size)
{
	return conn_get(&chan->conn, key, text, size);
}

const char *
weir_chan_reason(const struct weir_chan *chan)
{
	return conn_reason(&chan->conn);
}
