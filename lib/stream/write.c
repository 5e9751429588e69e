/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The calls that write. Bytes go straight from the caller's memory where the device copies
 * them as they are posted, and otherwise wait in the send ring.
 */

#include "base/copy.h"
#include "stream/stream.h"

/* A write up to this long costs less to copy than to send alone. */
#define SHORT_WRITE 1024

/* Short writes that have gathered this many bytes wait no longer. */
#define GATHER_MAX (16u << 10)

/* What keeps the next bytes from going now. Mappings go first. */
static inline enum weir_stall_cause
data_obstacle(const struct weir_stream *stream)
{
	const struct stream_tx *tx = &stream->tx;

	if (tx->buffers[tx->filling].length == 0)
		return WEIR_STALL_CREDIT;
	return stream_tx_obstacle(tx)
		       ?: (stream->maps.nb_untold > 0 ? WEIR_STALL_SENDQ : WEIR_STALL_NONE);
}

/* Sends one message from the start of "from", and returns its length, or 0. */
static inline uint32_t
send_data(struct weir_stream *stream, struct weir_sge from, uint8_t flags, bool from_ring)
{
	struct stream_tx *tx = &stream->tx;
	struct stream_buffer *to = &tx->buffers[tx->filling];
	uint32_t length = RTE_MIN(RTE_MIN(from.length, to->length), tx->segment);
	struct weir_send_wr wr = {
		.sges = &from,
		.nb_sges = 1,
		.opcode = WEIR_OP_WRITE,
		.flags = WEIR_WR_IMM | (length <= tx->max_inline ? WEIR_WR_INLINE : flags),
		.imm = stream_imm(stream, stream_word(STREAM_OP_DATA, length)),
		.remote_addr = to->addr,
		.rkey = to->rkey,
	};

	from.length = length;
	if (!stream_post(stream, &wr, STREAM_CARGO_BYTES, from_ring ? length : 0))
		return 0;
	to->addr += length;
	to->length -= length;
	if (to->length == 0)
		tx->filling = (tx->filling + 1) % STREAM_SLOTS;
	weir_count(tx->sent, 1);
	weir_count(tx->counters.tx_bytes, length);
	weir_count(tx->counters.tx_frames, 1);
	weir_count(tx->counters.tx_inline_frames, (wr.flags & WEIR_WR_INLINE) != 0);
	stream->conn.poller->pace.moved_data = true;
	return length;
}

void
stream_flush(struct weir_stream *stream)
{
	struct stream_tx *tx = &stream->tx;
	enum weir_stall_cause cause = WEIR_STALL_NONE;

	if (unlikely(stream->maps.nb_untold > 0))
		stream_maps_tell(stream);
	while (cause == WEIR_STALL_NONE && stream_unsent(tx) > 0) {
		uint32_t at = tx->posted & (tx->size - 1);
		struct weir_sge from = {tx->ring + at, RTE_MIN(stream_unsent(tx), tx->size - at),
					tx->lkey};

		cause = data_obstacle(stream);
		if (cause == WEIR_STALL_NONE && send_data(stream, from, 0, true) == 0)
			cause = WEIR_STALL_SENDQ;
	}
	if (tx->want == STREAM_WANTS_CREDIT && stream_tx_lacks_credit(tx))
		cause = WEIR_STALL_CREDIT;
	if (cause == WEIR_STALL_CREDIT && tx->stall.cause != cause)
		weir_count(tx->counters.tx_no_credit, 1);
	weir_stall_set(&tx->stall, cause);
}

static inline size_t
send_directly(struct weir_stream *stream, const uint8_t *data, size_t length)
{
	struct stream_tx *tx = &stream->tx;
	size_t most = length <= tx->max_inline ? length : tx->max_copy;
	size_t done = 0;

	if (stream_unsent(tx) > 0)
		stream_flush(stream);
	while (done < length && most > 0 && stream_unsent(tx) == 0 &&
	       data_obstacle(stream) == WEIR_STALL_NONE) {
		struct weir_sge from = {(void *)(uintptr_t)(data + done),
					RTE_MIN(length - done, most), 0};
		uint32_t sent = send_data(stream, from, WEIR_WR_COPY, false);

		if (sent == 0)
			break;
		done += sent;
	}
	return done;
}

/* One segment is on the wire while the next is copied. */
static inline size_t
ring_put(struct weir_stream *stream, const uint8_t *data, size_t length)
{
	struct stream_tx *tx = &stream->tx;
	size_t done = 0;

	while (done < length && stream_ring_room(tx) > 0) {
		struct weir_sge head = stream_ring_head(tx);
		uint32_t run =
			RTE_MIN(length - done,
				(size_t)RTE_MIN(head.length, RTE_MAX(tx->segment, GATHER_MAX)));

		weir_copy(head.addr, data + done, run);
		weir_count(tx->accepted, run);
		done += run;
		if (done < length)
			stream_flush(stream);
	}
	return done;
}

void
stream_want(struct weir_stream *stream, enum stream_want want)
{
	struct weir_conn *conn = &stream->conn;

	stream->tx.want = want;
	weir_source_clear(&conn->poller->sources, &conn->source,
			  WEIR_EVENT_BIT(WEIR_EVENT_WRITABLE));
}

int
stream_check_writable(struct weir_stream *stream)
{
	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (likely(stream->tx.takes_bytes && stream->conn.state == CONN_OPEN))
		return 0;
	if (stream->conn.ending)
		return weir_fail(EPIPE, "the stream has ended: %s", stream->conn.reason);
	if (stream->close.shut)
		return weir_fail(EPIPE, "%s",
				 stream->close.heard_close ? "the peer has closed the stream"
							   : "the stream is shut down for writing");
	return stream_would_block();
}

static inline void
end_write(struct weir_stream *stream, bool is_long)
{
	struct stream_tx *tx = &stream->tx;

	tx->lent = 0;
	if (stream_unsent(tx) > 0 &&
	    (!tx->has_written || is_long || stream_unsent(tx) >= GATHER_MAX))
		stream_flush(stream);
	if (stream_ring_room(tx) == 0)
		stream_want(stream, STREAM_WANTS_RING);
	tx->has_written = true;
	weir_stage_schedule(&tx->stage);
}

/*
 * Where bytes can skip the ring, parking a long write there doubles its cost. That is worth
 * it only if the ring has more room than the peer's next buffer will bring.
 */
static inline bool
waits_for_credit(struct weir_stream *stream, size_t length)
{
	struct stream_tx *tx = &stream->tx;

	if (length <= SHORT_WRITE || tx->max_copy == 0 || tx->size > stream->peer.first.length ||
	    !stream_tx_lacks_credit(tx))
		return false;
	stream_want(stream, STREAM_WANTS_CREDIT);
	return true;
}

static __rte_always_inline ssize_t
write_from(struct weir_stream *stream, const struct iovec *iov, unsigned int count)
{
	int result = stream_check_writable(stream);
	bool whole = true;
	size_t total = 0;

	if (unlikely(result < 0))
		return result;
	for (unsigned int i = 0; i < count && whole; i++) {
		const uint8_t *data = iov[i].iov_base;
		size_t length = iov[i].iov_len;
		size_t done = 0;

		if (length > SHORT_WRITE || (count == 1 && !stream->tx.has_written))
			done = send_directly(stream, data, length);
		if (done < length && !waits_for_credit(stream, length))
			done += ring_put(stream, data + done, length - done);
		whole = done == length;
		total += done;
	}
	end_write(stream, total > SHORT_WRITE);
	return total > 0 || whole ? (ssize_t)total : stream_would_block();
}

ssize_t
weir_stream_write(struct weir_stream *stream, const void *data, size_t length)
{
	return write_from(stream, &(struct iovec){(void *)(uintptr_t)data, length}, 1);
}

ssize_t
weir_stream_writev(struct weir_stream *stream, const struct iovec *iov, unsigned int count)
{
	return write_from(stream, iov, count);
}

ssize_t
weir_stream_reserve(struct weir_stream *stream, void **data)
{
	int result = stream_check_writable(stream);
	struct weir_sge head;

	if (unlikely(result < 0))
		return result;
	head = stream_ring_head(&stream->tx);
	stream->tx.lent = head.length;
	if (head.length == 0) {
		stream_want(stream, STREAM_WANTS_RING);
		return stream_would_block();
	}
	*data = head.addr;
	return head.length;
}

int
weir_stream_commit(struct weir_stream *stream, size_t length)
{
	struct stream_tx *tx = &stream->tx;
	int result = stream_check_writable(stream);

	if (unlikely(result < 0 && result != -EAGAIN))
		return result;
	if (unlikely(length > tx->lent))
		return weir_fail(EINVAL, "cannot commit %zu bytes, since only %u are reserved",
				 length, tx->lent);
	tx->lent = 0;
	if (length > 0) {
		weir_count(tx->accepted, length);
		end_write(stream, length > SHORT_WRITE);
	}
	return 0;
}
