/* SPDX-License-Identifier: BSD-3-Clause */

/* The state of both ends, and the reliable connection between them. */

#define RECEIVES_MAX (WINDOW_MAX + CREDIT_CONTROL_RESERVE)

mtype = { WHOLE, WHOLE_WANTS_MORE, EMPTY, UPDATE, HELLO, CLOSE };
#define is_message(type) (type == WHOLE || type == WHOLE_WANTS_MORE)
#define is_data(type) (is_message(type) || type == EMPTY)

typedef frame {
	mtype type;
	byte limit;
	byte control_seen
};

/* Frames on their way to one end, oldest first: on the wire or in its completion queue. */
typedef frame_queue {
	frame frames[RECEIVES_MAX];
	byte count;
	bit completed /* Their sender saw them complete, so a disconnect cannot lose them. */
};

typedef chan_rx {
	credit_news news; /* As published. */
	byte posted;	  /* Receives that no frame has used, of both kinds. */
	byte window;
	byte held;
	bit heard_hello;
	bit peer_closed;
	byte unpublished; /* FAULT_TORN_STORE: control frames that control_seen lacks. */
	byte unposted	  /* FAULT_LATE_REPOST: control receives that it counts too soon. */
};

typedef chan_tx {
	credit_news news; /* As last loaded. */
	credit_tx credit;
	byte close_number;
	bit queued;
	bit report, close; /* Duties. */
	bit hello_sent, peer_closed, close_sent, close_acked
};

frame_queue inbound[2];
chan_rx rx[2];
chan_tx tx[2];
bit link_down, aborted, message_lost;

hidden byte i, base;

#define oldest(e) inbound[e].frames[0]

/* The frame uses its receive at once, which is the worst case for an overrun. */
inline wire_send(from, frame_type)
{
	forbid(overrun, rx[peer(from)].posted == 0);
	rx[peer(from)].posted--;
	i = inbound[peer(from)].count;
	inbound[peer(from)].frames[i].type = frame_type;
	inbound[peer(from)].frames[i].limit = tx[from].news.limit;
	inbound[peer(from)].frames[i].control_seen = tx[from].news.control_seen;
	inbound[peer(from)].count++
}

inline wire_pop(to)
{
	inbound[to].count--;
	for (i : 1 .. inbound[to].count) {
		inbound[to].frames[i - 1].type = inbound[to].frames[i].type;
		inbound[to].frames[i - 1].limit = inbound[to].frames[i].limit;
		inbound[to].frames[i - 1].control_seen = inbound[to].frames[i].control_seen
	}
	i = inbound[to].count;
	inbound[to].frames[i].type = 0;
	inbound[to].frames[i].limit = 0;
	inbound[to].frames[i].control_seen = 0
}

/*
 * The rules use only differences of counts, so all copies of a count can be
 * lowered together by the smallest. That keeps the states finite in number
 * however many frames are sent.
 */
#define lower(count) assert(count >= base); count = count - base

inline rebase_control_from(from)
{
	base = tx[from].news.peer_control_seen;
	lower(tx[from].news.peer_control_seen);
	lower(rx[from].news.peer_control_seen);
	lower(tx[from].credit.control_sent);
	lower(rx[peer(from)].news.control_seen);
	lower(tx[peer(from)].news.control_seen);
	lower(tx[peer(from)].credit.reported);
	for (i : 1 .. inbound[from].count) {
		lower(inbound[from].frames[i - 1].control_seen)
	}
	if
	:: tx[from].close_sent && !tx[from].close_acked -> lower(tx[from].close_number)
	:: else -> tx[from].close_number = 0
	fi
}

inline rebase_data_to(to)
{
	base = tx[to].news.received;
	lower(tx[to].news.received);
	lower(rx[to].news.received);
	lower(tx[to].news.limit);
	lower(rx[to].news.limit);
	lower(tx[to].credit.advertised);
	lower(tx[peer(to)].credit.data_sent);
	lower(tx[peer(to)].news.peer_limit);
	lower(rx[peer(to)].news.peer_limit);
	for (i : 1 .. inbound[peer(to)].count) {
		lower(inbound[peer(to)].frames[i - 1].limit)
	}
}

#define news_is_fresh(e) \
	(tx[e].news.limit == rx[e].news.limit && \
	 tx[e].news.received == rx[e].news.received && \
	 tx[e].news.peer_limit == rx[e].news.peer_limit && \
	 tx[e].news.control_seen == rx[e].news.control_seen && \
	 tx[e].news.peer_control_seen == rx[e].news.peer_control_seen)

/* chan_news() and tx_note_close_ack() */
inline load_news(end)
{
	tx[end].news.limit = rx[end].news.limit;
	tx[end].news.received = rx[end].news.received;
	tx[end].news.peer_limit = rx[end].news.peer_limit;
	tx[end].news.control_seen = rx[end].news.control_seen;
	tx[end].news.peer_control_seen = rx[end].news.peer_control_seen;
	tx[end].close_acked = tx[end].close_acked || (tx[end].close_sent &&
		credit_control_seen(tx[end].credit, tx[end].news, tx[end].close_number));
	rebase_control_from(end);
	rebase_data_to(end);
	skip /* Spin lets no loop end a d_step. */
}
