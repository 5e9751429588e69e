/* SPDX-License-Identifier: BSD-3-Clause */

/* The queue of events, in the order in which they fall due. */

#include "model.h"

void
sim_event_raise(struct sim_event *event, struct sim_dev *dev, uint64_t due)
{
	struct sim_event *before = TAILQ_LAST(&sim.events, sim_event_queue);

	while (before != NULL && before->due > due)
		before = TAILQ_PREV(before, sim_event_queue, link);
	if (before == NULL)
		TAILQ_INSERT_HEAD(&sim.events, event, link);
	else
		TAILQ_INSERT_AFTER(&sim.events, before, event, link);
	event->queued = true;
	event->dev = dev;
	event->due = due;
}

void
sim_event_cancel(struct sim_event *event)
{
	if (event->queued)
		TAILQ_REMOVE(&sim.events, event, link);
	event->queued = false;
}

/* The next event of one diverted device or, given NULL, of all the others. */
bool
sim_event_take(const struct sim_dev *diverted, struct weir_dev_event *body)
{
	struct sim_event *event;

	TAILQ_FOREACH(event, &sim.events, link)
		if (diverted == NULL ? !event->dev->diverted : event->dev == diverted)
			break;
	if (event == NULL)
		return false;
	if (event->due > sim.now) {
		/* So that a caller who polls no CQ while it waits is not left waiting. */
		sim_advance(event->dev->conf.tick);
		return false;
	}
	sim_event_cancel(event);
	*body = event->body;
	if (body->type == WEIR_DEV_REMOVED)
		body->context = event->dev->base.context;
	sim_cm_handed_out(event);
	return true;
}

bool
sim_next_event(struct weir_dev_event *body)
{
	SIM_LOCK_SCOPE();

	return sim_event_take(NULL, body);
}
