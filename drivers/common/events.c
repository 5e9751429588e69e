/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/events.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <rte_string_fns.h>

#include "base/error.h"

/* Descriptors served in one call that finds no event. */
#define PUMP_TURNS 64

static void
wake(const struct hub *hub)
{
	eventfd_write(hub->wake.fd, 1);
}

static void
on_wake(struct hub_watch *watch)
{
	struct hub *hub = container_of(watch, struct hub, wake);
	eventfd_t count;

	eventfd_read(watch->fd, &count);
	if (__atomic_exchange_n(&hub->alarm, false, __ATOMIC_ACQUIRE))
		hub->on_alarm();
	hub_objects_collect(hub);
}

int
hub_watch_set(struct hub *hub, struct hub_watch *watch, int operation, uint32_t interest)
{
	struct epoll_event event = {.events = interest, .data.ptr = watch};

	if (epoll_ctl(hub->epoll_fd, operation, watch->fd, &event) < 0)
		return weir_fail(errno, "cannot watch a descriptor: %s", strerror(errno));
	return 0;
}

void
hub_watch_remove(struct hub *hub, struct hub_watch *watch)
{
	epoll_ctl(hub->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

/* A forked child's copy of the descriptor would keep it in the epoll set. */
void
hub_watch_close(struct hub *hub, struct hub_watch *watch)
{
	if (watch->fd < 0)
		return;
	hub_watch_remove(hub, watch);
	close(watch->fd);
	watch->fd = -1;
}

int
hub_open(struct hub *hub)
{
	int result;

	if (hub->users++ > 0)
		return 0;
	hub->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	hub->wake = (struct hub_watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_wake};
	hub->timer = (struct hub_watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
					hub_deadlines_serve};
	TAILQ_INIT(&hub->deadlines);
	if (hub->epoll_fd < 0 || hub->wake.fd < 0 || hub->timer.fd < 0)
		result = weir_fail(errno, "cannot open the device: %s", strerror(errno));
	else
		result = hub_watch_set(hub, &hub->wake, EPOLL_CTL_ADD, EPOLLIN)
				 ?: hub_watch_set(hub, &hub->timer, EPOLL_CTL_ADD, EPOLLIN);
	if (result < 0)
		hub_close(hub);
	return result;
}

void
hub_close(struct hub *hub)
{
	if (--hub->users > 0)
		return;
	hub_objects_collect(hub);
	hub_watch_close(hub, &hub->wake);
	hub_watch_close(hub, &hub->timer);
	if (hub->epoll_fd >= 0)
		close(hub->epoll_fd);
	hub->alarm = false;
}

struct weir_dev_event *
hub_event_raise(struct hub *hub, struct hub_event *place, enum weir_dev_event_type type,
		void *context, const char *detail)
{
	hub_event_cancel(hub, place);
	place->event = (struct weir_dev_event){.type = type, .context = context};
	rte_strlcpy(place->event.detail, detail, sizeof(place->event.detail));
	if (TAILQ_EMPTY(&hub->queue))
		wake(hub);
	place->queued = true;
	TAILQ_INSERT_TAIL(&hub->queue, place, link);
	return &place->event;
}

void
hub_event_cancel(struct hub *hub, struct hub_event *event)
{
	if (event->queued)
		TAILQ_REMOVE(&hub->queue, event, link);
	event->queued = false;
}

bool
hub_next_event(struct hub *hub, struct weir_dev_event *event)
{
	struct epoll_event ready;
	struct hub_event *first;

	/* One descriptor at a time, because serving one may close another. */
	for (int turn = 0; turn < PUMP_TURNS && TAILQ_EMPTY(&hub->queue); turn++) {
		struct hub_watch *watch;

		if (hub->users == 0 || epoll_wait(hub->epoll_fd, &ready, 1, 0) != 1)
			break;
		watch = ready.data.ptr;
		watch->on_ready(watch);
	}
	first = TAILQ_FIRST(&hub->queue);
	if (first == NULL)
		return false;
	hub_event_cancel(hub, first);
	*event = first->event;
	return true;
}

void
hub_raise_alarm(struct hub *hub)
{
	if (!__atomic_exchange_n(&hub->alarm, true, __ATOMIC_RELEASE))
		wake(hub);
}

void
hub_object_get(struct hub_object *object)
{
	__atomic_fetch_add(&object->references, 1, __ATOMIC_RELAXED);
}

void
hub_object_put(struct hub *hub, struct hub_object *object)
{
	if (__atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL) == 0 &&
	    weir_mailbox_post(&hub->dead_objects, &object->mail))
		wake(hub);
}

/* Freeing one object may let go of another. */
void
hub_objects_collect(struct hub *hub)
{
	while (!weir_mailbox_is_empty(&hub->dead_objects))
		weir_mailbox_read(&hub->dead_objects);
}
