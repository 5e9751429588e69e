/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_RX_H
#define WEIR_RX_H

/*
 * The RX stage. Each frame of the window is in one of three places: posted and
 * unused, held for the application, or waiting for chan_rx_refill().
 */

#include "chan/wire.h"
#include "poller/poller.h"
#include "telemetry/stall.h"

/* A message, or a frame of packed ones, and what taking it gives back. */
struct rx_entry {
	struct rte_mbuf *mbuf;
	uint16_t credits;
	uint16_t reserved; /* Frames of the poller's budget. */
	uint16_t packed;   /* Messages left in a packed frame; 0 for any other. */
	uint16_t offset;   /* Where the next of them starts. */
};

/* The large message that is arriving. */
struct rx_assembly {
	struct rte_mbuf *head; /* NULL between messages. */
	struct rte_mbuf *last;
	uint32_t missing;
	uint16_t credits; /* Withheld until its memory is reserved. */
	uint16_t frames;  /* To reserve: all but the last, which keeps its credit. */
	bool reserved;
	bool waiting;
	struct weir_waiter waiter;
};

struct chan_rx {
	struct weir_stage stage;
	union credit_news news;
	uint16_t window;
	uint16_t held;
	uint16_t window_min;
	uint16_t window_max;
	bool heard_hello;
	bool open;
	bool peer_closed;
	bool deaf; /* Nothing more of the peer's is believed. */

	/* What holds it up. */
	bool backlogged; /* Since the peer ran out of credit, over half the window is held. */
	bool refill_starved;
	bool unpack_starved;

	/* Two rings of one size: the buffers that the device has, and the inbox. */
	uint16_t mask;
	uint16_t posted_head;
	uint16_t posted_tail;
	uint16_t inbox_head;
	uint16_t inbox_tail;
	struct rte_mbuf **posted;
	struct rx_entry *inbox;

	struct wire_terms terms;
	struct weir_rx_counters counters;
	struct rx_assembly assembly;
	uint32_t reserved; /* For the assembly and the inbox together. */
	struct weir_stall stall;

	struct weir_timer liveness;
	uint64_t frames_at_check;
	unsigned int silent_checks;
};

static inline uint16_t
chan_rx_posted(const struct chan_rx *rx)
{
	return rx->posted_head - rx->posted_tail;
}

/* The application's own delay counts before a shortage that its unread messages may cause. */
static inline enum weir_stall_cause
chan_rx_stall_cause(const struct chan_rx *rx)
{
	if (rx->backlogged && !rx->unpack_starved && rx->inbox_head != rx->inbox_tail)
		return WEIR_STALL_READER;
	if (rx->refill_starved || rx->unpack_starved || rx->assembly.waiting)
		return WEIR_STALL_BUFFERS;
	return WEIR_STALL_NONE;
}

/* rx.c: receives, credits and liveness. */

bool chan_rx_alloc(struct chan_rx *rx, uint32_t depth);
void chan_rx_free(struct chan_rx *rx);

/* Posts the control reserve and the first window, or fails the channel. */
void chan_rx_start(struct chan_rx *rx);
void chan_rx_open(struct chan_rx *rx);
void chan_rx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count);
void chan_rx_warm(const struct weir_stage *stage);
void chan_rx_refill(struct chan_rx *rx);
void chan_rx_stop(struct chan_rx *rx);

/* After anything that chan_rx_stall_cause() goes by has changed. */
void chan_rx_note_stall(struct chan_rx *rx);

/* Once the QP is gone: returns all but the messages that are still to be read. */
void chan_rx_finish(struct chan_rx *rx);

/* After that, on a channel that never opened: makes it fit for another chan_rx_start(). */
void chan_rx_rewind(struct chan_rx *rx);

/* inbox.c: from data frames to messages. */

/* Takes over the frame, and returns NULL; or says what is wrong with it. */
const char *chan_rx_take_message(struct chan_rx *rx, enum wire_type type, struct rte_mbuf *frame,
				 uint32_t length);

static inline void
chan_rx_deliver(struct chan_rx *rx, struct rx_entry entry)
{
	rx->inbox[rx->inbox_head++ & rx->mask] = entry;
}

/* Gives freed reassembly memory to the channels that wait for it. */
void chan_rx_serve_waiters(struct weir_poller *poller);

/* Drops the message that is arriving, and gives up all reassembly memory. */
void chan_rx_drop_assembly(struct chan_rx *rx);

/* Drops the unread messages, and all that still arrive. */
void chan_rx_discard(struct chan_rx *rx);

#endif /* WEIR_RX_H */
