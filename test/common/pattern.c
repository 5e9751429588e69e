/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/pattern.h"

#include <string.h>

#include <rte_mbuf.h>

#define WORD sizeof(uint64_t)
#define CHUNK 512

/* Fills "words", and returns where in them the byte at "offset" is. */
static const void *
chunk_at(uint64_t words[CHUNK / WORD + 1], size_t length, uint32_t seed, size_t offset)
{
	for (size_t i = 0; i * WORD < offset % WORD + length; i++) {
		uint64_t bits = ((uint64_t)seed << 32 | (offset / WORD + i)) + 1;

		bits *= UINT64_C(0x9e3779b97f4a7c15);
		words[i] = bits ^ bits >> 32;
	}
	return RTE_PTR_ADD(words, offset % WORD);
}

void
pattern_fill(void *bytes, size_t length, uint32_t seed, size_t offset)
{
	uint64_t words[CHUNK / WORD + 1];

	for (size_t at = 0; at < length; at += CHUNK) {
		size_t part = RTE_MIN(length - at, (size_t)CHUNK);

		memcpy(RTE_PTR_ADD(bytes, at), chunk_at(words, part, seed, offset + at), part);
	}
}

bool
pattern_matches(const void *bytes, size_t length, uint32_t seed, size_t offset)
{
	uint64_t words[CHUNK / WORD + 1];

	for (size_t at = 0; at < length; at += CHUNK) {
		size_t part = RTE_MIN(length - at, (size_t)CHUNK);
		const void *expected = chunk_at(words, part, seed, offset + at);

		if (memcmp(RTE_PTR_ADD(bytes, at), expected, part) != 0)
			return false;
	}
	return true;
}

void
message_fill(struct rte_mbuf *message, uint32_t seed)
{
	for (size_t at = 0; message != NULL; at += message->data_len, message = message->next)
		pattern_fill(rte_pktmbuf_mtod(message, void *), message->data_len, seed, at);
}

bool
message_matches(const struct rte_mbuf *message, uint32_t seed)
{
	uint32_t length = message->pkt_len;
	uint32_t segments = message->nb_segs;
	size_t at = 0;

	for (const struct rte_mbuf *part = message; part != NULL; part = part->next, segments--) {
		if (!pattern_matches(rte_pktmbuf_mtod(part, void *), part->data_len, seed, at))
			return false;
		at += part->data_len;
	}
	return at == length && segments == 0;
}

bool
is_all_zero(const void *bytes, size_t length)
{
	const uint8_t *first = bytes;

	return length == 0 || (*first == 0 && memcmp(first, first + 1, length - 1) == 0);
}
