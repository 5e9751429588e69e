/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CLOCK_H
#define WEIR_CLOCK_H

#include <stdint.h>

#include <rte_branch_prediction.h>
#include <rte_cycles.h>

#define WEIR_NS_PER_MS UINT64_C(1000000)

/*
 * Every timeout follows this clock. It is the CPU's counter unless a simulation
 * stores its own, in nanoseconds, before the first poller is created.
 */
extern uint64_t (*weir_clock_override)(void);

static inline uint64_t
weir_clock_read(void)
{
	return unlikely(weir_clock_override != NULL) ? weir_clock_override() : rte_rdtsc();
}

uint64_t weir_clock_per_ms(void);
uint64_t weir_clock_to_ns(uint64_t ticks);

#endif /* WEIR_CLOCK_H */
