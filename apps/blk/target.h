/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef BLK_TARGET_H
#define BLK_TARGET_H

#include <sched.h>
#include <stdbool.h>

#include <weir.h>

#include "blk/file.h"

struct target_settings {
	const char *uri;
	bool once;
	struct file file;
	cpu_set_t cpus; /* The process's, before EAL pinned it. */
};

/* Serves the file until a signal, and may close it. Gives an exit status. */
int target_run(struct weir_poller *poller, struct target_settings *settings);

#endif /* BLK_TARGET_H */
