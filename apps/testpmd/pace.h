/* SPDX-License-Identifier: BSD-3-Clause */

/* A limit on messages a second. */

#ifndef TESTPMD_PACE_H
#define TESTPMD_PACE_H

#include "common/clock.h"

/* Time that went unused is made up for, up to the longest sleep of an idle poller. */
#define PACE_CATCH_UP_S 0.1

struct pace {
	uint64_t time;
	double allowance;
};

/* How many of @wanted messages may go at @now. A @rate of 0 is no limit. */
static inline uint16_t
pace_allow(struct pace *pace, uint64_t rate, uint64_t now, uint16_t wanted)
{
	double earned;

	if (rate == 0)
		return wanted;
	earned = pace->time == 0 ? 1 : app_seconds(now - pace->time) * (double)rate;
	pace->allowance = RTE_MIN(pace->allowance + earned, 1 + PACE_CATCH_UP_S * (double)rate);
	pace->time = now;
	return pace->allowance < wanted ? (uint16_t)pace->allowance : wanted;
}

static inline void
pace_spend(struct pace *pace, uint64_t rate, uint16_t count)
{
	if (rate != 0)
		pace->allowance -= count;
}

#endif /* TESTPMD_PACE_H */
