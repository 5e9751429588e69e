/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners, and the answering of requests. */

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "chan/chan.h"

struct weir_listener {
	struct weir_handle handle;
	struct weir_source source;
	struct weir_watcher watcher;
	struct weir_dev_listener *dev_listener; /* NULL once it is closing. */
	struct weir_conf conf;
	void *context;
	char uri[WEIR_ADDRESS_MAX];
};

/* Runs on the poller that the channel was accepted onto. */
static void
chan_on_accepted(struct weir_mail *mail)
{
	struct weir_chan *chan = chan_job_done(mail);

	LIST_INSERT_HEAD(&chan->poller->handles, &chan->handle, link);
	if (chan->state != CHAN_CONNECTING)
		return;
	if (chan_admit(chan) < 0)
		chan_fail(chan, ENOBUFS, "%s", weir_last_error());
	else
		chan_start(chan);
}

static void
chan_accept_onto(struct weir_chan *chan, struct weir_port *port)
{
	LIST_REMOVE(&chan->handle, link);
	chan_bind(chan, port);
	chan->state = CHAN_CONNECTING;
	chan->job_out = true;
	chan_job_return(chan, chan_on_accepted);
}

static void
chan_on_request(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);
	const struct weir_listener *listener = chan->listener;

	chan->listener = NULL;
	LIST_INSERT_HEAD(&chan->poller->handles, &chan->handle, link);
	if (listener->dev_listener == NULL) {
		chan_fail(chan, ECONNREFUSED, "the listener closed");
	} else if (chan->conf.accept == WEIR_ACCEPT_AUTO) {
		chan_accept_onto(chan, chan->handle.port);
	} else {
		chan->visible = true;
		weir_source_raise(&chan->poller->sources, &chan->source, WEIR_EVENT_REQUEST);
	}
}

/* On the control thread, so that the poller has nothing to allocate. */
static void
listener_on_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	struct weir_listener *listener = container_of(watcher, struct weir_listener, watcher);
	struct weir_port *port = listener->handle.port;
	char greeting[WEIR_TEXT_SIZE];
	enum wire_code code;
	bool is_weir = wire_private_decode(&event->private, &code, greeting, sizeof(greeting));
	struct weir_chan *chan =
		is_weir ? chan_alloc(&listener->conf, listener->uri, listener->context) : NULL;

	if (chan == NULL) {
		struct weir_private refusal =
			is_weir ? wire_private_encode(WIRE_CODE_NO_ROOM, "out of memory")
				: wire_private_encode(WIRE_CODE_NOT_WEIR, "not a Weir channel");

		port->driver->reject(event->request, &refusal);
		return;
	}
	chan_bind(chan, port);
	chan->listener = listener;
	chan->request = event->request;
	memcpy(chan->conf.greeting, greeting, sizeof(greeting));
	weir_text_copy(chan->peer, sizeof(chan->peer), event->detail, sizeof(event->detail));
	weir_poller_post(port->poller, &chan->job, chan_on_request);
}

static int
chan_check_request(const struct weir_chan *chan)
{
	if (chan->state != CHAN_REQUESTED)
		return weir_fail(EINVAL, "that channel is not an unanswered request");
	return 0;
}

int
weir_accept(struct weir_chan *chan, struct weir_poller *poller, const char *options, void *context)
{
	struct weir_conf conf = chan->conf;
	struct weir_port *port;

	if (chan_check_request(chan) < 0)
		return -EINVAL;
	/* The options must suit the buffers of the poller that they will run on. */
	conf.frame_size = poller->home->conf.frame_size;
	conf.rx_align = poller->home->conf.rx_align;
	conf.memory = conf.send_memory = conf.bounce_memory = UINT64_MAX;
	if (weir_conf_apply(&conf, WEIR_SCOPE_CHANNEL, options) < 0)
		return -rte_errno;
	port = weir_port_get(poller, chan->handle.port->driver);
	if (port == NULL)
		return -rte_errno;
	memcpy(conf.greeting, chan->conf.greeting, sizeof(conf.greeting));
	chan->conf = conf;
	chan->context = context;
	chan_accept_onto(chan, port);
	return 0;
}

int
weir_reject(struct weir_chan *chan, const char *reason)
{
	if (reason == NULL)
		reason = "";
	if (chan_check_request(chan) < 0)
		return -EINVAL;
	if (strlen(reason) > WIRE_TEXT_MAX)
		return weir_fail(EINVAL, "a reason for rejecting has at most %d bytes, not %zu",
				 WIRE_TEXT_MAX, strlen(reason));
	chan_fail(chan, EPERM, "%s", reason);
	weir_release(chan);
	return 0;
}

static void
listener_on_dev_removed(struct weir_handle *handle)
{
	struct weir_listener *listener = container_of(handle, struct weir_listener, handle);

	listener->source.status = -ENODEV;
	weir_source_raise(&handle->port->poller->sources, &listener->source,
			  WEIR_EVENT_LISTENER_FAILED);
}

static void
listener_on_release(struct weir_handle *handle)
{
	weir_listener_close(container_of(handle, struct weir_listener, handle));
}

static const struct weir_handle_ops listener_ops = {listener_on_dev_removed, listener_on_release};

static int
listener_open(struct weir_listener *listener, const char *address)
{
	const struct weir_port *port = listener->handle.port;
	const char *group = listener->conf.allow_group;
	const struct weir_listen_param param = {group[0] != '\0' ? group : NULL,
						&listener->watcher};
	int result;

	weir_control_lock();
	listener->dev_listener = port->driver->listen(port->dev, address, &param);
	result = listener->dev_listener == NULL ? -rte_errno : 0;
	weir_control_unlock();
	return result;
}

struct weir_listener *
weir_listen(struct weir_poller *poller, const char *uri, const char *options, void *context)
{
	struct weir_conf conf = poller->home->conf;
	const char *address;
	const struct weir_driver *driver = weir_driver_for_uri(uri, &address);
	struct weir_listener *listener;
	struct weir_port *port;

	if (driver == NULL ||
	    weir_conf_apply(&conf, WEIR_SCOPE_LISTENER | WEIR_SCOPE_CHANNEL, options) < 0)
		return NULL;
	port = weir_port_get(poller, driver);
	if (port == NULL)
		return NULL;
	listener = malloc(sizeof(*listener));
	if (listener == NULL)
		return weir_fail_no_memory();
	*listener = (struct weir_listener){
		.handle = {.ops = &listener_ops, .port = port},
		.source = {.handle = listener, .context = &listener->context},
		.watcher = {listener_on_event},
		.conf = conf,
		.context = context,
	};
	snprintf(listener->uri, sizeof(listener->uri), "%s", uri);
	if (listener_open(listener, address) < 0) {
		free(listener);
		return NULL;
	}
	LIST_INSERT_HEAD(&poller->handles, &listener->handle, link);
	return listener;
}

void
weir_listener_close(struct weir_listener *listener)
{
	struct weir_port *port;

	if (listener == NULL)
		return;
	port = listener->handle.port;
	weir_control_lock();
	port->driver->unlisten(listener->dev_listener);
	weir_control_unlock();
	listener->dev_listener = NULL;
	/* Requests that are already in the mail still point at the listener. */
	weir_mailbox_read(&port->poller->mailbox);
	weir_source_clear(&port->poller->sources, &listener->source, UINT32_MAX);
	LIST_REMOVE(&listener->handle, link);
	free(listener);
}
