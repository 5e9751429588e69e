/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_STREAM_H
#define WEIR_STREAM_H

/**
 * @file
 * Byte streams that speak rsocket's wire protocol.
 *
 * A stream belongs to its poller's owner. Of a split pair, the first poller runs all of it.
 * Its events are a channel's, with "kind" set to WEIR_KIND_STREAM, and these differences:
 *
 *   READABLE  Level: while bytes wait, or an end of input that no read has returned.
 *   WRITABLE  Edge: after CONNECTED, and when there is room after a call fell short.
 *   CLOSED    Comes by itself once both directions have ended. "length" counts bytes.
 *
 * A status of 0 means that a peer that is Weir confirmed every byte. rsocket
 * confirms nothing, so there it means that the device sent them all.
 */

#include <sys/types.h>
#include <sys/uio.h>

#include "weir_poller.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Connecting */

/**
 * Listen for streams, as weir_chan_listen() does for channels. Owner; may block.
 *
 * @return The listener, or NULL with the errors of that call.
 */
struct weir_listener *weir_stream_listen(struct weir_poller *poller, const char *uri,
					 const char *options, void *context);

/**
 * Start to connect a stream, as weir_chan_connect() does a channel. Owner; may block when
 * it opens a device or chooses one by route.
 *
 * @return The stream, or NULL with the errors of that call.
 */
struct weir_stream *weir_stream_connect(struct weir_poller *poller, const char *uri,
					const char *options, void *context);

/**
 * Accept a requested stream onto @p poller, as weir_chan_accept() does a channel.
 * Thread that got the request; may block when it opens a device.
 *
 * @return 0, or the errors of that call, with the request still unanswered.
 */
int weir_stream_accept(struct weir_stream *stream, struct weir_poller *poller, const char *options,
		       void *context);

/**
 * Refuse a requested stream and release its handle, as weir_chan_reject() does a channel.
 * Thread that got the request.
 *
 * @return 0, or -EINVAL if the stream is not an unanswered request or the reason is too long.
 */
int weir_stream_reject(struct weir_stream *stream, const char *reason);

/* Bytes */

/**
 * Take as many of the bytes as there is room for. The caller's memory is free on
 * return. The first write since a poll leaves at once, and short ones behind it
 * leave together, in the next poll at the latest. On shm, the room for a long write
 * may be only what the peer has granted, however empty the send ring is. Owner.
 *
 * @return
 *   How many were taken, -EAGAIN (full or not open yet; WEIR_EVENT_WRITABLE follows),
 *   or -EPIPE (shut down, closing or closed).
 */
ssize_t weir_stream_write(struct weir_stream *stream, const void *data, size_t length);

/**
 * Write from @p count buffers in turn. Owner.
 *
 * @return As weir_stream_write().
 */
ssize_t weir_stream_writev(struct weir_stream *stream, const struct iovec *iov, unsigned int count);

/**
 * Take up to @p length of the bytes that have arrived. Owner.
 *
 * @return
 *   How many were stored; 0 at the end of input, or if none were asked for; -EAGAIN (none
 *   for now); or -ECONNRESET after the last byte of a stream that was cut off.
 */
ssize_t weir_stream_read(struct weir_stream *stream, void *data, size_t length);

/**
 * Read into @p count buffers in turn. Owner.
 *
 * @return As weir_stream_read().
 */
ssize_t weir_stream_readv(struct weir_stream *stream, const struct iovec *iov, unsigned int count);

/**
 * Read, but leave the bytes. Half of "rx_ring" can always arrive while none is taken. Owner.
 *
 * @return As weir_stream_read().
 */
ssize_t weir_stream_peek(struct weir_stream *stream, void *data, size_t length);

/* Bytes with no copy */

/**
 * Lend the next free run of the send ring, which stops at the ring's end. The loan ends with
 * the next call that writes, commits or places bytes. Owner.
 *
 * @return The run's length, at least 1, or the errors of weir_stream_write().
 */
ssize_t weir_stream_reserve(struct weir_stream *stream, void **data);

/**
 * Send the first @p length bytes of the run that weir_stream_reserve() lent. Owner.
 *
 * @return 0, -EPIPE, or -EINVAL for more than was lent.
 */
int weir_stream_commit(struct weir_stream *stream, size_t length);

/**
 * Lend the next run of bytes that have arrived, which stops at the ring's end, until they are
 * consumed or the stream is released. A faulty peer can write to them meanwhile: copy a field
 * before checking it. Owner.
 *
 * @return The run's length, or else as weir_stream_read().
 */
ssize_t weir_stream_borrow(struct weir_stream *stream, const void **data);

/**
 * Drop the next @p length bytes that have arrived. Owner.
 *
 * @return 0, or -EINVAL for more than have arrived.
 */
int weir_stream_consume(struct weir_stream *stream, size_t length);

/* Direct placement */

/**
 * Let the peer write to this memory, which it knows by @p offset, as rsocket's riomap() does.
 * The peer has the mapping before any byte that is written after this call. It ends with
 * weir_stream_unmap() or WEIR_EVENT_CLOSED; do not free the memory before one of them or
 * weir_stream_release(). Through weir-proxyd, it must lie in memory from weir_region_alloc().
 * Owner; may block.
 *
 * @return
 *   0, -EINVAL (empty, 4 GiB or more, or offsets past 2^63), -EPERM (it holds message
 *   buffers), -ENOTCONN, -EEXIST (it overlaps another's offsets), or -ENOSPC (the peer's
 *   "map_size" is reached).
 */
int weir_stream_map(struct weir_stream *stream, void *addr, size_t length, uint64_t offset);

/**
 * End the mapping that starts at @p offset. On return the memory is the caller's alone,
 * and a write to it that was on its way resets the stream. Owner; may block.
 *
 * @return 0, or -ENOENT if the stream has no such mapping, or no longer.
 */
int weir_stream_unmap(struct weir_stream *stream, uint64_t offset);

/**
 * Write into the peer's mappings at @p offset, in order with the stream's bytes, as rsocket's
 * riowrite() does. The peer gets no event for it. Owner.
 *
 * @return As weir_stream_write(), or -ENOENT, with no byte taken, if any is not mapped.
 */
ssize_t weir_stream_place(struct weir_stream *stream, const void *data, size_t length,
			  uint64_t offset);

/* Ending */

/** End this direction after the bytes taken. The other goes on, for however long. Owner. */
void weir_stream_shutdown(struct weir_stream *stream);

/**
 * Close both directions cleanly, within "linger". A peer that is Weir delivers the bytes that
 * it took, so keep reading until WEIR_EVENT_CLOSED; rsocket drops what it has not sent. An
 * unanswered request is aborted. Repeating the call does nothing. Owner.
 */
void weir_stream_close(struct weir_stream *stream);

/**
 * End the stream now, as weir_chan_abort() does a channel. rsocket has no way to tell this
 * from a close. Owner.
 */
void weir_stream_abort(struct weir_stream *stream);

/**
 * Give up the handle and any unread bytes. A stream that has not closed is aborted, a request
 * is rejected, and later polls report nothing of it. NULL is ignored. Owner; may block, if
 * the stream has mapped memory.
 */
void weir_stream_release(struct weir_stream *stream);

/* Asking */

/** Set the pointer that the stream's events carry from the next poll on. Owner. */
void weir_stream_set_context(struct weir_stream *stream, void *context);

/** Why the stream ended, as a sentence; empty before WEIR_EVENT_CLOSED. Owner. */
const char *weir_stream_reason(const struct weir_stream *stream);

/**
 * Read one of the keys of weir_chan_get(), as text. Owner.
 *
 * @return The text's full length, as snprintf() gives it, or -ENOENT.
 */
int weir_stream_get(const struct weir_stream *stream, const char *key, char *text, size_t size);

/**
 * Read one of the keys of weir_chan_get_u64(), as a number. Owner.
 *
 * @return 0, or -ENOENT if there is no such key or it is text.
 */
int weir_stream_get_u64(const struct weir_stream *stream, const char *key, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_STREAM_H */
