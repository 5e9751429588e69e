/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_FORK_H
#define WEIR_FORK_H

/*
 * A forked child shares EAL's memory and the devices' queues with its parent, but not
 * the state that goes with them. So there every call fails, or does nothing.
 */

#include <stdbool.h>

#include <rte_branch_prediction.h>

#include "base/error.h"

extern bool weir_forked __attribute__((visibility("hidden")));

/* From now on, children count as forked. */
void weir_fork_watch(void);

static inline int
weir_check_unforked(void)
{
	if (likely(!weir_forked))
		return 0;
	return weir_fail(ECHILD, "Weir cannot be used in a forked child; "
				 "fork or daemonise before starting EAL");
}

#endif /* WEIR_FORK_H */
