/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CHAN_PRIVATE_H
#define WEIR_CHAN_PRIVATE_H

/*
 * A channel has three parts. The RX stage (rx.h) and the life cycle (conn.h) run
 * on its home poller; the TX stage (tx.h) may run on another. They talk through
 * "struct chan_shared" and signals, and never touch each other's fields.
 */

#include "chan/rx.h"
#include "chan/tx.h"
#include "chan/wire.h"
#include "conn/conn.h"

/* Signals to the TX stage. Each but the first is sent at most once. */
enum {
	CHAN_TX_WAKE = 1 << 0,	      /* There is news. */
	CHAN_TX_START = 1 << 1,	      /* The QP is established: send the hello. */
	CHAN_TX_OPEN = 1 << 2,	      /* The terms are agreed. */
	CHAN_TX_ANNOUNCE = 1 << 3,    /* The application has seen the channel. */
	CHAN_TX_PEER_CLOSED = 1 << 4, /* Its close has arrived, and the news covers it. */
	CHAN_TX_STOP = 1 << 5,	      /* Post no more, and wait for the queue to drain. */
	CHAN_TX_DETACH = 1 << 6,      /* The QP is gone, and nothing follows this. */
};

/* Signals from the TX stage, each sent at most once. */
enum {
	CHAN_RX_TX_DONE = 1 << 0,  /* It has closed or failed: end the channel. */
	CHAN_RX_DRAINED = 1 << 1,  /* It has let go of the QP. */
	CHAN_RX_DETACHED = 1 << 2, /* It has let go of the channel, and nothing follows this. */
};

/* Each cache line has one writer. */
struct chan_shared {
	/* From the RX stage. */
	uint64_t news __rte_cache_aligned;
	uint32_t wakes_sent;

	/* From the TX stage. */
	uint32_t wakes_seen __rte_cache_aligned;
};

struct weir_chan {
	struct chan_tx tx __rte_cache_aligned;
	struct chan_rx rx __rte_cache_aligned;
	struct chan_shared shared;

	/* Fixed before the TX stage starts, or before it opens. */
	struct wire_hello hello __rte_cache_aligned;
	struct wire_hello peer_hello;
	uint32_t keepalive_ms;

	bool tx_started;
	bool tx_drained;
	bool tx_told_to_detach;
	bool tx_detached;
	bool announcing;
	uint32_t admitted_frames;
	int end_status; /* The cause as it stood at CHAN_TX_DETACH. */
	struct weir_export_list exports;
	bool has_exported; /* Ever. It can be read without the lock. */

	struct weir_conn conn;
};

#define chan_of_conn(pointer) container_of(pointer, struct weir_chan, conn)

static inline struct weir_chan *
chan_of_rx(struct chan_rx *rx)
{
	return container_of(rx, struct weir_chan, rx);
}

static inline struct weir_chan *
chan_of_tx(struct chan_tx *tx)
{
	return container_of(tx, struct weir_chan, tx);
}

static inline union credit_news
chan_news(const struct weir_chan *chan)
{
	return (union credit_news){.word = __atomic_load_n(&chan->shared.news, __ATOMIC_ACQUIRE)};
}

static inline bool
chan_is_ending(const struct weir_chan *chan)
{
	return __atomic_load_n(&chan->conn.ending, __ATOMIC_RELAXED);
}

/* hello.c */

enum wire_code chan_screen(const struct weir_private *request, const char **why);
void chan_prepare(struct weir_conn *conn);
void chan_on_established(struct weir_conn *conn);

/* Takes the peer's hello. Returns false if it is malformed. */
bool chan_hear_hello(struct weir_chan *chan, const uint8_t *bytes, uint32_t length);

/* query.c */

void chan_describe(const struct weir_conn *conn, struct weir_chan_view *view);
void chan_measure(const struct weir_conn *conn, struct weir_traffic *traffic);

#endif /* WEIR_CHAN_PRIVATE_H */
