/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/payload.h"

#define WORD sizeof(uint64_t)
#define ODD_CONSTANT UINT64_C(0x9e3779b97f4a7c15)

static uint64_t
pattern_step(uint64_t sequence)
{
	return (2 * sequence + 1) * ODD_CONSTANT;
}

static uint64_t
pattern_word(uint64_t sequence, size_t offset)
{
	return sequence + offset / WORD * pattern_step(sequence);
}

static uint8_t
pattern_byte(uint64_t sequence, size_t offset)
{
	return pattern_word(sequence, offset) >> offset % WORD * 8;
}

void
payload_fill_part(uint8_t *data, size_t length, uint64_t sequence, size_t offset)
{
	uint64_t step = pattern_step(sequence);
	size_t i = 0;

	for (; i < length && (offset + i) % WORD != 0; i++)
		data[i] = pattern_byte(sequence, offset + i);
	for (uint64_t word = pattern_word(sequence, offset + i); i + WORD <= length; i += WORD) {
		uint64_t stored = rte_cpu_to_le_64(word);

		memcpy(data + i, &stored, WORD);
		word += step;
	}
	for (; i < length; i++)
		data[i] = pattern_byte(sequence, offset + i);
}

bool
payload_part_matches(const uint8_t *data, size_t length, uint64_t sequence, size_t offset)
{
	uint64_t step = pattern_step(sequence);
	uint64_t difference = 0;
	size_t i = 0;

	for (; i < length && (offset + i) % WORD != 0; i++)
		difference |= data[i] ^ pattern_byte(sequence, offset + i);
	for (uint64_t word = pattern_word(sequence, offset + i); i + WORD <= length; i += WORD) {
		uint64_t stored;

		memcpy(&stored, data + i, WORD);
		difference |= rte_le_to_cpu_64(stored) ^ word;
		word += step;
	}
	for (; i < length; i++)
		difference |= data[i] ^ pattern_byte(sequence, offset + i);
	return difference == 0;
}

void
payload_fill(struct rte_mbuf *message, uint64_t sequence)
{
	size_t offset = 0;

	for (struct rte_mbuf *segment = message; segment != NULL; segment = segment->next) {
		payload_fill_part(rte_pktmbuf_mtod(segment, uint8_t *), segment->data_len, sequence,
				  offset);
		offset += segment->data_len;
	}
}

bool
payload_matches(const struct rte_mbuf *message, uint64_t sequence, uint32_t length)
{
	size_t offset = 0;

	for (const struct rte_mbuf *segment = message; segment != NULL && offset < length;
	     segment = segment->next) {
		size_t part = RTE_MIN((size_t)segment->data_len, length - offset);

		if (!payload_part_matches(rte_pktmbuf_mtod(segment, const uint8_t *), part,
					  sequence, offset))
			return false;
		offset += part;
	}
	return true;
}

static void
touch_buffer(struct rte_mempool *pool __rte_unused, void *context __rte_unused, void *object,
	     unsigned int index __rte_unused)
{
	struct rte_mbuf *mbuf = object;

	payload_touch(mbuf->buf_addr, mbuf->buf_len);
}

void
payload_touch_pool(struct weir_poller *poller)
{
	rte_mempool_obj_iter(weir_poller_pool(poller), touch_buffer, NULL);
}
