/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_STALL_H
#define WEIR_STALL_H

/*
 * A stage's time stalled, by cause. It has one cause at a time, and reads the clock
 * only when that changes. A reader on any thread also sees a stall that is going on.
 */

#include "base/clock.h"
#include "telemetry/counters.h"

enum weir_stall_cause {
	WEIR_STALL_NONE,
	WEIR_STALL_CREDIT,
	WEIR_STALL_SENDQ,
	WEIR_STALL_BUFFERS,
	WEIR_STALL_READER,
	WEIR_STALL_CAUSES,
};

/*
 * A stopped watch holds twice its total. One that runs holds twice the total less its
 * start, plus one. That is a single word, which a reader cannot catch half written.
 */
struct weir_stall {
	enum weir_stall_cause cause;
	int64_t watches[WEIR_STALL_CAUSES];
};

static inline void
weir_stall_set(struct weir_stall *stall, enum weir_stall_cause cause)
{
	int64_t stop;

	if (likely(cause == stall->cause))
		return;
	stop = 2 * (int64_t)weir_clock_read() - 1;
	if (stall->cause != WEIR_STALL_NONE)
		weir_count(stall->watches[stall->cause], stop);
	if (cause != WEIR_STALL_NONE)
		weir_count(stall->watches[cause], -stop);
	stall->cause = cause;
}

/* "now" is read before the call, so a reader that is held up errs on the low side. */
static inline uint64_t
weir_stall_ns(const struct weir_stall *stall, enum weir_stall_cause cause, uint64_t now)
{
	int64_t watch = weir_count_read(stall->watches[cause]);
	int64_t total = watch % 2 == 0 ? watch / 2 : (watch - 1) / 2 + (int64_t)now;

	return total > 0 ? weir_clock_to_ns(total) : 0;
}

#endif /* WEIR_STALL_H */
