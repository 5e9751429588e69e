/* SPDX-License-Identifier: BSD-3-Clause */

#include "telemetry/registry.h"

#include <pthread.h>

TAILQ_HEAD(entry_list, weir_entry);

struct shelf {
	struct entry_list entries; /* In order of number. */
	struct weir_entry *bookmark;
	uint64_t count;
};

#define SHELF(kind) [kind] = {.entries = TAILQ_HEAD_INITIALIZER(shelves[kind].entries)}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shelf shelves[] = {SHELF(WEIR_ENTRY_POLLER), SHELF(WEIR_ENTRY_DEV),
				 SHELF(WEIR_ENTRY_CHAN)};
static struct weir_mailbox arrivals; /* Shelved by whoever takes the lock next. */
static uint64_t last_numbers[WEIR_ENTRY_KINDS];

void
weir_entry_init(struct weir_entry *entry, enum weir_entry_kind kind,
		void (*describe)(const struct weir_entry *entry, void *view))
{
	entry->kind = kind;
	entry->number = __atomic_add_fetch(&last_numbers[kind], 1, __ATOMIC_RELAXED);
	entry->describe = describe;
}

static void
entry_shelve(struct weir_mail *mail)
{
	struct weir_entry *entry = container_of(mail, struct weir_entry, arrival);
	struct shelf *shelf = &shelves[entry->kind];
	struct weir_entry *before = TAILQ_LAST(&shelf->entries, entry_list);

	while (before != NULL && before->number > entry->number)
		before = TAILQ_PREV(before, entry_list, link);
	if (before == NULL)
		TAILQ_INSERT_HEAD(&shelf->entries, entry, link);
	else
		TAILQ_INSERT_AFTER(&shelf->entries, before, entry, link);
	shelf->count++;
}

void
weir_registry_add(struct weir_entry *entry)
{
	entry->added = true;
	entry->arrival.open = entry_shelve;
	weir_mailbox_post(&arrivals, &entry->arrival);
}

void
weir_registry_lock(void)
{
	pthread_mutex_lock(&lock);
	weir_mailbox_read(&arrivals);
}

void
weir_registry_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct weir_entry *
weir_registry_seek(enum weir_entry_kind kind, uint64_t number)
{
	struct shelf *shelf = &shelves[kind];
	struct weir_entry *entry = shelf->bookmark;

	if (entry == NULL || entry->number > number)
		entry = TAILQ_FIRST(&shelf->entries);
	while (entry != NULL && entry->number < number)
		entry = TAILQ_NEXT(entry, link);
	shelf->bookmark = entry;
	return entry;
}

uint64_t
weir_registry_count(enum weir_entry_kind kind)
{
	return shelves[kind].count;
}

/* A running stall is timed by the reader's clock and ended by the stage's, which may differ. */
void
weir_meter_read(struct weir_meter *meter, struct weir_traffic *traffic)
{
#define HOLD(view, name) (view).name = meter->told.name = RTE_MAX((view).name, meter->told.name);
#define HOLD_RX(name, help) HOLD(traffic->rx, name)
#define HOLD_TX(name, help) HOLD(traffic->tx, name)
	meter->measure(meter, traffic);
	WEIR_RX_STALLS(HOLD_RX)
	WEIR_TX_STALLS(HOLD_TX)
}

/* Of a split pair, each poller has the traffic of its own stage. */
static void
traffic_add(struct weir_traffic *total, const struct weir_traffic *part,
	    const struct weir_meter *meter, const struct weir_tally *tally)
{
	if (tally == meter->dev || tally == meter->rx_poller)
		weir_view_add(&weir_rx_sheet, &total->rx, &part->rx);
	if (tally == meter->dev || tally == meter->tx_poller)
		weir_view_add(&weir_tx_sheet, &total->tx, &part->tx);
}

void
weir_tally_add(const struct weir_tally *tally, struct weir_traffic *total)
{
	struct weir_traffic traffic;
	struct weir_entry *entry;

	weir_view_add(&weir_rx_sheet, &total->rx, &tally->past.rx);
	weir_view_add(&weir_tx_sheet, &total->tx, &tally->past.tx);
	TAILQ_FOREACH(entry, &shelves[WEIR_ENTRY_CHAN].entries, link) {
		struct weir_meter *meter = container_of(entry, struct weir_meter, entry);

		if (tally != meter->dev && tally != meter->rx_poller && tally != meter->tx_poller)
			continue;
		weir_meter_read(meter, &traffic);
		traffic_add(total, &traffic, meter, tally);
	}
}

static void
meter_retire(struct weir_meter *meter)
{
	struct weir_traffic last;

#define CLEAR_RX(name, help) last.rx.name = 0;
#define CLEAR_TX(name, help) last.tx.name = 0;
	weir_meter_read(meter, &last);
	WEIR_RX_GAUGES(CLEAR_RX)
	WEIR_TX_GAUGES(CLEAR_TX)
	traffic_add(&meter->dev->past, &last, meter, meter->dev);
	weir_view_add(&weir_rx_sheet, &meter->rx_poller->past.rx, &last.rx);
	weir_view_add(&weir_tx_sheet, &meter->tx_poller->past.tx, &last.tx);
}

void
weir_registry_remove(struct weir_entry *entry)
{
	struct shelf *shelf = &shelves[entry->kind];

	if (!entry->added)
		return;
	weir_registry_lock();
	if (entry->kind == WEIR_ENTRY_CHAN)
		meter_retire(container_of(entry, struct weir_meter, entry));
	if (shelf->bookmark == entry)
		shelf->bookmark = NULL;
	TAILQ_REMOVE(&shelf->entries, entry, link);
	shelf->count--;
	entry->added = false;
	weir_registry_unlock();
}
