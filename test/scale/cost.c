/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a channel costs: all that malloc has handed out since before the first, touched or not,
 * and its buffers with their headers and padding.
 */

#include <malloc.h>

#include "crowd.h"

static size_t heap_before;

static size_t
heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

void
cost_start(void)
{
	heap_before = heap_bytes();
}

void
cost_report(const struct rte_mbuf *received)
{
	const struct rte_mempool *pool = received->pool;
	double buffer = pool->header_size + pool->elt_size + pool->trailer_size;
	double heap = (double)(heap_bytes() - heap_before);

	crowd_report("heap_each", heap / crowd.size);
	crowd_report("bytes_each", (heap + buffer * rte_mempool_in_use_count(pool)) / crowd.size);
}
