/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_REGISTRY_H
#define WEIR_REGISTRY_H

/*
 * The pollers, devices and open channels of the process, for readers on other threads.
 *
 * A reader holds the registry's lock and copies published fields, so it asks nothing of
 * a poller, and works while one is stuck. An object is removed under that lock before it
 * is freed. Adding takes no lock, and channels are freed by the control thread, so the
 * data path never meets a reader.
 */

#include <stdbool.h>
#include <sys/queue.h>

#include "base/mailbox.h"
#include "telemetry/view.h"

enum weir_entry_kind { WEIR_ENTRY_POLLER, WEIR_ENTRY_DEV, WEIR_ENTRY_CHAN, WEIR_ENTRY_KINDS };

struct weir_entry {
	enum weir_entry_kind kind;
	uint64_t number;
	/* Fills in the view for its kind. Texts are good while the lock is held. */
	void (*describe)(const struct weir_entry *entry, void *view);
	bool added;
	struct weir_mail arrival;
	TAILQ_ENTRY(weir_entry) link;
};

/* A poller or a device: it adds up the traffic of its channels. */
struct weir_tally {
	struct weir_entry entry;
	const uint32_t *lcore;	  /* Published by the poller. */
	struct weir_traffic past; /* Of channels that are gone. */
};

/* A channel. Its tallies outlive it. */
struct weir_meter {
	struct weir_entry entry;
	uint64_t id;
	void (*measure)(const struct weir_meter *meter, struct weir_traffic *traffic);
	struct weir_tally *rx_poller;
	struct weir_tally *tx_poller;
	struct weir_tally *dev;
	struct {
		WEIR_RX_STALLS(WEIR_NUMBER_FIELD)
		WEIR_TX_STALLS(WEIR_NUMBER_FIELD)
	} told; /* The most that any reader was told. */
};

/* Any thread, with no lock. The first gives the entry the next number of its kind. */
void weir_entry_init(struct weir_entry *entry, enum weir_entry_kind kind,
		     void (*describe)(const struct weir_entry *entry, void *view));
void weir_registry_add(struct weir_entry *entry);

/* Waits for readers. A channel's counts stay with its tallies. It need not have been added. */
void weir_registry_remove(struct weir_entry *entry);

void weir_registry_lock(void);
void weir_registry_unlock(void);

/* The rest need the lock. */

/* The first entry with at least that number, or NULL. Quick when numbers are asked in order. */
struct weir_entry *weir_registry_seek(enum weir_entry_kind kind, uint64_t number);
uint64_t weir_registry_count(enum weir_entry_kind kind);

#define WEIR_REGISTRY_FOREACH(entry, kind, from)                                                   \
	for (struct weir_entry * (entry) = weir_registry_seek(kind, from); (entry) != NULL;        \
	     (entry) = TAILQ_NEXT(entry, link))

/* No counter is ever less than at an earlier reading. */
void weir_meter_read(struct weir_meter *meter, struct weir_traffic *traffic);

/* Adds the traffic of the tally's channels, past and present, to "total". */
void weir_tally_add(const struct weir_tally *tally, struct weir_traffic *total);

#endif /* WEIR_REGISTRY_H */
