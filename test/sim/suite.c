/* SPDX-License-Identifier: BSD-3-Clause */

#include "suite.h"

#include "common/process.h"

void
sim_test_start(void)
{
	static const struct target plain = {"sim", "sim", .uri = "sim://test-%u"};

	target_enter(&plain);
}

void
sim_test_finish(void)
{
	struct weir_sim_stats left;

	ends_close();
	left = weir_sim_stats();
	CHECK_EQ(left.devs + left.mrs + left.cqs + left.qps + left.listeners + left.requests, 0);
	test_process_check_leaks();
}
