/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From work requests to records. A request goes into the link when it is posted, or later if
 * the ring is full. The record has its bytes, or a reference to lent memory (loan.h).
 */

#include "shm.h"

/* What one QP may copy in a turn before the next QP of the link gets its own. */
#define TURN_BYTES (128 << 10)

/* A shorter WRITE crosses with its record, which saves the reader a second wait for the cache. */
#define WINDOW_WRITE_MIN 1024

static inline bool
link_is_jammed(const struct shm_link *link)
{
	return !TAILQ_EMPTY(&link->requester.backlog);
}

void
shm_qp_set_backlogged(struct shm_qp *qp, bool backlogged)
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

static inline struct ring_header
request_header(const struct shm_qp *qp, uint8_t opcode, uint8_t wr_flags, uint32_t imm,
	       uint32_t length, uint8_t flags)
{
	return (struct ring_header){
		.qpn = qp->peer_qpn,
		.length = length,
		.imm = imm,
		.opcode = opcode,
		.flags = flags | (wr_flags & WEIR_WR_IMM ? SHM_RECORD_IMM : 0),
	};
}

/* Writes a request that fits in one record, if the ring has room. A SEND has no range. */
static __rte_always_inline bool
record_write(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr,
	     uint32_t length, enum weir_opcode opcode, uint8_t flags)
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
			   request_header(qp, opcode, wr->flags, wr->imm, prefix + length, flags));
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

/* Whether the peer can copy the entry's bytes from "offset" on by itself, and how. */
static inline bool
sge_lend(const struct shm_qp *qp, struct shm_link *link, const struct weir_sge *sge,
	 uint32_t offset, struct shm_reference *reference)
{
	const struct weir_mr *file = &shm_dev_of(qp->qp.dev)->files[SHM_FILE_SLOT(sge->lkey)].mr;

	if (sge->length < SHM_LENT_WRITE_MIN || qp->lease.index == 0 ||
	    !shm_loans_try(&link->loans, sge->lkey) ||
	    !shm_file_covers(file, sge->addr, sge->length))
		return false;
	*reference = (struct shm_reference){
		.file_key = sge->lkey,
		.length = RTE_MIN(sge->length - offset, SHM_REFERENCE_MAX),
		.offset = RTE_PTR_DIFF(sge->addr, file->addr) + offset,
		.lease = qp->lease,
	};
	return true;
}

/* Whether the peer can copy any of it by itself. The reference is then to the first such part. */
static inline bool
request_lend(const struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr,
	     struct shm_reference *reference)
{
	if (wr->flags & (WEIR_WR_INLINE | WEIR_WR_COPY))
		return false;
	for (uint16_t i = 0; i < wr->nb_sges; i++)
		if (sge_lend(qp, link, &wr->sges[i], 0, reference))
			return true;
	return false;
}

static void
link_start_reading(struct shm_link *link)
{
	if (link->requester.reading)
		return;
	link->requester.reading = true;
	TAILQ_INSERT_TAIL(&link->send_cq->readers, link, requester.link);
}

/* The flags for a send's last record. */
static inline uint8_t
send_closing_flags(const struct soft_send *send, bool lending)
{
	return lending && shm_send_may_ask(send) ? SHM_RECORD_ACK : 0;
}

/* That record has gone out. */
static inline void
send_note_issued(struct shm_qp *qp, struct shm_link *link, struct soft_send *send)
{
	send->done = send->opcode != WEIR_OP_READ && !qp->requester.lending;
	if (send->done)
		return;
	qp->requester.lending = !shm_send_may_ask(send);
	link_start_reading(link);
}

/* These two issue a request in one record, straight from the caller's, or else return false. */

static bool
send_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr, uint32_t length)
{
	const struct soft_send send = {.opcode = WEIR_OP_SEND, .flags = wr->flags};
	struct shm_reference reference;
	uint32_t room = shm_reference_room(length);
	struct ring_record *record;

	/* One that a single reference does not cover is copied, if it fits. */
	if (!request_lend(qp, link, wr, &reference) || reference.length < length)
		return record_write(qp, link, wr, length, WEIR_OP_SEND,
				    send_closing_flags(&send, qp->requester.lending));
	record = ring_writer_reserve(&link->requester.requests, room);
	if (record == NULL)
		return false;
	memcpy(record->payload, &reference, sizeof(reference));
	ring_writer_commit(&link->requester.requests, record,
			   request_header(qp, WEIR_OP_SEND, wr->flags, wr->imm, room,
					  SHM_RECORD_LENT | send_closing_flags(&send, true)));
	qp->requester.lending = true;
	return true;
}

static bool
write_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr, uint32_t length)
{
	struct soft_range range = {wr->remote_addr, wr->rkey, length};
	uint8_t *to = window_find(&qp->requester.window, wr, length);
	uint8_t flags = qp->requester.lending ? SHM_RECORD_ACK : 0;
	struct shm_reference reference;
	struct ring_record *record;

	if (to == NULL)
		return !request_lend(qp, link, wr, &reference) &&
		       record_write(qp, link, wr, length, WEIR_OP_WRITE, flags);
	record = ring_writer_reserve(&link->requester.requests, sizeof(range));
	if (unlikely(record == NULL))
		return false;
	soft_gather(to, wr->sges, 0, length, weir_copy);
	memcpy(record->payload, &range, sizeof(range));
	ring_writer_commit(&link->requester.requests, record,
			   request_header(qp, WEIR_OP_WRITE, wr->flags, wr->imm, sizeof(range),
					  SHM_RECORD_PLACED | flags));
	return true;
}

static bool
request_now(struct shm_qp *qp, struct shm_link *link, const struct weir_send_wr *wr,
	    uint32_t length)
{
	struct soft_sq *sq = &qp->requester.sq;
	struct soft_send *send = soft_send_at(sq, sq->posted);

	if (link_is_jammed(link) || wr->opcode == WEIR_OP_READ ||
	    !(wr->opcode == WEIR_OP_SEND ? send_now(qp, link, wr, length)
					 : write_now(qp, link, wr, length)))
		return false;
	soft_sq_push(sq, wr, true);
	send_note_issued(qp, link, send);
	if (send->done && (wr->flags & WEIR_WR_SIGNAL))
		shm_qp_activate(qp);
	return true;
}

/* Returns false, with rte_errno, for a request that cannot wait. */
static __rte_noinline bool
request_defer(struct shm_qp *qp, const struct weir_send_wr *wr, uint32_t length)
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
	soft_sq_push(sq, wr, false);
	shm_qp_set_backlogged(qp, true);
	return true;
}

static __rte_noinline uint16_t
post_any(struct shm_qp *qp, const struct weir_send_wr *wrs, uint16_t count)
{
	struct shm_link *link = shm_qp_link(qp);
	bool failed = __atomic_load_n(&qp->fault, __ATOMIC_RELAXED) != 0;

	for (uint16_t i = 0; i < count; i++) {
		const struct weir_send_wr *wr = &wrs[i];
		int64_t length =
			soft_sq_admit(&qp->requester.sq, &qp->qp.conf, wr, link != NULL || failed);

		if (unlikely(length < 0))
			return i;
		if (unlikely(failed)) {
			soft_sq_push(&qp->requester.sq, wr, false);
			shm_qp_activate(qp);
		} else if (!request_now(qp, link, wr, length) && !request_defer(qp, wr, length)) {
			return i;
		}
	}
	return count;
}

/* A lone short SEND with nothing in its way is what latency is made of, and calls nothing. */
uint16_t
shm_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct shm_qp *qp = shm_qp_of(base);
	struct shm_link *link = shm_qp_link(qp);
	struct soft_sq *sq = &qp->requester.sq;
	struct ring_record *record;
	uint32_t length;

	if (count != 1 || wrs->nb_sges != 1)
		return post_any(qp, wrs, count);
	length = wrs->sges->length;
	if (!weir_copy_is_short(length) || wrs->opcode != WEIR_OP_SEND ||
	    length > base->conf.max_inline || base->conf.max_sges == 0 ||
	    sq->posted - sq->freed == base->conf.send_depth || link == NULL ||
	    link_is_jammed(link) || qp->requester.lending ||
	    __atomic_load_n(&qp->fault, __ATOMIC_RELAXED) != 0)
		return post_any(qp, wrs, count);
	record = ring_writer_reserve(&link->requester.requests, length);
	if (record == NULL)
		return post_any(qp, wrs, count);
	weir_copy_short(record->payload, wrs->sges->addr, length);
	ring_writer_commit(&link->requester.requests, record,
			   request_header(qp, WEIR_OP_SEND, wrs->flags, wrs->imm, length, 0));
	soft_sq_push(sq, wrs, true);
	if (wrs->flags & WEIR_WR_SIGNAL)
		shm_qp_activate(qp);
	return 1;
}

/* Whether the peer can copy the next bytes of the first deferred send by itself, and how. */
static bool
send_next_reference(const struct shm_qp *qp, struct shm_link *link, struct shm_reference *reference)
{
	const struct soft_sq *sq = &qp->requester.sq;
	const struct soft_deferred *deferred = soft_deferred_at(sq, sq->issued);
	const struct weir_sge *sge = deferred->sges;
	uint32_t offset = sq->issue_offset;

	if (soft_sq_payload(sq, sq->issued) == 0)
		return false;
	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	return sge_lend(qp, link, sge, offset, reference);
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
	struct ring_header header = request_header(qp, send->opcode, send->flags, deferred->imm,
						   prefix + room, lent ? SHM_RECORD_LENT : 0);
	struct ring_record *record = ring_writer_reserve(&link->requester.requests, header.length);

	if (record == NULL)
		return 0;
	memcpy(record->payload, &deferred->range, prefix);
	if (lent) {
		memcpy(record->payload + prefix, &reference, sizeof(reference));
		qp->requester.lending = true;
	} else {
		soft_gather(record->payload + prefix, deferred->sges, sq->issue_offset, run,
			    weir_copy);
	}
	soft_sq_advance(sq, run);
	header.flags |=
		run < left ? SHM_RECORD_MORE : send_closing_flags(send, qp->requester.lending);
	ring_writer_commit(&link->requester.requests, record, header);
	if (run == left)
		send_note_issued(qp, link, send);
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
	shm_qp_activate(qp);
	shm_qp_set_backlogged(qp, false);
	shm_qp_set_backlogged(qp, sound && sq->issued != sq->posted);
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

/* Issuing may take a link off the list, or move it to the end. */
void
shm_cq_issue(struct shm_cq *cq)
{
	const struct shm_link *last = TAILQ_LAST(&cq->jammed, shm_link_queue);
	struct shm_link *next = TAILQ_FIRST(&cq->jammed);

	for (struct shm_link *link = NULL; link != last;) {
		link = next;
		next = TAILQ_NEXT(link, requester.jammed_link);
		link_issue(link);
	}
}
