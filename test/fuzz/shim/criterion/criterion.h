/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_CRITERION_H
#define FUZZ_CRITERION_H

/* The assertions that the suites' fixtures use, for programs that Criterion does not run. */

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define cr_assert_fail(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), abort())

#define cr_assert(condition, ...)                                                                  \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: not so: %s", __FILE__, __LINE__, #condition);      \
			cr_assert_fail("; " __VA_ARGS__);                                          \
		}                                                                                  \
	} while (0)

#define cr_assert_eq(left, right, ...) cr_assert((left) == (right), __VA_ARGS__)
#define cr_assert_not_null(pointer, ...) cr_assert((pointer) != NULL, __VA_ARGS__)

#endif /* FUZZ_CRITERION_H */
