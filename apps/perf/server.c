/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's loop, and its account of which channels or streams are one client's. */

#include "perf/server.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_branch_prediction.h>
#include <rte_errno.h>

#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"
#include "perf/session.h"
#include "perf/test.h"

#define EVENTS_PER_POLL 64

/* A client, known by the ID in its requests. It lasts as long as it has a channel. */
struct visitor {
	struct perf_control request; /* Its first. */
	unsigned int number;
	uint64_t joined;
	uint64_t open;
	uint64_t messages;
	uint64_t errors;
	bool announced;
	char failure[256]; /* The first, or empty. */
	LIST_ENTRY(visitor) link;
};

struct server {
	struct weir_poller *poller;
	const struct server_settings *settings;
	struct weir_listener *listener;
	LIST_HEAD(, session) sessions;
	LIST_HEAD(, visitor) visitors;
	unsigned int visitors_seen;
	bool answers_owed;
	bool stopping;
	bool failed;
};

static void
stop_listening(struct server *server)
{
	weir_listener_close(server->listener);
	server->listener = NULL;
}

static void
stop(struct server *server)
{
	struct session *session;

	server->stopping = true;
	stop_listening(server);
	LIST_FOREACH(session, &server->sessions, link)
		session_stop(session);
}

/* NULL if there is no room for another client. */
static struct visitor *
find_or_add_visitor(struct server *server, const struct perf_control *request)
{
	struct visitor *visitor;

	LIST_FOREACH(visitor, &server->visitors, link)
		if (visitor->request.client_id == request->client_id)
			return visitor;
	if (server->settings->once && server->visitors_seen > 0)
		return NULL;
	visitor = calloc(1, sizeof(*visitor));
	if (visitor == NULL)
		return NULL;
	visitor->request = *request;
	visitor->number = ++server->visitors_seen;
	LIST_INSERT_HEAD(&server->visitors, visitor, link);
	return visitor;
}

static void
admit(struct server *server, struct session *session)
{
	struct visitor *visitor = find_or_add_visitor(server, &session->request);

	session->visitor = visitor;
	session_answer(session, visitor != NULL);
	if (visitor == NULL)
		return;
	visitor->open++;
	if (++visitor->joined == visitor->request.channels && server->settings->once)
		stop_listening(server);
}

/* Only its first message shows that a client has heard our answer, and is measuring. */
static __rte_cold void
announce(const struct server *server, struct visitor *visitor)
{
	visitor->announced = true;
	if (server->settings->parent_fd < 0)
		app_log("client %u started %s with %" PRIu64 " B %s", visitor->number,
			perf_kind_names[visitor->request.kind], visitor->request.size,
			perf_op_nouns[visitor->request.op]);
}

static void
report_visitor(const struct server *server, const struct visitor *visitor)
{
	if (*visitor->failure != '\0') {
		app_log("client %u failed: %s", visitor->number, visitor->failure);
		return;
	}
	printf("client %u: %s, size %" PRIu64 ", %ss %" PRIu64 ", %s %" PRIu64 ", errors %" PRIu64
	       "\n",
	       visitor->number, perf_kind_names[visitor->request.kind], visitor->request.size,
	       perf_conn_noun(server->settings->stream), visitor->joined,
	       perf_op_nouns[visitor->request.op], visitor->messages, visitor->errors);
	fflush(stdout);
}

static void
dismiss(struct server *server, struct visitor *visitor)
{
	if (server->settings->parent_fd < 0)
		report_visitor(server, visitor);
	if (server->settings->once && !server->stopping) {
		server->failed = *visitor->failure != '\0' || visitor->errors != 0;
		stop(server);
	}
	LIST_REMOVE(visitor, link);
	free(visitor);
}

/* NULL if the session ran to its end. */
static const char *
session_failure(const struct server *server, const struct session *session, int status)
{
	if (session->fault != NULL)
		return session->fault;
	if (status != 0)
		return perf_conn_reason(&session->conn);
	if (session->finished)
		return NULL;
	return server->stopping ? "the server was stopped" : "it left before its test ended";
}

static void
on_closed(struct server *server, struct session *session, int status)
{
	const char *failure = session_failure(server, session, status);
	struct visitor *visitor = session->visitor;

	LIST_REMOVE(session, link);
	if (visitor == NULL) {
		app_log("a connection ended without a test: %s", failure);
	} else {
		visitor->messages += session->messages;
		visitor->errors += session->errors;
		if (failure != NULL && *visitor->failure == '\0')
			snprintf(visitor->failure, sizeof(visitor->failure), "%s", failure);
		if (--visitor->open == 0)
			dismiss(server, visitor);
	}
	session_destroy(session);
}

static void
on_connected(struct server *server, const struct weir_event *event)
{
	struct perf_conn conn = perf_conn_of_event(event);
	struct session *session = session_create(server->poller, &conn);

	if (session == NULL) {
		perf_conn_release(&conn);
		return;
	}
	LIST_INSERT_HEAD(&server->sessions, session, link);
	if (server->stopping)
		session_stop(session);
}

static void
on_session_event(struct server *server, struct session *session, const struct weir_event *event)
{
	if (event->type == WEIR_EVENT_CLOSED) {
		on_closed(server, session, event->status);
		return;
	}
	if (event->type == WEIR_EVENT_READABLE)
		session_read(session);
	else if (event->type == WEIR_EVENT_WRITABLE)
		session_flush(session);
	if (unlikely(session->state == SESSION_REQUESTED))
		admit(server, session);
	if (session->messages > 0 && unlikely(!session->visitor->announced))
		announce(server, session->visitor);
	server->answers_owed |= session->owed != 0;
}

static void
on_event(struct server *server, const struct weir_event *event)
{
	if (event->type == WEIR_EVENT_CONNECTED) {
		on_connected(server, event);
	} else if (event->type == WEIR_EVENT_LISTENER_FAILED) {
		app_log("the device behind %s was removed", server->settings->uri);
		server->failed = true;
		stop(server);
	} else if (event->context != NULL) {
		on_session_event(server, event->context, event);
	} else if (event->type == WEIR_EVENT_CLOSED) {
		struct perf_conn conn = perf_conn_of_event(event);

		perf_conn_release(&conn);
	}
}

/* No event tells that the send pool has buffers again. */
static void
retry_answers(struct server *server)
{
	struct session *session;

	server->answers_owed = false;
	LIST_FOREACH(session, &server->sessions, link) {
		session_flush(session);
		server->answers_owed |= session->owed != 0;
	}
}

static void
serve(struct server *server)
{
	struct weir_event events[EVENTS_PER_POLL];

	while (!server->stopping || !LIST_EMPTY(&server->sessions)) {
		uint16_t count = weir_poll(server->poller, events, RTE_DIM(events));

		for (uint16_t i = 0; i < count; i++)
			on_event(server, &events[i]);
		if (unlikely(server->answers_owed))
			retry_answers(server);
		if (unlikely(app_stop_requested()) && !server->stopping)
			stop(server);
	}
}

int
server_run(struct weir_poller *poller, const struct server_settings *settings)
{
	struct server server = {.poller = poller, .settings = settings};

	server.listener = perf_listen(poller, settings->uri, settings->stream);
	if (server.listener == NULL)
		return app_report_failure(rte_errno);
	if (settings->parent_fd < 0)
		app_log("listening at %s", settings->uri);
	else if (write(settings->parent_fd, "", 1) != 1)
		stop(&server);
	serve(&server);
	return server.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
