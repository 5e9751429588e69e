/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The send half of a QP. A request becomes one command, or one for each segment, when it is
 * posted or in later polls. It is done when its last command retires; or, if it is eager, when
 * that is issued.
 */

#include "proxy.h"

/* What one QP may copy in a turn before the next gets its own. */
#define TURN_BYTES (256 << 10)

/* A request, or the segment of one that starts at "offset". */
struct segment {
	const struct weir_sge *sges;
	struct soft_range range; /* The whole request's. */
	rte_be32_t imm;
	uint32_t send;
	uint32_t offset;
	uint8_t opcode;
	uint8_t flags;
};

static inline void
qp_activate(struct proxy_qp *qp)
{
	struct proxy_cq *cq = proxy_cq_of(qp->qp.conf.send_cq);

	if (qp->tx.active)
		return;
	qp->tx.active = true;
	cq->nb_senders++;
	TAILQ_INSERT_TAIL(&cq->senders, qp, tx.link);
}

static void
qp_deactivate(struct proxy_qp *qp)
{
	struct proxy_cq *cq = proxy_cq_of(qp->qp.conf.send_cq);

	qp->tx.active = false;
	cq->nb_senders--;
	TAILQ_REMOVE(&cq->senders, qp, tx.link);
}

/* No send may overtake a receive, which it may be about to grant. */
static inline bool
qp_may_issue(const struct proxy_qp *qp)
{
	return likely(qp->tx.commands - qp->tx.retired < qp->tx.window && !qp->tx.sq.failed &&
		      !__atomic_load_n(&qp->ended, __ATOMIC_RELAXED) &&
		      !proxy_qp_is_backlogged(qp));
}

static inline bool
is_eager(const struct proxy_qp *qp, const struct segment *segment)
{
	return (proxy_dev_of(qp->qp.dev)->terms.flags & PROXY_TERMS_EAGER) &&
	       segment->opcode != WEIR_OP_READ && !(segment->flags & WEIR_WR_SURE);
}

/* The caller's signal goes on the last segment. Every READ's is copied out as soon as it lands. */
static inline uint8_t
command_flags(const struct proxy_qp *qp, const struct segment *segment, bool last)
{
	if (segment->opcode == WEIR_OP_READ)
		return WEIR_WR_SIGNAL;
	if (!last)
		return 0;
	return segment->flags & (WEIR_WR_IMM | (is_eager(qp, segment) ? 0 : WEIR_WR_SIGNAL));
}

static inline uint32_t
segment_length(const struct proxy_qp *qp, const struct segment *segment)
{
	const struct proxy_terms *terms = &proxy_dev_of(qp->qp.dev)->terms;
	uint32_t left = segment->range.length - segment->offset;

	if (segment->opcode == WEIR_OP_SEND ||
	    (segment->opcode == WEIR_OP_WRITE && left <= terms->inline_threshold))
		return left;
	return RTE_MIN(left, terms->segment_size);
}

/* Issues "length" bytes of it, unless ring or staging has no room. The window has. */
static __rte_always_inline bool
segment_issue(struct proxy_qp *qp, const struct segment *segment, uint32_t length)
{
	struct ring_writer *ring = &proxy_cq_of(qp->qp.conf.send_cq)->pipe.out;
	bool is_read = segment->opcode == WEIR_OP_READ;
	bool in_ring =
		is_read ? length == 0 : length <= proxy_dev_of(qp->qp.dev)->terms.inline_threshold;
	bool last = segment->offset + length == segment->range.length;
	struct proxy_command command = {
		.remote_addr = segment->range.addr + segment->offset,
		.rkey = segment->range.rkey,
		.buffer.length = length,
		.recvs = __atomic_load_n(&qp->rx.issued, __ATOMIC_ACQUIRE),
	};
	struct ring_header header = {
		.qpn = qp->handle,
		.length = sizeof(command) + (in_ring ? length : 0),
		.imm = segment->imm,
		.opcode = segment->opcode,
		.flags = command_flags(qp, segment, last) |
			 (in_ring && length > 0 ? WEIR_WR_INLINE : 0),
	};
	/* Making room in staging may write probes, but only when it fails. */
	struct ring_record *record = ring_writer_reserve(ring, header.length);
	uint8_t *bytes;

	if (unlikely(record == NULL))
		return false;
	bytes = in_ring ? record->payload + sizeof(command)
			: proxy_stage_take(qp, &command.buffer, &header.flags);
	if (unlikely(bytes == NULL))
		return false;
	if (!is_read)
		soft_gather(bytes, segment->sges, segment->offset, length, weir_copy);
	memcpy(record->payload, &command, sizeof(command));
	ring_writer_commit(ring, record, header);
	qp->tx.tail_signalled = header.flags & WEIR_WR_SIGNAL;
	qp->tx.pieces[qp->tx.commands++ & qp->tx.piece_mask] = (struct proxy_piece){
		.fetched = is_read ? bytes : NULL,
		.send = segment->send,
		.offset = segment->offset,
		.length = length,
		.eager = is_eager(qp, segment),
		.finishes = last && !is_eager(qp, segment),
	};
	return true;
}

bool
proxy_send_probe(struct proxy_qp *qp)
{
	struct segment probe = {.opcode = WEIR_OP_WRITE, .flags = WEIR_WR_SIGNAL | WEIR_WR_SURE};

	if (qp->tx.tail_signalled)
		return true;
	if (!qp_may_issue(qp) || !segment_issue(qp, &probe, 0))
		return false;
	qp->tx.pieces[(qp->tx.commands - 1) & qp->tx.piece_mask].finishes = false;
	return true;
}

/* Issues what waits, for one turn. Returns whether it made progress. */
static __rte_noinline bool
qp_issue(struct proxy_qp *qp)
{
	struct soft_sq *sq = &qp->tx.sq;
	uint32_t bytes = 0;

	while (sq->issued != sq->posted && bytes < TURN_BYTES && qp_may_issue(qp)) {
		struct soft_send *send = soft_send_at(sq, sq->issued);
		const struct soft_deferred *deferred = soft_deferred_at(sq, sq->issued);
		struct segment segment;
		uint32_t length;

		/* It only stands for the first slot of a pair. */
		if (send->done) {
			sq->issued++;
			continue;
		}
		segment = (struct segment){deferred->sges, deferred->range,  deferred->imm,
					   sq->issued,	   sq->issue_offset, send->opcode,
					   send->flags};
		length = segment_length(qp, &segment);
		if (!segment_issue(qp, &segment, length))
			break;
		bytes += length + RING_LINE;
		sq->issue_offset += length;
		if (sq->issue_offset == segment.range.length) {
			send->done = is_eager(qp, &segment);
			sq->issue_offset = 0;
			sq->issued++;
		}
	}
	qp->qp.conf.send_cq->moved_bytes |= bytes > 0;
	return bytes > 0;
}

/* Returns the request's length, or -1 and rte_errno if the post must stop at it. */
static inline int64_t
wr_admit(const struct proxy_qp *qp, const struct weir_send_wr *wr, bool is_pair)
{
	const struct weir_qp_conf *conf = &qp->qp.conf;
	const struct soft_sq *sq = &qp->tx.sq;
	bool established = __atomic_load_n(&qp->established, __ATOMIC_ACQUIRE);
	int64_t length = soft_wr_length(conf, wr);

	if (unlikely(length < 0 || (wr->opcode == WEIR_OP_SEND && length > PROXY_SEND_MAX) ||
		     (is_pair && (wr->opcode != WEIR_OP_WRITE || conf->send_depth < 2)) ||
		     (established ? wr->opcode == WEIR_OP_READ && qp->read_depth == 0
				  : !__atomic_load_n(&qp->ended, __ATOMIC_RELAXED)) ||
		     ((wr->flags & WEIR_WR_COPY) &&
		      (length > qp->qp.dev->caps.max_copy || wr->opcode == WEIR_OP_READ)))) {
		rte_errno = EINVAL;
		return -1;
	}
	if (unlikely(sq->posted - sq->freed + is_pair >= conf->send_depth)) {
		rte_errno = EAGAIN;
		return -1;
	}
	return length;
}

/* Returns false, with rte_errno, if the post must stop at it. */
static inline bool
wr_take(struct proxy_qp *qp, const struct weir_send_wr *wr)
{
	struct soft_sq *sq = &qp->tx.sq;
	bool is_pair = (wr->flags & WEIR_WR_IMM) && !(qp->qp.dev->caps.flags & WEIR_CAP_IMM);
	int64_t length = wr_admit(qp, wr, is_pair);
	struct segment segment = {
		.sges = wr->sges,
		.range = {wr->remote_addr, wr->rkey, length},
		.imm = wr->imm,
		.send = sq->posted + is_pair,
		.opcode = wr->opcode,
		.flags = wr->flags,
	};
	bool issued;

	if (unlikely(length < 0))
		return false;
	/* A READ is always kept, for where its bytes belong. */
	issued = sq->issued == sq->posted && wr->opcode != WEIR_OP_READ && qp_may_issue(qp) &&
		 segment_length(qp, &segment) == length && segment_issue(qp, &segment, length);
	if (unlikely(!issued) && (wr->flags & WEIR_WR_COPY)) {
		rte_errno = EAGAIN;
		return false;
	}
	if (unlikely(is_pair))
		*soft_send_at(sq, sq->posted++) = (struct soft_send){.done = true};
	if (unlikely(!issued))
		soft_sq_defer(sq, wr, length);
	*soft_send_at(sq, sq->posted++) =
		(struct soft_send){wr->id, wr->opcode, wr->flags, issued && is_eager(qp, &segment)};
	if (likely(issued))
		sq->issued = sq->posted;
	if (!issued || (is_eager(qp, &segment) && (wr->flags & WEIR_WR_SIGNAL)))
		qp_activate(qp);
	return true;
}

uint16_t
proxy_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct proxy_qp *qp = proxy_qp_of(base);
	bool was_waiting = qp->tx.sq.issued != qp->tx.sq.posted;
	uint16_t taken = 0;
	int error;

	while (taken < count && wr_take(qp, &wrs[taken]))
		taken++;
	if (unlikely(qp->tx.sq.issued != qp->tx.sq.posted) && !was_waiting) {
		error = rte_errno;
		qp_issue(qp);
		rte_errno = error;
	}
	return taken;
}

bool
proxy_send_retire(struct proxy_qp *qp, uint32_t count, enum weir_status status)
{
	struct soft_sq *sq = &qp->tx.sq;

	if (unlikely(sq->failed || count - qp->tx.retired > qp->tx.commands - qp->tx.retired))
		return false;
	for (; qp->tx.retired != count; qp->tx.retired++) {
		const struct proxy_piece *piece =
			&qp->tx.pieces[qp->tx.retired & qp->tx.piece_mask];

		if (piece->fetched != NULL) {
			soft_scatter(soft_deferred_at(sq, piece->send)->sges, piece->offset,
				     piece->fetched, piece->length);
			qp->qp.conf.send_cq->moved_bytes = true;
		}
		if (piece->finishes)
			soft_send_at(sq, piece->send)->done = true;
	}
	proxy_stage_release(qp, count);
	sq->failed = status != WEIR_STATUS_OK;
	/* An eager request may have completed already, so an event tells of its failure instead. */
	if (unlikely(sq->failed) && count != qp->tx.commands &&
	    !qp->tx.pieces[count & qp->tx.piece_mask].eager)
		qp->tx.cause = status;
	qp_activate(qp);
	return true;
}

static inline uint16_t
qp_complete(struct proxy_qp *qp, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = soft_sq_complete(&qp->tx.sq, wcs, max);

	for (uint16_t i = 0; unlikely(qp->tx.cause != WEIR_STATUS_FLUSHED) && i < count; i++) {
		if (wcs[i].status == WEIR_STATUS_OK)
			continue;
		wcs[i].status = qp->tx.cause;
		qp->tx.cause = WEIR_STATUS_FLUSHED;
	}
	return count;
}

uint16_t
proxy_send_poll(struct proxy_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	struct proxy_qp *qp = TAILQ_FIRST(&cq->senders);
	uint16_t count = 0;

	for (unsigned int left = cq->nb_senders; left > 0 && count < max; left--) {
		struct proxy_qp *next = TAILQ_NEXT(qp, tx.link);
		const struct soft_sq *sq = &qp->tx.sq;
		bool had_turn = sq->issued != sq->posted && qp_issue(qp);
		uint16_t completed = qp_complete(qp, wcs + count, max - count);

		count += completed;
		/* A QP that found no room keeps its place, and is first when there is some. */
		if (count < max && (sq->failed || sq->issued == sq->posted)) {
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
proxy_send_forget(struct proxy_qp *qp)
{
	proxy_stage_leave(qp);
	if (qp->tx.active)
		qp_deactivate(qp);
}
