/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_RANGE_H
#define WEIR_RANGE_H

/* Checks of the ranges of memory that an application hands over. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool
weir_range_is_within(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset <= size && length <= size - offset;
}

/* 0, or -EINVAL if it has no address, is empty or wraps. */
int weir_range_check(const void *addr, size_t length);

/* 0 if a peer may reach it, or -EPERM if any of it is in a pool of mbufs, whoever made that. */
int weir_range_check_exposable(const void *addr, size_t length);

#endif /* WEIR_RANGE_H */
