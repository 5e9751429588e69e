/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * lib/chan/tx.c and send.c. The code sends in a fixed order and loads the news
 * often. The model sends in any order, on news of any age, which includes that.
 */

#define tx_is_open(e) (tx[e].hello_sent && rx[e].heard_hello && !link_down)
#define data_room(e) credit_data_room(tx[e].credit, tx[e].news)
#define control_allowed(e) credit_control_allowed(tx[e].credit, tx[e].news)

/* The connector speaks first. */
#define hello_due(e) (!tx[e].hello_sent && !link_down && (among(A, e) || rx[e].heard_hello))

#ifdef FAULT_CLOSE_PASSES_DATA
#define close_due(e) (tx[e].close && !tx[e].close_sent)
#else
#define close_due(e) (tx[e].close && !tx[e].queued && !tx[e].close_sent)
#endif

#define control_due(e) \
	(close_due(e) || tx[e].report || credit_grant_due(tx[e].credit, tx[e].news) || \
	 credit_ack_due(tx[e].credit, tx[e].news))

inline tx_send_hello(sender)
{
	wire_send(sender, HELLO);
	credit_sent(tx[sender].credit, tx[sender].news, 0, 1);
	tx[sender].hello_sent = 1
}

/* The flag is left off where no window can grow, as it would only double the states. */
inline tx_send_message(sender)
{
	if
	:: WINDOW_MAX > WINDOW_MIN && data_room(sender) <= 2 -> wire_send(sender, WHOLE_WANTS_MORE)
	:: else -> wire_send(sender, WHOLE)
	fi;
	credit_sent(tx[sender].credit, tx[sender].news, 1, 0);
	tx[sender].queued = 0
}

/* tx_shrink_peer() */
inline tx_send_empty(sender)
{
	wire_send(sender, EMPTY);
	credit_sent(tx[sender].credit, tx[sender].news, 1, 0)
}

inline tx_send_control(sender)
{
	if
	:: close_due(sender) ->
		wire_send(sender, CLOSE);
		tx[sender].close_sent = 1;
		tx[sender].close_number = tx[sender].credit.control_sent + 1
	:: else -> wire_send(sender, UPDATE)
	fi;
	credit_sent(tx[sender].credit, tx[sender].news, 0, 1);
	tx[sender].report = 0
}

/* CHAN_TX_PEER_CLOSED comes after the news that covers the close. */
inline tx_take_peer_closed()
{
	tx[e].peer_closed = 1;
#ifndef FAULT_NO_REPORT
	tx[e].report = 1;
#endif
	tx[e].close = 1;
	load_news(e)
}

inline tx_finish_close()
{
#ifndef FAULT_HASTY_DISCONNECT
	inbound[peer(e)].completed = 1;
#endif
	link_down = 1
}

proctype tx_stage(bit e)
{
end:
	do
	:: d_step { !news_is_fresh(e) -> load_news(e) }
	:: d_step { hello_due(e) -> tx_send_hello(e) }
	:: d_step { tx_is_open(e) && tx[e].queued && data_room(e) > 0 -> tx_send_message(e) }
	:: d_step { tx_is_open(e) && control_due(e) && control_allowed(e) -> tx_send_control(e) }
	:: d_step {
		!link_down && rx[e].peer_closed && rx[e].unpublished == 0 && !tx[e].peer_closed ->
		tx_take_peer_closed()
	}
	:: d_step {
		tx_is_open(e) && tx[e].close_acked && tx[e].peer_closed && !tx[e].report ->
		tx_finish_close()
	}
	od
}
