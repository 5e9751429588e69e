/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_VIEW_H
#define WEIR_VIEW_H

/*
 * A view is a reader's own copy of what an object tells, with a field for each of its
 * keys. A sheet describes a view, so that one piece of code can serve them all.
 */

#include <stddef.h>

#include <rte_common.h>

#include <weir.h>

#include "telemetry/counters.h"

struct weir_chan_view {
	WEIR_CHAN_TEXTS(WEIR_TEXT_FIELD)
	WEIR_CHAN_GAUGES(WEIR_NUMBER_FIELD)
	char id_digits[sizeof("0123456789abcdef")];
};

struct weir_rx_view {
	WEIR_RX_GAUGES(WEIR_NUMBER_FIELD)
	WEIR_RX_COUNTERS(WEIR_NUMBER_FIELD)
	WEIR_RX_STALLS(WEIR_NUMBER_FIELD)
};

struct weir_tx_view {
	WEIR_TX_GAUGES(WEIR_NUMBER_FIELD)
	WEIR_TX_COUNTERS(WEIR_NUMBER_FIELD)
	WEIR_TX_STALLS(WEIR_NUMBER_FIELD)
};

/* Of one channel, or added up over several. */
struct weir_traffic {
	struct weir_rx_view rx;
	struct weir_tx_view tx;
};

struct weir_poller_view {
	WEIR_POLLER_GAUGES(WEIR_NUMBER_FIELD)
	WEIR_POLLER_COUNTERS(WEIR_NUMBER_FIELD)
};

struct weir_dev_view {
	WEIR_DEV_TEXTS(WEIR_TEXT_FIELD)
	WEIR_DEV_GAUGES(WEIR_NUMBER_FIELD)
};

/* For a list of counters, where "view" and "counters" point to the two structs. */
#define WEIR_COPY_COUNTER(name, help) view->name = weir_count_read(counters->name);

/* For a difference of counts that were read a moment apart, while both moved. */
static inline uint64_t
weir_within(int64_t difference, uint64_t most)
{
	return difference < 0 ? 0 : RTE_MIN((uint64_t)difference, most);
}

struct weir_key {
	const char *name;
	const char *help;
	enum weir_key_kind kind;
	size_t offset;
};

struct weir_sheet {
	const char *scope;
	const struct weir_key *keys;
	unsigned int count;
};

extern const struct weir_sheet weir_chan_sheet;
extern const struct weir_sheet weir_rx_sheet;
extern const struct weir_sheet weir_tx_sheet;
extern const struct weir_sheet weir_poller_sheet;
extern const struct weir_sheet weir_dev_sheet;

#define WEIR_SHEET_FOREACH(key, sheet)                                                             \
	for (const struct weir_key *(key) = (sheet)->keys; (key) < (sheet)->keys + (sheet)->count; \
	     (key)++)

static inline uint64_t
weir_key_number(const struct weir_key *key, const void *view)
{
	return *(const uint64_t *)RTE_PTR_ADD(view, key->offset);
}

static inline const char *
weir_key_text(const struct weir_key *key, const void *view)
{
	return *(const char *const *)RTE_PTR_ADD(view, key->offset);
}

/* Adds each number of "part" to "total". */
void weir_view_add(const struct weir_sheet *sheet, void *total, const void *part);

/* Everything that one object tells: a view of its own, and its traffic. */
struct weir_report {
	const struct weir_sheet *sheet;
	const void *view;
	const struct weir_traffic *traffic;
};

/* These two behave as weir_chan_get() and weir_chan_get_u64() do. */
int weir_report_get(const struct weir_report *report, const char *name, char *text, size_t size);
int weir_report_get_u64(const struct weir_report *report, const char *name, uint64_t *value);

#endif /* WEIR_VIEW_H */
