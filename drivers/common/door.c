/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/door.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/error.h"

#define PAUSE (100 * WEIR_NS_PER_MS)

static void
door_resume(struct hub_deadline *pause)
{
	struct hub_door *door = container_of(pause, struct hub_door, pause);

	hub_watch_set(door->hub, &door->watch, EPOLL_CTL_MOD, EPOLLIN);
}

static void
door_pause(struct hub_door *door, int error)
{
	if (!door->starved)
		WEIR_LOG(WARNING, "%s: cannot accept: %s%s", door->name, strerror(error),
			 error == EMFILE ? "; raise 'ulimit -n'" : "");
	door->starved = true;
	hub_watch_set(door->hub, &door->watch, EPOLL_CTL_MOD, 0);
	hub_deadline_arm(door->hub, &door->pause, PAUSE, door_resume);
}

/* One at a time, so that a crowd at the door holds up nobody inside. */
static void
door_on_ready(struct hub_watch *watch)
{
	struct hub_door *door = container_of(watch, struct hub_door, watch);
	struct sockaddr_storage peer = {0};
	socklen_t length = sizeof(peer);
	int fd =
		accept4(watch->fd, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd >= 0) {
		door->starved = false;
		door->admit(door, fd, &peer);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		door_pause(door, errno);
	}
}

int
hub_door_open(struct hub_door *door, int fd)
{
	int result;

	door->watch = (struct hub_watch){fd, door_on_ready};
	result = hub_watch_set(door->hub, &door->watch, EPOLL_CTL_ADD, EPOLLIN);
	if (result < 0)
		hub_door_close(door);
	return result;
}

void
hub_door_close(struct hub_door *door)
{
	hub_watch_close(door->hub, &door->watch);
	hub_deadline_cancel(door->hub, &door->pause);
}
