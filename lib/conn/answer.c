/* SPDX-License-Identifier: BSD-3-Clause */

/* Accepting a request onto a poller, or rejecting it. */

#include "conn/conn.h"

/* Runs on the poller that the connection was accepted onto. */
static void
conn_on_accepted(struct weir_mail *mail)
{
	struct weir_conn *conn = conn_job_done(mail);

	LIST_INSERT_HEAD(&conn->poller->handles, &conn->handle, link);
	if (conn->state != CONN_CONNECTING)
		return;
	if (conn_admit(conn) < 0)
		conn_fail(conn, ENOBUFS, "%s", weir_last_error());
	else
		conn_start(conn);
}

void
conn_accept_onto(struct weir_conn *conn, struct weir_port *port)
{
	LIST_REMOVE(&conn->handle, link);
	conn_bind(conn, port);
	conn->state = CONN_CONNECTING;
	conn->job_out = true;
	conn_job_return(conn, conn_on_accepted);
}

static int
conn_check_request(const struct weir_conn *conn)
{
	if (conn->state != CONN_REQUESTED)
		return weir_fail(EINVAL, "that %s is not an unanswered request", conn->ops->noun);
	return weir_check_unforked();
}

static struct weir_port *
port_like(struct weir_poller *poller, const struct weir_port *model)
{
	struct weir_port *port = weir_port_find(poller, model->driver, model->dev->name);

	if (port != NULL)
		return port;
	weir_control_lock();
	port = weir_port_for_device(poller, model->driver, model->dev->name);
	weir_control_unlock();
	return port;
}

int
conn_accept(struct weir_conn *conn, struct weir_poller *poller, const char *options, void *context)
{
	struct weir_conf conf = conn->conf;
	struct weir_port *port;

	if (conn_check_request(conn) < 0 || weir_poller_check_home(poller) < 0)
		return -rte_errno;
	/* The options must suit the buffers of the poller that they will run on. */
	conf.frame_size = poller->home->conf.frame_size;
	conf.rx_align = poller->home->conf.rx_align;
	conf.memory = conf.send_memory = conf.bounce_memory = UINT64_MAX;
	if (weir_conf_apply(&conf, WEIR_SCOPE_CONNECTION | conn->ops->scope, options) < 0)
		return -rte_errno;
	port = port_like(poller, conn->handle.port);
	if (port == NULL)
		return -rte_errno;
	memcpy(conf.greeting, conn->conf.greeting, sizeof(conf.greeting));
	conn->conf = conf;
	conn->context = context;
	conn_accept_onto(conn, port);
	return 0;
}

int
conn_reject(struct weir_conn *conn, const char *reason)
{
	if (reason == NULL)
		reason = "";
	if (conn_check_request(conn) < 0)
		return -rte_errno;
	if (strlen(reason) > WIRE_TEXT_MAX)
		return weir_fail(EINVAL, "a reason for rejecting has at most %d bytes, not %zu",
				 WIRE_TEXT_MAX, strlen(reason));
	conn_fail(conn, EPERM, "%s", reason);
	conn_release(conn);
	return 0;
}
