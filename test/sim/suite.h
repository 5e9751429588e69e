/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_SIM_SUITE_H
#define TEST_SIM_SUITE_H

/* What sim does beyond dev.h. These tests choose their own devices, and need no EAL. */

#include <errno.h>
#include <string.h>

#include <rte_errno.h>

#include "common/end.h"
#include "common/pattern.h"
#include "sim/sim.h"

void sim_test_start(void);
void sim_test_finish(void);

#define SIM_TEST(suite, name)                                                                      \
	static void suite##_##name##_body(void);                                                   \
	Test(suite, name, .timeout = 60)                                                           \
	{                                                                                          \
		sim_test_start();                                                                  \
		suite##_##name##_body();                                                           \
		sim_test_finish();                                                                 \
	}                                                                                          \
	static void suite##_##name##_body(void)

static inline struct pair
pair_with(const char *options)
{
	return pair_open((struct end_conf){.options = options});
}

#endif /* TEST_SIM_SUITE_H */
