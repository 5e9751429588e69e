/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/session.h"

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "perf/payload.h"
#include "perf/test.h"

#define READ_BURST 64

/* Bounds one client's share of a turn. */
#define BURSTS_PER_TURN 4

static __rte_cold void
break_off(struct session *session, const char *fault)
{
	session->state = SESSION_ENDING;
	session->fault = fault;
	weir_abort(session->chan);
}

static bool
encode_owed(struct session *session)
{
	struct perf_control control = {
		.type = session->owed,
		.messages = session->messages,
		.errors = session->errors,
	};

	weir_chan_get_u64(session->chan, "rnr", &control.rnr);
	session->unsent = perf_control_encode(session->poller, &control, session->request.size);
	if (session->unsent == NULL)
		return false;
	session->owed = 0;
	return true;
}

bool
session_flush(struct session *session)
{
	if (unlikely(session->owed != 0) && !encode_owed(session))
		return false;
	if (session->unsent == NULL)
		return true;
	if (unlikely(weir_tx_burst(session->chan, &session->unsent, 1) == 0)) {
		if (rte_errno == EAGAIN)
			return false;
		if (rte_errno != EPIPE)
			break_off(session, "its max_message is too small for the answer");
		rte_pktmbuf_free(session->unsent);
	}
	session->unsent = NULL;
	return true;
}

void
session_answer(struct session *session, bool admitted)
{
	session->state = admitted ? SESSION_RUNNING : SESSION_ENDING;
	session->owed = admitted ? PERF_READY : PERF_BUSY;
	session_flush(session);
}

void
session_stop(struct session *session)
{
	session->state = SESSION_ENDING;
	session->owed = 0;
	rte_pktmbuf_free(session->unsent);
	session->unsent = NULL;
	weir_close(session->chan);
}

static bool
request_is_valid(const struct perf_control *request)
{
	return request->kind < PERF_KINDS && request->size <= PERF_SIZE_MAX &&
	       request->verify <= 1 && request->channels <= PERF_CHANNELS_MAX &&
	       request->channel_index < request->channels;
}

static void
take_request(struct session *session, const struct rte_mbuf *message)
{
	struct perf_control request;

	if (!perf_control_decode(message, &request) || request.type != PERF_REQUEST) {
		break_off(session, "its first message is not a weir-perf request");
	} else if (!request_is_valid(&request)) {
		break_off(session, "it asked for a test that is out of range");
	} else {
		session->request = request;
		session->sequence = perf_first_sequence(request.channel_index);
		session->state = SESSION_REQUESTED;
	}
}

static void
take_finish(struct session *session, const struct rte_mbuf *message)
{
	struct perf_control finish;

	if (!perf_control_decode(message, &finish) || finish.type != PERF_FINISH) {
		break_off(session, "it sent a message of the wrong size");
		return;
	}
	session->errors += RTE_MAX(finish.messages, session->messages) -
			   RTE_MIN(finish.messages, session->messages);
	session->finished = true;
	session->state = SESSION_FINISHED;
	session->owed = PERF_RESULT;
	session_flush(session);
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
		break_off(session, "it sent a message out of turn");
}

/* Checks the data messages at the head of @messages, and gives their number. */
static uint16_t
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

static void
sink(struct session *session)
{
	struct rte_mbuf *messages[READ_BURST];
	uint16_t count = READ_BURST;

	for (int burst = 0; burst < BURSTS_PER_TURN && count == READ_BURST; burst++) {
		count = weir_rx_burst(session->chan, messages, READ_BURST);
		for (uint16_t i = take_data(session, messages, count); i < count; i++)
			take_other(session, messages[i]);
		rte_pktmbuf_free_bulk(messages, count);
		if (session->state != SESSION_RUNNING)
			return;
	}
}

static void
read_one(struct session *session)
{
	struct rte_mbuf *message;

	if (weir_rx_burst(session->chan, &message, 1) == 0)
		return;
	if (session->state == SESSION_RUNNING && take_data(session, &message, 1) == 1) {
		session->unsent = message;
		session_flush(session);
		return;
	}
	take_other(session, message);
	rte_pktmbuf_free(message);
}

void
session_read(struct session *session)
{
	if (!session_flush(session))
		return;
	if (session->state == SESSION_RUNNING && session->request.kind != PERF_LAT)
		sink(session);
	else
		read_one(session);
}
