/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writing WQEs. The send ring has room for its full depth of the longest WQE, so counting
 * requests keeps it from overflowing.
 */

#include "base/copy.h"
#include "io.h"

#define ROUND_UP_DIV(count, unit) (((count) + (unit)-1) / (unit))

/* As struct mlx5_wqe_ctrl_seg, in words, so that no byte of an older WQE survives in it. */
struct control {
	rte_be32_t counter_opcode;
	rte_be32_t qp_size;
	rte_be32_t flags;
	rte_be32_t imm;
};

/* The part of a send WQE that is still to be written. It may run on at the ring's start. */
struct cursor {
	char *at;
	char *end;
	char *start;
};

static __rte_always_inline void
put_pointer(void *at, const struct weir_sge *sge)
{
	mlx5dv_set_data_seg(at, sge->length, sge->lkey, (uintptr_t)sge->addr);
}

/* These two return how many segments they wrote. */

static __rte_always_inline uint32_t
put_pointers(struct cursor cursor, const struct weir_send_wr *wr)
{
	const struct weir_sge *last = wr->sges + wr->nb_sges;
	uint32_t count = 0;

	for (const struct weir_sge *sge = wr->sges; sge != last; sge++) {
		/* The adapter would take it to mean 2 GiB. */
		if (unlikely(sge->length == 0))
			continue;
		if (unlikely(cursor.at == cursor.end))
			cursor.at = cursor.start;
		put_pointer(cursor.at, sge);
		cursor.at += DV_SEGMENT;
		count++;
	}
	return count;
}

static __rte_noinline void
put_pieces(char *at, char *end, char *start, const struct weir_send_wr *wr)
{
	for (const struct weir_sge *sge = wr->sges; sge < wr->sges + wr->nb_sges; sge++) {
		size_t before_end = RTE_MIN((size_t)sge->length, (size_t)(end - at));

		if (before_end > 0)
			memcpy(at, sge->addr, before_end);
		at += before_end;
		if (before_end == sge->length)
			continue;
		memcpy(start, (const char *)sge->addr + before_end, sge->length - before_end);
		at = start + (sge->length - before_end);
	}
}

static __rte_always_inline uint32_t
put_inline(struct cursor cursor, const struct weir_send_wr *wr, uint32_t length)
{
	char *bytes = cursor.at + sizeof(rte_be32_t);

	*(rte_be32_t *)cursor.at = rte_cpu_to_be_32(length | MLX5_INLINE_SEG);
	if (likely(wr->nb_sges == 1 && length <= (size_t)(cursor.end - bytes)))
		weir_copy(bytes, wr->sges[0].addr, length);
	else
		put_pieces(bytes, cursor.end, cursor.start, wr);
	return ROUND_UP_DIV(sizeof(rte_be32_t) + length, DV_SEGMENT);
}

static __rte_always_inline uint32_t
opcode_of(const struct weir_send_wr *wr)
{
	static const uint8_t opcodes[][2] = {
		[WEIR_OP_SEND] = {MLX5_OPCODE_SEND, MLX5_OPCODE_SEND_IMM},
		[WEIR_OP_WRITE] = {MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_RDMA_WRITE_IMM},
		[WEIR_OP_READ] = {MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_RDMA_READ},
	};

	return opcodes[wr->opcode][(wr->flags & WEIR_WR_IMM) != 0];
}

/* Returns the size of the WQE, in segments. All that comes before its data fits the first block. */
static __rte_always_inline uint32_t
put_send(const struct dv_sq *sq, uint16_t head, const struct weir_send_wr *wr, uint32_t length)
{
	struct control *control = (struct control *)dv_sq_block(sq, head);
	struct cursor cursor = {
		.at = (char *)(control + 1),
		.end = sq->queue.ring + (size_t)(sq->queue.mask + 1) * DV_BLOCK,
		.start = sq->queue.ring,
	};
	uint32_t size = 1;

	control->counter_opcode = rte_cpu_to_be_32((uint32_t)head << 8 | opcode_of(wr));
	control->flags = wr->flags & WEIR_WR_SIGNAL ? RTE_BE32(MLX5_WQE_CTRL_CQ_UPDATE) : 0;
	control->imm = wr->flags & WEIR_WR_IMM ? wr->imm : 0;
	if (wr->opcode != WEIR_OP_SEND) {
		*(struct mlx5_wqe_raddr_seg *)cursor.at = (struct mlx5_wqe_raddr_seg){
			rte_cpu_to_be_64(wr->remote_addr), rte_cpu_to_be_32(wr->rkey), 0};
		cursor.at += DV_SEGMENT;
		size++;
	}
	if ((wr->flags & WEIR_WR_INLINE) && length > 0)
		size += put_inline(cursor, wr, length);
	else
		size += put_pointers(cursor, wr);
	control->qp_size = rte_cpu_to_be_32(sq->queue.number << 8 | size);
	return size;
}

/* Unless "to_adapter", the requests only get slots, from which they are flushed. */
static __rte_always_inline uint16_t
sends_take(struct dv_qp *qp, const struct weir_send_wr *wrs, uint16_t count, bool to_adapter)
{
	struct verbs_queue *queue = &qp->verbs.sq;
	const uint32_t full = queue->completed + qp->verbs.qp.conf.send_depth;
	const uint32_t first = queue->posted;
	uint32_t posted = first;
	uint16_t head = qp->sq.head;
	uint16_t last = head;
	uint32_t size = 0;

	for (const struct weir_send_wr *wr = wrs; wr != wrs + count; wr++, posted++) {
		int64_t length = verbs_request_length(&qp->verbs, wr);

		if (unlikely(length < 0 || posted == full)) {
			rte_errno = length < 0 ? EINVAL : EAGAIN;
			break;
		}
		queue->slots[posted & queue->mask] = (struct verbs_slot){
			.id = wr->id, .length = length, .opcode = wr->opcode, .block = head};
		if (!to_adapter)
			continue;
		size = put_send(&qp->sq, head, wr, length);
		last = head;
		head += ROUND_UP_DIV(size, DV_BLOCK / DV_SEGMENT);
	}
	queue->posted = posted;
	qp->sq.head = head;
	if (size > 0)
		dv_sq_ring(&qp->sq, last,
			   posted - first == 1 && size > 1 &&
				   size * DV_SEGMENT <= qp->sq.doorbell->blueflame_max);
	return posted - first;
}

static __rte_cold __rte_noinline uint16_t
sends_take_to_flush(struct dv_qp *qp, const struct weir_send_wr *wrs, uint16_t count)
{
	return sends_take(qp, wrs, count, false);
}

/* Returns whether the QP takes sends yet. */
static __rte_cold __rte_noinline bool
sq_open(struct dv_qp *qp)
{
	if (!__atomic_load_n(&qp->verbs.may_send, __ATOMIC_ACQUIRE))
		return false;
	/* A QP that failed before it was ready has nothing on the adapter, and must get nothing. */
	qp->verbs.sq.abandoned |= !qp->verbs.was_up;
	dv_queue_list(&qp->sq.queue);
	return true;
}

uint16_t
dv_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct dv_qp *qp = dv_qp_of(verbs_qp_of(base));

	if (unlikely(!qp->sq.queue.listed) && !sq_open(qp)) {
		rte_errno = EINVAL;
		return 0;
	}
	if (unlikely(qp->verbs.sq.abandoned))
		return sends_take_to_flush(qp, wrs, count);
	return sends_take(qp, wrs, count, true);
}

/* A WQE is one pointer. In place of an empty one goes the mark that ends a list. */
static __rte_always_inline void
put_recv(const struct dv_queue *queue, uint32_t position, const struct weir_sge *sge)
{
	static const struct weir_sge end_of_list = {.lkey = MLX5_INVALID_LKEY};

	put_pointer(queue->ring + (size_t)(position & queue->mask) * DV_SEGMENT,
		    likely(sge->length > 0) ? sge : &end_of_list);
}

uint16_t
dv_post_recv(struct weir_qp *base, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct dv_qp *qp = dv_qp_of(verbs_qp_of(base));
	struct verbs_queue *queue = &qp->verbs.rq;
	uint32_t room = base->conf.recv_depth - (queue->posted - queue->completed);
	uint32_t posted = queue->posted;

	if (unlikely(!qp->rq.listed))
		dv_queue_list(&qp->rq);
	if (unlikely(count > room)) {
		rte_errno = EAGAIN;
		count = room;
	}
	for (const struct weir_recv_wr *wr = wrs; wr != wrs + count; wr++, posted++) {
		uint32_t index = posted & queue->mask;

		queue->slots[index] = (struct verbs_slot){.id = wr->id, .length = wr->sge.length};
		qp->buffers[index] = wr->sge.addr;
		put_recv(&qp->rq, posted, &wr->sge);
	}
	queue->posted = posted;
	if (likely(!queue->abandoned))
		dv_queue_publish(&qp->rq, posted);
	return count;
}
