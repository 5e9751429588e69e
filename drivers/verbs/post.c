/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Posting: a burst becomes one chain, and so one doorbell. The checks are ours, because
 * providers differ in what they refuse and in how deep their queues really are.
 */

#include <errno.h>

#include "generic.h"

#define CHAIN_MAX 64
#define CHAIN_SGES 256

struct chain {
	unsigned int nb_wrs;
	unsigned int nb_sges;
	struct ibv_send_wr wrs[CHAIN_MAX];
	struct ibv_sge sges[CHAIN_SGES];
};

static inline uint64_t
queue_add(struct verbs_queue *queue, struct verbs_slot slot)
{
	queue->slots[queue->posted & queue->mask] = slot;
	return (uint64_t)queue->handle << 32 | queue->posted++;
}

/* A request that the device refuses counts as taken, and flushes. Nothing may follow it. */
static inline bool
queue_is_fed(const struct verbs_queue *queue)
{
	return likely(!queue->abandoned &&
		      __atomic_load_n(&queue->qp->fault, __ATOMIC_RELAXED) == 0);
}

/* Most providers return the error, but some return -1 and leave it in errno. */
static __rte_cold void
note_refusal(struct verbs_qp *qp, int result)
{
	verbs_qp_note_fault(qp, result == -1 && errno != 0 ? errno : result);
}

static inline void
chain_post(struct verbs_qp *qp, struct chain *chain)
{
	struct ibv_send_wr *refused;
	int error;

	if (chain->nb_wrs > 0 && queue_is_fed(&qp->sq)) {
		chain->wrs[chain->nb_wrs - 1].next = NULL;
		error = ibv_post_send(qp->ibv, chain->wrs, &refused);
		if (unlikely(error != 0))
			note_refusal(qp, error);
	}
	chain->nb_wrs = 0;
	chain->nb_sges = 0;
}

static inline enum ibv_wr_opcode
opcode_of(const struct weir_send_wr *wr)
{
	static const enum ibv_wr_opcode opcodes[][2] = {
		[WEIR_OP_SEND] = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM},
		[WEIR_OP_WRITE] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM},
		[WEIR_OP_READ] = {IBV_WR_RDMA_READ, IBV_WR_RDMA_READ},
	};

	return opcodes[wr->opcode][(wr->flags & WEIR_WR_IMM) != 0];
}

/* On iWARP a request may complete before an earlier READ, unless it is fenced. */
static inline unsigned int
flags_of(const struct verbs_qp *qp, const struct weir_send_wr *wr, uint32_t length)
{
	const struct verbs_dev *dev = verbs_dev_of(qp->qp.dev);
	bool fenced = qp->sq.after_read && dev->is_iwarp && wr->opcode != WEIR_OP_READ;

	return ((wr->flags & WEIR_WR_SIGNAL) || length >= dev->signal_from ? IBV_SEND_SIGNALED
									   : 0) |
	       ((wr->flags & WEIR_WR_INLINE) && length > 0 ? IBV_SEND_INLINE : 0) |
	       (fenced ? IBV_SEND_FENCE : 0);
}

static inline void
chain_add(struct verbs_qp *qp, struct chain *chain, const struct weir_send_wr *wr,
	  struct verbs_slot slot)
{
	struct ibv_send_wr *theirs = &chain->wrs[chain->nb_wrs++];

	theirs->wr_id = queue_add(&qp->sq, slot);
	theirs->next = theirs + 1;
	theirs->sg_list = &chain->sges[chain->nb_sges];
	theirs->num_sge = wr->nb_sges;
	theirs->opcode = opcode_of(wr);
	theirs->send_flags = flags_of(qp, wr, slot.length);
	theirs->imm_data = wr->imm;
	theirs->wr.rdma.remote_addr = wr->remote_addr;
	theirs->wr.rdma.rkey = wr->rkey;
	for (const struct weir_sge *sge = wr->sges; sge < wr->sges + wr->nb_sges; sge++)
		chain->sges[chain->nb_sges++] =
			(struct ibv_sge){(uintptr_t)sge->addr, sge->length, sge->lkey};
	qp->sq.after_read = wr->opcode == WEIR_OP_READ;
}

/* A word of the ring is reused only with its slot, and so after the device has read it. */
static __rte_noinline void
chain_add_pair(struct verbs_qp *qp, struct chain *chain, const struct weir_send_wr *wr,
	       uint32_t length)
{
	struct weir_sge sge = {(void *)(uintptr_t)&wr->imm, sizeof(wr->imm), 0};
	struct weir_send_wr write = *wr;
	struct weir_send_wr send = {
		.sges = &sge,
		.nb_sges = 1,
		.opcode = WEIR_OP_SEND,
		.flags = (wr->flags & WEIR_WR_SIGNAL) | (qp->words == NULL ? WEIR_WR_INLINE : 0),
	};

	write.flags &= WEIR_WR_INLINE;
	chain_add(qp, chain, &write,
		  (struct verbs_slot){.length = length, .flags = VERBS_SLOT_LEADS});
	if (qp->words != NULL) {
		rte_be32_t *word = (rte_be32_t *)qp->words->addr + (qp->sq.posted & qp->sq.mask);

		*word = wr->imm;
		sge = (struct weir_sge){word, sizeof(*word), qp->words->lkey};
	}
	chain_add(qp, chain, &send,
		  (struct verbs_slot){wr->id, sge.length, WEIR_OP_WRITE, wr->flags & WEIR_WR_SIGNAL,
				      0});
}

/* Returns 0, or why the request cannot be taken. */
static inline int
chain_take(struct verbs_qp *qp, struct chain *chain, const struct weir_send_wr *wr)
{
	bool lacks_imm = (wr->flags & WEIR_WR_IMM) && !(qp->qp.dev->caps.flags & WEIR_CAP_IMM);
	int64_t length = verbs_request_length(qp, wr);

	if (unlikely(length < 0 ||
		     (lacks_imm && (wr->opcode != WEIR_OP_WRITE || qp->qp.conf.send_depth < 2))))
		return EINVAL;
	if (unlikely(qp->sq.posted - qp->sq.completed + lacks_imm >= qp->qp.conf.send_depth))
		return EAGAIN;
	if (unlikely(chain->nb_wrs + lacks_imm >= CHAIN_MAX ||
		     chain->nb_sges + wr->nb_sges >= CHAIN_SGES))
		chain_post(qp, chain);
	if (unlikely(lacks_imm))
		chain_add_pair(qp, chain, wr, length);
	else
		chain_add(qp, chain, wr,
			  (struct verbs_slot){wr->id, length, wr->opcode,
					      wr->flags & WEIR_WR_SIGNAL, 0});
	return 0;
}

uint16_t
generic_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct verbs_qp *qp = verbs_qp_of(base);
	int error = __atomic_load_n(&qp->may_send, __ATOMIC_ACQUIRE) ? 0 : EINVAL;
	struct chain chain;
	uint16_t taken = 0;

	chain.nb_wrs = 0;
	chain.nb_sges = 0;
	while (error == 0 && taken < count) {
		error = chain_take(qp, &chain, &wrs[taken]);
		taken += error == 0;
	}
	chain_post(qp, &chain);
	if (unlikely(error != 0))
		rte_errno = error;
	return taken;
}

static inline void
recvs_post(struct verbs_qp *qp, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct ibv_recv_wr theirs[CHAIN_MAX];
	struct ibv_sge sges[CHAIN_MAX];
	struct ibv_recv_wr *refused;
	int error;

	for (uint16_t i = 0; i < count; i++) {
		const struct weir_sge *sge = &wrs[i].sge;

		sges[i] = (struct ibv_sge){(uintptr_t)sge->addr, sge->length, sge->lkey};
		theirs[i] = (struct ibv_recv_wr){
			.wr_id = queue_add(&qp->rq, (struct verbs_slot){wrs[i].id, 0, WEIR_OP_RECV,
									WEIR_WR_SIGNAL, 0}),
			.next = i + 1 < count ? &theirs[i + 1] : NULL,
			.sg_list = &sges[i],
			.num_sge = sge->length > 0, /* Some adapters take 0 to mean 2 GiB. */
		};
	}
	error = queue_is_fed(&qp->rq) ? ibv_post_recv(qp->ibv, theirs, &refused) : 0;
	if (unlikely(error != 0))
		note_refusal(qp, error);
}

uint16_t
generic_post_recv(struct weir_qp *base, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct verbs_qp *qp = verbs_qp_of(base);
	uint32_t room = base->conf.recv_depth - (qp->rq.posted - qp->rq.completed);
	uint32_t taken = RTE_MIN((uint32_t)count, room);

	for (uint32_t done = 0; done < taken; done += CHAIN_MAX)
		recvs_post(qp, wrs + done, RTE_MIN(taken - done, (uint32_t)CHAIN_MAX));
	if (unlikely(taken < count))
		rte_errno = EAGAIN;
	return taken;
}
