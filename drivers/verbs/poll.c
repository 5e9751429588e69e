/* SPDX-License-Identifier: BSD-3-Clause */

/* From the device's completions to the caller's, and the flush that a device leaves undone. */

#include <rte_cycles.h>

#include "verbs.h"

#define POLL_BURST 64

/*
 * rxe and siw leave some requests of a failed QP unflushed, such as those posted after
 * the fault. A queue that has stood still this long in the error state is flushed here.
 */
#define FLUSH_PATIENCE_MS 20

/* The largest RDMA MTU that any Ethernet path carries. */
#define SAFE_MTU 1024

void
verbs_queue_note_halted(struct verbs_queue *queue)
{
	if (!queue->halted)
		TAILQ_INSERT_TAIL(&queue->cq->halted, queue, link);
	queue->halted = true;
	queue->flush_at = 0;
}

static bool
queue_holds_large_packets(const struct verbs_queue *queue)
{
	for (uint32_t i = queue->completed; i != queue->posted; i++)
		if (queue->slots[i & queue->mask].length > SAFE_MTU)
			return queue->qp->mtu > SAFE_MTU;
	return false;
}

static enum weir_status
status_of(const struct verbs_queue *queue, enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_WR_FLUSH_ERR:
		return WEIR_STATUS_FLUSHED;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return WEIR_STATUS_RNR;
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR: /* rxe's word for a receive that is too short. */
		return WEIR_STATUS_LENGTH;
	case IBV_WC_LOC_QP_OP_ERR: /* siw's for any failure to send, a reset included. */
		return verbs_dev_of(queue->cq->cq.dev)->is_iwarp ? WEIR_STATUS_BROKEN
								 : WEIR_STATUS_FATAL;
	case IBV_WC_LOC_PROT_ERR:
		return WEIR_STATUS_LOCAL_ACCESS;
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_REM_ACCESS_ERR:
		return WEIR_STATUS_REMOTE_ACCESS;
	case IBV_WC_RETRY_EXC_ERR:
		return queue_holds_large_packets(queue) ? WEIR_STATUS_LARGE_LOST
							: WEIR_STATUS_PEER_LOST;
	case IBV_WC_BAD_RESP_ERR:
		return WEIR_STATUS_PROTOCOL;
	default:
		return WEIR_STATUS_FATAL;
	}
}

/* Returns how many completions it wrote: none for the first half of a pair. */
static uint16_t
queue_fail_slot(struct verbs_queue *queue, uint32_t position, enum weir_status status,
		struct weir_wc *wc)
{
	const struct verbs_slot *slot = &queue->slots[position & queue->mask];

	queue->completed = position + 1;
	if (slot->flags & VERBS_SLOT_LEADS) {
		queue->carried = status;
		return 0;
	}
	*wc = (struct weir_wc){.id = slot->id, .status = queue->carried ?: status};
	queue->carried = WEIR_STATUS_OK;
	return 1;
}

/* Returns how many completions it wrote: none for a request that we alone had signalled. */
static inline uint16_t
cq_take(const struct verbs_cq *cq, const struct ibv_wc *theirs, struct weir_wc *wc)
{
	uint32_t handle = theirs->wr_id >> 32;
	uint32_t position = theirs->wr_id;
	struct verbs_queue *queue =
		__atomic_load_n(&cq->queues[handle % VERBS_QUEUES_MAX], __ATOMIC_ACQUIRE);
	const struct verbs_slot *slot;

	if (unlikely(queue == NULL || queue->handle != handle ||
		     position - queue->completed >= queue->posted - queue->completed))
		return 0;
	if (unlikely(theirs->status != IBV_WC_SUCCESS)) {
		verbs_queue_note_halted(queue);
		return queue_fail_slot(queue, position, status_of(queue, theirs->status), wc);
	}
	slot = &queue->slots[position & queue->mask];
	queue->completed = position + 1;
	queue->flush_at = 0;
	*wc = (struct weir_wc){
		.id = slot->id,
		.length = theirs->byte_len,
		.imm = theirs->imm_data,
		.opcode = theirs->opcode == IBV_WC_RECV_RDMA_WITH_IMM ? WEIR_OP_RECV_WRITE
								      : slot->opcode,
		.flags = theirs->wc_flags & IBV_WC_WITH_IMM ? WEIR_WR_IMM : 0,
	};
	return (slot->flags & WEIR_WR_SIGNAL) != 0;
}

/* The CQ was found empty after "now", so the device has said all that it had to say. */
static __rte_cold uint16_t
cq_flush(struct verbs_cq *cq, uint64_t now, struct weir_wc *wcs, uint16_t max)
{
	struct verbs_queue *queue;
	uint16_t count = 0;

	TAILQ_FOREACH(queue, &cq->halted, link) {
		if (queue->completed == queue->posted)
			continue;
		if (queue->flush_at == 0)
			queue->flush_at = rte_rdtsc() + FLUSH_PATIENCE_MS * rte_get_tsc_hz() / 1000;
		queue->abandoned |= now >= queue->flush_at;
		while (queue->abandoned && queue->completed != queue->posted && count < max)
			count += queue_fail_slot(queue, queue->completed, WEIR_STATUS_FLUSHED,
						 &wcs[count]);
	}
	return count;
}

uint16_t
verbs_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct verbs_cq *cq = verbs_cq_of(base);
	uint32_t nb_parts = __atomic_load_n(&cq->nb_parts, __ATOMIC_ACQUIRE);
	const int wanted = RTE_MIN(max, POLL_BURST);
	struct ibv_wc theirs[POLL_BURST];
	uint16_t count = 0;
	uint64_t now = 0;
	int polled = 0;

	if (unlikely(!weir_mailbox_is_empty(&cq->mailbox)))
		weir_mailbox_read(&cq->mailbox);
	if (unlikely(!TAILQ_EMPTY(&cq->halted)))
		now = rte_rdtsc();
	for (uint32_t i = 0; i < nb_parts && polled < wanted; i++) {
		cq->next_part = cq->next_part + 1 < nb_parts ? cq->next_part + 1 : 0;
		polled += RTE_MAX(
			ibv_poll_cq(cq->parts[cq->next_part].ibv, wanted - polled, theirs + polled),
			0);
	}
	for (int i = 0; i < polled; i++)
		count += cq_take(cq, &theirs[i], &wcs[count]);
	if (unlikely(now != 0) && polled < wanted)
		count += cq_flush(cq, now, wcs + count, max - count);
	return count;
}
