/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Connection management, after rdma_cm on InfiniBand: a disconnect only tells the
 * peer, whose QP does not flush until it answers with one of its own.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_debug.h>

#include "base/error.h"
#include "model.h"

struct weir_request {
	struct sim_event event;
	struct sim_listener *listener; /* Until the event is handed out. */
	struct sim_qp *connector;      /* NULL once it has given up. */
};

/* The caller fills in the rest of the event. */
static struct weir_dev_event *
tell(struct sim_qp *qp, struct sim_event *event, enum weir_dev_event_type type, bool at_once)
{
	struct sim_dev *dev = sim_dev(qp->base.dev);
	uint64_t due = sim.now + (at_once ? 0 : sim_draw_delay(dev));

	RTE_VERIFY(!event->queued);
	event->body = (struct weir_dev_event){.type = type, .context = qp->base.conf.context};
	sim_event_raise(event, dev, RTE_MAX(due, qp->outcome.due));
	return &event->body;
}

static void
tell_unreachable(struct sim_qp *qp, int error, const char *detail)
{
	struct weir_dev_event *event = tell(qp, &qp->outcome, WEIR_DEV_UNREACHABLE, false);

	event->error = -error;
	snprintf(event->detail, sizeof(event->detail), "%s", detail);
}

void
sim_cm_end(struct sim_qp *qp, enum weir_status status, const char *detail)
{
	struct weir_dev_event *event;

	if (!qp->paired || qp->ended)
		return;
	qp->ended = true;
	event = tell(qp, &qp->ending, WEIR_DEV_DISCONNECTED,
		     qp->quirks & WEIR_SIM_HURRY_DISCONNECT);
	event->status = status;
	snprintf(event->detail, sizeof(event->detail), "%s", detail);
}

void
sim_cm_handed_out(struct sim_event *event)
{
	if (event->body.type == WEIR_DEV_ESTABLISHED)
		event->qp->established = true;
	else if (event->body.type == WEIR_DEV_REQUEST)
		event->body.request->listener = NULL;
}

static struct sim_listener *
find_listener(const char *name)
{
	struct sim_listener *listener;

	LIST_FOREACH(listener, &sim.listeners, link)
		if (strcmp(listener->name, name) == 0 && !sim_dev(listener->base.dev)->removed)
			break;
	return listener;
}

struct weir_dev_listener *
sim_listen(struct weir_dev *dev, const char *address, const struct weir_listen_param *param)
{
	struct sim_listener *listener;
	SIM_LOCK_SCOPE();

	if (!sim_check_present(dev))
		return NULL;
	if (find_listener(address) != NULL) {
		weir_fail(EADDRINUSE, "sim://%s is in use; choose another name", address);
		return NULL;
	}
	listener = calloc(1, sizeof(*listener));
	if (listener == NULL)
		return weir_fail_no_memory();
	listener->base = (struct weir_dev_listener){.dev = dev, .context = param->context};
	snprintf(listener->name, sizeof(listener->name), "%s", address);
	LIST_INSERT_HEAD(&sim.listeners, listener, link);
	sim_dev(dev)->children++;
	sim.stats.listeners++;
	return &listener->base;
}

/* Returns the connector, if it still waits. */
static struct sim_qp *
request_finish(struct weir_request *request)
{
	struct sim_qp *connector = request->connector;

	if (connector != NULL)
		connector->request = NULL;
	sim_event_cancel(&request->event);
	sim.stats.requests--;
	free(request);
	return connector;
}

static struct weir_request *
first_unseen_request(const struct sim_listener *listener)
{
	const struct sim_event *event;

	TAILQ_FOREACH(event, &sim.events, link)
		if (event->body.type == WEIR_DEV_REQUEST &&
		    event->body.request->listener == listener)
			return event->body.request;
	return NULL;
}

void
sim_unlisten(struct weir_dev_listener *base)
{
	struct sim_listener *listener = (struct sim_listener *)base;
	struct weir_request *request;
	SIM_LOCK_SCOPE();

	while ((request = first_unseen_request(listener)) != NULL) {
		struct sim_qp *connector = request_finish(request);

		if (connector != NULL)
			tell_unreachable(connector, ECONNREFUSED, "the listener closed");
	}
	LIST_REMOVE(listener, link);
	sim_dev(base->dev)->children--;
	sim.stats.listeners--;
	free(listener);
}

static void
request_start(struct sim_qp *qp, struct sim_listener *listener)
{
	struct weir_request *request = calloc(1, sizeof(*request));

	if (request == NULL) {
		tell_unreachable(qp, ENOMEM, "out of memory");
		return;
	}
	qp->request = request;
	request->connector = qp;
	request->listener = listener;
	request->event.body = (struct weir_dev_event){
		.type = WEIR_DEV_REQUEST,
		.context = listener->base.context,
		.request = request,
		.private = qp->param.private,
	};
	snprintf(request->event.body.detail, WEIR_DETAIL_MAX, "sim://connector-%u",
		 ++sim.last_request);
	sim_event_raise(&request->event, sim_dev(listener->base.dev),
			sim.now + sim_draw_delay(sim_dev(qp->base.dev)));
	sim.stats.requests++;
}

static void
take_param(struct sim_qp *qp, const struct weir_conn_param *param)
{
	RTE_VERIFY(!qp->paired && qp->request == NULL && param->private.length <= WEIR_PRIVATE_MAX);
	qp->param = *param;
}

void
sim_connect(struct weir_qp *base, const char *address, const struct weir_conn_param *param)
{
	struct sim_qp *qp = sim_qp(base);
	struct sim_listener *listener;
	SIM_LOCK_SCOPE();

	take_param(qp, param);
	listener = find_listener(address);
	if (qp->failed)
		tell_unreachable(qp, EIO, "the QP has failed");
	else if (listener == NULL)
		tell_unreachable(qp, ECONNREFUSED, "nobody listens there");
	else
		request_start(qp, listener);
}

void
sim_accept(struct weir_qp *base, struct weir_request *request, const struct weir_conn_param *param)
{
	struct sim_qp *qp = sim_qp(base);
	struct sim_qp *connector;
	SIM_LOCK_SCOPE();

	take_param(qp, param);
	qp->paired = true;
	connector = request_finish(request);
	if (connector == NULL) {
		sim_cm_end(qp, WEIR_STATUS_PEER_LOST, "the peer gave up before it was accepted");
	} else if (qp->failed) {
		sim_cm_end(qp, WEIR_STATUS_FATAL, "the QP has failed");
		tell_unreachable(connector, ECONNRESET, "the listener's device failed");
	} else {
		qp->peer = connector;
		connector->peer = qp;
		connector->paired = true;
		tell(connector, &connector->outcome, WEIR_DEV_ESTABLISHED, false)->private =
			param->private;
		tell(qp, &qp->outcome, WEIR_DEV_ESTABLISHED, false);
	}
}

void
sim_reject(struct weir_request *request, const struct weir_private *private)
{
	struct sim_qp *connector;
	SIM_LOCK_SCOPE();

	connector = request_finish(request);
	if (connector == NULL)
		return;
	if (private->length == 0)
		tell_unreachable(connector, ECONNREFUSED, "the listener is busy");
	else
		tell(connector, &connector->outcome, WEIR_DEV_REJECTED, false)->private = *private;
}

void
sim_cm_leave(struct sim_qp *qp)
{
	struct sim_qp *peer = qp->peer;

	qp->ended = true;
	if (qp->request != NULL)
		qp->request->connector = NULL;
	qp->request = NULL;
	if (peer == NULL)
		return;
	qp->peer = peer->peer = NULL;
	if (!sim_is_silent(qp) && !sim_is_silent(peer) &&
	    !(peer->quirks & WEIR_SIM_DROP_DISCONNECT))
		sim_cm_end(peer, WEIR_STATUS_OK, "");
}

void
sim_disconnect(struct weir_qp *qp)
{
	SIM_LOCK_SCOPE();

	sim_cm_leave(sim_qp(qp));
	sim_qp_fail(sim_qp(qp));
}
