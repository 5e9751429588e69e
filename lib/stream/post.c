/* SPDX-License-Identifier: BSD-3-Clause */

/* The send queue: posting requests, and what their completions free. */

#include "stream/stream.h"

/* A queue or a ring that is full always has a completion coming. */
static inline bool
must_signal(const struct stream_tx *tx, uint16_t slots, uint64_t frees)
{
	return sendq_until_signal(&tx->sendq) <= slots ||
	       sendq_data_room(&tx->sendq) < slots + tx->message_slots ||
	       frees - tx->signalled >= tx->size / 4;
}

static __rte_cold void
post_refused(struct weir_stream *stream)
{
	if (rte_errno != EAGAIN) {
		stream->tx.failed = true;
		stream->tx.phase = STREAM_TX_STOPPED;
		conn_fail(&stream->conn, EIO, "the device refused a send");
	}
	weir_stage_schedule(stream->conn.state == CONN_OPEN ? &stream->tx.stage
							    : &stream->rx.stage);
}

bool
stream_post(struct weir_stream *stream, struct weir_send_wr *wr, enum stream_cargo cargo,
	    uint32_t ring_bytes)
{
	struct stream_tx *tx = &stream->tx;
	struct weir_qp *qp = stream->conn.qp;
	uint16_t slots = wr->flags & WEIR_WR_IMM ? tx->message_slots : 1;
	uint16_t position = tx->sendq.posted + slots;
	uint64_t frees = tx->posted + ring_bytes;

	wr->id = tx->stage.tag | position;
	if (must_signal(tx, slots, frees))
		wr->flags |= WEIR_WR_SIGNAL;
	/* rsocket confirms nothing, so a clean close rests on these completions. */
	if (!stream->peer.is_weir)
		wr->flags |= WEIR_WR_SURE;
	if (unlikely(qp->post_send(qp, wr, 1) == 0)) {
		post_refused(stream);
		return false;
	}
	tx->slots[position & tx->slot_mask] = (struct stream_slot){frees, cargo};
	sendq_post(&tx->sendq, slots, wr->flags & WEIR_WR_SIGNAL);
	if (wr->flags & WEIR_WR_SIGNAL) {
		tx->signalled = frees;
		tx->unconfirmed[cargo]++;
	}
	weir_publish(tx->posted, frees);
	weir_count(tx->slots_posted, slots);
	weir_count(tx->counters.tx_doorbells, 1);
	return true;
}

bool
stream_post_control(struct weir_stream *stream, uint32_t word, const void *bytes, uint32_t length,
		    uint64_t offset)
{
	struct stream_tx *tx = &stream->tx;
	struct weir_sge sge = {&tx->staging[tx->sendq.posted & tx->slot_mask], length, tx->lkey};
	bool is_notice = word >> STREAM_OP_SHIFT == STREAM_OP_NOTICE;
	struct weir_send_wr wr = {
		.sges = &sge,
		.opcode = WEIR_OP_WRITE,
		.flags = WEIR_WR_SIGNAL | WEIR_WR_IMM,
		.imm = stream_imm(stream, word),
		.remote_addr = stream->peer.table_addr + offset,
		.rkey = stream->peer.table_rkey,
	};

	if (sendq_used(&tx->sendq) + tx->message_slots > tx->sendq.depth)
		return false;
	if (length == 0 && !stream->terms.has_imm) {
		wr.opcode = WEIR_OP_SEND;
		wr.flags = WEIR_WR_SIGNAL;
		bytes = &word;
		sge.length = sizeof(word);
	}
	if (sge.length > 0) {
		memcpy(sge.addr, bytes, sge.length);
		wr.nb_sges = 1;
		wr.flags |= sge.length <= tx->max_inline ? WEIR_WR_INLINE : 0;
	}
	if (!stream_post(stream, &wr, is_notice ? STREAM_CARGO_NOTICE : STREAM_CARGO_OTHER, 0))
		return false;
	weir_count(tx->counters.tx_control_frames, 1);
	return true;
}

/* A completion names a position in the ring, not an amount, so nothing is refunded twice. */
void
stream_tx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count)
{
	struct weir_stream *stream = stream_of(stage, tx.stage);
	struct stream_tx *tx = &stream->tx;

	for (const struct weir_wc *wc = wcs; wc < wcs + count; wc++) {
		const struct stream_slot *slot = &tx->slots[wc->id & tx->slot_mask];
		uint16_t slots = sendq_complete(&tx->sendq, (uint16_t)wc->id);

		weir_count(tx->counters.tx_slots_freed, slots);
		if (unlikely(wc->status != WEIR_STATUS_OK)) {
			tx->failed = true;
			conn_fail_on_status(&stream->conn, wc->status, "");
		} else if (slots > 0) {
			weir_publish(tx->freed, slot->frees);
			tx->unconfirmed[slot->cargo]--;
		}
	}
	weir_count(tx->counters.tx_completions, count);
	weir_stage_schedule(stream->conn.state == CONN_OPEN ? stage : &stream->rx.stage);
}
