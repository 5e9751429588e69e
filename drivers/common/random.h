/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_RANDOM_H
#define WEIR_DRIVER_RANDOM_H

#include <stdint.h>
#include <sys/random.h>

#include "base/error.h"

/* For what a peer must not guess, which rules out rte_rand(). */
static inline uint64_t
weir_random(void)
{
	uint64_t value;

	while (getrandom(&value, sizeof(value), 0) != sizeof(value))
		RTE_VERIFY(errno == EINTR);
	return value;
}

#endif /* WEIR_DRIVER_RANDOM_H */
