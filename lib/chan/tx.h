/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TX_H
#define WEIR_TX_H

/* The TX stage: the send queue, its completions, and every outgoing frame. */

#include "chan/transfer.h"
#include "chan/wire.h"
#include "credit/sendq.h"
#include "poller/poller.h"
#include "telemetry/stall.h"

#define CHAN_SGES_MAX 8

/* What the device may read until a request completes. This slot alone frees them. */
struct tx_slot {
	struct rte_mbuf *message;
	struct rte_mbuf *bounce;
};

/* How far the first message of the queue has been sent. */
struct tx_cursor {
	uint32_t sent;
	uint32_t offset; /* In "segment". */
	const struct rte_mbuf *segment;
};

enum tx_phase { TX_IDLE, TX_STARTED, TX_OPEN, TX_STOPPED, TX_DRAINED, TX_DETACHING };

/* Things to do as soon as there is room. Grants and acknowledgements are derived instead. */
enum {
	TX_DUTY_HELLO = 1 << 0,
	TX_DUTY_PING = 1 << 1,
	TX_DUTY_REPORT = 1 << 2, /* The peer needs our counts, to close or to shrink. */
	TX_DUTY_CLOSE = 1 << 3,	 /* Stays set until the channel ends. */
	TX_DUTY_SHRINK = 1 << 4,
	TX_DUTY_RETIRE = 1 << 5,
	TX_DUTY_WRITABLE = 1 << 6,
	TX_DUTY_TRANSFERS = 1 << 7, /* One is unposted, or reads: new messages queue behind it. */
	TX_DUTY_TRANSFER_ROOM = 1 << 8, /* WRITABLE, for a transfer that was refused. */
};

/* Read by the RX stage after CHAN_RX_TX_DONE: an error with its reason, or else a status. */
struct chan_tx_failure {
	int error;
	const char *reason;
	enum weir_status status;
};

struct chan_tx {
	struct weir_stage stage;
	struct weir_qp *qp;
	const struct weir_port *port;
	struct credit_tx credit;
	struct sendq sendq;
	struct wire_terms terms;
	uint32_t max_inline;
	uint32_t lone_max; /* Longest message that is one inline frame with an immediate. */
	uint16_t max_sges;
	uint16_t duties;
	bool accepting;
	bool use_imm;
	bool sendq_failed;

	uint16_t slot_mask;
	uint16_t pack_waits; /* Since the last packed frame. */
	struct tx_slot *slots;
	uint32_t tail_buffers; /* Held by requests after the last signalled one. */
	uint32_t tail_bytes;
	uint32_t bounce_size;
	uint32_t bounces; /* That it has. */
	struct rte_mempool *bounce_pool;
	uint64_t slot_bytes; /* Held by all the slots. */

	/* Messages that were accepted and wait for room, from queue[queue_start] on. */
	uint16_t queued;
	uint16_t queue_start;
	uint16_t queue_size;
	uint64_t queued_bytes;
	struct rte_mbuf **queue;
	struct tx_cursor cursor;

	struct weir_tx_counters counters;
	enum weir_stall_cause obstacle; /* What the latest attempt to send ran into. */
	struct weir_stall stall;

	uint32_t segment_size;
	uint32_t transfer_window;
	struct chan_transfers transfers;

	enum tx_phase phase;
	bool done; /* CHAN_RX_TX_DONE was sent. */
	bool terms_agreed;
	bool may_announce;
	bool announced;
	bool peer_closed;
	bool close_sent;
	bool close_acked;
	uint8_t close_number;
	uint16_t discarded;
	uint16_t signalled_at_check;
	uint64_t frames_at_ping;
	uint64_t frames_at_idle;
	struct weir_timer retire;
	struct weir_timer ping;
	struct weir_timer idle;
	struct weir_timer deadline;    /* For the linger, and then for the drain. */
	struct weir_source own_source; /* For events on a poller other than the home. */
	struct chan_tx_failure failure;
	/* Why a request failed, which can be heard after the end. Read after CHAN_RX_DRAINED. */
	enum weir_status request_fault;
};

static inline bool
chan_tx_has_work(const struct chan_tx *tx, union credit_news news)
{
	return (tx->queued | tx->duties) != 0 || credit_grant_due(&tx->credit, news) ||
	       credit_ack_due(&tx->credit, news);
}

static inline uint64_t
chan_tx_slot_bytes(const struct chan_tx *tx, const struct tx_slot *slot)
{
	return (slot->message != NULL ? slot->message->pkt_len : 0) +
	       (slot->bounce != NULL ? tx->bounce_size : 0);
}

static inline bool
chan_tx_bounces_are_scarce(const struct chan_tx *tx)
{
	return 4 * tx->stage.poller->bounces_out >= 3 * tx->bounce_pool->size;
}

/* The last quarter goes one to a channel, so that a few stuck peers cannot hold up the rest. */
static inline struct rte_mbuf *
chan_tx_take_bounce(struct chan_tx *tx)
{
	struct rte_mbuf *bounce;

	if (unlikely(chan_tx_bounces_are_scarce(tx)) && tx->bounces > 0)
		return NULL;
	bounce = rte_mbuf_raw_alloc(tx->bounce_pool);
	tx->bounces += bounce != NULL;
	tx->stage.poller->bounces_out += bounce != NULL;
	return bounce;
}

static inline void
chan_tx_free_bounce(struct chan_tx *tx, struct rte_mbuf *bounce)
{
	tx->bounces--;
	tx->stage.poller->bounces_out--;
	rte_mbuf_raw_free(bounce);
}

/* Data frames with "news" in their credit words were posted. */
static inline void
chan_tx_spend_credit(struct chan_tx *tx, union credit_news news, uint16_t frames)
{
	if (tx->credit.advertised != news.limit)
		weir_count(tx->counters.tx_grants_piggybacked, 1);
	credit_sent(&tx->credit, news, frames, 0);
}

/* tx.c: the stage's turn, its control frames, its timers and its end. */

bool chan_tx_alloc(struct chan_tx *tx, uint32_t depth);
void chan_tx_free(struct chan_tx *tx);
void chan_tx_work(struct weir_stage *stage);

/* Stops sending, and asks the RX stage to end the channel. Only the first call counts. */
void chan_tx_done(struct chan_tx *tx, struct chan_tx_failure why);

/* send.c: messages, from the application to the send queue. */

/* Returns whether the first "count" of the queue all went. */
bool chan_tx_send_queued(struct chan_tx *tx, uint16_t count);

/* The stage is stalled for as long as any message or transfer waits to be posted. */
void chan_tx_note_stall(struct chan_tx *tx);

/* For a call on a channel that is not accepting. Sets rte_errno, and returns its negative. */
__rte_cold int chan_tx_refuse(struct chan_tx *tx);

bool chan_tx_has_room(const struct chan_tx *tx);
void chan_tx_drop_queued(struct chan_tx *tx);

/* post.c: the send queue's slots and completions. */

void chan_tx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count);

/* Posts one request, signalled if need be. On success the slot owns "bounce". */
bool chan_tx_post_one(struct chan_tx *tx, struct weir_send_wr *wr, struct rte_mbuf *bounce);

/* Deals with a short post: a retry in the next turn, or the end of the channel. */
void chan_tx_post_refused(struct chan_tx *tx);

/* Sees to it that a completion comes for every request. Returns false to be called again. */
bool chan_tx_retire(struct chan_tx *tx);
void chan_tx_arm_retire(struct chan_tx *tx);

/* Frees the buffers of every request, once the device has let go of them. */
void chan_tx_free_slots(struct chan_tx *tx);

/* A completion is now coming for all that the unsignalled tail held. */
static inline void
chan_tx_cover_tail(struct chan_tx *tx)
{
	tx->stage.poller->unsignalled_buffers -= tx->tail_buffers;
	tx->tail_buffers = 0;
	tx->tail_bytes = 0;
}

#endif /* WEIR_TX_H */
