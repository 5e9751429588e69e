/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SHM_COPY_H
#define WEIR_SHM_COPY_H

/* Copying into and out of a ring, whose lines are in the other CPU's cache. */

#include "base/copy.h"
#include "ring.h"

#define SHM_COPY_AHEAD 512

static inline void
shm_prefetch_for_write(const void *line)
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
shm_copy_long(char *to, const char *from, size_t length)
{
	for (size_t at = 0; at < SHM_COPY_AHEAD; at += SHM_LINE) {
		shm_prefetch_for_write(to + at);
		__builtin_prefetch(from + at);
	}
	for (size_t at = 0; at + SHM_LINE < length; at += SHM_LINE) {
		shm_prefetch_for_write(to + at + SHM_COPY_AHEAD);
		__builtin_prefetch(from + at + SHM_COPY_AHEAD);
		memcpy(to + at, from + at, SHM_LINE);
	}
	memcpy(to + length - SHM_LINE, from + length - SHM_LINE, SHM_LINE);
}

static __rte_always_inline void
shm_copy(void *to, const void *from, size_t length)
{
	if (length >= 2 * SHM_COPY_AHEAD)
		shm_copy_long(to, from, length);
	else
		weir_copy(to, from, length);
}

#endif /* WEIR_SHM_COPY_H */
