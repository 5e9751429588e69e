/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/conn.h"

struct weir_listener *
perf_listen(struct weir_poller *poller, const char *uri, bool stream)
{
	return (stream ? weir_stream_listen : weir_chan_listen)(poller, uri, "accept=auto", NULL);
}

bool
perf_conn_connect(struct perf_conn *conn, struct weir_poller *poller, const char *uri, bool stream,
		  void *context)
{
	if (stream)
		conn->stream = weir_stream_connect(poller, uri, NULL, context);
	else
		conn->chan = weir_chan_connect(poller, uri, NULL, context);
	return conn->stream != NULL || conn->chan != NULL;
}

struct perf_conn
perf_conn_of_event(const struct weir_event *event)
{
	if (event->kind == WEIR_KIND_STREAM)
		return (struct perf_conn){.stream = event->stream};
	return (struct perf_conn){.chan = event->chan};
}

void
perf_conn_set_context(const struct perf_conn *conn, void *context)
{
	if (conn->stream != NULL)
		weir_stream_set_context(conn->stream, context);
	else
		weir_chan_set_context(conn->chan, context);
}

void
perf_conn_close(const struct perf_conn *conn)
{
	if (conn->stream != NULL)
		weir_stream_close(conn->stream);
	else
		weir_chan_close(conn->chan);
}

void
perf_conn_abort(const struct perf_conn *conn)
{
	if (conn->stream != NULL)
		weir_stream_abort(conn->stream);
	else
		weir_chan_abort(conn->chan);
}

void
perf_conn_release(const struct perf_conn *conn)
{
	weir_stream_release(conn->stream);
	weir_chan_release(conn->chan);
}

const char *
perf_conn_reason(const struct perf_conn *conn)
{
	if (conn->stream != NULL)
		return weir_stream_reason(conn->stream);
	return weir_chan_reason(conn->chan);
}

uint64_t
perf_conn_rnr(const struct perf_conn *conn)
{
	uint64_t rnr = 0;

	if (conn->stream != NULL)
		weir_stream_get_u64(conn->stream, "rnr", &rnr);
	else
		weir_chan_get_u64(conn->chan, "rnr", &rnr);
	return rnr;
}
