/* SPDX-License-Identifier: BSD-3-Clause */

/* The console's waits. Log lines and --stats-period are served during each. */

#ifndef TESTPMD_WAIT_H
#define TESTPMD_WAIT_H

#include <stdbool.h>
#include <stdint.h>

#define WAIT_FOREVER UINT64_MAX

/* 0 for never. */
void wait_print_stats_every(uint64_t ns);

/* Has @function called before a wait prints anything. NULL for none. */
void wait_before_printing(void (*function)(void));

/* Has @function called as each wait begins. NULL for none. */
void wait_before_waiting(void (*function)(void));

/*
 * Waits until @fd, unless it is -1, can be read, until @deadline in cycles, or
 * until there is news from the lcores. Gives whether @fd can be read.
 */
bool wait_once(int fd, uint64_t deadline);

/* These two end early if the program is stopping. */
void wait_for_connections(void);
void wait_ns(uint64_t ns);

#endif /* TESTPMD_WAIT_H */
