/* SPDX-License-Identifier: BSD-3-Clause */

/* The native client, which measures a target. */

#ifndef BLK_BENCH_H
#define BLK_BENCH_H

#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

enum bench_pattern { BENCH_READ, BENCH_RANDREAD, BENCH_WRITE, BENCH_RANDWRITE };

extern const char *const bench_pattern_names[];

struct bench_settings {
	const char *uri;
	enum bench_pattern pattern;
	uint32_t block_size;
	uint32_t depth;
	uint64_t count;
	uint64_t duration_ns; /* 0 for no limit. */
	bool json;
};

/* Prints the result. Gives an exit status. */
int bench_run(struct weir_poller *poller, const struct bench_settings *settings);

#endif /* BLK_BENCH_H */
