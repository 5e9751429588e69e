/* SPDX-License-Identifier: BSD-3-Clause */

/* Direct placement: the peer's mappings, and writing to them. */

#include <inttypes.h>

#include "base/copy.h"
#include "stream/stream.h"

const char *
stream_hear_map(struct weir_stream *stream, uint32_t index)
{
	struct stream_maps *maps = &stream->maps;
	struct stream_entry entry;

	if (index >= stream->terms.map_size)
		return "a mapping outside the map";
	entry.buffer = stream_buffer_read(&maps->table[index].buffer);
	entry.offset = __atomic_load_n(&maps->table[index].offset, __ATOMIC_RELAXED);
	if (stream_range_wraps(entry.buffer.addr, entry.buffer.length) ||
	    stream_range_wraps(entry.offset, entry.buffer.length))
		return "a mapping past the end of memory";
	maps->theirs[index] = entry;
	maps->nb_theirs = RTE_MAX(maps->nb_theirs, index + 1);
	return NULL;
}

/* What the first mapping that covers "offset" has from there on. It is empty if none does. */
static struct stream_buffer
find_target(const struct stream_maps *maps, uint64_t offset)
{
	for (uint32_t i = 0; i < maps->nb_theirs; i++) {
		struct stream_buffer buffer = maps->theirs[i].buffer;
		uint64_t skip = offset - maps->theirs[i].offset;

		if (skip < buffer.length)
			return (struct stream_buffer){buffer.addr + skip, buffer.rkey,
						      buffer.length - skip};
	}
	return (struct stream_buffer){0};
}

static int
check_mapped(const struct stream_maps *maps, uint64_t offset, size_t length)
{
	for (size_t done = 0, run; done < length; done += run) {
		run = find_target(maps, offset + done).length;
		if (run == 0)
			return weir_fail(ENOENT, "the peer has mapped nothing at offset %" PRIu64,
					 offset + done);
	}
	return 0;
}

/* Sends one WRITE from the start of "data", and returns its length, or 0. */
static uint32_t
place_segment(struct weir_stream *stream, const void *data, size_t length, uint64_t offset)
{
	struct stream_tx *tx = &stream->tx;
	struct stream_buffer to = find_target(&stream->maps, offset);
	struct weir_sge from = stream_ring_head(tx);
	struct weir_send_wr wr = {
		.sges = &from,
		.nb_sges = 1,
		.opcode = WEIR_OP_WRITE,
		.remote_addr = to.addr,
		.rkey = to.rkey,
	};

	from.length =
		RTE_MIN(length, (size_t)RTE_MIN(from.length, RTE_MIN(to.length, tx->segment)));
	if (from.length == 0 || !stream_may_place(stream))
		return 0;
	weir_copy(from.addr, data, from.length);
	wr.flags = from.length <= tx->max_inline ? WEIR_WR_INLINE : 0;
	if (!stream_post(stream, &wr, STREAM_CARGO_BYTES, from.length))
		return 0;
	weir_count(tx->accepted, from.length);
	weir_count(tx->counters.tx_placed_bytes, from.length);
	stream->conn.poller->pace.moved_data = true;
	return from.length;
}

ssize_t
weir_stream_place(struct weir_stream *stream, const void *data, size_t length, uint64_t offset)
{
	int result = stream_check_writable(stream) ?: check_mapped(&stream->maps, offset, length);
	uint32_t run = 1;
	size_t done = 0;

	if (result < 0)
		return result;
	stream->tx.lent = 0;
	stream_flush(stream);
	for (; done < length && run > 0; done += run)
		run = place_segment(stream, RTE_PTR_ADD(data, done), length - done, offset + done);
	if (done < length || stream_ring_room(&stream->tx) == 0)
		stream_want(stream, STREAM_WANTS_DEVICE);
	return done > 0 || length == 0 ? (ssize_t)done : stream_would_block();
}
