/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/histogram.h"

static uint64_t
bucket_middle(unsigned int bucket)
{
	unsigned int octave = bucket >> HISTOGRAM_BITS;
	unsigned int shift = octave > 0 ? octave - 1 : 0;
	uint64_t least = (uint64_t)(bucket - (shift << HISTOGRAM_BITS)) << shift;

	return least + (UINT64_C(1) << shift) / 2;
}

uint64_t
histogram_quantile(const struct histogram *histogram, unsigned int per_mille)
{
	uint64_t rank = (histogram->samples * per_mille + 999) / 1000;
	uint64_t seen = histogram->buckets[0];
	unsigned int bucket = 0;

	while (seen < rank)
		seen += histogram->buckets[++bucket];
	return bucket_middle(bucket);
}
