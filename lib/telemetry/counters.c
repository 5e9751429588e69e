/* SPDX-License-Identifier: BSD-3-Clause */

#include "telemetry/counters.h"

#include <errno.h>
#include <string.h>

#include <rte_common.h>

#include <weir.h>

struct key {
	const char *name;
	const char *help;
};

#define KEY(name, help) {#name, help},

static const struct key chan_texts[] = {WEIR_CHAN_TEXTS(KEY)};
static const struct key chan_gauges[] = {WEIR_CHAN_GAUGES(KEY)};
static const struct key rx_counters[] = {WEIR_RX_COUNTERS(KEY)};
static const struct key tx_counters[] = {WEIR_TX_COUNTERS(KEY)};
static const struct key poller_gauges[] = {WEIR_POLLER_GAUGES(KEY)};
static const struct key poller_counters[] = {WEIR_POLLER_COUNTERS(KEY)};

static const struct {
	const char *scope;
	const struct key *keys;
	unsigned int count;
} groups[] = {
	[WEIR_KEYS_CHAN_TEXTS] = {"channel", chan_texts, RTE_DIM(chan_texts)},
	[WEIR_KEYS_CHAN_GAUGES] = {"channel", chan_gauges, RTE_DIM(chan_gauges)},
	[WEIR_KEYS_RX] = {"channel", rx_counters, RTE_DIM(rx_counters)},
	[WEIR_KEYS_TX] = {"channel", tx_counters, RTE_DIM(tx_counters)},
	[WEIR_KEYS_POLLER_GAUGES] = {"poller", poller_gauges, RTE_DIM(poller_gauges)},
	[WEIR_KEYS_POLLER] = {"poller", poller_counters, RTE_DIM(poller_counters)},
};

int
weir_key_index(enum weir_key_group group, const char *key)
{
	for (unsigned int i = 0; i < groups[group].count; i++)
		if (strcmp(groups[group].keys[i].name, key) == 0)
			return (int)i;
	return -1;
}

int
weir_key_read(enum weir_key_group group, const void *fields, const char *key, uint64_t *value)
{
	int index = weir_key_index(group, key);

	if (index < 0)
		return -1;
	*value = weir_count_read(((const uint64_t *)fields)[index]);
	return 0;
}

int
weir_counter_describe(unsigned int index, struct weir_key_info *info)
{
	for (unsigned int group = 0; group < RTE_DIM(groups); index -= groups[group++].count) {
		if (index >= groups[group].count)
			continue;
		*info = (struct weir_key_info){
			.name = groups[group].keys[index].name,
			.scope = groups[group].scope,
			.help = groups[group].keys[index].help,
		};
		return 0;
	}
	return -ENOENT;
}
