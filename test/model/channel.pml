/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One channel: its two ends, what their applications and timers may do, and
 * what must hold once they stop. Messages and pings are unlimited in number.
 *
 * Not modelled: the send queue (a post always has room, and completes), waking
 * the stages (each runs whenever it has work), the reassembly budget, counts that
 * wrap, and time. A packed frame or a fragment is a message like any other.
 */

/* Sets of ends. A connects and B accepts. */
#define NEITHER 0
#define A 1
#define B 2
#define BOTH 3
#define among(set, e) (((set) >> (e)) & 1)
#define peer(e) (1 - (e))

#ifndef SENDS
#define SENDS NEITHER
#endif
#ifndef PINGS
#define PINGS NEITHER
#endif
#ifndef CLOSES
#define CLOSES NEITHER
#endif
#ifndef SPLIT /* Ends whose stages run on two lcores. */
#define SPLIT NEITHER
#endif
#ifndef ABORTS
#define ABORTS 0
#endif
#ifndef WINDOW_MIN
#define WINDOW_MIN 2
#endif
#ifndef WINDOW_MAX
#define WINDOW_MAX WINDOW_MIN
#endif

/* Spin reports the text of an assertion, so each is made through a flag that names it. */
#define forbid(flag, condition) flag = (condition); assert(!flag)
bit overrun, protocol_error, deadlock, unclean_close, false_clean;

#include "credit.pml"
#include "state.pml"
#include "rx.pml"
#include "tx.pml"

#ifdef FAULT_CLEAN_WITHOUT_ACK
#define clean(e) (rx[e].peer_closed && tx[e].close_sent)
#else
#define clean(e) (rx[e].peer_closed && tx[e].close_acked)
#endif
#define all_delivered (!tx[0].queued && !tx[1].queued && !message_lost)
#define reader_holds_window(e) (rx[e].held == rx[e].window)
#define waits_for_reader(e) (tx[e].queued && reader_holds_window(peer(e)))

/* A ping can go, and only a reader that leaves its whole window unread holds anything up. */
inline judge_open(e)
{
	forbid(deadlock, !tx_is_open(e) || !control_allowed(e));
	forbid(deadlock, data_room(e) == 0 && !reader_holds_window(peer(e)));
	forbid(deadlock, tx[e].close && !waits_for_reader(0) && !waits_for_reader(1))
}

/* chan_finish() */
inline judge_closed(e)
{
	forbid(false_clean, clean(e) && !all_delivered);
	forbid(unclean_close, !clean(e) && !aborted)
}

#define may_send(e) (among(SENDS, e) && tx_is_open(e) && !tx[e].close && !tx[e].queued)

/* A ping that has to wait for a slot is the same as one whose timer fires later. */
#define EVENTS_AT(e) \
	:: d_step { may_send(e) && data_room(e) > 0 -> tx_send_message(e) } \
	:: d_step { may_send(e) && data_room(e) == 0 && CLOSES -> tx[e].queued = 1 } \
	:: d_step { may_send(e) && data_room(e) > WINDOW_MIN -> tx_send_empty(e) } \
	:: d_step { rx[e].held > 0 && !link_down -> rx[e].held-- } \
	:: d_step { among(PINGS, e) && tx_is_open(e) && control_allowed(e) -> tx_send_control(e) } \
	:: d_step { among(CLOSES, e) && !link_down && !tx[e].close -> tx[e].close = 1 }

/*
 * The applications and timers may stop for good in any state. The stages must
 * then come to rest: a cycle after that is chatter, and work left is a deadlock.
 */
init
{
	atomic {
		d_step { rx_start(0); rx_start(1) };
		run rx_stage(0); run tx_stage(0);
		run rx_stage(1); run tx_stage(1)
	}
progress:
	do
	EVENTS_AT(0)
	EVENTS_AT(1)
	/* An abort, the end of linger, a lost peer or a failed device. */
	:: d_step { ABORTS && !link_down -> link_down = 1; aborted = 1 }
	:: true -> break
	od;
	atomic {
		timeout;
		if
		:: link_down -> judge_closed(0); judge_closed(1)
		:: else -> judge_open(0); judge_open(1)
		fi
	}
}
