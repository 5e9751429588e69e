/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The memory of one-sided tests. Each end has "depth" slots for a channel, and transfer n
 * goes between the two of number n % depth. Neither is used again before the transfer
 * has been checked, so no check races with a device.
 */

#ifndef PERF_SLOTS_H
#define PERF_SLOTS_H

#include <stdbool.h>
#include <stdint.h>

#include <rte_common.h>

#include <weir.h>

/* Not this host's cache line, since both ends must agree. */
#define SLOT_ALIGN 64

struct slots {
	struct weir_region *region;
	uint8_t *data;
	uint32_t size; /* Of a transfer. */
	uint32_t depth;
	bool verify;
};

/* From one slot to the next. Never 0, as nothing empty can be exported. */
static inline uint64_t
slot_stride(uint32_t size)
{
	return RTE_ALIGN_CEIL(RTE_MAX(size, 1u), SLOT_ALIGN);
}

static inline uint64_t
slots_length(const struct slots *slots)
{
	return slots->depth * slot_stride(slots->size);
}

static inline uint64_t
slots_offset(const struct slots *slots, uint64_t number)
{
	return number % slots->depth * slot_stride(slots->size);
}

/* Gives "region" and "data", to go with the other fields. False, with weir_last_error() set. */
bool slots_alloc(struct slots *slots, struct weir_poller *poller, bool private);

/*
 * Writes, or compares, the payload of @sequence in the slot of transfer @number: its
 * first and last word, or all of it with --verify.
 */
void slots_write(const struct slots *slots, uint64_t number, uint64_t sequence);
bool slots_check(const struct slots *slots, uint64_t number, uint64_t sequence);

/* Makes each byte that would be compared wrong: the payload of ~n is the complement of n's. */
static inline void
slots_spoil(const struct slots *slots, uint64_t number, uint64_t sequence)
{
	slots_write(slots, number, ~sequence);
}

#endif /* PERF_SLOTS_H */
