/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/range.h"

#include <rte_mbuf.h>

#include "base/error.h"

int
weir_range_check(const void *addr, size_t length)
{
	if (addr == NULL || length == 0)
		return weir_fail(EINVAL, "there is no memory to register");
	if (length > UINTPTR_MAX - (uintptr_t)addr)
		return weir_fail(EINVAL, "%zu bytes at %p run past the end of memory", length,
				 addr);
	return 0;
}

/* DPDK does not mark pools of mbufs, but every mbuf names its pool. */
static bool
pool_holds_mbufs(const struct rte_mempool *pool)
{
	const struct rte_mempool_objhdr *first = STAILQ_FIRST(&pool->elt_list);

	return first != NULL &&
	       pool->private_data_size >= sizeof(struct rte_pktmbuf_pool_private) &&
	       pool->elt_size >= sizeof(struct rte_mbuf) &&
	       ((const struct rte_mbuf *)(first + 1))->pool == pool;
}

struct overlap_search {
	uintptr_t start;
	uintptr_t end;
	bool found;
};

static void
overlap_test(struct overlap_search *search, const void *addr, size_t length)
{
	search->found |= search->start < (uintptr_t)addr + length && (uintptr_t)addr < search->end;
}

static void
overlap_visit_pinned(struct rte_mempool *pool __rte_unused, void *search, void *object,
		     unsigned int index __rte_unused)
{
	const struct rte_mbuf *mbuf = object;

	overlap_test(search, mbuf->buf_addr, mbuf->buf_len);
}

static void
overlap_visit(struct rte_mempool *pool, void *search)
{
	const struct rte_mempool_memhdr *chunk;

	if (!pool_holds_mbufs(pool))
		return;
	STAILQ_FOREACH(chunk, &pool->mem_list, next)
		overlap_test(search, chunk->addr, chunk->len);
	if (rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF)
		rte_mempool_obj_iter(pool, overlap_visit_pinned, search);
}

int
weir_range_check_exposable(const void *addr, size_t length)
{
	struct overlap_search search = {(uintptr_t)addr, (uintptr_t)addr + length, false};

	rte_mempool_walk(overlap_visit, &search);
	if (search.found)
		return weir_fail(EPERM,
				 "that range holds message buffers, which no peer may reach");
	return 0;
}
