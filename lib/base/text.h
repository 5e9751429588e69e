/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TEXT_H
#define WEIR_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Copies at most "length" bytes, up to a NUL, as one terminated line that is safe
 * on a terminal: control characters and malformed UTF-8 become '?'.
 */
void weir_text_copy(char *line, size_t size, const void *bytes, size_t length);

/* Whether the "length" bytes at "text" spell "word". */
bool weir_text_is(const char *text, size_t length, const char *word);

/* Appends an item to a comma-separated list. */
void weir_text_list_add(char *list, size_t size, const char *item);

#endif /* WEIR_TEXT_H */
