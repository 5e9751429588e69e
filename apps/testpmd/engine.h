/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TESTPMD_ENGINE_H
#define TESTPMD_ENGINE_H

#include "common/args.h"
#include "testpmd/forward.h"

/*
 * A close waits for the peer to read, and a slow reader is no reason to lose
 * messages. Keepalives deal with a dead peer, and a signal has its own limit.
 */
#define ENGINE_DEFAULT_OPTIONS "linger=3600s"

struct engine_settings {
	const struct app_args *args;
	forward_fn *forward;
	struct forward_config config;
	uint64_t stats_period_ns; /* 0 for none. */
	uint64_t exit_idle_ns;	  /* 0 for never. */
};

/* Listens or connects, and forwards to the end. Gives the exit status. */
int engine_run(const struct engine_settings *settings);

#endif /* TESTPMD_ENGINE_H */
