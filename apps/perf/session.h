/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's side of one channel or stream. Nothing that arrives on it is trusted. */

#ifndef PERF_SESSION_H
#define PERF_SESSION_H

#include <sys/queue.h>

#include <rte_common.h>

#include <weir.h>

#include "perf/conn.h"
#include "perf/framer.h"
#include "perf/protocol.h"
#include "perf/slots.h"

enum session_state {
	SESSION_NEW,	   /* Waits for the request. */
	SESSION_REQUESTED, /* Waits for session_answer(). */
	SESSION_RUNNING,
	SESSION_FINISHED, /* The client has finished and is to close. */
	SESSION_ENDING,	  /* Refused, broken or stopped: what still comes is dropped. */
};

struct session {
	struct weir_poller *poller;
	struct perf_conn conn;
	enum session_state state;
	uint64_t sequence; /* Of the next message. */
	uint64_t messages;
	uint64_t errors;
	/* At most one answer waits, and nothing is read while it does. */
	struct rte_mbuf *unsent;     /* On a channel. */
	bool echo_owed;		     /* On a stream. */
	enum perf_control_type owed; /* A control message that waits for room, or 0. */
	struct perf_control request;
	const char *fault; /* Why this end broke off, or NULL. */
	bool finished;
	struct framer framer;

	/* With --op. */
	struct slots slots;
	struct weir_token token;
	uint64_t confirmed; /* Writes for which CHECKED is sent or owed. */

	/* The server's own. */
	struct visitor *visitor;
	LIST_ENTRY(session) link;
};

/* Becomes the context of @conn, and its owner. NULL if out of memory. */
struct session *session_create(struct weir_poller *poller, const struct perf_conn *conn);
void session_destroy(struct session *session);

/* Starts the requested test, or tells the client that the server is taken or has no memory. */
void session_answer(struct session *session, bool admitted);

/* Closes cleanly, whatever the test's state. */
void session_stop(struct session *session);

void session_chan_read(struct session *session);
bool session_chan_flush(struct session *session);
void session_stream_read(struct session *session);
bool session_stream_flush(struct session *session);

/* Handles what has arrived. Call it when the connection is readable. */
static inline void
session_read(struct session *session)
{
	if (session->conn.stream != NULL)
		session_stream_read(session);
	else
		session_chan_read(session);
}

/* Tries to send the waiting answer. True if none is left. */
static inline bool
session_flush(struct session *session)
{
	if (session->conn.stream != NULL)
		return session_stream_flush(session);
	return session_chan_flush(session);
}

/* The rest is for the code behind those two. */

/* @request is NULL if what came first is no control message. */
void session_take_request(struct session *session, const struct perf_control *request);

/* The client has sent its last data, and is owed the result. */
void session_finish(struct session *session);

/* Gives a one-sided test its slots and their token. False, with the cause logged. */
bool session_export(struct session *session);

/* Counts the transfers up to that of @notice, and checks them if they are writes. */
void session_take_notice(struct session *session, const struct weir_notice *notice);

struct perf_control session_owed_control(const struct session *session);
__rte_cold void session_break_off(struct session *session, const char *fault);

#endif /* PERF_SESSION_H */
