/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/listener.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_string_fns.h>

#include "common/output.h"
#include "testpmd/engine.h"
#include "testpmd/notices.h"
#include "testpmd/relay.h"

struct listener {
	struct weir_listener *handle;
	char uri[TARGET_TEXT_SIZE];
	LIST_ENTRY(listener) link;
};

static LIST_HEAD(, listener) listeners;

int
listener_open(const struct target *target)
{
	struct listener *listener = app_need(malloc(sizeof(*listener)));
	char options[sizeof(target->options) + sizeof(",accept=manual")];

	snprintf(options, sizeof(options), "%s%saccept=manual", target->options,
		 target->options[0] != '\0' ? "," : "");
	listener->handle =
		weir_chan_listen(engine.workers[0].poller, target->uri, options, listener);
	if (listener->handle == NULL) {
		free(listener);
		return -rte_errno;
	}
	strlcpy(listener->uri, target->uri, sizeof(listener->uri));
	LIST_INSERT_HEAD(&listeners, listener, link);
	tally(&engine.listeners, 1);
	app_log("listening at %s", listener->uri);
	return 0;
}

void
listener_list(FILE *stream, const char *prefix)
{
	const struct listener *listener;

	LIST_FOREACH(listener, &listeners, link)
		fprintf(stream, "%s%s\n", prefix, listener->uri);
}

static void
listener_free(struct listener *listener)
{
	weir_listener_close(listener->handle);
	LIST_REMOVE(listener, link);
	free(listener);
	tally(&engine.listeners, -1);
	notices_wake();
}

unsigned int
listener_close(const char *uri)
{
	unsigned int count = 0;

	for (struct listener *listener = LIST_FIRST(&listeners), *next; listener != NULL;
	     listener = next) {
		next = LIST_NEXT(listener, link);
		if (uri == NULL || strcmp(uri, listener->uri) == 0) {
			listener_free(listener);
			count++;
		}
	}
	return count;
}

void
listener_on_failure(struct listener *listener)
{
	app_log("the device behind %s was removed", listener->uri);
	publish(engine.failed, true);
	listener_free(listener);
}

static enum task_next
answer(struct task *task)
{
	struct stream *stream = container_of(task, struct stream, answer);
	bool accepts = stream->refusal[0] == '\0';

	if (accepts &&
	    weir_chan_accept(stream->chan, stream->rx.task.worker->poller, NULL, stream) < 0) {
		app_log("channel %" PRIu64 ": %s", stream->number, weir_last_error());
		strlcpy(stream->refusal, "the listener cannot take it", sizeof(stream->refusal));
		accepts = false;
	}
	if (!accepts)
		weir_chan_reject(stream->chan, stream->refusal);
	publish(stream->verdict, accepts ? STREAM_ACCEPTED : STREAM_REFUSED);
	task_wake(&stream->rx.task);
	return TASK_DONE;
}

/* Why no request can be taken now, or NULL. */
static const char *
objection(uint64_t mode)
{
	bool exclusive = mode == FORWARD_IO || engine.once;

	if (observe(engine.stopping))
		return "this weir-testpmd is closing down";
	if ((exclusive && observe(engine.streams) > 0) ||
	    (engine.once && observe(engine.has_served)))
		return "this weir-testpmd already has its peer";
	if (mode == FORWARD_RELAY && engine.onward.uri[0] == '\0')
		return "the relay has no onward address yet";
	return NULL;
}

void
listener_on_request(struct weir_chan *chan)
{
	struct worker *worker = &engine.workers[0];
	const char *refusal = objection(worker->settings.mode);
	struct stream *stream =
		refusal == NULL ? stream_create(engine_least_loaded(), STREAM_REQUESTED) : NULL;

	if (stream == NULL) {
		weir_chan_reject(chan, refusal != NULL ? refusal : "out of memory");
		return;
	}
	stream_attach(stream, chan);
	task_init(&stream->answer, answer, worker, &stream->refs);
	if (worker->settings.mode == FORWARD_RELAY) {
		if (relay_pair(stream, &engine.onward))
			return;
		strlcpy(stream->refusal, "out of memory", sizeof(stream->refusal));
	}
	task_wake(&stream->answer);
}
