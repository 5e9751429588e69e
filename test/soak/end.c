/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The application at one end, from connecting to releasing. It reads and writes only when an
 * event has said that it can, so a lost event shows as a stall.
 */

#include "soak.h"

static const char *const event_names[] = {"request", "connected", "readable", "writable",
					  "done",    "tx ended",  "closed",   "listener failed"};

static bool
end_is_split(const struct end *end)
{
	return !end->talk->is_stream && end->actor.node->tx_turn.step != NULL;
}

/* Events */

static void
check_event(const struct end *end, const struct weir_event *event, bool from_tx_poller)
{
	enum weir_event_type type = event->type;
	bool is_tx_event = type == WEIR_EVENT_WRITABLE || type == WEIR_EVENT_DONE ||
			   type == WEIR_EVENT_TX_ENDED;

	EXPECT(event->kind == (end->talk->is_stream ? WEIR_KIND_STREAM : WEIR_KIND_CHAN));
	EXPECT(end->talk->is_stream ? event->stream == end->stream : event->chan == end->chan);
	EXPECT(!end_saw(end, WEIR_EVENT_CLOSED));
	EXPECT(from_tx_poller == (is_tx_event && end_is_split(end)));
	EXPECT(!end->released || from_tx_poller);
	EXPECT(!is_tx_event || !end_saw(end, WEIR_EVENT_TX_ENDED));
	if (type == WEIR_EVENT_REQUEST || type == WEIR_EVENT_CONNECTED)
		EXPECT(!end_saw(end, type) && !end_saw(end, WEIR_EVENT_CONNECTED));
	else if (type != WEIR_EVENT_CLOSED)
		EXPECT(end_saw(end, WEIR_EVENT_CONNECTED));
	else
		EXPECT(end_saw(end, WEIR_EVENT_TX_ENDED) ==
		       (end_is_split(end) && end_saw(end, WEIR_EVENT_WRITABLE)));
}

static void
take_closed(struct end *end, const struct weir_event *event)
{
	end->status = event->status;
	end->discarded = event->length;
	end->readable = true;
	end->talk->harmed |= end->status == -ENOBUFS && !end_saw(end, WEIR_EVENT_CONNECTED);
	EXPECT_THAT(end->moves_done, ==, end->nb_moves);
	EXPECT(end->status != 0 || !end->move_failed);
	EXPECT(!end->aborted || end->status == -ECONNABORTED);
	/* Nothing here ever breaks the protocol, but for a mapping that ends under a write. */
	EXPECT(end->status != -EPROTO || (end->talk->is_stream && end->talk->harmed));
	tally.clean_closes += end->status == 0;
	tally.other_closes += end->status != 0;
	tally.silent_peers += end->status == -ETIMEDOUT;
	tally.refused_connections += end->status == -ENOBUFS;
}

void
end_take_event(struct end *end, const struct weir_event *event, bool from_tx_poller)
{
	EXPECT(event->type < RTE_DIM(event_names));
	if (event->type == WEIR_EVENT_LISTENER_FAILED) {
		EXPECT(event->listener == end->listener && end->door->removed);
		return;
	}
	if (end->chan == NULL && end->stream == NULL) {
		EXPECT(event->type == WEIR_EVENT_REQUEST || event->type == WEIR_EVENT_CONNECTED);
		if (end->talk->is_stream)
			end->stream = event->stream;
		else
			end->chan = event->chan;
	}
	if (event->type != WEIR_EVENT_READABLE) {
		world.progress++;
		world_note(end, event_names[event->type], event->status,
			   event->type == WEIR_EVENT_CLOSED ? conn_reason(end_conn(end)) : NULL);
	}
	check_event(end, event, from_tx_poller);
	end->readable |= event->type == WEIR_EVENT_READABLE;
	end->writable |= event->type == WEIR_EVENT_WRITABLE;
	if (event->type == WEIR_EVENT_DONE)
		transfers_take_done(end, event);
	else if (event->type == WEIR_EVENT_CLOSED)
		take_closed(end, event);
	end->seen |= WEIR_EVENT_BIT(event->type);
}

/* Opening */

static void
end_connect(struct end *end, const char *uri)
{
	struct weir_poller *poller = end->actor.node->poller;

	if (end->talk->is_stream)
		end->stream = weir_stream_connect(poller, uri, end->options, end);
	else
		end->chan = weir_chan_connect(poller, uri, end->options, end);
	if (end_conn(end) != NULL)
		return;
	EXPECT(rte_errno == ENOBUFS);
	tally.refused_connections++;
	end->talk->harmed = end->released = true;
}

static void
end_listen(struct end *end, const char *uri)
{
	bool by_hand = end->door != end->actor.node || one_in(3);
	char options[2 * OPTIONS_MAX];

	snprintf(options, sizeof(options), "%s,accept=%s", end->options,
		 by_hand ? "manual" : "auto");
	end->listener = (end->talk->is_stream ? weir_stream_listen : weir_chan_listen)(
		end->door->poller, uri, options, end);
	EXPECT(end->listener != NULL);
}

static void
end_start(struct end *end)
{
	char uri[sizeof("sim://talk-0")] = "sim://talk-0";

	uri[strlen(uri) - 1] += end->talk - world.talks;
	end->started = true;
	world.progress++;
	world_note(end, "starts, with a quota of", end->quota, end->options);
	(end->door == NULL ? end_connect : end_listen)(end, uri);
}

static void
end_answer(struct end *end)
{
	struct weir_poller *poller = end->actor.node->poller;

	end->answered = true;
	if (world.mishaps_harm && one_in(16)) {
		world_advance(end, "rejects", 0);
		EXPECT((end->talk->is_stream ? weir_stream_reject(end->stream, "no")
					     : weir_chan_reject(end->chan, "no")) == 0);
		end->talk->harmed = end->released = true;
		return;
	}
	world_advance(end, "accepts", 0);
	EXPECT((end->talk->is_stream ? weir_stream_accept(end->stream, poller, NULL, end)
				     : weir_chan_accept(end->chan, poller, NULL, end)) == 0);
}

/* Ending */

static bool
has_sent_all(const struct end *end)
{
	return end->quota == 0;
}

static bool
is_time_to_part(const struct end *end)
{
	if (end->parting == PARTS_AFTER_PEER)
		return end->at_eof;
	if (end->parting == PARTS_WHEN_BOTH_DONE)
		return has_sent_all(end->peer) && end->received == end->peer->sent &&
		       end->peer->received == end->sent && end->moves_done == end->nb_moves;
	return true;
}

static void
end_part(struct end *end)
{
	bool half = end->parting == PARTS_AFTER_PEER || end->parting == PARTS_BY_SHUTDOWN;

	end->parted = true;
	world_advance(end, half ? "shuts down" : "closes", 0);
	if (end->chan != NULL)
		weir_chan_close(end->chan);
	else
		(half ? weir_stream_shutdown : weir_stream_close)(end->stream);
}

void
end_abort(struct end *end)
{
	end->talk->harmed = true;
	end->aborted |= end_is_open(end);
	world_advance(end, "aborts", 0);
	if (end->chan != NULL)
		weir_chan_abort(end->chan);
	else
		weir_stream_abort(end->stream);
}

void
end_release(struct end *end)
{
	if (world.held == end)
		mishaps_lift_hold();
	end->talk->harmed |= !end_saw(end, WEIR_EVENT_CLOSED);
	world_advance(end, "releases", 0);
	if (end->chan != NULL)
		weir_chan_release(end->chan);
	else
		weir_stream_release(end->stream);
	end->released = true;
}

bool
end_is_over(const struct end *end)
{
	return end->started && end->listener == NULL && end_conn(end) == NULL;
}

void
end_check_outcome(const struct end *end)
{
	const struct end *peer = end->peer;

	if (!end->talk->harmed) {
		EXPECT(end_saw(end, WEIR_EVENT_CLOSED));
		EXPECT_THAT(end->status, ==, 0);
	}
	if (!end_saw(end, WEIR_EVENT_CLOSED))
		return;
	EXPECT_THAT(peer->received + end->discarded, <=, end->sent);
	if (end->status != 0)
		return;
	EXPECT_THAT(end->discarded, ==, 0);
	if (end->drained)
		EXPECT_THAT(end->received, ==, peer->sent);
	if (peer->drained)
		EXPECT_THAT(peer->received, ==, end->sent);
}

/* A step */

static bool
may_send(const struct end *end)
{
	return end_saw(end, WEIR_EVENT_WRITABLE) && !end_saw(end, WEIR_EVENT_TX_ENDED) &&
	       !end_saw(end, WEIR_EVENT_CLOSED) && !end->parted && !end->talk->to_be_aged;
}

static void
end_send(struct end *end)
{
	if (has_sent_all(end)) {
		if (is_time_to_part(end))
			end_part(end);
	} else if (end->writable) {
		(end->talk->is_stream ? bytes_send : messages_send)(end);
	}
}

static void
end_use(struct end *end)
{
	if (end->talk->to_be_aged)
		bytes_age(end->talk);
	else if (end->peer->transfers_in_16 > 0 && end->areas == NULL &&
		 end_saw(end, WEIR_EVENT_CONNECTED))
		transfers_export(end);
	if (end->readable && !end->drained && one_in(2))
		(end->talk->is_stream ? bytes_receive : messages_receive)(end);
	else if (may_send(end))
		end_send(end);
	if (end->drained) {
		areas_retire(end);
		end_release(end);
	}
}

void
end_step(struct actor *actor)
{
	struct end *end = container_of(actor, struct end, actor);
	bool has_arrived = end->chan != NULL || end->stream != NULL;

	if (!end->started) {
		end_start(end);
	} else if (end->listener != NULL && (has_arrived || end_is_over(end->peer))) {
		world_advance(end, "stops listening", 0);
		weir_listener_close(end->listener);
		end->listener = NULL;
	} else if (end_conn(end) == NULL) {
		return;
	} else if (end_saw(end, WEIR_EVENT_REQUEST) && !end->answered) {
		end_answer(end);
	} else {
		end_use(end);
	}
}
