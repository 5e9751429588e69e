/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_PAGES_H
#define WEIR_DRIVER_PAGES_H

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#include "base/error.h"
#include "dev/dev.h"

static inline int
weir_mr_map_private(struct weir_mr *mr)
{
	mr->addr =
		mmap(NULL, mr->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mr->addr == MAP_FAILED)
		return weir_fail(errno, "cannot allocate a region of %zu bytes: %s", mr->length,
				 strerror(errno));
	return 0;
}

/*
 * Gives a region with no address zeroed pages of its own. They are EAL's hugepages while
 * it can get any; a heap without them cannot grow, and is left to the pools.
 */
static inline int
weir_mr_map(struct weir_mr *mr)
{
	size_t page = getpagesize();

	if (rte_get_tsc_hz() != 0 && rte_eal_has_hugepages())
		mr->addr = rte_zmalloc_socket("weir", RTE_ALIGN_CEIL(mr->length, page), page,
					      mr->dev->socket_id);
	return mr->addr != NULL ? 0 : weir_mr_map_private(mr);
}

static inline bool
weir_mr_is_in_heap(const struct weir_mr *mr)
{
	return rte_get_tsc_hz() != 0 && rte_mem_virt2memseg_list(mr->addr) != NULL;
}

static inline void
weir_mr_unmap(const struct weir_mr *mr)
{
	if (weir_mr_is_in_heap(mr))
		rte_free(mr->addr);
	else
		munmap(mr->addr, mr->length);
}

#endif /* WEIR_DRIVER_PAGES_H */
