/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/keys.h"

#include <stdlib.h>
#include <unistd.h>

#include <rte_mbuf.h>
#include <rte_memory.h>

#include <weir.h>

#include "base/error.h"
#include "mem/file_pool.h"

struct span {
	char *start;
	char *end;
};

void
weir_keys_init(struct weir_keys *keys, const struct weir_dev *dev)
{
	*keys = (struct weir_keys){.covers_all = dev->caps.flags & WEIR_CAP_ANY_MEMORY};
}

/* Takes over the registration, or passes on the error if that is NULL. */
static int
range_keep(struct weir_keys *keys, const void *owner, struct weir_mr *mr, void *addr, size_t length)
{
	struct weir_key_range *ranges;

	if (mr == NULL)
		return -rte_errno;
	ranges = reallocarray(keys->ranges, keys->count + 1, sizeof(*ranges));
	if (ranges == NULL) {
		mr->dev->driver->dereg_mr(mr);
		return weir_fail(ENOMEM, "out of memory");
	}
	keys->ranges = ranges;
	ranges[keys->count++] =
		(struct weir_key_range){(uintptr_t)addr, length, mr->lkey, owner, mr};
	return 0;
}

static int
range_add(struct weir_keys *keys, struct weir_dev *dev, const void *owner, void *addr,
	  size_t length, uint32_t access)
{
	return range_keep(keys, owner, dev->driver->reg_mr(dev, addr, length, access), addr,
			  length);
}

/* A hugepage then takes one entry in the device's tables, however it was carved up. */
static struct span
whole_pages(void *addr, size_t length)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(addr);
	size_t page = list != NULL ? list->page_sz : (size_t)getpagesize();

	return (struct span){RTE_PTR_ALIGN_FLOOR((char *)addr, page),
			     RTE_PTR_ALIGN_CEIL((char *)addr + length, page)};
}

static size_t
spans_of(const struct weir_memory *memory, struct span *spans)
{
	const struct rte_mempool_memhdr *chunk;
	size_t count = 0;

	if (memory->in_heap)
		spans[count++] = whole_pages(memory->addr, memory->length);
	else if (memory->pool == NULL)
		spans[count++] = (struct span){memory->addr, (char *)memory->addr + memory->length};
	else
		STAILQ_FOREACH(chunk, &memory->pool->mem_list, next)
			spans[count++] = whole_pages(chunk->addr, chunk->len);
	return count;
}

static int
span_compare(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct span *)left)->start;
	uintptr_t b = (uintptr_t)((const struct span *)right)->start;

	return (a > b) - (a < b);
}

/* Spans that touch become one, so that no page is pinned twice. Returns how many are left. */
static size_t
spans_join(struct span *spans, size_t count)
{
	size_t joined = 0;

	qsort(spans, count, sizeof(*spans), span_compare);
	for (size_t i = 0; i < count; i++) {
		if (joined > 0 && spans[i].start <= spans[joined - 1].end)
			spans[joined - 1].end = RTE_MAX(spans[joined - 1].end, spans[i].end);
		else
			spans[joined++] = spans[i];
	}
	return joined;
}

/* All or none. */
static int
spans_add(struct weir_keys *keys, struct weir_dev *dev, const void *owner, const struct span *spans,
	  size_t count, uint32_t access)
{
	size_t bytes = 0;
	int result = 0;

	for (size_t i = 0; i < count; i++) {
		size_t length = spans[i].end - spans[i].start;

		bytes += length;
		if (result == 0)
			result = range_add(keys, dev, owner, spans[i].start, length, access);
	}
	if (result == 0)
		return 0;
	weir_keys_remove(keys, owner);
	return weir_fail(-result, "cannot register %zu KiB of buffers: %s",
			 RTE_ALIGN_CEIL(bytes, 1024) / 1024, weir_last_error());
}

int
weir_keys_add(struct weir_keys *keys, struct weir_dev *dev, const struct weir_memory *memories,
	      unsigned int count, uint32_t access)
{
	const void *owner = weir_memory_owner(&memories[0]);
	struct span *spans;
	size_t nb_spans = 1;
	int result;

	if (keys->covers_all)
		return 0;
	for (unsigned int i = 0; i < count; i++)
		nb_spans += memories[i].pool != NULL ? memories[i].pool->nb_mem_chunks : 1;
	spans = calloc(nb_spans, sizeof(*spans));
	if (spans == NULL)
		return weir_fail(ENOMEM, "out of memory");
	nb_spans = 0;
	for (unsigned int i = 0; i < count; i++)
		nb_spans += spans_of(&memories[i], spans + nb_spans);
	result = spans_add(keys, dev, owner, spans, spans_join(spans, nb_spans), access);
	free(spans);
	return result;
}

int
weir_keys_add_mappable(struct weir_keys *keys, struct weir_dev *dev,
		       const struct weir_pool_file *file)
{
	void *addr = file->mapping.base;
	size_t length = file->mapping.size;

	if (dev->driver->reg_file == NULL)
		return 0;
	return range_keep(keys, file, dev->driver->reg_file(dev, addr, length, file->fd, true),
			  addr, length);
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
