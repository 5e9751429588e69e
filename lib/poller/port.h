/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PORT_H
#define WEIR_PORT_H

/* A port is a device as one poller uses it: with its CQs, and its memory registered. */

#include "mem/keys.h"
#include "poller/control.h"

struct weir_poller;

struct weir_port {
	struct weir_keys own_keys; /* The poller's pools. Fixed once the port is open. */
	struct weir_keys app_keys; /* Changed and read by the TX thread. */
	struct weir_poller *poller;
	const struct weir_driver *driver;
	struct weir_dev *dev;
	struct weir_cq *recv_cq;
	struct weir_cq *send_cq; /* The same CQ, unless the poller is split. */
	uint32_t cq_promised;	 /* Entries that its QPs would need if all flushed at once. */
	bool removed;
	struct weir_watcher watcher;
	struct weir_mail removal;
};

/* The poller's port for "driver", opened with defaults if need be. Any thread; may block. */
struct weir_port *weir_port_get(struct weir_poller *poller, const struct weir_driver *driver);

/* Closes all the poller's ports, and forgets the application's memory. */
void weir_ports_close(struct weir_poller *poller);

/* Finds the key to send "sge" with. */
static inline bool
weir_port_find_key(const struct weir_port *port, struct weir_sge *sge)
{
	return weir_keys_find(&port->own_keys, sge) || weir_keys_find(&port->app_keys, sge);
}

#endif /* WEIR_PORT_H */
