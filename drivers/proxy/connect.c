/* SPDX-License-Identifier: BSD-3-Clause */

/* Connection management: the calls, and the daemon's events. */

#include <stdio.h>

#include <weir.h>

#include "common/inet.h"
#include "proxy.h"

/* Events */

static struct weir_dev_event *
qp_report(struct proxy_qp *qp, enum weir_dev_event_type type, const char *detail)
{
	struct hub_event *slot = type == WEIR_DEV_DISCONNECTED ? &qp->end : &qp->outcome;

	return hub_event_raise(&proxy_hub, slot, type, qp->qp.conf.context, detail);
}

void
proxy_dev_report_removed(struct proxy_dev *dev, const char *reason)
{
	if (!dev->removed)
		hub_event_raise(&proxy_hub, &dev->removal, WEIR_DEV_REMOVED, dev->dev.context,
				reason);
	dev->removed = true;
}

static void
qp_report_unreachable(struct proxy_qp *qp, int error, const char *detail)
{
	qp_report(qp, WEIR_DEV_UNREACHABLE, detail)->error = error;
}

static void
qp_report_end(struct proxy_qp *qp, enum weir_status status, const char *detail)
{
	__atomic_store_n(&qp->ended, true, __ATOMIC_RELAXED);
	if (!qp->told_of_end)
		qp_report(qp, WEIR_DEV_DISCONNECTED, detail)->status = status;
	qp->told_of_end = true;
}

static struct weir_private
event_private(const struct proxy_packet *packet)
{
	struct weir_private private = packet->event.private;

	private.length = RTE_MIN(private.length, WEIR_PRIVATE_MAX);
	return private;
}

static void
qp_take_event(struct proxy_qp *qp, const struct proxy_packet *packet)
{
	enum weir_dev_event_type type = packet->event.type;

	if (type == WEIR_DEV_ESTABLISHED)
		__atomic_store_n(&qp->established, true, __ATOMIC_RELEASE);
	if (type == WEIR_DEV_ESTABLISHED || type == WEIR_DEV_REJECTED)
		qp_report(qp, type, packet->text)->private = event_private(packet);
	else if (type == WEIR_DEV_UNREACHABLE)
		qp_report_unreachable(qp, packet->error, packet->text);
	else if (type == WEIR_DEV_DISCONNECTED)
		qp_report_end(qp, RTE_MIN(packet->event.status, WEIR_STATUS_COUNT - 1),
			      packet->text);
}

static void
listener_take_request(struct proxy_dev *dev, const struct proxy_packet *packet)
{
	const struct proxy_listener *listener;
	struct weir_request *request;
	struct weir_dev_event *event;

	LIST_FOREACH(listener, &dev->listeners, link)
		if (listener->handle == packet->object)
			break;
	request = listener == NULL ? NULL : calloc(1, sizeof(*request));
	/* The daemon rejects it when this client goes. */
	if (request == NULL)
		return;
	request->session = dev->session;
	request->listener = listener;
	request->handle = packet->event.request;
	proxy_session_hold(dev->session);
	LIST_INSERT_HEAD(&dev->session->requests, request, link);
	event = hub_event_raise(&proxy_hub, &request->arrival, WEIR_DEV_REQUEST,
				listener->listener.context, packet->text);
	event->request = request;
	event->private = event_private(packet);
}

static struct proxy_qp *
dev_find_qp(const struct proxy_dev *dev, uint32_t handle)
{
	const struct proxy_cq *cq;
	struct proxy_qp *qp = NULL;

	LIST_FOREACH(cq, &dev->cqs, link)
		qp = qp ?: proxy_cq_find_qp(cq, handle);
	return qp;
}

void
proxy_take_event(struct proxy_session *session, const struct proxy_packet *packet)
{
	struct proxy_dev *dev;
	struct proxy_qp *qp;

	LIST_FOREACH(dev, &session->devs, link)
		if (dev->handle == packet->device)
			break;
	if (dev == NULL)
		return;
	if (packet->event.type == WEIR_DEV_REMOVED)
		proxy_dev_report_removed(dev, packet->text);
	else if (packet->event.type == WEIR_DEV_REQUEST)
		listener_take_request(dev, packet);
	else if ((qp = dev_find_qp(dev, packet->object)) != NULL)
		qp_take_event(qp, packet);
}

/* Calls */

static const struct weir_private try_later;

/* A name may mean something else in the daemon's namespace, and would keep it waiting. */
static int
address_store(const struct proxy_dev *dev, const char *address, struct proxy_packet *packet)
{
	union inet_address found[INET_CHOICES_MAX];

	if (!(dev->terms.flags & PROXY_TERMS_INET)) {
		snprintf(packet->text, sizeof(packet->text), "%s", address);
		return 0;
	}
	if (weir_inet_resolve(address, found) < 0)
		return -rte_errno;
	weir_inet_format(&found[0], packet->text);
	return 0;
}

struct weir_dev_listener *
proxy_listen(struct weir_dev *base, const char *address, const struct weir_listen_param *param)
{
	struct proxy_dev *dev = proxy_dev_of(base);
	struct proxy_listener *listener = calloc(1, sizeof(*listener));
	struct proxy_packet packet = {.type = PROXY_LISTEN};

	if (listener == NULL)
		return weir_fail_no_memory();
	snprintf(packet.listen.group, sizeof(packet.listen.group), "%s", param->group ?: "");
	if (address_store(dev, address, &packet) < 0 ||
	    proxy_dev_call(dev, &packet, -1, NULL) < 0) {
		free(listener);
		return NULL;
	}
	listener->listener = (struct weir_dev_listener){.dev = base, .context = param->context};
	listener->handle = packet.object;
	LIST_INSERT_HEAD(&dev->listeners, listener, link);
	return &listener->listener;
}

static void
request_free(struct weir_request *request)
{
	hub_event_cancel(&proxy_hub, &request->arrival);
	LIST_REMOVE(request, link);
	proxy_session_put(request->session);
	free(request);
}

static void
handle_reject(struct proxy_session *session, uint32_t handle, const struct weir_private *private)
{
	struct proxy_packet packet = {.type = PROXY_REJECT};

	packet.conn.request = handle;
	packet.conn.private = *private;
	proxy_call(session, &packet, -1, NULL);
}

void
proxy_reject(struct weir_request *request, const struct weir_private *private)
{
	handle_reject(request->session, request->handle, private);
	request_free(request);
}

/* The listener's last requests come ahead of the reply. */
void
proxy_unlisten(struct weir_dev_listener *base)
{
	struct proxy_listener *listener = container_of(base, struct proxy_listener, listener);
	struct proxy_dev *dev = proxy_dev_of(base->dev);
	struct weir_request *next;

	proxy_dev_release(dev, PROXY_UNLISTEN, listener->handle);
	for (struct weir_request *request = LIST_FIRST(&dev->session->requests); request != NULL;
	     request = next) {
		next = LIST_NEXT(request, link);
		if (request->arrival.queued && request->listener == listener)
			proxy_reject(request, &try_later);
	}
	LIST_REMOVE(listener, link);
	free(listener);
}

/* A connect and an accept each end in an event of their own kind. */
static void
qp_report_failure(struct proxy_qp *qp, enum proxy_packet_type call, int error, const char *detail)
{
	if (call == PROXY_CONNECT) {
		qp_report_unreachable(qp, error, detail);
		return;
	}
	qp_report_end(qp, WEIR_STATUS_FATAL, detail);
	proxy_disconnect(&qp->qp);
}

static void
qp_call(struct proxy_qp *qp, struct proxy_packet *packet)
{
	enum proxy_packet_type call = packet->type;
	int result = proxy_dev_call(proxy_dev_of(qp->qp.dev), packet, -1, NULL);

	if (result < 0)
		qp_report_failure(qp, call, result, weir_last_error());
}

/* The peer may send at once, so the call waits until every receive is in the ring. */
static void
qp_join(struct proxy_qp *qp, struct proxy_packet *packet, const struct weir_conn_param *param)
{
	packet->object = qp->handle;
	packet->conn.give_up_ms = param->give_up_ms;
	packet->conn.rnr_retry = param->rnr_retry;
	packet->conn.read_depth = param->read_depth;
	packet->conn.private = param->private;
	qp->read_depth = param->read_depth;
	qp->deferred = *packet;
	proxy_qp_attend(qp);
}

void
proxy_connect(struct weir_qp *base, const char *address, const struct weir_conn_param *param)
{
	struct proxy_packet packet = {.type = PROXY_CONNECT};
	int result = address_store(proxy_dev_of(base->dev), address, &packet);

	if (result < 0)
		qp_report_unreachable(proxy_qp_of(base), result, weir_last_error());
	else
		qp_join(proxy_qp_of(base), &packet, param);
}

void
proxy_accept(struct weir_qp *base, struct weir_request *request,
	     const struct weir_conn_param *param)
{
	struct proxy_packet packet = {.type = PROXY_ACCEPT};

	if (request->session != proxy_dev_of(base->dev)->session) {
		proxy_reject(request, &try_later);
		qp_report_failure(proxy_qp_of(base), PROXY_ACCEPT, -EXDEV,
				  "the request came through another weir-proxyd");
		return;
	}
	packet.conn.request = request->handle;
	request_free(request);
	qp_join(proxy_qp_of(base), &packet, param);
}

void
proxy_qp_drop_deferred(struct proxy_qp *qp)
{
	if (qp->deferred.type == PROXY_ACCEPT)
		handle_reject(proxy_dev_of(qp->qp.dev)->session, qp->deferred.conn.request,
			      &try_later);
	qp->deferred.type = 0;
}

void
proxy_disconnect(struct weir_qp *base)
{
	struct proxy_qp *qp = proxy_qp_of(base);

	__atomic_store_n(&qp->ended, true, __ATOMIC_RELAXED);
	proxy_qp_drop_deferred(qp);
	proxy_dev_release(proxy_dev_of(base->dev), PROXY_DISCONNECT, qp->handle);
}

void
proxy_qp_attend(struct proxy_qp *qp)
{
	const char *refusal = proxy_dev_of(qp->qp.dev)->refusal;
	bool starved = __atomic_load_n(&qp->starved, __ATOMIC_RELAXED);
	struct proxy_packet packet;

	if (starved && !qp->ended && (qp->joined || qp->deferred.type != 0)) {
		qp_report_failure(qp, qp->deferred.type, -ENOMEM, refusal);
		proxy_disconnect(&qp->qp);
	} else if (qp->deferred.type != 0 && !proxy_qp_is_backlogged(qp)) {
		packet = qp->deferred;
		qp->deferred.type = 0;
		qp->joined = true;
		qp_call(qp, &packet);
	}
}
