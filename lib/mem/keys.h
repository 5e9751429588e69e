/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_KEYS_H
#define WEIR_KEYS_H

/* Memory registered with one device, looked up by address. */

#include <stdbool.h>
#include <stdint.h>

#include "dev/dev.h"

struct rte_mempool;
struct weir_pool_file;

/* A mempool, or else a plain range. */
struct weir_memory {
	struct rte_mempool *pool;
	void *addr;
	size_t length;
	bool in_heap; /* The range is Weir's own, in EAL's heap, and counts in whole pages too. */
};

struct weir_key_range {
	uintptr_t start;
	size_t length;
	uint32_t lkey;
	const void *owner;
	struct weir_mr *mr;
};

struct weir_keys {
	bool covers_all; /* Then "lkey" is good for any address outside the ranges. */
	uint32_t lkey;
	unsigned int count;
	struct weir_key_range *ranges;
};

static inline const void *
weir_memory_owner(const struct weir_memory *memory)
{
	return memory->pool != NULL ? (const void *)memory->pool : memory->addr;
}

static inline bool
weir_keys_find(const struct weir_keys *keys, struct weir_sge *sge)
{
	for (unsigned int i = 0; i < keys->count; i++) {
		const struct weir_key_range *range = &keys->ranges[i];
		uintptr_t offset = (uintptr_t)sge->addr - range->start;

		if (offset < range->length && sge->length <= range->length - offset) {
			sge->lkey = range->lkey;
			return true;
		}
	}
	sge->lkey = keys->lkey;
	return keys->covers_all;
}

/* The rest are control operations. */

void weir_keys_init(struct weir_keys *keys, const struct weir_dev *dev);

/* Registers them together, under the first one's owner. Pools count in whole pages. */
int weir_keys_add(struct weir_keys *keys, struct weir_dev *dev, const struct weir_memory *memories,
		  unsigned int count, uint32_t access);

/* Lets the device lend the file to peers, if it is one that can. */
int weir_keys_add_mappable(struct weir_keys *keys, struct weir_dev *dev,
			   const struct weir_pool_file *file);

/* Covers the whole address space, by on-demand paging. */
int weir_keys_add_all(struct weir_keys *keys, struct weir_dev *dev);

void weir_keys_remove(struct weir_keys *keys, const void *owner);
void weir_keys_clear(struct weir_keys *keys);

#endif /* WEIR_KEYS_H */
