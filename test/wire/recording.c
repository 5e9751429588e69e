/* SPDX-License-Identifier: BSD-3-Clause */

#include "recording.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/check.h"

static void
append(struct recording *recording, uint8_t byte, bool is_any)
{
	CHECK(recording->size < RECORDING_MAX);
	recording->is_any[recording->size] = is_any;
	recording->bytes[recording->size++] = byte;
}

/* These return what follows the word. */
static const char *
append_digits(struct recording *recording, const char *word, bool reversed)
{
	size_t digits = strspn(word, "0123456789abcdef");

	if (digits == 0 || digits % 2 != 0)
		check_fail(recording->file, recording->line, "no bytes at \"%s\"", word);
	for (size_t i = 0; i < digits; i += 2) {
		const char *pair = word + (reversed ? digits - 2 - i : i);

		append(recording, strtoul((char[]){pair[0], pair[1], '\0'}, NULL, 16), false);
	}
	return word + digits;
}

static const char *
append_word(struct recording *recording, const char *word)
{
	char *end;

	switch (*word) {
	case '\'':
		for (word++; *word != '\''; word++)
			append(recording, *word, false);
		return word + 1;
	case '.':
		append(recording, 0, true);
		return word + 2;
	case '@':
		for (size_t size = strtoul(word + 1, &end, 10); recording->size != size;)
			append(recording, 0, false);
		return end;
	case '<':
		return append_digits(recording, word + 1, true);
	default:
		return append_digits(recording, word, false);
	}
}

struct recording
recording_parse(const char *file, int line, const char *format, ...)
{
	struct recording recording = {.file = file, .line = line};
	char text[2 * RECORDING_MAX];
	const char *word = text;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	while (*(word += strspn(word, " ")) != '\0') {
		const char *next = append_word(&recording, word);

		if (*next == '*') {
			char *end;

			for (unsigned long count = strtoul(next + 1, &end, 10); count > 1; count--)
				append_word(&recording, word);
			next = end;
		}
		word = next;
	}
	return recording;
}

void
expect_bytes(const void *bytes, size_t size, struct recording expected)
{
	const uint8_t *got = bytes;

	for (size_t at = 0; at < RTE_MIN(size, expected.size); at++)
		if (!expected.is_any[at] && got[at] != expected.bytes[at])
			check_fail(expected.file, expected.line,
				   "byte %zu is %02x, and was recorded as %02x", at, got[at],
				   expected.bytes[at]);
	if (size != expected.size)
		check_fail(expected.file, expected.line, "%zu bytes, and %zu were recorded", size,
			   expected.size);
}

struct weir_private
private_of(struct recording recording)
{
	struct weir_private private = {.length = recording.size};

	CHECK_LE(recording.size, sizeof(private.data));
	memcpy(private.data, recording.bytes, recording.size);
	return private;
}

uint64_t
number_at(const uint8_t *bytes, size_t size)
{
	uint64_t number = 0;

	while (size-- > 0)
		number = number << 8 | bytes[size];
	return number;
}
