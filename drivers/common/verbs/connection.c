/* SPDX-License-Identifier: BSD-3-Clause */

/* A QP's connection: what both ends do to make one, and every way in which it ends. */

#include <stdarg.h>
#include <stdio.h>

#include <weir.h>

#include "verbs.h"

struct weir_dev_event *
verbs_qp_report(struct verbs_qp *qp, enum weir_dev_event_type type, const char *detail)
{
	struct hub_event *slot = type == WEIR_DEV_DISCONNECTED ? &qp->ending : &qp->outcome;

	return hub_event_raise(&verbs_hub, slot, type, qp->qp.conf.context, detail);
}

void
verbs_qp_unreachable(struct verbs_qp *qp, int error)
{
	verbs_qp_report(qp, WEIR_DEV_UNREACHABLE, weir_last_error())->error = error;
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
	char detail[WEIR_DETAIL_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	verbs_qp_halt(qp);
	if (state == VERBS_CONNECTING)
		verbs_qp_unreachable(qp, weir_fail(status == WEIR_STATUS_PORT_DOWN ? ENETDOWN : EIO,
						   "%s: %s", weir_status_text(status), detail));
	else if (state == VERBS_ACCEPTING || state == VERBS_UP)
		verbs_qp_report(qp, WEIR_DEV_DISCONNECTED, detail)->status = status;
}

void
verbs_qp_established(struct verbs_qp *qp, const struct verbs_cm_event *event)
{
	qp->state = VERBS_UP;
	qp->was_up = true;
	__atomic_store_n(&qp->may_send, true, __ATOMIC_RELEASE);
	verbs_qp_report(qp, WEIR_DEV_ESTABLISHED, "")->private = verbs_cm_private(event);
}

/* An iWARP handshake may itself end with a READ. */
struct rdma_conn_param
verbs_qp_conn_param(const struct verbs_qp *qp)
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
		verbs_connector_take_event(qp, event);
		return;
	}
	switch (event->type) {
	case RDMA_CM_EVENT_ESTABLISHED:
		if (qp->state == VERBS_ACCEPTING)
			verbs_qp_established(qp, event);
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

void
verbs_qp_begin(struct verbs_qp *qp, enum verbs_state state, const struct weir_conn_param *param)
{
	qp->state = state;
	qp->param = *param;
	qp->endpoint.on_event = qp_on_event;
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
