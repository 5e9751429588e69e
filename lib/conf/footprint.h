/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_FOOTPRINT_H
#define WEIR_FOOTPRINT_H

/* How options turn into numbers of buffers: for the pools, and for the heap that holds them. */

#include <stdint.h>

#include <rte_common.h>

/* The smallest pool that lets every path make progress. */
#define WEIR_POOL_FRAMES_MIN 8

static inline uint64_t
weir_frames(uint64_t bytes, uint64_t frame_size)
{
	return (bytes + frame_size - 1) / frame_size;
}

static inline uint32_t
weir_pool_cache_size(uint64_t count)
{
	return RTE_MIN(count / 8, (uint64_t)RTE_MEMPOOL_CACHE_MAX_SIZE);
}

/* Buffers that other lcores can strand in their caches, each 1.5 times its size. */
static inline uint32_t
weir_pool_cache_slack(uint32_t cache_size, uint32_t lcores)
{
	return lcores * (cache_size + cache_size / 2);
}

#endif /* WEIR_FOOTPRINT_H */
