/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The end of a connection, whatever its cause: disconnect, let both queues flush,
 * destroy the QP, have the TX stage let go, and only then tell the application.
 */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conn/conn.h"

/* How long a flush waits for the device event that tells its cause. */
#define CAUSE_GRACE_MS 10

void
conn_set_cause(struct weir_conn *conn, enum conn_rank rank, int error, const char *format, ...)
{
	va_list args;

	if (rank <= conn->rank || conn->state == CONN_CLOSED)
		return;
	conn->rank = rank;
	conn->status = -error;
	va_start(args, format);
	vsnprintf(conn->reason, sizeof(conn->reason), format, args);
	va_end(args);
}

static void
conn_close_for_good(struct weir_conn *conn)
{
	__atomic_store_n(&conn->ending, true, __ATOMIC_RELAXED);
	weir_timer_cancel(&conn->handshake);
}

void
conn_end(struct weir_conn *conn)
{
	if (conn->state >= CONN_ENDING)
		return;
	weir_publish(conn->state, CONN_ENDING);
	conn->ways.switching = conn_has_another_way(conn);
	if (!conn->ways.switching)
		conn_close_for_good(conn);
	weir_timer_cancel(&conn->retry);
	weir_stage_schedule(conn->stage);
}

void
conn_give_up(struct weir_conn *conn)
{
	conn->ways.given_up = true;
	if (!conn->ways.switching)
		return;
	conn->ways.switching = false;
	conn->rank = CONN_CAUSE_NONE;
	conn_close_for_good(conn);
}

static void
conn_on_grace_over(struct weir_timer *timer)
{
	weir_stage_schedule(container_of(timer, struct weir_conn, grace)->stage);
}

static int
status_error(const struct weir_conn *conn, enum weir_status status)
{
	switch (status) {
	case WEIR_STATUS_RNR:
	case WEIR_STATUS_LENGTH:
	case WEIR_STATUS_PROTOCOL:
		return EPROTO;
	case WEIR_STATUS_REMOTE_ACCESS:
		return conn->ops->key_error;
	case WEIR_STATUS_LOCAL_ACCESS:
	case WEIR_STATUS_FATAL:
		return EIO;
	case WEIR_STATUS_PORT_DOWN:
		return ENETDOWN;
	default:
		return ECONNRESET;
	}
}

void
conn_fail_on_status(struct weir_conn *conn, enum weir_status status, const char *detail)
{
	bool vague = status == WEIR_STATUS_OK || status == WEIR_STATUS_FLUSHED;

	/* A connect ends in an event, which tells more than a flush that overtakes it. */
	if (status == WEIR_STATUS_FLUSHED && conn->state == CONN_CONNECTING && conn->is_connector &&
	    !conn->established)
		return;
	if (status != WEIR_STATUS_FLUSHED && weir_timer_is_armed(&conn->grace)) {
		weir_timer_cancel(&conn->grace);
		conn_on_grace_over(&conn->grace);
	} else if (status == WEIR_STATUS_FLUSHED && conn->state < CONN_ENDING) {
		weir_timer_arm(&conn->poller->wheel, &conn->grace, CAUSE_GRACE_MS,
			       conn_on_grace_over);
	}
	if (status == WEIR_STATUS_RNR)
		weir_publish(conn->rnr, true);
	conn_set_cause(conn, vague ? CONN_CAUSE_VAGUE : CONN_CAUSE_KNOWN,
		       status_error(conn, status), "%s%s%s",
		       vague ? "the peer ended the connection without a clean close"
			     : weir_status_text(status),
		       detail[0] != '\0' ? ": " : "", detail);
	conn_end(conn);
}

void
conn_fail_on_violation(struct weir_conn *conn, const char *what)
{
	conn->spoiled = true;
	conn_fail(conn, EPROTO, "the peer broke the protocol: it sent %s", what);
}

void
conn_abort(struct weir_conn *conn)
{
	if (weir_check_unforked() < 0 || (conn->state >= CONN_ENDING && !conn->ways.switching))
		return;
	conn_give_up(conn);
	conn->spoiled = true;
	conn_fail(conn, ECONNABORTED, "aborted by the application");
}

void
conn_release(struct weir_conn *conn)
{
	if (conn->released || weir_check_unforked() < 0)
		return;
	conn_abort(conn);
	conn->released = true;
	conn->ops->discard(conn);
	weir_source_clear(&conn->poller->sources, &conn->source, UINT32_MAX);
	/* It is freed in a later turn, so events that the caller still holds do no harm. */
	weir_stage_schedule(conn->stage);
}

static enum wire_code
refusal_code(int status)
{
	if (status == -ENOBUFS)
		return WIRE_CODE_NO_ROOM;
	if (status == -EPROTONOSUPPORT)
		return WIRE_CODE_MISMATCH;
	return status == -ECONNREFUSED ? WIRE_CODE_NO_LISTENER : WIRE_CODE_REJECTED;
}

static void
job_disconnect(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);
	const struct weir_driver *driver = conn->handle.port->driver;

	if (conn->request != NULL) {
		struct weir_private refusal =
			wire_private_encode(refusal_code(conn->job_error), conn->job_reason);

		driver->reject(conn->request, &refusal);
		conn->request = NULL;
	}
	if (conn->qp != NULL)
		driver->disconnect(conn->qp);
	conn_job_return(conn, conn_job_resume);
}

static void
job_destroy(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);

	if (conn->qp != NULL)
		conn->handle.port->driver->destroy_qp(conn->qp);
	if (conn->ops->unequip != NULL)
		conn->ops->unequip(conn);
	conn_job_return(conn, conn_job_resume);
}

static void
job_free(struct weir_mail *mail)
{
	struct weir_conn *conn = container_of(mail, struct weir_conn, job);

	weir_registry_remove(&conn->meter.entry);
	conn->ops->free(conn);
	free(conn_handle(conn));
}

static void
conn_on_drain_timeout(struct weir_timer *timer)
{
	weir_stage_schedule(container_of(timer, struct weir_conn, drain)->stage);
}

static void
conn_disconnect(struct weir_conn *conn)
{
	/* A remedy, after the semicolon, is for this end's operator. */
	int length = conn->status == -EPERM ? WIRE_TEXT_MAX : (int)strcspn(conn->reason, ";");

	conn->job_error = conn->status;
	snprintf(conn->job_reason, sizeof(conn->job_reason), "%.*s", length, conn->reason);
	conn_job_submit(conn, job_disconnect);
}

static void
conn_finish(struct weir_conn *conn)
{
	if (conn->ops->finish(conn) && !conn->spoiled) {
		conn->status = 0;
		snprintf(conn->reason, sizeof(conn->reason), "closed cleanly");
	}
	weir_publish(conn->state, CONN_CLOSED);
	conn_dismiss(conn);
	if (!conn->visible) {
		weir_count(conn->poller->counters.handshakes_failed, 1);
		WEIR_LOG(INFO, "%s: %s did not connect: %s", conn_name(conn), conn->peer,
			 conn->reason);
		conn->released = true;
	}
	if (conn->released)
		return;
	conn->source.status = conn->status;
	weir_source_raise(&conn->poller->sources, &conn->source, WEIR_EVENT_CLOSED);
}

/* Returns whether the next step can follow at once. */
static bool
conn_teardown_step(struct weir_conn *conn)
{
	switch (conn->teardown) {
	case CONN_TEARDOWN_BEGIN:
		if (!conn->ops->stop(conn))
			return false;
		conn->teardown = CONN_TEARDOWN_DISCONNECT;
		conn_disconnect(conn);
		return false;
	case CONN_TEARDOWN_DISCONNECT:
		conn->teardown = CONN_TEARDOWN_DRAIN;
		weir_timer_arm(&conn->poller->wheel, &conn->drain, CONN_DRAIN_MS,
			       conn_on_drain_timeout);
		return true;
	case CONN_TEARDOWN_DRAIN:
		if (weir_timer_is_armed(&conn->grace) ||
		    !conn->ops->drain(conn, !weir_timer_is_armed(&conn->drain)))
			return false;
		conn->teardown = CONN_TEARDOWN_DETACH;
		weir_timer_cancel(&conn->drain);
		conn_job_submit(conn, job_destroy);
		return false;
	case CONN_TEARDOWN_DETACH:
		if (conn->ways.switching)
			conn_take_another_way(conn);
		else if (conn->ops->detach == NULL || conn->ops->detach(conn))
			conn_finish(conn);
		return false;
	}
	return false;
}

void
conn_teardown(struct weir_conn *conn)
{
	if (conn->job_out)
		return;
	while (conn->state == CONN_ENDING && conn_teardown_step(conn))
		;
	if (conn->state == CONN_CLOSED && conn->released) {
		weir_source_clear(&conn->poller->sources, &conn->source, UINT32_MAX);
		weir_stage_detach(conn->stage);
		LIST_REMOVE(&conn->handle, link);
		conn_job_submit(conn, job_free);
	}
}
