/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's part in its life cycle, and the public calls that lead there. */

#include "chan/chan.h"

static void
chan_on_tx_done(struct weir_chan *chan)
{
	const struct chan_tx_failure *failure = &chan->tx.failure;

	if (failure->error != 0)
		conn_fail(&chan->conn, failure->error, "%s", failure->reason);
	else
		conn_fail_on_status(&chan->conn, failure->status, "");
}

static void
chan_take_signals(struct weir_chan *chan)
{
	uint32_t signals = chan->rx.stage.signals;

	chan->rx.stage.signals = 0;
	chan->tx_drained |= (signals & CHAN_RX_DRAINED) != 0;
	chan->tx_detached |= (signals & CHAN_RX_DETACHED) != 0;
	if (signals & CHAN_RX_TX_DONE)
		chan_on_tx_done(chan);
	if ((signals & CHAN_RX_DRAINED) && chan->tx.request_fault != WEIR_STATUS_OK)
		conn_fail_on_status(&chan->conn, chan->tx.request_fault, "");
}

/* The TX thread hears of the channel a turn after this one, so with its context set. */
static void
chan_announce(struct weir_chan *chan)
{
	if (weir_source_is_pending(&chan->conn.source, WEIR_EVENT_CONNECTED)) {
		weir_stage_schedule(&chan->rx.stage);
		return;
	}
	chan->announcing = false;
	weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_ANNOUNCE);
}

static void
chan_work(struct weir_stage *stage)
{
	struct weir_chan *chan = container_of(stage, struct weir_chan, rx.stage);

	if (unlikely(stage->signals != 0))
		chan_take_signals(chan);
	if (likely(chan->conn.state == CONN_OPEN)) {
		chan_rx_refill(&chan->rx);
		if (unlikely(chan->announcing) && chan->conn.state == CONN_OPEN)
			chan_announce(chan);
	} else if (chan->conn.state >= CONN_ENDING) {
		conn_teardown(&chan->conn);
	}
}

static void
chan_init(struct weir_conn *conn)
{
	struct weir_chan *chan = chan_of_conn(conn);
	enum wire_code code;

	chan->rx.stage = (struct weir_stage){chan_rx_complete, chan_work, chan_rx_warm,
					     .kind = WEIR_STAGE_RX};
	chan->tx.stage = (struct weir_stage){chan_tx_complete, chan_tx_work, .kind = WEIR_STAGE_TX};
	conn->stage = &chan->rx.stage;
	conn->tx_stage = &chan->tx.stage;
	chan->tx.own_source = conn->source;
	chan_transfers_init(&chan->tx.transfers, &conn->source);
	chan->rx.news = credit_news_start();
	chan->shared.news = chan->rx.news.word;
	if (!conn->is_connector)
		wire_private_decode(&conn->peer_private, &code, conn->conf.greeting,
				    sizeof(conn->conf.greeting));
}

static int
chan_admit(struct weir_conn *conn, struct weir_qp_conf *queues)
{
	uint32_t frames = RTE_MIN(conn->conf.window_min + CREDIT_CONTROL_RESERVE,
				  (uint64_t)conn->handle.port->dev->caps.max_recv_depth);

	queues->recv_depth = conn->conf.window_max + CREDIT_CONTROL_RESERVE;
	queues->max_sges = CHAN_SGES_MAX;
	if (!budget_admit(&conn->poller->budget, frames))
		return weir_fail(ENOBUFS,
				 "memory has no room for %u more frames; "
				 "raise it, or lower window_min or max_message",
				 frames);
	chan_of_conn(conn)->admitted_frames = frames;
	return 0;
}

static void
chan_dismiss(struct weir_conn *conn)
{
	budget_dismiss(&conn->poller->budget, chan_of_conn(conn)->admitted_frames);
	chan_rx_serve_waiters(conn->poller);
}

static void
chan_free(struct weir_conn *conn)
{
	chan_tx_free(&chan_of_conn(conn)->tx);
	chan_rx_free(&chan_of_conn(conn)->rx);
}

static int
chan_equip(struct weir_conn *conn, uint32_t send_depth, uint32_t recv_depth)
{
	struct weir_chan *chan = chan_of_conn(conn);
	bool has_tx;

	if (send_depth <= SENDQ_CONTROL_SLOTS ||
	    recv_depth < WEIR_WINDOW_MIN + CREDIT_CONTROL_RESERVE)
		return weir_fail(EIO,
				 "the device grants queues of %u sends and %u receives; "
				 "a channel needs %u and %u",
				 send_depth, recv_depth, SENDQ_CONTROL_SLOTS + 1,
				 WEIR_WINDOW_MIN + CREDIT_CONTROL_RESERVE);
	chan_free(conn); /* An earlier attempt's. */
	has_tx = chan_tx_alloc(&chan->tx, send_depth);
	if (!chan_rx_alloc(&chan->rx, recv_depth) || !has_tx)
		return weir_fail(ENOMEM, "out of memory");
	return 0;
}

static bool
chan_stop(struct weir_conn *conn)
{
	struct weir_chan *chan = chan_of_conn(conn);

	chan_rx_stop(&chan->rx);
	if (chan->tx_started)
		weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_STOP);
	return true;
}

static bool
chan_drain(struct weir_conn *conn, bool overdue)
{
	struct weir_chan *chan = chan_of_conn(conn);

	if ((chan->tx_started && !chan->tx_drained) || (chan_rx_posted(&chan->rx) > 0 && !overdue))
		return false;
	chan->rx.deaf = true;
	return true;
}

static void
chan_unequip(struct weir_conn *conn)
{
	weir_exports_end(&chan_of_conn(conn)->exports);
}

static bool
chan_detach(struct weir_conn *conn)
{
	struct weir_chan *chan = chan_of_conn(conn);

	if (chan->tx_started && !chan->tx_told_to_detach) {
		chan->end_status = conn->status;
		weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_DETACH);
	}
	chan->tx_told_to_detach = true;
	return !chan->tx_started || chan->tx_detached;
}

static void
chan_rewind(struct weir_conn *conn)
{
	chan_rx_finish(&chan_of_conn(conn)->rx);
	chan_rx_rewind(&chan_of_conn(conn)->rx);
}

static bool
chan_finish(struct weir_conn *conn)
{
	struct weir_chan *chan = chan_of_conn(conn);

	chan_rx_finish(&chan->rx);
	conn->source.length = chan->tx.discarded;
	return chan->rx.peer_closed && chan->tx.close_acked;
}

static void
chan_discard(struct weir_conn *conn)
{
	chan_rx_discard(&chan_of_conn(conn)->rx);
}

static const struct conn_ops chan_ops = {
	.kind = WEIR_KIND_CHAN,
	.noun = "channel",
	.scope = WEIR_SCOPE_CHANNEL,
	.splits = true,
	.key_error = EKEYREJECTED,
	.size = sizeof(struct weir_chan),
	.offset = offsetof(struct weir_chan, conn),
	.screen = chan_screen,
	.init = chan_init,
	.admit = chan_admit,
	.dismiss = chan_dismiss,
	.equip = chan_equip,
	.prepare = chan_prepare,
	.established = chan_on_established,
	.stop = chan_stop,
	.drain = chan_drain,
	.unequip = chan_unequip,
	.detach = chan_detach,
	.rewind = chan_rewind,
	.finish = chan_finish,
	.discard = chan_discard,
	.free = chan_free,
	.describe = chan_describe,
	.measure = chan_measure,
};

struct weir_listener *
weir_chan_listen(struct weir_poller *poller, const char *uri, const char *options, void *context)
{
	return conn_listen(&chan_ops, poller, uri, options, context);
}

struct weir_chan *
weir_chan_connect(struct weir_poller *poller, const char *uri, const char *options, void *context)
{
	return conn_handle(conn_connect(&chan_ops, poller, uri, options, context));
}

int
weir_chan_accept(struct weir_chan *chan, struct weir_poller *poller, const char *options,
		 void *context)
{
	return conn_accept(&chan->conn, poller, options, context);
}

int
weir_chan_reject(struct weir_chan *chan, const char *reason)
{
	return conn_reject(&chan->conn, reason);
}

void
weir_chan_abort(struct weir_chan *chan)
{
	conn_abort(&chan->conn);
}

/* The exports end now, since no event is going to tell the application when they have. */
void
weir_chan_release(struct weir_chan *chan)
{
	if (chan == NULL || weir_check_unforked() < 0)
		return;
	conn_release(&chan->conn);
	if (!weir_count_read(chan->has_exported) || chan->conn.state == CONN_CLOSED)
		return;
	weir_control_lock();
	weir_exports_end(&chan->exports);
	weir_control_unlock();
}

void
weir_chan_set_context(struct weir_chan *chan, void *context)
{
	conn_set_context(&chan->conn, context);
}
