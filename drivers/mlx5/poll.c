/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading CQEs. */

#include <rte_cycles.h>
#include <rte_log.h>

#include "base/copy.h"
#include "io.h"

#define FORMAT_MASK (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)

#define ARRIVAL(opcode_, flags_)                                                                   \
	{                                                                                          \
		.is_known = true, .receives = true, .opcode = (opcode_), .flags = (flags_)         \
	}

/* What an entry is, by the high half of its last byte. */
static const struct kind {
	bool is_known;
	bool receives;
	bool failed;
	uint8_t opcode; /* These two are an arrival's. */
	uint8_t flags;
} __rte_aligned(8) kinds[16] = {
	[MLX5_CQE_REQ] = {.is_known = true},
	[MLX5_CQE_REQ_ERR] = {.is_known = true, .failed = true},
	[MLX5_CQE_RESP_WR_IMM] = ARRIVAL(WEIR_OP_RECV_WRITE, WEIR_WR_IMM),
	[MLX5_CQE_RESP_SEND] = ARRIVAL(WEIR_OP_RECV, 0),
	[MLX5_CQE_RESP_SEND_IMM] = ARRIVAL(WEIR_OP_RECV, WEIR_WR_IMM),
	[MLX5_CQE_RESP_SEND_INV] = ARRIVAL(WEIR_OP_RECV, 0),
	[MLX5_CQE_RESP_ERR] = {.is_known = true, .receives = true, .failed = true},
};

static __rte_always_inline const struct kind *
kind_of(uint8_t op_own)
{
	return &kinds[op_own >> 4];
}

static __rte_always_inline uint32_t
key_in(const struct mlx5_cqe64 *cqe, uint8_t op_own)
{
	return dv_key(load_cqe_qp_number(cqe), kind_of(op_own)->receives);
}

uint32_t
dv_entry_key(const struct mlx5_cqe64 *cqe)
{
	return key_in(cqe, cqe->op_own);
}

static enum ibv_wc_status
status_of(uint8_t syndrome)
{
	static const uint8_t statuses[UINT8_MAX + 1] = {
		[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
		[MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
		[MLX5_CQE_SYNDROME_MW_BIND_ERR] = IBV_WC_MW_BIND_ERR,
		[MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
		[MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR,
	};

	return statuses[syndrome] ?: IBV_WC_GENERAL_ERR;
}

/* The status that a program sees has lost what the adapter's maker would ask for. */
static void
log_entry(const struct weir_cq *cq, const struct mlx5_cqe64 *cqe)
{
	const struct mlx5_err_cqe *error = (const struct mlx5_err_cqe *)cqe;

	WEIR_LOG(WARNING,
		 "%s wrote a bad CQE for QP %#x: op_own %#04x, WQE counter %u, "
		 "syndrome 0x%02x, vendor syndrome 0x%02x",
		 cq->dev->name, load_cqe_qp_number(cqe), cqe->op_own,
		 rte_be_to_cpu_16(cqe->wqe_counter), error->syndrome, error->vendor_err_synd);
}

/* The take_ functions return how many completions they wrote. */

static __rte_cold __rte_noinline uint16_t
take_failure(struct verbs_queue *queue, uint32_t position, const struct mlx5_cqe64 *cqe,
	     struct weir_wc *wc)
{
	enum ibv_wc_status status = status_of(((const struct mlx5_err_cqe *)cqe)->syndrome);

	if (!queue->halted && status != IBV_WC_WR_FLUSH_ERR && status != IBV_WC_RETRY_EXC_ERR)
		log_entry(&queue->cq->cq, cqe);
	return verbs_queue_fail(queue, position, status, wc);
}

/* No later entry is believed. The control side fails the QP, and only then does it flush. */
static __rte_cold __rte_noinline uint16_t
take_nonsense(struct verbs_queue *queue, const struct mlx5_cqe64 *cqe, int error)
{
	log_entry(&queue->cq->cq, cqe);
	queue->abandoned = true;
	verbs_qp_note_fault(queue->qp, error);
	return 0;
}

static __rte_cold __rte_noinline void
give_up_device(const struct weir_cq *cq, const struct mlx5_cqe64 *cqe)
{
	if (verbs_dev_note_nonsense(verbs_dev_of(cq->dev)))
		log_entry(cq, cqe);
}

/* The entry names its WQE's first block. We never let a READ's answer come in the entry. */
static __rte_always_inline uint16_t
take_send(struct verbs_queue *queue, const struct mlx5_cqe64 *cqe, uint8_t op_own,
	  struct weir_wc *wc)
{
	uint16_t block = rte_be_to_cpu_16(cqe->wqe_counter);

	for (uint32_t position = queue->completed; position != queue->posted; position++) {
		const struct verbs_slot *slot = &queue->slots[position & queue->mask];

		if (slot->block != block)
			continue;
		if (unlikely(kind_of(op_own)->failed))
			return take_failure(queue, position, cqe, wc);
		if (unlikely(op_own & FORMAT_MASK))
			break;
		*wc = (struct weir_wc){.id = slot->id, .opcode = slot->opcode};
		queue->completed = position + 1;
		queue->flush_at = 0;
		return 1;
	}
	return take_nonsense(queue, cqe, EBADMSG);
}

/* How long a message can be that comes in an entry of this format (scatter-to-CQE). */
static __rte_always_inline uint32_t
room_in_entry(const struct dv_ring *ring, uint8_t format)
{
	if (format == MLX5_INLINE_SCATTER_32)
		return 32;
	return format == MLX5_INLINE_SCATTER_64 ? ring->entry_size - sizeof(struct mlx5_cqe64) : 0;
}

/* The longer ones are in the first half of a wide entry, before its fields. */
static __rte_always_inline const void *
bytes_in_entry(const struct mlx5_cqe64 *cqe, uint8_t format)
{
	return format == MLX5_INLINE_SCATTER_64 ? cqe - 1 : cqe;
}

/* Receives complete in the order that they were posted. */
static __rte_always_inline uint16_t
take_recv(struct dv_qp *qp, const struct dv_ring *ring, const struct mlx5_cqe64 *cqe,
	  uint8_t op_own, struct weir_wc *wc)
{
	struct verbs_queue *queue = &qp->verbs.rq;
	const uint32_t position = queue->completed;
	const uint32_t index = position & queue->mask;
	const uint32_t length = rte_be_to_cpu_32(cqe->byte_cnt);
	const uint8_t format = op_own & FORMAT_MASK;
	const struct kind *kind = kind_of(op_own);

	if (unlikely(position == queue->posted))
		return take_nonsense(queue, cqe, EBADMSG);
	if (unlikely(kind->failed))
		return take_failure(queue, position, cqe, wc);
	*wc = (struct weir_wc){
		.id = queue->slots[index].id,
		.length = length,
		.imm = cqe->imm_inval_pkey,
		.opcode = kind->opcode,
		.flags = kind->flags,
	};
	if (format != 0 && length > 0) {
		if (unlikely(length > room_in_entry(ring, format)))
			return take_nonsense(queue, cqe, EBADMSG);
		/* The adapter has not written the buffer, and may not have measured it. */
		if (likely(length <= queue->slots[index].length)) {
			weir_copy(qp->buffers[index], bytes_in_entry(cqe, format), length);
		} else {
			wc->status = WEIR_STATUS_LENGTH;
			take_nonsense(queue, cqe, EMSGSIZE);
		}
	}
	queue->completed = position + 1;
	queue->flush_at = 0;
	return 1;
}

/* Or NULL, for nonsense. Both format bits mean compression, which we never ask for. */
static __rte_always_inline struct dv_queue *
queue_named_in(struct dv_cq *cq, const struct mlx5_cqe64 *cqe, uint8_t op_own)
{
	uint32_t key = key_in(cqe, op_own);
	struct dv_queue *queue = *dv_bucket(cq, key);

	if (unlikely(!kind_of(op_own)->is_known || (op_own & FORMAT_MASK) == FORMAT_MASK))
		return NULL;
	while (queue != NULL && unlikely(queue->key != key))
		queue = queue->next;
	return queue;
}

/* It stops for good at an entry that is of no known queue: to skip one might lose a message. */
static __rte_noinline uint16_t
ring_poll(struct dv_cq *cq, struct dv_ring *ring, struct weir_wc *wcs, uint16_t max)
{
	const struct mlx5_cqe64 *cqe;
	struct weir_wc *wc = wcs;
	uint32_t index = ring->consumed;
	uint8_t op_own;

	for (; wc != wcs + max && (cqe = dv_ring_peek(ring, index, &op_own)) != NULL; index++) {
		struct dv_queue *queue = queue_named_in(cq, cqe, op_own);

		if (unlikely(queue == NULL)) {
			give_up_device(&cq->verbs.cq, cqe);
			break;
		}
		if (unlikely(queue->verbs->abandoned))
			continue;
		if (!kind_of(op_own)->receives)
			wc += take_send(queue->verbs, cqe, op_own, wc);
		else
			wc += take_recv(container_of(queue, struct dv_qp, rq), ring, cqe, op_own,
					wc);
	}
	if (index != ring->consumed) {
		ring->consumed = index;
		dv_ring_release(ring);
	}
	return wc - wcs;
}

static __rte_noinline uint16_t
cq_poll_in_full(struct verbs_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	uint32_t nb_parts = __atomic_load_n(&cq->nb_parts, __ATOMIC_ACQUIRE);
	uint16_t count = 0;
	uint64_t now = 0;

	if (!weir_mailbox_is_empty(&cq->mailbox))
		weir_mailbox_read(&cq->mailbox);
	if (!TAILQ_EMPTY(&cq->halted))
		now = rte_rdtsc();
	for (uint32_t i = 0; i < nb_parts && count < max; i++) {
		cq->next_part = cq->next_part + 1 < nb_parts ? cq->next_part + 1 : 0;
		count += ring_poll(dv_cq_of(cq), &dv_cq_of(cq)->rings[cq->next_part], wcs + count,
				   max - count);
	}
	if (now != 0 && count < max)
		count += verbs_cq_flush(cq, now, wcs + count, max - count);
	return count;
}

uint16_t
dv_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct verbs_cq *cq = verbs_cq_of(base);

	if (unlikely(__atomic_load_n(&cq->nb_parts, __ATOMIC_RELAXED) > 1 ||
		     !weir_mailbox_is_empty(&cq->mailbox) || !TAILQ_EMPTY(&cq->halted)))
		return cq_poll_in_full(cq, wcs, max);
	return ring_poll(dv_cq_of(cq), &dv_cq_of(cq)->rings[0], wcs, max);
}
