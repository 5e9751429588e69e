/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CHAN_H
#define WEIR_CHAN_H

/**
 * @file
 * Channels: whole messages, once and in order, from a sender that cannot overrun its receiver.
 */

#include "weir_poller.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Connecting */

/**
 * Listen for channels at an address such as "shm://name" or "rdma://host:port". They take
 * @p options, and start with @p context. Owner; may block.
 *
 * @return The listener, or NULL with EINVAL, EADDRINUSE, EADDRNOTAVAIL, EACCES or ENODEV.
 */
struct weir_listener *weir_chan_listen(struct weir_poller *poller, const char *uri,
				       const char *options, void *context);

/**
 * Start to connect, waiting up to "connect_timeout" for a listener to appear.
 * WEIR_EVENT_CONNECTED or WEIR_EVENT_CLOSED follows. Owner; may block when it
 * opens a device or chooses one by route.
 *
 * @return
 *   The channel, or NULL with EINVAL, ENOBUFS if the poller has no room for it, or why no
 *   device leads there: ENODEV, EACCES, ENETUNREACH, EHOSTUNREACH or ENETDOWN.
 */
struct weir_chan *weir_chan_connect(struct weir_poller *poller, const char *uri,
				    const char *options, void *context);

/**
 * Accept a requested channel onto @p poller, which may be another thread's. From then on
 * the handle is that poller's, where WEIR_EVENT_CONNECTED or WEIR_EVENT_CLOSED follows.
 * @p options go on top of the listener's; the defaults of @p poller do not apply.
 * Thread that got the request; may block when it opens a device.
 *
 * @return
 *   0, -EINVAL for a bad option or if the channel is not an unanswered request, or why
 *   @p poller cannot open the device. After a failure the request is still unanswered.
 */
int weir_chan_accept(struct weir_chan *chan, struct weir_poller *poller, const char *options,
		     void *context);

/**
 * Refuse a requested channel and release its handle. The peer sees @p reason, which is
 * NULL or up to 48 bytes of text. Thread that got the request.
 *
 * @return 0, or -EINVAL if the channel is not an unanswered request or the reason is too long.
 */
int weir_chan_reject(struct weir_chan *chan, const char *reason);

/* Messages */

/**
 * Send messages, one mbuf chain each. Those taken are Weir's to free and the
 * rest stay the caller's. Weir never writes to them, so a chain with extra
 * references can go to several channels. Each is freed within 2 ms of the device
 * having sent it, given that the poller is polled. A slow peer can delay the sending, and
 * with "send_mappable" on shm a long frame is sent only by the peer's poll. TX thread.
 *
 * @return
 *   How many were taken. If fewer than @p count, rte_errno says why the next was not:
 *   EAGAIN (full or not open yet; WEIR_EVENT_WRITABLE follows), EPIPE (closing or
 *   closed), EMSGSIZE (over "tx_max_message") or EINVAL (the chain's lengths disagree).
 */
uint16_t weir_tx_burst(struct weir_chan *chan, struct rte_mbuf **mbufs, uint16_t count);

/**
 * Take whole messages, in order. They are the caller's, to free on any thread or
 * to pass to any channel or ethdev port. RX thread.
 *
 * @return
 *   How many were stored. If fewer than @p count, rte_errno is EAGAIN (no more for
 *   now), ENOBUFS (more wait until some received mbufs are freed), EPIPE (that was
 *   all, and the close was clean) or ECONNRESET (that was all, and it was not).
 */
uint16_t weir_rx_burst(struct weir_chan *chan, struct rte_mbuf **mbufs, uint16_t count);

/* Ending */

/**
 * Close both directions cleanly, within "linger". Each end stops taking messages and
 * delivers those that it took, so keep reading until WEIR_EVENT_CLOSED. Repeating the call
 * does nothing. TX thread; or the thread that got an unanswered request, which this aborts.
 */
void weir_chan_close(struct weir_chan *chan);

/**
 * End the channel now, dropping what has not left. WEIR_EVENT_CLOSED follows. On one that
 * has ended, this does nothing. RX thread.
 */
void weir_chan_abort(struct weir_chan *chan);

/**
 * Give up the handle and any unread messages. A channel that has not closed is
 * aborted, a request is rejected, and later polls report nothing of it. The second
 * poller of a split pair is the exception: its events, with the context, go on up
 * to WEIR_EVENT_TX_ENDED. To learn when the bytes of unfinished transfers are free,
 * abort and wait for WEIR_EVENT_CLOSED first. NULL is ignored. RX thread; may block,
 * if the channel has exported memory.
 */
void weir_chan_release(struct weir_chan *chan);

/* Asking */

/** Set the pointer that the channel's events carry from the next poll on. RX thread. */
void weir_chan_set_context(struct weir_chan *chan, void *context);

/** Why the channel ended, as a sentence; empty before WEIR_EVENT_CLOSED. RX thread. */
const char *weir_chan_reason(const struct weir_chan *chan);

/**
 * Read a property ("id", "name", "peer", "driver", "device", "greeting",
 * "state"), a negotiated limit or a counter, as text. With a @p size of 0,
 * @p text may be NULL. RX thread.
 *
 * @return The text's full length, as snprintf() gives it, or -ENOENT.
 */
int weir_chan_get(const struct weir_chan *chan, const char *key, char *text, size_t size);

/**
 * Read "id", a negotiated limit or a counter, as a number. RX thread.
 *
 * @return 0, or -ENOENT if there is no such key or it is text.
 */
int weir_chan_get_u64(const struct weir_chan *chan, const char *key, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_CHAN_H */
