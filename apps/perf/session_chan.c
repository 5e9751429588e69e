/* SPDX-License-Identifier: BSD-3-Clause */

/* How a session's messages pass on a channel. */

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "perf/payload.h"
#include "perf/session.h"
#include "perf/test.h"

#define READ_BURST 64

/* Bounds one client's share of a turn. */
#define BURSTS_PER_TURN 4

static bool
encode_owed(struct session *session)
{
	struct perf_control control = session_owed_control(session);

	session->unsent = perf_control_encode(session->poller, &control, session->request.size);
	if (session->unsent == NULL)
		return false;
	session->owed = 0;
	return true;
}

static inline bool
send_unsent(struct session *session)
{
	if (unlikely(weir_tx_burst(session->conn.chan, &session->unsent, 1) == 0)) {
		if (rte_errno == EAGAIN)
			return false;
		if (rte_errno != EPIPE)
			session_break_off(session, "its max_message is too small for the answer");
		rte_pktmbuf_free(session->unsent);
	}
	session->unsent = NULL;
	return true;
}

bool
session_chan_flush(struct session *session)
{
	if (unlikely(session->owed != 0) && !encode_owed(session))
		return false;
	return session->unsent == NULL || send_unsent(session);
}

static void
take_request(struct session *session, const struct rte_mbuf *message)
{
	struct perf_control request;

	session_take_request(session, perf_control_decode(message, &request) ? &request : NULL);
}

static void
take_finish(struct session *session, const struct rte_mbuf *message)
{
	struct perf_control finish;

	if (!perf_control_decode(message, &finish) || finish.type != PERF_FINISH) {
		session_break_off(session, "it sent a message of the wrong size");
		return;
	}
	/* Only the client sees its reads. */
	if (session->request.op == PERF_OP_READ)
		session->messages = finish.messages;
	session->errors += perf_miscount(finish.messages, session->messages);
	session_finish(session);
}

/* Any message but a running test's data. */
static __rte_cold void
take_other(struct session *session, const struct rte_mbuf *message)
{
	if (session->state == SESSION_NEW)
		take_request(session, message);
	else if (session->state == SESSION_RUNNING)
		take_finish(session, message);
	else if (session->state != SESSION_ENDING)
		session_break_off(session, "it sent a message out of turn");
}

/* Checks the data messages at the head of @messages, and gives their number. */
static __rte_always_inline uint16_t
take_data(struct session *session, struct rte_mbuf *const *messages, uint16_t count)
{
	uint32_t size = session->request.size;
	bool verify = session->request.verify;
	uint64_t sequence = session->sequence;
	uint16_t i;

	for (i = 0; i < count && likely(messages[i]->pkt_len == size); i++)
		if (unlikely(!payload_check(messages[i], sequence + i, verify)))
			session->errors++;
	session->sequence += i;
	session->messages += i;
	return i;
}

/* Received mbufs are never shared, so those of one pool and one segment go back in one step. */
static void
free_received(struct rte_mbuf **messages, uint16_t count)
{
	uint16_t plain = 0;

	while (plain < count && messages[plain]->nb_segs == 1 &&
	       messages[plain]->pool == messages[0]->pool)
		plain++;
	if (plain > 0)
		rte_mempool_put_bulk(messages[0]->pool, (void **)messages, plain);
	if (plain < count)
		rte_pktmbuf_free_bulk(messages + plain, count - plain);
}

static __rte_noinline void
sink(struct session *session)
{
	struct rte_mbuf *messages[READ_BURST];
	uint16_t count = READ_BURST;

	for (int burst = 0; burst < BURSTS_PER_TURN && count == READ_BURST; burst++) {
		count = weir_rx_burst(session->conn.chan, messages, READ_BURST);
		for (uint16_t i = take_data(session, messages, count); i < count; i++)
			take_other(session, messages[i]);
		free_received(messages, count);
		if (session->state != SESSION_RUNNING)
			return;
	}
}

static __rte_noinline void
sink_notices(struct session *session)
{
	struct rte_mbuf *messages[READ_BURST];
	uint16_t count = weir_rx_burst(session->conn.chan, messages, READ_BURST);
	struct weir_notice notice;

	for (uint16_t i = 0; i < count; i++) {
		if (session->state == SESSION_RUNNING && weir_notice_get(messages[i], &notice))
			session_take_notice(session, &notice);
		else
			take_other(session, messages[i]);
	}
	rte_pktmbuf_free_bulk(messages, count);
	if (session->state == SESSION_RUNNING && session->request.op == PERF_OP_WRITE &&
	    session->confirmed < session->messages) {
		session->confirmed = session->messages;
		session->owed = PERF_CHECKED;
		session_chan_flush(session);
	}
}

static void
read_one(struct session *session)
{
	struct rte_mbuf *message;

	if (weir_rx_burst(session->conn.chan, &message, 1) == 0)
		return;
	if (session->state == SESSION_RUNNING && take_data(session, &message, 1) == 1) {
		session->unsent = message;
		send_unsent(session);
		return;
	}
	take_other(session, message);
	rte_pktmbuf_free(message);
}

void
session_chan_read(struct session *session)
{
	if (unlikely(session->owed != 0 || session->unsent != NULL) && !session_chan_flush(session))
		return;
	if (session->state == SESSION_RUNNING && session->request.op != PERF_OP_MESSAGE)
		sink_notices(session);
	else if (session->state == SESSION_RUNNING && session->request.kind != PERF_LAT)
		sink(session);
	else
		read_one(session);
}
