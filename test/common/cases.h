/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CASES_H
#define TEST_CASES_H

/*
 * Tests that run on every selected target. Each becomes one Criterion test per
 * driver, "suite/name@driver", which takes that driver's targets in turn: starting
 * EAL costs more than most tests do. A test must leave nothing behind.
 *
 * With WEIR_TEST_BATCH=1, a whole suite shares a process, as "suite/all@driver". With a
 * pattern there, only the suites that match it run, and all share one, as "all/all@driver".
 */

#include "common/target.h"

struct test_case {
	const char *suite;
	const char *name;
	const char *driver; /* The only one that it applies to, or NULL. */
	void (*body)(void);
	void (*run)(void (*body)(void)); /* On each target: the body within its fixture. */
	struct test_case *next;
};

/* What a fixture adds to the target's name when a test fails. */
extern const char *test_variant;

void test_case_register(struct test_case *test_case);

#define TEST_CASE(suite, name, driver, run)                                                        \
	static void suite##_##name(void);                                                          \
	RTE_INIT(suite##_##name##_register)                                                        \
	{                                                                                          \
		static struct test_case entry = {                                                  \
			#suite, #name, driver, suite##_##name, run, NULL};                         \
		test_case_register(&entry);                                                        \
	}                                                                                          \
	static void suite##_##name(void)

#endif /* TEST_CASES_H */
