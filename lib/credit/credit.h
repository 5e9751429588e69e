/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CREDIT_H
#define WEIR_CREDIT_H

/*
 * The two windows at the peer: receives for data, and receives for control
 * frames. Every count is cumulative and compared modulo its width. The Spin
 * model in test/model follows these rules; change both together.
 */

#include <stdbool.h>
#include <stdint.h>

/* Control frames in flight. The last slot is only for an acknowledgement. */
#define CREDIT_CONTROL_RESERVE 3
#define CREDIT_ACK_THRESHOLD 2

/* Counts start just short of their wrap, so that every connection exercises it. */
#define CREDIT_DATA_START 0xfff8
#define CREDIT_CONTROL_START 0xf8

/*
 * All that the RX stage tells the TX stage, in one store, so that its counts
 * always belong together. A receive is posted before it is counted here.
 */
union credit_news {
	struct {
		uint16_t limit;		   /* Data receives posted here. */
		uint16_t received;	   /* Data frames that used one. */
		uint16_t peer_limit;	   /* Data receives that the peer granted. */
		uint8_t control_seen;	   /* Control frames received, and reposted. */
		uint8_t peer_control_seen; /* The same, as the peer last said. */
	};
	uint64_t word;
};

/* What the TX stage has put on the wire. */
struct credit_tx {
	uint16_t data_sent;
	uint16_t advertised; /* The latest "limit" sent. */
	uint8_t control_sent;
	uint8_t reported; /* The latest "control_seen" sent. */
};

static inline union credit_news
credit_news_start(void)
{
	return (union credit_news){
		.limit = CREDIT_DATA_START,
		.received = CREDIT_DATA_START,
		.peer_limit = CREDIT_DATA_START,
		.control_seen = CREDIT_CONTROL_START,
		.peer_control_seen = CREDIT_CONTROL_START,
	};
}

static inline struct credit_tx
credit_tx_start(void)
{
	return (struct credit_tx){
		.data_sent = CREDIT_DATA_START,
		.advertised = CREDIT_DATA_START,
		.control_sent = CREDIT_CONTROL_START,
		.reported = CREDIT_CONTROL_START,
	};
}

/* Data receives that are posted and not yet used. */
static inline uint16_t
credit_unused(union credit_news news)
{
	return news.limit - news.received;
}

/* Takes in the counts of a peer's frame, unless one retreats or leaps. */
static inline bool
credit_hear(union credit_news *news, uint16_t limit, uint8_t control_seen, uint16_t peer_window_max)
{
	if ((uint16_t)(limit - news->peer_limit) > peer_window_max ||
	    (uint8_t)(control_seen - news->peer_control_seen) > CREDIT_CONTROL_RESERVE)
		return false;
	news->peer_limit = limit;
	news->peer_control_seen = control_seen;
	return true;
}

/* Data frames that may go now. */
static inline uint16_t
credit_data_room(const struct credit_tx *tx, union credit_news news)
{
	return news.peer_limit - tx->data_sent;
}

static inline uint8_t
credit_control_in_flight(const struct credit_tx *tx, union credit_news news)
{
	return tx->control_sent - news.peer_control_seen;
}

/*
 * A bare grant is due once it would at least double what the peer has left:
 * at half the window for a reader that keeps up, and at once if the peer has nothing.
 */
static inline bool
credit_grant_due(const struct credit_tx *tx, union credit_news news)
{
	uint16_t owed = news.limit - tx->advertised;

	return owed != 0 && owed >= (int16_t)(tx->advertised - news.received);
}

/* Answering every second control frame, and no more, lets an exchange die out. */
static inline bool
credit_ack_due(const struct credit_tx *tx, union credit_news news)
{
	return (uint8_t)(news.control_seen - tx->reported) >= CREDIT_ACK_THRESHOLD;
}

/* Whether a control frame may go. Any frame acknowledges, so its purpose is no matter. */
static inline bool
credit_control_allowed(const struct credit_tx *tx, union credit_news news)
{
	unsigned int slots = CREDIT_CONTROL_RESERVE - (credit_ack_due(tx, news) ? 0 : 1);

	return credit_control_in_flight(tx, news) < slots;
}

/* Whether the peer has seen the control frame that brought control_sent to "number". */
static inline bool
credit_control_seen(const struct credit_tx *tx, union credit_news news, uint8_t number)
{
	return credit_control_in_flight(tx, news) <= (uint8_t)(tx->control_sent - number);
}

/* Records frames that went out carrying "news". */
static inline void
credit_sent(struct credit_tx *tx, union credit_news news, uint16_t data, uint8_t control)
{
	tx->data_sent += data;
	tx->control_sent += control;
	tx->advertised = news.limit;
	tx->reported = news.control_seen;
}

#endif /* WEIR_CREDIT_H */
