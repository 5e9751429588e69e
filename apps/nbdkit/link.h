/* SPDX-License-Identifier: BSD-3-Clause */

/* The thread that owns EAL and the poller, and keeps a channel to the target. */

#ifndef NBD_LINK_H
#define NBD_LINK_H

#include <stdbool.h>

#include "blk/client.h"

struct link_status {
	bool broken; /* It could not start, and never will. */
	bool has_disk;
	struct blk_info disk; /* Only "read_only" of what NBD clients see can change. */
	char trouble[512];    /* Why there is no channel, or "" if nothing has failed. */
};

/* After nbdkit has forked. Waits for EAL and the poller, not for the target. False if broken. */
bool link_start(void);

/* Once no request is left. */
void link_stop(void);

/* Any thread. */
struct link_status link_status(void);

#endif /* NBD_LINK_H */
