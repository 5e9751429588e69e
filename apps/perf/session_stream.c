/* SPDX-License-Identifier: BSD-3-Clause */

/* How a session's messages pass on a stream. */

#include <errno.h>

#include <rte_branch_prediction.h>

#include "perf/session.h"
#include "perf/test.h"

/* Bounds one client's share of a turn, as its ring does in bytes. */
#define MESSAGES_PER_TURN 256

static bool
send_owed(struct session *session)
{
	struct perf_control control = session_owed_control(session);
	int result = framer_send_control(&session->framer, &control);

	if (result == -EAGAIN)
		return false;
	/* The end of input was a close, and not a wish for the result. */
	if (result < 0)
		session->finished = false;
	if (session->state != SESSION_RUNNING)
		weir_stream_shutdown(session->conn.stream);
	session->owed = 0;
	return true;
}

bool
session_stream_flush(struct session *session)
{
	if (unlikely(session->owed != 0))
		return send_owed(session);
	if (session->echo_owed)
		session->echo_owed =
			framer_send(&session->framer, session->sequence - 1) == -EAGAIN;
	return !session->echo_owed;
}

static void
read_request(struct session *session)
{
	struct perf_control request;
	int result = framer_receive_control(&session->framer, &request);

	if (result == 0)
		session_take_request(session, &request);
	else if (result == -EBADMSG || result == -ENODATA)
		session_take_request(session, NULL);
}

/* True if a whole message came. */
static bool
read_message(struct session *session)
{
	int result = framer_receive(&session->framer, session->sequence, &session->errors);

	if (likely(result == 0)) {
		session->sequence++;
		session->messages++;
	} else if (result == -ENODATA) {
		session_finish(session);
	} else if (result == -EBADMSG) {
		session_break_off(session, "its stream ended within a message");
	}
	return result == 0;
}

static void
sink(struct session *session)
{
	for (int i = 0; i < MESSAGES_PER_TURN; i++)
		if (!read_message(session))
			return;
}

void
session_stream_read(struct session *session)
{
	if (!session_stream_flush(session))
		return;
	if (unlikely(session->state == SESSION_NEW)) {
		read_request(session);
	} else if (unlikely(session->state != SESSION_RUNNING)) {
		framer_discard(&session->framer);
	} else if (session->request.kind != PERF_LAT) {
		sink(session);
	} else if (read_message(session)) {
		session->echo_owed = true;
		session_stream_flush(session);
	}
}
