/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Whether a flush may be called good. It counts the changes that the target has acknowledged,
 * and those of them that are known to be durable. A restart while the two differ is a loss.
 * doc/nbdkit-plugin.md has the rule as clients see it.
 */

#ifndef NBD_LEDGER_H
#define NBD_LEDGER_H

#include <stdbool.h>
#include <stdint.h>

/* For the link's thread. */

/* The target has acknowledged a change, and has not said that it is durable. */
void ledger_add_change(void);

/* The changes so far: what a flush that is sent now will cover. */
uint64_t ledger_changes(void);

/* The first @changes are durable. */
void ledger_settle(uint64_t changes);

/* The target has restarted. Call it before anything is sent there. True if that is a loss. */
bool ledger_restart(void);

/* For any thread. */

/* The losses that some client has been told of, and which a new connection thus starts after. */
uint64_t ledger_losses_told(void);

/* True if there are more losses than @known. The caller must then tell its client. */
bool ledger_tell_loss(uint64_t known);

#endif /* NBD_LEDGER_H */
