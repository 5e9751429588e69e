/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define LOG_LINE_SIZE 8192

static bool progress_shown;
static void (*log_sink)(const char *line);

void
app_fill_standard_fds(void)
{
	/* open() takes the lowest free number. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFL) < 0 && open("/dev/null", O_RDONLY) < 0) {
			app_log("cannot open /dev/null: %s", strerror(errno));
			exit(EXIT_FAILURE);
		}
	}
}

/* Controls, and the separators and direction marks that would rearrange a line. */
static bool
is_printable(uint32_t c)
{
	return c >= 0x20 && !(c >= 0x7f && c <= 0x9f) && c != 0x200e && c != 0x200f &&
	       !(c >= 0x2028 && c <= 0x202e) && !(c >= 0x2066 && c <= 0x2069);
}

/* The length of the printable UTF-8 character at @text, or 0. The locale has no say. */
static unsigned int
printable_length(const unsigned char *text)
{
	static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	unsigned int length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t c = text[0] & (0xff >> (length + 1));

	if (text[0] < 0x80)
		return is_printable(text[0]);
	if (text[0] < 0xc0 || text[0] > 0xf4)
		return 0;
	for (unsigned int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (text[i] & 0x3f);
	}
	if (c < least[length] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
		return 0;
	return is_printable(c) ? length : 0;
}

char *
app_make_plain(char *text)
{
	for (char *c = text; *c != '\0';) {
		unsigned int length = printable_length((const unsigned char *)c);

		if (length == 0)
			*c++ = '?';
		c += length;
	}
	return text;
}

static __rte_format_printf(1, 0) void log_line(const char *format, va_list arguments)
{
	void (*sink)(const char *line) = __atomic_load_n(&log_sink, __ATOMIC_ACQUIRE);
	char line[LOG_LINE_SIZE];
	size_t used = snprintf(line, sizeof(line), "%.64s: ", program_invocation_short_name);

	vsnprintf(line + used, sizeof(line) - used - 1, format, arguments);
	/* A line may quote an argument or a peer. */
	used = strlen(app_make_plain(line));
	memcpy(line + used, "\n", sizeof("\n"));
	if (sink != NULL) {
		sink(line);
		return;
	}
	app_progress_clear();
	fputs(line, stderr);
}

void
app_log_divert(void (*sink)(const char *line))
{
	__atomic_store_n(&log_sink, sink, __ATOMIC_RELEASE);
}

void *
app_need(void *memory)
{
	if (memory != NULL)
		return memory;
	app_log_divert(NULL);
	app_log("out of memory");
	exit(EXIT_FAILURE);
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
