/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_STREAM_PRIVATE_H
#define WEIR_STREAM_PRIVATE_H

/*
 * A byte stream. Both of its stages and all its calls run on one thread. Positions in
 * the rings count bytes from the start, and never wrap.
 */

#include "conn/conn.h"
#include "credit/sendq.h"
#include "stream/wire.h"
#include "telemetry/stall.h"

/*
 * Receives that are not granted, since grants and notices cost no credit. However long an
 * end does not poll, at most seven can be on their way to it: two grants with a buffer,
 * as each needs an earlier one filled; two without, as each covers half the window; and
 * three notices. An end reposts the receive of a grant before it uses the grant.
 */
#define STREAM_CONTROL_RECEIVES 8

struct stream_rx {
	struct weir_stage stage;

	/* taken <= arrived <= offered <= taken + size */
	uint8_t *ring;
	uint32_t size;
	uint64_t taken;
	uint64_t arrived;
	uint64_t offered;

	/* Receives: heard <= stored <= completed <= posted. Words wait here for the terms. */
	uint32_t *words;
	uint16_t word_mask;
	uint16_t heard;
	uint16_t stored;
	uint16_t completed;
	uint16_t posted;

	/* Messages that cost credit. They earn it back on arrival; bytes do when they are read. */
	uint16_t window;
	uint16_t received;
	uint16_t limit;

	uint32_t next_slot; /* In the peer's table. */
	bool deaf;
	struct weir_stall stall;
	struct weir_rx_counters counters;
};

/* What a request's completion tells the close. */
enum stream_cargo { STREAM_CARGO_OTHER, STREAM_CARGO_BYTES, STREAM_CARGO_NOTICE, STREAM_CARGOES };

/* One for each place in the send queue. A pair has that of its second half. */
struct stream_slot {
	uint64_t frees; /* The send ring up to here is free once the request has completed. */
	enum stream_cargo cargo;
};

/* Registered room for one request's table entry or word, where it cannot go inline. */
struct stream_staging {
	uint8_t bytes[32];
};

enum stream_tx_phase {
	STREAM_TX_UNOPENED,
	STREAM_TX_HELD, /* An acceptor waits to hear the connector. */
	STREAM_TX_RUNNING,
	STREAM_TX_MUTE, /* The peer reads nothing more. */
	STREAM_TX_STOPPED,
};

/* What a call fell short of. WEIR_EVENT_WRITABLE follows. */
enum stream_want {
	STREAM_WANTS_NOTHING,
	STREAM_WANTS_RING,
	STREAM_WANTS_CREDIT,
	STREAM_WANTS_DEVICE
};

struct stream_tx {
	struct weir_stage stage;
	enum stream_tx_phase phase;
	enum stream_want want;
	bool takes_bytes;
	bool has_written; /* Since the last turn. */
	bool failed;

	/* freed <= signalled <= posted <= accepted <= freed + size, until a request fails. */
	uint8_t *ring;
	uint32_t size;
	uint32_t lent;
	uint64_t freed;
	uint64_t signalled;
	uint64_t posted;
	uint64_t accepted;

	struct sendq sendq;
	uint16_t message_slots; /* That a write with a word takes: 2 without immediates. */
	uint16_t slot_mask;
	struct stream_slot *slots;
	struct stream_staging *staging;
	uint32_t lkey;
	uint32_t max_inline;
	uint32_t max_copy;
	uint32_t segment;
	uint32_t unconfirmed[STREAM_CARGOES]; /* Signalled, and not completed with success. */

	/* The peer's two limits. */
	uint16_t sent;
	uint16_t limit;
	uint16_t margin;    /* Messages short of the limit that we stop at. */
	uint16_t uncounted; /* Map messages that were left out of "sent". */
	struct stream_buffer buffers[STREAM_SLOTS];
	struct stream_buffer *table; /* Where the peer writes them. */
	uint8_t filling;
	uint8_t expected;

	uint16_t posted_at_check;
	struct weir_timer keepalive;
	struct weir_stall stall;
	uint64_t slots_posted;
	uint64_t bytes_offered;
	struct weir_tx_counters counters;
};

/* Memory of ours that the peer may write to. */
struct stream_mapping {
	struct weir_mr *mr; /* NULL while the entry is free. */
	uint64_t offset;
	bool untold;
};

struct stream_maps {
	struct stream_mapping *ours; /* Changed under the control lock. NULL before the first. */
	uint32_t nb_untold;
	uint32_t nb_theirs;	     /* Entries past these have never been written. */
	struct stream_entry *theirs; /* Checked copies. */
	struct stream_entry *table;  /* Where the peer writes them. */
};

/* The close notice that rsocket gets even when we abort. */
enum stream_goodbye { STREAM_GOODBYE_NONE, STREAM_GOODBYE_DUE, STREAM_GOODBYE_SENT };

struct stream_close {
	bool shut;   /* Our direction takes no more bytes. */
	bool wanted; /* The application has closed both. */
	bool sent_end;
	bool sent_close;
	bool sent_confirm;
	bool heard_end;
	bool heard_close;
	bool heard_confirm;
	bool end_reported;
	bool parting;
	enum stream_goodbye goodbye;
	struct weir_timer timer; /* For linger, then for parting or the goodbye. */
};

struct weir_stream {
	struct stream_tx tx;
	struct stream_rx rx;
	struct stream_maps maps;
	struct stream_close close;
	struct stream_terms terms;
	struct stream_terms peer;
	struct weir_mr *exported; /* The receive ring and the two tables. */
	struct weir_mr *private;  /* The send ring, the staging and the words. */
	struct weir_conn conn;
};

#define stream_of(pointer, member) container_of(pointer, struct weir_stream, member)

static inline bool
stream_peer_is_swapped(const struct weir_stream *stream)
{
	return stream->peer.big_endian != stream->terms.big_endian;
}

static inline uint32_t
stream_unread(const struct stream_rx *rx)
{
	return rx->arrived - rx->taken;
}

static inline uint32_t
stream_unsent(const struct stream_tx *tx)
{
	return tx->accepted - tx->posted;
}

static inline uint32_t
stream_ring_room(const struct stream_tx *tx)
{
	return tx->size - (tx->accepted - tx->freed);
}

/* The free run that starts at the send ring's head. */
static inline struct weir_sge
stream_ring_head(const struct stream_tx *tx)
{
	uint32_t at = tx->accepted & (tx->size - 1);

	return (struct weir_sge){tx->ring + at, RTE_MIN(stream_ring_room(tx), tx->size - at),
				 tx->lkey};
}

/* Half of the ring has been read. */
static inline bool
stream_owes_buffer(const struct weir_stream *stream)
{
	return stream->rx.offered - stream->rx.taken <= stream->rx.size / 2 &&
	       !stream->close.heard_end;
}

/* Half of the window has been used. */
static inline bool
stream_owes_credit(const struct stream_rx *rx)
{
	return 2 * (uint16_t)(rx->limit - rx->received) <= rx->window;
}

/* open.c */

enum wire_code stream_screen(const struct weir_private *request, const char **why);
int stream_equip(struct weir_conn *conn, uint32_t send_depth, uint32_t recv_depth);
void stream_free(struct weir_conn *conn);
void stream_prepare(struct weir_conn *conn);

/* Takes the peer's terms, and then the messages that have come. */
void stream_open(struct weir_conn *conn);

/* rx.c */

void stream_rx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count);
void stream_rx_hear(struct weir_stream *stream);

/* Posts every receive that is not posted, or fails the stream. */
bool stream_rx_refill(struct weir_stream *stream);
void stream_rx_note_stall(struct weir_stream *stream);

/* post.c. Each post returns whether the device took it; if not, it has seen to what follows. */

void stream_tx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count);

/* Fills in the ID and the signal. The request has the next "ring_bytes" of the send ring. */
bool stream_post(struct weir_stream *stream, struct weir_send_wr *wr, enum stream_cargo cargo,
		 uint32_t ring_bytes);

/* A word, after "length" bytes for that offset in the peer's tables, if any. */
bool stream_post_control(struct weir_stream *stream, uint32_t word, const void *bytes,
			 uint32_t length, uint64_t offset);

/* The immediate for a word. Without immediates, it travels in the sender's byte order. */
static inline rte_be32_t
stream_imm(const struct weir_stream *stream, uint32_t word)
{
	return stream->terms.has_imm ? rte_cpu_to_be_32(word) : word;
}

/* tx.c */

void stream_tx_open(struct weir_stream *stream);
void stream_tx_work(struct weir_stage *stage);
void stream_tx_stop(struct weir_stream *stream);

/* Ends STREAM_TX_HELD. */
void stream_tx_let_go(struct weir_stream *stream);

/* Each stream_hear call returns NULL, or what was wrong with the message. */
const char *stream_hear_grant(struct weir_stream *stream, uint32_t argument);

/* What keeps a message that costs credit from going now. */
static inline enum weir_stall_cause
stream_tx_obstacle(const struct stream_tx *tx)
{
	if (unlikely(tx->phase != STREAM_TX_RUNNING ||
		     (uint16_t)(tx->limit - tx->sent) <= tx->margin))
		return WEIR_STALL_CREDIT;
	return sendq_data_room(&tx->sendq) < tx->message_slots ? WEIR_STALL_SENDQ : WEIR_STALL_NONE;
}

static inline bool
stream_tx_lacks_credit(const struct stream_tx *tx)
{
	return tx->buffers[tx->filling].length == 0 || stream_tx_obstacle(tx) == WEIR_STALL_CREDIT;
}

/* write.c */

/* Sends what waits in the ring, as far as the limits allow. */
void stream_flush(struct weir_stream *stream);

/* 0, or the error of a call that writes. */
int stream_check_writable(struct weir_stream *stream);

/* Has WEIR_EVENT_WRITABLE follow, and withdraws one that has not been reported. */
void stream_want(struct weir_stream *stream, enum stream_want want);

static inline int
stream_would_block(void)
{
	rte_errno = EAGAIN;
	return -EAGAIN;
}

/* place.c */

const char *stream_hear_map(struct weir_stream *stream, uint32_t index);

/* Placed bytes cost no credit, but pass neither the stream's own nor a mapping. */
static inline bool
stream_may_place(const struct weir_stream *stream)
{
	const struct stream_tx *tx = &stream->tx;

	return tx->phase == STREAM_TX_RUNNING && stream_unsent(tx) == 0 &&
	       stream->maps.nb_untold == 0 && sendq_data_room(&tx->sendq) > 0;
}

/* map.c */

/* Tells the peer of changed mappings, as far as the limits allow. */
void stream_maps_tell(struct weir_stream *stream);

/* Under the control lock. */
void stream_maps_clear(struct weir_conn *conn);

/* close.c */

const char *stream_hear_notice(struct weir_stream *stream, uint32_t notice);

/* Sends the notices that are due, and ends the stream after the last. */
void stream_close_step(struct weir_stream *stream);

bool stream_stop(struct weir_conn *conn);
bool stream_finish(struct weir_conn *conn);

/* query.c */

void stream_describe(const struct weir_conn *conn, struct weir_chan_view *view);
void stream_measure(const struct weir_conn *conn, struct weir_traffic *traffic);

#endif /* WEIR_STREAM_PRIVATE_H */
