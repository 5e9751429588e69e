/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_POLLER_H
#define WEIR_POLLER_H

/**
 * @file
 * Pollers: the loop of one lcore, with its devices, buffer pools and events.
 */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_mbuf;
struct rte_mempool;

struct weir_chan;
struct weir_listener;
struct weir_poller;
struct weir_stream;

/* Pollers */

/**
 * Create a poller, with its buffer pools on the calling lcore's NUMA node. Options of
 * listeners, channels and streams that are given here are their defaults. Any thread,
 * which becomes the owner; may block.
 *
 * @return The poller, or NULL with EINVAL, ENOMEM, or ENODEV if EAL is not running.
 */
struct weir_poller *weir_poller_create(const char *options);

/**
 * Create a second poller that runs the TX stage of every channel of @p poller, and is
 * destroyed with it. Hand the result to the thread that will poll it. Owner, while no
 * other thread uses @p poller; may block.
 *
 * The second poller reports WEIR_EVENT_WRITABLE, WEIR_EVENT_DONE and WEIR_EVENT_TX_ENDED.
 * It cannot open a device, listen, connect or accept: those calls fail with EINVAL.
 *
 * @return
 *   The second poller, or NULL with EBUSY if @p poller is split already, or has opened
 *   a device, listened or connected.
 */
struct weir_poller *weir_poller_split(struct weir_poller *poller);

/**
 * Abort the poller's channels and streams, close its listeners, and free them all and its
 * regions. Mbufs that the application holds stay valid. Of a split pair, pass the first:
 * the second is ignored, as NULL is. Owner, once the second is no longer polled; may block.
 */
void weir_poller_destroy(struct weir_poller *poller);

/**
 * Open a device with settings of its own: "DRIVER[,key=value...]". Without this
 * call, the first address that needs a device opens it with its defaults.
 *
 * Where a driver has several devices, "device=NAME" opens that one, and a poller
 * given only such uses no others. With no name, the settings are kept for the
 * devices that addresses will choose. Owner; may block.
 *
 * @return
 *   0, -EINVAL, -EEXIST if the poller has opened that device already, -ENODEV,
 *   -EACCES if this user may not open it, -ENETDOWN, -ENOSPC if the poller has too
 *   many, or -ENOMEM if its buffers exceed the locked-memory limit.
 */
int weir_poller_open_dev(struct weir_poller *poller, const char *spec);

/* Events */

/** What an event tells of a channel. weir_stream.h says where a stream differs. */
enum weir_event_type {
	/**
	 * Once. A peer asks to connect to a listener with accept=manual. Answer with
	 * weir_chan_accept() or weir_chan_reject(); "peer" and "greeting" can be read first.
	 */
	WEIR_EVENT_REQUEST,
	/**
	 * Once. The channel is open. An automatically accepted one first appears here. Its
	 * other events come in later polls, so they carry a context that is set now.
	 */
	WEIR_EVENT_CONNECTED,
	/** Level: reported by every poll while messages wait, up to WEIR_EVENT_CLOSED. */
	WEIR_EVENT_READABLE,
	/** Edge: after CONNECTED, and when there is room again after a call hit EAGAIN. */
	WEIR_EVENT_WRITABLE,
	/**
	 * Once for each transfer, in their order, on the TX thread, and before TX_ENDED and
	 * CLOSED. It has the transfer's "cookie" and whole "length", and its bytes are the
	 * caller's again. A "status" of 0 says that a read's bytes are here, but of a write
	 * only that they have left. Any other is why the channel is ending, as for CLOSED, and
	 * any part of the transfer may have happened.
	 */
	WEIR_EVENT_DONE,
	/**
	 * Once, from the second poller of a split pair, for each channel that it reported
	 * as writable. That thread must forget the handle before its next weir_poll().
	 */
	WEIR_EVENT_TX_ENDED,
	/**
	 * Once, and last. No device touches the channel's memory any more. Read what is
	 * left with weir_rx_burst(), then call weir_chan_release(). "length" counts
	 * accepted messages that never reached the device; unless the close was clean,
	 * others may be lost too. "status" is one of:
	 *
	 *   0                 clean: each end received all that the other accepted
	 *   -ECONNREFUSED     nobody listened within connect_timeout, or the listener closed
	 *   -EACCES           this user may not connect
	 *   -EPERM            the peer's application rejected the request
	 *   -ENOBUFS          one end has no room for another channel
	 *   -EPROTONOSUPPORT  the two ends' versions or options cannot work together
	 *   -ETIMEDOUT        the peer fell silent, or the handshake did not finish
	 *   -ECONNRESET       the peer aborted or died
	 *   -ECONNABORTED     weir_chan_abort() was called here
	 *   -ETIME            a close outlasted "linger"
	 *   -EPROTO           the peer broke the protocol
	 *   -EKEYREJECTED     a transfer's token was forged or revoked
	 *   -ENETUNREACH      there is no route to the peer
	 *   -EHOSTUNREACH     the peer's name or host was not found
	 *   -ENETDOWN         the device's port went down
	 *   -ENODEV           the device was removed, or failed as a whole
	 *   -EIO              any other failure of the device
	 */
	WEIR_EVENT_CLOSED,
	/** Once. The listener's device was removed. It still needs weir_listener_close(). */
	WEIR_EVENT_LISTENER_FAILED,
};

/** Which handle an event carries. */
enum weir_kind {
	WEIR_KIND_CHAN,	    /**< "chan". */
	WEIR_KIND_STREAM,   /**< "stream". */
	WEIR_KIND_LISTENER, /**< "listener". */
};

/** What weir_poll() reports. Later releases may add types; ignore those that you do not know. */
struct weir_event {
	uint16_t type;	/**< An enum weir_event_type. */
	uint16_t kind;	/**< An enum weir_kind. */
	int32_t status; /**< 0 or -errno. */
	union {
		struct weir_chan *chan;
		struct weir_stream *stream;
		struct weir_listener *listener;
	};
	void *context;	      /**< The application's pointer for that handle. */
	uint64_t cookie;      /**< Zero, unless the event's type says otherwise. */
	uint64_t length;      /**< Likewise. */
	uint64_t reserved[3]; /**< Zero. */
};

/**
 * Run one turn of the poller and collect up to @p max events. Events that do not
 * fit wait for the next call. Credits, keepalives and timeouts all move here and
 * nowhere else, so call it continually. With idle=sleep, a turn that has nothing
 * new to report may sleep for up to "idle_sleep". Owner.
 *
 * @return The number of events stored.
 */
uint16_t weir_poll(struct weir_poller *poller, struct weir_event *events, uint16_t max);

/**
 * With idle=sleep, end the poller's sleep, or else have it skip the next. Call it after
 * handing work to its owner, which sees that work once weir_poll() returns. It makes a
 * system call only if the poller is asleep. Any thread.
 */
void weir_poller_wake(struct weir_poller *poller);

/* Listeners */

/**
 * Stop listening, and free the handle and the address at once. The channels or streams that
 * came from it go on. NULL is ignored. Owner; may block.
 */
void weir_listener_close(struct weir_listener *listener);

/* Memory for messages */

/**
 * Allocate a message of @p length bytes from the poller's send pool, chained if
 * it exceeds "frame_size". With "send_mappable", that pool's mbufs have no valid IOVA and
 * must not go to an ethdev port, and peers on this host can read them all. Any thread.
 *
 * @return The message, or NULL with ENOBUFS (for now) or EMSGSIZE (it exceeds "send_memory").
 */
struct rte_mbuf *weir_alloc(struct weir_poller *poller, uint32_t length);

/** The pool of weir_alloc(), for the rte_pktmbuf calls. Receives never draw on it. Any thread. */
struct rte_mempool *weir_poller_pool(const struct weir_poller *poller);

/**
 * Let the poller's devices send straight from the application's own mempool. One that is
 * not registered works too, at the cost of a copy on devices that need registration.
 * TX thread of the poller's channels; may block.
 *
 * @return 0, -EINVAL, or -EEXIST if it is registered already.
 */
int weir_pool_register(struct weir_poller *poller, struct rte_mempool *pool);

/**
 * Undo weir_pool_register(), once Weir holds no message from that pool. TX thread of the
 * poller's channels; may block.
 *
 * @return 0 or -ENOENT.
 */
int weir_pool_unregister(struct weir_poller *poller, const struct rte_mempool *pool);

/**
 * As weir_pool_register(), for the range behind external buffers. TX thread of the
 * poller's channels; may block.
 *
 * @return 0, -EINVAL (empty, or past the end of memory), or -EEXIST if one starts there already.
 */
int weir_mem_register(struct weir_poller *poller, void *addr, size_t length);

/**
 * Undo the weir_mem_register() of @p addr, once Weir holds no message in that range.
 * TX thread of the poller's channels; may block.
 *
 * @return 0 or -ENOENT.
 */
int weir_mem_unregister(struct weir_poller *poller, const void *addr);

/* Asking */

/**
 * Read a poller's counter, a numeric option as it applies, or one of the channels'
 * rx_* and tx_* windows or counters, added up over its channels past and present.
 * Of a split pair, the second poller has the tx_* sums. Any thread; may block.
 *
 * @return 0 or -ENOENT.
 */
int weir_poller_get_u64(const struct weir_poller *poller, const char *key, uint64_t *value);

/**
 * Read a property of the poller's device at @p index, counted from 0, or a sum over
 * that device's channels, as text. Any thread; may block.
 *
 * @return
 *   The text's full length, as snprintf() gives it, -ENOENT, or -ENODEV past the
 *   last device.
 */
int weir_dev_get(const struct weir_poller *poller, unsigned int index, const char *key, char *text,
		 size_t size);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_POLLER_H */
