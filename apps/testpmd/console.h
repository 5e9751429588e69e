/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The console is a thread that is no lcore. It sets the run up, reads commands, and
 * does all the printing, so nothing that it waits for holds up forwarding.
 */

#ifndef TESTPMD_CONSOLE_H
#define TESTPMD_CONSOLE_H

#include <sched.h>

#include "common/args.h"

struct console_plan {
	const struct app_args *args;
	cpu_set_t cpus; /* Those that the process was given. */
	bool interactive;
	bool auto_start;
	const char *script_name; /* NULL for none. */
	int script_fd;
	unsigned int channels;
	uint64_t stats_period_ns; /* 0 for none. */
	uint64_t exit_idle_ns;	  /* 0 for never. */
};

/* Runs the console and the lcores to their end. Main thread. Gives an exit status. */
int console_run(const struct console_plan *plan);

#endif /* TESTPMD_CONSOLE_H */
