/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's side of one channel. Nothing that arrives on it is trusted. */

#ifndef PERF_SESSION_H
#define PERF_SESSION_H

#include <sys/queue.h>

#include <weir.h>

#include "perf/protocol.h"

enum session_state {
	SESSION_NEW,	   /* Waits for the request. */
	SESSION_REQUESTED, /* Waits for session_answer(). */
	SESSION_RUNNING,
	SESSION_FINISHED, /* The client has finished and is to close. */
	SESSION_ENDING,	  /* Refused, broken or stopped: what still comes is dropped. */
};

struct session {
	struct weir_poller *poller;
	struct weir_chan *chan;
	enum session_state state;
	uint64_t sequence; /* Of the next message. */
	uint64_t messages;
	uint64_t errors;
	/* At most one answer waits, and nothing is read while it does. */
	struct rte_mbuf *unsent;
	enum perf_control_type owed; /* An answer that has no buffer yet, or 0. */
	struct perf_control request;
	const char *fault; /* Why this end broke the channel off, or NULL. */
	bool finished;

	/* The server's own. */
	struct visitor *visitor;
	LIST_ENTRY(session) link;
};

/* Handles what has arrived. Call it when the channel is readable. */
void session_read(struct session *session);

/* Starts the requested test, or tells the client that the server is taken. */
void session_answer(struct session *session, bool admitted);

/* Tries to send the waiting answer. True if none is left. */
bool session_flush(struct session *session);

/* Closes the channel cleanly, whatever the test's state. */
void session_stop(struct session *session);

#endif /* PERF_SESSION_H */
