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

/* Prints the counts, and the rates over the @cycles since @before. */
void stats_print_period(const struct stats *stats, const struct stats *before, uint64_t cycles);
void stats_print_total(const struct stats *stats);

#endif /* TESTPMD_STATS_H */
