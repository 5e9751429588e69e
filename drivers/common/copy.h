/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_COPY_H
#define WEIR_DRIVER_COPY_H

/* Copying into and out of a ring, whose lines are in the other CPU's cache. */

#include "base/copy.h"
#include "common/ring.h"

#define RING_COPY_AHEAD 512

static inline void
ring_prefetch_for_write(const void *line)
{
#ifdef RTE_ARCH_X86
	/* The compiler would not use it for the baseline CPU, though all run or ignore it. */
	__asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/*
 * A frame is too short for the hardware's prefetcher to get up to speed. Ours runs
 * on past the end, which in the ring is the start of the next record.
 */
static inline void
ring_copy_long(char *to, const char *from, size_t length)
{
	for (size_t at = 0; at < RING_COPY_AHEAD; at += RING_LINE) {
		ring_prefetch_for_write(to + at);
		__builtin_prefetch(from + at);
	}
	for (size_t at = 0; at + RING_LINE < length; at += RING_LINE) {
		ring_prefetch_for_write(to + at + RING_COPY_AHEAD);
		__builtin_prefetch(from + at + RING_COPY_AHEAD);
		memcpy(to + at, from + at, RING_LINE);
	}
	memcpy(to + length - RING_LINE, from + length - RING_LINE, RING_LINE);
}

static __rte_always_inline void
ring_copy(void *to, const void *from, size_t length)
{
	if (length >= 2 * RING_COPY_AHEAD)
		ring_copy_long(to, from, length);
	else
		weir_copy(to, from, length);
}

#endif /* WEIR_DRIVER_COPY_H */
