/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/meet.h"

#include <stdlib.h>

#include <rte_errno.h>

#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

static int
accept_request(struct weir_poller *poller, struct weir_stream *request)
{
	int result = weir_stream_accept(request, poller, NULL, NULL);
	int status;

	if (result == 0)
		return EXIT_SUCCESS;
	status = app_report_failure(-result);
	weir_stream_reject(request, "the listener has failed");
	return status;
}

static int
accept_first(struct weir_poller *poller, const char *uri, struct weir_stream **stream)
{
	struct weir_event event;

	while (!app_stop_requested()) {
		if (weir_poll(poller, &event, 1) == 0)
			continue;
		if (event.type == WEIR_EVENT_REQUEST) {
			*stream = event.stream;
			return accept_request(poller, event.stream);
		}
		if (event.type == WEIR_EVENT_LISTENER_FAILED) {
			app_log("cannot listen at %s any more: its device was removed", uri);
			return EXIT_FAILURE;
		}
	}
	app_log("stopped by a signal before a peer connected");
	return EXIT_FAILURE;
}

static int
listen_once(struct weir_poller *poller, const char *uri, struct weir_stream **stream)
{
	/* By hand, or a second peer could be accepted before the first is seen. */
	struct weir_listener *listener = weir_stream_listen(poller, uri, "accept=manual", NULL);
	int status;

	if (listener == NULL)
		return app_report_failure(rte_errno);
	app_log("listening at %s", uri);
	status = accept_first(poller, uri, stream);
	weir_listener_close(listener);
	return status;
}

int
meet_peer(struct weir_poller *poller, const struct app_args *args, struct weir_stream **stream)
{
	if (args->listen != NULL)
		return listen_once(poller, args->listen, stream);
	*stream = weir_stream_connect(poller, args->connect, NULL, NULL);
	return *stream != NULL ? EXIT_SUCCESS : app_report_failure(rte_errno);
}
