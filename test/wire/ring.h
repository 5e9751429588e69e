/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_WIRE_RING_H
#define TEST_WIRE_RING_H

/* A ring of records in another's file, read with none of the drivers' code. */

#include "tap.h"

struct ring_view {
	const uint8_t *base;
	uint64_t size;
	uint64_t key;
	const uint8_t *produced; /* In the writer's file, */
	const uint8_t *consumed; /* and in the reader's. */
	uint64_t read;		 /* Bytes, by the test. */
};

/*
 * Waits for the next record, and then until both ends have counted it. The recording is of what
 * follows the stamp: a QP, the payload's length, an immediate, an opcode, flags, RECORD_SPARE, and
 * the start of the payload. Returns the payload.
 */
const uint8_t *expect_record(struct ring_view *ring, struct recording expected);

#define RECORD_SPARE " 0000 ..*8 "

#endif /* TEST_WIRE_RING_H */
