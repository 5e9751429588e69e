/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_INLINE_DAEMON_H
#define FUZZ_INLINE_DAEMON_H

/*
 * weir-proxyd on the current simulated target, with both its threads' work done in the steps of
 * the ends. The addresses that a client gives it reach nothing outside the process.
 */

#include "proxyd/proxyd.h"

void inline_daemon_open(void);
void inline_daemon_turn(void);
/* Its clients have hung up, and it must let go of them all. */
void inline_daemon_close(void);

#endif /* FUZZ_INLINE_DAEMON_H */
