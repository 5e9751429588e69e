/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_RECORDING_H
#define TEST_RECORDING_H

/*
 * Bytes as the first release put them on a wire. Peers of that release stay in use, so a test
 * that fails here has found a break: mend the product, and leave the recording as it is.
 *
 * A recording is a printf format for words between spaces:
 *
 *   0a1b    those bytes           <0a1b   the same in reverse: a little-endian number
 *   'text'  its characters        ..      any byte
 *   WORD*3  three of them         @40     zeroes up to that offset
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

#include "dev/dev.h"

#define RECORDING_MAX 512

struct recording {
	size_t size;
	uint8_t bytes[RECORDING_MAX];
	bool is_any[RECORDING_MAX];
	const char *file;
	int line;
};

__rte_format_printf(3, 4) struct recording
	recording_parse(const char *file, int line, const char *format, ...);

#define RECORDED(...) recording_parse(__FILE__, __LINE__, __VA_ARGS__)

/* A mismatch is reported at the recording's line. */
void expect_bytes(const void *bytes, size_t size, struct recording expected);

static inline void
expect_private(struct weir_private private, struct recording expected)
{
	expect_bytes(private.data, private.length, expected);
}

struct weir_private private_of(struct recording recording);

/* A little-endian number of up to 8 bytes. */
uint64_t number_at(const uint8_t *bytes, size_t size);

#endif /* TEST_RECORDING_H */
