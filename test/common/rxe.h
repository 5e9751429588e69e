/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_RXE_H
#define TEST_RXE_H

/* The kernel's own counts of RNRs on a guest's rxe0. */

#include <stdint.h>

struct rnr_counts {
	uint64_t sent;
	uint64_t received;
};

struct rnr_counts rnr_counts(void);

#endif /* TEST_RXE_H */
