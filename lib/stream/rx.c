/* SPDX-License-Identifier: BSD-3-Clause */

/* The RX stage: posting receives, and checking each message that they bring. */

#include "stream/stream.h"

#define REFILL_BURST 32

bool
stream_rx_refill(struct weir_stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	struct weir_qp *qp = stream->conn.qp;
	uint32_t length = stream->terms.has_imm ? 0 : sizeof(*rx->words);
	uint16_t full = rx->heard + rx->window + STREAM_CONTROL_RECEIVES;
	struct weir_recv_wr wrs[REFILL_BURST];

	while (rx->posted != full) {
		uint16_t count = RTE_MIN((uint16_t)(full - rx->posted), REFILL_BURST);
		uint16_t taken;

		for (uint16_t i = 0; i < count; i++)
			wrs[i] = (struct weir_recv_wr){
				rx->stage.tag,
				{&rx->words[(rx->posted + i) & rx->word_mask], length,
				 stream->tx.lkey},
			};
		taken = qp->post_recv(qp, wrs, count);
		rx->posted += taken;
		weir_count(rx->counters.rx_doorbells, 1);
		if (unlikely(taken < count)) {
			conn_fail(&stream->conn, EIO, "the device refused a receive: %s",
				  rte_strerror(rte_errno));
			return false;
		}
	}
	return true;
}

void
stream_rx_note_stall(struct weir_stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	bool full = rx->arrived == rx->offered && !stream_owes_buffer(stream) &&
		    !stream->close.heard_end && stream->conn.state == CONN_OPEN;

	weir_stall_set(&rx->stall, full ? WEIR_STALL_READER : WEIR_STALL_NONE);
}

static inline const char *
hear_data(struct weir_stream *stream, uint32_t length)
{
	struct stream_rx *rx = &stream->rx;
	uint32_t half = rx->size / 2;

	if (unlikely(length == 0))
		return "data of length 0";
	if (unlikely(stream->close.heard_end))
		return "data after its end";
	if (unlikely(rx->arrived == rx->offered || length > half - (rx->arrived & (half - 1))))
		return "more data than its buffer holds";
	weir_count(rx->arrived, length);
	weir_count(rx->counters.rx_frames, 1);
	return NULL;
}

static inline const char *
hear_word(struct weir_stream *stream, uint32_t word)
{
	struct stream_rx *rx = &stream->rx;
	uint32_t argument = word & ((1u << STREAM_OP_SHIFT) - 1);
	enum stream_op op = word >> STREAM_OP_SHIFT;

	if (likely(op == STREAM_OP_DATA) || op == STREAM_OP_MAP) {
		if (unlikely(rx->received == rx->limit))
			return "a message beyond its credit";
		weir_count(rx->received, 1);
	}
	if (likely(op == STREAM_OP_DATA))
		return hear_data(stream, argument);
	weir_count(rx->counters.rx_control_frames, 1);
	if (op == STREAM_OP_MAP)
		return stream_hear_map(stream, argument);
	if (op == STREAM_OP_GRANT)
		return stream_hear_grant(stream, argument);
	if (op == STREAM_OP_NOTICE)
		return stream_hear_notice(stream, argument);
	return "an unknown opcode";
}

/* Receives are reposted here after a control message, and otherwise before the next grant. */
static inline void
answer(struct weir_stream *stream, bool heard_control)
{
	if (unlikely(stream->tx.phase == STREAM_TX_HELD))
		stream_tx_let_go(stream);
	if (heard_control && !stream_rx_refill(stream))
		return;
	if (heard_control || stream_owes_credit(&stream->rx))
		weir_stage_schedule(&stream->tx.stage);
	stream_rx_note_stall(stream);
	stream->conn.poller->pace.moved_data = true;
}

void
stream_rx_hear(struct weir_stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	struct weir_conn *conn = &stream->conn;
	bool swapped = !stream->terms.has_imm && stream_peer_is_swapped(stream);
	uint64_t controls = rx->counters.rx_control_frames;

	if (rx->heard == rx->stored || conn->released)
		return;
	do {
		uint32_t word = rx->words[rx->heard++ & rx->word_mask];
		const char *violation = hear_word(stream, swapped ? rte_bswap32(word) : word);

		if (unlikely(violation != NULL)) {
			rx->deaf = true;
			rx->stored = rx->heard;
			conn_fail_on_violation(conn, violation);
		}
	} while (rx->heard != rx->stored);
	if (stream_unread(rx) > 0 || (stream->close.heard_end && !stream->close.end_reported))
		weir_source_raise_level(&conn->poller->sources, &conn->source, WEIR_EVENT_READABLE);
	if (likely(conn->state == CONN_OPEN))
		answer(stream, rx->counters.rx_control_frames != controls);
}

static inline bool
store_word(struct weir_stream *stream, const struct weir_wc *wc)
{
	struct stream_rx *rx = &stream->rx;

	if (unlikely(wc->status != WEIR_STATUS_OK))
		return false;
	if (stream->terms.has_imm ? !(wc->flags & WEIR_WR_IMM) : wc->length != sizeof(*rx->words))
		return false;
	if (stream->terms.has_imm)
		rx->words[rx->stored & rx->word_mask] = rte_be_to_cpu_32(wc->imm);
	rx->stored++;
	return true;
}

void
stream_rx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count)
{
	struct weir_stream *stream = stream_of(stage, rx.stage);
	struct stream_rx *rx = &stream->rx;
	struct weir_conn *conn = &stream->conn;
	uint16_t good = 0;

	while (!rx->deaf && good < count && store_word(stream, &wcs[good]))
		good++;
	rx->completed += count;
	weir_count(rx->counters.rx_completions, count);
	if (likely(conn->opened))
		stream_rx_hear(stream);
	/* What follows a message that was lost must not be delivered. */
	for (const struct weir_wc *wc = wcs + good; unlikely(wc < wcs + count); wc++) {
		if (wc->status != WEIR_STATUS_OK)
			conn_fail_on_status(conn, wc->status, "");
		else if (!rx->deaf)
			conn_fail_on_violation(conn, "a message that is not one word");
		rx->deaf = true;
	}
	if (unlikely(conn->state >= CONN_ENDING))
		weir_stage_schedule(stage);
}
