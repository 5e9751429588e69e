/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners, and the accepting end of a handshake. */

#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#include "verbs.h"

#define BACKLOG 1024

struct verbs_listener {
	struct weir_dev_listener listener;
	struct verbs_endpoint endpoint;
	SLIST_HEAD(, side_door) side_doors;
};

/* Listens at one address, for a wildcard listener that had to take another port. */
struct side_door {
	struct verbs_endpoint endpoint;
	struct verbs_listener *listener;
	SLIST_ENTRY(side_door) next;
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

/* Frees the request. Returns whether it still stood; then "to" has taken over its ID. */
static bool
request_take(struct weir_request *request, struct verbs_endpoint *to)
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
listener_take(const struct verbs_listener *listener, const struct verbs_cm_event *event)
{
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
	weir_inet_format((const union inet_address *)rdma_get_peer_addr(id), peer);
	arrival = hub_event_raise(&verbs_hub, &request->arrival, WEIR_DEV_REQUEST,
				  listener->listener.context, peer);
	arrival->request = request;
	arrival->private = verbs_cm_private(event);
	verbs_name_port(arrival->device, id->verbs, id->port_num);
}

static void
listener_on_event(struct verbs_endpoint *endpoint, const struct verbs_cm_event *event)
{
	listener_take(container_of(endpoint, struct verbs_listener, endpoint), event);
}

static void
side_door_on_event(struct verbs_endpoint *endpoint, const struct verbs_cm_event *event)
{
	listener_take(container_of(endpoint, struct side_door, endpoint)->listener, event);
}

/* rdma_cm takes a loopback address for the wildcard, so a binding must show a device. */
static int
endpoint_listen(struct verbs_endpoint *endpoint, struct weir_dev *dev, union inet_address *local)
{
	char text[INET_TEXT_SIZE];
	int on = 1;
	int error = 0;

	if (verbs_endpoint_open(endpoint, verbs_dev_of(dev)->conf.traffic_class) < 0)
		return -rte_errno;
	if (rdma_set_option(endpoint->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)) !=
		    0 ||
	    rdma_bind_addr(endpoint->id, &local->any) != 0)
		error = errno;
	else if (endpoint->id->verbs == NULL && !inet_is_wildcard(local))
		error = EADDRNOTAVAIL;
	if (error == 0 && rdma_listen(endpoint->id, BACKLOG) != 0)
		error = errno;
	if (error != 0)
		return weir_fail(error, "cannot listen at %s://%s: %s%s", dev->driver->name,
				 weir_inet_format(local, text), strerror(error),
				 error == EADDRINUSE
					 ? "; stop what listens there, or choose another port"
					 : "");
	return 0;
}

static void
listener_try_side_door(struct verbs_listener *listener, union inet_address *local)
{
	struct side_door *door = calloc(1, sizeof(*door));

	if (door == NULL)
		return;
	*door = (struct side_door){.endpoint.on_event = side_door_on_event, .listener = listener};
	if (endpoint_listen(&door->endpoint, listener->listener.dev, local) == 0) {
		SLIST_INSERT_HEAD(&listener->side_doors, door, next);
	} else {
		verbs_endpoint_close(&door->endpoint);
		free(door);
	}
}

/* One device that cannot have the port fails a wildcard listen for all the others. */
static void
listener_open_side_doors(struct verbs_listener *listener, const union inet_address *wildcard)
{
	struct ifaddrs *list;

	if (getifaddrs(&list) != 0)
		return;
	for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next) {
		union inet_address local;

		if (entry->ifa_addr == NULL ||
		    entry->ifa_addr->sa_family != wildcard->any.sa_family)
			continue;
		memcpy(&local, entry->ifa_addr, inet_length(wildcard));
		inet_set_port(&local, inet_port(wildcard));
		listener_try_side_door(listener, &local);
	}
	freeifaddrs(list);
}

static int
listener_open(struct verbs_listener *listener, const char *address, bool any_port)
{
	union inet_address found[INET_CHOICES_MAX];

	if (weir_inet_resolve(address, found) < 0)
		return -rte_errno;
	if (any_port && inet_is_wildcard(&found[0]))
		listener_open_side_doors(listener, &found[0]);
	if (any_port)
		inet_set_port(&found[0], 0);
	if (endpoint_listen(&listener->endpoint, listener->listener.dev, &found[0]) < 0)
		return -rte_errno;
	listener->listener.port = ntohs(rdma_get_src_port(listener->endpoint.id));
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
	if (listener_open(listener, address, param->any_port) == 0)
		return &listener->listener;
	verbs_unlisten(&listener->listener);
	return NULL;
}

void
verbs_unlisten(struct weir_dev_listener *base)
{
	struct verbs_listener *listener = container_of(base, struct verbs_listener, listener);
	struct side_door *door;

	while ((door = SLIST_FIRST(&listener->side_doors)) != NULL) {
		SLIST_REMOVE_HEAD(&listener->side_doors, next);
		verbs_endpoint_close(&door->endpoint);
		free(door);
	}
	verbs_endpoint_close(&listener->endpoint);
	free(listener);
}

static int
acceptor_reply(struct verbs_qp *qp)
{
	struct rdma_conn_param param = verbs_qp_conn_param(qp);
	struct rdma_cm_id *id = qp->endpoint.id;
	enum ibv_mtu mtu = IBV_MTU_4096;
	uint8_t reply[VERBS_CM_REPLY_SIZE];
	char name[WEIR_DEV_NAME_SIZE];

	verbs_name_port(name, id->verbs, id->port_num);
	if (strcmp(name, qp->qp.dev->name) != 0)
		return weir_fail(EXDEV, "the request came to %s, not to %s", name,
				 qp->qp.dev->name);
	if (verbs_qp_make_ready(qp, &mtu) < 0)
		return -rte_errno;
	if (!verbs_dev_of(qp->qp.dev)->is_iwarp) {
		verbs_cm_reply_encode(reply, &qp->param.private, mtu);
		param.private_data = reply;
		param.private_data_len = sizeof(reply);
	}
	if (rdma_accept(id, &param) != 0)
		return weir_fail(errno, "cannot accept: %s", strerror(errno));
	return 0;
}

/* The kernel forgets a request as its connector gives up, a little before we hear of that. */
static bool
is_withdrawn(const struct verbs_qp *qp)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT};
	int mask;

	return rte_errno == ECONNRESET || rdma_init_qp_attr(qp->endpoint.id, &attr, &mask) != 0;
}

void
verbs_accept(struct weir_qp *base, struct weir_request *request,
	     const struct weir_conn_param *param)
{
	struct verbs_qp *qp = verbs_qp_of(base);

	if (qp->state == VERBS_DOWN) {
		verbs_reject(request, &(struct weir_private){0});
		verbs_qp_report(qp, WEIR_DEV_DISCONNECTED, "")->status = WEIR_STATUS_FATAL;
		return;
	}
	verbs_qp_begin(qp, VERBS_ACCEPTING, param);
	if (!request_take(request, &qp->endpoint))
		verbs_qp_end(qp, WEIR_STATUS_OK, "it had given up");
	else if (acceptor_reply(qp) < 0)
		verbs_qp_end(qp, is_withdrawn(qp) ? WEIR_STATUS_OK : WEIR_STATUS_FATAL, "%s",
			     weir_last_error());
}
