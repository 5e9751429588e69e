/* SPDX-License-Identifier: BSD-3-Clause */

/* All that the library says of a channel or an lcore, at one time. For the console. */

#ifndef TESTPMD_SAMPLE_H
#define TESTPMD_SAMPLE_H

#include "testpmd/worker.h"

#define SAMPLE_KEYS_MAX 128

/* The keys of pollers, and then those of channels. */
extern struct weir_key_info sample_keys[SAMPLE_KEYS_MAX];
extern unsigned int sample_key_count;

struct sample {
	uint64_t id;
	uint64_t partner; /* The channel that it is relayed to, or 0. */
	uint64_t since;	  /* In cycles: when its counters were 0. */
	uint64_t time;
	bool has[SAMPLE_KEYS_MAX];
	union {
		uint64_t number;
		char *text;
	} values[SAMPLE_KEYS_MAX];
};

/* In order of ID. */
struct samples {
	struct sample *items;
	size_t count;
};

void sample_keys_load(void);

/* Those with an ID from @first to @last. An lcore's time counts @since then. */
struct samples sample_channels(uint64_t first, uint64_t last);
struct samples sample_lcores(uint64_t first, uint64_t last, uint64_t since);

/* Makes the counters count from @baseline, for those that are in it. */
void samples_subtract(struct samples *samples, const struct samples *baseline);

void samples_free(struct samples *samples);

/* These two take a key that the sample has. */
uint64_t sample_number(const struct sample *sample, const char *key);
const char *sample_text(const struct sample *sample, const char *key);

#endif /* TESTPMD_SAMPLE_H */
