/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CHAN_TRANSFER_H
#define WEIR_CHAN_TRANSFER_H

/*
 * The TX stage's one-sided transfers. They pass through one ring in order: accepted,
 * posted, finished, reported. Their slices sit in a second ring until they finish.
 */

#include "chan/wire.h"
#include "poller/poller.h"

struct chan_tx;

struct transfer {
	uint64_t cookie;
	uint64_t tag;
	uint64_t remote_addr;
	uint32_t rkey;
	uint32_t length;
	uint32_t slices_end;	  /* The count of slices, up to and including its own. */
	uint32_t messages_before; /* The channel's count of accepted messages, as it came. */
	int32_t status;
	uint8_t opcode;
	bool notifies;
};

/* Never empty. */
struct transfer_slice {
	struct weir_sge sge;
	struct weir_region *region;
};

/* What the completion of a send queue slot means here. All zeroes for any other request. */
struct transfer_slot {
	uint32_t bytes : 30;
	uint32_t is_read : 1;
	uint32_t is_last : 1;
};

/* All that posting changes, so that a batch can be built on a copy. */
struct transfer_progress {
	uint32_t transfer; /* The first that is not wholly posted, */
	uint32_t moved;	   /* and its bytes that are. */
	uint32_t slice;
	uint32_t slice_offset;
	uint32_t bytes_in_flight;
	uint32_t bytes_unsignalled;
	uint32_t reads_in_flight;
};

struct chan_transfers {
	/* Counts: reported <= finished <= progress.transfer <= accepted. */
	uint32_t accepted;
	uint32_t finished;
	uint32_t reported;
	struct transfer_progress progress;
	uint32_t slices_accepted;
	uint32_t slices_freed;
	uint32_t slices_wanted; /* By the latest call that found no room. */

	uint32_t mask;
	uint32_t slice_mask;
	struct transfer *ring;
	struct transfer_slice *slices;
	struct transfer_slot *slots; /* Beside the stage's own. */
	struct weir_source source;
};

static inline struct transfer *
transfer_at(const struct chan_transfers *transfers, uint32_t count)
{
	return &transfers->ring[count & transfers->mask];
}

static inline struct transfer_slice *
transfer_slice_at(const struct chan_transfers *transfers, uint32_t count)
{
	return &transfers->slices[count & transfers->slice_mask];
}

/* Whether any has requests still to post. */
static inline bool
chan_transfers_wait(const struct chan_transfers *transfers)
{
	return transfers->progress.transfer != transfers->accepted;
}

static inline bool
chan_transfers_are_unfinished(const struct chan_transfers *transfers)
{
	return transfers->finished != transfers->accepted;
}

/* transfer.c: from the application's call to its event. */

/* Their events are like those of "source". */
void chan_transfers_init(struct chan_transfers *transfers, const struct weir_source *source);
bool chan_transfers_alloc(struct chan_tx *tx);
void chan_transfers_free(struct chan_transfers *transfers);
bool chan_transfers_have_room(const struct chan_tx *tx, uint32_t slices);

/* The "count" slots from position "first" on have completed, with success. */
void chan_transfers_complete(struct chan_tx *tx, uint16_t first, uint16_t count);

/* Finishes those that are left, once the device has let go of them. */
void chan_transfers_end(struct chan_tx *tx, int status);

/* segment.c: posts what it can of the transfers and of the messages between them. */
void chan_transfers_send(struct chan_tx *tx);

/* notice.c */

void chan_notice_encode(const struct transfer *transfer, uint8_t bytes[WIRE_NOTICE_SIZE]);

/* Marks a received frame as a notice, unless it is malformed. */
bool chan_notice_mark(struct rte_mbuf *frame, uint32_t length);

#endif /* WEIR_CHAN_TRANSFER_H */
