/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/output.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static bool progress_shown;

static __rte_format_printf(1, 0) void log_line(const char *format, va_list arguments)
{
	char line[1024];

	vsnprintf(line, sizeof(line), format, arguments);
	/* A line may quote an argument or a peer. */
	for (char *c = line; *c != '\0'; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	app_progress_clear();
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void
app_log(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(format, arguments);
	va_end(arguments);
}

void
app_bad_usage(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(format, arguments);
	va_end(arguments);
	exit(EXIT_USAGE);
}

void
app_progress(const char *format, ...)
{
	va_list arguments;
	char line[80];

	if (!isatty(STDERR_FILENO))
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, ERASE_LINE "%s", line);
	progress_shown = true;
}

void
app_progress_clear(void)
{
	if (progress_shown)
		fputs(ERASE_LINE, stderr);
	progress_shown = false;
}

int
app_flush_results(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	app_log("cannot write the results to standard output");
	return EXIT_FAILURE;
}

struct app_quantity
app_quantity(double value, const char *unit)
{
	static const char *const prefixes[] = {"", "k", "M", "G", "T"};
	struct app_quantity quantity;
	unsigned int i = 0;

	for (; value >= 1000 && i + 1 < RTE_DIM(prefixes); i++)
		value /= 1000;
	snprintf(quantity.text, sizeof(quantity.text), "%.2f %s%s", value, prefixes[i], unit);
	return quantity;
}
