/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Ending a stream. Each direction ends with a notice that follows its last byte. A Weir
 * peer confirms that notice, and goes on sending after our close. rsocket does neither.
 */

#include <inttypes.h>

#include "base/clock.h"
#include "stream/stream.h"

static void
shut(struct weir_stream *stream)
{
	stream->close.shut = true;
	stream->tx.takes_bytes = false;
	stream_want(stream, STREAM_WANTS_NOTHING);
	if (stream->conn.state == CONN_OPEN)
		weir_stage_schedule(&stream->tx.stage);
}

void
weir_stream_shutdown(struct weir_stream *stream)
{
	if (weir_check_unforked() == 0)
		shut(stream);
}

static void
on_linger_over(struct weir_timer *timer)
{
	struct weir_conn *conn = &stream_of(timer, close.timer)->conn;

	if (conn->ending)
		return;
	conn_give_up(conn);
	conn->spoiled = true;
	conn_fail(conn, ETIME, "the close did not finish within linger (%" PRIu64 " ms)",
		  conn->conf.linger / WEIR_NS_PER_MS);
}

void
weir_stream_close(struct weir_stream *stream)
{
	struct weir_conn *conn = &stream->conn;
	struct stream_close *close = &stream->close;

	if (weir_check_unforked() < 0 || close->wanted || close->parting || conn->ending)
		return;
	if (conn->state == CONN_REQUESTED) {
		conn_abort(conn);
		return;
	}
	close->wanted = true;
	weir_timer_arm(&conn->poller->wheel, &close->timer, conn->conf.linger / WEIR_NS_PER_MS,
		       on_linger_over);
	shut(stream);
}

/* rsocket sends a notice for each call of shutdown(), so they may repeat. */
const char *
stream_hear_notice(struct weir_stream *stream, uint32_t notice)
{
	struct stream_close *close = &stream->close;

	if (notice == STREAM_NOTICE_CONFIRM && stream->peer.is_weir && close->sent_end) {
		close->heard_confirm = true;
		return NULL;
	}
	if (notice != STREAM_NOTICE_SHUTDOWN && notice != STREAM_NOTICE_CLOSE)
		return "a notice that is unknown or out of turn";
	close->heard_end = true;
	if (notice == STREAM_NOTICE_SHUTDOWN)
		return NULL;
	close->heard_close = true;
	shut(stream);
	if (!stream->peer.is_weir && stream->tx.phase != STREAM_TX_STOPPED)
		stream->tx.phase = STREAM_TX_MUTE;
	return NULL;
}

static bool
send_notice(struct weir_stream *stream, enum stream_notice notice)
{
	return stream_post_control(stream, stream_word(STREAM_OP_NOTICE, notice), NULL, 0, 0);
}

static void
send_end(struct weir_stream *stream)
{
	struct stream_close *close = &stream->close;
	bool both = close->wanted || close->heard_end;
	bool is_due = close->sent_end ? close->wanted && !close->sent_close && !close->heard_end
				      : close->shut && stream_unsent(&stream->tx) == 0;

	if (is_due && send_notice(stream, both ? STREAM_NOTICE_CLOSE : STREAM_NOTICE_SHUTDOWN)) {
		close->sent_end = true;
		close->sent_close = both;
	}
}

static void
end_cleanly(struct weir_stream *stream)
{
	conn_set_cause(&stream->conn, CONN_CAUSE_VAGUE, ECONNRESET, "both directions are over");
	conn_end(&stream->conn);
}

static void
step_with_weir(struct weir_stream *stream)
{
	struct stream_close *close = &stream->close;
	bool has_all = close->heard_end && (stream->conn.conf.confirm == WEIR_CONFIRM_ARRIVAL ||
					    stream_unread(&stream->rx) == 0);

	if (has_all && !close->sent_confirm && stream->tx.phase == STREAM_TX_RUNNING)
		close->sent_confirm = send_notice(stream, STREAM_NOTICE_CONFIRM);
	if (close->heard_confirm && close->sent_confirm &&
	    stream->tx.unconfirmed[STREAM_CARGO_NOTICE] == 0)
		end_cleanly(stream);
}

static void
on_parting_over(struct weir_timer *timer)
{
	end_cleanly(stream_of(timer, close.timer));
}

/* Where a completion is not the peer's word, leaving first could drop what is still in flight. */
static void
part_from_rsocket(struct weir_stream *stream)
{
	struct weir_conn *conn = &stream->conn;

	if (conn->qp->dev->caps.flags & WEIR_CAP_ACKED) {
		end_cleanly(stream);
	} else if (!stream->close.parting) {
		stream->close.parting = true;
		weir_timer_cancel(&stream->close.timer);
		weir_timer_arm(&conn->poller->wheel, &stream->close.timer, CONN_DRAIN_MS,
			       on_parting_over);
	}
}

static void
step_with_rsocket(struct weir_stream *stream)
{
	const struct stream_close *close = &stream->close;
	struct stream_tx *tx = &stream->tx;

	if (close->heard_close && stream_unsent(tx) > 0) {
		conn_fail(&stream->conn, ECONNRESET,
			  "the peer closed with %u bytes still to be sent to it",
			  stream_unsent(tx));
	} else if (close->heard_close) {
		if (tx->unconfirmed[STREAM_CARGO_BYTES] == 0)
			end_cleanly(stream);
	} else if (close->sent_close || (close->sent_end && close->heard_end)) {
		tx->phase = STREAM_TX_MUTE;
		if (tx->unconfirmed[STREAM_CARGO_NOTICE] == 0)
			part_from_rsocket(stream);
	}
}

void
stream_close_step(struct weir_stream *stream)
{
	if (stream->tx.phase == STREAM_TX_RUNNING)
		send_end(stream);
	if (stream->conn.state != CONN_OPEN)
		return;
	if (stream->peer.is_weir)
		step_with_weir(stream);
	else
		step_with_rsocket(stream);
}

static void
on_goodbye_over(struct weir_timer *timer)
{
	weir_stage_schedule(&stream_of(timer, close.timer)->rx.stage);
}

/* rsocket's connector notices no disconnect, and would wait for good without this. */
static bool
say_goodbye(struct weir_stream *stream)
{
	struct stream_close *close = &stream->close;

	if (close->goodbye == STREAM_GOODBYE_DUE && send_notice(stream, STREAM_NOTICE_CLOSE))
		close->goodbye = STREAM_GOODBYE_SENT;
	return stream->tx.failed || !weir_timer_is_armed(&close->timer) ||
	       (close->goodbye == STREAM_GOODBYE_SENT &&
		stream->tx.unconfirmed[STREAM_CARGO_NOTICE] == 0);
}

bool
stream_stop(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);
	struct stream_close *close = &stream->close;
	enum stream_tx_phase phase = stream->tx.phase;

	if (conn->spoiled && !stream->peer.is_weir &&
	    (phase == STREAM_TX_HELD || phase == STREAM_TX_RUNNING)) {
		close->goodbye = STREAM_GOODBYE_DUE;
		weir_timer_cancel(&close->timer);
		weir_timer_arm(&conn->poller->wheel, &close->timer, CONN_DRAIN_MS, on_goodbye_over);
	}
	stream_tx_stop(stream);
	stream_rx_note_stall(stream);
	return close->goodbye == STREAM_GOODBYE_NONE || say_goodbye(stream);
}

bool
stream_finish(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);
	struct stream_close *close = &stream->close;
	const struct stream_tx *tx = &stream->tx;

	weir_timer_cancel(&close->timer);
	conn->source.length = stream_unsent(tx);
	if (stream->peer.is_weir)
		return close->heard_end && close->heard_confirm;
	if (stream_unsent(tx) > 0 || tx->unconfirmed[STREAM_CARGO_BYTES] > 0)
		return false;
	return close->heard_close || (close->heard_end && close->sent_end) ||
	       (close->sent_close && tx->unconfirmed[STREAM_CARGO_NOTICE] == 0);
}
