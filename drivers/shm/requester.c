/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sending half of a QP. A send is copied into the link when it is posted, or
 * later if the ring is full, and completes once it has been copied. A READ, and a
 * WRITE that refers to lent memory (loan.h), complete with their response.
 */

#include "shm.h"

/* What one QP may copy in a turn before the next QP of the link gets its own. */
#define TURN_BYTES (128 << 10)

/* A shorter WRITE crosses with its record, which saves the reader a second wait for the cache. */
#define WINDOW_WRITE_MIN 1024

static inline void
qp_activate(struct shm_qp *qp)
{
	struct shm_cq *cq = shm_cq_of(qp->qp.conf.send_cq);

	if (qp->requester.active)
		return;
	qp->requester.active = true;
	TAILQ_INSERT_TAIL(&cq->senders, qp, requester.link);
}

static void
qp_deactivate(struct shm_qp *qp)
{
	struct shm_cq *cq = shm_cq_of(qp->qp.conf.send_cq);

	qp->requester.active = false;
	TAILQ_REMOVE(&cq->senders, qp, requester.link);
}

static inline bool
link_is_jammed(const struct shm_link *link)
{
	return !TAILQ_EMPTY(&link->requester.backlog);
}

static void
qp_set_backlogged(struct shm_qp *qp, bool backlogged)
{
	struct shm_link *link = shm_qp_link(qp);

	if (qp->requester.backlogged == backlogged)
		return;
	qp->requester.backlogged = backlogged;
	if (!link_is_jammed(link))
		TAILQ_INSERT_TAIL(&link->send_cq->jammed, link, requester.jammed_link);
	if (backlogged)
		TAILQ_INSERT_TAIL(&link->requester.backlog, qp, requester.backlog_link);
	else
		TAILQ_REMOVE(&link->requester.backlog, qp, requester.backlog_link);
	if (!link_is_jammed(link))
		TAILQ_REMOVE(&link->send_cq->jammed, link, requester.jammed_link);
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

static inline struct ring_header
request_header(const struct shm_qp *qp, uint8_t opcode, uint8_t flags, uint32_t imm,
	       uint32_t length)
{
	return (struct ring_header){
		.qpn = qp->peer_qpn,
		.length = length,
		.imm = imm,
		.opcode = opcode,
		.flags = flags & WEIR_WR_IMM ? SHM_RECORD_IMM : 0,
	};
}

/* Writes a request that fits in one record, if the ring has room. A SEND has no range. */
static __rte_always_inline bool
record_write(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr,
	     uint32_t length, enum weir_opcode opcode)
{
	uint32_t prefix = opcode == WEIR_OP_SEND ? 0 : sizeof(struct soft_range);
	struct ring_record *record;
	uint8_t *to;

	if (unlikely(length > RING_PAYLOAD_MAX - prefix))
		return false;
	record = ring_writer_reserve(&link->requester.requests, prefix + length);
	if (unlikely(record == NULL))
		return false;
	to = record->payload + prefix;
	for (uint16_t i = 0; i < wr->nb_sges; to += wr->sges[i++].length)
		weir_copy(to, wr->sges[i].addr, wr->sges[i].length);
	memcpy(record->payload, &(struct soft_range){wr->remote_addr, wr->rkey, length}, prefix);
	ring_writer_commit(&link->requester.requests, record,
			   request_header(qp, opcode, wr->flags, wr->imm, prefix + length));
	return true;
}

/* Where a WRITE that is worth the short cut belongs in the window, or NULL. */
static inline uint8_t *
window_find(const struct shm_window *window, const struct weir_send_wr *wr, uint32_t length)
{
	uint64_t offset = wr->remote_addr - window->addr;

	if (length < WINDOW_WRITE_MIN || wr->rkey != window->rkey || offset > window->file.size ||
	    length > window->file.size - offset)
		return NULL;
	return window->file.base + offset;
}

/* The file that the peer can copy these bytes of a WRITE from, or NULL. */
static inline const struct weir_mr *
lent_file(const struct shm_qp *qp, struct shm_link *link, const struct weir_sge *sge)
{
	const struct weir_mr *file = &shm_dev_of(qp->qp.dev)->files[SHM_FILE_SLOT(sge->lkey)].mr;

	if (sge->length < SHM_LENT_WRITE_MIN || qp->lease.index == 0 ||
	    !shm_loans_try(&link->loans, sge->lkey))
		return NULL;
	return shm_file_covers(file, sge->addr, sge->length) ? file : NULL;
}

static inline bool
write_is_lent(const struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr)
{
	if (wr->flags & (WEIR_WR_INLINE | WEIR_WR_COPY))
		return false;
	for (uint16_t i = 0; i < wr->nb_sges; i++)
		if (lent_file(qp, link, &wr->sges[i]) != NULL)
			return true;
	return false;
}

static __rte_noinline bool
write_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr, uint32_t length)
{
	struct soft_range range = {wr->remote_addr, wr->rkey, length};
	struct ring_header header =
		request_header(qp, WEIR_OP_WRITE, wr->flags, wr->imm, sizeof(range));
	uint8_t *to = window_find(&qp->requester.window, wr, length);
	struct ring_record *record;

	if (to == NULL)
		return !write_is_lent(qp, link, wr) &&
		       record_write(qp, link, wr, length, WEIR_OP_WRITE);
	record = ring_writer_reserve(&link->requester.requests, sizeof(range));
	if (unlikely(record == NULL))
		return false;
	soft_gather(to, wr->sges, 0, length, weir_copy);
	memcpy(record->payload, &range, sizeof(range));
	header.flags |= SHM_RECORD_PLACED;
	ring_writer_commit(&link->requester.requests, record, header);
	return true;
}

/* The common case: a SEND or a WRITE with nothing ahead of it. */
static inline bool
send_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr, uint32_t length)
{
	if (unlikely(link_is_jammed(link)))
		return false;
	if (likely(wr->opcode == WEIR_OP_SEND))
		return record_write(qp, link, wr, length, WEIR_OP_SEND);
	return wr->opcode == WEIR_OP_WRITE && write_now(qp, link, wr, length);
}

/* Returns false, with rte_errno, for a request that cannot wait. */
static __rte_noinline bool
send_defer(struct shm_qp *qp, const struct weir_send_wr *wr, uint32_t length)
{
	struct soft_sq *sq = &qp->requester.sq;

	if (wr->flags & WEIR_WR_COPY) {
		rte_errno = length > SHM_COPY_MAX || wr->opcode == WEIR_OP_READ ? EINVAL : EAGAIN;
		return false;
	}
	if (sq->deferred == NULL)
		sq->deferred = shm_spares_get(&shm_cq_of(qp->qp.conf.send_cq)->spares,
					      soft_sq_deferred_bytes(sq));
	if (sq->deferred == NULL) {
		rte_errno = EAGAIN;
		return false;
	}
	soft_sq_defer(sq, wr, length);
	qp_set_backlogged(qp, true);
	return true;
}

uint16_t
shm_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct shm_qp *qp = shm_qp_of(base);
	struct shm_link *link = shm_qp_link(qp);
	bool failed = __atomic_load_n(&qp->fault, __ATOMIC_RELAXED) != 0;

	for (uint16_t i = 0; i < count; i++) {
		const struct weir_send_wr *wr = &wrs[i];
		int64_t length =
			soft_sq_admit(&qp->requester.sq, &base->conf, wr, link != NULL || failed);
		bool done = false;

		if (unlikely(length < 0))
			return i;
		if (likely(!failed)) {
			done = send_now(qp, link, wr, length);
			if (unlikely(!done) && !send_defer(qp, wr, length))
				return i;
		}
		soft_sq_push(&qp->requester.sq, wr, done);
		if (done ? wr->flags & WEIR_WR_SIGNAL : failed)
			qp_activate(qp);
	}
	return count;
}

static void
link_start_reading(struct shm_link *link)
{
	if (link->requester.reading)
		return;
	link->requester.reading = true;
	TAILQ_INSERT_TAIL(&link->send_cq->readers, link, requester.link);
}

/* Whether the peer can copy the next bytes of the first deferred send by itself, and how. */
static bool
send_next_reference(const struct shm_qp *qp, struct shm_link *link, struct shm_reference *reference)
{
	const struct soft_sq *sq = &qp->requester.sq;
	const struct soft_deferred *deferred = soft_deferred_at(sq, sq->issued);
	const struct weir_sge *sge = deferred->sges;
	uint32_t offset = sq->issue_offset;
	const struct weir_mr *file;

	if (soft_send_at(sq, sq->issued)->opcode != WEIR_OP_WRITE || deferred->range.length == 0)
		return false;
	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	file = lent_file(qp, link, sge);
	if (file == NULL)
		return false;
	*reference = (struct shm_reference){
		.file_key = sge->lkey,
		.length = RTE_MIN(sge->length - offset, SHM_REFERENCE_MAX),
		.offset = RTE_PTR_DIFF(sge->addr, file->addr) + offset,
		.lease = qp->lease,
	};
	return true;
}

/* Notes that the send's last record is going out, and returns that record's flags. */
static uint8_t
send_finish_issue(struct shm_qp *qp, struct shm_link *link, struct soft_send *send)
{
	uint8_t flags = qp->requester.lending ? SHM_RECORD_ACK : 0;

	send->done = send->opcode != WEIR_OP_READ && !qp->requester.lending;
	if (!send->done)
		link_start_reading(link);
	qp->requester.lending = false;
	return flags;
}

/* A READ is padded as a reference is, so that the ring bounds the work that a SEND waits for. */
static uint32_t
read_room(uint32_t length)
{
	return RTE_MIN(length, SHM_REFERENCE_MAX) / SHM_REFERENCE_WEIGHT;
}

/* Issues the next record of the first deferred send. Returns its size, or 0 if the ring is full. */
static uint32_t
send_issue_record(struct shm_qp *qp, struct shm_link *link)
{
	struct soft_sq *sq = &qp->requester.sq;
	struct soft_send *send = soft_send_at(sq, sq->issued);
	const struct soft_deferred *deferred = soft_deferred_at(sq, sq->issued);
	struct shm_reference reference;
	bool lent = send_next_reference(qp, link, &reference);
	uint32_t prefix = send->opcode == WEIR_OP_SEND ? 0 : sizeof(struct soft_range);
	uint32_t left = soft_sq_payload(sq, sq->issued) - sq->issue_offset;
	uint32_t run = lent ? reference.length : RTE_MIN(left, RING_PAYLOAD_MAX - prefix);
	uint32_t room = send->opcode == WEIR_OP_READ ? read_room(deferred->range.length)
			: lent			     ? shm_reference_room(run)
						     : run;
	struct ring_header header =
		request_header(qp, send->opcode, send->flags, deferred->imm, prefix + room);
	struct ring_record *record = ring_writer_reserve(&link->requester.requests, header.length);

	if (record == NULL)
		return 0;
	memcpy(record->payload, &deferred->range, prefix);
	if (lent) {
		memcpy(record->payload + prefix, &reference, sizeof(reference));
		header.flags |= SHM_RECORD_LENT;
		qp->requester.lending = true;
	} else {
		soft_gather(record->payload + prefix, deferred->sges, sq->issue_offset, run,
			    weir_copy);
	}
	soft_sq_advance(sq, run);
	header.flags |= run < left ? SHM_RECORD_MORE : send_finish_issue(qp, link, send);
	ring_writer_commit(&link->requester.requests, record, header);
	link->send_cq->cq.moved_bytes |= send->opcode == WEIR_OP_WRITE && run > 0;
	return ring_record_size(header.length);
}

/* Gives a backlogged QP its turn. Returns false if the ring is full. */
static bool
qp_issue(struct shm_qp *qp, struct shm_link *link)
{
	const struct soft_sq *sq = &qp->requester.sq;
	/* Sends posted since the fault have nothing to issue, and its letter may yet be on its way.
	 */
	bool sound = __atomic_load_n(&qp->fault, __ATOMIC_RELAXED) == 0;
	uint32_t bytes = 0;
	uint32_t size = 1;

	while (sound && sq->issued != sq->posted && bytes < TURN_BYTES &&
	       (size = send_issue_record(qp, link)) != 0)
		bytes += size;
	/* One that found the ring full keeps its place, and is first when there is room. */
	if (size == 0 && bytes == 0)
		return false;
	qp_activate(qp);
	qp_set_backlogged(qp, false);
	qp_set_backlogged(qp, sound && sq->issued != sq->posted);
	return size != 0;
}

static void
link_issue(struct shm_link *link)
{
	const struct shm_qp *last = TAILQ_LAST(&link->requester.backlog, shm_qp_queue);
	struct shm_qp *qp = NULL;

	while (qp != last) {
		qp = TAILQ_FIRST(&link->requester.backlog);
		if (qp_issue(qp, link))
			continue;
		if (ring_writer_is_corrupt(&link->requester.requests))
			shm_link_break(link);
		return;
	}
}

/* Takes no more responses, and flushes what is not done. */
static void
qp_give_up(struct shm_qp *qp)
{
	struct soft_sq *sq = &qp->requester.sq;
	bool lost = false;

	if (sq->failed)
		return;
	/* The peer stops at a WRITE whose lease has ended, so what follows one has not arrived. */
	for (uint32_t index = sq->scanned; index != sq->issued; index++) {
		struct soft_send *send = soft_send_at(sq, index);

		lost |= send->opcode == WEIR_OP_WRITE && !send->done;
		send->done &= !lost;
	}
	sq->failed = true;
}

/* The send that the next response must answer, or NULL. Leaves its index in "read_index". */
static struct soft_send *
qp_first_unanswered(struct shm_qp *qp)
{
	const struct soft_sq *sq = &qp->requester.sq;
	uint32_t *index = &qp->requester.read_index;

	if (*index - sq->scanned > sq->issued - sq->scanned)
		*index = sq->scanned;
	while (*index != sq->issued && soft_send_at(sq, *index)->done)
		++*index;
	return *index != sq->issued ? soft_send_at(sq, *index) : NULL;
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
	struct soft_send *send = qp_first_unanswered(qp);
	bool more = header.flags & SHM_RECORD_MORE;
	bool fits;

	if (send == NULL || send->opcode != header.opcode)
		return false;
	if (send->opcode == WEIR_OP_WRITE)
		fits = header.length == 0 && !more;
	else if (header.flags & SHM_RECORD_LENT)
		fits = read_fetch(qp, payload, header.length, more);
	else
		fits = read_place(qp, payload, header.length, more);
	send->done = fits && !more && !qp->requester.sq.failed;
	if (send->done)
		qp_activate(qp);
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

/* Issuing may take a link off the list, or move it to the end. */
static void
cq_issue(struct shm_cq *cq)
{
	const struct shm_link *last = TAILQ_LAST(&cq->jammed, shm_link_queue);
	struct shm_link *next = TAILQ_FIRST(&cq->jammed);

	for (struct shm_link *link = NULL; link != last;) {
		link = next;
		next = TAILQ_NEXT(link, requester.jammed_link);
		link_issue(link);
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
		cq_issue(cq);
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
			qp_activate(qp);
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
	qp_set_backlogged(qp, false);
	qp_activate(qp);
}

void
shm_requester_forget(struct shm_qp *qp)
{
	qp->requester.gone = true;
	qp_set_backlogged(qp, false);
	qp_return_deferred(qp);
	if (qp->requester.active)
		qp_deactivate(qp);
}
