/* SPDX-License-Identifier: BSD-3-Clause */

/* Log lines wait here for the console, so that a blocked terminal never stops an lcore. */

#ifndef TESTPMD_NOTICES_H
#define TESTPMD_NOTICES_H

#include <stdbool.h>

/* Diverts app_log() and DPDK's log. 0 or -errno. */
int notices_open(void);

/* Prints what waits, and ends the diversion. */
void notices_close(void);

/* Readable after a line was queued, or notices_wake() was called, until notices_print(). */
int notices_fd(void);

/* Tells the console that something it may be waiting for has happened. Any thread. */
void notices_wake(void);

/* Prints what waits. If there is anything, @prepare is called first, unless it is NULL. */
void notices_print(void (*prepare)(void));

#endif /* TESTPMD_NOTICES_H */
