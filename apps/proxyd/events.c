/* SPDX-License-Identifier: BSD-3-Clause */

/* The driver's events, on their way to the clients. */

#include <stdio.h>
#include <stdlib.h>

#include "common/output.h"
#include "proxyd/proxyd.h"

#define EVENTS_PER_TURN 256

/* A field at a time, so that no stray byte of the daemon's goes with them. */
static void
event_send(const struct object *object, const struct weir_dev_event *event, uint32_t request)
{
	struct proxy_packet packet = {
		.type = PROXY_EVENT,
		.device = object->device->object.handle,
		.object = object->kind == KIND_DEVICE ? 0 : object->handle,
		.error = event->error,
	};

	packet.event.request = request;
	packet.event.type = event->type;
	packet.event.status = event->status;
	packet.event.private.length = event->private.length;
	memcpy(packet.event.private.data, event->private.data, event->private.length);
	snprintf(packet.text, sizeof(packet.text), "%s", event->detail);
	client_send(object->device->client, &packet, -1);
}

/* A wildcard listener also hears of requests to the host's other devices. */
static void
listener_on_request(const struct object *listener, const struct weir_dev_event *event)
{
	struct client *client = listener->device->client;
	struct request *request = NULL;

	if (client->nb_requests < CLIENT_REQUESTS_MAX &&
	    strcmp(event->device, server.dev->name) == 0)
		request = malloc(sizeof(*request));
	if (request == NULL) {
		server.driver->reject(event->request, &(struct weir_private){0});
		return;
	}
	*request = (struct request){.object.kind = KIND_REQUEST, .request = event->request};
	client->nb_requests++;
	if (handles_add(&client->objects, &request->object) == 0)
		event_send(listener, event, request->object.handle);
	else
		request_drop(client, request);
}

/* The cause goes ahead of the flush that follows it. */
static void
qp_on_disconnected(struct qp *qp, const struct weir_dev_event *event)
{
	if (!qp->told_of_end)
		event_send(&qp->object, event, 0);
	qp->told_of_end = true;
	qp_end(qp, false);
}

void
qp_check_eager_fault(struct qp *qp)
{
	enum weir_status fault = weir_count_read(qp->fault);

	if (server.conf.eager_completion && fault != WEIR_STATUS_OK && fault != WEIR_STATUS_FLUSHED)
		qp_on_disconnected(qp, &(struct weir_dev_event){.type = WEIR_DEV_DISCONNECTED,
								.status = fault});
}

static void
qp_on_event(struct qp *qp, const struct weir_dev_event *event)
{
	if (event->type == WEIR_DEV_DISCONNECTED) {
		qp_check_eager_fault(qp);
		qp_on_disconnected(qp, event);
		return;
	}
	if (qp->state == QP_JOINING)
		qp->state = event->type == WEIR_DEV_UNREACHABLE && event->error == -ECONNREFUSED
				    ? QP_IDLE
				    : QP_JOINED;
	event_send(&qp->object, event, 0);
}

void
driver_events_serve(void)
{
	struct weir_dev_event event;

	for (int left = EVENTS_PER_TURN; left > 0 && server.driver->next_event(&event); left--) {
		struct object *object = event.context;

		if (object == NULL) {
			app_log("%s",
				event.detail[0] != '\0' ? event.detail : "the device is gone");
			server.failed = true;
		} else if (object->kind == KIND_LISTENER) {
			listener_on_request(object, &event);
		} else if (object->kind == KIND_QP) {
			qp_on_event(container_of(object, struct qp, object), &event);
		} else {
			event_send(object, &event, 0);
		}
	}
}
