/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/clock.h"

uint64_t (*weir_clock_override)(void);

uint64_t
weir_clock_per_ms(void)
{
	return weir_clock_override != NULL ? WEIR_NS_PER_MS : rte_get_tsc_hz() / MS_PER_S;
}
