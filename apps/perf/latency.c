/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The lat test: one message in flight, on each channel in turn.
 *
 * Between an echo's arrival and the next send there is nothing but the two calls.
 * The clock is read, the last echo checked and the next message written while a
 * message is on its way; on a stream, only the clock. A round trip is the time from
 * one send to the next. So it is for a transfer, which is checked before the next.
 */

#include <rte_cycles.h>

#include "perf/client.h"
#include "perf/payload.h"

/* The warm-up is the first tenth of the run, or this many round trips if that is less. */
#define WARM_UP_TRIPS_MAX UINT64_C(10000)

struct echo {
	struct rte_mbuf *message;
	uint64_t sequence;
};

struct stopwatch {
	uint64_t last;
	uint64_t laps;
	uint64_t warm_up_laps;
	uint64_t warm_up_end;
};

static struct stopwatch
new_stopwatch(const struct client *client)
{
	return (struct stopwatch){
		.warm_up_laps = RTE_MIN(client->test.count / 10, WARM_UP_TRIPS_MAX),
		.warm_up_end = client->start + (client->deadline - client->start) / 10,
	};
}

static void
record_lap(struct client *client, struct stopwatch *watch, uint64_t now)
{
	/* Lap 0 only starts the watch. */
	if (watch->laps > watch->warm_up_laps || (watch->laps > 0 && now > watch->warm_up_end))
		histogram_add(&client->result.round_trips, now - watch->last);
	watch->last = now;
	watch->laps++;
}

static void
check_echo(struct client *client, struct echo *echo)
{
	if (echo->message == NULL)
		return;
	if (echo->message->pkt_len != client->test.size ||
	    !payload_check(echo->message, echo->sequence, client->test.verify))
		client->result.errors++;
	rte_pktmbuf_free(echo->message);
	echo->message = NULL;
}

/* NULL if the test fails first. */
static struct rte_mbuf *
write_message(struct client *client, const struct client_chan *chan)
{
	struct rte_mbuf *message;

	while (unlikely((message = weir_alloc(client->poller, client->test.size)) == NULL)) {
		client_check_refusal(client);
		client_poll(client);
		if (client->failed)
			return NULL;
	}
	payload_write(message, chan->sequence, client->test.verify);
	return message;
}

void
latency_run(struct client *client)
{
	struct stopwatch watch = new_stopwatch(client);
	struct client_chan *chan = client->chans;
	struct rte_mbuf *message = write_message(client, chan);
	struct echo echo = {0};

	while (message != NULL && client_send(client, chan, message)) {
		struct client_chan *next = client_next_chan(client, chan);
		uint64_t now = rte_rdtsc();

		record_lap(client, &watch, now);
		check_echo(client, &echo);
		echo.sequence = chan->sequence++;
		chan->sent++;
		client->awaited = chan;
		message = client_continues(client, watch.laps, now) ? write_message(client, next)
								    : NULL;
		echo.message = client_receive(client, chan);
		if (unlikely(echo.message == NULL)) {
			rte_pktmbuf_free(message);
			return;
		}
		chan = next;
	}
	record_lap(client, &watch, rte_rdtsc());
	check_echo(client, &echo);
}

void
latency_run_streams(struct client *client)
{
	struct stopwatch watch = new_stopwatch(client);
	struct client_chan *chan = client->chans;
	bool more = true;

	while (more && client_write(client, chan)) {
		uint64_t now = rte_rdtsc();

		record_lap(client, &watch, now);
		more = client_continues(client, watch.laps, now);
		if (!client_read_echo(client, chan))
			return;
		chan = client_next_chan(client, chan);
	}
	record_lap(client, &watch, rte_rdtsc());
}

void
latency_run_transfers(struct client *client)
{
	struct stopwatch watch = new_stopwatch(client);
	struct client_chan *chan = client->chans;
	bool more = true;

	while (more && transfer_burst(client, chan, 1)) {
		uint64_t now = rte_rdtsc();

		record_lap(client, &watch, now);
		more = client_continues(client, watch.laps, now);
		if (!transfer_await(client, chan, 0))
			return;
		chan = client_next_chan(client, chan);
	}
	record_lap(client, &watch, rte_rdtsc());
}
