/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "common/histogram.h"
#include "perf/test.h"

/* Both ends' findings, over all channels. */
struct perf_result {
	uint64_t messages; /* Those that the server confirmed. */
	uint64_t errors;
	uint64_t rnr;
	uint64_t cycles;
	struct histogram round_trips; /* In cycles. */
};

void report_progress(const struct perf_test *test, uint64_t messages, uint64_t cycles);
void report_result(const struct perf_test *test, const struct perf_result *result);

#endif /* PERF_REPORT_H */
