/* SPDX-License-Identifier: BSD-3-Clause */

/* The apps keep time in TSC cycles, or in nanoseconds where EAL may not be running. */

#ifndef APP_CLOCK_H
#define APP_CLOCK_H

#include <stdint.h>
#include <time.h>

#include <rte_cycles.h>

#define APP_MS UINT64_C(1000000)
#define APP_SECOND (1000 * APP_MS)
#define APP_DAY (86400 * APP_SECOND)

static inline uint64_t
app_cycles(uint64_t ns)
{
	return (unsigned __int128)ns * rte_get_tsc_hz() / APP_SECOND;
}

static inline double
app_seconds(uint64_t cycles)
{
	return (double)cycles / (double)rte_get_tsc_hz();
}

/* Needs no EAL, and is safe in a signal handler. */
static inline uint64_t
app_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * APP_SECOND + now.tv_nsec;
}

#endif /* APP_CLOCK_H */
