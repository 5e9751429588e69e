/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's channels or streams, and all of a test that is not its measuring loop. */

#include "perf/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_random.h>

#include "common/clock.h"
#include "common/output.h"
#include "common/signals.h"
#include "perf/payload.h"
#include "perf/protocol.h"

#define EVENTS_PER_POLL 32
#define OPENED_PER_PROGRESS 100
#define PROGRESS_PERIOD (250 * APP_MS)

/* Keepalives cannot tell a listener that will never answer from a server that is slow to. */
#define ANSWER_TIMEOUT_S 10

void
client_fail(struct client *client, const char *format, ...)
{
	va_list arguments;
	char cause[512];

	if (client->failed)
		return;
	client->failed = true;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	app_log("%s: %s", client->uri, cause);
}

static void
on_early_close(struct client *client)
{
	client_fail(client, "the server closed the %s before the test ended",
		    perf_conn_noun(client->test.stream));
}

static void
on_closed(struct client *client, struct client_chan *chan, int status)
{
	chan->closed = true;
	client->closed_count++;
	if (status == -EPROTONOSUPPORT)
		client_fail(client, "%s (--stream must be given to both ends, or to neither)",
			    perf_conn_reason(&chan->conn));
	else if (status != 0)
		client_fail(client, "%s", perf_conn_reason(&chan->conn));
	else if (!chan->ending)
		on_early_close(client);
}

/* A stream is also readable at its end. If it was cut off, the closed event will say why. */
static __rte_cold void
on_unasked_input(struct client *client, struct client_chan *chan)
{
	ssize_t result = client->test.stream ? framer_discard(&chan->framer) : 1;

	if (result > 0)
		client_fail(client, "the server sent a message that was not asked for");
	else if (result == -ENODATA && !chan->ending)
		on_early_close(client);
}

bool
client_poll(struct client *client)
{
	struct weir_event events[EVENTS_PER_POLL];
	uint16_t count = weir_poll(client->poller, events, RTE_DIM(events));
	bool readable = false;

	for (uint16_t i = 0; i < count; i++) {
		struct client_chan *chan = events[i].context;

		if (events[i].type == WEIR_EVENT_READABLE && chan == client->awaited)
			readable = true;
		else if (events[i].type == WEIR_EVENT_DONE)
			transfer_on_done(client, chan, events[i].status);
		else if (events[i].type == WEIR_EVENT_READABLE && client->test.op == PERF_OP_WRITE)
			transfer_on_readable(client, chan);
		else if (events[i].type == WEIR_EVENT_READABLE)
			on_unasked_input(client, chan);
		else if (events[i].type == WEIR_EVENT_CONNECTED)
			chan->opened = true;
		else if (events[i].type == WEIR_EVENT_CLOSED)
			on_closed(client, chan, events[i].status);
	}
	return readable;
}

void
client_check_refusal(struct client *client)
{
	/* EPIPE is followed by the closed event, which knows more. */
	if (rte_errno != EAGAIN && rte_errno != ENOBUFS && rte_errno != EPIPE)
		client_fail(client, "%s", weir_last_error());
}

bool
client_send(struct client *client, struct client_chan *chan, struct rte_mbuf *message)
{
	while (unlikely(weir_tx_burst(chan->conn.chan, &message, 1) == 0)) {
		client_check_refusal(client);
		client_poll(client);
		if (client->failed) {
			rte_pktmbuf_free(message);
			return false;
		}
	}
	return true;
}

struct rte_mbuf *
client_receive(struct client *client, struct client_chan *chan)
{
	struct rte_mbuf *message;

	client->awaited = chan;
	while (!client->failed)
		if (client_poll(client) && weir_rx_burst(chan->conn.chan, &message, 1) == 1)
			return message;
	return NULL;
}

bool
client_write(struct client *client, struct client_chan *chan)
{
	while (unlikely(framer_send(&chan->framer, chan->sequence) < 0)) {
		client_poll(client);
		if (client->failed)
			return false;
	}
	chan->sequence++;
	chan->sent++;
	return true;
}

bool
client_read_echo(struct client *client, struct client_chan *chan)
{
	client->awaited = chan;
	while (!client->failed) {
		int result;

		if (!client_poll(client))
			continue;
		result = framer_receive(&chan->framer, chan->sequence - 1, &client->result.errors);
		if (likely(result == 0)) {
			client->awaited = NULL;
			return true;
		}
		if (result == -ENODATA || result == -EBADMSG)
			on_early_close(client);
	}
	return false;
}

bool
client_continues(struct client *client, uint64_t sent, uint64_t now)
{
	if (unlikely(now >= client->next_progress)) {
		report_progress(&client->test, sent, now - client->start);
		client->next_progress = now + app_cycles(PROGRESS_PERIOD);
	}
	return sent < client->test.count && now < client->deadline && !client->failed &&
	       !app_stop_requested();
}

/* 0, or -errno if it is to be tried again after a poll. */
static int
try_send_control(struct client *client, struct client_chan *chan,
		 const struct perf_control *control)
{
	struct rte_mbuf *message;

	if (client->test.stream)
		return framer_send_control(&chan->framer, control);
	message = perf_control_encode(client->poller, control, client->test.size);
	if (message == NULL)
		return -ENOBUFS;
	return client_send(client, chan, message) ? 0 : -EPIPE;
}

static void
send_control(struct client *client, struct client_chan *chan, const struct perf_control *control)
{
	client->awaited = chan;
	while (!client->failed && try_send_control(client, chan, control) < 0)
		client_poll(client);
}

/* As framer_receive_control(), on either kind of connection. */
static int
try_receive_control(struct client *client, struct client_chan *chan, struct perf_control *control)
{
	struct rte_mbuf *message;
	bool decoded;

	if (client->test.stream)
		return framer_receive_control(&chan->framer, control);
	if (weir_rx_burst(chan->conn.chan, &message, 1) == 0)
		return -EAGAIN;
	decoded = perf_control_decode(message, control);
	rte_pktmbuf_free(message);
	return decoded ? 0 : -EBADMSG;
}

/* One poll for an answer of @type. True if it came; anything else that comes fails the test. */
static bool
poll_answer(struct client *client, struct client_chan *chan, enum perf_control_type type,
	    struct perf_control *control)
{
	/* A stream can close with its result unread. */
	bool readable = client_poll(client) || chan->closed;
	int result = readable ? try_receive_control(client, chan, control) : -EAGAIN;

	if (result == 0 && control->type == type)
		return true;
	if (result == 0 && control->type == PERF_BUSY)
		client_fail(client, "the server was started with --once and has its client");
	else if (result == 0 && control->type == PERF_NO_MEMORY)
		client_fail(
			client,
			"the server cannot export memory for so many transfers, and its log says why; try a lower --channels, --depth or --size");
	else if (result == 0 || result == -EBADMSG)
		client_fail(client, "the listener's answer is not that of a weir-perf server");
	else if (result == -ENODATA)
		on_early_close(client);
	return false;
}

/* The two waits before the test starts, which a signal or a mute listener must be able to end. */
static void
await_open(struct client *client, const struct client_chan *chan)
{
	while (!client->failed && !chan->opened) {
		client_poll(client);
		if (app_stop_requested())
			client_fail(client, "stopped before the test began");
	}
}

static void
await_ready(struct client *client, struct client_chan *chan)
{
	uint64_t deadline = rte_rdtsc() + app_cycles(ANSWER_TIMEOUT_S * APP_SECOND);
	struct perf_control ready = {0};

	while (!client->failed && !poll_answer(client, chan, PERF_READY, &ready)) {
		if (app_stop_requested())
			client_fail(client, "stopped before the test began");
		else if (rte_rdtsc() > deadline)
			client_fail(client, "no answer in %d s; is the listener a weir-perf?",
				    ANSWER_TIMEOUT_S);
	}
	chan->token = ready.token;
}

static void
check_size(struct client *client, const struct client_chan *chan)
{
	const char *limited = "the server";
	uint64_t limit = UINT64_MAX;

	weir_chan_get_u64(chan->conn.chan, "tx_max_message", &limit);
	if (client->test.size <= limit && client->test.kind == PERF_LAT) {
		limited = "this end";
		weir_chan_get_u64(chan->conn.chan, "rx_max_message", &limit);
	}
	if (client->test.size > limit)
		client_fail(client,
			    "--size %u is over the %" PRIu64
			    " bytes that %s receives; raise its max_message and memory",
			    client->test.size, limit, limited);
}

static void
open_channel(struct client *client, uint32_t index, uint64_t client_id)
{
	struct client_chan *chan = &client->chans[index];
	struct perf_control control = {
		.type = PERF_REQUEST,
		.client_id = client_id,
		.channels = client->test.channels,
		.channel_index = index,
		.kind = client->test.kind,
		.size = client->test.size,
		.verify = client->test.verify,
		.copy = client->test.copy,
		.op = client->test.op,
		.depth = client->test.depth,
		.private = client->test.private,
	};

	chan->sequence = perf_first_sequence(index);
	if (!perf_conn_connect(&chan->conn, client->poller, client->uri, client->test.stream,
			       chan)) {
		client_fail(client, "%s", weir_last_error());
		return;
	}
	chan->framer.stream = chan->conn.stream;
	client->awaited = chan;
	await_open(client, chan);
	if (client->test.op != PERF_OP_MESSAGE)
		transfer_prepare(client, chan);
	else if (!client->test.stream)
		check_size(client, chan);
	else if (!framer_start(&chan->framer, &control))
		client_fail(client, "out of memory");
	send_control(client, chan, &control);
	await_ready(client, chan);
}

static void
collect_result(struct client *client, struct client_chan *chan)
{
	struct perf_control control = {.type = PERF_FINISH, .messages = chan->sent};

	client->awaited = chan;
	if (client->test.stream) {
		chan->ending = true;
		weir_stream_shutdown(chan->conn.stream);
	} else {
		send_control(client, chan, &control);
	}
	while (!poll_answer(client, chan, PERF_RESULT, &control))
		if (client->failed)
			return;
	if (client->test.stream)
		client->result.errors += perf_miscount(chan->sent, control.messages);
	client->result.messages += control.messages;
	client->result.errors += control.errors;
	client->result.rnr += control.rnr + perf_conn_rnr(&chan->conn);
}

static void
measure(struct client *client)
{
	const struct perf_test *test = &client->test;

	client->awaited = NULL;
	client->start = rte_rdtsc();
	client->next_progress = client->start + app_cycles(PROGRESS_PERIOD);
	client->deadline =
		test->duration_ns != 0 ? client->start + app_cycles(test->duration_ns) : UINT64_MAX;
	if (test->op != PERF_OP_MESSAGE)
		(test->kind == PERF_LAT ? latency_run_transfers : throughput_run_transfers)(client);
	else if (test->stream)
		(test->kind == PERF_LAT ? latency_run_streams : throughput_run_streams)(client);
	else
		(test->kind == PERF_LAT ? latency_run : throughput_run)(client);
	for (uint32_t i = 0; i < test->channels && !client->failed; i++)
		collect_result(client, &client->chans[i]);
	client->result.cycles = rte_rdtsc() - client->start;
}

static void
close_channels(struct client *client)
{
	client->awaited = NULL;
	for (uint32_t i = 0; i < client->test.channels; i++) {
		client->chans[i].ending = true;
		perf_conn_close(&client->chans[i].conn);
	}
	while (!client->failed && client->closed_count < client->test.channels)
		client_poll(client);
}

static void
run_test(struct client *client)
{
	const struct perf_result *result = &client->result;
	uint64_t client_id = rte_rand();

	payload_touch_pool(client->poller);
	for (uint32_t i = 0; i < client->test.channels && !client->failed; i++) {
		if (i > 0 && i % OPENED_PER_PROGRESS == 0)
			app_progress("%u of %u are open", i, client->test.channels);
		open_channel(client, i, client_id);
	}
	if (!client->failed)
		measure(client);
	if (client->failed)
		return;
	close_channels(client);
	report_result(&client->test, result);
	if (result->errors != 0 || result->rnr != 0)
		client_fail(client, "%" PRIu64 " %s were wrong or missing, and rnr is %" PRIu64,
			    result->errors, perf_op_nouns[client->test.op], result->rnr);
}

int
client_run(struct weir_poller *poller, const char *uri, const struct perf_test *test)
{
	struct client client = {.poller = poller, .uri = uri, .test = *test};

	client.chans = calloc(test->channels, sizeof(*client.chans));
	if (client.chans == NULL) {
		app_log("out of memory");
		return EXIT_FAILURE;
	}
	run_test(&client);
	for (uint32_t i = 0; i < test->channels; i++) {
		framer_free(&client.chans[i].framer);
		perf_conn_release(&client.chans[i].conn);
	}
	free(client.chans);
	return client.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
