/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/meet.h"

#include <stdlib.h>

#include <rte_errno.h>

#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

/* Gives an exit status. A request that comes while another is being accepted is refused. */
static int
answer(struct weir_poller *poller, struct weir_stream *request, struct weir_stream **stream)
{
	int result;
	int status;

	if (*stream != NULL) {
		weir_stream_reject(request, MEET_REFUSAL);
		return EXIT_SUCCESS;
	}
	result = weir_stream_accept(request, poller, NULL, NULL);
	if (result == 0) {
		*stream = request;
		return EXIT_SUCCESS;
	}
	status = app_report_failure(-result);
	weir_stream_reject(request, "the listener has failed");
	return status;
}

/* A listener goes on after a failed handshake, since that peer may come back by another way. */
static int
await_connection(struct weir_poller *poller, const struct app_args *args,
		 struct weir_stream **stream)
{
	int status = EXIT_SUCCESS;
	struct weir_event event;

	while (status == EXIT_SUCCESS && !app_stop_requested()) {
		if (weir_poll(poller, &event, 1) == 0)
			continue;
		switch (event.type) {
		case WEIR_EVENT_CONNECTED:
			return EXIT_SUCCESS;
		case WEIR_EVENT_REQUEST:
			status = answer(poller, event.stream, stream);
			break;
		case WEIR_EVENT_CLOSED:
			app_log("%s: %s",
				args->listen != NULL ? "a peer could not connect"
						     : "cannot connect",
				weir_stream_reason(*stream));
			weir_stream_release(*stream);
			*stream = NULL;
			status = args->listen != NULL ? EXIT_SUCCESS : EXIT_FAILURE;
			break;
		case WEIR_EVENT_LISTENER_FAILED:
			app_log("cannot listen at %s any more: its device was removed",
				args->listen);
			return EXIT_FAILURE;
		default:
			break;
		}
	}
	if (status != EXIT_SUCCESS)
		return status;
	app_log("stopped by a signal before a peer connected");
	return EXIT_FAILURE;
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
