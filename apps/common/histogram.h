/* SPDX-License-Identifier: BSD-3-Clause */

/* Any number of samples in fixed memory: exact below 512, and within 0.2% above. */

#ifndef APP_HISTOGRAM_H
#define APP_HISTOGRAM_H

#include <stdint.h>

/* Each power of two is cut into 1 << HISTOGRAM_BITS buckets. */
#define HISTOGRAM_BITS 8
#define HISTOGRAM_BUCKETS ((65 - HISTOGRAM_BITS) << HISTOGRAM_BITS)

struct histogram {
	uint64_t samples;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void
histogram_add(struct histogram *histogram, uint64_t value)
{
	unsigned int shift = 63 - HISTOGRAM_BITS - __builtin_clzll(value | 1u << HISTOGRAM_BITS);

	histogram->buckets[(shift << HISTOGRAM_BITS) + (value >> shift)]++;
	histogram->samples++;
}

/* The least value that @per_mille of the samples do not exceed; 0 if there are none. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned int per_mille);

#endif /* APP_HISTOGRAM_H */
