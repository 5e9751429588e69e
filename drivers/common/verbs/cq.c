/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues, and the places that work queues have on them. */

#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>

#include "verbs.h"

/* As deep as the device grants, up to "depth". */
static struct verbs_cq_part *
cq_add_part(struct verbs_cq *cq, uint32_t depth)
{
	const struct verbs_dev *dev = verbs_dev_of(cq->cq.dev);
	struct verbs_cq_part *part = &cq->parts[cq->nb_parts];
	int error = ENOMEM;

	depth = cq->nb_parts == VERBS_CQ_PARTS_MAX ? 0 : RTE_MIN(depth, dev->max_part_depth);
	for (; depth > 0; depth /= 2) {
		part->ibv = dev->ops->create_part(cq, depth);
		error = errno;
		if (part->ibv == NULL)
			continue;
		part->room = RTE_MIN(depth, (uint32_t)part->ibv->cqe);
		__atomic_store_n(&cq->nb_parts, cq->nb_parts + 1, __ATOMIC_RELEASE);
		return part;
	}
	weir_fail(error, "cannot create a completion queue on %s: %s%s", dev->dev.name,
		  strerror(error), verbs_memory_remedy(error));
	return NULL;
}

int
verbs_cq_start(struct verbs_cq *cq, struct weir_dev *dev, uint32_t depth)
{
	cq->cq.dev = dev;
	TAILQ_INIT(&cq->halted);
	if (cq_add_part(cq, depth) == NULL)
		return -rte_errno;
	cq->part_depth = cq->parts[0].room;
	cq->cq.depth = RTE_MIN(depth, cq->part_depth * VERBS_CQ_PARTS_MAX);
	return 0;
}

void
verbs_cq_finish(struct verbs_cq *cq)
{
	struct verbs_qp *next;

	for (struct verbs_qp *qp = LIST_FIRST(&verbs_dev_of(cq->cq.dev)->qps); qp != NULL;
	     qp = next) {
		next = LIST_NEXT(qp, link);
		if (qp->destroyed && (qp->sq.cq == cq || qp->rq.cq == cq))
			verbs_qp_bury(qp);
	}
	weir_mailbox_read(&cq->mailbox);
	for (uint32_t i = 0; i < cq->nb_parts; i++)
		ibv_destroy_cq(cq->parts[i].ibv);
}

/* In a flush every request completes, so a queue is promised an entry for each slot. */
static struct verbs_cq_part *
cq_find_room(struct verbs_cq *cq, uint32_t depth)
{
	/* If the device would not grant the first part in full, it grants no more now. */
	uint32_t most = cq->part_depth < cq->cq.depth ? cq->part_depth : UINT32_MAX;

	for (uint32_t i = 0; i < cq->nb_parts; i++)
		if (cq->parts[i].room >= RTE_MIN(depth, most))
			return &cq->parts[i];
	return cq_add_part(cq, RTE_MAX(RTE_MIN(depth, most), cq->part_depth));
}

int
verbs_queue_attach(struct verbs_queue *queue, struct verbs_qp *qp, struct weir_cq *base,
		   uint32_t *depth)
{
	struct verbs_cq *cq = verbs_cq_of(base);

	queue->part = cq_find_room(cq, *depth);
	if (queue->part == NULL)
		return -rte_errno;
	*depth = RTE_MIN(*depth, queue->part->room);
	queue->mask = rte_align32pow2(*depth) - 1;
	queue->slots = calloc((size_t)queue->mask + 1, sizeof(*queue->slots));
	if (queue->slots == NULL)
		return weir_fail(ENOMEM, "out of memory");
	queue->promised = *depth;
	queue->part->room -= *depth;
	queue->qp = qp;
	queue->cq = cq;
	hub_object_get(&qp->object);
	return 0;
}

static void
queue_on_halt(struct weir_mail *mail)
{
	verbs_queue_note_halted(container_of(mail, struct verbs_queue, halt));
}

void
verbs_queue_halt(struct verbs_queue *queue)
{
	queue->halt.open = queue_on_halt;
	weir_mailbox_post(&queue->cq->mailbox, &queue->halt);
}

static void
queue_on_detach(struct weir_mail *mail)
{
	struct verbs_queue *queue = container_of(mail, struct verbs_queue, detach);

	if (queue->halted)
		TAILQ_REMOVE(&queue->cq->halted, queue, link);
	verbs_dev_of(queue->cq->cq.dev)->ops->forget(queue);
	hub_object_put(&verbs_hub, &queue->qp->object);
}

void
verbs_queue_detach(struct verbs_queue *queue)
{
	if (queue->cq == NULL)
		return;
	queue->part->room += queue->promised;
	queue->detach.open = queue_on_detach;
	weir_mailbox_post(&queue->cq->mailbox, &queue->detach);
}
