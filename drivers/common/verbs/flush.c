/* SPDX-License-Identifier: BSD-3-Clause */

/* Completions that failed, and the flush that a device leaves undone. */

#include <rte_cycles.h>

#include "verbs.h"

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

uint16_t
verbs_queue_fail(struct verbs_queue *queue, uint32_t position, enum ibv_wc_status status,
		 struct weir_wc *wc)
{
	verbs_queue_note_halted(queue);
	return queue_fail_slot(queue, position, status_of(queue, status), wc);
}

uint16_t
verbs_cq_flush(struct verbs_cq *cq, uint64_t now, struct weir_wc *wcs, uint16_t max)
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
