/* SPDX-License-Identifier: BSD-3-Clause */

/* The connecting end of a handshake. Each step returns 0, or why the peer is unreachable. */

#include <string.h>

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
	struct rdma_conn_param param = verbs_qp_conn_param(qp);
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
		verbs_qp_unreachable(qp, result);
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
	verbs_qp_established(qp, event);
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
		verbs_qp_report(qp, WEIR_DEV_REJECTED, "")->private = verbs_cm_private(event);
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
		verbs_qp_established(qp, event);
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

void
verbs_connector_take_event(struct verbs_qp *qp, const struct verbs_cm_event *event)
{
	int error = connector_step(qp, event);

	if (error < 0)
		verbs_qp_unreachable(qp, error);
}

void
verbs_connect(struct weir_qp *base, const char *address, const struct weir_conn_param *param)
{
	struct verbs_qp *qp = verbs_qp_of(base);
	int error;

	if (qp->state == VERBS_DOWN) {
		verbs_qp_unreachable(qp, weir_fail(EIO, "the queue pair has failed"));
		return;
	}
	verbs_qp_begin(qp, VERBS_CONNECTING, param);
	error = connector_start(qp, address);
	if (error < 0)
		verbs_qp_unreachable(qp, error);
}
