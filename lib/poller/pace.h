/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PACE_H
#define WEIR_PACE_H

/*
 * How a poller spends its time: busy, idle or asleep. It borrows the timer wheel's
 * readings of the clock, and judges each stretch between two of them as a whole.
 */

#include <stdbool.h>
#include <stdint.h>

struct weir_poller;

enum weir_rest { WEIR_REST_AWAKE, WEIR_REST_ASLEEP, WEIR_REST_WOKEN };

struct weir_pace {
	/* Since the last reading. Keepalives are work, but only data keeps a poller awake. */
	bool worked;
	bool moved_data; /* Messages, or credit for them. */

	uint32_t rest; /* An enum weir_rest, as a futex. Any thread may set it to WOKEN. */
	uint32_t lcore;
	uint32_t tid;
	uint64_t last_read;  /* 0 before the first turn. */
	uint64_t last_moved; /* When data last did. */
	uint64_t tick_ms;
	uint64_t longest_sleep; /* In nanoseconds; 0 if it never sleeps. */
};

void weir_pace_init(struct weir_poller *poller);

/* After the wheel has read the clock. With idle=sleep, this is where the poller sleeps. */
void weir_pace_account(struct weir_poller *poller, bool reaped);

#endif /* WEIR_PACE_H */
