/* SPDX-License-Identifier: BSD-3-Clause */

/* The TX stage's turn: control frames, timers, the close, and letting go. */

#include <stdlib.h>

#include "base/clock.h"
#include "chan/chan.h"
#include "chan/frame.h"

/* A ping follows one whole check with no frame, so within a quarter of the timeout. */
#define PING_CHECKS 8

#define CONTROL_DUTIES (TX_DUTY_PING | TX_DUTY_REPORT)
#define ROOM_DUTIES (TX_DUTY_WRITABLE | TX_DUTY_TRANSFER_ROOM)

bool
chan_tx_alloc(struct chan_tx *tx, uint32_t depth)
{
	const struct weir_conf *conf = &chan_of_tx(tx)->conn.conf;
	uint32_t size = rte_align32pow2(depth);

	tx->sendq = sendq_start(depth, conf->signal_interval);
	tx->slot_mask = size - 1;
	tx->slots = calloc(size, sizeof(*tx->slots));
	tx->queue_size = conf->tx_queue;
	tx->queue = calloc(2 * conf->tx_queue, sizeof(struct rte_mbuf *));
	return chan_transfers_alloc(tx) && tx->slots != NULL && tx->queue != NULL;
}

void
chan_tx_free(struct chan_tx *tx)
{
	free(tx->slots);
	free(tx->queue);
	chan_transfers_free(&tx->transfers);
}

static void
tx_tell_rx(struct chan_tx *tx, uint32_t signals)
{
	weir_stage_signal(&tx->stage, &chan_of_tx(tx)->rx.stage, signals);
}

static void
tx_raise(struct chan_tx *tx, enum weir_event_type type)
{
	struct weir_chan *chan = chan_of_tx(tx);
	struct weir_poller *poller = tx->stage.poller;

	if (poller != chan->conn.poller)
		weir_source_raise(&poller->sources, &tx->own_source, type);
	else if (!chan->conn.released)
		weir_source_raise(&poller->sources, &chan->conn.source, type);
}

void
chan_tx_done(struct chan_tx *tx, struct chan_tx_failure why)
{
	if (tx->done)
		return;
	tx->done = true;
	tx->accepting = false;
	tx->failure = why;
	tx_tell_rx(tx, CHAN_RX_TX_DONE);
}

/* Timers */

static void
tx_add_duty(struct chan_tx *tx, uint16_t duty)
{
	tx->duties |= duty;
	weir_stage_schedule(&tx->stage);
}

static void
tx_check_ping(struct weir_timer *timer)
{
	struct chan_tx *tx = container_of(timer, struct chan_tx, ping);
	uint64_t frames = tx->counters.tx_frames + tx->counters.tx_control_frames;

	if (frames == tx->frames_at_ping)
		tx_add_duty(tx, TX_DUTY_PING);
	tx->frames_at_ping = frames;
	weir_timer_arm(&tx->stage.poller->wheel, timer, chan_of_tx(tx)->keepalive_ms / PING_CHECKS,
		       tx_check_ping);
}

/* Data frames, but for those that shrink the window. */
static uint64_t
tx_useful_frames(const struct chan_tx *tx)
{
	return tx->counters.tx_frames - tx->counters.tx_empty_frames;
}

static void
tx_check_idle(struct weir_timer *timer)
{
	struct chan_tx *tx = container_of(timer, struct chan_tx, idle);
	union credit_news news = chan_news(chan_of_tx(tx));

	if (tx_useful_frames(tx) == tx->frames_at_idle)
		tx_add_duty(tx, TX_DUTY_SHRINK);
	/* The peer cannot spend credit that was too little to grant, and so cannot shrink it away.
	 */
	if (news.limit != tx->credit.advertised &&
	    credit_unused(news) > chan_of_tx(tx)->hello.window_min)
		tx_add_duty(tx, TX_DUTY_REPORT);
	tx->frames_at_idle = tx_useful_frames(tx);
	weir_timer_arm(&tx->stage.poller->wheel, timer,
		       chan_of_tx(tx)->conn.conf.window_idle / WEIR_NS_PER_MS, tx_check_idle);
}

static void
tx_on_linger(struct weir_timer *timer)
{
	chan_tx_done(container_of(timer, struct chan_tx, deadline),
		     (struct chan_tx_failure){
			     .error = ETIME,
			     .reason = "the close was aborted: the peer did not take the data, "
				       "or did not answer, within linger",
		     });
}

static void
tx_on_drain_timeout(struct weir_timer *timer)
{
	weir_stage_schedule(&container_of(timer, struct chan_tx, deadline)->stage);
}

/* Frames of Weir's own */

/* Whether all that the application handed over is posted, and needs nothing more of the peer. */
static bool
tx_is_caught_up(const struct chan_tx *tx)
{
	return tx->queued == 0 && !(tx->duties & TX_DUTY_TRANSFERS);
}

static bool
tx_post_empty(struct chan_tx *tx, union credit_news news)
{
	struct weir_send_wr wr;
	struct frame frame;

	if (frame_build_bytes(tx, &frame, &wr, "", 0, wire_word_typed(wire_word(news), WIRE_EMPTY)))
		return chan_tx_post_one(tx, &wr, frame.hold.bounce);
	weir_stage_schedule(&tx->stage);
	return false;
}

static void
tx_send_hello(struct chan_tx *tx, union credit_news news)
{
	struct weir_send_wr wr;
	struct frame frame;

	frame_build_hello(tx, &frame, &wr, &chan_of_tx(tx)->hello,
			  wire_word_typed(wire_word(news), WIRE_HELLO));
	wr.flags |= WEIR_WR_SIGNAL;
	if (!chan_tx_post_one(tx, &wr, NULL))
		return;
	credit_sent(&tx->credit, news, 0, 1);
	weir_count(tx->counters.tx_control_frames, 1);
	tx->duties &= ~TX_DUTY_HELLO;
}

/* A receive cannot be withdrawn, so the peer's window shrinks only if we use it up. */
static void
tx_shrink_peer(struct chan_tx *tx, union credit_news news)
{
	bool still_idle = tx_useful_frames(tx) == tx->frames_at_idle && tx_is_caught_up(tx) &&
			  !(tx->duties & TX_DUTY_CLOSE);

	while (still_idle &&
	       credit_data_room(&tx->credit, news) > chan_of_tx(tx)->peer_hello.window_min) {
		if (sendq_data_room(&tx->sendq) == 0 || !tx_post_empty(tx, news))
			return;
		credit_sent(&tx->credit, news, 1, 0);
		weir_count(tx->counters.tx_frames, 1);
		weir_count(tx->counters.tx_empty_frames, 1);
	}
	tx->duties &= ~TX_DUTY_SHRINK;
}

/* One frame does the work of all that are due. */
static void
tx_send_control(struct chan_tx *tx, union credit_news news)
{
	bool closes = (tx->duties & TX_DUTY_CLOSE) && tx_is_caught_up(tx) && !tx->close_sent;
	struct weir_send_wr wr;
	struct frame frame;

	if (!closes && !(tx->duties & CONTROL_DUTIES) && !credit_grant_due(&tx->credit, news) &&
	    !credit_ack_due(&tx->credit, news))
		return;
	if (!credit_control_allowed(&tx->credit, news) || !sendq_has_control_room(&tx->sendq))
		return;
	frame_build_control(tx, &frame, &wr,
			    wire_word_typed(wire_word(news), closes ? WIRE_CLOSE : WIRE_UPDATE));
	if (!chan_tx_post_one(tx, &wr, NULL))
		return;
	weir_count(tx->counters.tx_control_frames, 1);
	if (tx->credit.advertised != news.limit) {
		weir_count(tx->counters.tx_grants_bare, 1);
		tx->stage.poller->pace.moved_data = true;
	}
	weir_count(tx->counters.tx_pings, (tx->duties & TX_DUTY_PING) != 0);
	credit_sent(&tx->credit, news, 0, 1);
	tx->duties &= ~CONTROL_DUTIES;
	if (closes) {
		tx->close_sent = true;
		tx->close_number = tx->credit.control_sent;
	}
}

/* Closing */

static void
tx_begin_close(struct chan_tx *tx)
{
	tx->accepting = false;
	tx->duties |= TX_DUTY_CLOSE;
	if (tx->phase != TX_OPEN)
		return;
	if (!weir_timer_is_armed(&tx->deadline))
		weir_timer_arm(&tx->stage.poller->wheel, &tx->deadline,
			       chan_of_tx(tx)->conn.conf.linger / WEIR_NS_PER_MS, tx_on_linger);
	weir_stage_schedule(&tx->stage);
}

void
weir_chan_close(struct weir_chan *chan)
{
	if (weir_check_unforked() < 0)
		return;
	if (weir_count_read(chan->conn.state) == CONN_REQUESTED)
		conn_abort(&chan->conn);
	else
		tx_begin_close(&chan->tx);
}

/* The peer's count of control frames acknowledges a close, and so all that went before it. */
static void
tx_note_close_ack(struct chan_tx *tx, union credit_news news)
{
	if (tx->close_sent && credit_control_seen(&tx->credit, news, tx->close_number))
		tx->close_acked = true;
}

/* The disconnect waits until our report of the peer's close has left the queue. */
static void
tx_finish_close(struct chan_tx *tx)
{
	if (tx->close_acked && tx->peer_closed && !(tx->duties & TX_DUTY_REPORT) &&
	    chan_tx_retire(tx) && sendq_used(&tx->sendq) == 0)
		chan_tx_done(tx, (struct chan_tx_failure){.status = WEIR_STATUS_OK});
}

/* Life cycle */

static void
tx_start(struct chan_tx *tx)
{
	const struct weir_chan *chan = chan_of_tx(tx);

	weir_stage_attach(&tx->stage);
	tx->qp = chan->conn.qp;
	tx->port = chan->conn.handle.port;
	tx->credit = credit_tx_start();
	tx->max_inline = RTE_MIN((uint64_t)tx->qp->conf.max_inline, chan->conn.conf.inline_max);
	tx->max_sges = RTE_MIN(tx->qp->conf.max_sges, (uint32_t)CHAN_SGES_MAX);
	tx->bounce_pool = chan->conn.poller->pools.bounce;
	tx->bounce_size = chan->conn.poller->conf.frame_size;
	tx->segment_size = chan->conn.conf.segment_size;
	tx->transfer_window = chan->conn.conf.transfer_window;
	tx->duties |= TX_DUTY_HELLO;
	tx->phase = TX_STARTED;
}

static void
tx_open(struct chan_tx *tx)
{
	const struct weir_chan *chan = chan_of_tx(tx);

	tx->terms = wire_terms_of(&chan->hello, &chan->peer_hello);
	tx->use_imm = chan->hello.features & chan->peer_hello.features & WIRE_FEATURE_IMM;
	if (tx->use_imm)
		tx->lone_max =
			RTE_MIN(RTE_MIN(tx->terms.first, tx->terms.max_message), tx->max_inline);
	tx->phase = TX_OPEN;
	tx->accepting = true;
	tx->frames_at_ping = UINT64_MAX;
	tx->frames_at_idle = UINT64_MAX;
	if (chan->keepalive_ms != 0)
		tx_check_ping(&tx->ping);
	if (chan->conn.conf.window_idle != 0)
		tx_check_idle(&tx->idle);
	if (tx->duties & TX_DUTY_CLOSE)
		tx_begin_close(tx);
}

static void
tx_stop(struct chan_tx *tx)
{
	tx->phase = TX_STOPPED;
	tx->accepting = false;
	tx->done = true;
	weir_stall_set(&tx->stall, WEIR_STALL_NONE);
	weir_timer_cancel(&tx->retire);
	weir_timer_cancel(&tx->ping);
	weir_timer_cancel(&tx->idle);
	weir_timer_arm(&tx->stage.poller->wheel, &tx->deadline, CONN_DRAIN_MS, tx_on_drain_timeout);
}

/* Requests that were carried out unsignalled do not flush; a marker after them does. */
static void
tx_drain(struct chan_tx *tx)
{
	if (weir_timer_is_armed(&tx->deadline) &&
	    !(chan_tx_retire(tx) && sendq_used(&tx->sendq) == 0))
		return;
	weir_timer_cancel(&tx->deadline);
	tx->phase = TX_DRAINED;
	tx_tell_rx(tx, CHAN_RX_DRAINED);
}

/* A close that was acknowledged vouches for the transfers before it, even if they flushed. */
static void
tx_begin_detach(struct chan_tx *tx)
{
	tx_note_close_ack(tx, chan_news(chan_of_tx(tx)));
	chan_tx_free_slots(tx);
	chan_tx_drop_queued(tx);
	chan_transfers_end(tx, tx->close_acked ? 0 : chan_of_tx(tx)->end_status);
	tx->phase = TX_DETACHING;
}

/* Waits for the turn after the application was told, so that it has forgotten the handle. */
static void
tx_detach(struct chan_tx *tx)
{
	bool transfers_reported = tx->transfers.source.pending == 0;

	if (transfers_reported && tx->announced &&
	    tx->stage.poller != chan_of_tx(tx)->conn.poller) {
		tx->announced = false;
		tx_raise(tx, WEIR_EVENT_TX_ENDED);
	}
	if (!transfers_reported || tx->own_source.pending != 0) {
		weir_stage_schedule(&tx->stage);
		return;
	}
	weir_stage_detach(&tx->stage);
	tx_tell_rx(tx, CHAN_RX_DETACHED);
}

static void
tx_take_signals(struct chan_tx *tx)
{
	struct chan_shared *shared = &chan_of_tx(tx)->shared;
	uint32_t signals = tx->stage.signals;

	tx->stage.signals = 0;
	if (signals & CHAN_TX_WAKE) {
		/* See rx_publish_across(). */
		__atomic_store_n(&shared->wakes_seen, shared->wakes_seen + 1, __ATOMIC_SEQ_CST);
		(void)__atomic_load_n(&shared->news, __ATOMIC_SEQ_CST);
	}
	if (signals & CHAN_TX_START)
		tx_start(tx);
	if (signals & CHAN_TX_OPEN)
		tx->terms_agreed = true;
	if (signals & CHAN_TX_ANNOUNCE) {
		tx->may_announce = true;
		tx->duties |= TX_DUTY_WRITABLE;
	}
	if (signals & CHAN_TX_PEER_CLOSED) {
		tx->peer_closed = true;
		tx->duties |= TX_DUTY_REPORT;
		tx_begin_close(tx);
	}
	if (signals & CHAN_TX_STOP)
		tx_stop(tx);
	if (signals & CHAN_TX_DETACH)
		tx_begin_detach(tx);
}

static void
tx_offer_room(struct chan_tx *tx)
{
	uint16_t met = chan_tx_has_room(tx) ? TX_DUTY_WRITABLE : 0;

	if (chan_transfers_have_room(tx, tx->transfers.slices_wanted))
		met |= TX_DUTY_TRANSFER_ROOM;
	if (!(tx->duties & met))
		return;
	tx->duties &= ~met;
	tx->announced = true;
	tx_raise(tx, WEIR_EVENT_WRITABLE);
}

/* Data goes first, because it carries the same counts and may make a control frame needless. */
static void
tx_run(struct chan_tx *tx)
{
	union credit_news news;

	if (tx->duties & TX_DUTY_TRANSFERS) {
		chan_transfers_send(tx);
	} else if (tx->queued > 0) {
		chan_tx_send_queued(tx, tx->queued);
		chan_tx_note_stall(tx);
	}
	news = chan_news(chan_of_tx(tx));
	tx_note_close_ack(tx, news);
	if (tx->duties & TX_DUTY_SHRINK)
		tx_shrink_peer(tx, news);
	if (tx->done)
		return;
	tx_send_control(tx, news);
	if ((tx->duties & TX_DUTY_RETIRE) && chan_tx_retire(tx))
		tx->duties &= ~TX_DUTY_RETIRE;
	if (tx->duties & TX_DUTY_CLOSE)
		tx_finish_close(tx);
	else if ((tx->duties & ROOM_DUTIES) && tx->may_announce)
		tx_offer_room(tx);
}

void
chan_tx_work(struct weir_stage *stage)
{
	struct chan_tx *tx = container_of(stage, struct chan_tx, stage);

	if (stage->signals != 0)
		tx_take_signals(tx);
	if (unlikely(tx->phase == TX_STARTED) && !tx->done) {
		if (tx->duties & TX_DUTY_HELLO)
			tx_send_hello(tx, chan_news(chan_of_tx(tx)));
		if (!(tx->duties & TX_DUTY_HELLO) && tx->terms_agreed)
			tx_open(tx);
	}
	if (likely(tx->phase == TX_OPEN && !tx->done))
		tx_run(tx);
	else if (tx->phase == TX_STOPPED)
		tx_drain(tx);
	else if (tx->phase == TX_DETACHING)
		tx_detach(tx);
}
