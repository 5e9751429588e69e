/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PROXY_POOL_H
#define WEIR_PROXY_POOL_H

/*
 * Staging memory: chunks, carved from areas that the daemon has registered. A chunk goes back
 * by itself, whatever the order, and is next used for one of its own size.
 *
 * A pool belongs to a CQ's thread. When it runs dry that asks the control side for another
 * area, and tries again in later polls.
 */

#include <rte_bitops.h>

#include "mem/file.h"
#include "proxy/wire.h"

#define PROXY_CHUNK_MIN 256u
#define PROXY_CLASSES 96

struct proxy_dev;

struct proxy_chunk {
	struct proxy_chunk *next;
	uint8_t *addr;
	uint32_t area;
	uint32_t offset;
	uint32_t size;
	uint32_t busy_until; /* Its holder's to use. */
};

struct proxy_area {
	struct proxy_area *next;
	struct weir_mapping file;
	uint32_t handle;
	uint32_t carved;
	uint32_t nb_chunks;
	struct proxy_chunk chunks[];
};

struct proxy_pool {
	struct proxy_chunk *free[PROXY_CLASSES];
	struct proxy_area *areas;
	uint32_t asked; /* For a chunk of this size, and not yet seen the answer. */

	/* The question and its answers. Each is set by one side, and cleared by the other. */
	uint32_t wanted;
	struct proxy_area *fresh;
	bool refused;

	/* The control side's. */
	uint32_t owner; /* The handle of the CQ or QP that its areas belong to. */
	uint32_t access;
	uint64_t size;
	uint64_t full_size; /* Past this it grows only by what is asked. */
};

/* Sizes go up in four steps to a doubling, so less than a fifth of a chunk is wasted. */
static inline uint32_t
proxy_chunk_size(uint32_t length)
{
	uint32_t step;

	if (length <= PROXY_CHUNK_MIN)
		return PROXY_CHUNK_MIN;
	step = (UINT32_C(1) << 29) >> __builtin_clz(length - 1);
	return RTE_ALIGN_CEIL(length, step);
}

static inline struct proxy_chunk **
proxy_pool_class(struct proxy_pool *pool, uint32_t size)
{
	unsigned int top = 31 - __builtin_clz(size);

	return &pool->free[(top - rte_bsf32(PROXY_CHUNK_MIN)) * 4 + (size >> (top - 2)) % 4];
}

struct proxy_chunk *proxy_pool_carve(struct proxy_pool *pool, uint32_t size);

/* NULL with EAGAIN while the pool grows, or with ENOMEM if it was refused. */
static inline struct proxy_chunk *
proxy_pool_take(struct proxy_pool *pool, uint32_t length)
{
	uint32_t size = proxy_chunk_size(length);
	struct proxy_chunk **class = proxy_pool_class(pool, size);
	struct proxy_chunk *chunk = *class;

	if (unlikely(chunk == NULL))
		return proxy_pool_carve(pool, size);
	*class = chunk->next;
	return chunk;
}

static inline void
proxy_pool_give(struct proxy_pool *pool, struct proxy_chunk *chunk)
{
	struct proxy_chunk **class = proxy_pool_class(pool, chunk->size);

	chunk->next = *class;
	*class = chunk;
}

/* The rest are control operations. */

/* Gives a pool that nobody uses yet its first area, and a chunk of this length for good. */
int proxy_pool_start(struct proxy_pool *pool, struct proxy_dev *dev, uint32_t length);

/* Answers the pool's question, if it has one. */
void proxy_pool_grow(struct proxy_pool *pool, struct proxy_dev *dev);

/* Once the daemon has let go of the owner. */
void proxy_pool_free(struct proxy_pool *pool);

#endif /* WEIR_PROXY_POOL_H */
