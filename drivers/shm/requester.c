/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sending half of a QP, once its requests are issued. One whose bytes went into the ring is
 * done by then. A READ, and a request that refers to lent memory, wait for a response.
 */

#include "shm.h"

static void
qp_deactivate(struct shm_qp *qp)
{
	struct shm_cq *cq = shm_cq_of(qp->qp.conf.send_cq);

	qp->requester.active = false;
	TAILQ_REMOVE(&cq->senders, qp, requester.link);
}

static void
qp_return_deferred(struct shm_qp *qp)
{
	struct soft_sq *sq = &qp->requester.sq;

	if (likely(sq->deferred == NULL))
		return;
	shm_spares_put(&shm_cq_of(qp->qp.conf.send_cq)->spares, sq->deferred,
		       soft_sq_deferred_bytes(sq));
	sq->deferred = NULL;
}

/* Takes no more responses, and flushes what is not done. */
static void
qp_give_up(struct shm_qp *qp)
{
	struct soft_sq *sq = &qp->requester.sq;
	bool lost = false;

	if (sq->failed)
		return;
	/* The peer stops at a reference whose lease has ended, so what follows has not arrived. */
	for (uint32_t index = sq->scanned; index != sq->issued; index++) {
		struct soft_send *send = soft_send_at(sq, index);

		lost |= send->opcode != WEIR_OP_READ && !send->done;
		send->done &= !lost;
	}
	sq->failed = true;
}

/* The send that a response answers, or NULL. Leaves its index in "read_index". */
static struct soft_send *
qp_match_response(struct shm_qp *qp)
{
	const struct soft_sq *sq = &qp->requester.sq;
	uint32_t *index = &qp->requester.read_index;

	if (*index - sq->scanned > sq->issued - sq->scanned)
		*index = sq->scanned;
	for (; *index != sq->issued; ++*index) {
		struct soft_send *send = soft_send_at(sq, *index);

		if (!send->done && shm_send_may_ask(send))
			return send;
		send->done = true;
	}
	return NULL;
}

/* Stores the next bytes of the first unanswered READ. Returns false if they do not fit it. */
static bool
read_place(struct shm_qp *qp, const uint8_t *from, uint32_t length, bool more)
{
	const struct soft_deferred *read =
		soft_deferred_at(&qp->requester.sq, qp->requester.read_index);
	uint32_t offset = qp->requester.read_offset;

	if (!soft_piece_fits(&read->range, offset, length, more))
		return false;
	soft_scatter(read->sges, offset, from, length);
	qp->requester.read_offset = more ? offset + length : 0;
	qp->qp.conf.send_cq->moved_bytes |= length > 0;
	return true;
}

/* The same, from the peer's memory. If its key was revoked meanwhile, the QP fails. */
static bool
read_fetch(struct shm_qp *qp, const uint8_t *payload, uint32_t room, bool more)
{
	const struct shm_loans *loans = &shm_qp_link(qp)->loans;
	struct shm_reference reference;
	const uint8_t *from;

	if (!shm_reference_read(&reference, payload, room))
		return false;
	from = shm_reference_find(loans, &reference);
	if (from != NULL && shm_lease_holds(loans, reference.lease)) {
		if (!read_place(qp, from, reference.length, more))
			return false;
		if (shm_lease_holds(loans, reference.lease))
			return true;
	}
	qp_give_up(qp);
	shm_qp_fail(qp, WEIR_STATUS_REMOTE_ACCESS);
	hub_raise_alarm(&shm_hub);
	return true;
}

/* Returns false if the response answers no request, or does not fit it. */
static bool
response_take(struct shm_qp *qp, struct ring_header header, const uint8_t *payload)
{
	struct soft_send *send = qp_match_response(qp);
	bool more = header.flags & SHM_RECORD_MORE;
	bool fits;

	if (send == NULL || send->opcode != header.opcode)
		return false;
	if (send->opcode != WEIR_OP_READ)
		fits = header.length == 0 && !more;
	else if (header.flags & SHM_RECORD_LENT)
		fits = read_fetch(qp, payload, header.length, more);
	else
		fits = read_place(qp, payload, header.length, more);
	send->done = fits && !more && !qp->requester.sq.failed;
	if (send->done)
		shm_qp_activate(qp);
	return fits;
}

/* It never waits for anything, so a responder that waits for room always gets it. */
static void
link_take_responses(struct shm_link *link)
{
	struct ring_reader *reader = &link->requester.responses;
	uint64_t end = reader->position + reader->mask;
	const struct ring_record *record;

	while (reader->position <= end && !shm_link_is_broken(link) &&
	       (record = ring_reader_peek(reader)) != NULL) {
		struct ring_header header = ring_read_once(struct ring_header, &record->header);
		struct shm_qp *qp = shm_cq_find_qp(link->send_cq, link, header.qpn);

		if (header.length > RING_PAYLOAD_MAX ||
		    (qp != NULL && !qp->requester.sq.failed &&
		     !response_take(qp, header, record->payload))) {
			shm_link_break(link);
			return;
		}
		ring_reader_advance(reader, header.length);
		ring_reader_publish(reader);
	}
}

uint16_t
shm_requester_poll(struct shm_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	struct shm_link *link;
	struct shm_qp *qp;
	uint16_t count = 0;

	TAILQ_FOREACH(link, &cq->readers, requester.link)
		link_take_responses(link);
	if (unlikely(!TAILQ_EMPTY(&cq->jammed)))
		shm_cq_issue(cq);
	while (count < max && (qp = TAILQ_FIRST(&cq->senders)) != NULL) {
		struct soft_sq *sq = &qp->requester.sq;

		count += soft_sq_complete(sq, wcs + count, max - count);
		/* Left behind for a lap of the counts, it would pass for a send in flight. */
		if ((int32_t)(sq->scanned - qp->requester.read_index) > 0)
			qp->requester.read_index = sq->scanned;
		qp_deactivate(qp);
		if (sq->scanned == sq->posted)
			qp_return_deferred(qp);
		else if (count == max)
			shm_qp_activate(qp);
	}
	return count;
}

void
shm_requester_fail(struct shm_qp *qp)
{
	struct shm_link *link = shm_qp_link(qp);

	if (qp->requester.gone)
		return;
	/* Requests that were answered before the fault still succeed. */
	if (link != NULL && link->requester.reading)
		link_take_responses(link);
	qp_give_up(qp);
	shm_qp_set_backlogged(qp, false);
	shm_qp_activate(qp);
}

void
shm_requester_forget(struct shm_qp *qp)
{
	qp->requester.gone = true;
	shm_qp_set_backlogged(qp, false);
	qp_return_deferred(qp);
	if (qp->requester.active)
		qp_deactivate(qp);
}
