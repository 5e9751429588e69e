/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SYNTAX_H
#define WEIR_SYNTAX_H

/* The syntax of weir.conf: lines, headings, quotes and comments. It knows no key. */

#include <stdbool.h>
#include <stdio.h>

/* Each call gives 0, or fails through weir_fail(), which ends the reading. */
struct weir_syntax_ops {
	int (*section)(void *context, const char *name);
	/* "rest" is what follows the '=', for weir_syntax_value(); NULL if there is no '='. */
	int (*key)(void *context, const char *name, const char *rest, unsigned int line);
};

/* Reads to the end, or to the first fault, whose sentence then starts with "PATH:LINE: ". */
int weir_syntax_read(FILE *stream, const char *path, const struct weir_syntax_ops *ops,
		     void *context);

/*
 * The value in "rest", without its quotes and comment, for the caller to free; or NULL.
 * "is_text" says that '#' and ';' could be part of it.
 */
char *weir_syntax_value(const char *key, const char *rest, bool is_text);

/* Writes text so that weir_syntax_value() reads it back, and no terminal acts on it. */
void weir_syntax_write_text(FILE *stream, const char *text);

#endif /* WEIR_SYNTAX_H */
