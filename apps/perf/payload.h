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

/*
 * Writes to every buffer of the send pool. Pages that were never written all map
 * to the kernel's zero page, and copying from that would flatter the results.
 */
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

#endif /* PERF_PAYLOAD_H */
