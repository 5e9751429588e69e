/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TRANSFER_H
#define WEIR_TRANSFER_H

/**
 * @file
 * One-sided transfers on a channel.
 *
 * One end exports part of a region and sends the token in a message. The other then
 * writes to that range or reads from it, with no call at the first. On shm and tcp the
 * first end's weir_poll() does the device's work.
 */

#include "weir_poller.h"

#ifdef __cplusplus
extern "C" {
#endif

struct weir_region;

/* Regions */

/**
 * Let peers on this host map the whole region for reading, once it is exported to them or
 * written to them from, so that shm copies each byte once. Use it only for memory that
 * holds no secret from any of those peers. None of them can ever write through the mapping.
 */
#define WEIR_REGION_MAPPABLE (1u << 0)

/**
 * Allocate a region of zeroes, aligned to a page: a file, in hugepages if enough are free,
 * which takes a descriptor. It serves all the poller's channels, on any device. TX thread of
 * the poller's channels; may block.
 *
 * @param flags
 *   WEIR_REGION_* bits.
 * @return
 *   The region, or NULL with EINVAL (empty, or an unknown flag) or why the file cannot be made.
 */
struct weir_region *weir_region_alloc(struct weir_poller *poller, size_t length,
				      unsigned int flags);

/**
 * Make a region of the application's own writable memory, which must outlast it. It cannot
 * be exported through weir-proxyd. TX thread of the poller's channels; may block.
 *
 * @return The region, or NULL with EINVAL (empty, or past the end of memory).
 */
struct weir_region *weir_region_register(struct weir_poller *poller, void *addr, size_t length);

/** The region's first byte. Any thread. */
void *weir_region_addr(const struct weir_region *region);

/**
 * Revoke all the region's exports, and free it. Memory that was registered stays the caller's.
 * NULL is ignored. TX thread of the poller's channels; may block.
 *
 * @return 0, or -EBUSY, with nothing changed, while a transfer that uses it is not done.
 */
int weir_region_free(struct weir_region *region);

/* Exports */

/** The peer may read the range. */
#define WEIR_RIGHT_READ (1u << 0)
/** The peer may write to the range. */
#define WEIR_RIGHT_WRITE (1u << 1)

/** Permission to reach a range of a peer's. It is the same bytes on any host: send it as it is. */
struct weir_token {
	uint8_t bytes[32]; /**< Opaque. */
};

/**
 * Let the channel's peer reach a range, until weir_chan_revoke(), weir_region_free(),
 * weir_chan_release() or WEIR_EVENT_CLOSED. This registers memory, so export once and not
 * for each transfer. RX or TX thread; may block.
 *
 * @param rights
 *   WEIR_RIGHT_* bits, at least one.
 * @return
 *   0, -EINVAL (empty, bad rights, or another poller's region), -ERANGE, -EPERM (it holds
 *   message buffers), or -ENOTCONN.
 */
int weir_chan_export(struct weir_chan *chan, struct weir_region *region, uint64_t offset,
		     uint64_t length, unsigned int rights, struct weir_token *token);

/**
 * End an export. On return the token reaches nothing, and a transfer that still uses it
 * ends the channel. doc/transfers.md says what each device enforces. RX or TX thread;
 * may block, but never waits for the peer.
 *
 * @return 0, -EINVAL (not a token), or -ENOENT if the channel has no such export, or no longer.
 */
int weir_chan_revoke(struct weir_chan *chan, const struct weir_token *token);

/**
 * Tell what a token claims to allow. @p length and @p rights may be NULL. Any thread.
 *
 * @return 0, or -EINVAL (not a token).
 */
int weir_token_inspect(const struct weir_token *token, uint64_t *length, unsigned int *rights);

/* Transfers */

/** Most bytes in one transfer. */
#define WEIR_TRANSFER_MAX (64u << 20)
/** Most slices in one transfer. */
#define WEIR_SLICES_MAX 128u

/** After the bytes have moved, tell the peer: see weir_notice_get(). */
#define WEIR_TRANSFER_NOTIFY (1u << 0)

/** A run of bytes at this end. */
struct weir_slice {
	struct weir_region *region; /**< Of the channel's poller. */
	uint64_t offset;	    /**< From the region's start. */
	uint64_t length;	    /**< May be 0. */
};

/** What to move. */
struct weir_transfer {
	const struct weir_slice *slices; /**< This end's bytes, in order. */
	uint32_t nb_slices;		 /**< Up to WEIR_SLICES_MAX. */
	uint32_t flags;			 /**< WEIR_TRANSFER_* bits. */
	const struct weir_token *token;	 /**< The peer's range. */
	uint64_t offset;		 /**< Where in that range the one run of bytes starts. */
	uint64_t cookie;		 /**< For WEIR_EVENT_DONE. */
	uint64_t tag;			 /**< For the notice. */
	uint64_t reserved[2];		 /**< Ignored, until a new flag gives it a meaning. */
};

/**
 * Write to the peer's memory. The call copies all that describes the transfer, which starts
 * in the next poll. Leave its bytes alone until WEIR_EVENT_DONE.
 *
 * Transfers and messages take effect in the order of the calls: a message arrives after
 * the bytes of an earlier write are in place, and those of an earlier read are out. Only
 * reads that follow each other overlap. TX thread.
 *
 * @return
 *   0, and exactly one WEIR_EVENT_DONE follows. Or, with nothing sent and no such event:
 *
 *   -EAGAIN    full or not open yet; WEIR_EVENT_WRITABLE follows
 *   -EPIPE     closing or closed
 *   -ERANGE    a slice is not within its region, or the run not within the token's range
 *   -EACCES    the token lacks the right
 *   -EMSGSIZE  over WEIR_TRANSFER_MAX or WEIR_SLICES_MAX
 *   -EINVAL    not a token, another poller's region, or an unknown flag
 */
int weir_transfer_write(struct weir_chan *chan, const struct weir_transfer *transfer);

/**
 * Read from the peer's memory into the slices, under the rules of weir_transfer_write().
 * TX thread.
 *
 * @return As weir_transfer_write().
 */
int weir_transfer_read(struct weir_chan *chan, const struct weir_transfer *transfer);

/** What the peer says that it did. Like any message, it is only the peer's word. */
struct weir_notice {
	uint64_t tag;	      /**< As the peer gave it. */
	uint32_t length;      /**< Of the whole transfer. */
	uint32_t right;	      /**< WEIR_RIGHT_READ or WEIR_RIGHT_WRITE: the one that it used. */
	uint64_t reserved[2]; /**< Zero. */
};

/**
 * Tell a notice from a message. A notice comes out of weir_rx_burst() in its place among the
 * messages, as a short mbuf to free like any other. Its packet_type marks it, so ask before
 * changing that. Any thread.
 *
 * @return 1 if @p mbuf is a notice, which is stored; 0 if it is a message.
 */
int weir_notice_get(const struct rte_mbuf *mbuf, struct weir_notice *notice);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_TRANSFER_H */
