/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The content of data messages. Little-endian word i of message n is
 * n + i * (2n + 1) * an odd constant, cut off at the message's length. Word 0 is
 * thus the sequence number, and only --verify writes or reads the others.
 */

#ifndef PERF_PAYLOAD_H
#define PERF_PAYLOAD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_mbuf.h>

#include <weir.h>

void payload_fill(struct rte_mbuf *message, uint64_t sequence);

/* Compares the first @length bytes, or all of a shorter message. */
bool payload_matches(const struct rte_mbuf *message, uint64_t sequence, uint32_t length);

/* @offset is that of @data in its message. A part may start and end within a word. */
void payload_fill_part(uint8_t *data, size_t length, uint64_t sequence, size_t offset);
bool payload_part_matches(const uint8_t *data, size_t length, uint64_t sequence, size_t offset);

/*
 * Pages that were never written all map to the kernel's zero page, and copying from
 * that would flatter the results.
 */
static inline void
payload_touch(void *data, size_t length)
{
	memset(data, 0x5a, length);
}

/* Touches every buffer of the send pool. */
void payload_touch_pool(struct weir_poller *poller);

/* For send-pool messages, whose first buffer has room for a word however short they are. */
static inline void
payload_write(struct rte_mbuf *message, uint64_t sequence, bool verify)
{
	uint64_t word = rte_cpu_to_le_64(sequence);

	if (unlikely(verify))
		payload_fill(message, sequence);
	else
		memcpy(rte_pktmbuf_mtod(message, void *), &word, sizeof(word));
}

static inline bool
payload_check(const struct rte_mbuf *message, uint64_t sequence, bool verify)
{
	uint64_t word;

	if (unlikely(verify || message->data_len < sizeof(word)))
		return payload_matches(message, sequence, verify ? UINT32_MAX : sizeof(word));
	memcpy(&word, rte_pktmbuf_mtod(message, const void *), sizeof(word));
	return rte_le_to_cpu_64(word) == sequence;
}

/* The same two for a part of a message, as a stream carries it. */

static inline void
payload_write_part(uint8_t *data, size_t length, uint64_t sequence, size_t offset, bool verify)
{
	uint64_t word = rte_cpu_to_le_64(sequence);

	if (unlikely(verify))
		payload_fill_part(data, length, sequence, offset);
	else if (likely(offset == 0 && length >= sizeof(word)))
		memcpy(data, &word, sizeof(word));
	else if (offset < sizeof(word))
		payload_fill_part(data, RTE_MIN(length, sizeof(word) - offset), sequence, offset);
}

static inline bool
payload_check_part(const uint8_t *data, size_t length, uint64_t sequence, size_t offset,
		   bool verify)
{
	uint64_t word = rte_cpu_to_le_64(sequence);

	if (unlikely(verify))
		return payload_part_matches(data, length, sequence, offset);
	if (likely(offset == 0 && length >= sizeof(word)))
		return memcmp(data, &word, sizeof(word)) == 0;
	return offset >= sizeof(word) ||
	       payload_part_matches(data, RTE_MIN(length, sizeof(word) - offset), sequence, offset);
}

#endif /* PERF_PAYLOAD_H */
