/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_EVENTS_H
#define WEIR_DRIVER_EVENTS_H

/*
 * What a driver's control side waits for, behind one descriptor: its own
 * descriptors, deadlines, alarms from the data path, and objects to free. Each driver has
 * one hub for all its devices. The calls are control operations, unless they say otherwise.
 */

#include "base/mailbox.h"
#include "common/deadline.h"
#include "dev/dev.h"

struct hub_watch {
	int fd;
	void (*on_ready)(struct hub_watch *watch);
};

/* An event lives in the object that it concerns, so queueing it cannot fail. */
struct hub_event {
	TAILQ_ENTRY(hub_event) link;
	bool queued;
	struct weir_dev_event event;
};

/* Freed by a control operation, whichever thread drops the last reference. */
struct hub_object {
	uint32_t references;
	struct weir_mail mail; /* Its "open" is the destructor. */
};

struct hub {
	void (*on_alarm)(void);
	unsigned int users;
	int epoll_fd; /* The driver's event_fd. */
	struct hub_watch wake;
	struct hub_watch timer;
	struct hub_deadlines deadlines; /* In order of "due". */
	bool alarm;
	struct weir_mailbox dead_objects;
	TAILQ_HEAD(, hub_event) queue;
};

#define HUB_INITIALIZER(hub, on_alarm_)                                                            \
	{                                                                                          \
		.on_alarm = (on_alarm_), .queue = TAILQ_HEAD_INITIALIZER((hub).queue)              \
	}

/* Counted: once for each device. */
int hub_open(struct hub *hub);
void hub_close(struct hub *hub);

/* "operation" and "interest" are epoll's. */
int hub_watch_set(struct hub *hub, struct hub_watch *watch, int operation, uint32_t interest);
void hub_watch_remove(struct hub *hub, struct hub_watch *watch);

/* Also closes the descriptor, and leaves -1, which it ignores. */
void hub_watch_close(struct hub *hub, struct hub_watch *watch);

/* Queues a new event in that place, and returns it for the rest to be filled in. */
struct weir_dev_event *hub_event_raise(struct hub *hub, struct hub_event *place,
				       enum weir_dev_event_type type, void *context,
				       const char *detail);
void hub_event_cancel(struct hub *hub, struct hub_event *event);

/* The driver's next_event. Descriptors are served only while no event is queued. */
bool hub_next_event(struct hub *hub, struct weir_dev_event *event);

/* Any thread. Has on_alarm run soon. */
void hub_raise_alarm(struct hub *hub);

/* Any thread. */
void hub_object_get(struct hub_object *object);
void hub_object_put(struct hub *hub, struct hub_object *object);

void hub_objects_collect(struct hub *hub);

#endif /* WEIR_DRIVER_EVENTS_H */
