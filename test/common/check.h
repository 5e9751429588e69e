/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CHECK_H
#define TEST_CHECK_H

/*
 * Assertions that show both values, and that cost nothing when they pass: each
 * of Criterion's own may be a message to the runner.
 */

#include <inttypes.h>

#include <criterion/criterion.h>

#include <weir.h>

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition))                                                                  \
			cr_assert_fail("not so: %s (last error: %s)", #condition,                  \
				       weir_last_error());                                         \
	} while (0)

#define CHECK_THAT(left, relation, right)                                                          \
	do {                                                                                       \
		int64_t check_left = (left);                                                       \
		int64_t check_right = (right);                                                     \
                                                                                                   \
		if (!(check_left relation check_right))                                            \
			cr_assert_fail("not so: %s %s %s, with %" PRId64 " and %" PRId64, #left,   \
				       #relation, #right, check_left, check_right);                \
	} while (0)

#define CHECK_EQ(left, right) CHECK_THAT(left, ==, right)
#define CHECK_LE(left, right) CHECK_THAT(left, <=, right)
#define CHECK_GE(left, right) CHECK_THAT(left, >=, right)

#define CHECK_MENTIONS(text, part)                                                                 \
	cr_assert_not_null(strstr(text, part), "\"%s\" does not mention \"%s\"", text, part)

#endif /* TEST_CHECK_H */
