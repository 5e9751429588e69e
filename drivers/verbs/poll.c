/* SPDX-License-Identifier: BSD-3-Clause */

/* From the device's completions to the caller's. */

#include <rte_cycles.h>

#include "generic.h"

#define POLL_BURST 64

/* Returns how many completions it wrote: none for a request that we alone had signalled. */
static inline uint16_t
cq_take(const struct generic_cq *cq, const struct ibv_wc *theirs, struct weir_wc *wc)
{
	uint32_t handle = theirs->wr_id >> 32;
	uint32_t position = theirs->wr_id;
	struct verbs_queue *queue =
		__atomic_load_n(&cq->queues[handle % GENERIC_QUEUES_MAX], __ATOMIC_ACQUIRE);
	const struct verbs_slot *slot;

	if (unlikely(queue == NULL || queue->handle != handle ||
		     position - queue->completed >= queue->posted - queue->completed))
		return 0;
	if (unlikely(theirs->status != IBV_WC_SUCCESS))
		return verbs_queue_fail(queue, position, theirs->status, wc);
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

uint16_t
generic_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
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
		count += cq_take(generic_cq_of(cq), &theirs[i], &wcs[count]);
	if (unlikely(now != 0) && polled < wanted)
		count += verbs_cq_flush(cq, now, wcs + count, max - count);
	return count;
}
