/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that take bytes out of the receive ring. */

#include "base/copy.h"
#include "stream/stream.h"

static void
stop_readable(struct weir_conn *conn)
{
	weir_source_clear(&conn->poller->sources, &conn->source,
			  WEIR_EVENT_BIT(WEIR_EVENT_READABLE));
}

/* A peer that broke the protocol is not believed about its end either. */
static ssize_t
nothing_to_read(struct weir_stream *stream)
{
	struct weir_conn *conn = &stream->conn;
	bool closed = conn->state == CONN_CLOSED;
	bool ended = stream->close.heard_end && conn->status != -EPROTO;

	if (stream->close.heard_end) {
		stream->close.end_reported = true;
		stop_readable(conn);
	}
	if (ended || (closed && conn->status == 0))
		return 0;
	if (closed)
		return weir_fail(ECONNRESET, "%s", conn->reason);
	return stream_would_block();
}

/* How many bytes wait, or else the result of a read. */
static inline ssize_t
readable(struct weir_stream *stream)
{
	if (weir_check_unforked() < 0)
		return -ECHILD;
	return stream_unread(&stream->rx) ?: nothing_to_read(stream);
}

static inline void
ring_copy_out(const struct stream_rx *rx, uint64_t position, void *to, uint32_t length)
{
	uint32_t at = position & (rx->size - 1);
	uint32_t run = RTE_MIN(length, rx->size - at);

	weir_copy(to, rx->ring + at, run);
	if (unlikely(run < length))
		weir_copy(RTE_PTR_ADD(to, run), rx->ring, length - run);
}

static inline void
take(struct weir_stream *stream, uint32_t length)
{
	struct stream_rx *rx = &stream->rx;

	weir_count(rx->taken, length);
	if (stream_unread(rx) == 0 && !stream->close.heard_end)
		stop_readable(&stream->conn);
	if (unlikely(stream->conn.state != CONN_OPEN))
		return;
	stream->conn.poller->pace.moved_data = true;
	if (stream_owes_buffer(stream) || unlikely(stream->close.heard_end))
		weir_stage_schedule(&stream->tx.stage);
}

static inline ssize_t
peek_into(struct weir_stream *stream, const struct iovec *iov, unsigned int count)
{
	ssize_t waiting;
	ssize_t done = 0;

	for (; count > 0 && iov->iov_len == 0; count--)
		iov++;
	waiting = count == 0 ? 0 : readable(stream);
	for (unsigned int i = 0; i < count && done < waiting; i++) {
		uint32_t length = RTE_MIN(iov[i].iov_len, (size_t)(waiting - done));

		if (length > 0)
			ring_copy_out(&stream->rx, stream->rx.taken + done, iov[i].iov_base,
				      length);
		done += length;
	}
	return waiting <= 0 ? waiting : done;
}

ssize_t
weir_stream_readv(struct weir_stream *stream, const struct iovec *iov, unsigned int count)
{
	ssize_t done = peek_into(stream, iov, count);

	if (done > 0)
		take(stream, done);
	return done;
}

ssize_t
weir_stream_read(struct weir_stream *stream, void *data, size_t length)
{
	return weir_stream_readv(stream, &(struct iovec){data, length}, 1);
}

ssize_t
weir_stream_peek(struct weir_stream *stream, void *data, size_t length)
{
	return peek_into(stream, &(struct iovec){data, length}, 1);
}

ssize_t
weir_stream_borrow(struct weir_stream *stream, const void **data)
{
	const struct stream_rx *rx = &stream->rx;
	ssize_t waiting = readable(stream);
	uint32_t at;

	if (waiting <= 0)
		return waiting;
	at = rx->taken & (rx->size - 1);
	*data = rx->ring + at;
	return RTE_MIN((uint32_t)waiting, rx->size - at);
}

int
weir_stream_consume(struct weir_stream *stream, size_t length)
{
	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (unlikely(length > stream_unread(&stream->rx)))
		return weir_fail(EINVAL, "cannot consume %zu bytes, since only %u have arrived",
				 length, stream_unread(&stream->rx));
	if (length > 0)
		take(stream, length);
	return 0;
}
