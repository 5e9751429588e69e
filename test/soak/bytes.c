/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing and checking a stream's bytes, by each of the calls that there are for it. */

#include "soak.h"

#define RUN_MAX 4096

static ssize_t
write_in_place(struct end *end, size_t *length)
{
	void *room;
	ssize_t result = weir_stream_reserve(end->stream, &room);

	if (result < 0)
		return result;
	*length = RTE_MIN(*length, (size_t)result);
	pattern_fill(room, *length, end->salt, end->sent);
	return weir_stream_commit(end->stream, *length) ?: (ssize_t)*length;
}

static ssize_t
write_copy(struct end *end, size_t length)
{
	uint8_t bytes[RUN_MAX];
	size_t first = between(0, length);
	const struct iovec parts[] = {{bytes, first}, {bytes + first, length - first}};

	pattern_fill(bytes, length, end->salt, end->sent);
	if (one_in(2))
		return weir_stream_writev(end->stream, parts, RTE_DIM(parts));
	return weir_stream_write(end->stream, bytes, length);
}

static ssize_t
place(struct end *end, size_t length)
{
	uint8_t bytes[RUN_MAX];
	ssize_t result;

	pattern_fill(bytes, length, end->salt, end->written);
	result = weir_stream_place(end->stream, bytes, length, end->written);
	if (result > 0) {
		end->written += result;
		end->placed_before = end->sent;
		tally.placed_bytes += result;
	}
	return result;
}

void
bytes_send(struct end *end)
{
	size_t length = between(1, end->longest);
	bool places = end->peer->exported && below(32) < end->transfers_in_16 &&
		      end->written + length <= AREA_SIZE;
	ssize_t result;

	if (places)
		result = place(end, length);
	else
		result = one_in(3) ? write_in_place(end, &length) : write_copy(end, length);
	/* The mapping is still on its way. */
	if (places && result == -ENOENT)
		return;
	EXPECT(result > 0 || result == -EAGAIN || result == -EPIPE);
	end->writable = result == (ssize_t)length;
	end->quota -= result > 0;
	end->sent += result > 0 && !places ? result : 0;
	world_advance(end, places ? "places" : "writes", result);
}

static ssize_t
read_some(struct end *end)
{
	uint8_t copy[RUN_MAX];
	const void *bytes = copy;
	uint32_t wanted = one_in(4) ? mostly_low(1, RUN_MAX) : RUN_MAX;
	uint32_t way = below(3);
	ssize_t result = way == 0   ? weir_stream_borrow(end->stream, &bytes)
			 : way == 1 ? weir_stream_peek(end->stream, copy, wanted)
				    : weir_stream_read(end->stream, copy, wanted);

	if (result <= 0)
		return result;
	EXPECT_THAT(end->received + result, <=, end->peer->sent);
	EXPECT(pattern_matches(bytes, result, end->peer->salt, end->received));
	EXPECT(way == 2 || weir_stream_consume(end->stream, result) == 0);
	return result;
}

void
bytes_receive(struct end *end)
{
	bool closed = end_saw(end, WEIR_EVENT_CLOSED);
	ssize_t result = read_some(end);

	end->readable = closed;
	if (result > 0) {
		end->received += result;
		tally.stream_bytes += result;
		if (end->received > end->peer->placed_before)
			transfers_passed(end, end->peer->written, 0);
		world_advance(end, "reads", result);
		return;
	}
	EXPECT(result == 0 || result == -ECONNRESET || (result == -EAGAIN && !closed));
	EXPECT(result == 0 || !closed || end->status != 0);
	if (result == 0)
		EXPECT_THAT(end->received, ==, end->peer->sent);
	end->at_eof |= result == 0;
	end->drained = closed;
}

static bool
is_at_rest(const struct weir_stream *from, const struct weir_stream *to)
{
	return from->tx.counters.tx_control_frames > 0 &&
	       from->tx.counters.tx_control_frames == to->rx.counters.rx_control_frames;
}

static void
age_direction(struct weir_stream *from, struct weir_stream *to)
{
	uint16_t back = between(1, 2 * to->rx.window);
	uint16_t lap = to->rx.word_mask + 1;

	from->tx.sent -= back;
	from->tx.limit -= back;
	to->rx.received -= back;
	to->rx.limit -= back;
	to->rx.heard -= lap;
	to->rx.stored -= lap;
	to->rx.completed -= lap;
	to->rx.posted -= lap;
}

/* rsocket's protocol starts them at 0. They can be moved once the first grants have arrived. */
void
bytes_age(struct talk *talk)
{
	struct weir_stream *a = talk->ends[0].stream;
	struct weir_stream *b = talk->ends[1].stream;

	if (talk->harmed) {
		talk->to_be_aged = false;
	} else if (end_is_open(&talk->ends[0]) && end_is_open(&talk->ends[1]) && is_at_rest(a, b) &&
		   is_at_rest(b, a)) {
		age_direction(a, b);
		age_direction(b, a);
		talk->to_be_aged = false;
	}
}
