/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/rxe.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/check.h"

#define COUNTERS "/sys/class/infiniband/rxe0/ports/1/hw_counters/"

static uint64_t
read_counter(const char *path)
{
	FILE *file = fopen(path, "r");
	char text[32];

	CHECK(file != NULL && fgets(text, sizeof(text), file) != NULL);
	fclose(file);
	return strtoull(text, NULL, 10);
}

struct rnr_counts
rnr_counts(void)
{
	/* The kernel otherwise answers from a cache. test/vm/suites sees to it. */
	CHECK_EQ(read_counter(COUNTERS "lifespan"), 0);
	return (struct rnr_counts){read_counter(COUNTERS "send_rnr_err"),
				   read_counter(COUNTERS "rcvd_rnr_err")};
}
