/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller/port.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "credit/credit.h"
#include "poller/poller.h"

/* Leaves room for a few channels with larger queues than the poller's defaults. */
#define CQ_DEPTH_MIN UINT64_C(32768)

static void
port_on_removal(struct weir_mail *mail)
{
	struct weir_port *port = container_of(mail, struct weir_port, removal);
	struct weir_handle *handle;

	LIST_FOREACH(handle, &port->poller->handles, link)
		handle->ops->dev_removed(handle, port);
}

static void
port_on_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	struct weir_port *port = container_of(watcher, struct weir_port, watcher);

	if (event->type != WEIR_DEV_REMOVED || port->removed)
		return;
	if (event->detail[0] != '\0')
		memcpy(port->removal_reason, event->detail, sizeof(event->detail));
	else
		snprintf(port->removal_reason, sizeof(port->removal_reason),
			 "the %s device was removed", port->driver->name);
	__atomic_store_n(&port->removed, true, __ATOMIC_RELAXED);
	weir_poller_post(port->poller, &port->removal, port_on_removal);
}

static int
port_register_memory(struct weir_port *port)
{
	const struct weir_poller *poller = port->poller;
	const struct weir_pools *pools = &poller->pools;
	const struct weir_memory own[] = {
		{.pool = pools->receive},
		{.pool = pools->bounce},
		{.pool = pools->send},
		{.addr = poller->scratch, .length = poller->scratch_size, .in_heap = true},
		{.pool = pools->unpack},
	};
	unsigned int own_count = RTE_DIM(own) - (pools->unpack == pools->receive);
	const struct weir_app_memory *app;
	struct weir_region *region;
	int result;

	weir_keys_init(&port->own_keys, port->dev);
	weir_keys_init(&port->app_keys, port->dev);
	result = weir_keys_add(&port->own_keys, port->dev, own, own_count, WEIR_ACCESS_LOCAL_WRITE);
	if (result == 0 && pools->send_file != NULL)
		result = weir_keys_add_mappable(&port->own_keys, port->dev, pools->send_file);
	if (result == 0 && poller->conf.on_demand)
		result = weir_keys_add_all(&port->app_keys, port->dev);
	LIST_FOREACH(app, &poller->app_memory, link)
		if (result == 0)
			result = weir_keys_add(&port->app_keys, port->dev, &app->memory, 1, 0);
	LIST_FOREACH(region, &poller->regions, link)
		if (result == 0)
			result = weir_region_attach(region, port->dev, port->index);
	return result;
}

static int
port_create_cqs(struct weir_port *port)
{
	const struct weir_conf *conf = &port->poller->conf;
	uint64_t each = conf->send_queue +
			RTE_MAX(conf->window_max + CREDIT_CONTROL_RESERVE, conf->recv_queue);
	uint32_t depth = RTE_MIN(RTE_MAX(conf->max_channels * each, CQ_DEPTH_MIN),
				 (uint64_t)port->dev->caps.max_cq_depth);

	port->recv_cq = port->driver->create_cq(port->dev, depth);
	port->send_cq = port->recv_cq;
	if (port->recv_cq != NULL && weir_poller_is_split(port->poller))
		port->send_cq = port->driver->create_cq(port->dev, depth);
	return port->send_cq == NULL ? -rte_errno : 0;
}

static void
port_free(struct weir_port *port)
{
	struct weir_region *region;

	weir_registry_remove(&port->tally.entry);
	if (port->send_cq != NULL && port->send_cq != port->recv_cq)
		port->driver->destroy_cq(port->send_cq);
	if (port->recv_cq != NULL)
		port->driver->destroy_cq(port->recv_cq);
	weir_keys_clear(&port->own_keys);
	weir_keys_clear(&port->app_keys);
	LIST_FOREACH(region, &port->poller->regions, link)
		weir_region_detach(region, port->index);
	port->driver->close(port->dev);
	free(port);
}

/* The poller may be turning on another thread. */
static void
poller_add_cq(struct weir_poller *poller, struct weir_cq *cq)
{
	poller->cqs[poller->nb_cqs] = cq;
	__atomic_store_n(&poller->nb_cqs, poller->nb_cqs + 1, __ATOMIC_RELEASE);
}

static int
port_check_new(const struct weir_port *port)
{
	const char *name = port->dev->name;

	if (weir_port_find(port->poller, port->driver, name) == NULL)
		return 0;
	return weir_fail(EEXIST, "this poller has opened %s %s device%s%s already",
			 name[0] != '\0' ? "the" : "a", port->driver->name,
			 name[0] != '\0' ? " " : "", name);
}

struct weir_port *
weir_port_open(struct weir_poller *poller, const char *spec)
{
	struct weir_port *port;

	if (poller->nb_cqs == WEIR_PORTS_MAX) {
		weir_fail(ENOSPC, "a poller can open at most %d devices", WEIR_PORTS_MAX);
		return NULL;
	}
	port = calloc(1, sizeof(*port));
	if (port == NULL)
		return weir_fail_no_memory();
	port->dev = weir_dev_open(spec, poller->socket_id);
	if (port->dev == NULL) {
		free(port);
		return NULL;
	}
	port->poller = poller;
	port->index = poller->nb_cqs;
	port->driver = port->dev->driver;
	port->watcher.on_event = port_on_event;
	port->dev->context = &port->watcher;
	if (port_check_new(port) < 0 || port_register_memory(port) < 0 ||
	    port_create_cqs(port) < 0 || weir_control_watch(port->driver) < 0) {
		port_free(port);
		return NULL;
	}
	if (weir_control_is_inline(port->driver))
		__atomic_store_n(&poller->pumps_control, true, __ATOMIC_RELAXED);
	weir_port_enrol(port);
	poller->ports[poller->nb_cqs] = port;
	poller_add_cq(poller, port->recv_cq);
	if (weir_poller_is_split(poller))
		poller_add_cq(poller->tx_poller, port->send_cq);
	return port;
}

struct weir_port *
weir_port_find(const struct weir_poller *poller, const struct weir_driver *driver, const char *name)
{
	unsigned int count = __atomic_load_n(&poller->nb_cqs, __ATOMIC_ACQUIRE);

	for (unsigned int i = 0; i < count; i++) {
		struct weir_port *port = poller->ports[i];

		if (port->driver == driver && !__atomic_load_n(&port->removed, __ATOMIC_RELAXED) &&
		    (name[0] == '\0' || strcmp(name, port->dev->name) == 0))
			return port;
	}
	return NULL;
}

void
weir_ports_close(struct weir_poller *poller)
{
	struct weir_dev_defaults *defaults;
	struct weir_app_memory *app;

	weir_control_lock();
	for (unsigned int i = 0; i < poller->nb_cqs; i++) {
		weir_control_unwatch(poller->ports[i]->driver);
		port_free(poller->ports[i]);
	}
	weir_control_unlock();
	while ((app = LIST_FIRST(&poller->app_memory)) != NULL) {
		LIST_REMOVE(app, link);
		free(app);
	}
	while ((defaults = LIST_FIRST(&poller->dev_defaults)) != NULL) {
		LIST_REMOVE(defaults, link);
		free(defaults);
	}
}
