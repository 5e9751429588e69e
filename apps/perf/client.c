/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's channels, and all of a test that is not its measuring loop. */

#include "perf/client.h"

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
on_closed(struct client *client, struct client_chan *chan, int status)
{
	client->closed_count++;
	if (status != 0)
		client_fail(client, "%s", weir_chan_reason(chan->chan));
	else if (!client->closing)
		client_fail(client, "the server closed the channel before the test ended");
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
		else if (events[i].type == WEIR_EVENT_READABLE)
			client_fail(client, "the server sent a message that was not asked for");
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
	while (unlikely(weir_tx_burst(chan->chan, &message, 1) == 0)) {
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
		if (client_poll(client) && weir_rx_burst(chan->chan, &message, 1) == 1)
			return message;
	return NULL;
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

static bool
send_control(struct client *client, struct client_chan *chan, const struct perf_control *control)
{
	client->awaited = chan;
	while (!client->failed) {
		struct rte_mbuf *message =
			perf_control_encode(client->poller, control, client->test.size);

		if (message != NULL)
			return client_send(client, chan, message);
		client_poll(client);
	}
	return false;
}

static bool
receive_control(struct client *client, struct client_chan *chan, enum perf_control_type type,
		struct perf_control *control)
{
	struct rte_mbuf *message = client_receive(client, chan);
	bool decoded;

	if (message == NULL)
		return false;
	decoded = perf_control_decode(message, control);
	rte_pktmbuf_free(message);
	if (decoded && control->type == type)
		return true;
	if (decoded && control->type == PERF_BUSY)
		client_fail(client, "the server was started with --once and has its client");
	else
		client_fail(client, "the listener's answer is not that of a weir-perf server");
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
await_answer(struct client *client)
{
	uint64_t deadline = rte_rdtsc() + app_cycles(ANSWER_TIMEOUT_S * APP_SECOND);

	while (!client->failed && !client_poll(client)) {
		if (app_stop_requested())
			client_fail(client, "stopped before the test began");
		else if (rte_rdtsc() > deadline)
			client_fail(client, "no answer in %d s; is the listener a weir-perf?",
				    ANSWER_TIMEOUT_S);
	}
}

static void
check_size(struct client *client, const struct client_chan *chan)
{
	const char *limited = "the server";
	uint64_t limit = UINT64_MAX;

	weir_chan_get_u64(chan->chan, "tx_max_message", &limit);
	if (client->test.size <= limit && client->test.kind == PERF_LAT) {
		limited = "this end";
		weir_chan_get_u64(chan->chan, "rx_max_message", &limit);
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
	};

	chan->sequence = perf_first_sequence(index);
	chan->chan = weir_connect(client->poller, client->uri, NULL, chan);
	if (chan->chan == NULL) {
		client_fail(client, "%s", weir_last_error());
		return;
	}
	client->awaited = chan;
	await_open(client, chan);
	check_size(client, chan);
	send_control(client, chan, &control);
	await_answer(client);
	receive_control(client, chan, PERF_READY, &control);
}

static void
collect_result(struct client *client, struct client_chan *chan)
{
	struct perf_control control = {.type = PERF_FINISH, .messages = chan->sent};
	uint64_t rnr = 0;

	if (!send_control(client, chan, &control) ||
	    !receive_control(client, chan, PERF_RESULT, &control))
		return;
	weir_chan_get_u64(chan->chan, "rnr", &rnr);
	client->result.messages += control.messages;
	client->result.errors += control.errors;
	client->result.rnr += control.rnr + rnr;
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
	if (test->kind == PERF_LAT)
		latency_run(client);
	else
		throughput_run(client);
	for (uint32_t i = 0; i < test->channels; i++)
		collect_result(client, &client->chans[i]);
	client->result.cycles = rte_rdtsc() - client->start;
}

static void
close_channels(struct client *client)
{
	client->closing = true;
	client->awaited = NULL;
	for (uint32_t i = 0; i < client->test.channels; i++)
		weir_close(client->chans[i].chan);
	while (!client->failed && client->closed_count < client->test.channels)
		client_poll(client);
}

static void
run_test(struct client *client)
{
	const struct perf_result *result = &client->result;
	uint64_t client_id = rte_rand();

	payload_touch_pool(client->poller);
	for (uint32_t i = 0; i < client->test.channels && !client->failed; i++)
		open_channel(client, i, client_id);
	if (!client->failed)
		measure(client);
	if (client->failed)
		return;
	close_channels(client);
	report_result(&client->test, result);
	if (result->errors != 0 || result->rnr != 0)
		client_fail(client,
			    "%" PRIu64 " messages were wrong or missing, and rnr is %" PRIu64,
			    result->errors, result->rnr);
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
	for (uint32_t i = 0; i < test->channels && client.chans[i].chan != NULL; i++)
		weir_release(client.chans[i].chan);
	free(client.chans);
	return client.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
