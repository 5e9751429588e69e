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
	uint32_t windows;  /* Minimum windows, control reserves and growth. */
	uint32_t growth;   /* The part of "windows" above the minimums. */
	uint32_t reserved; /* For reassembly. */
	uint32_t modest;   /* The part of "reserved" that modest messages have. */
};

/* "windows" and "reserved" are read from other threads, for display. */
static inline void
budget_publish(uint32_t *field, uint32_t frames) /* NOLINT(readability-non-const-parameter) */
{
	__atomic_store_n(field, frames, __ATOMIC_RELAXED);
}

static inline struct budget
budget_start(uint32_t total, uint32_t largest_message)
{
	uint32_t most = total - total / 4;

	return (struct budget){
		.total = total,
		.message_share = largest_message < most ? largest_message : most,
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

/* Grants up to "wanted" frames. Growth stops at half of what windows may have. */
static inline uint32_t
budget_grow(struct budget *budget, uint32_t wanted)
{
	uint32_t allowed = (budget->total - budget->message_share) / 2 - budget->growth;
	uint32_t room = budget_window_room(budget);

	if (allowed > room)
		allowed = room;
	if (wanted > allowed)
		wanted = allowed;
	budget_publish(&budget->windows, budget->windows + wanted);
	budget->growth += wanted;
	return wanted;
}

static inline void
budget_shrink(struct budget *budget, uint32_t frames)
{
	budget_publish(&budget->windows, budget->windows - frames);
	budget->growth -= frames;
}

/* What reservations may take beyond the largest message's share. New channels need the rest. */
static inline uint32_t
budget_overflow(const struct budget *budget)
{
	return (budget->total - budget->message_share) / 4;
}

/* A modest reservation may pass a larger one that waits, by fitting in the overflow. */
static inline bool
budget_is_modest(const struct budget *budget, uint32_t frames)
{
	return frames <= budget_overflow(budget) / 4;
}

static inline bool
budget_may_pass(const struct budget *budget, uint32_t frames)
{
	return budget->modest + frames <= budget_overflow(budget) &&
	       budget->modest + frames <= budget->total - budget->message_share - budget->windows;
}

static inline bool
budget_reserve(struct budget *budget, uint32_t frames)
{
	if (frames > budget->total - budget->windows - budget->reserved ||
	    budget->reserved + frames > budget->message_share + budget_overflow(budget))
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
