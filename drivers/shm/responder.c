/* SPDX-License-Identifier: BSD-3-Clause */

/* The receiving half of a QP: carrying out the peer's requests, which happens in the poll. */

#include <rte_prefetch.h>

#include "shm.h"

/* Idle turns between two looks for garbage. */
#define AUDIT_TURNS 4096

/* What one link may have copied in a turn. */
#define TURN_BYTES (256 << 10)

#define REFERENCES_AHEAD UINT64_C(2)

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

	count = soft_rq_post(&qp->responder.rq, &base->conf, wrs, count);
	if (unlikely(qp->responder.failed))
		qp_start_flushing(qp);
	return count;
}

static __rte_cold enum outcome
qp_refuse(struct shm_qp *qp, enum weir_status status)
{
	qp->responder.stopped = true;
	shm_qp_fail(qp, status);
	hub_raise_alarm(&shm_hub);
	return OUTCOME_DONE;
}

/* "length" bytes of a SEND or a WRITE are in place. */
static __rte_always_inline enum outcome
qp_placed(struct shm_qp *qp, enum weir_opcode opcode, struct ring_header header, uint32_t length,
	  struct weir_wc *wc)
{
	int completions;

	qp->responder.rq.offset += length;
	if (unlikely(header.flags & SHM_RECORD_MORE))
		return OUTCOME_DONE;
	completions = soft_rq_finish(&qp->responder.rq, opcode, header.flags & SHM_RECORD_IMM,
				     header.imm, wc);
	if (completions < 0)
		return qp_refuse(qp, WEIR_STATUS_RNR);
	return completions > 0 ? OUTCOME_COMPLETED : OUTCOME_DONE;
}

static inline enum outcome
execute_plain_send(struct shm_qp *qp, struct ring_header header, const uint8_t *payload,
		   struct weir_wc *wc)
{
	uint8_t *to;
	enum weir_status status = soft_place_send(&qp->responder.rq, header.length, &to);

	if (unlikely(status != WEIR_STATUS_OK))
		return qp_refuse(qp, status);
	if (likely(header.length > 0))
		weir_copy(to, payload, header.length);
	return qp_placed(qp, WEIR_OP_SEND, header, header.length, wc);
}

/* The peer flushes this request and all that follow it, and is going to tell us why. */
static __rte_cold enum outcome
qp_abandon(struct shm_qp *qp)
{
	qp->responder.stopped = true;
	return OUTCOME_DONE;
}

static enum outcome
responses_are_full(const struct shm_link *link)
{
	return ring_writer_is_corrupt(&link->responder.responses) ? OUTCOME_MALFORMED
								  : OUTCOME_LATER;
}

/* A piece of a SEND or a WRITE. */
struct piece {
	const uint8_t *from; /* NULL if it went through the window. */
	uint32_t length;
	const struct shm_lease *lease; /* NULL unless it is in the peer's own memory. */
};

/* "range" is NULL for a SEND. */
static __rte_always_inline enum outcome
piece_place(struct shm_qp *qp, struct shm_link *link, struct ring_header header,
	    const struct soft_range *range, struct piece piece, struct weir_wc *wc)
{
	struct ring_record *ack = NULL;
	struct soft_hold to = {0};
	enum weir_status status;

	if (header.flags & SHM_RECORD_ACK) {
		ack = ring_writer_reserve(&link->responder.responses, 0);
		if (ack == NULL)
			return responses_are_full(link);
	}
	if (range == NULL)
		status = soft_place_send(&qp->responder.rq, piece.length, &to.addr);
	else
		status = soft_place_write(&qp->responder.rq, qp->qp.dev, range, piece.length,
					  header.flags & SHM_RECORD_MORE, &to);
	if (status == WEIR_STATUS_PROTOCOL)
		return OUTCOME_MALFORMED;
	if (status != WEIR_STATUS_OK)
		return qp_refuse(qp, status);
	if (piece.length > 0 && piece.from != NULL)
		weir_copy(to.addr, piece.from, piece.length);
	soft_release(&to);
	link->recv_cq->cq.moved_bytes |= range != NULL && piece.length > 0;
	if (piece.lease != NULL && !shm_lease_holds(&link->loans, *piece.lease))
		return qp_abandon(qp);
	if (ack != NULL)
		ring_writer_commit(
			&link->responder.responses, ack,
			(struct ring_header){.qpn = qp->peer_qpn, .opcode = header.opcode});
	return qp_placed(qp, header.opcode, header, piece.length, wc);
}

/* Any SEND or WRITE. "piece" is what its record holds after the range. */
static __rte_always_inline enum outcome
execute_piece(struct shm_qp *qp, struct shm_link *link, struct ring_header header,
	      const struct soft_range *range, struct piece piece, struct weir_wc *wc)
{
	struct shm_reference reference;

	/* It has not completed, and waiting for room to answer it could hold up our flush. */
	if (qp->responder.failed && (header.flags & (SHM_RECORD_LENT | SHM_RECORD_ACK)))
		return qp_abandon(qp);
	if (header.flags & SHM_RECORD_LENT) {
		if (!shm_reference_read(&reference, piece.from, piece.length))
			return OUTCOME_MALFORMED;
		piece = (struct piece){shm_reference_find(&link->loans, &reference),
				       reference.length, &reference.lease};
		if (!shm_lease_holds(&link->loans, reference.lease))
			return qp_abandon(qp);
		if (piece.from == NULL)
			return OUTCOME_MALFORMED;
	} else if (range != NULL && (header.flags & SHM_RECORD_PLACED)) {
		piece = (struct piece){NULL, range->length, NULL};
	}
	return piece_place(qp, link, header, range, piece, wc);
}

/* Whether the peer can copy the held bytes by itself, and how. */
static bool
read_reference(const struct shm_qp *qp, struct shm_link *link, uint32_t rkey, const uint8_t *from,
	       uint32_t length, struct shm_reference *reference)
{
	const struct shm_export *export = &shm_dev_of(qp->qp.dev)->exports[SHM_KEY_LEASE(rkey)];
	uint32_t file_key;

	if (length < SHM_LENT_READ_MIN)
		return false;
	file_key = __atomic_load_n(&export->file_key, __ATOMIC_ACQUIRE);
	if (!shm_loans_try(&link->loans, file_key))
		return false;
	*reference = (struct shm_reference){
		.file_key = file_key,
		.length = RTE_MIN(length, SHM_REFERENCE_MAX),
		.offset = from - export->file_base,
		.lease = shm_lease_current(&link->loans, SHM_KEY_LEASE(rkey)),
	};
	return true;
}

/* Writes the next record of a READ's response, from held memory. False if the ring is full. */
static bool
read_answer(struct shm_qp *qp, struct shm_link *link, const struct soft_range *range,
	    const uint8_t *from)
{
	uint32_t left = range->length - qp->responder.rq.offset;
	struct shm_reference reference;
	bool lent = read_reference(qp, link, range->rkey, from, left, &reference);
	uint32_t run = lent ? reference.length : RTE_MIN(left, (uint32_t)RING_PAYLOAD_MAX);
	struct ring_header header = {
		.qpn = qp->peer_qpn,
		.length = lent ? shm_reference_room(run) : run,
		.opcode = WEIR_OP_READ,
		.flags = (lent ? SHM_RECORD_LENT : 0) | (run < left ? SHM_RECORD_MORE : 0),
	};
	struct ring_record *record = ring_writer_reserve(&link->responder.responses, header.length);

	if (record == NULL)
		return false;
	if (lent)
		memcpy(record->payload, &reference, sizeof(reference));
	else if (run > 0)
		memcpy(record->payload, from, run);
	ring_writer_commit(&link->responder.responses, record, header);
	qp->responder.rq.offset = run < left ? qp->responder.rq.offset + run : 0;
	link->recv_cq->cq.moved_bytes |= run > 0;
	return true;
}

/* Answers with one record, and stays at the head of the link until it has sent the last. */
static enum outcome
execute_read(struct shm_qp *qp, struct shm_link *link, const struct soft_range *range)
{
	struct soft_hold from;
	bool answered;

	/* The peer flushes this READ, and waiting for it to make room could hold up our flush. */
	if (qp->responder.failed) {
		qp->responder.rq.offset = 0;
		return OUTCOME_DONE;
	}
	if (qp->responder.rq.offset > range->length)
		return OUTCOME_MALFORMED;
	if (!soft_hold(qp->qp.dev, range, qp->responder.rq.offset, WEIR_ACCESS_REMOTE_READ, &from))
		return qp_refuse(qp, WEIR_STATUS_REMOTE_ACCESS);
	answered = read_answer(qp, link, range, from.addr);
	soft_release(&from);
	if (!answered)
		return responses_are_full(link);
	return qp->responder.rq.offset != 0 ? OUTCOME_LATER : OUTCOME_DONE;
}

static __rte_noinline enum outcome
execute_any(struct shm_qp *qp, struct shm_link *link, struct ring_header header,
	    const uint8_t *payload, struct weir_wc *wc)
{
	struct soft_range range;

	if (header.opcode == WEIR_OP_SEND)
		return execute_piece(qp, link, header, NULL,
				     (struct piece){payload, header.length, NULL}, wc);
	if (header.length < sizeof(range))
		return OUTCOME_MALFORMED;
	range = ring_read_once(struct soft_range, payload);
	if (header.opcode == WEIR_OP_WRITE)
		return execute_piece(qp, link, header, &range,
				     (struct piece){payload + sizeof(range),
						    header.length - sizeof(range), NULL},
				     wc);
	return execute_read(qp, link, &range);
}

static inline enum outcome
execute(struct shm_link *link, struct ring_header header, const uint8_t *payload,
	struct weir_wc *wc)
{
	struct shm_qp *qp = shm_cq_find_qp(link->recv_cq, link, header.qpn);

	if (unlikely(header.length > RING_PAYLOAD_MAX || header.opcode > WEIR_OP_READ))
		return OUTCOME_MALFORMED;
	/* A QP that has gone leaves its last requests behind. */
	if (unlikely(qp == NULL || qp->responder.stopped))
		return OUTCOME_DONE;
	if (likely(header.opcode == WEIR_OP_SEND &&
		   !(header.flags & (SHM_RECORD_LENT | SHM_RECORD_ACK))))
		return execute_plain_send(qp, header, payload, wc);
	return execute_any(qp, link, header, payload, wc);
}

/*
 * Where many QPs take turns on a link, a record finds its receive out of the cache. So that is
 * fetched while the record before it is copied.
 */
static __rte_noinline void
link_look_ahead(const struct shm_link *link, struct ring_header current)
{
	struct ring_reader reader = link->responder.requests;
	const struct ring_record *record;
	struct ring_header next;
	const struct shm_qp *qp;
	uint8_t *to;

	ring_reader_advance(&reader, current.length);
	record = ring_reader_peek(&reader);
	if (record == NULL)
		return;
	next = ring_read_once(struct ring_header, &record->header);
	qp = next.qpn == current.qpn ? NULL : shm_cq_find_qp(link->recv_cq, link, next.qpn);
	if (qp == NULL || soft_place_send(&qp->responder.rq, next.length, &to) != WEIR_STATUS_OK)
		return;
	for (uint32_t at = 0; at < next.length; at += RING_LINE)
		rte_prefetch1(to + at);
}

/*
 * References lie too far apart for the hardware to foresee, and each costs two waits for the
 * other CPU: for the record, and for the start of its bytes. More of one size are likely.
 */
static __rte_noinline void
link_fetch_references(const struct shm_link *link, uint32_t room)
{
	struct ring_reader reader = link->responder.requests;
	const struct ring_record *record;
	struct shm_reference reference;

	reader.position += REFERENCES_AHEAD * ring_record_size(room);
	record = ring_reader_peek(&reader);
	if (record != NULL && shm_reference_read(&reference, record->payload, room))
		rte_prefetch0(shm_reference_find(&link->loans, &reference));
	reader.position += REFERENCES_AHEAD * ring_record_size(room);
	rte_prefetch0(ring_reader_next(&reader));
}

/* "record" is the link's next. */
static __rte_noinline uint16_t
link_respond(struct shm_link *link, const struct ring_record *record, struct weir_wc *wcs,
	     uint16_t max)
{
	struct ring_reader *reader = &link->responder.requests;
	uint64_t end = reader->position + TURN_BYTES;
	uint32_t previous = 0;
	uint16_t count = 0;

	if (unlikely(shm_link_is_broken(link)))
		return 0;
	do {
		struct ring_header header = ring_read_once(struct ring_header, &record->header);
		enum outcome outcome;

		if (unlikely(count > 0 && header.qpn != previous))
			link_look_ahead(link, header);
		if (unlikely(header.flags & SHM_RECORD_LENT) && header.opcode == WEIR_OP_SEND)
			link_fetch_references(link, header.length);
		previous = header.qpn;
		outcome = execute(link, header, record->payload, &wcs[count]);
		if (unlikely(outcome == OUTCOME_MALFORMED))
			shm_link_break(link);
		if (unlikely(outcome >= OUTCOME_LATER))
			break;
		count += outcome == OUTCOME_COMPLETED;
		ring_reader_advance(reader, header.length);
	} while (count < max && reader->position < end &&
		 (record = ring_reader_peek(reader)) != NULL);
	ring_reader_publish(reader);
	return count;
}

static bool
qp_has_drained(const struct shm_qp *qp)
{
	const struct shm_link *link = shm_qp_link(qp);

	return qp->responder.stopped || link == NULL || !link->responder.attached ||
	       shm_link_is_broken(link) ||
	       link->responder.requests.position >= qp->responder.flush_at ||
	       ring_reader_peek(&link->responder.requests) == NULL;
}

static __rte_noinline uint16_t
cq_flush(struct shm_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	struct shm_qp *next;
	uint16_t count = 0;

	for (struct shm_qp *qp = TAILQ_FIRST(&cq->flushers); qp != NULL && count < max; qp = next) {
		next = TAILQ_NEXT(qp, responder.link);
		if (!qp_has_drained(qp))
			continue;
		qp->responder.stopped = true;
		count += soft_rq_flush(&qp->responder.rq, wcs + count, max - count);
		if (soft_rq_is_empty(&qp->responder.rq))
			qp_stop_flushing(qp);
	}
	return count;
}

static __rte_noinline void
cq_audit(struct shm_cq *cq)
{
	struct shm_link *link;

	TAILQ_FOREACH(link, &cq->responders, responder.link)
		if (ring_reader_is_corrupt(&link->responder.requests))
			shm_link_break(link);
	shm_spares_age(&cq->spares);
}

uint16_t
shm_cq_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct shm_cq *cq = shm_cq_of(base);
	struct shm_link *link;
	uint16_t count = 0;

	if (unlikely(!weir_mailbox_is_empty(&cq->mailbox)))
		weir_mailbox_read(&cq->mailbox);
	if (!TAILQ_EMPTY(&cq->senders) ||
	    unlikely(!TAILQ_EMPTY(&cq->jammed) || !TAILQ_EMPTY(&cq->readers)))
		count = shm_requester_poll(cq, wcs, soft_send_share(max));
	if (unlikely(!TAILQ_EMPTY(&cq->flushers)))
		count += cq_flush(cq, wcs + count, max - count);
	if (unlikely(++cq->turns % AUDIT_TURNS == 0))
		cq_audit(cq);

	TAILQ_FOREACH(link, &cq->responders, responder.link) {
		const struct ring_record *record = ring_reader_peek(&link->responder.requests);

		if (record == NULL)
			ring_reader_warm(&link->responder.requests);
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
		qp->responder.flush_at = ring_reader_end(&link->responder.requests);
	qp_start_flushing(qp);
}

void
shm_responder_forget(struct shm_qp *qp)
{
	qp->responder.gone = true;
	qp_stop_flushing(qp);
}
