/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable UTF-8 character at "bytes", or 0 if there is none. */
static size_t
printable_length(const uint8_t *bytes, size_t available)
{
	uint8_t lead = bytes[0];
	size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
	/* These bounds exclude C1 controls, overlong forms, surrogates and over U+10FFFF. */
	uint8_t low = lead == 0xc2 || lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;

	if (lead >= ' ' && lead <= '~')
		return 1;
	if (lead < 0xc2 || lead > 0xf4 || length > available || bytes[1] < low || bytes[1] > high)
		return 0;
	for (size_t i = 2; i < length; i++)
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
	return length;
}

void
weir_text_copy(char *line, size_t size, const void *bytes, size_t length)
{
	size_t end = strnlen(bytes, length < size ? length : size - 1);

	memcpy(line, bytes, end);
	line[end] = '\0';
	for (size_t at = 0; at < end;) {
		size_t step = printable_length((const uint8_t *)line + at, end - at);

		if (step == 0)
			line[at++] = '?';
		at += step;
	}
}

bool
weir_text_is(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && memcmp(text, word, length) == 0;
}

void
weir_text_list_add(char *list, size_t size, const char *item)
{
	size_t used = strlen(list);

	snprintf(list + used, size - used, "%s%s", used == 0 ? "" : ", ", item);
}
