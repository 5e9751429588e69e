/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_DOOR_H
#define WEIR_DRIVER_DOOR_H

/*
 * A listening socket on a hub. While the process is out of descriptors its callers wait in the
 * backlog, and it tries again now and then in place of spinning.
 */

#include <sys/socket.h>

#include "common/events.h"

struct hub_door {
	struct hub *hub;
	const char *name; /* For the log. */
	/* Takes over the new socket, which does not block. */
	void (*admit)(struct hub_door *door, int fd, const struct sockaddr_storage *peer);

	struct hub_watch watch;
	struct hub_deadline pause;
	bool starved; /* The last accept failed. */
};

/* The first three fields are set. Takes over "fd", also when it fails. */
int hub_door_open(struct hub_door *door, int fd);
void hub_door_close(struct hub_door *door);

#endif /* WEIR_DRIVER_DOOR_H */
