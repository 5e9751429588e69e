/* SPDX-License-Identifier: BSD-3-Clause */

/* The receive half of a QP, and the poll. A receive lands in a chunk, and is copied out. */

#include "proxy.h"

/* Finds staging for the receive at "index". False if it must wait. */
static inline bool
receive_stage(struct proxy_qp *qp, uint32_t index, struct proxy_buffer *buffer)
{
	struct proxy_pool *pool = &proxy_cq_of(qp->qp.conf.recv_cq)->receive_pool;
	uint32_t slot = index & qp->rx.rq.mask;
	uint32_t length = RTE_MIN(qp->rx.rq.recvs[slot].sge.length, PROXY_SEND_MAX);
	struct proxy_chunk *chunk = length == 0 ? NULL : proxy_pool_take(pool, length);

	qp->rx.chunks[slot] = chunk;
	if (likely(chunk != NULL)) {
		*buffer = (struct proxy_buffer){chunk->area, chunk->offset, length};
		return true;
	}
	*buffer = (struct proxy_buffer){0};
	/* After the end it is only going to be flushed. */
	if (length == 0 || __atomic_load_n(&qp->ended, __ATOMIC_RELAXED))
		return true;
	if (rte_errno == ENOMEM)
		proxy_qp_starve(qp);
	return false;
}

/* Returns whether every receive is now in the ring. */
static bool
qp_issue(struct proxy_qp *qp)
{
	struct ring_writer *ring = &proxy_cq_of(qp->qp.conf.recv_cq)->pipe.out;
	uint32_t issued = qp->rx.issued;

	while (issued != qp->rx.rq.posted) {
		uint32_t wanted = RTE_MIN(qp->rx.rq.posted - issued, (uint32_t)PROXY_BATCH);
		struct ring_record *record =
			ring_writer_reserve(ring, wanted * sizeof(struct proxy_buffer));
		uint32_t count = 0;

		while (record != NULL && count < wanted &&
		       receive_stage(qp, issued + count,
				     (struct proxy_buffer *)record->payload + count))
			count++;
		if (unlikely(count == 0))
			return false;
		ring_writer_commit(ring, record,
				   (struct ring_header){
					   .qpn = qp->handle,
					   .length = count * sizeof(struct proxy_buffer),
					   .opcode = WEIR_OP_RECV,
				   });
		issued += count;
		__atomic_store_n(&qp->rx.issued, issued, __ATOMIC_RELEASE);
	}
	return true;
}

static void
qp_end_backlog(struct proxy_qp *qp)
{
	TAILQ_REMOVE(&proxy_cq_of(qp->qp.conf.recv_cq)->receivers, qp, rx.link);
	__atomic_store_n(&qp->rx.backlogged, false, __ATOMIC_RELEASE);
}

uint16_t
proxy_post_recv(struct weir_qp *base, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct proxy_qp *qp = proxy_qp_of(base);
	uint16_t taken = soft_rq_post(&qp->rx.rq, &base->conf, wrs, count);

	if (likely(!qp->rx.backlogged) && unlikely(!qp_issue(qp))) {
		TAILQ_INSERT_TAIL(&proxy_cq_of(base->conf.recv_cq)->receivers, qp, rx.link);
		__atomic_store_n(&qp->rx.backlogged, true, __ATOMIC_RELEASE);
	}
	if (unlikely(taken < count))
		rte_errno = EAGAIN;
	return taken;
}

static __rte_noinline void
cq_issue_backlogs(struct proxy_cq *cq)
{
	struct proxy_qp *next;

	for (struct proxy_qp *qp = TAILQ_FIRST(&cq->receivers); qp != NULL; qp = next) {
		next = TAILQ_NEXT(qp, rx.link);
		if (!qp_issue(qp))
			continue;
		qp_end_backlog(qp);
		/* Its connect or accept may be waiting for this. */
		if (!__atomic_load_n(&qp->established, __ATOMIC_RELAXED))
			hub_raise_alarm(&proxy_hub);
	}
}

/* False if the completion fits no receive. */
static inline bool
receive_complete(struct proxy_cq *cq, struct proxy_qp *qp, struct proxy_completion completion,
		 struct weir_wc *wc)
{
	struct soft_rq *rq = &qp->rx.rq;
	const struct weir_recv_wr *wr = &rq->recvs[rq->completed & rq->mask];
	struct proxy_chunk *chunk = qp->rx.chunks[rq->completed & rq->mask];

	if (unlikely(rq->completed == qp->rx.issued))
		return false;
	if (likely(completion.status == WEIR_STATUS_OK && completion.opcode == WEIR_OP_RECV &&
		   completion.count > 0)) {
		if (unlikely(chunk == NULL ||
			     completion.count > RTE_MIN(wr->sge.length, chunk->size)))
			return false;
		weir_copy(wr->sge.addr, chunk->addr, completion.count);
	}
	if (likely(chunk != NULL))
		proxy_pool_give(&cq->receive_pool, chunk);
	rq->completed++;
	*wc = (struct weir_wc){wr->id,
			       completion.count,
			       completion.imm,
			       completion.status,
			       completion.opcode,
			       completion.flags & WEIR_WR_IMM};
	return true;
}

/* Returns how many completions it stored for the caller, or -1 for nonsense. */
static inline int
cq_take(struct proxy_cq *cq, struct proxy_completion completion, struct weir_wc *wc)
{
	struct proxy_qp *qp = proxy_cq_find_qp(cq, completion.qp);

	if (unlikely(qp == NULL))
		return 0;
	if (unlikely(completion.status >= WEIR_STATUS_COUNT))
		return -1;
	if (completion.opcode == WEIR_OP_SEND)
		return qp->qp.conf.send_cq == &cq->cq &&
				       proxy_send_retire(qp, completion.count, completion.status)
			       ? 0
			       : -1;
	return qp->qp.conf.recv_cq == &cq->cq && receive_complete(cq, qp, completion, wc) ? 1 : -1;
}

static __rte_cold uint16_t
cq_break(struct proxy_cq *cq, uint16_t count)
{
	if (!__atomic_exchange_n(&proxy_dev_of(cq->cq.dev)->broken, true, __ATOMIC_RELAXED))
		hub_raise_alarm(&proxy_hub);
	return count;
}

/* "record" is the ring's next. The caller may have room for only a part of it. */
static inline uint16_t
cq_read(struct proxy_cq *cq, const struct ring_record *record, struct weir_wc *wcs, uint16_t max)
{
	struct ring_reader *ring = &cq->pipe.in;
	uint16_t count = 0;

	for (unsigned int left = PROXY_BATCH; record != NULL && left > 0; left--) {
		const struct proxy_completion *entries = (const void *)record->payload;
		uint32_t length = ring_read_once(uint32_t, &record->header.length);

		if (unlikely(length > PROXY_BATCH * sizeof(*entries)))
			return cq_break(cq, count);
		for (; cq->taken < length / sizeof(*entries); cq->taken++) {
			int stored;

			if (count == max)
				return count;
			stored = cq_take(
				cq, ring_read_once(struct proxy_completion, &entries[cq->taken]),
				&wcs[count]);
			if (unlikely(stored < 0))
				return cq_break(cq, count);
			count += stored;
		}
		cq->taken = 0;
		ring_reader_advance(ring, length);
		ring_reader_publish(ring);
		record = ring_reader_peek(ring);
	}
	return count;
}

/* Sends that are done come first, up to their share, so that neither kind starves the other. */
uint16_t
proxy_cq_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct proxy_cq *cq = proxy_cq_of(base);
	const struct ring_record *record;
	uint16_t count = 0;

	if (unlikely(!weir_mailbox_is_empty(&cq->mailbox)))
		weir_mailbox_read(&cq->mailbox);
	if (unlikely(!TAILQ_EMPTY(&cq->receivers)))
		cq_issue_backlogs(cq);
	if (cq->nb_senders != 0)
		count = proxy_send_poll(cq, wcs, soft_send_share(max));
	record = ring_reader_peek(&cq->pipe.in);
	if (record != NULL)
		count += cq_read(cq, record, wcs + count, max - count);
	return count;
}

void
proxy_receive_forget(struct proxy_qp *qp)
{
	struct soft_rq *rq = &qp->rx.rq;

	for (; rq->completed != qp->rx.issued; rq->completed++)
		if (qp->rx.chunks[rq->completed & rq->mask] != NULL)
			proxy_pool_give(&proxy_cq_of(qp->qp.conf.recv_cq)->receive_pool,
					qp->rx.chunks[rq->completed & rq->mask]);
	if (qp->rx.backlogged)
		qp_end_backlog(qp);
}
