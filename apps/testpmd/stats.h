/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TESTPMD_STATS_H
#define TESTPMD_STATS_H

#include <stdint.h>

/* Over all channels, past and present. rx and tx are as the channels see them. */
struct stats {
	uint64_t rx_messages;
	uint64_t rx_bytes;
	uint64_t tx_messages;
	uint64_t tx_bytes;
	uint64_t lost;
};

/* For a count with one writer, and readers anywhere. */
#define stats_add(count, amount) __atomic_store_n(&(count), (count) + (amount), __ATOMIC_RELAXED)

/* Adds @stats, which another thread may be writing, to @sum. */
void stats_accumulate(struct stats *sum, const struct stats *stats);

/* Prints the counts, and the rates over the @cycles since @before. */
void stats_print_period(const struct stats *stats, const struct stats *before, uint64_t cycles);

/* Prints by how much the counts have grown since @before. */
void stats_print_since(const char *label, const struct stats *stats, const struct stats *before);

#endif /* TESTPMD_STATS_H */
