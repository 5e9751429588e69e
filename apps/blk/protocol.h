/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef BLK_PROTOCOL_H
#define BLK_PROTOCOL_H

/**
 * @file
 * The messages between a block client and its target, which doc/weir-blk.md describes.
 * The client exports its buffers, and the target makes every transfer.
 */

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_common.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <weir.h>

#define BLK_MAGIC 0x57424c4bu /* "WBLK" */
#define BLK_VERSION 1

/** The most requests or replies in one message, which then fits the least frame_size. */
#define BLK_BATCH 16u

struct blk_id {
	uint8_t bytes[16];
};

/** The client's first message. Bytes after these are ignored. */
struct blk_wire_hello {
	rte_be32_t magic;
	rte_be16_t min_version;
	rte_be16_t max_version;
	struct blk_id client_id;
	struct weir_token buffers;
};

#define BLK_DISK_READ_ONLY (1u << 0)

/** The target's answer. Bytes after these are ignored, as is all that follows a bad status. */
struct blk_wire_welcome {
	rte_be32_t magic;
	rte_be16_t version;
	rte_be16_t status;
	rte_be32_t flags; /**< BLK_DISK_* bits. */
	rte_be32_t depth;
	rte_be64_t size;
	rte_be32_t block_size;
	rte_be32_t max_length;
	struct blk_id run_id;
	struct blk_id disk_id;
};

enum blk_op {
	BLK_OP_READ = 1,
	BLK_OP_WRITE,
	BLK_OP_FLUSH, /**< Make durable all that any client has had a good reply to. */
	BLK_OP_TRIM,  /**< A hint: the range may hold anything afterwards. */
	BLK_OP_ZERO,
};

/** Write, trim or zero: reply only once the change is durable. */
#define BLK_FLAG_FUA (1u << 0)
/** Zero: the range's storage may be freed. */
#define BLK_FLAG_MAY_TRIM (1u << 1)

struct blk_wire_request {
	rte_be32_t id; /**< Comes back in the reply. */
	rte_be16_t op;
	rte_be16_t flags;
	rte_be64_t offset;
	rte_be64_t length;
	rte_be64_t buffer; /**< Where the bytes are in the client's export. */
};

struct blk_wire_reply {
	rte_be32_t id;
	rte_be32_t status;
};

static_assert(sizeof(struct blk_wire_hello) == 56, "padding in the hello");
static_assert(sizeof(struct blk_wire_welcome) == 64, "padding in the welcome");
static_assert(sizeof(struct blk_wire_request) == 32, "padding in a request");

static inline bool
blk_op_moves_data(unsigned int op)
{
	return op == BLK_OP_READ || op == BLK_OP_WRITE;
}

/** Send up to a frame's bytes as a message. 0, or the error of weir_alloc() or weir_tx_burst(). */
static inline int
blk_send(struct weir_poller *poller, struct weir_chan *chan, const void *bytes, uint32_t length)
{
	struct rte_mbuf *message = weir_alloc(poller, length);

	if (message == NULL)
		return -rte_errno;
	memcpy(rte_pktmbuf_mtod(message, void *), bytes, length);
	if (weir_tx_burst(chan, &message, 1) == 1)
		return 0;
	rte_pktmbuf_free(message);
	return -rte_errno;
}

/** Copy out a message's first @p size bytes. False if it is shorter, or is a notice. */
static inline bool
blk_read_head(const struct rte_mbuf *message, void *head, uint32_t size)
{
	const void *bytes = rte_pktmbuf_read(message, 0, size, head);
	struct weir_notice notice;

	if (bytes == NULL || weir_notice_get(message, &notice))
		return false;
	memmove(head, bytes, size);
	return true;
}

/** Copy out up to BLK_BATCH entries of @p size bytes. Gives their number, or 0 if malformed. */
static inline uint32_t
blk_read_batch(const struct rte_mbuf *message, void *entries, uint32_t size)
{
	uint32_t length = rte_pktmbuf_pkt_len(message);

	if (length % size != 0 || length / size > BLK_BATCH)
		return 0;
	return blk_read_head(message, entries, length) ? length / size : 0;
}

/* A status is an index into this, as errno values differ between systems. Only append. */
static const int blk_status_errors[] = {
	0, EIO, EINVAL, EROFS, ENOSPC, ENOMEM, EOPNOTSUPP, EPERM, EPROTONOSUPPORT,
};

#define BLK_STATUS_IO 1

/** The status for 0 or a -errno. */
static inline uint16_t
blk_status_encode(int error)
{
	if (error == -EDQUOT || error == -EFBIG)
		error = -ENOSPC;
	for (size_t status = 0; status < RTE_DIM(blk_status_errors); status++)
		if (blk_status_errors[status] == -error)
			return (uint16_t)status;
	return BLK_STATUS_IO;
}

/** 0 or the -errno for a status. */
static inline int
blk_status_decode(uint32_t status)
{
	return status < RTE_DIM(blk_status_errors) ? -blk_status_errors[status] : -EIO;
}

#endif /* BLK_PROTOCOL_H */
