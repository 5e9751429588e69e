/* SPDX-License-Identifier: BSD-3-Clause */

/* The TX stage's turn: grants both ways, keepalive, and telling the writer of room. */

#include "base/clock.h"
#include "stream/stream.h"

#define PROBES_PER_KEEPALIVE 4

/* rsocket says nothing until its application first reads, which may be much later. */
#define HOLD_MS 2000

static void
check_keepalive(struct weir_timer *timer)
{
	struct weir_stream *stream = stream_of(timer, tx.keepalive);
	struct stream_tx *tx = &stream->tx;
	uint64_t ms = stream->conn.conf.keepalive_timeout / WEIR_NS_PER_MS;
	struct weir_send_wr probe = {.opcode = WEIR_OP_WRITE, .flags = WEIR_WR_SIGNAL};

	if (ms == 0 || tx->phase != STREAM_TX_RUNNING || stream->conn.state > CONN_OPEN)
		return;
	/* While a completion is coming, that request is the probe. */
	if (tx->sendq.posted == tx->posted_at_check &&
	    sendq_used(&tx->sendq) == sendq_tail(&tx->sendq) &&
	    stream_post(stream, &probe, STREAM_CARGO_OTHER, 0))
		weir_count(tx->counters.tx_pings, 1);
	tx->posted_at_check = tx->sendq.posted;
	weir_timer_arm(&tx->stage.poller->wheel, timer, ms / PROBES_PER_KEEPALIVE, check_keepalive);
}

void
stream_tx_let_go(struct weir_stream *stream)
{
	struct stream_tx *tx = &stream->tx;

	tx->phase = STREAM_TX_RUNNING;
	tx->posted_at_check = tx->sendq.posted - 1;
	weir_timer_cancel(&tx->keepalive);
	check_keepalive(&tx->keepalive);
	weir_stage_schedule(&tx->stage);
}

static void
on_hold_over(struct weir_timer *timer)
{
	stream_tx_let_go(stream_of(timer, tx.keepalive));
}

/*
 * rsocket grants every receive that it has, and grants again after half of them. We leave
 * it some for our control messages, and count each send's success since it confirms none.
 */
static void
allow_for_rsocket(struct stream_tx *tx, const struct stream_terms *peer)
{
	tx->margin = RTE_MIN(STREAM_CONTROL_RECEIVES + peer->map_size, peer->credits / 2u);
	tx->sendq.interval = 1;
}

void
stream_tx_open(struct weir_stream *stream)
{
	struct stream_tx *tx = &stream->tx;
	const struct weir_conn *conn = &stream->conn;
	uint64_t hold_ms;

	weir_stage_attach(&tx->stage);
	tx->max_inline = RTE_MIN((uint64_t)conn->qp->conf.max_inline, conn->conf.inline_max);
	tx->segment = conn->conf.segment_size;
	tx->max_copy = RTE_MIN(conn->qp->dev->caps.max_copy, tx->segment);
	tx->limit = stream->peer.credits;
	tx->buffers[0] = stream->peer.first;
	tx->bytes_offered = stream->peer.first.length;
	tx->expected = 1;
	tx->takes_bytes = !stream->close.shut;
	tx->want = STREAM_WANTS_RING;
	if (!stream->peer.is_weir)
		allow_for_rsocket(tx, &stream->peer);
	if (conn->is_connector || stream->terms.has_imm) {
		stream_tx_let_go(stream);
		return;
	}
	/* On iWARP, data right behind the acceptor's reply can break the connector's handshake. */
	tx->phase = STREAM_TX_HELD;
	/* Weir speaks at once. If it does not, only a probe can tell whether it is still there. */
	hold_ms = stream->peer.is_weir ? conn->conf.keepalive_timeout / WEIR_NS_PER_MS : HOLD_MS;
	if (hold_ms != 0)
		weir_timer_arm(&tx->stage.poller->wheel, &tx->keepalive, hold_ms, on_hold_over);
	weir_stage_schedule(&tx->stage);
}

void
stream_tx_stop(struct weir_stream *stream)
{
	stream->tx.phase = STREAM_TX_STOPPED;
	stream->tx.takes_bytes = false;
	weir_timer_cancel(&stream->tx.keepalive);
	weir_stall_set(&stream->tx.stall, WEIR_STALL_NONE);
}

/* rsocket's grants do not say whether they bring a buffer, so each is a time to look. */
static const char *
take_buffer(struct weir_stream *stream, uint32_t argument)
{
	struct stream_tx *tx = &stream->tx;
	struct stream_buffer buffer;

	if (stream->peer.is_weir && !(argument & STREAM_GRANT_HAS_BUFFER))
		return NULL;
	buffer = stream_buffer_read(&tx->table[tx->expected]);
	if (buffer.length == 0)
		return stream->peer.is_weir ? "an empty buffer" : NULL;
	if (tx->buffers[tx->expected].length != 0)
		return "a buffer for a slot that is in use";
	if (stream_range_wraps(buffer.addr, buffer.length))
		return "a buffer past the end of memory";
	__atomic_store_n(&tx->table[tx->expected].length, 0, __ATOMIC_RELAXED);
	tx->buffers[tx->expected] = buffer;
	tx->expected = (tx->expected + 1) % STREAM_SLOTS;
	weir_count(tx->bytes_offered, buffer.length);
	return NULL;
}

const char *
stream_hear_grant(struct weir_stream *stream, uint32_t argument)
{
	struct stream_tx *tx = &stream->tx;
	uint16_t room = argument - tx->sent;
	uint16_t excess = room > stream->peer.credits ? room - stream->peer.credits : 0;

	if (tx->phase == STREAM_TX_STOPPED)
		return NULL;
	if (room < (uint16_t)(tx->limit - tx->sent) || excess > tx->uncounted)
		return "a limit that retreats or leaps";
	/* A peer that is not quite rsocket counts the map messages after all. */
	tx->uncounted -= excess;
	weir_count(tx->sent, excess);
	weir_publish(tx->limit, argument);
	return take_buffer(stream, argument);
}

static bool
send_grant(struct weir_stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	bool has_buffer = stream_owes_buffer(stream);
	uint16_t limit = rx->received + rx->window;
	uint32_t argument =
		limit | (has_buffer && stream->peer.is_weir ? STREAM_GRANT_HAS_BUFFER : 0);
	struct stream_buffer buffer = stream->terms.first;

	buffer.addr += rx->offered & (rx->size - 1);
	if (stream_peer_is_swapped(stream))
		buffer = stream_buffer_swap(buffer);
	if (!stream_rx_refill(stream) ||
	    !stream_post_control(stream, stream_word(STREAM_OP_GRANT, argument), &buffer,
				 has_buffer ? sizeof(buffer) : 0, rx->next_slot * sizeof(buffer)))
		return false;
	weir_publish(rx->limit, limit);
	weir_count(stream->tx.counters.tx_grants_bare, 1);
	if (has_buffer) {
		rx->offered += rx->size / 2;
		rx->next_slot = (rx->next_slot + 1) % stream->peer.nb_slots;
		stream_rx_note_stall(stream);
	}
	return true;
}

/* Less than a quarter of the ring is unsignalled, so that much comes free by itself. */
static bool
has_what_is_wanted(const struct weir_stream *stream)
{
	const struct stream_tx *tx = &stream->tx;

	if (tx->want == STREAM_WANTS_NOTHING || stream_ring_room(tx) < tx->size / 4)
		return false;
	if (tx->want == STREAM_WANTS_CREDIT)
		return !stream_tx_lacks_credit(tx);
	return tx->want == STREAM_WANTS_RING || stream_may_place(stream);
}

void
stream_tx_work(struct weir_stage *stage)
{
	struct weir_stream *stream = stream_of(stage, tx.stage);
	struct weir_conn *conn = &stream->conn;
	struct stream_tx *tx = &stream->tx;

	tx->has_written = false;
	if (unlikely(conn->state != CONN_OPEN))
		return;
	while (tx->phase == STREAM_TX_RUNNING &&
	       (stream_owes_buffer(stream) || stream_owes_credit(&stream->rx)) &&
	       send_grant(stream))
		;
	stream_flush(stream);
	if (unlikely(stream->close.shut || stream->close.heard_end))
		stream_close_step(stream);
	if (has_what_is_wanted(stream) && tx->takes_bytes) {
		tx->want = STREAM_WANTS_NOTHING;
		weir_source_raise(&conn->poller->sources, &conn->source, WEIR_EVENT_WRITABLE);
	}
}
