/* SPDX-License-Identifier: BSD-3-Clause */

/* The forwarding loop: opens streams, gives each its turn, and sees them to their end. */

#include "testpmd/engine.h"

#include <inttypes.h>
#include <stdlib.h>

#include <rte_errno.h>

#include "common/clock.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

#define EVENTS_PER_POLL 64

/* How long after a signal the peer and the port may take to accept what is held. */
#define SIGNAL_GRACE_S 5

struct engine {
	const struct engine_settings *settings;
	struct weir_poller *poller;
	struct weir_listener *listener;
	LIST_HEAD(, stream) streams;
	unsigned int streams_seen;
	bool stopping;
	bool failed;
	struct stats stats;
	struct stats stats_before;

	/* In cycles. */
	uint64_t now;
	uint64_t last_active;
	uint64_t exit_idle;
	uint64_t stats_period;
	uint64_t stats_time;
	uint64_t give_up_time; /* 0 before a signal. */
};

static struct stream *
add_stream(struct engine *engine)
{
	struct stream *stream = calloc(1, sizeof(*stream));

	if (stream == NULL)
		return NULL;
	stream->stats = &engine->stats;
	stream->number = ++engine->streams_seen;
	LIST_INSERT_HEAD(&engine->streams, stream, link);
	return stream;
}

static void
remove_stream(struct engine *engine, struct stream *stream)
{
	engine->failed |= stream->failed;
	if (stream->chan != NULL)
		weir_release(stream->chan);
	LIST_REMOVE(stream, link);
	free(stream);
}

static void
stop_listening(struct engine *engine)
{
	if (engine->listener != NULL)
		weir_listener_close(engine->listener);
	engine->listener = NULL;
}

static void
on_request(struct engine *engine, struct weir_chan *chan)
{
	bool exclusive = engine->settings->config.port != NULL || engine->settings->args->once;
	struct stream *stream;

	if (engine->listener == NULL || (exclusive && !LIST_EMPTY(&engine->streams))) {
		weir_reject(chan, "this weir-testpmd already has its peer");
		return;
	}
	stream = add_stream(engine);
	if (stream == NULL) {
		weir_reject(chan, "out of memory");
		return;
	}
	stream->chan = chan;
	if (weir_accept(chan, engine->poller, NULL, stream) < 0) {
		app_log("channel %u: %s", stream->number, weir_last_error());
		remove_stream(engine, stream);
	}
}

static void
on_connected(struct engine *engine, struct stream *stream)
{
	char peer[128] = "";

	weir_chan_get(stream->chan, "peer", peer, sizeof(peer));
	app_log("channel %u: connected to %s", stream->number, peer);
	stream->state = STREAM_OPEN;
	engine->last_active = engine->now;
	if (engine->settings->args->once)
		stop_listening(engine);
}

static void
on_closed(struct engine *engine, struct stream *stream, const struct weir_event *event)
{
	stream->state = STREAM_CLOSED;
	engine->stats.lost += event->length;
	engine->failed |= event->status != 0;
	if (!stream->failed)
		app_log("channel %u: %s", stream->number,
			event->status != 0 ? weir_chan_reason(stream->chan) : "closed cleanly");
}

static void
handle_events(struct engine *engine)
{
	struct weir_event events[EVENTS_PER_POLL];
	uint16_t count = weir_poll(engine->poller, events, RTE_DIM(events));

	for (const struct weir_event *event = events; event < events + count; event++) {
		if (event->type == WEIR_EVENT_REQUEST) {
			on_request(engine, event->chan);
		} else if (event->type == WEIR_EVENT_CONNECTED) {
			on_connected(engine, event->context);
		} else if (event->type == WEIR_EVENT_CLOSED) {
			on_closed(engine, event->context, event);
		} else if (event->type == WEIR_EVENT_LISTENER_FAILED) {
			app_log("the device behind %s was removed", engine->settings->args->listen);
			engine->failed = true;
			stop_listening(engine);
		}
	}
}

/* Takes @stream a step towards its end. True when it has got there. */
static bool
wind_down(struct engine *engine, struct stream *stream)
{
	bool sent_all = queue_length(&stream->outgoing) == 0;

	if (engine->give_up_time != 0 && engine->now > engine->give_up_time && !stream->failed)
		stream_fail(stream, "gave up %d s after the signal, with messages still waiting",
			    SIGNAL_GRACE_S);
	if (engine->stopping && stream->state == STREAM_OPEN)
		stream->state = STREAM_FLUSHING;
	if (stream->state == STREAM_FLUSHING && sent_all) {
		stream->state = STREAM_CLOSING;
		weir_close(stream->chan);
	}
	return stream->state == STREAM_CLOSED && stream->drained && sent_all &&
	       queue_length(&stream->incoming) == 0;
}

/* True when @stream is over. */
static bool
run_stream(struct engine *engine, struct stream *stream)
{
	if (stream->state == STREAM_CONNECTING)
		return engine->stopping;
	if (engine->settings->forward(&engine->settings->config, stream))
		engine->last_active = engine->now;
	return wind_down(engine, stream);
}

static void
run_streams(struct engine *engine)
{
	bool any_open = false;

	for (struct stream *stream = LIST_FIRST(&engine->streams), *next; stream != NULL;
	     stream = next) {
		next = LIST_NEXT(stream, link);
		any_open |= stream->state == STREAM_OPEN;
		if (run_stream(engine, stream))
			remove_stream(engine, stream);
	}
	if (any_open && engine->exit_idle != 0 &&
	    engine->now - engine->last_active >= engine->exit_idle)
		engine->stopping = true;
}

static void
run_timers(struct engine *engine)
{
	if (app_stop_requested() && engine->give_up_time == 0) {
		engine->give_up_time = engine->now + app_cycles(SIGNAL_GRACE_S * APP_SECOND);
		engine->stopping = true;
	}
	if (engine->stats_period != 0 && engine->now - engine->stats_time >= engine->stats_period) {
		stats_print_period(&engine->stats, &engine->stats_before,
				   engine->now - engine->stats_time);
		engine->stats_before = engine->stats;
		engine->stats_time = engine->now;
	}
}

static int
start_listening(struct engine *engine, const char *uri)
{
	engine->listener = weir_listen(engine->poller, uri, "accept=manual", NULL);
	if (engine->listener == NULL)
		return app_report_failure(rte_errno);
	app_log("listening at %s", uri);
	return EXIT_SUCCESS;
}

static int
start_connecting(struct engine *engine, const char *uri)
{
	struct stream *stream = add_stream(engine);

	if (stream == NULL) {
		app_log("out of memory");
		return EXIT_FAILURE;
	}
	stream->chan = weir_connect(engine->poller, uri, NULL, stream);
	if (stream->chan != NULL)
		return EXIT_SUCCESS;
	remove_stream(engine, stream);
	return app_report_failure(rte_errno);
}

static int
conclude(struct engine *engine)
{
	const struct port *port = engine->settings->config.port;

	if (port != NULL)
		engine->stats.lost += port_drops(port);
	stats_print_total(&engine->stats);
	if (engine->stats.lost != 0)
		app_log("%" PRIu64 " messages were lost", engine->stats.lost);
	return engine->failed || engine->stats.lost != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int
engine_run(const struct engine_settings *settings)
{
	const struct app_args *args = settings->args;
	struct engine engine = {
		.settings = settings,
		.poller = settings->config.poller,
		.exit_idle = app_cycles(settings->exit_idle_ns),
		.stats_period = app_cycles(settings->stats_period_ns),
		.stats_time = rte_rdtsc(),
	};
	int status = args->listen != NULL ? start_listening(&engine, args->listen)
					  : start_connecting(&engine, args->connect);

	if (status != EXIT_SUCCESS)
		return status;
	while (engine.listener != NULL || !LIST_EMPTY(&engine.streams)) {
		engine.now = rte_rdtsc();
		handle_events(&engine);
		run_streams(&engine);
		run_timers(&engine);
		if (engine.stopping)
			stop_listening(&engine);
	}
	return conclude(&engine);
}
