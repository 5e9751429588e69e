/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void
check_fail(const char *file, int line, const char *format, ...)
{
	char text[1024];
	va_list list;

	va_start(list, format);
	vsnprintf(text, sizeof(text), format, list);
	va_end(list);
	cr_assert_fail("%s:%d: %s", file, line, text);
	abort();
}
