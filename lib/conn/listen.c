/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners, and the requests that come to them. */

#include <stdio.h>
#include <stdlib.h>

#include "conn/conn.h"

/* Where one driver listens. */
struct door {
	struct weir_watcher watcher;
	struct weir_listener *listener;
	struct weir_port *port;
	struct weir_dev_listener *dev_listener; /* NULL while it is shut. Under the control lock. */
};

struct weir_listener {
	const struct conn_ops *ops;
	struct weir_handle handle;
	struct weir_source source;
	struct door first;
	struct door fallback; /* For an "rdma://" address, where either may be shut. */
	bool closing;
	struct weir_conf conf;
	void *context;
	char uri[WEIR_ADDRESS_MAX];
};

static void
conn_on_request(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);
	const struct weir_listener *listener = conn->listener;

	conn->listener = NULL;
	LIST_INSERT_HEAD(&conn->poller->handles, &conn->handle, link);
	if (listener->closing) {
		conn_fail(conn, ECONNREFUSED, "the listener closed");
	} else if (conn->conf.accept == WEIR_ACCEPT_AUTO) {
		conn_accept_onto(conn, conn->handle.port);
	} else {
		conn->visible = true;
		weir_source_raise(&conn->poller->sources, &conn->source, WEIR_EVENT_REQUEST);
	}
}

static void
door_refuse(const struct door *door, struct weir_request *request, enum wire_code code,
	    const char *text)
{
	struct weir_private refusal = wire_private_encode(code, text);

	door->port->driver->reject(request, &refusal);
}

static struct weir_private
redirection_to(const struct door *door)
{
	char port[sizeof("65535")];

	snprintf(port, sizeof(port), "%u", door->dev_listener->port);
	return wire_private_encode(WIRE_CODE_USE_RDMA, port);
}

static void
door_admit(const struct door *door, const struct weir_dev_event *event)
{
	struct weir_listener *listener = door->listener;
	struct weir_port *port =
		weir_port_for_device(door->port->poller, door->port->driver, event->device);
	struct weir_conn *conn =
		port == NULL ? NULL
			     : conn_alloc(listener->ops, &listener->conf, listener->uri, event);

	if (conn == NULL) {
		WEIR_LOG(WARNING, "%s: refused a request: %s", listener->uri, weir_last_error());
		door_refuse(door, event->request,
			    port == NULL ? WIRE_CODE_NO_LISTENER : WIRE_CODE_NO_ROOM,
			    port == NULL ? "it cannot use the device asked for" : "out of memory");
		return;
	}
	conn_bind(conn, port);
	conn->listener = listener;
	conn->context = listener->context;
	weir_poller_post(port->poller, &conn->job, conn_on_request);
}

/* On the control thread, so that the poller has nothing to allocate. */
static void
door_on_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	const struct door *door = container_of(watcher, struct door, watcher);
	const struct door *first = &door->listener->first;
	const char *why;
	enum wire_code code = door->listener->ops->screen(&event->private, &why);

	if (code == WIRE_CODE_MISMATCH) {
		door_refuse(door, event->request, code, why);
	} else if (code == WIRE_CODE_COULD_RDMA && door != first && first->dev_listener != NULL) {
		struct weir_private redirection = redirection_to(first);

		door->port->driver->reject(event->request, &redirection);
	} else {
		door_admit(door, event);
	}
}

static void
listener_on_dev_removed(struct weir_handle *handle, const struct weir_port *port)
{
	struct weir_listener *listener = container_of(handle, struct weir_listener, handle);

	/* With a fallback, the handle's port is that one, and the listener lives as long. */
	if (handle->port != port) {
		if (listener->first.port == port)
			WEIR_LOG(WARNING, "%s: %s; listening on by other ways", listener->uri,
				 port->removal_reason);
		return;
	}
	WEIR_LOG(ERR, "%s: %s", listener->uri, port->removal_reason);
	listener->source.status = -ENODEV;
	weir_source_raise(&port->poller->sources, &listener->source, WEIR_EVENT_LISTENER_FAILED);
}

static void
listener_on_release(struct weir_handle *handle)
{
	weir_listener_close(container_of(handle, struct weir_listener, handle));
}

static const struct weir_handle_ops listener_ops = {listener_on_dev_removed, listener_on_release};

static int
door_open(struct door *door, bool any_port)
{
	const struct weir_listener *listener = door->listener;
	const char *group = listener->conf.allow_group;
	const struct weir_listen_param param = {group[0] != '\0' ? group : NULL, &door->watcher,
						any_port};

	door->dev_listener = door->port->driver->listen(door->port->dev,
							weir_uri_address(listener->uri), &param);
	return door->dev_listener == NULL ? -rte_errno : 0;
}

static void
door_shut(struct door *door)
{
	if (door->dev_listener != NULL)
		door->port->driver->unlisten(door->dev_listener);
	door->dev_listener = NULL;
}

/* Software iWARP listens on the host's own TCP port. It gives way; connectors are told where. */
static int
doors_open_both(struct weir_listener *listener)
{
	int result = door_open(&listener->first, false);

	if (result < 0)
		return result;
	result = door_open(&listener->fallback, false);
	if (result != -EADDRINUSE)
		return result;
	door_shut(&listener->first);
	result = door_open(&listener->fallback, false);
	if (result == 0)
		result = door_open(&listener->first, true);
	if (result == 0)
		listener->fallback.dev_listener->iwarp_refusal = redirection_to(&listener->first);
	return result;
}

static int
doors_open(struct weir_listener *listener)
{
	int result;

	weir_control_lock();
	if (listener->first.port != NULL && listener->fallback.port != NULL)
		result = doors_open_both(listener);
	else
		result = door_open(listener->first.port != NULL ? &listener->first
								: &listener->fallback,
				   false);
	if (result < 0) {
		door_shut(&listener->first);
		door_shut(&listener->fallback);
	}
	weir_control_unlock();
	return result;
}

static int
listener_open(struct weir_listener *listener, struct weir_poller *poller)
{
	const char *uri = listener->uri;
	const char *address;
	const struct weir_driver *driver = weir_driver_for_uri(uri, &address);
	const struct weir_driver *fallback =
		listener->conf.fallback ? weir_driver_fallback(uri) : NULL;
	struct weir_port *port = weir_port_for_address(poller, driver, address, true);
	char why[WEIR_DETAIL_MAX];

	if (port == NULL && (fallback == NULL || !conn_excuse_preferred(why)))
		return -rte_errno;
	if (port == NULL)
		WEIR_LOG(NOTICE, "%s: listening by %s alone, since %s", uri, fallback->name, why);
	listener->first = (struct door){{door_on_event}, listener, port, NULL};
	if (fallback != NULL) {
		port = weir_port_for_address(poller, fallback, address, true);
		if (port == NULL)
			return -rte_errno;
		listener->fallback = (struct door){{door_on_event}, listener, port, NULL};
	}
	listener->handle.port = port;
	return doors_open(listener);
}

struct weir_listener *
conn_listen(const struct conn_ops *ops, struct weir_poller *poller, const char *uri,
	    const char *options, void *context)
{
	struct weir_conf conf = poller->home->conf;
	struct weir_listener *listener;

	if (weir_address_check(uri) < 0 || weir_poller_check_home(poller) < 0 ||
	    weir_conf_apply(&conf, WEIR_SCOPE_LISTENER | WEIR_SCOPE_CONNECTION | ops->scope,
			    options) < 0)
		return NULL;
	listener = malloc(sizeof(*listener));
	if (listener == NULL)
		return weir_fail_no_memory();
	*listener = (struct weir_listener){
		.ops = ops,
		.handle = {.ops = &listener_ops},
		.source = {.kind = WEIR_KIND_LISTENER,
			   .handle = listener,
			   .context = &listener->context},
		.conf = conf,
		.context = context,
	};
	snprintf(listener->uri, sizeof(listener->uri), "%s", uri);
	if (listener_open(listener, poller) < 0) {
		free(listener);
		return NULL;
	}
	LIST_INSERT_HEAD(&poller->handles, &listener->handle, link);
	return listener;
}

void
weir_listener_close(struct weir_listener *listener)
{
	struct weir_poller *poller;

	if (listener == NULL || weir_check_unforked() < 0)
		return;
	poller = listener->handle.port->poller;
	weir_control_lock();
	door_shut(&listener->first);
	door_shut(&listener->fallback);
	weir_control_unlock();
	listener->closing = true;
	/* Requests that are already in the mail still point at the listener. */
	weir_mailbox_read(&poller->mailbox);
	weir_source_clear(&poller->sources, &listener->source, UINT32_MAX);
	LIST_REMOVE(&listener->handle, link);
	free(listener);
}
