/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_STREAM_H
#define WEIR_STREAM_H

/**
 * @file
 * Byte streams that speak rsocket's wire protocol. Include weir.h, not this.
 *
 * A stream belongs to its poller's owner, who makes every call here. Of a split
 * pair, the first poller runs all of it. Its events are a channel's, with "kind"
 * set to WEIR_KIND_STREAM, and these differences:
 *
 *   READABLE  Level: while bytes wait, or an end of input that no read has returned.
 *   WRITABLE  Edge: after CONNECTED, and when there is room after a call fell short.
 *   CLOSED    Comes by itself once both directions have ended. "length" counts bytes.
 *
 * A status of 0 means that a peer that is Weir confirmed every byte. rsocket
 * confirms nothing, so there it means that the device sent them all.
 *
 * The calls that write fail with -EAGAIN (full, or not open yet) or -EPIPE (shut
 * down, closing or closed). Those that read give 0 at the end of input, and fail with
 * -EAGAIN, or with -ECONNRESET after the last byte of a stream that was cut off.
 */

#include <sys/types.h>
#include <sys/uio.h>

/* Connecting. Each behaves as the channel call of the same name. */

struct weir_listener *weir_stream_listen(struct weir_poller *poller, const char *uri,
					 const char *options, void *context);
struct weir_stream *weir_stream_connect(struct weir_poller *poller, const char *uri,
					const char *options, void *context);
int weir_stream_accept(struct weir_stream *stream, struct weir_poller *poller, const char *options,
		       void *context);
int weir_stream_reject(struct weir_stream *stream, const char *reason);

/* Bytes */

/**
 * Take as many of the bytes as there is room for. The caller's memory is free on
 * return. The first write since a poll leaves at once, and short ones behind it
 * leave together, in the next poll at the latest. On shm, the room for a long write
 * may be only what the peer has granted, however empty the send ring is.
 *
 * @return How many were taken, or -errno if none of several was.
 */
ssize_t weir_stream_write(struct weir_stream *stream, const void *data, size_t length);
ssize_t weir_stream_writev(struct weir_stream *stream, const struct iovec *iov, unsigned int count);

/** Take up to that many of the bytes that have arrived. Asking for none gives 0. */
ssize_t weir_stream_read(struct weir_stream *stream, void *data, size_t length);
ssize_t weir_stream_readv(struct weir_stream *stream, const struct iovec *iov, unsigned int count);

/** Read, but leave the bytes. Half of "rx_ring" can always arrive while none is taken. */
ssize_t weir_stream_peek(struct weir_stream *stream, void *data, size_t length);

/* The same with no copy, in the rings themselves. A run stops at its ring's end. */

/**
 * Lend the next free run of the send ring. The loan ends with the next call that writes.
 *
 * @return The run's length, at least 1, or -errno.
 */
ssize_t weir_stream_reserve(struct weir_stream *stream, void **data);

/** Send the first @p length bytes of that run. 0, -EPIPE, or -EINVAL for more than was lent. */
int weir_stream_commit(struct weir_stream *stream, size_t length);

/**
 * Lend the next run of bytes that have arrived, until they are consumed or the stream
 * is released. A faulty peer can write to them meanwhile: copy a field before checking it.
 *
 * @return The run's length, or as a read does.
 */
ssize_t weir_stream_borrow(struct weir_stream *stream, const void **data);

/** Drop the next @p length bytes. 0, or -EINVAL for more than have arrived. */
int weir_stream_consume(struct weir_stream *stream, size_t length);

/* Direct placement, as rsocket's riomap() and riowrite() do it. */

/**
 * Let the peer write to this memory, which it knows by @p offset. The peer has the
 * mapping before any byte that is written after this call. It ends with
 * weir_stream_unmap() or WEIR_EVENT_CLOSED; do not free the memory before one of
 * them or weir_stream_release(). Through weir-proxyd, it must lie in memory from
 * weir_region_alloc(). May block.
 *
 * @return
 *   0, -ENOTCONN (not open), -EINVAL (0 bytes, 4 GiB or more, or offsets past 2^63),
 *   -EEXIST (it overlaps another's offsets), -ENOSPC (the peer's "map_size" is
 *   reached), or why the device cannot register it.
 */
int weir_stream_map(struct weir_stream *stream, void *addr, size_t length, uint64_t offset);

/**
 * End the mapping that starts at @p offset. On return the memory is the caller's alone,
 * and a write to it that was on its way resets the stream. May block. 0 or -ENOENT.
 */
int weir_stream_unmap(struct weir_stream *stream, uint64_t offset);

/**
 * Write into the peer's mappings at @p offset, in order with the stream's bytes. The peer
 * gets no event for it. This counts as a call that writes, and may take only a part.
 *
 * @return How many bytes were taken, or -ENXIO, with none taken, if any is not mapped.
 */
ssize_t weir_stream_place(struct weir_stream *stream, const void *data, size_t length,
			  uint64_t offset);

/* Ending */

/** End this direction after the bytes taken. The other goes on, for however long. */
void weir_stream_shutdown(struct weir_stream *stream);

/**
 * End both directions within "linger". A peer that is Weir delivers the bytes that it
 * took, so keep reading until WEIR_EVENT_CLOSED. rsocket drops what it has not sent.
 */
void weir_stream_close(struct weir_stream *stream);

/** As weir_abort(). rsocket has no way to tell this from a close. */
void weir_stream_abort(struct weir_stream *stream);

/** As weir_release(). May block, if the stream has mappings. */
void weir_stream_release(struct weir_stream *stream);

/* Asking. Each behaves as the channel call of the same name. */

void weir_stream_set_context(struct weir_stream *stream, void *context);
const char *weir_stream_reason(const struct weir_stream *stream);
int weir_stream_get(const struct weir_stream *stream, const char *key, char *text, size_t size);
int weir_stream_get_u64(const struct weir_stream *stream, const char *key, uint64_t *value);

#endif /* WEIR_STREAM_H */
