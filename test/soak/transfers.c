/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One-sided transfers, and the areas that streams place into. Bytes are overwritten as soon as
 * the library says that it is done with them, so that a late access shows.
 */

#include "soak.h"

#define SLICES_MAX 4
#define SPENT 0xee

static void
areas_make(struct end *end)
{
	end->areas = calloc(1, sizeof(*end->areas));
	EXPECT(end->areas != NULL);
	if (end->talk->is_stream)
		return;
	end->region =
		weir_region_register(end->actor.node->poller, end->areas, sizeof(*end->areas));
	EXPECT(end->region != NULL);
}

/* The token reaches the peer by magic. */
void
transfers_export(struct end *end)
{
	int result;

	if (!end_is_open(end) || end->actor.node->removed)
		return;
	areas_make(end);
	if (end->talk->is_stream)
		result = weir_stream_map(end->stream, end->areas->for_peers_writes, AREA_SIZE, 0);
	else
		result = weir_chan_export(end->chan, end->region, 0,
					  offsetof(struct areas, write_source),
					  WEIR_RIGHT_READ | WEIR_RIGHT_WRITE, &end->token);
	EXPECT_THAT(result, ==, 0);
	end->exported = true;
	world_advance(end, "exports", 0);
}

static uint32_t
cut_slices(const struct end *end, size_t offset, uint32_t length, struct weir_slice *slices)
{
	uint32_t count = length == 0 ? below(2) : between(1, SLICES_MAX);

	for (uint32_t i = 0; i < count; i++) {
		slices[i] = (struct weir_slice){end->region, offset,
						i + 1 < count ? between(0, length) : length};
		offset += slices[i].length;
		length -= slices[i].length;
	}
	return count;
}

static int
start_move(struct end *end, struct move move, bool notifies)
{
	struct weir_slice slices[SLICES_MAX];
	struct weir_transfer transfer = {
		.slices = slices,
		.flags = notifies ? WEIR_TRANSFER_NOTIFY : 0,
		.token = &end->peer->token,
		.offset =
			move.offset + (move.is_read ? offsetof(struct areas, for_peers_reads) : 0),
		.cookie = end->nb_moves,
		.tag = end->salt + end->sent,
	};
	uint8_t *ours = move.is_read ? end->areas->read_sink : end->areas->write_source;
	uint8_t *source = move.is_read ? end->peer->areas->for_peers_reads : ours;

	transfer.nb_slices =
		cut_slices(end, ours + move.offset - (uint8_t *)end->areas, move.length, slices);
	pattern_fill(source + move.offset, move.length, end->salt + move.is_read, move.offset);
	return (move.is_read ? weir_transfer_read : weir_transfer_write)(end->chan, &transfer);
}

bool
transfers_send(struct end *end)
{
	bool notifies = one_in(2);
	bool is_read = one_in(2);
	uint16_t *reach = is_read ? &end->read : &end->written;
	struct move move = {*reach, mostly_low(0, (AREA_SIZE - *reach) / 4), is_read};
	int result;

	if (!end->peer->exported || end->actor.node->removed)
		return false;
	if (end->areas == NULL)
		areas_make(end);
	result = start_move(end, move, notifies);
	world_advance(end, is_read ? "reads" : "writes", result ?: move.length);
	if (result != 0) {
		EXPECT(result == -EAGAIN || result == -EPIPE);
		end->writable = false;
		return true;
	}
	*reach += move.length;
	end->moves[end->nb_moves++] = move;
	end->quota--;
	if (notifies)
		end->items[end->sent++] =
			(struct item){move.length, is_read ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE,
				      end->written, end->read};
	return true;
}

void
transfers_take_done(struct end *end, const struct weir_event *event)
{
	const struct move *move = &end->moves[end->moves_done];

	EXPECT_THAT(end->moves_done, <, end->nb_moves);
	EXPECT(event->cookie == end->moves_done && event->length == move->length);
	EXPECT(event->status != 0 || !end->move_failed);
	end->moves_done++;
	end->move_failed |= event->status != 0;
	if (!move->is_read)
		memset(end->areas->write_source + move->offset, SPENT, move->length);
	else if (event->status == 0)
		EXPECT(pattern_matches(end->areas->read_sink + move->offset, move->length,
				       end->salt + 1, move->offset));
	tally.transfers += event->status == 0;
}

void
transfers_passed(struct end *end, uint16_t written, uint16_t read)
{
	if (written > end->peer_written)
		EXPECT(pattern_matches(end->areas->for_peers_writes + end->peer_written,
				       written - end->peer_written, end->peer->salt,
				       end->peer_written));
	if (read > end->peer_read)
		memset(end->areas->for_peers_reads + end->peer_read, SPENT, read - end->peer_read);
	end->peer_written = written;
	end->peer_read = read;
}

void
areas_retire(struct end *end)
{
	if (end->areas == NULL)
		return;
	if (end->status == 0)
		transfers_passed(end, end->peer->written, end->peer->read);
	EXPECT(weir_region_free(end->region) == 0);
	end->exported = false;
	memset(end->areas, 0, sizeof(*end->areas));
}

void
areas_free(struct end *end)
{
	if (end->areas != NULL && end->drained)
		EXPECT(is_all_zero(end->areas, sizeof(*end->areas)));
	free(end->areas);
}
