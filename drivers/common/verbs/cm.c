/* SPDX-License-Identifier: BSD-3-Clause */

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>

#include "verbs.h"

static struct {
	unsigned int users;
	struct rdma_event_channel *channel;
	struct hub_watch watch;
} cm;

/* One event at a time, so that a request is handed out as soon as it is made. */
static void
cm_on_ready(struct hub_watch *watch __rte_unused)
{
	struct verbs_endpoint *endpoint;
	struct rdma_cm_event *theirs;
	struct verbs_cm_event event;

	if (rdma_get_cm_event(cm.channel, &theirs) != 0)
		return;
	event = (struct verbs_cm_event){theirs->event, theirs->status, theirs->id, 0, {0}};
	if (theirs->param.conn.private_data != NULL) {
		event.length = theirs->param.conn.private_data_len;
		memcpy(event.data, theirs->param.conn.private_data, event.length);
	}
	endpoint = (theirs->listen_id != NULL ? theirs->listen_id : theirs->id)->context;
	rdma_ack_cm_event(theirs);
	if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL && event.id->verbs != NULL)
		verbs_adapter_removed(event.id->verbs);
	endpoint->on_event(endpoint, &event);
}

static int
cm_fail_to_open(int error)
{
	if (verbs_check_access() < 0)
		return -EACCES;
	return weir_fail(ENODEV, "cannot open rdma_cm (%s); run 'modprobe rdma_ucm'",
			 strerror(error));
}

static int
cm_start(void)
{
	struct ibv_context **contexts;

	cm.channel = rdma_create_event_channel();
	if (cm.channel == NULL)
		return cm_fail_to_open(errno);
	/* librdmacm opens each adapter at its first use, for good. Better now than in traffic. */
	contexts = rdma_get_devices(NULL);
	if (contexts != NULL)
		rdma_free_devices(contexts);
	cm.watch = (struct hub_watch){cm.channel->fd, cm_on_ready};
	fcntl(cm.watch.fd, F_SETFL, O_NONBLOCK);
	return hub_watch_set(&verbs_hub, &cm.watch, EPOLL_CTL_ADD, EPOLLIN);
}

int
verbs_cm_open(void)
{
	int result = hub_open(&verbs_hub);

	if (result < 0 || cm.users++ > 0)
		return result;
	result = cm_start();
	if (result < 0)
		verbs_cm_close();
	return result;
}

void
verbs_cm_close(void)
{
	if (--cm.users == 0 && cm.channel != NULL) {
		hub_watch_remove(&verbs_hub, &cm.watch);
		rdma_destroy_event_channel(cm.channel);
		cm.channel = NULL;
	}
	hub_close(&verbs_hub);
}

int
verbs_endpoint_open(struct verbs_endpoint *endpoint, uint8_t traffic_class)
{
	if (rdma_create_id(cm.channel, &endpoint->id, endpoint, RDMA_PS_TCP) != 0) {
		endpoint->id = NULL;
		return weir_fail(errno, "cannot create an rdma_cm ID: %s", strerror(errno));
	}
	if (traffic_class != 0 && rdma_set_option(endpoint->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
						  &traffic_class, sizeof(traffic_class)) != 0)
		return weir_fail(errno, "cannot set traffic_class=%u: %s", traffic_class,
				 strerror(errno));
	return 0;
}

void
verbs_endpoint_close(struct verbs_endpoint *endpoint)
{
	if (endpoint->id != NULL)
		rdma_destroy_id(endpoint->id);
	endpoint->id = NULL;
}

struct weir_private
verbs_cm_private(const struct verbs_cm_event *event)
{
	struct weir_private private = {.length = RTE_MIN(event->length, WEIR_PRIVATE_MAX)};

	memcpy(private.data, event->data, private.length);
	return private;
}

void
verbs_cm_reply_encode(uint8_t reply[VERBS_CM_REPLY_SIZE], const struct weir_private *private,
		      enum ibv_mtu mtu)
{
	memset(reply, 0, VERBS_CM_REPLY_SIZE);
	memcpy(reply, private->data, private->length);
	memcpy(reply + WEIR_PRIVATE_MAX, MTU_TAG, MTU_AT - WEIR_PRIVATE_MAX);
	reply[MTU_AT] = mtu;
}

enum ibv_mtu
verbs_cm_reply_mtu(const struct verbs_cm_event *event)
{
	if (event->length <= MTU_AT || event->data[MTU_AT] < IBV_MTU_256 ||
	    memcmp(event->data + WEIR_PRIVATE_MAX, MTU_TAG, MTU_AT - WEIR_PRIVATE_MAX) != 0)
		return IBV_MTU_4096;
	return RTE_MIN(event->data[MTU_AT], IBV_MTU_4096);
}
