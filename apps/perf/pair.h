/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_PAIR_H
#define PERF_PAIR_H

#include "common/args.h"
#include "perf/test.h"

/* Runs @test against a server in a child process. Call it before EAL starts. */
int pair_run(const struct app_args *client_args, const struct app_args *server_args,
	     const struct perf_test *test);

#endif /* PERF_PAIR_H */
