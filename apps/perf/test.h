/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_TEST_H
#define PERF_TEST_H

#include <stdbool.h>
#include <stdint.h>

#define PERF_SIZE_MAX (64u << 20)
#define PERF_BURST_MAX 512
#define PERF_CHANNELS_MAX 32768

enum perf_kind { PERF_LAT, PERF_RATE, PERF_BW, PERF_KINDS };

/* By kind, ending with NULL. */
extern const char *const perf_kind_names[];

/* What the user asked for. */
struct perf_test {
	enum perf_kind kind;
	uint32_t size;
	uint16_t burst;
	uint32_t channels;
	uint64_t count;	      /* Over all channels. UINT64_MAX if the run is timed. */
	uint64_t duration_ns; /* 0 if the run is counted. */
	bool verify;
	bool json;
};

#endif /* PERF_TEST_H */
