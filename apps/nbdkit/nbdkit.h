/* SPDX-License-Identifier: BSD-3-Clause */

/* nbdkit's interface, in the version that the plugin is written to, and the plugin's clock. */

#ifndef NBD_NBDKIT_H
#define NBD_NBDKIT_H

#include <stdint.h>
#include <time.h>

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

#include "common/clock.h"

/* In nanoseconds. Unlike the other apps' clock, it needs no EAL. */
static inline uint64_t
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * APP_SECOND + now.tv_nsec;
}

#endif /* NBD_NBDKIT_H */
