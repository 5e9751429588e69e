/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_RECORD_H
#define FUZZ_RECORD_H

#include <string.h>

#include "common/ring.h"
#include "fuzz.h"

/*
 * Writes a record whose payload starts with "head", unless the ring is full. The tape may spoil
 * the header, the head or the ring's own words.
 */
static inline void
record_forge(struct ring_writer *ring, struct ring_header header, const void *head, uint32_t size)
{
	uint32_t room = RTE_MAX(header.length, size);
	struct ring_record *record = ring_writer_reserve(ring, room);

	if (record == NULL)
		return;
	memset(record->payload, PEER_BYTE, room);
	memcpy(record->payload, head, size);
	if (!tape_spoil(&header, sizeof(header)))
		tape_spoil(record->payload, size);
	ring_writer_commit(ring, record, header);
	if (tape_below(8) == 1)
		tape_spoil(tape_flag() ? ring->produced : &record->stamp, sizeof(uint64_t));
}

/* Both drivers look for a corrupt ring once in this many turns. */
#define AUDIT_TURNS 4096

#endif /* FUZZ_RECORD_H */
