/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CHECK_H
#define TEST_CHECK_H

/*
 * Assertions that show both values, and that cost nothing when they pass: each
 * of Criterion's own may be a message to the runner, and is slow to compile.
 */

#include <inttypes.h>

#include <criterion/criterion.h>
#include <rte_common.h>

#include <weir.h>

__rte_noreturn void check_fail(const char *file, int line, const char *format, ...)
	__rte_format_printf(3, 4);

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition))                                                                  \
			FAIL("not so: %s (last error: %s)", #condition, weir_last_error());        \
	} while (0)

#define CHECK_THAT(left, relation, right)                                                          \
	do {                                                                                       \
		int64_t check_left = (left);                                                       \
		int64_t check_right = (right);                                                     \
                                                                                                   \
		if (!(check_left relation check_right))                                            \
			FAIL("not so: %s %s %s, with %" PRId64 " and %" PRId64, #left, #relation,  \
			     #right, check_left, check_right);                                     \
	} while (0)

#define CHECK_EQ(left, right) CHECK_THAT(left, ==, right)
#define CHECK_LE(left, right) CHECK_THAT(left, <=, right)
#define CHECK_GE(left, right) CHECK_THAT(left, >=, right)

#define CHECK_MENTIONS(text, part)                                                                 \
	cr_assert_not_null(strstr(text, part), "\"%s\" does not mention \"%s\"", text, part)

#endif /* TEST_CHECK_H */
