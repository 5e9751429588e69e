/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_PATTERN_H
#define TEST_PATTERN_H

/* Bytes that depend on a seed and on their position, so that nothing misplaced matches. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* "offset" is the position of the first byte within the whole pattern. */
void pattern_fill(void *bytes, size_t length, uint32_t seed, size_t offset);
bool pattern_matches(const void *bytes, size_t length, uint32_t seed, size_t offset);

struct rte_mbuf;

/* The same for a chain. */
void message_fill(struct rte_mbuf *message, uint32_t seed);
bool message_matches(const struct rte_mbuf *message, uint32_t seed);

bool is_all_zero(const void *bytes, size_t length);

#endif /* TEST_PATTERN_H */
