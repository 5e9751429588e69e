/* SPDX-License-Identifier: BSD-3-Clause */

/* A session's states, which are the same on a channel and on a stream. */

#include "perf/session.h"

#include <stdlib.h>

#include <rte_mbuf.h>

#include "perf/test.h"

void
session_break_off(struct session *session, const char *fault)
{
	session->state = SESSION_ENDING;
	session->fault = fault;
	perf_conn_abort(&session->conn);
}

static bool
op_is_valid(const struct session *session, const struct perf_control *request)
{
	if (request->op == PERF_OP_MESSAGE)
		return true;
	return request->op < PERF_OPS && session->conn.stream == NULL && request->private <= 1 &&
	       request->depth > 0 && request->depth <= PERF_DEPTH_MAX &&
	       request->channels * request->depth * slot_stride(request->size) <=
		       PERF_SLOT_MEMORY_MAX;
}

static bool
request_is_valid(const struct session *session, const struct perf_control *request)
{
	return request->kind < PERF_KINDS && request->size <= PERF_SIZE_MAX &&
	       (request->size > 0 || session->conn.stream == NULL) && request->verify <= 1 &&
	       request->copy < PERF_COPIES && request->channels <= PERF_CHANNELS_MAX &&
	       request->channel_index < request->channels && op_is_valid(session, request);
}

void
session_take_request(struct session *session, const struct perf_control *request)
{
	if (request == NULL || request->type != PERF_REQUEST) {
		session_break_off(session, "its first message is not a weir-perf request");
	} else if (!request_is_valid(session, request)) {
		session_break_off(session, "it asked for a test that is out of range");
	} else if (session->conn.stream != NULL && !framer_start(&session->framer, request)) {
		session_break_off(session, "there is no memory for its messages");
	} else {
		session->request = *request;
		session->sequence = perf_first_sequence(request->channel_index);
		session->state = SESSION_REQUESTED;
	}
}

void
session_answer(struct session *session, bool admitted)
{
	session->owed = admitted ? PERF_READY : PERF_BUSY;
	if (admitted && session->request.op != PERF_OP_MESSAGE && !session_export(session)) {
		session->owed = PERF_NO_MEMORY;
		session->fault = "there is no memory for its transfers";
	}
	session->state = session->owed == PERF_READY ? SESSION_RUNNING : SESSION_ENDING;
	session_flush(session);
}

void
session_finish(struct session *session)
{
	session->finished = true;
	session->state = SESSION_FINISHED;
	session->owed = PERF_RESULT;
	session_flush(session);
}

struct perf_control
session_owed_control(const struct session *session)
{
	struct perf_control control = {.type = session->owed, .messages = session->messages};

	if (control.type == PERF_READY)
		control.token = session->token;
	if (control.type == PERF_RESULT) {
		control.errors = session->errors;
		control.rnr = perf_conn_rnr(&session->conn);
	}
	return control;
}

void
session_stop(struct session *session)
{
	session->state = SESSION_ENDING;
	session->owed = 0;
	session->echo_owed = false;
	rte_pktmbuf_free(session->unsent);
	session->unsent = NULL;
	perf_conn_close(&session->conn);
}

struct session *
session_create(struct weir_poller *poller, const struct perf_conn *conn)
{
	struct session *session = calloc(1, sizeof(*session));

	if (session == NULL)
		return NULL;
	session->poller = poller;
	session->conn = *conn;
	session->framer.stream = conn->stream;
	perf_conn_set_context(conn, session);
	return session;
}

void
session_destroy(struct session *session)
{
	rte_pktmbuf_free(session->unsent);
	framer_free(&session->framer);
	perf_conn_release(&session->conn);
	weir_region_free(session->slots.region);
	free(session);
}
