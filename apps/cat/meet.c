/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/meet.h"

#include <stdlib.h>

#include <rte_errno.h>

#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

/*
 * A peer whose handshake fails may come back by another way, even before we know of the
 * failure. So a listener goes on, and keeps one request waiting behind the first.
 */
struct meeting {
	struct weir_poller *poller;
	const char *listen;
	struct weir_stream *stream;
	struct weir_stream *waiting;
	bool connected;
};

/* These give an exit status. */

static int
on_request(struct meeting *meeting, struct weir_stream *request)
{
	int result = 0;

	if (meeting->stream == NULL) {
		meeting->stream = request;
		result = weir_stream_accept(request, meeting->poller, NULL, NULL);
	} else if (meeting->waiting == NULL) {
		meeting->waiting = request;
	} else {
		weir_stream_reject(request, MEET_REFUSAL);
	}
	return result == 0 ? EXIT_SUCCESS : app_report_failure(-result);
}

static int
on_closed(struct meeting *meeting)
{
	struct weir_stream *next = meeting->waiting;

	app_log("%s: %s", meeting->listen != NULL ? "a peer could not connect" : "cannot connect",
		weir_stream_reason(meeting->stream));
	weir_stream_release(meeting->stream);
	meeting->stream = meeting->waiting = NULL;
	if (meeting->listen == NULL)
		return EXIT_FAILURE;
	return next != NULL ? on_request(meeting, next) : EXIT_SUCCESS;
}

static int
take_event(struct meeting *meeting)
{
	struct weir_event event;

	if (app_stop_requested()) {
		app_log("stopped by a signal before a peer connected");
		return EXIT_FAILURE;
	}
	if (weir_poll(meeting->poller, &event, 1) == 0)
		return EXIT_SUCCESS;
	switch (event.type) {
	case WEIR_EVENT_CONNECTED:
		meeting->connected = true;
		return EXIT_SUCCESS;
	case WEIR_EVENT_REQUEST:
		return on_request(meeting, event.stream);
	case WEIR_EVENT_CLOSED:
		return on_closed(meeting);
	case WEIR_EVENT_LISTENER_FAILED:
		app_log("cannot listen at %s any more: its device was removed", meeting->listen);
		return EXIT_FAILURE;
	default:
		return EXIT_SUCCESS;
	}
}

static int
await_connection(struct weir_poller *poller, const struct app_args *args,
		 struct weir_stream **stream)
{
	struct meeting meeting = {.poller = poller, .listen = args->listen, .stream = *stream};
	int status = EXIT_SUCCESS;

	while (status == EXIT_SUCCESS && !meeting.connected)
		status = take_event(&meeting);
	if (meeting.waiting != NULL)
		weir_stream_reject(meeting.waiting, MEET_REFUSAL);
	*stream = meeting.stream;
	return status;
}

static int
listen_once(struct weir_poller *poller, const struct app_args *args, struct weir_stream **stream)
{
	/* By hand, or a second peer could be accepted before the first is seen. */
	struct weir_listener *listener =
		weir_stream_listen(poller, args->listen, "accept=manual", NULL);
	int status;

	if (listener == NULL)
		return app_report_failure(rte_errno);
	app_log("listening at %s", args->listen);
	*stream = NULL;
	status = await_connection(poller, args, stream);
	weir_listener_close(listener);
	return status;
}

int
meet_peer(struct weir_poller *poller, const struct app_args *args, struct weir_stream **stream)
{
	if (args->listen != NULL)
		return listen_once(poller, args, stream);
	*stream = weir_stream_connect(poller, args->connect, NULL, NULL);
	return *stream != NULL ? await_connection(poller, args, stream)
			       : app_report_failure(rte_errno);
}
