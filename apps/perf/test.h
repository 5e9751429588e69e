/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_TEST_H
#define PERF_TEST_H

#include <stdbool.h>
#include <stdint.h>

#define PERF_SIZE_MAX (64u << 20)
#define PERF_BURST_MAX 512
#define PERF_CHANNELS_MAX 32768
#define PERF_DEPTH_MAX 4096

/* The slots of a one-sided test, at each end and over all its channels. */
#define PERF_SLOT_MEMORY_MAX (UINT64_C(1) << 30)

/* Writing further ahead than this only pushes buffers out of the cache. */
#define PERF_BURST_BYTES_MAX (512u << 10)

enum perf_kind { PERF_LAT, PERF_RATE, PERF_BW, PERF_KINDS };

enum perf_op { PERF_OP_MESSAGE, PERF_OP_WRITE, PERF_OP_READ, PERF_OPS };

/* Which of a stream's calls copy, as bits. The others work in the rings themselves. */
enum perf_copy { PERF_COPY_NONE, PERF_COPY_WRITE, PERF_COPY_READ, PERF_COPY_BOTH, PERF_COPIES };

/* By value, ending with NULL. */
extern const char *const perf_kind_names[];
extern const char *const perf_op_names[];
extern const char *const perf_op_nouns[]; /* Plural. */
extern const char *const perf_copy_names[];

/* What the user asked for. */
struct perf_test {
	enum perf_kind kind;
	enum perf_op op;
	uint32_t size;
	uint16_t burst;
	uint32_t channels;
	uint64_t count;	      /* Over all channels. UINT64_MAX if the run is timed. */
	uint64_t duration_ns; /* 0 if the run is counted. */
	bool stream;	      /* The test's "channels" are streams. */
	enum perf_copy copy;
	uint32_t depth; /* Transfers unchecked at once, on each channel. */
	bool private;	/* Regions are not mappable. */
	bool verify;
	bool json;
};

#endif /* PERF_TEST_H */
