/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_STAGE_H
#define WEIR_STAGE_H

/*
 * A stage is one half of a connection, run by one poller: it is handed the
 * completions of its queue, and a turn to work whenever it asks for one.
 */

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "dev/dev.h"

/*
 * A work request's ID is its stage's tag plus 16 bits of the stage's own. The tag
 * is a generation and a table index, so a late completion finds no stage rather
 * than the wrong one.
 */
#define WEIR_TAG_INDEX(id) ((uint16_t)((id) >> 16))
#define WEIR_TAG_OF(id) ((id) & ~(uint64_t)UINT16_MAX)

/* The most signals that can be on their way to one stage at once. */
#define WEIR_SIGNALS_MAX 8

/* RX stages work first, so that the TX stages of the same turn can grant what they posted. */
enum weir_stage_kind { WEIR_STAGE_RX, WEIR_STAGE_TX, WEIR_STAGE_KINDS };

struct weir_stage {
	void (*complete)(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count);
	void (*work)(struct weir_stage *stage);
	void (*warm)(const struct weir_stage *stage); /* Prefetches what those need. Or NULL. */
	struct weir_poller *poller;
	uint64_t tag; /* 0 while it is not attached. */
	TAILQ_ENTRY(weir_stage) link;
	uint32_t signals; /* Bits from the other stage, for work() to take. */
	uint8_t kind;
	bool scheduled;
};

TAILQ_HEAD(weir_stage_queue, weir_stage);

/* What crosses between the two pollers of a pair. */
struct weir_signal {
	struct weir_stage *stage;
	uint64_t bits;
};

/* Gives the stage its tag. There is room for every channel that was admitted. */
void weir_stage_attach(struct weir_stage *stage);

/* The poller forgets the stage, whether or not it was attached. */
void weir_stage_detach(struct weir_stage *stage);

/* Sets bits in the other stage's "signals" and schedules it, on whichever poller it runs. */
void weir_stage_signal(const struct weir_stage *from, struct weir_stage *to, uint32_t bits);

#endif /* WEIR_STAGE_H */
