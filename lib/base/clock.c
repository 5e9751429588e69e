/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/clock.h"

uint64_t (*weir_clock_override)(void);

uint64_t
weir_clock_per_ms(void)
{
	return weir_clock_override != NULL ? WEIR_NS_PER_MS : rte_get_tsc_hz() / MS_PER_S;
}

uint64_t
weir_clock_to_ns(uint64_t ticks)
{
	uint64_t per_ms = weir_clock_per_ms();

	return ticks / per_ms * WEIR_NS_PER_MS + ticks % per_ms * WEIR_NS_PER_MS / per_ms;
}
