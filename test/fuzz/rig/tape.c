/* SPDX-License-Identifier: BSD-3-Clause */

#include "tape.h"

#include <string.h>

#include <rte_byteorder.h>

#define EDITS_MAX 3

struct tape tape;

void
tape_fill(void *bytes, size_t size)
{
	size_t taken = RTE_MIN(size, tape.left);

	memset(bytes, 0, size);
	memcpy(bytes, tape.next, taken);
	tape.next += taken;
	tape.left -= taken;
}

uint32_t
tape_below(uint32_t bound)
{
	uint8_t bytes[2] = {0};

	tape_fill(bytes, bound <= 256 ? 1 : 2);
	return (bytes[0] | bytes[1] << 8) % bound;
}

uint32_t
tape_length(uint32_t max)
{
	uint32_t form = tape_below(4);
	uint32_t near = tape_below(RTE_MIN(max + UINT64_C(1), form == 0 ? 64u : 3u));

	if (form < 2)
		return near;
	return form == 2 ? max - near : (uint64_t)max * tape_below(1 << 16) >> 16;
}

uint64_t
tape_number(void)
{
	uint32_t power = tape_below(80);
	uint64_t number;

	if (power <= 64)
		return (power < 64 ? UINT64_C(1) << power : 0) + 1 - tape_below(4);
	tape_fill(&number, sizeof(number));
	return number;
}

static void
edit(uint8_t *bytes, size_t size)
{
	size_t at = tape_below(size);
	uint32_t form = tape_below(6);
	uint32_t word;

	if (form == 0) {
		bytes[at] = tape_below(256);
	} else if (form == 1) {
		bytes[at] ^= 1 << tape_below(8);
	} else if (form <= 3) {
		bytes[at] += form == 2 ? 1 : -1;
	} else {
		word = tape_number();
		word = form == 4 ? word : rte_bswap32(word);
		at -= at % sizeof(word);
		memcpy(bytes + at, &word, RTE_MIN(sizeof(word), size - at));
	}
}

bool
tape_spoil(void *bytes, size_t size)
{
	if (size == 0 || !tape_rarely())
		return false;
	for (uint32_t left = 1 + tape_below(EDITS_MAX); left > 0; left--)
		edit(bytes, size);
	tape.spoiled = true;
	return true;
}
