/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * lib/credit/credit.h, rule for rule. "check" reads CREDIT_CONTROL_RESERVE and
 * CREDIT_ACK_THRESHOLD from that header. Each FAULT_ macro plants a known bug.
 */

typedef credit_news {
	byte limit;
	byte received;
	byte peer_limit;
	byte control_seen;
	byte peer_control_seen
};

typedef credit_tx {
	byte data_sent;
	byte advertised;
	byte control_sent;
	byte reported
};

#define credit_unused(news) (news.limit - news.received)

#define credit_believable(news, heard_limit, heard_seen) \
	(heard_limit >= news.peer_limit && heard_limit - news.peer_limit <= WINDOW_MAX && \
	 heard_seen >= news.peer_control_seen && \
	 heard_seen - news.peer_control_seen <= CREDIT_CONTROL_RESERVE)

#define credit_data_room(tx, news) (news.peer_limit - tx.data_sent)

#define credit_control_in_flight(tx, news) (tx.control_sent - news.peer_control_seen)

#define credit_owed(tx, news) (news.limit - tx.advertised)

#define credit_grant_due(tx, news) \
	(credit_owed(tx, news) != 0 && credit_owed(tx, news) >= tx.advertised - news.received)

#if defined FAULT_ACK_EVERY_FRAME
#define credit_ack_due(tx, news) (news.control_seen != tx.reported)
#elif defined FAULT_NO_ACKS
#define credit_ack_due(tx, news) false
#else
#define credit_ack_due(tx, news) (news.control_seen - tx.reported >= CREDIT_ACK_THRESHOLD)
#endif

#if defined FAULT_NO_CONTROL_WINDOW
#define credit_control_allowed(tx, news) true
#elif defined FAULT_NO_ACK_SLOT
#define credit_control_allowed(tx, news) \
	(credit_control_in_flight(tx, news) < CREDIT_CONTROL_RESERVE)
#else
#define credit_control_allowed(tx, news) \
	(credit_control_in_flight(tx, news) < \
	 CREDIT_CONTROL_RESERVE - (credit_ack_due(tx, news) -> 0 : 1))
#endif

#define credit_control_seen(tx, news, number) \
	(credit_control_in_flight(tx, news) <= tx.control_sent - number)

inline credit_sent(counts, carried, data_frames, control_frames)
{
	counts.data_sent = counts.data_sent + data_frames;
	counts.control_sent = counts.control_sent + control_frames;
	counts.advertised = carried.limit;
	counts.reported = carried.control_seen
}
