/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners, and the requests that come to them. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "verbs.h"

#define BACKLOG 1024

struct verbs_listener {
	struct weir_dev_listener listener;
	struct verbs_endpoint endpoint;
};

/* Its endpoint loses the ID if the connector gives up. */
struct weir_request {
	struct verbs_endpoint endpoint;
	struct hub_event arrival;
};

static void
request_on_event(struct verbs_endpoint *endpoint, const struct verbs_cm_event *event)
{
	if (event->type != RDMA_CM_EVENT_ADDR_CHANGE)
		verbs_endpoint_close(endpoint);
}

static void
request_free(struct weir_request *request)
{
	verbs_endpoint_close(&request->endpoint);
	free(request);
	verbs_cm_close();
}

bool
verbs_request_take(struct weir_request *request, struct verbs_endpoint *to)
{
	to->id = request->endpoint.id;
	if (to->id != NULL)
		to->id->context = to;
	request->endpoint.id = NULL;
	request_free(request);
	return to->id != NULL;
}

void
verbs_reject(struct weir_request *request, const struct weir_private *private)
{
	if (request->endpoint.id != NULL)
		rdma_reject(request->endpoint.id, private->data, private->length);
	request_free(request);
}

static void
listener_on_event(struct verbs_endpoint *endpoint, const struct verbs_cm_event *event)
{
	struct verbs_listener *listener = container_of(endpoint, struct verbs_listener, endpoint);
	struct rdma_cm_id *id = event->id;
	struct weir_request *request;
	struct weir_dev_event *arrival;
	char peer[INET_TEXT_SIZE];

	if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST)
		return;
	request = calloc(1, sizeof(*request));
	if (request == NULL || verbs_cm_open() < 0) {
		free(request);
		rdma_destroy_id(id);
		return;
	}
	request->endpoint = (struct verbs_endpoint){id, request_on_event};
	id->context = &request->endpoint;
	arrival = &request->arrival.event;
	arrival->type = WEIR_DEV_REQUEST;
	arrival->context = listener->listener.context;
	arrival->request = request;
	arrival->private = verbs_cm_private(event);
	verbs_name_port(arrival->device, id->verbs, id->port_num);
	snprintf(arrival->detail, sizeof(arrival->detail), "verbs://%s",
		 weir_inet_format((const union inet_address *)rdma_get_peer_addr(id), peer));
	hub_event_queue(&verbs_hub, &request->arrival);
}

static int
listener_bind(struct verbs_listener *listener, const char *address, bool any_port)
{
	const struct verbs_dev *dev = verbs_dev_of(listener->listener.dev);
	union inet_address found[INET_CHOICES_MAX];
	struct rdma_cm_id *id;
	int on = 1;

	if (weir_inet_resolve(address, found) < 0 ||
	    verbs_endpoint_open(&listener->endpoint, dev->conf.traffic_class) < 0)
		return -rte_errno;
	id = listener->endpoint.id;
	if (any_port)
		inet_set_port(&found[0], 0);
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)) != 0 ||
	    rdma_bind_addr(id, &found[0].any) != 0 || rdma_listen(id, BACKLOG) != 0)
		return weir_fail(errno, "cannot listen at verbs://%s: %s", address,
				 strerror(errno));
	listener->listener.port = ntohs(rdma_get_src_port(id));
	return 0;
}

struct weir_dev_listener *
verbs_listen(struct weir_dev *dev, const char *address, const struct weir_listen_param *param)
{
	struct verbs_listener *listener = calloc(1, sizeof(*listener));

	if (listener == NULL)
		return weir_fail_no_memory();
	listener->listener = (struct weir_dev_listener){.dev = dev, .context = param->context};
	listener->endpoint.on_event = listener_on_event;
	if (listener_bind(listener, address, param->any_port) == 0)
		return &listener->listener;
	verbs_unlisten(&listener->listener);
	return NULL;
}

void
verbs_unlisten(struct weir_dev_listener *base)
{
	struct verbs_listener *listener = container_of(base, struct verbs_listener, listener);

	verbs_endpoint_close(&listener->endpoint);
	free(listener);
}
