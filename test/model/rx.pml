/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * lib/chan/rx.c. Each step ends in the one store of rx_publish(). A batch of
 * frames under one store is several steps that the TX stage does not look between.
 */

#ifdef FAULT_NO_RESERVE
#define CONTROL_RECEIVES 0
#else
#define CONTROL_RECEIVES CREDIT_CONTROL_RESERVE
#endif

#define refill_wanted(e) (rx[e].window - rx[e].held - credit_unused(rx[e].news))

/* A window at most doubles, and the poller's budget may grant any part of that, or none. */
#define may_grow_by(frames) \
	(oldest(e).type == WHOLE_WANTS_MORE && frames <= rx[e].window && \
	 rx[e].window + frames <= WINDOW_MAX)

/* On one lcore the TX stage never has old news. */
inline rx_publish(me)
{
	if
	:: among(SPLIT, me)
	:: else -> load_news(me)
	fi
}

inline rx_start(starting)
{
	rx[starting].window = WINDOW_MIN;
	rx[starting].posted = WINDOW_MIN + CONTROL_RECEIVES;
	rx[starting].news.limit = WINDOW_MIN;
	load_news(starting)
}

inline rx_take_control()
{
	forbid(protocol_error, oldest(e).type == CLOSE && rx[e].peer_closed);
	rx[e].peer_closed = rx[e].peer_closed || oldest(e).type == CLOSE;
#if defined FAULT_TORN_STORE
	rx[e].posted++;
	rx[e].unpublished++
#elif defined FAULT_LATE_REPOST
	rx[e].unposted++;
	rx[e].news.control_seen++
#else
	rx[e].posted++;
	rx[e].news.control_seen++
#endif
}

inline rx_take_data()
{
	forbid(protocol_error, rx[e].peer_closed);
	forbid(overrun, credit_unused(rx[e].news) == 0);
	rx[e].news.received++;
	if
	:: is_message(oldest(e).type) -> rx[e].held++
	:: oldest(e).type == EMPTY && rx[e].window > WINDOW_MIN -> rx[e].window--
	:: else
	fi;
	assert(refill_wanted(e) >= 0)
}

inline rx_take_frame()
{
	forbid(protocol_error, rx[e].heard_hello == (oldest(e).type == HELLO));
	rx[e].heard_hello = 1;
	forbid(protocol_error,
	       !credit_believable(rx[e].news, oldest(e).limit, oldest(e).control_seen));
	rx[e].news.peer_limit = oldest(e).limit;
	rx[e].news.peer_control_seen = oldest(e).control_seen;
	if
	:: is_data(oldest(e).type) -> rx_take_data()
	:: else -> rx_take_control()
	fi;
	wire_pop(e);
	rx_publish(e)
}

/* What follows a lost frame is lost too. */
inline rx_flush()
{
	do
	:: inbound[e].count > 0 ->
		message_lost = message_lost || is_message(oldest(e).type);
		wire_pop(e)
	:: else -> break
	od;
	skip
}

#define has_frame(e) (inbound[e].count > 0)

proctype rx_stage(bit e)
{
end:
	do
	:: d_step { has_frame(e) -> rx_take_frame() }
#if WINDOW_MAX > WINDOW_MIN + 2
#error "growth by more than two frames at once is not modelled"
#elif WINDOW_MAX > WINDOW_MIN
	:: d_step { has_frame(e) && may_grow_by(1) -> rx[e].window++; rx_take_frame() }
	:: d_step {
		has_frame(e) && may_grow_by(2) ->
		rx[e].window = rx[e].window + 2;
		rx_take_frame()
	}
#endif
	/* chan_rx_refill(), one receive at a time, as when the pool is short. */
	:: d_step {
		!link_down && refill_wanted(e) > 0 ->
		rx[e].posted++;
		rx[e].news.limit++;
		rx_publish(e)
	}
	:: d_step { link_down && has_frame(e) && !inbound[e].completed -> rx_flush() }
#if defined FAULT_TORN_STORE
	:: d_step {
		rx[e].unpublished > 0 ->
		rx[e].news.control_seen = rx[e].news.control_seen + rx[e].unpublished;
		rx[e].unpublished = 0;
		rx_publish(e)
	}
#elif defined FAULT_LATE_REPOST
	:: d_step { rx[e].unposted > 0 -> rx[e].unposted--; rx[e].posted++ }
#endif
	od
}
