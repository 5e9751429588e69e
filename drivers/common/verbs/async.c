/* SPDX-License-Identifier: BSD-3-Clause */

/* Faults that no completion tells: of a QP, a CQ, a port or the whole adapter. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "verbs.h"

#define NONSENSE "wrote a completion that makes no sense"

static LIST_HEAD(, verbs_dev) devices;

/* Its owner lets go of it, and opens another if it wants one. */
static void
device_lose(struct verbs_dev *dev, const char *how)
{
	char detail[WEIR_DETAIL_MAX];
	struct verbs_qp *qp;

	if (dev->removed)
		return;
	dev->removed = true;
	hub_watch_remove(&verbs_hub, &dev->async);
	snprintf(detail, sizeof(detail), "RDMA device %s %s", dev->dev.name, how);
	hub_event_raise(&verbs_hub, &dev->removal, WEIR_DEV_REMOVED, dev->dev.context, detail);
	LIST_FOREACH(qp, &dev->qps, link)
		verbs_qp_halt(qp);
}

/* A connection that iWARP has ended by itself refuses posts before rdma_cm says why. */
static void
qp_take_fault(struct verbs_qp *qp)
{
	int error = __atomic_load_n(&qp->fault, __ATOMIC_RELAXED);

	if (error == ENOTCONN || error == ECONNRESET)
		verbs_qp_end(qp, WEIR_STATUS_OK, "%s", "");
	else if (error == EMSGSIZE)
		verbs_qp_end(qp, WEIR_STATUS_LENGTH, "%s", "");
	else if (error == EBADMSG)
		verbs_qp_end(qp, WEIR_STATUS_FATAL, "%s " NONSENSE, qp->qp.dev->name);
	else if (error != 0)
		verbs_qp_end(qp, WEIR_STATUS_FATAL, "%s refused a request (%s)", qp->qp.dev->name,
			     strerror(error));
}

static void
take_faults_of_the_data_path(void)
{
	struct verbs_dev *dev;
	struct verbs_qp *qp;

	LIST_FOREACH(dev, &devices, link) {
		if (__atomic_load_n(&dev->talks_nonsense, __ATOMIC_RELAXED))
			device_lose(dev, NONSENSE);
		LIST_FOREACH(qp, &dev->qps, link)
			qp_take_fault(qp);
	}
}

struct hub verbs_hub = HUB_INITIALIZER(verbs_hub, take_faults_of_the_data_path);

bool
verbs_next_event(struct weir_dev_event *event)
{
	return hub_next_event(&verbs_hub, event);
}

int
verbs_event_fd(void)
{
	return verbs_hub.epoll_fd;
}

void
verbs_qp_note_fault(struct verbs_qp *qp, int error)
{
	int none = 0;

	if (__atomic_compare_exchange_n(&qp->fault, &none, abs(error), false, __ATOMIC_RELAXED,
					__ATOMIC_RELAXED))
		hub_raise_alarm(&verbs_hub);
}

bool
verbs_dev_note_nonsense(struct verbs_dev *dev)
{
	if (__atomic_exchange_n(&dev->talks_nonsense, true, __ATOMIC_RELAXED))
		return false;
	hub_raise_alarm(&verbs_hub);
	return true;
}

void
verbs_adapter_removed(struct ibv_context *context)
{
	struct verbs_dev *dev;

	LIST_FOREACH(dev, &devices, link)
		if (strcmp(ibv_get_device_name(dev->context->device),
			   ibv_get_device_name(context->device)) == 0)
			device_lose(dev, "was removed");
}

static void
port_went_down(struct verbs_dev *dev)
{
	struct verbs_qp *qp;

	WEIR_LOG(WARNING, "the port of RDMA device %s went down", dev->dev.name);
	LIST_FOREACH(qp, &dev->qps, link)
		if (qp->state != VERBS_IDLE)
			verbs_qp_end(qp, WEIR_STATUS_PORT_DOWN, "%s; see 'rdma link'",
				     dev->dev.name);
}

static void
qp_fault(const struct ibv_async_event *event, enum weir_status status)
{
	struct verbs_qp *qp = event->element.qp->qp_context;

	verbs_qp_end(qp, status, "%s reports '%s'", qp->qp.dev->name,
		     ibv_event_type_str(event->event_type));
}

static void
async_take(struct verbs_dev *dev, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
		qp_fault(event, dev->is_iwarp ? WEIR_STATUS_BROKEN : WEIR_STATUS_FATAL);
		break;
	case IBV_EVENT_QP_REQ_ERR:
		/* siw says this of any READ that it fails to answer, as when the peer is gone. */
		qp_fault(event, dev->is_iwarp ? WEIR_STATUS_BROKEN : WEIR_STATUS_PROTOCOL);
		break;
	case IBV_EVENT_QP_ACCESS_ERR:
		qp_fault(event, WEIR_STATUS_REMOTE_ACCESS);
		break;
	case IBV_EVENT_CQ_ERR:
		device_lose(dev, "lost a completion queue to an overrun or a fault");
		break;
	case IBV_EVENT_PORT_ERR:
		if (event->element.port_num == dev->port)
			port_went_down(dev);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		device_lose(dev, "failed or was removed");
		break;
	default:
		break;
	}
}

void
verbs_async_drain(struct verbs_dev *dev)
{
	struct ibv_async_event event;

	while (ibv_get_async_event(dev->context, &event) == 0) {
		async_take(dev, &event);
		ibv_ack_async_event(&event);
	}
	if (errno != EAGAIN && errno != EINTR)
		device_lose(dev, "was removed");
}

static void
async_on_ready(struct hub_watch *watch)
{
	verbs_async_drain(container_of(watch, struct verbs_dev, async));
}

int
verbs_async_open(struct verbs_dev *dev)
{
	dev->async = (struct hub_watch){dev->context->async_fd, async_on_ready};
	fcntl(dev->async.fd, F_SETFL, O_NONBLOCK);
	if (hub_watch_set(&verbs_hub, &dev->async, EPOLL_CTL_ADD, EPOLLIN) < 0)
		return -rte_errno;
	LIST_INSERT_HEAD(&devices, dev, link);
	return 0;
}

void
verbs_async_close(struct verbs_dev *dev)
{
	LIST_REMOVE(dev, link);
	hub_watch_remove(&verbs_hub, &dev->async);
	hub_event_cancel(&verbs_hub, &dev->removal);
}
