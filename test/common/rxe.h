/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_RXE_H
#define TEST_RXE_H

/* The kernel's own counts of RNRs on a guest's rxe0. */

#include <stdbool.h>
#include <stdint.h>

struct rnr_counts {
	uint64_t sent;
	uint64_t received;
};

struct rnr_counts rnr_counts(void);

/* Whether the code stands for under 1 ms. That of 0 is the longest, 655 ms. */
static inline bool
rnr_timer_is_short(uint8_t code)
{
	return code >= 1 && code <= 13;
}

#endif /* TEST_RXE_H */
