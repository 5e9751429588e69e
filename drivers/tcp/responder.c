/* SPDX-License-Identifier: BSD-3-Clause */

/* The receiving half of a QP: finding the sockets that have data, and answering READs. */

#include <sys/epoll.h>

#include "tcp.h"

#define READS_PER_TURN 8 /* Of one socket. */
#define READY_MAX 64

uint16_t
tcp_post_recv(struct weir_qp *base, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct tcp_qp *qp = tcp_qp_of(base);

	if (unlikely(qp->responder.ended))
		tcp_rota_add(&tcp_cq_of(base->conf.recv_cq)->responders, &qp->responder.turn);
	return soft_rq_post(&qp->responder.rq, &base->conf, wrs, count);
}

/* "from" is what is left to send of a READ. */
static void
batch_fill(struct tcp_batch *batch, struct weir_sge from)
{
	uint32_t offset = 0;

	tcp_batch_init(batch);
	do {
		bool more = from.length - offset > TCP_PAYLOAD_MAX;
		const struct tcp_frame frame = {
			.type = TCP_RESPONSE,
			.flags = more ? TCP_FRAME_MORE : 0,
			.length = more ? TCP_PAYLOAD_MAX : from.length - offset,
		};

		tcp_batch_add(batch, &frame, &from, offset);
		offset += frame.length;
	} while (offset < from.length && tcp_batch_has_room(batch));
}

/* Returns whether the oldest READ has been answered in full, and the socket may take more. */
static bool
debt_pay(struct tcp_qp *qp)
{
	struct tcp_debts *debts = &qp->responder.debts;
	const struct soft_range *range = &debts->ranges[debts->paid % TCP_READS_MAX];
	struct tcp_batch batch;
	struct soft_hold from;
	unsigned int taken;

	if (!soft_hold(qp->qp.dev, range, debts->offset, WEIR_ACCESS_REMOTE_READ, &from)) {
		qp->reader.stopped = true;
		tcp_qp_fault(qp, WEIR_STATUS_REMOTE_ACCESS, "");
		return false;
	}
	batch_fill(&batch,
		   (struct weir_sge){.addr = from.addr, .length = range->length - debts->offset});
	taken = tcp_writer_send(qp, &batch);
	soft_release(&from);
	if (taken > 0 && range->length > 0)
		qp->qp.conf.recv_cq->moved_bytes = true;
	for (unsigned int i = 0; i < taken; i++)
		debts->offset += batch.frames[i].payload;
	if (taken == 0 || debts->offset < range->length)
		return false;
	debts->offset = 0;
	debts->paid++;
	return tcp_spill_is_empty(&qp->spill);
}

static bool
has_debts(const struct tcp_qp *qp)
{
	return qp->responder.debts.paid != qp->responder.debts.added;
}

/* Reading goes on while a response waits for room, or two ends that READ could block each other. */
static void
debts_pay(struct tcp_qp *qp)
{
	if (!tcp_writer_enter(qp))
		return;
	while (has_debts(qp) && debt_pay(qp))
		;
	qp->responder.owes_spill = !tcp_spill_is_empty(&qp->spill);
	gate_leave(&qp->write_gate);
}

static uint16_t
serve_socket(struct tcp_qp *qp, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = tcp_reader_execute(qp, wcs, max);
	bool more = true;

	for (int i = 0; i < READS_PER_TURN && more && count < max && !qp->reader.stopped; i++) {
		more = tcp_reader_fill(qp);
		count += tcp_reader_execute(qp, wcs + count, max - count);
	}
	if (unlikely(has_debts(qp) || qp->responder.owes_spill) && !qp->reader.stopped)
		debts_pay(qp);
	return count;
}

/* What came before the end is delivered ahead of the flush. */
static __rte_cold uint16_t
serve_rest(struct tcp_qp *qp, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = tcp_reader_execute(qp, wcs, max);

	qp->reader.stopped |= count < max;
	return count + soft_rq_flush(&qp->responder.rq, wcs + count, max - count);
}

static uint16_t
serve(struct tcp_cq *cq, struct tcp_qp *qp, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;
	bool unfinished = false;

	if (unlikely(qp->responder.ended)) {
		count = serve_rest(qp, wcs, max);
	} else if (gate_enter(&qp->read_gate)) {
		count = serve_socket(qp, wcs, max);
		unfinished = has_debts(qp) || qp->responder.owes_spill;
		gate_leave(&qp->read_gate);
	}
	tcp_rota_remove(&cq->responders, &qp->responder.turn);
	if (unfinished || count == max)
		tcp_rota_add(&cq->responders, &qp->responder.turn);
	return count;
}

/* A lone socket is simply read, which saves a system call on each message. */
static void
find_readable(struct tcp_cq *cq)
{
	struct epoll_event ready[READY_MAX];
	struct tcp_qp *qp;
	int count;

	if (cq->connected.count == 1) {
		qp = container_of(TAILQ_FIRST(&cq->connected.turns), struct tcp_qp,
				  responder.connected);
		tcp_rota_add(&cq->responders, &qp->responder.turn);
		return;
	}
	count = epoll_wait(cq->epoll_fd, ready, READY_MAX, 0);
	for (int i = 0; i < count; i++) {
		qp = ready[i].data.ptr;
		tcp_rota_add(&cq->responders, &qp->responder.turn);
	}
}

uint16_t
tcp_responders_poll(struct tcp_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;

	if (cq->connected.count > 0)
		find_readable(cq);
	for (unsigned int left = cq->responders.count; left > 0 && count < max; left--) {
		struct tcp_turn *turn = TAILQ_FIRST(&cq->responders.turns);

		count += serve(cq, container_of(turn, struct tcp_qp, responder.turn), wcs + count,
			       max - count);
	}
	return count;
}
