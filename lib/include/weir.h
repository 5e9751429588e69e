/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_H
#define WEIR_H

/**
 * @file
 * Weir: lossless, credit-controlled message channels, byte streams and one-sided
 * transfers between polling lcores.
 *
 * Errors. A call that returns int gives 0 or more, or -errno. One that returns
 * a pointer gives NULL and sets rte_errno. Either way weir_last_error() has a
 * sentence for a person.
 *
 * Threads. A poller belongs to one thread at a time, its "owner". A channel has
 * an RX thread and a TX thread; both are its poller's owner unless the poller
 * was split with weir_poller_split(). Calls marked "may block" take a lock or
 * wait for the kernel; the others never do, except on the simulated device
 * and as idle=sleep asks.
 *
 * Fork. In a child forked after weir_eal_init() or weir_poller_create(), calls on
 * pollers, listeners, channels and streams fail with ECHILD, or do nothing.
 *
 * Options are strings of the form "key=value,key=value", or NULL. Sizes take K,
 * M and G, times take us, ms and s, and the last value given for a key holds.
 */

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_mbuf;
struct rte_mempool;

struct weir_chan;
struct weir_listener;
struct weir_poller;
struct weir_stream;

/** The library's version, such as "0.1.0". Any thread. */
const char *weir_version(void);

/**
 * The cause of this thread's latest failed call, with the remedy where there is
 * one. A burst that is only short (EAGAIN, ENOBUFS) does not change it.
 */
const char *weir_last_error(void);

/* The configuration file. None of these needs EAL. */

/**
 * Read weir.conf for this process. From then on, its drivers' sections are the
 * defaults of every device that is opened, and weir_config_options() gives the
 * rest. A program that does not call this reads no file.
 *
 * Call it before other threads use Weir, and while none uses inih, whose
 * settings it changes and puts back. May block.
 *
 * @param path
 *   The file. NULL stands for $WEIR_CONFIG, or else /etc/weir/weir.conf if
 *   that exists.
 * @param program
 *   Whose section applies. NULL stands for the name that the program was run by.
 * @return
 *   0, -EINVAL for a fault in the file, -EALREADY if one is loaded, or why it
 *   cannot be read. After a failure, none of it applies.
 */
int weir_config_load(const char *path, const char *program);

/** The file that is loaded, or NULL. Any thread. */
const char *weir_config_path(void);

/**
 * Options for weir_eal_init() and weir_poller_create(): the program's own
 * @p defaults, the file's over those, and @p overrides over both. Either may be
 * NULL. Any thread.
 *
 * @return A string to free(), or NULL with EINVAL or ENOMEM.
 */
char *weir_config_options(const char *defaults, const char *overrides);

/**
 * Write the value of every option, as a weir.conf that means the same. The
 * caller checks the stream for errors. Any thread; may block.
 *
 * @param options
 *   As given to weir_poller_create().
 * @param specs, count
 *   As given to weir_poller_open_dev(). Several for one driver become comments.
 * @return
 *   0, -EINVAL or -ENOMEM.
 */
int weir_config_dump(FILE *stream, const char *options, const char *const *specs,
		     unsigned int count);

/* Starting EAL */

/** Leave the caller's CPU affinity as it was, instead of pinning it to one CPU. */
#define WEIR_EAL_KEEP_AFFINITY (1u << 0)
/** Each poller is going to be split, and so needs two lcores. */
#define WEIR_EAL_SPLIT_POLLERS (1u << 1)
/**
 * Pollers last until the program ends, so weir_poller_destroy() need not free pools that
 * are in ordinary pages. Freeing zeroes them, even the pages that were never used.
 */
#define WEIR_EAL_KEEP_POOLS (1u << 2)

/**
 * Start EAL, for a program that has none of its own. End it with
 * rte_eal_cleanup(). Once per process; may block.
 *
 * Whatever @p argv leaves open gets a default that needs no privilege and does
 * not clash with other instances: an lcore for each CPU that the process may
 * use, the first "pollers" of them on CPUs that no other Weir process took; hugepages
 * if enough are free; no PCI scan; no shared files.
 *
 * @param argc, argv
 *   The program's name followed by EAL options, or 0 and NULL.
 * @param options
 *   What will be passed to weir_poller_create(). The heap is sized for "pollers"
 *   such pollers and 64 MiB of the application's own; "heap" overrides that.
 * @param flags
 *   WEIR_EAL_* bits.
 * @return
 *   0, -EINVAL for a bad option of Weir's or of EAL's, or another -errno.
 */
int weir_eal_init(int argc, char **argv, const char *options, unsigned int flags);

/* Pollers */

/**
 * Create a poller, with its buffer pools on the calling lcore's NUMA node. The
 * caller becomes its owner. Channel options given here are its channels'
 * defaults. May block.
 */
struct weir_poller *weir_poller_create(const char *options);

/**
 * Create a second poller that runs the TX stage of every channel of @p poller.
 * Call it before @p poller opens a device, listens or connects, while no other
 * thread uses it, and then hand the result to the thread that will poll it.
 *
 * The second poller reports WEIR_EVENT_WRITABLE, WEIR_EVENT_DONE and
 * WEIR_EVENT_TX_ENDED. It serves for weir_poll() and for allocating and registering
 * memory, and is destroyed with the first. May block.
 */
struct weir_poller *weir_poller_split(struct weir_poller *poller);

/**
 * Abort the poller's channels, close its listeners and free all their handles.
 * Mbufs that the application holds stay valid. Owner, once the second poller of
 * a split pair is no longer polled; may block. NULL is ignored.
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
 *   -ENETDOWN, or -ENOMEM if its buffers exceed the locked-memory limit.
 */
int weir_poller_open_dev(struct weir_poller *poller, const char *spec);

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
 * @return As weir_chan_get(), or -ENODEV past the last device.
 */
int weir_dev_get(const struct weir_poller *poller, unsigned int index, const char *key, char *text,
		 size_t size);

/* Events */

enum weir_event_type {
	/**
	 * Once. A peer asks to connect to a listener with accept=manual. Answer with
	 * weir_accept() or weir_reject(); the channel's "peer" and "greeting" can be read.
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
	 * left with weir_rx_burst(), then call weir_release(). "length" counts accepted
	 * messages that never reached the device; unless the close was clean, others may
	 * be lost too. "status" is one of:
	 *
	 *   0                 clean: each end received all that the other accepted
	 *   -ECONNREFUSED     nobody listened within connect_timeout, or the listener closed
	 *   -EACCES           this user may not connect
	 *   -EPERM            the peer's application rejected the request
	 *   -ENOBUFS          one end has no room for another channel
	 *   -EPROTONOSUPPORT  the two ends' versions or options cannot work together
	 *   -ETIMEDOUT        the peer fell silent, or the handshake did not finish
	 *   -ECONNRESET       the peer aborted or died
	 *   -ECONNABORTED     weir_abort() was called here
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
enum weir_kind { WEIR_KIND_CHAN, WEIR_KIND_STREAM, WEIR_KIND_LISTENER };

/** Later releases may add event types; ignore those that you do not know. */
struct weir_event {
	uint16_t type;	/**< An enum weir_event_type. */
	uint16_t kind;	/**< An enum weir_kind. */
	int32_t status; /**< 0 or -errno. */
	union {
		struct weir_chan *chan;
		struct weir_stream *stream;
		struct weir_listener *listener;
	};
	void *context;	 /**< The application's pointer for that handle. */
	uint64_t cookie; /**< Zero, unless the event's type says otherwise. */
	uint64_t length; /**< Likewise. */
	uint64_t reserved[3];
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

/* Connecting */

/**
 * Listen at an address such as "shm://name" or "rdma://host:port". Accepted
 * channels take @p options and start with @p context. Owner; may block.
 *
 * @return NULL with EINVAL, EADDRINUSE, EACCES or what the device reports.
 */
struct weir_listener *weir_listen(struct weir_poller *poller, const char *uri, const char *options,
				  void *context);

/** Stop listening and free the address at once. Its channels go on. Owner; may block. */
void weir_listener_close(struct weir_listener *listener);

/**
 * Start to connect, waiting up to "connect_timeout" for a listener to appear.
 * WEIR_EVENT_CONNECTED or WEIR_EVENT_CLOSED follows. Owner; may block when it
 * opens a device or chooses one by route.
 *
 * @return
 *   NULL with EINVAL, ENOBUFS if the poller has no room for a channel, or why no
 *   device leads there: ENODEV, ENETUNREACH, EHOSTUNREACH, ENETDOWN or ENOMEM.
 */
struct weir_chan *weir_connect(struct weir_poller *poller, const char *uri, const char *options,
			       void *context);

/**
 * Accept a requested channel onto @p poller, which may be another thread's. From
 * then on the handle is that poller's, where WEIR_EVENT_CONNECTED or
 * WEIR_EVENT_CLOSED follows. @p options go on top of the listener's; the
 * channel defaults of @p poller do not apply. Thread that got the request; may block when it opens
 * a device.
 *
 * @return 0, or -errno with the request still unanswered.
 */
int weir_accept(struct weir_chan *chan, struct weir_poller *poller, const char *options,
		void *context);

/**
 * Refuse a requested channel and release its handle. The peer sees up to 48
 * bytes of @p reason. Thread that got the request.
 *
 * @return 0, or -EINVAL if the channel is not an unanswered request or the
 *   reason is too long.
 */
int weir_reject(struct weir_chan *chan, const char *reason);

/* Messages */

/**
 * Send messages, one mbuf chain each. Those taken are Weir's to free and the
 * rest stay the caller's. Weir never writes to them, so a chain with extra
 * references can go to several channels. Each is freed within 2 ms of the device
 * having sent it, given that the poller is polled. TX thread.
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

/**
 * Allocate a message of @p length bytes from the poller's send pool, chained if
 * it exceeds "frame_size". Any thread.
 *
 * @return NULL with ENOBUFS (for now) or EMSGSIZE (it exceeds "send_memory").
 */
struct rte_mbuf *weir_alloc(struct weir_poller *poller, uint32_t length);

/** The send pool, for the rte_pktmbuf calls. It never competes with receives. Any thread. */
struct rte_mempool *weir_poller_pool(const struct weir_poller *poller);

/**
 * Let the poller's devices send straight from the application's own memory: a
 * mempool, or the range behind external buffers. Memory that is not registered
 * works too, at the cost of a copy on devices that need registration.
 * TX thread of the poller's channels; may block.
 */
int weir_pool_register(struct weir_poller *poller, struct rte_mempool *pool);
int weir_mem_register(struct weir_poller *poller, void *addr, size_t length);

/**
 * Undo a registration, given the same pool or address, once Weir holds no
 * message in that memory. TX thread of the poller's channels; may block.
 */
int weir_mem_unregister(struct weir_poller *poller, const void *pool_or_addr);

/* Ending */

/**
 * Close both directions cleanly. Each end stops taking messages and delivers
 * those that it took, so keep reading until WEIR_EVENT_CLOSED. Repeating the
 * call does nothing. TX thread.
 */
void weir_close(struct weir_chan *chan);

/** End the channel now, dropping what has not left. WEIR_EVENT_CLOSED follows. RX thread. */
void weir_abort(struct weir_chan *chan);

/**
 * Give up the handle and any unread messages. A channel that has not closed is
 * aborted, a request is rejected, and later polls report nothing of it. The second
 * poller of a split pair is the exception: its events, with the context, go on up
 * to WEIR_EVENT_TX_ENDED. To learn when the bytes of unfinished transfers are free,
 * abort and wait for WEIR_EVENT_CLOSED first. RX thread; may block, to revoke exports.
 */
void weir_release(struct weir_chan *chan);

/* Asking */

/** Set the pointer that the channel's events carry from the next poll on. RX thread. */
void weir_chan_set_context(struct weir_chan *chan, void *context);

/** Why the channel ended, as a sentence; empty before WEIR_EVENT_CLOSED. RX thread. */
const char *weir_chan_reason(const struct weir_chan *chan);

/**
 * Read a property ("id", "name", "peer", "driver", "device", "greeting",
 * "state"), a negotiated limit or a counter, as text. RX thread.
 *
 * @return The text's full length, as snprintf() gives it, or -ENOENT.
 */
int weir_chan_get(const struct weir_chan *chan, const char *key, char *text, size_t size);

/** The same for keys that are numbers. RX thread. 0 or -ENOENT. */
int weir_chan_get_u64(const struct weir_chan *chan, const char *key, uint64_t *value);

#include "weir_stream.h"
#include "weir_transfer.h"

/* Options and counters. Any thread; none of these needs EAL. */

enum weir_key_kind {
	WEIR_KEY_OPTION,
	WEIR_KEY_TEXT,
	WEIR_KEY_GAUGE,	  /**< A number as it stands now. */
	WEIR_KEY_COUNTER, /**< A number that only grows. */
};

/** The description of an option, counter or property. */
struct weir_key_info {
	const char *name;
	const char *scope; /**< Such as "poller", "channel" or a driver's name. */
	const char *help;
	const char *fallback; /**< An option's default; NULL for other keys. */
	char allowed[96];     /**< An option's range, in words. */
	enum weir_key_kind kind;
};

/** Describe option number @p index, drivers' included. -ENOENT past the last. */
int weir_option_describe(unsigned int index, struct weir_key_info *info);

/** Describe key number @p index of the weir_*_get calls. -ENOENT past the last. */
int weir_counter_describe(unsigned int index, struct weir_key_info *info);

/** Check what weir_poller_create() would be given. 0 or -EINVAL. */
int weir_options_check(const char *options);

/** Check what weir_listen() or weir_connect() would be given. 0 or -EINVAL. */
int weir_address_check(const char *uri);

/** Check what weir_poller_open_dev() would be given. 0 or -EINVAL. */
int weir_dev_check(const char *spec);

enum weir_unit {
	WEIR_UNIT_COUNT, /**< A plain number. */
	WEIR_UNIT_BYTES, /**< With K, M or G, in powers of 1024. */
	WEIR_UNIT_NS,	 /**< With us, ms or s; a fraction is allowed. */
};

/**
 * Parse a number the way options are parsed, for an application's own flags.
 * The error names @p name, the text and the range. 0 or -EINVAL.
 */
int weir_parse_number(const char *name, const char *text, enum weir_unit unit, uint64_t min,
		      uint64_t max, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_H */
