/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_REQUIRE_H
#define TEST_REQUIRE_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <weir.h>

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: not so: %s (%s)\n", __FILE__, __LINE__,            \
				#condition, weir_last_error());                                    \
			_exit(EXIT_FAILURE);                                                       \
		}                                                                                  \
	} while (0)

#endif /* TEST_REQUIRE_H */
