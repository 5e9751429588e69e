/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Ending a QP. It takes no more commands, drains if some were eager, and is disconnected. A last
 * request then flushes, which tells the client how far its commands came.
 */

#include "base/clock.h"
#include "proxyd/proxyd.h"

#define DRAIN_MS 1000

static LIST_HEAD(, qp) draining = LIST_HEAD_INITIALIZER(draining);

static void
close_at_once(void *argument)
{
	struct qp *qp = argument;

	qp->closed = true;
}

static void
close_after_last_command(void *argument)
{
	struct qp *qp = argument;

	relay_catch_up(qp->object.device);
	qp->closed = true;
	if (qp->unsignalled > 0)
		relay_post_probe(qp);
}

static void
flush(void *qp)
{
	relay_post_marker(qp);
}

static bool
qp_has_drained(const struct qp *qp)
{
	return weir_count_read(qp->retired) == weir_count_read(qp->commands) ||
	       weir_count_read(qp->fault) != WEIR_STATUS_OK;
}

void
qp_stop_draining(struct qp *qp)
{
	if (qp->state == QP_DRAINING)
		LIST_REMOVE(qp, in_draining);
	qp->state = QP_ENDED;
}

static void
qp_disconnect(struct qp *qp)
{
	qp_stop_draining(qp);
	server.driver->disconnect(qp->qp);
	device_run(qp->object.device, flush, qp);
}

void
qp_end(struct qp *qp, bool drain)
{
	if (qp->state == QP_DRAINING && !drain)
		qp->drain_until = 0;
	if (qp->state >= QP_DRAINING)
		return;
	drain &= server.conf.eager_completion;
	device_run(qp->object.device, drain ? close_after_last_command : close_at_once, qp);
	if (!drain || qp_has_drained(qp)) {
		qp_disconnect(qp);
		return;
	}
	qp->state = QP_DRAINING;
	qp->drain_until = weir_clock_read() + DRAIN_MS * weir_clock_per_ms();
	LIST_INSERT_HEAD(&draining, qp, in_draining);
}

bool
qps_finish_draining(void)
{
	struct qp *next;

	for (struct qp *qp = LIST_FIRST(&draining); qp != NULL; qp = next) {
		struct client *client = qp->object.device->client;

		next = LIST_NEXT(qp, in_draining);
		if (!qp_has_drained(qp) && weir_clock_read() < qp->drain_until)
			continue;
		qp_disconnect(qp);
		if (qp->doomed) {
			qp_destroy(qp);
			call_reply_late(client);
		}
	}
	return !LIST_EMPTY(&draining);
}
