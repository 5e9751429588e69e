/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/lcores.h"

#include <sched.h>
#include <stdbool.h>

#include <rte_launch.h>
#include <rte_lcore.h>

void
weir_use_idle_lcores(void)
{
	static __thread bool done;
	unsigned int lcore;
	cpu_set_t cpus;

	if (done || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return;
	done = true;
	if (!CPU_ISSET(rte_lcore_to_cpu_id((int)rte_get_main_lcore()), &cpus))
		return;
	RTE_LCORE_FOREACH_WORKER(lcore)
		if (rte_eal_get_lcore_state(lcore) == WAIT)
			CPU_SET(rte_lcore_to_cpu_id((int)lcore), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}
