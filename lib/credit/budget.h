/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_BUDGET_H
#define WEIR_BUDGET_H

/*
 * A poller's receive buffers, counted in frames and promised to windows and to
 * messages being reassembled. Windows never take the share of the largest
 * message, so one reservation can always be met once the others have ended.
 */

#include <stdbool.h>
#include <stdint.h>

struct budget {
	uint32_t total;
	uint32_t message_share;
	/* New channels need what these two leave. */
	uint32_t growth_limit;
	uint32_t overflow; /* What reservations may take beyond the largest message's share. */

	uint32_t windows;  /* Minimum windows, control reserves and growth. */
	uint32_t growth;   /* The part of "windows" above the minimums. */
	uint32_t grown;	   /* Windows that have a part in "growth". */
	uint32_t reserved; /* For reassembly. */
	uint32_t modest;   /* The part of "reserved" that modest messages have. */
};

/* "windows" and "reserved" are read from other threads, for display. */
static inline void
budget_publish(uint32_t *field, uint32_t frames) /* NOLINT(readability-non-const-parameter) */
{
	__atomic_store_n(field, frames, __ATOMIC_RELAXED);
}

static inline uint32_t
budget_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

/* By how much "a" exceeds "b", if it does. */
static inline uint32_t
budget_beyond(uint32_t a, uint32_t b)
{
	return a > b ? a - b : 0;
}

/* So many frames are worth having as the spare, however large the budget is. */
#define BUDGET_SPARE_AMPLE 1024

/* "all_minimums" is what the poller's channels would be admitted with, if it had all it may. */
static inline struct budget
budget_start(uint32_t total, uint32_t largest_message, uint32_t all_minimums)
{
	uint32_t message_share = budget_min(largest_message, total - total / 4);
	uint32_t rest = total - message_share;
	uint32_t spare = budget_beyond(rest, all_minimums);

	/* A budget that is too small for them all had better serve fewer well. */
	if (spare < budget_min(rest / 4, BUDGET_SPARE_AMPLE))
		spare = rest;
	return (struct budget){
		.total = total,
		.message_share = message_share,
		.growth_limit = budget_min(rest / 2, spare - spare / 3),
		.overflow = budget_min(rest / 4, spare / 3),
	};
}

static inline uint32_t
budget_window_room(const struct budget *budget)
{
	uint32_t messages =
		budget->reserved > budget->message_share ? budget->reserved : budget->message_share;

	return budget->total - messages - budget->windows;
}

static inline bool
budget_admit(struct budget *budget, uint32_t frames)
{
	if (frames > budget_window_room(budget))
		return false;
	budget_publish(&budget->windows, budget->windows + frames);
	return true;
}

static inline void
budget_dismiss(struct budget *budget, uint32_t frames)
{
	budget_publish(&budget->windows, budget->windows - frames);
}

/* The most that all growth may come to now. */
static inline uint32_t
budget_growth_max(const struct budget *budget)
{
	return budget_min(budget->growth_limit, budget->growth + budget_window_room(budget));
}

/* Up to here any window may grow. The last eighth is for those below their fair share. */
static inline uint32_t
budget_growth_open(const struct budget *budget)
{
	return budget_growth_max(budget) - budget_growth_max(budget) / 8;
}

/* For a window that has grown by "own". There is a share to spare, so a newcomer finds room. */
static inline uint32_t
budget_fair_growth(const struct budget *budget, uint32_t own)
{
	return budget_growth_max(budget) / (budget->grown + (own == 0) + 1);
}

/* Grants up to "wanted" frames to a window that has grown by "own". */
static inline uint32_t
budget_grow(struct budget *budget, uint32_t own, uint32_t wanted)
{
	uint32_t open = budget_beyond(budget_growth_open(budget), budget->growth);
	uint32_t fair = budget_min(budget_beyond(budget_fair_growth(budget, own), own),
				   budget_growth_max(budget) - budget->growth);
	uint32_t frames = budget_min(wanted, open > fair ? open : fair);

	budget_publish(&budget->windows, budget->windows + frames);
	budget->growth += frames;
	budget->grown += own == 0 && frames > 0;
	return frames;
}

/* What a window that has grown by "own" should give back, since others are short. */
static inline uint32_t
budget_excess(const struct budget *budget, uint32_t own)
{
	uint32_t shortage = budget_beyond(budget->growth, budget_growth_open(budget));

	if (shortage == 0)
		return 0;
	return budget_min(shortage, budget_beyond(own, budget_fair_growth(budget, own)));
}

/* Takes back at least one of the "own" frames that a window has grown by. */
static inline void
budget_shrink(struct budget *budget, uint32_t own, uint32_t frames)
{
	budget_publish(&budget->windows, budget->windows - frames);
	budget->growth -= frames;
	budget->grown -= frames == own;
}

/* A modest reservation may pass a larger one that waits, by fitting in the overflow. */
static inline bool
budget_is_modest(const struct budget *budget, uint32_t frames)
{
	return frames <= budget->overflow / 4;
}

static inline bool
budget_may_pass(const struct budget *budget, uint32_t frames)
{
	return budget->modest + frames <= budget->overflow &&
	       budget->modest + frames <= budget->total - budget->message_share - budget->windows;
}

static inline bool
budget_reserve(struct budget *budget, uint32_t frames)
{
	if (frames > budget->total - budget->windows - budget->reserved ||
	    budget->reserved + frames > budget->message_share + budget->overflow)
		return false;
	budget_publish(&budget->reserved, budget->reserved + frames);
	budget->modest += budget_is_modest(budget, frames) ? frames : 0;
	return true;
}

/* Returns one whole reservation. */
static inline void
budget_unreserve(struct budget *budget, uint32_t frames)
{
	budget_publish(&budget->reserved, budget->reserved - frames);
	budget->modest -= budget_is_modest(budget, frames) ? frames : 0;
}

#endif /* WEIR_BUDGET_H */
