/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/deadline.h"

#include <sys/timerfd.h>
#include <time.h>

#include "common/events.h"

#define NS_PER_SECOND UINT64_C(1000000000)

uint64_t
hub_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Setting the timer also clears its readiness. */
static void
timer_follow_first(const struct hub *hub)
{
	uint64_t due = TAILQ_EMPTY(&hub->deadlines) ? 0 : TAILQ_FIRST(&hub->deadlines)->due;
	const struct itimerspec when = {
		.it_value = {(time_t)(due / NS_PER_SECOND), (long)(due % NS_PER_SECOND)}};

	timerfd_settime(hub->timer.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

/* One at a time, so that sockets which are ready too get their turn. */
void
hub_deadlines_serve(struct hub_watch *timer)
{
	struct hub *hub = container_of(timer, struct hub, timer);
	struct hub_deadline *first = TAILQ_FIRST(&hub->deadlines);

	if (first != NULL && first->due <= hub_now()) {
		void (*on_due)(struct hub_deadline *) = first->on_due;

		hub_deadline_cancel(hub, first);
		on_due(first);
	}
	timer_follow_first(hub);
}

void
hub_deadline_arm(struct hub *hub, struct hub_deadline *deadline, uint64_t delay,
		 void (*on_due)(struct hub_deadline *deadline))
{
	struct hub_deadline *earlier;

	hub_deadline_cancel(hub, deadline);
	deadline->due = hub_now() + delay;
	deadline->on_due = on_due;
	TAILQ_FOREACH_REVERSE(earlier, &hub->deadlines, hub_deadlines, link)
	{
		if (earlier->due <= deadline->due) {
			TAILQ_INSERT_AFTER(&hub->deadlines, earlier, deadline, link);
			return;
		}
	}
	TAILQ_INSERT_HEAD(&hub->deadlines, deadline, link);
	timer_follow_first(hub);
}

void
hub_deadline_cancel(struct hub *hub, struct hub_deadline *deadline)
{
	if (deadline->on_due != NULL)
		TAILQ_REMOVE(&hub->deadlines, deadline, link);
	deadline->on_due = NULL;
}
