/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeds and mutations for the fuzzers whose input is a series of choices. */

#include <stdlib.h>

#include "common/pattern.h"
#include "fuzz.h"

#define SEEDS 64
#define SEED_STEP 8
#define FRESH_MAX 256

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

void
fuzz_write_seeds(void)
{
	uint8_t noise[SEEDS * SEED_STEP];

	for (uint32_t seed = 1; seed <= SEEDS; seed++) {
		pattern_fill(noise, sizeof(noise), seed, 0);
		/* Some never choose what is rare, and so play to their end. */
		for (size_t i = 0; i < sizeof(noise) && seed % 2 == 0; i++)
			noise[i] %= TAPE_RARE;
		fuzz_add_seed(noise, seed * SEED_STEP);
	}
}

/*
 * libFuzzer's own changes are small, and seldom make a choice rare. So half the time, the input
 * keeps its start, and goes on from there with a rare choice and fresh ones.
 */
size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	size_t kept = rand_r(&seed) % (size + 1);
	size_t fresh = 1 + rand_r(&seed) % FRESH_MAX;

	if (rand_r(&seed) % 2 == 0 || kept + fresh > max_size)
		return LLVMFuzzerMutate(data, size, max_size);
	pattern_fill(data + kept, fresh, seed, 0);
	data[kept] |= TAPE_RARE;
	return kept + fresh;
}
