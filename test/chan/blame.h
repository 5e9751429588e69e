/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_BLAME_H
#define TEST_BLAME_H

/* What stalled time is charged to. */

#include "world.h"

#define SPAN (20 * MS)

enum cause { CREDIT, SENDQ, TX_BUFFERS, RX_BUFFERS, READER, CAUSES, NONE = CAUSES };

extern const char *const stall_keys[CAUSES];

/* Over a span of polling, "cause" takes all of the time and the others none. */
void expect_stall(const struct probe *probe, enum cause cause);
void expect_stalls(struct link link, enum cause at_sender, enum cause at_receiver);

#endif /* TEST_BLAME_H */
