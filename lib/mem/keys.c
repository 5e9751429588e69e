/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/keys.h"

#include <stdlib.h>

#include <rte_mbuf.h>
#include <rte_memory.h>

#include "base/error.h"

/* Joins a pool's adjacent chunks into one registration. */
struct pool_walk {
	struct weir_keys *keys;
	struct weir_dev *dev;
	const void *owner;
	uint32_t access;
	char *start;
	char *end;
	int result;
};

void
weir_keys_init(struct weir_keys *keys, const struct weir_dev *dev)
{
	*keys = (struct weir_keys){.covers_all = dev->caps.flags & WEIR_CAP_ANY_MEMORY};
}

static int
range_add(struct weir_keys *keys, struct weir_dev *dev, const void *owner, void *addr,
	  size_t length, uint32_t access)
{
	struct weir_key_range *ranges =
		reallocarray(keys->ranges, keys->count + 1, sizeof(*ranges));
	struct weir_mr *mr;

	if (ranges == NULL)
		return weir_fail(ENOMEM, "out of memory");
	keys->ranges = ranges;
	mr = dev->driver->reg_mr(dev, addr, length, access);
	if (mr == NULL)
		return -rte_errno;
	ranges[keys->count++] =
		(struct weir_key_range){(uintptr_t)addr, length, mr->lkey, owner, mr};
	return 0;
}

static void
walk_flush(struct pool_walk *walk)
{
	if (walk->result == 0 && walk->start != walk->end)
		walk->result = range_add(walk->keys, walk->dev, walk->owner, walk->start,
					 walk->end - walk->start, walk->access);
}

static void
walk_chunk(struct rte_mempool *pool, void *opaque, struct rte_mempool_memhdr *chunk,
	   unsigned int index)
{
	struct pool_walk *walk = opaque;

	RTE_SET_USED(pool);
	RTE_SET_USED(index);
	if (chunk->addr != walk->end) {
		walk_flush(walk);
		walk->start = chunk->addr;
	}
	walk->end = RTE_PTR_ADD(chunk->addr, chunk->len);
}

int
weir_keys_add(struct weir_keys *keys, struct weir_dev *dev, const struct weir_memory *memory,
	      uint32_t access)
{
	struct pool_walk walk = {keys, dev, weir_memory_owner(memory), access, NULL, NULL, 0};

	if (keys->covers_all)
		return 0;
	if (memory->pool == NULL)
		return range_add(keys, dev, walk.owner, memory->addr, memory->length, access);
	rte_mempool_mem_iter(memory->pool, walk_chunk, &walk);
	walk_flush(&walk);
	if (walk.result < 0)
		weir_keys_remove(keys, walk.owner);
	return walk.result;
}

int
weir_keys_add_all(struct weir_keys *keys, struct weir_dev *dev)
{
	int result;

	if (keys->covers_all)
		return 0;
	if (!(dev->caps.flags & WEIR_CAP_ON_DEMAND))
		return weir_fail(ENOTSUP,
				 "this %s device has no on-demand paging; with on_demand=off, "
				 "unregistered memory is copied instead",
				 dev->driver->name);
	result = range_add(keys, dev, NULL, NULL, SIZE_MAX, WEIR_ACCESS_ON_DEMAND);
	if (result == 0) {
		keys->covers_all = true;
		keys->lkey = keys->ranges[keys->count - 1].lkey;
	}
	return result;
}

void
weir_keys_remove(struct weir_keys *keys, const void *owner)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < keys->count; i++) {
		struct weir_mr *mr = keys->ranges[i].mr;

		if (keys->ranges[i].owner == owner)
			mr->dev->driver->dereg_mr(mr);
		else
			keys->ranges[kept++] = keys->ranges[i];
	}
	keys->count = kept;
}

void
weir_keys_clear(struct weir_keys *keys)
{
	while (keys->count > 0)
		weir_keys_remove(keys, keys->ranges[0].owner);
	free(keys->ranges);
	keys->ranges = NULL;
}
