/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller/events.h"

#include <assert.h>

/* Applications allocate these, so their sizes are part of the ABI. */
static_assert(sizeof(struct weir_event) == 64, "take a reserved field instead");
static_assert(sizeof(struct weir_key_info) == 168, "take a reserved field instead");
static_assert(sizeof(struct weir_notice) == 32, "take a reserved field instead");
static_assert(sizeof(struct weir_transfer) == 64, "take a reserved field instead");

#define FINAL_EVENTS                                                                               \
	(WEIR_EVENT_BIT(WEIR_EVENT_CLOSED) | WEIR_EVENT_BIT(WEIR_EVENT_LISTENER_FAILED))

static uint16_t
source_report(struct weir_source *source, struct weir_event *events, uint16_t max)
{
	uint16_t count = 0;

	while (source->pending != 0 && count < max) {
		unsigned int type = source->writable_first && weir_source_is_pending(
								      source, WEIR_EVENT_WRITABLE)
					    ? WEIR_EVENT_WRITABLE
					    : __builtin_ctz(source->pending);
		struct weir_event *event = &events[count++];

		source->pending &= ~WEIR_EVENT_BIT(type);
		source->writable_first = type == WEIR_EVENT_READABLE &&
					 weir_source_is_pending(source, WEIR_EVENT_WRITABLE);
		weir_source_describe(source, type, event);
		if (WEIR_EVENT_BIT(type) & FINAL_EVENTS) {
			event->status = source->status;
			event->length = source->length;
			source->level = 0;
		}
		/* The application sets its context now, and later events must carry it. */
		if (type == WEIR_EVENT_CONNECTED)
			break;
	}
	return count;
}

/* A source with more to say goes to the back, so that a short array starves nobody. */
uint16_t
weir_events_collect(struct weir_source_queue *queue, struct weir_event *events, uint16_t max)
{
	const struct weir_source *last = TAILQ_LAST(queue, weir_source_queue);
	struct weir_source *source = NULL;
	uint16_t count = 0;

	while (count < max && source != last) {
		source = TAILQ_FIRST(queue);
		if (source->report != NULL)
			count += source->report(source, events + count, max - count);
		else
			count += source_report(source, events + count, max - count);
		if (source->pending == 0)
			source->pending = source->level;
		TAILQ_REMOVE(queue, source, link);
		if (source->pending != 0)
			TAILQ_INSERT_TAIL(queue, source, link);
	}
	return count;
}

bool
weir_events_are_new(const struct weir_source_queue *queue)
{
	const struct weir_source *source;

	TAILQ_FOREACH(source, queue, link)
		if ((source->pending & ~source->level) != 0)
			return true;
	return false;
}
