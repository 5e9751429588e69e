/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel or a stream, for the calls that are the same on both. */

#ifndef PERF_CONN_H
#define PERF_CONN_H

#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

/* Holds one of the two, or neither before it connects. */
struct perf_conn {
	struct weir_chan *chan;
	struct weir_stream *stream;
};

struct weir_listener *perf_listen(struct weir_poller *poller, const char *uri, bool stream);

/* False, with weir_last_error() set, if it cannot start. */
bool perf_conn_connect(struct perf_conn *conn, struct weir_poller *poller, const char *uri,
		       bool stream, void *context);

struct perf_conn perf_conn_of_event(const struct weir_event *event);
void perf_conn_set_context(const struct perf_conn *conn, void *context);
void perf_conn_close(const struct perf_conn *conn);
void perf_conn_abort(const struct perf_conn *conn);
void perf_conn_release(const struct perf_conn *conn);
const char *perf_conn_reason(const struct perf_conn *conn);
uint64_t perf_conn_rnr(const struct perf_conn *conn);

static inline const char *
perf_conn_noun(bool stream)
{
	return stream ? "stream" : "channel";
}

#endif /* PERF_CONN_H */
