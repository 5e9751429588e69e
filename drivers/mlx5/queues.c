/* SPDX-License-Identifier: BSD-3-Clause */

/* A CQ's table of the queues that complete on it, and the purge of one that has gone. */

#include <string.h>

#include "io.h"

void
dv_queue_list(struct dv_queue *queue)
{
	struct verbs_cq *cq = queue->verbs->cq;
	struct dv_queue **bucket = dv_bucket(dv_cq_of(cq), queue->key);

	/* It may tell of a destroyed queue that had this one's number, or its room in the ring. */
	weir_mailbox_read(&cq->mailbox);
	queue->next = *bucket;
	*bucket = queue;
	queue->listed = true;
}

/* The owner bit belongs to the place, and not to the entry. */
static void
entry_move(const struct dv_ring *ring, uint32_t from, uint32_t to)
{
	const size_t first_half = ring->entry_size - sizeof(struct mlx5_cqe64);
	const struct mlx5_cqe64 *source = dv_ring_entry(ring, from);
	struct mlx5_cqe64 *target = dv_ring_entry(ring, to);
	uint8_t owner = target->op_own & MLX5_CQE_OWNER_MASK;

	memcpy((char *)target - first_half, (const char *)source - first_half, ring->entry_size);
	target->op_own = (source->op_own & ~MLX5_CQE_OWNER_MASK) | owner;
}

/* The others' entries close up towards the newest. The adapter writes only beyond that. */
static void
ring_purge(struct dv_ring *ring, uint32_t key)
{
	uint32_t produced = ring->consumed;
	uint32_t removed = 0;
	uint8_t op_own;

	while (dv_ring_peek(ring, produced, &op_own) != NULL)
		produced++;
	for (uint32_t index = produced; index-- != ring->consumed;) {
		if (dv_entry_key(dv_ring_entry(ring, index)) == key)
			removed++;
		else if (removed > 0)
			entry_move(ring, index, index + removed);
	}
	ring->consumed += removed;
	rte_io_wmb();
	dv_ring_release(ring);
}

void
dv_queue_forget(struct verbs_queue *gone)
{
	struct dv_qp *qp = dv_qp_of(gone->qp);
	struct dv_queue *queue = gone == &qp->verbs.sq ? &qp->sq.queue : &qp->rq;
	struct dv_cq *cq = dv_cq_of(gone->cq);
	struct dv_queue **link = dv_bucket(cq, queue->key);

	if (!queue->listed)
		return;
	while (*link != queue)
		link = &(*link)->next;
	*link = queue->next;
	ring_purge(&cq->rings[gone->part - cq->verbs.parts], queue->key);
}
