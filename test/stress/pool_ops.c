/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A mempool driver that TSan can see into, unlike DPDK's. It orders the thread that
 * frees an mbuf before the one that next allocates that same mbuf, and no others,
 * so it hides no race.
 */

#include <stdlib.h>

#include <rte_mempool.h>

/* Each cell holds an object or NULL. Threads start their search wherever the last one ended. */
struct shelf {
	unsigned int next_put;
	unsigned int next_get;
	int count;
	void *cells[];
};

static int
shelf_alloc(struct rte_mempool *pool)
{
	pool->pool_data = calloc(1, sizeof(struct shelf) + pool->size * sizeof(void *));
	return pool->pool_data == NULL ? -ENOMEM : 0;
}

static void
shelf_free(struct rte_mempool *pool)
{
	free(pool->pool_data);
}

static void **
shelf_next(const struct rte_mempool *pool, unsigned int *cursor)
{
	struct shelf *shelf = pool->pool_data;

	return &shelf->cells[__atomic_fetch_add(cursor, 1, __ATOMIC_RELAXED) % pool->size];
}

static int
shelf_put(struct rte_mempool *pool, void *const *objects, unsigned int count)
{
	struct shelf *shelf = pool->pool_data;

	for (unsigned int done = 0; done < count;) {
		void *empty = NULL;

		done += __atomic_compare_exchange_n(shelf_next(pool, &shelf->next_put), &empty,
						    objects[done], false, __ATOMIC_RELEASE,
						    __ATOMIC_RELAXED);
	}
	__atomic_fetch_add(&shelf->count, count, __ATOMIC_RELAXED);
	return 0;
}

static int
shelf_get(struct rte_mempool *pool, void **objects, unsigned int count)
{
	struct shelf *shelf = pool->pool_data;

	if (__atomic_sub_fetch(&shelf->count, count, __ATOMIC_RELAXED) < 0) {
		__atomic_fetch_add(&shelf->count, count, __ATOMIC_RELAXED);
		return -ENOBUFS;
	}
	for (unsigned int done = 0; done < count;) {
		objects[done] = __atomic_exchange_n(shelf_next(pool, &shelf->next_get), NULL,
						    __ATOMIC_ACQUIRE);
		done += objects[done] != NULL;
	}
	return 0;
}

static unsigned int
shelf_count(const struct rte_mempool *pool)
{
	const struct shelf *shelf = pool->pool_data;

	return __atomic_load_n(&shelf->count, __ATOMIC_RELAXED);
}

static const struct rte_mempool_ops shelf_ops = {
	.name = "shelf",
	.alloc = shelf_alloc,
	.free = shelf_free,
	.enqueue = shelf_put,
	.dequeue = shelf_get,
	.get_count = shelf_count,
};

RTE_MEMPOOL_REGISTER_OPS(shelf_ops);
