/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PORT_H
#define WEIR_PORT_H

/* A port is a device as one poller uses it: with its CQs, and its memory registered. */

#include "mem/keys.h"
#include "poller/control.h"
#include "telemetry/registry.h"

struct weir_poller;

struct weir_port {
	struct weir_keys own_keys; /* The poller's pools. Fixed once the port is open. */
	struct weir_keys app_keys; /* Changed and read by the TX thread. */
	struct weir_poller *poller;
	unsigned int index; /* Among the poller's. */
	const struct weir_driver *driver;
	struct weir_dev *dev;
	struct weir_cq *recv_cq;
	struct weir_cq *send_cq; /* The same CQ, unless the poller is split. */
	uint32_t cq_promised;	 /* Entries that its QPs would need if all flushed at once. */
	bool named;		 /* The application chose its device. */
	bool removed;
	char removal_reason[WEIR_DETAIL_MAX];
	struct weir_watcher watcher;
	struct weir_mail removal;
	struct weir_tally tally;
};

/* Settings for the devices of one driver that routes choose. */
struct weir_dev_defaults {
	LIST_ENTRY(weir_dev_defaults) link;
	const struct weir_driver *driver;
	char spec[];
};

/* choice.c: which of a poller's ports to use. Each call opens one if need be. */

/* Owner; may block. */
struct weir_port *weir_port_for_address(struct weir_poller *poller,
					const struct weir_driver *driver, const char *address,
					bool listening);

/* Under the control lock. An empty name stands for any. */
struct weir_port *weir_port_for_device(struct weir_poller *poller, const struct weir_driver *driver,
				       const char *name);

/* port.c */

/* Under the control lock. Fails with EEXIST if the poller has that device. */
struct weir_port *weir_port_open(struct weir_poller *poller, const char *spec);

/* Any thread. NULL if there is none, or if its device was removed. */
struct weir_port *weir_port_find(const struct weir_poller *poller, const struct weir_driver *driver,
				 const char *name);

/* Closes all the poller's ports, and forgets the application's memory and settings. */
void weir_ports_close(struct weir_poller *poller);

/* Finds the key to send "sge" with. */
static inline bool
weir_port_find_key(const struct weir_port *port, struct weir_sge *sge)
{
	return weir_keys_find(&port->own_keys, sge) || weir_keys_find(&port->app_keys, sge);
}

#endif /* WEIR_PORT_H */
