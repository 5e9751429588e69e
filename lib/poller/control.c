/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller/control.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "base/error.h"
#include "dpdk_compat.h"

#define DRIVERS_MAX 16
#define EVENTS_PER_TURN 256 /* So that a flood of events cannot hold the lock for good. */

struct control_thread {
	pthread_t id;
	int epoll_fd;
	int wake_fd;
	bool quit;
};

static struct {
	pthread_mutex_t lock;
	struct weir_mailbox jobs;
	struct control_thread *thread;
	struct control_thread *stopped; /* To be joined, once the lock is free. */
	unsigned int threaded_devs;
	struct watch {
		const struct weir_driver *driver;
		unsigned int devs;
	} watches[DRIVERS_MAX];
} control = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns whether more may be waiting. */
static bool
events_dispatch(bool of_inline_drivers)
{
	struct weir_dev_event event;
	bool more = false;

	for (const struct watch *watch = control.watches; watch->driver != NULL; watch++) {
		unsigned int left = EVENTS_PER_TURN;

		if (watch->devs == 0 || weir_control_is_inline(watch->driver) != of_inline_drivers)
			continue;
		for (; left > 0 && watch->driver->next_event(&event); left--) {
			struct weir_watcher *watcher = event.context;

			watcher->on_event(watcher, &event);
		}
		more |= left == 0;
	}
	return more;
}

static dpdk_thread_result
thread_main(void *arg)
{
	struct control_thread *thread = arg;
	struct epoll_event ready;
	sigset_t all;
	eventfd_t count;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;) {
		bool more;

		eventfd_read(thread->wake_fd, &count);
		pthread_mutex_lock(&control.lock);
		if (thread->quit)
			break;
		weir_mailbox_read(&control.jobs);
		more = events_dispatch(false);
		pthread_mutex_unlock(&control.lock);
		epoll_wait(thread->epoll_fd, &ready, 1, more ? 0 : -1);
	}
	pthread_mutex_unlock(&control.lock);
	return 0;
}

static int
thread_watch_fd(const struct control_thread *thread, int fd)
{
	struct epoll_event interest = {.events = EPOLLIN};

	return epoll_ctl(thread->epoll_fd, EPOLL_CTL_ADD, fd, &interest) < 0 ? errno : 0;
}

static void
thread_free(struct control_thread *thread)
{
	if (thread->epoll_fd >= 0)
		close(thread->epoll_fd);
	if (thread->wake_fd >= 0)
		close(thread->wake_fd);
	free(thread);
}

static int
thread_start(void)
{
	struct control_thread *thread = calloc(1, sizeof(*thread));
	int error;

	if (thread == NULL)
		return ENOMEM;
	thread->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	thread->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (thread->epoll_fd < 0 || thread->wake_fd < 0)
		error = errno;
	else
		error = thread_watch_fd(thread, thread->wake_fd);
	if (error == 0)
		error = -dpdk_control_thread_create(&thread->id, "weir-control", thread_main,
						    thread);
	if (error != 0)
		thread_free(thread);
	else
		control.thread = thread;
	return error;
}

static void
thread_stop_if_unused(void)
{
	if (control.threaded_devs > 0 || control.thread == NULL)
		return;
	control.thread->quit = true;
	eventfd_write(control.thread->wake_fd, 1);
	control.stopped = control.thread;
	control.thread = NULL;
}

void
weir_control_lock(void)
{
	pthread_mutex_lock(&control.lock);
}

void
weir_control_unlock(void)
{
	struct control_thread *stopped = control.stopped;

	control.stopped = NULL;
	pthread_mutex_unlock(&control.lock);
	if (stopped != NULL) {
		pthread_join(stopped->id, NULL);
		thread_free(stopped);
	}
}

static struct watch *
watch_of(const struct weir_driver *driver)
{
	struct watch *watch = control.watches;

	while (watch->driver != NULL && watch->driver->next_event != driver->next_event)
		watch++;
	RTE_VERIFY(watch < &control.watches[DRIVERS_MAX - 1]);
	watch->driver = driver;
	return watch;
}

int
weir_control_watch(const struct weir_driver *driver)
{
	struct watch *watch = watch_of(driver);

	if (!weir_control_is_inline(driver)) {
		int error = control.thread == NULL ? thread_start() : 0;

		if (error == 0 && watch->devs == 0)
			error = thread_watch_fd(control.thread, driver->event_fd());
		if (error != 0) {
			thread_stop_if_unused();
			return weir_fail(error, "cannot start the control thread: %s",
					 strerror(error));
		}
		control.threaded_devs++;
	}
	watch->devs++;
	return 0;
}

void
weir_control_unwatch(const struct weir_driver *driver)
{
	struct watch *watch = watch_of(driver);

	watch->devs--;
	if (weir_control_is_inline(driver))
		return;
	/* A job may still need the device, and there may be no thread to run it later. */
	weir_mailbox_read(&control.jobs);
	if (watch->devs == 0)
		epoll_ctl(control.thread->epoll_fd, EPOLL_CTL_DEL, driver->event_fd(), NULL);
	control.threaded_devs--;
	thread_stop_if_unused();
}

void
weir_control_submit(const struct weir_driver *driver, struct weir_mail *mail,
		    void (*job)(struct weir_mail *mail))
{
	if (weir_control_is_inline(driver)) {
		weir_control_lock();
		job(mail);
		weir_control_unlock();
		return;
	}
	/* The caller has a device open, so the thread cannot change under it. */
	mail->open = job;
	if (weir_mailbox_post(&control.jobs, mail))
		eventfd_write(control.thread->wake_fd, 1);
}

void
weir_control_pump(void)
{
	weir_control_lock();
	events_dispatch(true);
	weir_control_unlock();
}
