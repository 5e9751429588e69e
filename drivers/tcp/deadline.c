/* SPDX-License-Identifier: BSD-3-Clause */

#include "deadline.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

#include "base/error.h"
#include "tcp.h"

#define NS_PER_SECOND UINT64_C(1000000000)

static struct hub_watch timer;
static TAILQ_HEAD(deadline_list, tcp_deadline) armed = TAILQ_HEAD_INITIALIZER(armed);

uint64_t
tcp_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Setting the timer also clears its readiness. */
static void
timer_follow_first(void)
{
	uint64_t due = TAILQ_EMPTY(&armed) ? 0 : TAILQ_FIRST(&armed)->due;
	const struct itimerspec when = {
		.it_value = {(time_t)(due / NS_PER_SECOND), (long)(due % NS_PER_SECOND)}};

	timerfd_settime(timer.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

/* One at a time, so that sockets which are ready too get their turn. */
static void
on_timer(struct hub_watch *watch __rte_unused)
{
	struct tcp_deadline *first = TAILQ_FIRST(&armed);

	if (first != NULL && first->due <= tcp_now()) {
		void (*on_due)(struct tcp_deadline * deadline) = first->on_due;

		tcp_deadline_cancel(first);
		on_due(first);
	}
	timer_follow_first();
}

int
tcp_deadlines_open(void)
{
	int result;

	timer = (struct hub_watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), on_timer};
	if (timer.fd < 0)
		return weir_fail(errno, "cannot open the device: %s", strerror(errno));
	result = hub_watch_set(&tcp_hub, &timer, EPOLL_CTL_ADD, EPOLLIN);
	if (result < 0)
		tcp_deadlines_close();
	return result;
}

void
tcp_deadlines_close(void)
{
	hub_watch_close(&tcp_hub, &timer);
}

void
tcp_deadline_arm(struct tcp_deadline *deadline, uint64_t delay,
		 void (*on_due)(struct tcp_deadline *deadline))
{
	struct tcp_deadline *earlier;

	tcp_deadline_cancel(deadline);
	deadline->due = tcp_now() + delay;
	deadline->on_due = on_due;
	TAILQ_FOREACH_REVERSE(earlier, &armed, deadline_list, link)
	{
		if (earlier->due <= deadline->due) {
			TAILQ_INSERT_AFTER(&armed, earlier, deadline, link);
			return;
		}
	}
	TAILQ_INSERT_HEAD(&armed, deadline, link);
	timer_follow_first();
}

void
tcp_deadline_cancel(struct tcp_deadline *deadline)
{
	if (deadline->on_due != NULL)
		TAILQ_REMOVE(&armed, deadline, link);
	deadline->on_due = NULL;
}
