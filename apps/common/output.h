/* SPDX-License-Identifier: BSD-3-Clause */

/* Results go to stdout; logs and progress go to stderr. */

#ifndef APP_OUTPUT_H
#define APP_OUTPUT_H

#include <rte_common.h>

/* Beside EXIT_SUCCESS and EXIT_FAILURE. */
#define EXIT_USAGE 2

/*
 * Puts a stand-in on each closed standard descriptor, lest a file take that number and get the
 * log. Reads find it empty, and writes fail as before. Call it first of all. Exits if it cannot.
 */
void app_fill_standard_fds(void);

/* Gives @text, with '?' for each byte that is not part of a printable UTF-8 character. */
char *app_make_plain(char *text);

/* One line of plain text on stderr, after the program's name. */
__rte_cold __rte_format_printf(1, 2) void app_log(const char *format, ...);

/* The same, and then exit with EXIT_USAGE. For use before EAL starts. */
__rte_noreturn __rte_format_printf(1, 2) void app_bad_usage(const char *format, ...);

/* Gives each line of app_log(), with its newline, to @sink instead. NULL ends that. */
void app_log_divert(void (*sink)(const char *line));

/* Gives what an allocation gave, or exits if that is NULL. */
__attribute__((returns_nonnull)) void *app_need(void *memory);

/* Replaces the progress line, if stderr is a terminal. */
__rte_format_printf(1, 2) void app_progress(const char *format, ...);
void app_progress_clear(void);

/* Flushes stdout. Gives @status, or EXIT_FAILURE if results could not be written. */
int app_flush_results(int status);

struct app_quantity {
	char text[32];
};

/* 12345678 and "B/s" give "12.35 MB/s". */
struct app_quantity app_quantity(double value, const char *unit);

#endif /* APP_OUTPUT_H */
