/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream's life: opening, closing and failing. */

#include "testpmd/stream.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/output.h"
#include "testpmd/engine.h"
#include "testpmd/notices.h"
#include "testpmd/relay.h"

struct stream *
stream_create(struct worker *worker, enum stream_state state)
{
	struct stream *stream = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*stream));

	if (stream == NULL)
		return NULL;
	memset(stream, 0, sizeof(*stream));
	stream->rx.state = state;
	task_init(&stream->rx.task, stream_run_rx, worker, &stream->refs);
	task_init(&stream->tx.task, stream_run_tx, worker->tx_worker, &stream->refs);
	tally(&worker->load, 1);
	tally(&engine.streams, 1);
	return stream;
}

void
stream_attach(struct stream *stream, struct weir_chan *chan)
{
	stream->chan = chan;
	weir_chan_get_u64(chan, "number", &stream->number);
}

void
stream_fail(struct stream *stream, const char *format, ...)
{
	va_list arguments;
	char cause[512];

	if (__atomic_exchange_n(&stream->failed, true, __ATOMIC_ACQ_REL))
		return;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	app_log("channel %" PRIu64 ": %s", stream->number, cause);
	publish(engine.failed, true);
	task_wake(&stream->rx.task);
}

/* The attempt to connect is over, one way or the other. */
static void
stream_settle(struct stream *stream, bool connected)
{
	if (stream->partner != NULL)
		relay_on_settled(stream, connected);
	if (!stream->rx.awaited)
		return;
	tally(&engine.dial_failures, !connected);
	tally(&engine.dialling, -1);
	notices_wake();
}

static void
stream_on_connected(struct stream *stream)
{
	struct worker *worker = stream->rx.task.worker;
	char peer[TARGET_TEXT_SIZE] = "";

	weir_chan_get(stream->chan, "peer", peer, sizeof(peer));
	app_log("channel %" PRIu64 ": connected to %s", stream->number, peer);
	stream->rx.state = STREAM_OPEN;
	stream->rx.open_time = worker->now;
	worker_note_activity(worker);
	tally(&engine.open_streams, 1);
	if (stream_is_accepted(stream))
		publish(engine.has_served, true);
	stream_settle(stream, true);
}

static void
stream_end(struct stream *stream)
{
	if (stream->rx.state == STREAM_OPEN)
		tally(&engine.open_streams, -1);
	else
		stream_settle(stream, false);
	stream->rx.state = STREAM_CLOSED;
	publish(stream->ended, true);
	task_wake(&stream->tx.task);
	task_wake(&stream->rx.task);
	if (stream->partner != NULL)
		task_wake(&stream->partner->rx.task);
}

void
stream_abandon(struct stream *stream)
{
	stream->chan = NULL;
	stream->rx.drained = true;
	stream_end(stream);
}

static void
stream_on_closed(struct stream *stream, const struct weir_event *event)
{
	stream->rx.clean = event->status == 0;
	stats_add(stream->rx.task.worker->stats.lost, event->length);
	if (!observe(stream->failed) && !stream->rx.cancelled) {
		app_log("channel %" PRIu64 ": %s", stream->number,
			stream->rx.clean ? "closed cleanly" : weir_chan_reason(stream->chan));
		if (!stream->rx.clean)
			publish(engine.failed, true);
	}
	stream_end(stream);
}

void
stream_on_event(struct stream *stream, const struct weir_event *event)
{
	switch (event->type) {
	case WEIR_EVENT_READABLE:
		worker_note_activity(stream->rx.task.worker);
		task_wake(&stream->rx.task);
		break;
	case WEIR_EVENT_WRITABLE:
		stream->tx.writable = true;
		task_wake(&stream->tx.task);
		break;
	case WEIR_EVENT_TX_ENDED:
		stream->tx.closed = true;
		break;
	case WEIR_EVENT_CONNECTED:
		stream_on_connected(stream);
		task_wake(&stream->rx.task);
		break;
	case WEIR_EVENT_CLOSED:
		stream_on_closed(stream, event);
		break;
	default:
		break;
	}
}

void
stream_close(struct stream *stream)
{
	if (stream->closing)
		return;
	/* An accepted one has a peer, so it is left to open and then closes cleanly. */
	stream->rx.cancelled = stream->rx.state < STREAM_OPEN && !stream_is_accepted(stream);
	stream->rx.hurried = true;
	publish(stream->closing, true);
	task_wake(&stream->rx.task);
	task_wake(&stream->tx.task);
}

void
stream_establish(struct stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	enum stream_verdict verdict = observe(stream->verdict);

	if (rx->state == STREAM_UNDIALLED)
		relay_dial(stream);
	else if (rx->state == STREAM_REQUESTED && verdict == STREAM_ACCEPTED)
		rx->state = STREAM_CONNECTING;
	else if (rx->state == STREAM_REQUESTED && verdict == STREAM_REFUSED)
		stream_abandon(stream);
	if (rx->state == STREAM_CONNECTING && (rx->cancelled || observe(stream->failed)))
		weir_chan_abort(stream->chan);
}

/* A run that was to send an exact number has failed if the peer left before that. */
static void
stream_check_count(struct stream *stream)
{
	const struct forward_settings *settings = &stream->rx.task.worker->settings;

	if (settings->closes_after_count && settings->mode == FORWARD_TXONLY && stream->rx.clean &&
	    !stream->closing && stream->partner == NULL && stream->tx.messages < settings->count)
		stream_fail(stream, "the peer closed after %" PRIu64 " of %" PRIu64 " messages",
			    stream->tx.messages, settings->count);
}

void
stream_retire(struct stream *stream)
{
	stream_check_count(stream);
	weir_chan_release(stream->chan);
	LIST_REMOVE(stream, rx.link);
	if (stream->partner != NULL) {
		task_wake(&stream->partner->rx.task);
		refcount_put(&stream->partner->refs);
	}
	tally(&stream->rx.task.worker->load, -1);
	tally(&engine.streams, -1);
	notices_wake();
}
