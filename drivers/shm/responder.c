/* SPDX-License-Identifier: BSD-3-Clause */

/* The receiving half of a QP: carrying out the peer's requests, which happens in the poll. */

#include "copy.h"
#include "shm.h"

/* Idle turns between two looks for garbage. */
#define AUDIT_TURNS 4096

/* What one link may have copied in a turn. */
#define TURN_BYTES (256 << 10)

enum outcome {
	OUTCOME_DONE,
	OUTCOME_COMPLETED, /* Done, and with a completion. */
	OUTCOME_LATER,	   /* The response ring is full. */
	OUTCOME_MALFORMED,
};

static void
qp_start_flushing(struct shm_qp *qp)
{
	if (qp->responder.flushing)
		return;
	qp->responder.flushing = true;
	TAILQ_INSERT_TAIL(&shm_cq_of(qp->qp.conf.recv_cq)->flushers, qp, responder.link);
}

static void
qp_stop_flushing(struct shm_qp *qp)
{
	if (qp->responder.flushing)
		TAILQ_REMOVE(&shm_cq_of(qp->qp.conf.recv_cq)->flushers, qp, responder.link);
	qp->responder.flushing = false;
}

uint16_t
shm_post_recv(struct weir_qp *base, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct shm_qp *qp = shm_qp_of(base);
	uint32_t room = base->conf.recv_depth - (qp->responder.posted - qp->responder.completed);

	if (unlikely(count > room)) {
		count = room;
		rte_errno = EAGAIN;
	}
	for (uint16_t i = 0; i < count; i++)
		qp->responder.recvs[qp->responder.posted++ & qp->responder.mask] = wrs[i];
	if (unlikely(qp->responder.failed))
		qp_start_flushing(qp);
	return count;
}

static __rte_cold enum outcome
qp_refuse(struct shm_qp *qp, enum weir_status status)
{
	qp->responder.stopped = true;
	shm_qp_fail(qp, status);
	shm_raise_alarm();
	return OUTCOME_DONE;
}

static inline const struct weir_recv_wr *
qp_next_recv(const struct shm_qp *qp)
{
	if (unlikely(qp->responder.completed == qp->responder.posted))
		return NULL;
	return &qp->responder.recvs[qp->responder.completed & qp->responder.mask];
}

static inline enum outcome
qp_complete_recv(struct shm_qp *qp, const struct weir_recv_wr *recv, struct shm_header header,
		 uint32_t length, struct weir_wc *wc)
{
	qp->responder.completed++;
	*wc = (struct weir_wc){
		.id = recv->id,
		.length = length,
		.imm = header.imm,
		.opcode = header.opcode == WEIR_OP_SEND ? WEIR_OP_RECV : WEIR_OP_RECV_WRITE,
		.flags = header.flags & SHM_RECORD_IMM ? WEIR_WR_IMM : 0,
	};
	return OUTCOME_COMPLETED;
}

static inline enum outcome
execute_send(struct shm_qp *qp, struct shm_header header, const uint8_t *payload,
	     struct weir_wc *wc)
{
	const struct weir_recv_wr *recv = qp_next_recv(qp);
	uint32_t offset = qp->responder.offset;
	uint64_t end = (uint64_t)offset + header.length;

	if (unlikely(recv == NULL))
		return qp_refuse(qp, WEIR_STATUS_RNR);
	if (unlikely(end > recv->sge.length))
		return qp_refuse(qp, WEIR_STATUS_LENGTH);
	if (likely(header.length > 0))
		shm_copy(RTE_PTR_ADD(recv->sge.addr, offset), payload, header.length);
	if (unlikely(header.flags & SHM_RECORD_MORE)) {
		qp->responder.offset = end;
		return OUTCOME_DONE;
	}
	qp->responder.offset = 0;
	return qp_complete_recv(qp, recv, header, end, wc);
}

static enum outcome
execute_write(struct shm_qp *qp, struct shm_header header, const struct shm_range *range,
	      const uint8_t *data, struct weir_wc *wc)
{
	const struct weir_recv_wr *recv = qp_next_recv(qp);
	uint32_t offset = qp->responder.offset;
	uint64_t end = (uint64_t)offset + header.length - sizeof(*range);
	bool more = header.flags & SHM_RECORD_MORE;

	if (more ? end >= range->length : end != range->length)
		return OUTCOME_MALFORMED;
	if (range->length > 0) {
		struct shm_key *key =
			shm_key_get(shm_dev_of(qp->qp.dev), range, WEIR_ACCESS_REMOTE_WRITE);

		if (key == NULL)
			return qp_refuse(qp, WEIR_STATUS_REMOTE_ACCESS);
		memcpy((uint8_t *)(uintptr_t)range->addr + offset, data, end - offset);
		shm_key_put(key);
	}
	qp->responder.offset = more ? end : 0;
	if (more || !(header.flags & SHM_RECORD_IMM))
		return OUTCOME_DONE;
	if (recv == NULL)
		return qp_refuse(qp, WEIR_STATUS_RNR);
	return qp_complete_recv(qp, recv, header, end, wc);
}

/* Answers with one record, and stays at the head of the link until it has sent the last. */
static enum outcome
execute_read(struct shm_qp *qp, struct shm_link *link, const struct shm_range *range)
{
	struct shm_writer *writer = &link->responder.responses;
	uint32_t offset = qp->responder.offset;
	struct shm_header header = {.qpn = qp->peer_qpn, .opcode = WEIR_OP_READ};
	struct shm_record *record;

	if (offset > range->length)
		return OUTCOME_MALFORMED;
	header.length = RTE_MIN(range->length - offset, (uint32_t)SHM_PAYLOAD_MAX);
	record = shm_writer_reserve(writer, header.length);
	if (record == NULL)
		return shm_writer_is_corrupt(writer) ? OUTCOME_MALFORMED : OUTCOME_LATER;
	if (range->length > 0) {
		struct shm_key *key =
			shm_key_get(shm_dev_of(qp->qp.dev), range, WEIR_ACCESS_REMOTE_READ);

		if (key == NULL)
			return qp_refuse(qp, WEIR_STATUS_REMOTE_ACCESS);
		memcpy(record->payload, (uint8_t *)(uintptr_t)range->addr + offset, header.length);
		shm_key_put(key);
	}
	if (offset + header.length < range->length)
		header.flags = SHM_RECORD_MORE;
	qp->responder.offset = header.flags != 0 ? offset + header.length : 0;
	shm_writer_commit(writer, record, header);
	return header.flags != 0 ? OUTCOME_LATER : OUTCOME_DONE;
}

static __rte_noinline enum outcome
execute_one_sided(struct shm_qp *qp, struct shm_link *link, struct shm_header header,
		  const uint8_t *payload, struct weir_wc *wc)
{
	struct shm_range range;

	if (header.length < sizeof(range))
		return OUTCOME_MALFORMED;
	range = shm_read_once(struct shm_range, payload);
	if (header.opcode == WEIR_OP_WRITE)
		return execute_write(qp, header, &range, payload + sizeof(range), wc);
	return execute_read(qp, link, &range);
}

static inline enum outcome
execute(struct shm_link *link, struct shm_header header, const uint8_t *payload, struct weir_wc *wc)
{
	struct shm_qp *qp = shm_cq_find_qp(link->recv_cq, link, header.qpn);

	if (unlikely(header.length > SHM_PAYLOAD_MAX || header.opcode > WEIR_OP_READ))
		return OUTCOME_MALFORMED;
	/* A QP that has gone leaves its last requests behind. */
	if (unlikely(qp == NULL || qp->responder.stopped))
		return OUTCOME_DONE;
	if (likely(header.opcode == WEIR_OP_SEND))
		return execute_send(qp, header, payload, wc);
	return execute_one_sided(qp, link, header, payload, wc);
}

/* "record" is the link's next. */
static inline uint16_t
link_respond(struct shm_link *link, const struct shm_record *record, struct weir_wc *wcs,
	     uint16_t max)
{
	struct shm_reader *reader = &link->responder.requests;
	uint64_t end = reader->position + TURN_BYTES;
	uint16_t count = 0;

	if (unlikely(shm_link_is_broken(link)))
		return 0;
	do {
		struct shm_header header = shm_read_once(struct shm_header, &record->header);
		enum outcome outcome = execute(link, header, record->payload, &wcs[count]);

		if (unlikely(outcome == OUTCOME_MALFORMED))
			shm_link_break(link);
		if (unlikely(outcome >= OUTCOME_LATER))
			break;
		count += outcome == OUTCOME_COMPLETED;
		shm_reader_advance(reader, header.length);
	} while (count < max && reader->position < end &&
		 (record = shm_reader_peek(reader)) != NULL);
	shm_reader_publish(reader);
	return count;
}

static bool
qp_has_drained(const struct shm_qp *qp)
{
	const struct shm_link *link = shm_qp_link(qp);

	return qp->responder.stopped || link == NULL || !link->responder.attached ||
	       shm_link_is_broken(link) ||
	       link->responder.requests.position >= qp->responder.flush_at ||
	       shm_reader_peek(&link->responder.requests) == NULL;
}

static __rte_noinline uint16_t
cq_flush(struct shm_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	const struct weir_recv_wr *recv;
	struct shm_qp *next;
	uint16_t count = 0;

	for (struct shm_qp *qp = TAILQ_FIRST(&cq->flushers); qp != NULL && count < max; qp = next) {
		next = TAILQ_NEXT(qp, responder.link);
		if (!qp_has_drained(qp))
			continue;
		qp->responder.stopped = true;
		for (; count < max && (recv = qp_next_recv(qp)) != NULL; qp->responder.completed++)
			wcs[count++] =
				(struct weir_wc){.id = recv->id, .status = WEIR_STATUS_FLUSHED};
		if (qp_next_recv(qp) == NULL)
			qp_stop_flushing(qp);
	}
	return count;
}

static __rte_noinline void
cq_audit(struct shm_cq *cq)
{
	struct shm_link *link;

	TAILQ_FOREACH(link, &cq->responders, responder.link)
		if (shm_reader_is_corrupt(&link->responder.requests))
			shm_link_break(link);
}

uint16_t
shm_cq_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct shm_cq *cq = shm_cq_of(base);
	struct shm_link *link;
	uint16_t count = 0;

	if (unlikely(!weir_mailbox_is_empty(&cq->mailbox)))
		weir_mailbox_read(&cq->mailbox);
	if (cq->nb_senders != 0 || unlikely(!TAILQ_EMPTY(&cq->readers)))
		count = shm_requester_poll(cq, wcs, max);
	if (unlikely(!TAILQ_EMPTY(&cq->flushers)))
		count += cq_flush(cq, wcs + count, max - count);
	if (unlikely(++cq->turns % AUDIT_TURNS == 0))
		cq_audit(cq);

	TAILQ_FOREACH(link, &cq->responders, responder.link) {
		const struct shm_record *record = shm_reader_peek(&link->responder.requests);

		if (record == NULL)
			shm_reader_warm(&link->responder.requests);
		if (record == NULL || count == max)
			continue;
		count += link_respond(link, record, wcs + count, max - count);
		if (count == max) {
			/* The links that had no turn come first in the next. */
			TAILQ_REMOVE(&cq->responders, link, responder.link);
			TAILQ_INSERT_TAIL(&cq->responders, link, responder.link);
			break;
		}
	}
	return count;
}

void
shm_responder_fail(struct shm_qp *qp)
{
	const struct shm_link *link = shm_qp_link(qp);

	if (qp->responder.gone)
		return;
	qp->responder.failed = true;
	if (link != NULL && link->responder.attached)
		qp->responder.flush_at = shm_reader_end(&link->responder.requests);
	qp_start_flushing(qp);
}

void
shm_responder_forget(struct shm_qp *qp)
{
	qp->responder.gone = true;
	qp_stop_flushing(qp);
}
