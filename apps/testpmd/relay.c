/* SPDX-License-Identifier: BSD-3-Clause */

/* Each direction holds one burst, and reads no more until it is sent. That is the back-pressure. */

#include "testpmd/relay.h"

#include <inttypes.h>

#include <rte_string_fns.h>

#include "common/output.h"
#include "testpmd/engine.h"

/* An abort may overtake messages that the device has, so they get this long to arrive. */
#define ABORT_GRACE (100 * APP_MS)

bool
relay_pair(struct stream *requested, const struct target *onward)
{
	struct stream *partner = stream_create(requested->rx.task.worker, STREAM_UNDIALLED);

	if (partner == NULL)
		return false;
	partner->onward = *onward;
	partner->partner = requested;
	requested->partner = partner;
	refcount_get(&requested->refs);
	refcount_get(&partner->refs);
	task_wake(&partner->rx.task);
	return true;
}

/* With half the usual patience, so that the request can be rejected before its peer gives up. */
static struct weir_chan *
connect_onward(struct stream *stream)
{
	struct weir_poller *poller = stream->rx.task.worker->poller;
	char options[TARGET_TEXT_SIZE + 64];
	uint64_t timeout = 0;

	weir_poller_get_u64(poller, "connect_timeout", &timeout);
	snprintf(options, sizeof(options), "connect_timeout=%" PRIu64 "ns,%s",
		 RTE_MAX(timeout / 2, APP_MS), stream->onward.options);
	return weir_chan_connect(poller, stream->onward.uri, options, stream);
}

void
relay_dial(struct stream *stream)
{
	struct weir_chan *chan = connect_onward(stream);

	if (chan == NULL) {
		app_log("channel %" PRIu64 ": cannot relay it: %s", stream->partner->number,
			weir_last_error());
		publish(engine.failed, true);
		stream_abandon(stream);
		return;
	}
	stream_attach(stream, chan);
	stream->rx.state = STREAM_CONNECTING;
}

/* The request is answered only now, so that its peer cannot send into a relay with no way on. */
void
relay_on_settled(struct stream *stream, bool connected)
{
	struct stream *requested = stream->partner;

	if (!stream_is_accepted(requested))
		return;
	if (!connected)
		strlcpy(requested->refusal, "the relay cannot reach its onward address",
			sizeof(requested->refusal));
	task_wake(&requested->answer);
}

void
relay_receive(struct stream *stream)
{
	if (unlikely(stream->rx.doomed) && stream->rx.state == STREAM_OPEN)
		return;
	/* One that was open before the mode was set has nowhere to go, and waits. */
	if (stream->partner != NULL)
		stream_pass(stream, stream->partner);
	else if (stream->rx.hurried)
		stream_discard(stream);
}

static bool
has_unsent(const struct stream *stream)
{
	uint64_t queued = 0;

	if (observe(stream->loaded))
		return true;
	weir_chan_get_u64(stream->chan, "tx_queued", &queued);
	return queued > 0;
}

/* The partner closed cleanly, and all that it received has been passed to @stream. */
static enum task_next
carry_close(struct stream *stream)
{
	const struct stream *partner = stream->partner;
	uint64_t now = stream->rx.task.worker->now;

	/* Whatever the stream has received must be found first, since it cannot be passed on. */
	if (!stream->rx.hurried || stream->rx.busy_time == 0 || has_unsent(stream) ||
	    observe(partner->loaded)) {
		stream->rx.hurried = true;
		stream->rx.busy_time = now;
		return TASK_LATER;
	}
	stream->rx.doomed = observe(partner->dropped);
	if (!stream->rx.doomed)
		stream_close(stream);
	else if (!stream->closing && now - stream->rx.busy_time < app_cycles(ABORT_GRACE))
		return TASK_LATER;
	else
		stream_fail(stream,
			    "aborted, because channel %" PRIu64
			    " closed before it had taken all that this one received",
			    partner->number);
	return TASK_WAIT;
}

enum task_next
relay_carry_ending(struct stream *stream)
{
	struct stream *partner = stream->partner;

	if (likely(partner->rx.state != STREAM_CLOSED))
		return TASK_WAIT;
	if (partner->rx.clean && !observe(partner->failed))
		return stream->rx.state == STREAM_OPEN && partner->rx.drained ? carry_close(stream)
									      : TASK_WAIT;
	if (stream->rx.state == STREAM_OPEN)
		stream_fail(stream, "aborted, because channel %" PRIu64 " failed", partner->number);
	stream->rx.hurried = true;
	if (!partner->rx.hurried) {
		partner->rx.hurried = true;
		task_wake(&partner->rx.task);
	}
	return stream->rx.state == STREAM_CLOSED ? TASK_AGAIN : TASK_WAIT;
}

static uint64_t
messages_brought(const struct stream *stream)
{
	return stream->rx.messages + (stream->rx.state == STREAM_OPEN && stream_has_unread(stream));
}

/* The side that has sent more, so that one-way traffic loses nothing. */
static struct stream *
first_to_close(struct stream *stream)
{
	struct stream *accepted = stream_is_accepted(stream) ? stream : stream->partner;
	struct stream *onward = accepted->partner;

	if (onward->rx.state < STREAM_OPEN || messages_brought(onward) > messages_brought(accepted))
		return onward;
	return accepted;
}

void
relay_close(struct stream *stream)
{
	struct stream *partner = stream->partner;

	if (stream->closing || partner->closing)
		return;
	stream->rx.hurried = partner->rx.hurried = true;
	task_wake(&stream->rx.task);
	task_wake(&partner->rx.task);
	if (stream->rx.state != STREAM_CLOSED && partner->rx.state != STREAM_CLOSED)
		stream_close(first_to_close(stream));
}
