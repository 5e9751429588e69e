/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection's place on its poller: its memory, its share of the resources, and its jobs. */

#include "conn/conn.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static void
conn_on_dev_removed(struct weir_handle *handle, const struct weir_port *port)
{
	struct weir_conn *conn = container_of(handle, struct weir_conn, handle);

	if (handle->port == port && conn->state != CONN_REQUESTED)
		conn_fail(conn, ENODEV, "%s", port->removal_reason);
}

static void
conn_on_release(struct weir_handle *handle)
{
	conn_release(container_of(handle, struct weir_conn, handle));
}

static const struct weir_handle_ops conn_handle_ops = {conn_on_dev_removed, conn_on_release};

struct weir_conn *
conn_alloc(const struct conn_ops *ops, const struct weir_conf *conf, const char *uri,
	   const struct weir_dev_event *request)
{
	void *handle = aligned_alloc(RTE_CACHE_LINE_SIZE, ops->size);
	struct weir_conn *conn;

	if (handle == NULL)
		return weir_fail_no_memory();
	memset(handle, 0, ops->size);
	conn = RTE_PTR_ADD(handle, ops->offset);
	conn->ops = ops;
	conn->conf = *conf;
	conn->source = (struct weir_source){
		.kind = ops->kind, .handle = handle, .context = &conn->context};
	conn->handle.ops = &conn_handle_ops;
	conn->watcher.on_event = conn_on_dev_event;
	conn->is_connector = request == NULL;
	snprintf(conn->uri, sizeof(conn->uri), "%s", uri);
	if (request == NULL) {
		snprintf(conn->peer, sizeof(conn->peer), "%s", uri);
	} else {
		conn->request = request->request;
		conn->peer_private = request->private;
		weir_text_copy(conn->peer, sizeof(conn->peer), request->detail,
			       sizeof(request->detail));
	}
	conn_meter_init(conn);
	ops->init(conn);
	return conn;
}

void
conn_bind(struct weir_conn *conn, struct weir_port *port)
{
	conn->poller = port->poller;
	conn->handle.port = port;
	conn->stage->poller = port->poller;
	conn->tx_stage->poller = conn->ops->splits ? port->poller->tx_poller : port->poller;
}

/* In a flush every request completes, signalled or not. */
static uint32_t
conn_cq_entries(const struct weir_conn *conn)
{
	return conn->queues.send_depth + conn->queues.recv_depth;
}

static int
conn_find_room(struct weir_conn *conn)
{
	const struct weir_poller *poller = conn->poller;
	const struct weir_port *port = conn->handle.port;
	uint32_t cq_depth = RTE_MIN(port->recv_cq->depth, port->send_cq->depth);
	struct weir_qp_conf wanted = {
		.send_cq = conn->ops->splits ? port->send_cq : port->recv_cq,
		.recv_cq = port->recv_cq,
		.send_depth = conn->conf.send_queue,
		.max_inline = conn->conf.inline_max,
		.context = &conn->watcher,
	};

	if (poller->channels == poller->conf.max_channels)
		return weir_fail(ENOBUFS, "max_channels=%u is reached", poller->channels);
	if (conn->ops->admit(conn, &wanted) < 0)
		return -rte_errno;
	conn->queues = weir_qp_conf_grant(port->dev, &wanted);
	if (conn_cq_entries(conn) <= cq_depth - port->cq_promised)
		return 0;
	conn->ops->dismiss(conn);
	return weir_fail(ENOBUFS,
			 "the completion queue is full (%u entries); "
			 "raise max_channels, or give this %s shorter queues",
			 cq_depth, conn->ops->noun);
}

int
conn_admit(struct weir_conn *conn)
{
	if (conn_find_room(conn) < 0) {
		weir_count(conn->poller->counters.channels_refused, 1);
		return -ENOBUFS;
	}
	weir_count(conn->poller->channels, 1);
	conn->handle.port->cq_promised += conn_cq_entries(conn);
	weir_stage_attach(conn->stage);
	return 0;
}

void
conn_dismiss(struct weir_conn *conn)
{
	if (conn->stage->tag != 0) {
		weir_count(conn->poller->channels, -1);
		conn->handle.port->cq_promised -= conn_cq_entries(conn);
		conn->ops->dismiss(conn);
	}
	weir_stage_detach(conn->stage);
}

void
conn_job_submit(struct weir_conn *conn, void (*job)(struct weir_mail *mail))
{
	RTE_ASSERT(!conn->job_out);
	conn->job_out = true;
	weir_control_submit(conn->handle.port->driver, &conn->job, job);
}

void
conn_job_return(struct weir_conn *conn, void (*done)(struct weir_mail *mail))
{
	weir_poller_post(conn->poller, &conn->job, done);
}

struct weir_conn *
conn_job_done(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);

	conn->job_out = false;
	weir_stage_schedule(conn->stage);
	return conn;
}

void
conn_job_resume(struct weir_mail *mail)
{
	conn_job_done(mail);
}
