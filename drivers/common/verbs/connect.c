/* SPDX-License-Identifier: BSD-3-Clause */

/* A QP's connection: connecting, accepting, and every way in which either ends. */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <weir.h>

#include "verbs.h"

#define RESOLVE_MS 4000
#define PORT_CLASHES_MAX 64

/* Reasons in InfiniBand's REJ message. */
enum {
	REJECT_NO_SERVICE = 8,
	REJECT_BAD_GID = 12,
	REJECT_BAD_MTU = 26,
	REJECT_BY_CONSUMER = 28,
};

static struct weir_dev_event *
qp_report(struct verbs_qp *qp, struct hub_event *slot, enum weir_dev_event_type type)
{
	slot->event = (struct weir_dev_event){.type = type, .context = qp->qp.conf.context};
	hub_event_queue(&verbs_hub, slot);
	return &slot->event;
}

/* The cause is this thread's last error. */
static void
qp_unreachable(struct verbs_qp *qp, int error)
{
	struct weir_dev_event *event = qp_report(qp, &qp->outcome, WEIR_DEV_UNREACHABLE);

	event->error = error;
	snprintf(event->detail, sizeof(event->detail), "%s", weir_last_error());
	if (!qp->awaits_answer) {
		verbs_endpoint_close(&qp->endpoint);
		verbs_knock_stop(&qp->knock);
	}
	if (qp->state != VERBS_DOWN)
		qp->state = VERBS_IDLE;
}

void
verbs_qp_end(struct verbs_qp *qp, enum weir_status status, const char *format, ...)
{
	enum verbs_state state = qp->state;
	struct weir_dev_event *event;
	char detail[WEIR_DETAIL_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	verbs_qp_halt(qp);
	if (state == VERBS_CONNECTING) {
		qp_unreachable(qp, weir_fail(status == WEIR_STATUS_PORT_DOWN ? ENETDOWN : EIO,
					     "%s: %s", weir_status_text(status), detail));
	} else if (state == VERBS_ACCEPTING || state == VERBS_UP) {
		event = qp_report(qp, &qp->ending, WEIR_DEV_DISCONNECTED);
		event->status = status;
		memcpy(event->detail, detail, sizeof(detail));
	}
}

static void
qp_established(struct verbs_qp *qp, const struct verbs_cm_event *event)
{
	qp->state = VERBS_UP;
	qp->was_up = true;
	__atomic_store_n(&qp->may_send, true, __ATOMIC_RELEASE);
	qp_report(qp, &qp->outcome, WEIR_DEV_ESTABLISHED)->private = verbs_cm_private(event);
}

/* An iWARP handshake may itself end with a READ. */
static struct rdma_conn_param
conn_param_of(const struct verbs_qp *qp)
{
	const struct verbs_dev *dev = verbs_dev_of(qp->qp.dev);
	uint8_t depth =
		RTE_MIN(RTE_MAX(qp->param.read_depth, (uint8_t)dev->is_iwarp), dev->max_read_depth);

	return (struct rdma_conn_param){
		.private_data = qp->param.private.data,
		.private_data_len = qp->param.private.length,
		.responder_resources = depth,
		.initiator_depth = depth,
		.flow_control = 1,
		.retry_count = dev->conf.retry_count,
		.rnr_retry_count = qp->param.rnr_retry,
		.qp_num = qp->ibv->qp_num,
	};
}

/* The connector's steps. Each returns 0, or why the peer is unreachable. */

static int
fail_no_answer(const char *what, int error)
{
	return weir_fail(EHOSTUNREACH,
			 "%s failed (%s); check that the host is up and that 'ping' reaches it",
			 what, strerror(error));
}

static int
fail_request(int error)
{
	if (error == ECONNREFUSED)
		return weir_fail(ECONNREFUSED, "nobody listens there");
	return fail_no_answer("the request", error);
}

static int
connector_resolve(struct verbs_qp *qp, union inet_address source, union inet_address peer)
{
	verbs_endpoint_close(&qp->endpoint);
	if (verbs_endpoint_open(&qp->endpoint, verbs_dev_of(qp->qp.dev)->conf.traffic_class) < 0)
		return -rte_errno;
	inet_set_port(&source, 0);
	if (rdma_resolve_addr(qp->endpoint.id, &source.any, &peer.any, RESOLVE_MS) != 0)
		return fail_no_answer("address resolution", errno);
	return 0;
}

static int
connector_start(struct verbs_qp *qp, const char *address)
{
	union inet_address source;
	union inet_address peer;

	qp->port_clashes = 0;
	if (verbs_find_path(verbs_dev_of(qp->qp.dev), address, &source, &peer) < 0)
		return -rte_errno;
	return connector_resolve(qp, source, peer);
}

static int
connector_request(struct verbs_qp *qp)
{
	struct rdma_conn_param param = conn_param_of(qp);
	enum ibv_mtu mtu = IBV_MTU_4096;

	if (verbs_dev_of(qp->qp.dev)->is_iwarp && verbs_qp_make_ready(qp, &mtu) < 0)
		return -rte_errno;
	if (rdma_connect(qp->endpoint.id, &param) == 0) {
		qp->awaits_answer = verbs_dev_of(qp->qp.dev)->is_iwarp;
		return 0;
	}
	/* rdma_cm picks siw's source port without regard to the host's TCP sockets. */
	if ((errno == EADDRINUSE || errno == EADDRNOTAVAIL) &&
	    qp->port_clashes++ < PORT_CLASHES_MAX)
		return connector_resolve(
			qp, *(union inet_address *)rdma_get_local_addr(qp->endpoint.id),
			*(union inet_address *)rdma_get_peer_addr(qp->endpoint.id));
	return fail_request(errno);
}

static void
connector_on_knock(struct verbs_knock *knock, int error)
{
	struct verbs_qp *qp = container_of(knock, struct verbs_qp, knock);
	int result = error != 0 ? fail_request(error) : connector_request(qp);

	if (result < 0)
		qp_unreachable(qp, result);
}

static int
connector_take_route(struct verbs_qp *qp)
{
	int error;

	if (!verbs_dev_of(qp->qp.dev)->connect_blocks || qp->port_clashes > 0)
		return connector_request(qp);
	error = verbs_knock_start(&qp->knock, qp->endpoint.id, connector_on_knock);
	return error != 0 ? fail_request(error) : 0;
}

static int
connector_take_reply(struct verbs_qp *qp, const struct verbs_cm_event *event)
{
	enum ibv_mtu mtu = verbs_cm_reply_mtu(event);

	if (verbs_qp_make_ready(qp, &mtu) < 0)
		return -rte_errno;
	if (rdma_establish(qp->endpoint.id) != 0)
		return weir_fail(EIO, "cannot finish the handshake: %s", strerror(errno));
	qp_established(qp, event);
	return 0;
}

static bool
is_blank(const struct verbs_cm_event *event)
{
	for (unsigned int i = 0; i < event->length; i++)
		if (event->data[i] != 0)
			return false;
	return true;
}

/* The kernel turns away a closing listener's requests as a consumer would, but blankly. */
static int
connector_take_rejection(struct verbs_qp *qp, const struct verbs_cm_event *event)
{
	bool is_iwarp = verbs_dev_of(qp->qp.dev)->is_iwarp;

	if ((is_iwarp || event->status == REJECT_BY_CONSUMER) && !is_blank(event)) {
		qp_report(qp, &qp->outcome, WEIR_DEV_REJECTED)->private = verbs_cm_private(event);
		verbs_endpoint_close(&qp->endpoint);
		qp->state = VERBS_IDLE;
		return 0;
	}
	switch (event->status) {
	case REJECT_NO_SERVICE:
	case REJECT_BY_CONSUMER:
	case -ECONNREFUSED:
		return weir_fail(ECONNREFUSED, "nobody listens there");
	case REJECT_BAD_GID:
		return weir_fail(EPROTONOSUPPORT,
				 "the peer has no such GID; give both ends the same RoCE version");
	case REJECT_BAD_MTU:
		return weir_fail(EPROTONOSUPPORT, "the peer refuses our MTU; make both the same");
	default:
		break;
	}
	if (is_iwarp)
		return weir_fail(ECONNABORTED,
				 "the peer hung up: it stopped listening, or is no iWARP listener");
	return weir_fail(EIO, "the peer's device refused, with reason %d", event->status);
}

static int
connector_step(struct verbs_qp *qp, const struct verbs_cm_event *event)
{
	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(event->id, RESOLVE_MS) == 0
			       ? 0
			       : fail_no_answer("route resolution", errno);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return connector_take_route(qp);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return connector_take_reply(qp, event);
	case RDMA_CM_EVENT_ESTABLISHED:
		qp_established(qp, event);
		return 0;
	case RDMA_CM_EVENT_REJECTED:
		return connector_take_rejection(qp, event);
	case RDMA_CM_EVENT_ADDR_ERROR:
		return fail_no_answer("address resolution", -event->status);
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return fail_no_answer("route resolution", -event->status);
	case RDMA_CM_EVENT_UNREACHABLE:
		return weir_fail(EHOSTUNREACH, "it does not answer; %s",
				 qp->qp.dev->driver->if_silent);
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DISCONNECTED:
		return weir_fail(EPROTO, "the handshake failed (%s); %s", strerror(-event->status),
				 qp->qp.dev->driver->if_silent);
	default:
		return 0;
	}
}

static void
qp_on_late_answer(struct verbs_qp *qp)
{
	if (qp->destroyed)
		verbs_qp_bury(qp);
	else
		verbs_endpoint_close(&qp->endpoint);
}

static void
qp_on_event(struct verbs_endpoint *endpoint, const struct verbs_cm_event *event)
{
	struct verbs_qp *qp = container_of(endpoint, struct verbs_qp, endpoint);

	if (qp->awaits_answer && event->type != RDMA_CM_EVENT_ADDR_CHANGE) {
		qp->awaits_answer = false;
		verbs_knock_stop(&qp->knock);
		if (qp->state == VERBS_DOWN) {
			qp_on_late_answer(qp);
			return;
		}
	}
	if (qp->state == VERBS_CONNECTING) {
		int error = connector_step(qp, event);

		if (error < 0)
			qp_unreachable(qp, error);
		return;
	}
	switch (event->type) {
	case RDMA_CM_EVENT_ESTABLISHED:
		if (qp->state == VERBS_ACCEPTING)
			qp_established(qp, event);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_REJECTED:
		verbs_async_drain(verbs_dev_of(qp->qp.dev)); /* It may hold the cause. */
		verbs_qp_end(qp, WEIR_STATUS_OK, "%s", "");
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		verbs_qp_end(qp, WEIR_STATUS_PEER_LOST, "it did not finish the handshake");
		break;
	default:
		break;
	}
}

static void
qp_begin(struct verbs_qp *qp, enum verbs_state state, const struct weir_conn_param *param)
{
	qp->state = state;
	qp->param = *param;
	qp->endpoint.on_event = qp_on_event;
}

void
verbs_connect(struct weir_qp *base, const char *address, const struct weir_conn_param *param)
{
	struct verbs_qp *qp = verbs_qp_of(base);
	int error;

	if (qp->state == VERBS_DOWN) {
		qp_unreachable(qp, weir_fail(EIO, "the queue pair has failed"));
		return;
	}
	qp_begin(qp, VERBS_CONNECTING, param);
	error = connector_start(qp, address);
	if (error < 0)
		qp_unreachable(qp, error);
}

static int
acceptor_reply(struct verbs_qp *qp)
{
	struct rdma_conn_param param = conn_param_of(qp);
	struct rdma_cm_id *id = qp->endpoint.id;
	enum ibv_mtu mtu = IBV_MTU_4096;
	uint8_t reply[MTU_AT + 1] = {0};
	char name[WEIR_DEV_NAME_SIZE];

	verbs_name_port(name, id->verbs, id->port_num);
	if (strcmp(name, qp->qp.dev->name) != 0)
		return weir_fail(EXDEV, "the request came to %s, not to %s", name,
				 qp->qp.dev->name);
	if (verbs_qp_make_ready(qp, &mtu) < 0)
		return -rte_errno;
	if (!verbs_dev_of(qp->qp.dev)->is_iwarp) {
		memcpy(reply, param.private_data, param.private_data_len);
		memcpy(reply + WEIR_PRIVATE_MAX, MTU_TAG, sizeof(MTU_TAG));
		reply[MTU_AT] = mtu;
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
		qp_report(qp, &qp->ending, WEIR_DEV_DISCONNECTED)->status = WEIR_STATUS_FATAL;
		return;
	}
	qp_begin(qp, VERBS_ACCEPTING, param);
	if (!verbs_request_take(request, &qp->endpoint))
		verbs_qp_end(qp, WEIR_STATUS_OK, "it had given up");
	else if (acceptor_reply(qp) < 0)
		verbs_qp_end(qp, is_withdrawn(qp) ? WEIR_STATUS_OK : WEIR_STATUS_FATAL, "%s",
			     weir_last_error());
}

/* Where there is nothing yet to disconnect, destroying the ID tells the peer. */
void
verbs_disconnect(struct weir_qp *base)
{
	struct verbs_qp *qp = verbs_qp_of(base);

	/* The caller may have seen a flush whose cause is still unread. */
	if (qp->state == VERBS_UP)
		verbs_async_drain(verbs_dev_of(base->dev));
	verbs_qp_halt(qp);
	if (qp->endpoint.id == NULL || qp->awaits_answer)
		return;
	rdma_disconnect(qp->endpoint.id);
	verbs_endpoint_close(&qp->endpoint);
}
