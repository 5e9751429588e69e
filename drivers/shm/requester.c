/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sending half of a QP. A send is copied into the link when it is posted, or
 * later if the ring is full, and completes once it has been copied.
 */

#include "copy.h"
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
	cq->nb_senders++;
	TAILQ_INSERT_TAIL(&cq->senders, qp, requester.link);
}

static void
qp_deactivate(struct shm_qp *qp)
{
	struct shm_cq *cq = shm_cq_of(qp->qp.conf.send_cq);

	qp->requester.active = false;
	cq->nb_senders--;
	TAILQ_REMOVE(&cq->senders, qp, requester.link);
}

static void
qp_set_backlogged(struct shm_qp *qp, bool backlogged)
{
	if (qp->requester.backlogged == backlogged)
		return;
	qp->requester.backlogged = backlogged;
	shm_qp_link(qp)->requester.backlogged += backlogged ? 1 : -1;
}

static inline struct shm_header
request_header(const struct shm_qp *qp, uint8_t opcode, uint8_t flags, uint32_t imm,
	       uint32_t length)
{
	return (struct shm_header){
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
	struct shm_record *record;
	uint8_t *to;

	if (unlikely(length > SHM_PAYLOAD_MAX - prefix))
		return false;
	record = shm_writer_reserve(&link->requester.requests, prefix + length);
	if (unlikely(record == NULL))
		return false;
	to = record->payload + prefix;
	for (uint16_t i = 0; i < wr->nb_sges; to += wr->sges[i++].length)
		shm_copy(to, wr->sges[i].addr, wr->sges[i].length);
	memcpy(record->payload, &(struct soft_range){wr->remote_addr, wr->rkey, length}, prefix);
	shm_writer_commit(&link->requester.requests, record,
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

static __rte_noinline bool
write_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr, uint32_t length)
{
	struct soft_range range = {wr->remote_addr, wr->rkey, length};
	struct shm_header header =
		request_header(qp, WEIR_OP_WRITE, wr->flags, wr->imm, sizeof(range));
	uint8_t *to = window_find(&qp->requester.window, wr, length);
	struct shm_record *record;

	if (to == NULL)
		return record_write(qp, link, wr, length, WEIR_OP_WRITE);
	record = shm_writer_reserve(&link->requester.requests, sizeof(range));
	if (unlikely(record == NULL))
		return false;
	soft_gather(to, wr->sges, 0, length, weir_copy);
	memcpy(record->payload, &range, sizeof(range));
	header.flags |= SHM_RECORD_PLACED;
	shm_writer_commit(&link->requester.requests, record, header);
	return true;
}

/* The common case: a SEND or a WRITE with nothing ahead of it. */
static inline bool
send_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr, uint32_t length)
{
	if (unlikely(link->requester.backlogged != 0))
		return false;
	if (likely(wr->opcode == WEIR_OP_SEND))
		return record_write(qp, link, wr, length, WEIR_OP_SEND);
	return wr->opcode == WEIR_OP_WRITE && write_now(qp, link, wr, length);
}

/* Returns false, with rte_errno, for a request that cannot wait. */
static __rte_noinline bool
send_defer(struct shm_qp *qp, const struct weir_send_wr *wr, uint32_t length)
{
	if (wr->flags & WEIR_WR_COPY) {
		rte_errno = length > SHM_COPY_MAX || wr->opcode == WEIR_OP_READ ? EINVAL : EAGAIN;
		return false;
	}
	soft_sq_defer(&qp->requester.sq, wr, length);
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
		if (!done || (wr->flags & WEIR_WR_SIGNAL))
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

/* Issues the next record of the first deferred send. Returns its size, or 0 if the ring is full. */
static uint32_t
send_issue_record(struct shm_qp *qp, struct shm_link *link)
{
	struct soft_sq *sq = &qp->requester.sq;
	struct soft_send *send = soft_send_at(sq, sq->issued);
	const struct soft_deferred *deferred = soft_deferred_at(sq, sq->issued);
	uint32_t prefix = send->opcode == WEIR_OP_SEND ? 0 : sizeof(struct soft_range);
	uint32_t left = soft_sq_payload(sq, sq->issued) - sq->issue_offset;
	uint32_t run = RTE_MIN(left, SHM_PAYLOAD_MAX - prefix);
	struct shm_record *record = shm_writer_reserve(&link->requester.requests, prefix + run);
	struct shm_header header =
		request_header(qp, send->opcode, send->flags, deferred->imm, prefix + run);

	if (record == NULL)
		return 0;
	memcpy(record->payload, &deferred->range, prefix);
	soft_gather(record->payload + prefix, deferred->sges, sq->issue_offset, run, shm_copy);
	soft_sq_advance(sq, run);
	if (run < left)
		header.flags |= SHM_RECORD_MORE;
	else
		send->done = send->opcode != WEIR_OP_READ;
	if (send->opcode == WEIR_OP_READ)
		link_start_reading(link);
	shm_writer_commit(&link->requester.requests, record, header);
	return shm_record_size(header.length);
}

/* Returns whether it made progress. */
static bool
qp_issue(struct shm_qp *qp)
{
	struct shm_link *link = shm_qp_link(qp);
	uint32_t bytes = 0;

	/* Sends posted since the fault have nothing to issue, and its letter may yet be on its way.
	 */
	if (__atomic_load_n(&qp->fault, __ATOMIC_RELAXED) != 0)
		return false;
	while (qp->requester.sq.issued != qp->requester.sq.posted && bytes < TURN_BYTES) {
		uint32_t size = send_issue_record(qp, link);

		if (size == 0) {
			if (shm_writer_is_corrupt(&link->requester.requests))
				shm_link_break(link);
			break;
		}
		bytes += size;
	}
	qp_set_backlogged(qp, qp->requester.sq.issued != qp->requester.sq.posted);
	return bytes > 0;
}

/* Returns false if the response answers no READ, or does not fit it. */
static bool
response_take(struct shm_qp *qp, struct shm_header header, const uint8_t *payload)
{
	const struct soft_sq *sq = &qp->requester.sq;
	uint32_t *index = &qp->requester.read_index;
	uint32_t offset = qp->requester.read_offset;
	bool more = header.flags & SHM_RECORD_MORE;
	const struct soft_deferred *read;

	if (*index - sq->scanned > sq->issued - sq->scanned)
		*index = sq->scanned;
	while (*index != sq->issued && soft_send_at(sq, *index)->done)
		++*index;
	read = soft_deferred_at(sq, *index);
	if (*index == sq->issued || !soft_piece_fits(&read->range, offset, header.length, more))
		return false;
	soft_scatter(read->sges, offset, payload, header.length);
	soft_send_at(sq, *index)->done = !more;
	qp->requester.read_offset = more ? offset + header.length : 0;
	return true;
}

/* It never waits for anything, so a responder that waits for room always gets it. */
static void
link_take_responses(struct shm_link *link)
{
	struct shm_reader *reader = &link->requester.responses;
	uint64_t end = reader->position + reader->mask;
	const struct shm_record *record;

	while (reader->position <= end && !shm_link_is_broken(link) &&
	       (record = shm_reader_peek(reader)) != NULL) {
		struct shm_header header = shm_read_once(struct shm_header, &record->header);
		struct shm_qp *qp = shm_cq_find_qp(link->send_cq, link, header.qpn);

		if (header.length > SHM_PAYLOAD_MAX ||
		    (qp != NULL && !qp->requester.sq.failed &&
		     !response_take(qp, header, record->payload))) {
			shm_link_break(link);
			return;
		}
		shm_reader_advance(reader, header.length);
		shm_reader_publish(reader);
	}
}

uint16_t
shm_requester_poll(struct shm_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	struct shm_qp *qp = TAILQ_FIRST(&cq->senders);
	struct shm_link *link;
	uint16_t count = 0;

	TAILQ_FOREACH(link, &cq->readers, requester.link)
		link_take_responses(link);
	for (unsigned int left = cq->nb_senders; left > 0 && count < max; left--) {
		struct shm_qp *next = TAILQ_NEXT(qp, requester.link);
		bool had_turn = qp->requester.backlogged && qp_issue(qp);
		uint16_t completed = soft_sq_complete(&qp->requester.sq, wcs + count, max - count);

		count += completed;
		/* A QP that found the ring full keeps its place, and is first when there is room.
		 */
		if (qp->requester.sq.scanned == qp->requester.sq.posted) {
			qp_deactivate(qp);
		} else if (had_turn || completed > 0) {
			qp_deactivate(qp);
			qp_activate(qp);
		}
		qp = next;
	}
	return count;
}

void
shm_requester_fail(struct shm_qp *qp)
{
	struct shm_link *link = shm_qp_link(qp);

	if (qp->requester.gone)
		return;
	/* READs that were answered before the fault still succeed. */
	if (link != NULL && link->requester.reading)
		link_take_responses(link);
	qp->requester.sq.failed = true;
	qp_set_backlogged(qp, false);
	qp_activate(qp);
}

void
shm_requester_forget(struct shm_qp *qp)
{
	qp->requester.gone = true;
	qp_set_backlogged(qp, false);
	if (qp->requester.active)
		qp_deactivate(qp);
}
