/* SPDX-License-Identifier: BSD-3-Clause */

#include "ledger.h"

#include <pthread.h>

static struct {
	uint64_t changes;
	uint64_t settled; /* Durable, or counted as lost. */

	pthread_mutex_t lock; /* For what follows. */
	uint64_t losses;
	uint64_t losses_told;
} ledger = {.lock = PTHREAD_MUTEX_INITIALIZER};

void
ledger_add_change(void)
{
	ledger.changes++;
}

uint64_t
ledger_changes(void)
{
	return ledger.changes;
}

void
ledger_settle(uint64_t changes)
{
	/* Flushes are answered in any order. */
	if (changes > ledger.settled)
		ledger.settled = changes;
}

bool
ledger_restart(void)
{
	if (ledger.settled == ledger.changes)
		return false;
	ledger.settled = ledger.changes;
	pthread_mutex_lock(&ledger.lock);
	ledger.losses++;
	pthread_mutex_unlock(&ledger.lock);
	return true;
}

uint64_t
ledger_losses_told(void)
{
	uint64_t told;

	pthread_mutex_lock(&ledger.lock);
	told = ledger.losses_told;
	pthread_mutex_unlock(&ledger.lock);
	return told;
}

bool
ledger_tell_loss(uint64_t known)
{
	bool lost;

	pthread_mutex_lock(&ledger.lock);
	lost = ledger.losses != known;
	if (lost)
		ledger.losses_told = ledger.losses;
	pthread_mutex_unlock(&ledger.lock);
	return lost;
}
