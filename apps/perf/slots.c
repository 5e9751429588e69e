/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/slots.h"

#include "perf/payload.h"

#define WORD sizeof(uint64_t)

bool
slots_alloc(struct slots *slots, struct weir_poller *poller, bool private)
{
	slots->region =
		weir_region_alloc(poller, slots_length(slots), private ? 0 : WEIR_REGION_MAPPABLE);
	if (slots->region == NULL)
		return false;
	slots->data = weir_region_addr(slots->region);
	payload_touch(slots->data, slots_length(slots));
	return true;
}

static bool
is_checked_whole(const struct slots *slots)
{
	return slots->verify || slots->size <= 2 * WORD;
}

void
slots_write(const struct slots *slots, uint64_t number, uint64_t sequence)
{
	uint8_t *data = slots->data + slots_offset(slots, number);
	size_t tail = slots->size - WORD;

	if (is_checked_whole(slots)) {
		payload_fill_part(data, slots->size, sequence, 0);
		return;
	}
	payload_fill_part(data, WORD, sequence, 0);
	payload_fill_part(data + tail, WORD, sequence, tail);
}

bool
slots_check(const struct slots *slots, uint64_t number, uint64_t sequence)
{
	const uint8_t *data = slots->data + slots_offset(slots, number);
	size_t tail = slots->size - WORD;

	if (is_checked_whole(slots))
		return payload_part_matches(data, slots->size, sequence, 0);
	return payload_part_matches(data, WORD, sequence, 0) &&
	       payload_part_matches(data + tail, WORD, sequence, tail);
}
