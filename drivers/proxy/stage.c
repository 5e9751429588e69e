/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Outgoing staging. A QP takes whole blocks and fills them in order, so only its own commands
 * hold a block, and it goes back when the last of those retires.
 */

#include "proxy.h"

/* A QP may have two blocks, and beyond that this fraction of those that are left. */
#define SHARE_MIN 2
#define SHARE 8

static inline bool
stage_allows(const struct proxy_stage *stage, uint32_t held)
{
	return (held < SHARE_MIN ? held : (uint64_t)held * SHARE) < stage->blocks_left;
}

static void
qp_stop_holding(struct proxy_qp *qp)
{
	if (qp->tx.holding)
		LIST_REMOVE(qp, tx.in_holders);
	qp->tx.holding = false;
}

/* An idle QP's last commands may be unsignalled, and would keep their block for good. */
static void
stage_reclaim(struct proxy_stage *stage)
{
	struct proxy_qp *next;

	for (struct proxy_qp *qp = LIST_FIRST(&stage->holders); qp != NULL; qp = next) {
		next = LIST_NEXT(qp, tx.in_holders);
		if (qp->tx.nb_chunks == 0 || proxy_send_probe(qp))
			qp_stop_holding(qp);
	}
}

static struct proxy_chunk *
block_take(struct proxy_qp *qp, uint32_t size)
{
	struct proxy_stage *stage = qp->tx.stage;
	struct proxy_chunk *chunk;

	if (!stage_allows(stage, qp->tx.nb_chunks))
		return NULL;
	chunk = proxy_pool_take(&stage->pool, size);
	if (chunk != NULL) {
		stage->blocks_left--;
		stage->blocks_held++;
	} else if (rte_errno == ENOMEM && stage->blocks_held > 0) {
		stage->blocks_left = 0; /* It makes do with the blocks that it has. */
	} else if (rte_errno == ENOMEM) {
		proxy_qp_starve(qp);
	}
	return chunk;
}

/* A SEND that no block holds goes alone, so that a QP has one such chunk at most. */
static struct proxy_chunk *
oversize_take(struct proxy_qp *qp, uint32_t length)
{
	struct proxy_chunk *chunk;

	if (qp->tx.nb_chunks > 0)
		return NULL;
	chunk = proxy_pool_take(&qp->tx.stage->pool, length);
	if (chunk == NULL && rte_errno == ENOMEM)
		proxy_qp_starve(qp);
	return chunk;
}

static __rte_noinline bool
qp_add_chunk(struct proxy_qp *qp, uint32_t length, uint8_t *flags)
{
	uint32_t block_size = proxy_dev_of(qp->qp.dev)->block_size;
	struct proxy_chunk *chunk =
		length > block_size ? oversize_take(qp, length) : block_take(qp, block_size);

	if (chunk == NULL) {
		/* One that has its share waits for its own blocks, and one that has not for any. */
		if (qp->tx.nb_chunks >= SHARE_MIN)
			proxy_send_probe(qp);
		else
			stage_reclaim(qp->tx.stage);
		return false;
	}
	chunk->next = NULL;
	*(qp->tx.newest != NULL ? &qp->tx.newest->next : &qp->tx.oldest) = chunk;
	qp->tx.newest = chunk;
	qp->tx.newest_used = 0;
	qp->tx.nb_chunks++;
	/* From half its share on, blocks must come back while it still has some to fill. */
	if (length > block_size || !stage_allows(qp->tx.stage, 2 * qp->tx.nb_chunks))
		*flags |= WEIR_WR_SIGNAL;
	return true;
}

uint8_t *
proxy_stage_take(struct proxy_qp *qp, struct proxy_buffer *buffer, uint8_t *flags)
{
	struct proxy_chunk *chunk = qp->tx.newest;
	uint32_t offset;

	if ((chunk == NULL || buffer->length > chunk->size - qp->tx.newest_used) &&
	    !qp_add_chunk(qp, buffer->length, flags))
		return NULL;
	chunk = qp->tx.newest;
	offset = qp->tx.newest_used;
	qp->tx.newest_used += RTE_ALIGN_CEIL(buffer->length, RING_LINE);
	chunk->busy_until = qp->tx.commands + 1;
	buffer->area = chunk->area;
	buffer->offset = chunk->offset + offset;
	if (unlikely(!qp->tx.holding)) {
		qp->tx.holding = true;
		LIST_INSERT_HEAD(&qp->tx.stage->holders, qp, tx.in_holders);
	}
	return chunk->addr + offset;
}

void
proxy_stage_release(struct proxy_qp *qp, uint32_t retired)
{
	uint32_t block_size = proxy_dev_of(qp->qp.dev)->block_size;
	struct proxy_stage *stage = qp->tx.stage;
	struct proxy_chunk *chunk;

	while ((chunk = qp->tx.oldest) != NULL && (int32_t)(retired - chunk->busy_until) >= 0) {
		qp->tx.oldest = chunk->next;
		qp->tx.nb_chunks--;
		stage->blocks_left += chunk->size == block_size;
		stage->blocks_held -= chunk->size == block_size;
		proxy_pool_give(&stage->pool, chunk);
	}
	if (chunk == NULL)
		qp->tx.newest = NULL;
}

void
proxy_stage_leave(struct proxy_qp *qp)
{
	proxy_stage_release(qp, qp->tx.commands);
	qp_stop_holding(qp);
}
