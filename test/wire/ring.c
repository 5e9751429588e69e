/* SPDX-License-Identifier: BSD-3-Clause */

#include "ring.h"

#define FIRST_POSITION UINT64_C(0xfffffe00)
#define AT_HEADER 8
#define AT_LENGTH 12
#define AT_PAYLOAD 32
#define RECORD_ALIGN 64

static uint64_t
load(const uint8_t *word)
{
	return __atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE);
}

const uint8_t *
expect_record(struct ring_view *ring, struct recording expected)
{
	uint64_t position = FIRST_POSITION + ring->read;
	const uint8_t *record = ring->base + position % ring->size;

	ENDS_WAIT(load(record) == ring->key + position);
	expect_bytes(record + AT_HEADER, expected.size, expected);
	ring->read += RTE_ALIGN_CEIL(AT_PAYLOAD + number_at(record + AT_LENGTH, 4), RECORD_ALIGN);
	position = FIRST_POSITION + ring->read;
	ENDS_WAIT(load(ring->produced) >= position && load(ring->consumed) >= position);
	return record + AT_PAYLOAD;
}
