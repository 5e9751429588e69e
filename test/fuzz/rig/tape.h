/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_TAPE_H
#define FUZZ_TAPE_H

/*
 * The input, read as a series of choices. Zeroes, which also follow its end, choose what a sound
 * peer would do. So most messages get past the first check, and keys need not be guessed.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

#define TAPE_RARE 0xf0

extern struct tape {
	const uint8_t *next;
	size_t left;
	bool spoiled; /* tape_spoil() has changed something. */
} tape;

/* "bound" is from 1 to 65,536. */
uint32_t tape_below(uint32_t bound);

static inline bool
tape_flag(void)
{
	return tape_below(2);
}

static inline bool
tape_rarely(void)
{
	return tape_below(256) >= TAPE_RARE;
}

#define TAPE_PICK(array) ((array)[tape_below(RTE_DIM(array))])

/* From 0 to "max", and often near either. */
uint32_t tape_length(uint32_t max);
/* Any, and often near a power of two. */
uint64_t tape_number(void);
void tape_fill(void *bytes, size_t size);
/* Now and then changes up to 12 of the bytes. Returns whether it did. */
bool tape_spoil(void *bytes, size_t size);

#endif /* FUZZ_TAPE_H */
