/* SPDX-License-Identifier: BSD-3-Clause */

/* What the driver's control side waits for: sockets, alarms, and objects to free. */

#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "session.h"

/* Descriptors served in one call that finds no event. */
#define PUMP_TURNS 64

static struct {
	unsigned int devs;
	int epoll_fd;
	struct shm_watch wake;
	bool alarm;
	struct weir_mailbox dead_objects;
	TAILQ_HEAD(, shm_event) queue;
} events = {.queue = TAILQ_HEAD_INITIALIZER(events.queue)};

static void
wake(void)
{
	eventfd_write(events.wake.fd, 1);
}

static void
on_wake(struct shm_watch *watch)
{
	eventfd_t count;

	eventfd_read(watch->fd, &count);
	if (__atomic_exchange_n(&events.alarm, false, __ATOMIC_ACQUIRE))
		shm_sessions_find_faults();
	shm_objects_collect();
}

int
shm_watch_set(struct shm_watch *watch, int operation, uint32_t interest)
{
	struct epoll_event event = {.events = interest, .data.ptr = watch};

	if (epoll_ctl(events.epoll_fd, operation, watch->fd, &event) < 0)
		return weir_fail(errno, "cannot watch a socket: %s", strerror(errno));
	return 0;
}

/* A forked child's copy of the descriptor would keep it in the epoll set. */
void
shm_watch_close(struct shm_watch *watch)
{
	if (watch->fd < 0)
		return;
	epoll_ctl(events.epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	close(watch->fd);
	watch->fd = -1;
}

int
shm_events_open(void)
{
	int result;

	if (events.devs++ > 0)
		return 0;
	events.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	events.wake = (struct shm_watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_wake};
	if (events.epoll_fd < 0 || events.wake.fd < 0)
		result = weir_fail(errno, "cannot open the shm device: %s", strerror(errno));
	else
		result = shm_watch_set(&events.wake, EPOLL_CTL_ADD, EPOLLIN);
	if (result < 0)
		shm_events_close();
	return result;
}

void
shm_events_close(void)
{
	if (--events.devs > 0)
		return;
	shm_objects_collect();
	shm_watch_close(&events.wake);
	if (events.epoll_fd >= 0)
		close(events.epoll_fd);
}

int
shm_event_fd(void)
{
	return events.epoll_fd;
}

void
shm_event_queue(struct shm_event *event)
{
	shm_event_cancel(event);
	if (TAILQ_EMPTY(&events.queue))
		wake();
	event->queued = true;
	TAILQ_INSERT_TAIL(&events.queue, event, link);
}

void
shm_event_cancel(struct shm_event *event)
{
	if (event->queued)
		TAILQ_REMOVE(&events.queue, event, link);
	event->queued = false;
}

bool
shm_next_event(struct weir_dev_event *event)
{
	struct epoll_event ready;
	struct shm_event *first;

	/* One descriptor at a time, because serving one may close another. */
	for (int turn = 0; turn < PUMP_TURNS && TAILQ_EMPTY(&events.queue); turn++) {
		struct shm_watch *watch;

		if (events.devs == 0 || epoll_wait(events.epoll_fd, &ready, 1, 0) != 1)
			break;
		watch = ready.data.ptr;
		watch->on_ready(watch);
	}
	first = TAILQ_FIRST(&events.queue);
	if (first == NULL)
		return false;
	shm_event_cancel(first);
	*event = first->event;
	return true;
}

void
shm_raise_alarm(void)
{
	if (!__atomic_exchange_n(&events.alarm, true, __ATOMIC_RELEASE))
		wake();
}

void
shm_object_get(struct shm_object *object)
{
	__atomic_fetch_add(&object->references, 1, __ATOMIC_RELAXED);
}

void
shm_object_put(struct shm_object *object)
{
	if (__atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL) == 0 &&
	    weir_mailbox_post(&events.dead_objects, &object->mail))
		wake();
}

/* Freeing a QP may let go of its link. */
void
shm_objects_collect(void)
{
	while (!weir_mailbox_is_empty(&events.dead_objects))
		weir_mailbox_read(&events.dead_objects);
}
