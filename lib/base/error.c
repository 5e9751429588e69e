/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/error.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <weir.h>

#include "base/text.h"

RTE_LOG_REGISTER(weir_logtype, lib.weir, NOTICE);

/* Room for a file's path and a list of all options. */
static __thread char last_error[PATH_MAX + 4096];

void
weir_error_set(int error, const char *format, ...)
{
	char sentence[sizeof(last_error)];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	weir_text_copy(last_error, sizeof(last_error), sentence, strlen(sentence));
	rte_errno = error;
}

const char *
weir_last_error(void)
{
	return last_error;
}

const char *
weir_version(void)
{
	return WEIR_VERSION;
}
