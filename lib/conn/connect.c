/* SPDX-License-Identifier: BSD-3-Clause */

/* From an admitted connection to an open one: its QP, and the attempts to connect it. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "conn/conn.h"

#define RETRY_MS_MIN 10u
#define RETRY_MS_MAX 400u

/* A refusal comes sooner than this, so an attempt that is still waiting has found someone. */
#define REFUSAL_MS_MAX 500u

void
conn_open(struct weir_conn *conn, uint64_t id)
{
	conn->opened = true;
	conn->visible = true;
	if (!conn->released)
		weir_source_raise(&conn->poller->sources, &conn->source, WEIR_EVENT_CONNECTED);
	if (conn->state == CONN_CONNECTING) {
		conn->state = CONN_OPEN;
		weir_timer_cancel(&conn->handshake);
		conn_log_way(conn);
	}
	conn_enrol(conn, id);
}

static void
conn_on_established(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, established_mail);

	if (conn->state != CONN_CONNECTING)
		return;
	conn->established = true;
	conn->ops->established(conn);
}

static void
job_connect(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);
	const struct weir_driver *driver = conn->handle.port->driver;
	struct weir_request *request = conn->request;
	char address[WEIR_ADDRESS_MAX];

	conn->request = NULL;
	if (conn->is_connector)
		driver->connect(conn->qp, conn_address(conn, address), &conn->param);
	else
		driver->accept(conn->qp, request, &conn->param);
	conn_job_return(conn, conn_job_resume);
}

static void
conn_on_retry(struct weir_timer *timer)
{
	struct weir_conn *conn = container_of(timer, struct weir_conn, retry);

	if (conn->job_out)
		weir_timer_arm(&conn->poller->wheel, timer, 0, conn_on_retry);
	else
		conn_job_submit(conn, job_connect);
}

/* With jitter, so that connectors which were refused together spread out. */
uint32_t
conn_back_off(struct weir_conn *conn)
{
	conn->retry_ms = RTE_MIN(RTE_MAX(2 * conn->retry_ms, RETRY_MS_MIN), RETRY_MS_MAX);
	return conn->retry_ms +
	       (WEIR_TAG_INDEX(conn->stage->tag) * 37u + weir_clock_read()) % (conn->retry_ms / 4);
}

static void
conn_on_refused(struct weir_conn *conn)
{
	conn->ways.refused = true;
	conn->ways.unanswered_ms = 0;
	if (conn_has_another_way(conn))
		conn_fail(conn, ECONNREFUSED, "nobody listens there");
	else if (conn->state == CONN_CONNECTING)
		weir_timer_arm(&conn->poller->wheel, &conn->retry, conn_back_off(conn),
			       conn_on_retry);
}

static void
conn_on_rejected(struct weir_conn *conn, const struct weir_private *private)
{
	enum wire_code code = WIRE_CODE_REJECTED;
	char text[WIRE_TEXT_MAX + 1] = "";
	const char *colon;

	wire_private_decode(private, &code, text, sizeof(text));
	colon = text[0] != '\0' ? ": " : "";
	if (code == WIRE_CODE_USE_RDMA && conn_take_redirection(conn, text)) {
		conn_fail(conn, ECONNREFUSED, "the listener asked for RDMA");
		return;
	}
	/* The listener would say the same by another way, unless that way needs less of it. */
	if (code != WIRE_CODE_NO_LISTENER &&
	    !(code == WIRE_CODE_NO_ROOM && conn_may_seek_room(conn)))
		conn_give_up(conn);
	if (code == WIRE_CODE_NO_ROOM)
		conn_fail(conn, ENOBUFS, "%s has no room for a %s%s%s", conn->uri, conn->ops->noun,
			  colon, text);
	else if (code == WIRE_CODE_MISMATCH)
		conn_fail(conn, EPROTONOSUPPORT, "%s cannot take this %s%s%s", conn->uri,
			  conn->ops->noun, colon, text);
	else if (code == WIRE_CODE_NO_LISTENER)
		conn_fail(conn, ECONNREFUSED, "%s stopped listening%s%s", conn->uri, colon, text);
	else
		conn_fail(conn, EPERM, "%s rejected the request%s%s", conn->uri, colon, text);
}

/* Keeps to the statuses that WEIR_EVENT_CLOSED lists. */
static int
unreachable_error(int error)
{
	bool listed = error == -EACCES || error == -ENOBUFS || error == -EPROTO ||
		      error == -EPROTONOSUPPORT || error == -ENETUNREACH ||
		      error == -EHOSTUNREACH || error == -ENETDOWN || error == -ETIMEDOUT;

	if (error == -ECONNABORTED)
		return ECONNREFUSED;
	return listed ? -error : EIO;
}

static void
conn_on_failure(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, failure_mail);
	const struct weir_dev_event *event = &conn->failure;

	if (event->type == WEIR_DEV_DISCONNECTED)
		conn_fail_on_status(conn, event->status, event->detail);
	else if (event->type == WEIR_DEV_REJECTED)
		conn_on_rejected(conn, &event->private);
	else if (event->error != -ECONNREFUSED)
		conn_fail(conn, unreachable_error(event->error), "cannot reach %s: %s", conn->uri,
			  event->detail);
	else
		conn_on_refused(conn);
	__atomic_store_n(&conn->failure_posted, false, __ATOMIC_RELEASE);
}

void
conn_on_dev_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	struct weir_conn *conn = container_of(watcher, struct weir_conn, watcher);

	if (event->type == WEIR_DEV_ESTABLISHED) {
		if (conn->is_connector)
			conn->peer_private = event->private;
		weir_poller_post(conn->poller, &conn->established_mail, conn_on_established);
	} else if (!__atomic_exchange_n(&conn->failure_posted, true, __ATOMIC_ACQUIRE)) {
		conn->failure = *event;
		weir_poller_post(conn->poller, &conn->failure_mail, conn_on_failure);
	}
}

static void
conn_on_created(struct weir_mail *mail)
{
	struct weir_conn *conn = conn_job_done(mail);

	if (conn->job_error != 0)
		conn_fail(conn,
			  conn->job_error == ENOMEM || conn->job_error == ENOSPC ? ENOBUFS : EIO,
			  "%s", conn->job_reason);
	if (conn->state == CONN_CONNECTING)
		conn->ops->prepare(conn);
	if (conn->state == CONN_CONNECTING)
		conn_job_submit(conn, job_connect);
}

static int
conn_create_queues(struct weir_conn *conn)
{
	const struct weir_port *port = conn->handle.port;

	conn->qp = port->driver->create_qp(port->dev, &conn->queues);
	if (conn->qp == NULL)
		return -rte_errno;
	return conn->ops->equip(conn, RTE_MIN(conn->qp->conf.send_depth, conn->queues.send_depth),
				RTE_MIN(conn->qp->conf.recv_depth, conn->queues.recv_depth));
}

static void
job_create(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);

	conn->job_error = -conn_create_queues(conn);
	if (conn->job_error != 0)
		snprintf(conn->job_reason, sizeof(conn->job_reason), "%s", weir_last_error());
	conn_job_return(conn, conn_on_created);
}

void
conn_attempt(struct weir_conn *conn)
{
	conn_job_submit(conn, job_create);
}

static void
conn_time_out(struct weir_conn *conn, uint64_t ms)
{
	const char *remedy = conn->established ? NULL : conn->handle.port->driver->if_silent;

	conn_give_up(conn);
	if (conn->ways.refused && conn->ways.unanswered_ms <= REFUSAL_MS_MAX && !conn->established)
		conn_fail(conn, ECONNREFUSED,
			  "nobody listens at %s (waited %" PRIu64
			  " ms); start the listener, or raise connect_timeout",
			  conn->uri, ms);
	else if (conn->ways.fallback_failure[0] != '\0' && !conn->established)
		conn_fail(conn, conn->ways.fallback_error, "%s", conn->ways.fallback_failure);
	else
		conn_fail(conn, ETIMEDOUT,
			  "the peer at %s did not answer within connect_timeout (%" PRIu64
			  " ms)%s%s",
			  conn->uri, ms, remedy != NULL ? "; " : "", remedy ?: "");
}

static void
conn_check_handshake(struct weir_timer *timer)
{
	struct weir_conn *conn = container_of(timer, struct weir_conn, handshake);
	uint64_t ms = conn->conf.connect_timeout / WEIR_NS_PER_MS;

	/* A blind try by the preferred way may meet silence, whoever listens. */
	if (!weir_timer_is_armed(&conn->retry) && conn->handle.port != conn->ways.preferred)
		conn->ways.unanswered_ms += RTE_MIN(ms / CONN_CONNECT_CHECKS, REFUSAL_MS_MAX / 2);
	if (conn->connect_checks++ == CONN_CONNECT_CHECKS) {
		conn_time_out(conn, ms);
		return;
	}
	weir_timer_arm(&conn->poller->wheel, timer, ms / CONN_CONNECT_CHECKS, conn_check_handshake);
	conn_check_way(conn);
}

void
conn_start(struct weir_conn *conn)
{
	conn_check_handshake(&conn->handshake);
	conn_attempt(conn);
}

struct weir_conn *
conn_connect(const struct conn_ops *ops, struct weir_poller *poller, const char *uri,
	     const char *options, void *context)
{
	struct weir_conf conf = poller->home->conf;
	const char *address;
	const struct weir_driver *driver = weir_driver_for_uri(uri, &address);
	struct conn_ways ways;
	struct weir_port *port;
	struct weir_conn *conn;

	if (driver == NULL ||
	    weir_conf_apply(&conf, WEIR_SCOPE_CONNECTION | ops->scope, options) < 0)
		return NULL;
	port = conn_ways_open(&ways, poller, uri, conf.fallback);
	conn = port == NULL ? NULL : conn_alloc(ops, &conf, uri, NULL);
	if (conn == NULL)
		return NULL;
	conn_bind(conn, port);
	if (conn_admit(conn) < 0) {
		free(conn_handle(conn));
		return NULL;
	}
	conn->state = CONN_CONNECTING;
	conn->ways = ways;
	conn->context = context;
	conn->visible = true;
	LIST_INSERT_HEAD(&poller->handles, &conn->handle, link);
	conn_start(conn);
	return conn;
}
