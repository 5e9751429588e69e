/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#include "proxy.h"

#define GROWTH_MIN (256u << 10)
#define GROWTH_MAX (32u << 20)

static struct proxy_chunk *
area_carve(struct proxy_area *area, uint32_t size)
{
	struct proxy_chunk *chunk = &area->chunks[area->nb_chunks++];

	*chunk = (struct proxy_chunk){
		.addr = area->file.base + area->carved,
		.area = area->handle,
		.offset = area->carved,
		.size = size,
	};
	area->carved += size;
	return chunk;
}

/* Returns whether the answer was a refusal that holds for this size too. */
static bool
pool_take_answer(struct proxy_pool *pool, uint32_t size)
{
	struct proxy_area *fresh = __atomic_exchange_n(&pool->fresh, NULL, __ATOMIC_ACQUIRE);
	bool refused = __atomic_exchange_n(&pool->refused, false, __ATOMIC_ACQUIRE);
	uint32_t asked = pool->asked;

	if (fresh != NULL) {
		fresh->next = pool->areas;
		pool->areas = fresh;
	}
	if (fresh != NULL || refused)
		pool->asked = 0;
	return refused && size >= asked;
}

struct proxy_chunk *
proxy_pool_carve(struct proxy_pool *pool, uint32_t size)
{
	bool refused = pool->asked != 0 && pool_take_answer(pool, size);

	for (struct proxy_area *area = pool->areas; area != NULL; area = area->next)
		if (size <= area->file.size - area->carved)
			return area_carve(area, size);
	if (!refused && pool->asked == 0) {
		pool->asked = size;
		__atomic_store_n(&pool->wanted, size, __ATOMIC_RELEASE);
		hub_raise_alarm(&proxy_hub);
	}
	rte_errno = refused ? ENOMEM : EAGAIN;
	return NULL;
}

/* Takes over the mapping, also when it fails. */
static struct proxy_area *
area_register(struct proxy_pool *pool, struct proxy_dev *dev, struct weir_mapping file, int fd)
{
	/* Not cleared, so that it costs no memory until it is used. */
	struct proxy_area *area =
		malloc(sizeof(*area) + file.size / PROXY_CHUNK_MIN * sizeof(area->chunks[0]));
	struct proxy_packet packet = {.type = PROXY_ADD_AREA, .object = pool->owner};

	packet.memory = (struct proxy_memory_args){.length = file.size, .access = pool->access};
	if (area != NULL && proxy_dev_call(dev, &packet, fd, NULL) == 0) {
		*area = (struct proxy_area){.file = file, .handle = packet.object};
		pool->size += file.size;
		return area;
	}
	if (area == NULL)
		weir_fail_no_memory();
	weir_mapping_close(&file);
	free(area);
	return NULL;
}

static struct proxy_area *
area_create(struct proxy_pool *pool, struct proxy_dev *dev, size_t length, bool try_hugepages)
{
	struct weir_mapping file = {0};
	int fd = weir_sized_file_create(&file, "weir-staging", length, try_hugepages);
	struct proxy_area *area;

	if (fd < 0) {
		weir_fail(errno, "cannot make %zu bytes of staging: %s", length, strerror(errno));
		return NULL;
	}
	area = area_register(pool, dev, file, fd);
	close(fd);
	return area;
}

/* Doubles the pool in whole chunks of that size, or failing that adds as little as will do. */
static struct proxy_area *
pool_enlarge(struct proxy_pool *pool, struct proxy_dev *dev, uint32_t size)
{
	uint64_t room = pool->full_size - RTE_MIN(pool->size, pool->full_size);
	uint64_t growth = RTE_MAX(RTE_MIN(RTE_MIN(pool->size, room), GROWTH_MAX), GROWTH_MIN);
	struct proxy_area *area =
		area_create(pool, dev, RTE_MAX(growth / size, 1u) * size, dev->conf.hugepages);

	return area ?: area_create(pool, dev, RTE_MAX(size, GROWTH_MIN), false);
}

int
proxy_pool_start(struct proxy_pool *pool, struct proxy_dev *dev, uint32_t length)
{
	uint32_t size = proxy_chunk_size(length);

	if (pool->size != 0)
		return 0;
	pool->areas = pool_enlarge(pool, dev, size);
	if (pool->areas == NULL)
		return -rte_errno;
	proxy_pool_give(pool, area_carve(pool->areas, size));
	return 0;
}

void
proxy_pool_grow(struct proxy_pool *pool, struct proxy_dev *dev)
{
	uint32_t size = __atomic_exchange_n(&pool->wanted, 0, __ATOMIC_ACQUIRE);
	struct proxy_area *area;

	if (size == 0)
		return;
	area = pool_enlarge(pool, dev, size);
	if (area != NULL) {
		__atomic_store_n(&pool->fresh, area, __ATOMIC_RELEASE);
		return;
	}
	snprintf(dev->refusal, sizeof(dev->refusal), "%s", weir_last_error());
	__atomic_store_n(&pool->refused, true, __ATOMIC_RELEASE);
}

static void
areas_free(struct proxy_area *area)
{
	for (struct proxy_area *next; area != NULL; area = next) {
		next = area->next;
		weir_mapping_close(&area->file);
		free(area);
	}
}

void
proxy_pool_free(struct proxy_pool *pool)
{
	areas_free(pool->areas);
	areas_free(pool->fresh);
}
