/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream's part in its life cycle, and the public calls that lead there. */

#include "stream/stream.h"

static void
stream_work(struct weir_stage *stage)
{
	struct weir_conn *conn = &stream_of(stage, rx.stage)->conn;

	if (conn->state >= CONN_ENDING)
		conn_teardown(conn);
}

static void
stream_init(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);

	stream->rx.stage =
		(struct weir_stage){stream_rx_complete, stream_work, .kind = WEIR_STAGE_RX};
	stream->tx.stage =
		(struct weir_stage){stream_tx_complete, stream_tx_work, .kind = WEIR_STAGE_TX};
	conn->stage = &stream->rx.stage;
	conn->tx_stage = &stream->tx.stage;
	conn->conf.greeting[0] = '\0';
}

static int
stream_admit(struct weir_conn *conn, struct weir_qp_conf *queues)
{
	queues->recv_depth = conn->conf.recv_queue;
	queues->max_sges = 1;
	return 0;
}

static void
stream_dismiss(struct weir_conn *conn)
{
	weir_stage_detach(conn->tx_stage);
}

/* A tail of unsignalled sends never completes, and holds nothing but our own ring. */
static bool
stream_drain(struct weir_conn *conn, bool overdue)
{
	struct weir_stream *stream = stream_of(conn, conn);
	const struct sendq *sendq = &stream->tx.sendq;

	if (!overdue &&
	    (stream->rx.completed != stream->rx.posted || sendq_used(sendq) != sendq_tail(sendq)))
		return false;
	/* A connector can write and leave before we hear that it is connected. */
	if (!conn->opened && !conn->is_connector && stream->rx.stored != 0)
		stream_open(conn);
	stream->rx.deaf = true;
	return true;
}

static void
stream_rewind(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);

	stream->rx = (struct stream_rx){.stage = stream->rx.stage};
	stream->tx.phase = STREAM_TX_UNOPENED;
}

static void
stream_discard(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);

	stream->rx.deaf = true;
	if (stream->maps.ours == NULL || conn->state == CONN_CLOSED)
		return;
	weir_control_lock();
	stream_maps_clear(conn);
	weir_control_unlock();
}

static const struct conn_ops stream_ops = {
	.kind = WEIR_KIND_STREAM,
	.noun = "stream",
	.scope = WEIR_SCOPE_STREAM,
	.key_error = EPROTO,
	.size = sizeof(struct weir_stream),
	.offset = offsetof(struct weir_stream, conn),
	.screen = stream_screen,
	.init = stream_init,
	.admit = stream_admit,
	.dismiss = stream_dismiss,
	.equip = stream_equip,
	.prepare = stream_prepare,
	.established = stream_open,
	.stop = stream_stop,
	.drain = stream_drain,
	.unequip = stream_maps_clear,
	.rewind = stream_rewind,
	.finish = stream_finish,
	.discard = stream_discard,
	.free = stream_free,
	.describe = stream_describe,
	.measure = stream_measure,
};

struct weir_listener *
weir_stream_listen(struct weir_poller *poller, const char *uri, const char *options, void *context)
{
	return conn_listen(&stream_ops, poller, uri, options, context);
}

struct weir_stream *
weir_stream_connect(struct weir_poller *poller, const char *uri, const char *options, void *context)
{
	return conn_handle(conn_connect(&stream_ops, poller, uri, options, context));
}

int
weir_stream_accept(struct weir_stream *stream, struct weir_poller *poller, const char *options,
		   void *context)
{
	return conn_accept(&stream->conn, poller, options, context);
}

int
weir_stream_reject(struct weir_stream *stream, const char *reason)
{
	return conn_reject(&stream->conn, reason);
}

void
weir_stream_abort(struct weir_stream *stream)
{
	conn_abort(&stream->conn);
}

void
weir_stream_release(struct weir_stream *stream)
{
	if (stream != NULL)
		conn_release(&stream->conn);
}

void
weir_stream_set_context(struct weir_stream *stream, void *context)
{
	conn_set_context(&stream->conn, context);
}
