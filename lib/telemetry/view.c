/* SPDX-License-Identifier: BSD-3-Clause */

#include "telemetry/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

/* VIEW is the struct that the sheet in hand describes. */
#define TEXT(name, help) {#name, help, WEIR_KEY_TEXT, offsetof(VIEW, name)},
#define GAUGE(name, help) {#name, help, WEIR_KEY_GAUGE, offsetof(VIEW, name)},
#define COUNTER(name, help) {#name, help, WEIR_KEY_COUNTER, offsetof(VIEW, name)},
#define SHEET(name, scope, ...)                                                                    \
	static const struct weir_key name##_keys[] = {__VA_ARGS__};                                \
	const struct weir_sheet weir_##name##_sheet = {scope, name##_keys, RTE_DIM(name##_keys)}

#define VIEW struct weir_chan_view
SHEET(chan, "channel", WEIR_CHAN_TEXTS(TEXT) WEIR_CHAN_GAUGES(GAUGE));
#undef VIEW

#define VIEW struct weir_rx_view
SHEET(rx, "channel", WEIR_RX_GAUGES(GAUGE) WEIR_RX_COUNTERS(COUNTER) WEIR_RX_STALLS(COUNTER));
#undef VIEW

#define VIEW struct weir_tx_view
SHEET(tx, "channel", WEIR_TX_GAUGES(GAUGE) WEIR_TX_COUNTERS(COUNTER) WEIR_TX_STALLS(COUNTER));
#undef VIEW

#define VIEW struct weir_poller_view
SHEET(poller, "poller", WEIR_POLLER_GAUGES(GAUGE) WEIR_POLLER_COUNTERS(COUNTER));
#undef VIEW

#define VIEW struct weir_dev_view
SHEET(dev, "device", WEIR_DEV_TEXTS(TEXT) WEIR_DEV_GAUGES(GAUGE));
#undef VIEW

int
weir_counter_describe(unsigned int index, struct weir_key_info *info)
{
	static const struct weir_sheet *const sheets[] = {
		&weir_chan_sheet,   &weir_rx_sheet,  &weir_tx_sheet,
		&weir_poller_sheet, &weir_dev_sheet,
	};
	unsigned int at = index;

	for (unsigned int i = 0; i < RTE_DIM(sheets); at -= sheets[i++]->count) {
		if (at >= sheets[i]->count)
			continue;
		*info = (struct weir_key_info){
			.name = sheets[i]->keys[at].name,
			.scope = sheets[i]->scope,
			.help = sheets[i]->keys[at].help,
			.kind = sheets[i]->keys[at].kind,
		};
		return 0;
	}
	return weir_fail(ENOENT, "there is no counter at index %u", index);
}

void
weir_view_add(const struct weir_sheet *sheet, void *total, const void *part)
{
	WEIR_SHEET_FOREACH(key, sheet)
		*(uint64_t *)RTE_PTR_ADD(total, key->offset) += weir_key_number(key, part);
}

/* Gives the key and the view that has it, or NULL. */
static const struct weir_key *
report_find(const struct weir_report *report, const char *name, const void **view)
{
	const struct weir_sheet *const sheets[] = {report->sheet, &weir_rx_sheet, &weir_tx_sheet};
	const void *const views[] = {report->view, &report->traffic->rx, &report->traffic->tx};

	for (unsigned int i = 0; i < RTE_DIM(sheets); i++) {
		*view = views[i];
		WEIR_SHEET_FOREACH(key, sheets[i])
			if (strcmp(key->name, name) == 0)
				return key;
	}
	return NULL;
}

int
weir_report_get(const struct weir_report *report, const char *name, char *text, size_t size)
{
	const void *view;
	const struct weir_key *key = report_find(report, name, &view);

	if (key == NULL)
		return weir_fail(ENOENT, "a %s has nothing called '%.48s'", report->sheet->scope,
				 name);
	if (key->kind == WEIR_KEY_TEXT)
		return snprintf(text, size, "%s", weir_key_text(key, view));
	return snprintf(text, size, "%" PRIu64, weir_key_number(key, view));
}

int
weir_report_get_u64(const struct weir_report *report, const char *name, uint64_t *value)
{
	const void *view;
	const struct weir_key *key = report_find(report, name, &view);

	if (key == NULL || key->kind == WEIR_KEY_TEXT)
		return weir_fail(ENOENT, "a %s has no number called '%.48s'", report->sheet->scope,
				 name);
	*value = weir_key_number(key, view);
	return 0;
}
