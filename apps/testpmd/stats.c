/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/stats.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"

void
stats_accumulate(struct stats *sum, const struct stats *stats)
{
	sum->rx_messages += __atomic_load_n(&stats->rx_messages, __ATOMIC_RELAXED);
	sum->rx_bytes += __atomic_load_n(&stats->rx_bytes, __ATOMIC_RELAXED);
	sum->tx_messages += __atomic_load_n(&stats->tx_messages, __ATOMIC_RELAXED);
	sum->tx_bytes += __atomic_load_n(&stats->tx_bytes, __ATOMIC_RELAXED);
	sum->lost += __atomic_load_n(&stats->lost, __ATOMIC_RELAXED);
}

static void
print_counts(const char *label, const struct stats *stats)
{
	printf("%s: rx_messages=%" PRIu64 " rx_bytes=%" PRIu64 " tx_messages=%" PRIu64
	       " tx_bytes=%" PRIu64 " lost=%" PRIu64,
	       label, stats->rx_messages, stats->rx_bytes, stats->tx_messages, stats->tx_bytes,
	       stats->lost);
}

void
stats_print_period(const struct stats *stats, const struct stats *before, uint64_t cycles)
{
	double seconds = app_seconds(cycles);

	print_counts("stats", stats);
	printf(" rx_msgs_per_s=%.0f tx_msgs_per_s=%.0f\n",
	       (double)(stats->rx_messages - before->rx_messages) / seconds,
	       (double)(stats->tx_messages - before->tx_messages) / seconds);
	fflush(stdout);
}

void
stats_print_since(const char *label, const struct stats *stats, const struct stats *before)
{
	const struct stats growth = {
		.rx_messages = stats->rx_messages - before->rx_messages,
		.rx_bytes = stats->rx_bytes - before->rx_bytes,
		.tx_messages = stats->tx_messages - before->tx_messages,
		.tx_bytes = stats->tx_bytes - before->tx_bytes,
		.lost = stats->lost - before->lost,
	};

	print_counts(label, &growth);
	printf("\n");
}
