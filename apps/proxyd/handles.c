/* SPDX-License-Identifier: BSD-3-Clause */

#include "proxyd/handles.h"

#include <sys/mman.h>

#define TABLE_SIZE (PROXY_HANDLES_MAX * sizeof(struct object *))
#define GENERATIONS (UINT32_MAX / PROXY_HANDLES_MAX)

/* It never moves under a worker, and only the pages in use cost memory. */
int
handles_open(struct handles *table)
{
	void *slots =
		mmap(NULL, TABLE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (slots == MAP_FAILED)
		return weir_fail(ENOMEM, "out of memory");
	*table = (struct handles){.slots = slots};
	return 0;
}

void
handles_close(struct handles *table)
{
	if (table->slots != NULL)
		munmap(table->slots, TABLE_SIZE);
}

int
handles_add(struct handles *table, struct object *object)
{
	uint32_t index = table->first_free;

	while (index < PROXY_HANDLES_MAX && table->slots[index] != NULL)
		index++;
	if (index == PROXY_HANDLES_MAX)
		return weir_fail(ENOSPC, "a device has at most %d objects", PROXY_HANDLES_MAX);
	object->handle = (table->serial % GENERATIONS + 1) * PROXY_HANDLES_MAX + index;
	table->first_free = index + 1;
	__atomic_store_n(&table->serial, table->serial + 1, __ATOMIC_RELAXED);
	__atomic_store_n(&table->used, RTE_MAX(table->used, index + 1), __ATOMIC_RELAXED);
	__atomic_store_n(&table->slots[index], object, __ATOMIC_RELEASE);
	return 0;
}

void
handles_remove(struct handles *table, const struct object *object)
{
	uint32_t index = PROXY_HANDLE_INDEX(object->handle);

	if (object->handle == 0)
		return;
	__atomic_store_n(&table->slots[index], NULL, __ATOMIC_RELAXED);
	table->first_free = RTE_MIN(table->first_free, index);
}

bool
handles_is_stale(const struct handles *table, uint32_t handle)
{
	uint32_t index = PROXY_HANDLE_INDEX(handle);
	uint32_t generation = handle / PROXY_HANDLES_MAX;
	const struct object *object = __atomic_load_n(&table->slots[index], __ATOMIC_ACQUIRE);

	return (object == NULL || object->handle != handle) && generation != 0 &&
	       generation <= __atomic_load_n(&table->serial, __ATOMIC_RELAXED) &&
	       index < __atomic_load_n(&table->used, __ATOMIC_RELAXED);
}
