/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_EVENTS_H
#define WEIR_EVENTS_H

/*
 * Events wait as bits in the handle that they concern, so none is ever lost or
 * allocated. One handle's events come out in the order of enum weir_event_type.
 */

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/queue.h>

#include <weir.h>

#define WEIR_EVENT_BIT(type) (1u << (type))

struct weir_source {
	TAILQ_ENTRY(weir_source) link; /* Queued exactly while "pending" is not 0. */
	uint32_t pending;
	uint32_t level;	     /* Pending again after each report. */
	bool writable_first; /* It was cut off behind READABLE, which could go on for good. */
	uint8_t kind;	     /* Of the handle. */
	/* NULL, or what gives its events and clears "pending", if they do not fit in bits. */
	uint16_t (*report)(struct weir_source *source, struct weir_event *events, uint16_t max);
	void *handle;
	void *const *context;
	int32_t status; /* These two go with the final event. */
	uint64_t length;
};

TAILQ_HEAD(weir_source_queue, weir_source);

/* Field by field: an event that is built aside and copied stalls the CPU for longer. */
static inline void
weir_source_describe(const struct weir_source *source, enum weir_event_type type,
		     struct weir_event *event)
{
	memset(event, 0, sizeof(*event));
	event->type = type;
	event->kind = source->kind;
	event->chan = source->handle;
	event->context = __atomic_load_n(source->context, __ATOMIC_RELAXED);
}

static inline void
weir_source_raise(struct weir_source_queue *queue, struct weir_source *source,
		  enum weir_event_type type)
{
	if (source->pending == 0)
		TAILQ_INSERT_TAIL(queue, source, link);
	source->pending |= WEIR_EVENT_BIT(type);
}

static inline void
weir_source_raise_level(struct weir_source_queue *queue, struct weir_source *source,
			enum weir_event_type type)
{
	if (source->level & WEIR_EVENT_BIT(type))
		return;
	source->level |= WEIR_EVENT_BIT(type);
	weir_source_raise(queue, source, type);
}

static inline void
weir_source_clear(struct weir_source_queue *queue, struct weir_source *source, uint32_t bits)
{
	bool was_queued = source->pending != 0;

	source->level &= ~bits;
	source->pending = (source->pending & ~bits) == 0 ? source->level : source->pending & ~bits;
	if (was_queued && source->pending == 0)
		TAILQ_REMOVE(queue, source, link);
}

static inline bool
weir_source_is_pending(const struct weir_source *source, enum weir_event_type type)
{
	return source->pending & WEIR_EVENT_BIT(type);
}

/* Whether any event waits that is not just the repeat of a level. */
bool weir_events_are_new(const struct weir_source_queue *queue);

/* The queue must not be empty. */
uint16_t weir_events_collect(struct weir_source_queue *queue, struct weir_event *events,
			     uint16_t max);

/* The same where all that waits is one handle's readability, which stays. Else returns false. */
static inline bool
weir_events_collect_readable(struct weir_source_queue *queue, struct weir_event *event)
{
	struct weir_source *source = TAILQ_FIRST(queue);

	if (source->pending != WEIR_EVENT_BIT(WEIR_EVENT_READABLE) ||
	    source->level != source->pending || TAILQ_NEXT(source, link) != NULL)
		return false;
	source->writable_first = false;
	weir_source_describe(source, WEIR_EVENT_READABLE, event);
	return true;
}

#endif /* WEIR_EVENTS_H */
