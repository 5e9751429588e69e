/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef BLK_CLIENT_H
#define BLK_CLIENT_H

/**
 * @file
 * A block client. It needs the installed API and protocol.h alone, prints nothing, and
 * never waits for the target. Every call is for the poller's owner.
 */

#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

#include "protocol.h"

/** The most requests that a client keeps outstanding, if the target allows as many. */
#define BLK_CLIENT_DEPTH 256u

struct blk_client;

enum blk_client_state {
	BLK_CLIENT_DOWN, /**< No channel and no request; nothing touches the buffers. */
	BLK_CLIENT_CONNECTING,
	BLK_CLIENT_READY,
	BLK_CLIENT_ENDING, /**< The outstanding requests complete, then it is DOWN. */
};

/** What the target said of itself. */
struct blk_info {
	uint64_t size;
	uint32_t block_size; /**< A power of two. Any alignment works, and this one is fastest. */
	uint32_t max_length; /**< Of a read or write, at least block_size. Others have no limit. */
	uint32_t depth;	     /**< Outstanding requests, from 1 to BLK_CLIENT_DEPTH. */
	bool read_only;
	struct blk_id run_id;  /**< Differs after a restart, which may lose unflushed writes. */
	struct blk_id disk_id; /**< The same for the same file, also after a restart. */
};

struct blk_request {
	enum blk_op op;
	uint16_t flags; /**< BLK_FLAG_* bits. */
	uint64_t offset;
	uint64_t length; /**< A flush has neither offset nor length. */
	uint64_t buffer; /**< Read or write: where the bytes are in the client's region. */
	uint64_t cookie;
};

struct blk_completion {
	uint64_t cookie;
	/**
	 * 0, or the target's -EIO, -EINVAL (also a read or trim past the end), -ENOSPC (also a
	 * write or zero past the end), -EROFS, -EPERM, -ENOMEM or -EOPNOTSUPP. Or -ECONNRESET:
	 * the channel ended first, and any part of the request may have happened.
	 */
	int status;
};

/**
 * Make a client, which starts DOWN. It polls @p poller, which must serve nothing else.
 * Targets may read and write the first @p length bytes of @p region.
 *
 * @return NULL, with errno set, on failure.
 */
struct blk_client *blk_client_create(struct weir_poller *poller, struct weir_region *region,
				     uint64_t length);

/** Abort the channel, with no completions. Destroy the poller next. NULL is ignored. */
void blk_client_destroy(struct blk_client *client);

/**
 * Start to connect, while DOWN. Polls lead to READY, or back to DOWN. By READY, the target
 * has finished or dropped every request from this client's earlier channels.
 *
 * @param options
 *   For weir_chan_connect(), or NULL.
 * @return 0, -EISCONN if not DOWN, or weir_chan_connect()'s error, as in blk_client_error().
 */
int blk_client_connect(struct blk_client *client, const char *uri, const char *options);

/** Close the channel cleanly, or abort it. Poll until DOWN. */
void blk_client_close(struct blk_client *client);
void blk_client_abort(struct blk_client *client);

/**
 * Queue a request for the next poll. Requests take effect and complete in any order.
 *
 * @return
 *   0, and exactly one completion follows. Or -EAGAIN ("depth" are outstanding),
 *   -ENOTCONN (not READY), or -EINVAL (over max_length, or not within the region).
 */
int blk_client_submit(struct blk_client *client, const struct blk_request *request);

/**
 * Send what is queued, run one turn of the poller and take up to @p max completions. Call
 * it continually, in every state.
 *
 * @return The number of completions stored.
 */
unsigned int blk_client_poll(struct blk_client *client, struct blk_completion *completions,
			     unsigned int max);

enum blk_client_state blk_client_state(const struct blk_client *client);

/** From the latest channel that became READY. */
const struct blk_info *blk_client_info(const struct blk_client *client);

/** Why it is DOWN: 0 after a clean blk_client_close(), or -errno; and that as a sentence. */
int blk_client_error(const struct blk_client *client);
const char *blk_client_reason(const struct blk_client *client);

#endif /* BLK_CLIENT_H */
