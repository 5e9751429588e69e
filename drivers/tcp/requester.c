/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sending half of a QP. The first post since a poll goes to the socket at once.
 * Short ones behind it share a system call, in the next poll at the latest. A send
 * completes once the kernel has all of it.
 */

#include "tcp.h"

/* Past either, sharing a system call saves little. */
#define HELD_SENDS_MAX 32
#define HELD_BYTES_MAX (32u << 10)

/* Lets sends go, up to the first READ that would be one too many. */
static void
sends_clear(struct tcp_qp *qp)
{
	const struct soft_sq *sq = &qp->requester.sq;
	struct tcp_reads *reads = &qp->reads;

	for (; qp->requester.cleared != sq->posted; qp->requester.cleared++) {
		if (likely(soft_send_at(sq, qp->requester.cleared)->opcode != WEIR_OP_READ))
			continue;
		if (reads->asked - qp->requester.reads_done == TCP_READS_MAX)
			return;
		reads->sends[reads->asked % TCP_READS_MAX] = qp->requester.cleared;
		__atomic_store_n(&reads->asked, reads->asked + 1, __ATOMIC_RELEASE);
	}
}

static void
batch_fill(struct tcp_batch *batch, const struct soft_sq *sq, uint32_t end)
{
	uint32_t offset = sq->issue_offset;

	tcp_batch_init(batch);
	for (uint32_t index = sq->issued; index != end && tcp_batch_has_room(batch);) {
		const struct soft_send *send = soft_send_at(sq, index);
		const struct soft_deferred *deferred = soft_deferred_at(sq, index);
		uint32_t left = soft_sq_payload(sq, index) - offset;
		bool more = left > TCP_PAYLOAD_MAX;
		bool has_imm = send->flags & WEIR_WR_IMM;
		const struct tcp_frame frame = {
			.type = send->opcode,
			.flags = (has_imm ? TCP_FRAME_IMM : 0) | (more ? TCP_FRAME_MORE : 0),
			.length = more ? TCP_PAYLOAD_MAX : left,
			.imm = has_imm ? deferred->imm : 0,
			.range = deferred->range,
		};

		tcp_batch_add(batch, &frame, deferred->sges, offset);
		offset = more ? offset + frame.length : 0;
		index += !more;
	}
}

/* The spill is empty, so the kernel has all that was issued. */
static void
sends_mark_written(struct tcp_qp *qp)
{
	const struct soft_sq *sq = &qp->requester.sq;

	for (; qp->requester.written != sq->issued; qp->requester.written++) {
		struct soft_send *send = soft_send_at(sq, qp->requester.written);

		send->done = send->opcode != WEIR_OP_READ;
	}
}

static void
sends_write_batch(struct tcp_qp *qp)
{
	struct tcp_batch batch;
	unsigned int taken;

	batch_fill(&batch, &qp->requester.sq, qp->requester.cleared);
	taken = tcp_writer_send(qp, &batch);
	for (unsigned int i = 0; i < taken; i++)
		soft_sq_advance(&qp->requester.sq, batch.frames[i].payload);
	if (tcp_spill_is_empty(&qp->spill))
		sends_mark_written(qp);
}

static void
sends_issue(struct tcp_qp *qp)
{
	qp->requester.held_bytes = 0;
	qp->requester.held_sends = 0;
	sends_clear(qp);
	if (qp->requester.written == qp->requester.cleared || !tcp_writer_enter(qp))
		return;
	sends_mark_written(qp);
	if (qp->requester.sq.issued != qp->requester.cleared)
		sends_write_batch(qp);
	gate_leave(&qp->write_gate);
}

static void
reads_collect(struct tcp_qp *qp)
{
	const struct soft_sq *sq = &qp->requester.sq;
	uint32_t answered = __atomic_load_n(&qp->reads.answered, __ATOMIC_ACQUIRE);

	for (; qp->requester.reads_done != answered; qp->requester.reads_done++) {
		uint32_t index = qp->reads.sends[qp->requester.reads_done % TCP_READS_MAX];

		/* A peer could answer a READ that is still being written. */
		if ((int32_t)(index - qp->requester.written) >= 0)
			return;
		soft_send_at(sq, index)->done = true;
	}
}

/* A QP is listed from its first post until a poll has found all its sends done. */
static bool
post_may_wait(const struct tcp_qp *qp)
{
	return qp->requester.turn.listed && qp->requester.held_sends < HELD_SENDS_MAX &&
	       qp->requester.held_bytes < HELD_BYTES_MAX;
}

uint16_t
tcp_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct tcp_qp *qp = tcp_qp_of(base);
	struct soft_sq *sq = &qp->requester.sq;
	bool takes_sends = __atomic_load_n(&qp->takes_sends, __ATOMIC_RELAXED);
	uint16_t taken;

	for (taken = 0; taken < count; taken++) {
		int64_t length = soft_sq_admit(sq, &base->conf, &wrs[taken], takes_sends);

		if (unlikely(length < 0))
			break;
		soft_sq_defer(sq, &wrs[taken], length);
		soft_sq_push(sq, &wrs[taken], false);
		qp->requester.held_bytes += length;
	}
	if (taken == 0)
		return 0;
	qp->requester.held_sends += taken;
	if (!sq->failed && !post_may_wait(qp))
		sends_issue(qp);
	tcp_rota_add(&tcp_cq_of(base->conf.send_cq)->requesters, &qp->requester.turn);
	return taken;
}

uint16_t
tcp_requesters_poll(struct tcp_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;

	for (unsigned int left = cq->requesters.count; left > 0 && count < max; left--) {
		struct tcp_turn *turn = TAILQ_FIRST(&cq->requesters.turns);
		struct tcp_qp *qp = container_of(turn, struct tcp_qp, requester.turn);
		struct soft_sq *sq = &qp->requester.sq;

		reads_collect(qp);
		if (!sq->failed)
			sends_issue(qp);
		count += soft_sq_complete(sq, wcs + count, max - count);
		tcp_rota_remove(&cq->requesters, turn);
		if (sq->scanned != sq->posted)
			tcp_rota_add(&cq->requesters, turn);
	}
	return count;
}
