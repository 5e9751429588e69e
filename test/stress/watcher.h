/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_WATCHER_H
#define TEST_WATCHER_H

#include <stdbool.h>

/* A client of this process's telemetry, on a thread, that reads everything over and over. */
void watcher_start(void);

/* Returns whether it saw open channels, and never a counter that went back. */
bool watcher_stop(void);

#endif /* TEST_WATCHER_H */
