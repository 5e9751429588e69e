/* SPDX-License-Identifier: BSD-3-Clause */

/* The two calls that the linker diverts from the library. */

#include "conf/footprint.h"
#include "soak.h"

#define DEFAULT_FREEING_LCORES 2

/* NOLINTBEGIN(bugprone-reserved-identifier) */

__typeof__(rte_pktmbuf_pool_create) __real_rte_pktmbuf_pool_create, __wrap_rte_pktmbuf_pool_create;
int __wrap_sched_yield(void);

/*
 * A pool gets no caches, whose clearing would be most of a seed's time. It gets no spares for
 * them either, as if other lcores had stranded all that they can.
 */
struct rte_mempool *
__wrap_rte_pktmbuf_pool_create(const char *name, unsigned int count, unsigned int cache,
			       uint16_t private_size, uint16_t room, int socket)
{
	count -= weir_pool_cache_slack(cache, DEFAULT_FREEING_LCORES);
	return __real_rte_pktmbuf_pool_create(name, count, 0, private_size, room, socket);
}

/* weir_poller_destroy() waits with this. */
int
__wrap_sched_yield(void)
{
	weir_sim_advance(MS);
	return 0;
}

/* NOLINTEND(bugprone-reserved-identifier) */
