/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_CLIENT_H
#define PERF_CLIENT_H

#include <rte_common.h>

#include <weir.h>

#include "perf/conn.h"
#include "perf/framer.h"
#include "perf/report.h"
#include "perf/slots.h"
#include "perf/test.h"

/* Runs @test against the server at @uri and prints the result. Gives the exit status. */
int client_run(struct weir_poller *poller, const char *uri, const struct perf_test *test);

/* The rest is for the loops that client_run() calls. */

/* One channel, or with --stream one stream. */
struct client_chan {
	struct perf_conn conn;
	uint64_t sequence; /* Of the next message to be written; with --op, of the first. */
	uint64_t sent;
	bool opened;
	bool ending; /* This end has shut down or closed. */
	bool closed;
	struct framer framer;

	/* With --op. A slot is free once its transfer is both done and checked. */
	struct slots slots;
	struct weir_token token;
	uint64_t done;
	uint64_t checked;
};

struct client {
	struct weir_poller *poller;
	const char *uri;
	struct perf_test test;
	struct client_chan *chans;
	struct client_chan *awaited; /* The one channel on which the server may speak. */
	uint32_t closed_count;
	bool failed;
	uint64_t start;
	uint64_t deadline;
	uint64_t next_progress;
	struct perf_result result;
};

/* Reports the first failure alone; the others follow from it. */
__rte_cold __rte_format_printf(2, 3) void client_fail(struct client *client, const char *format,
						      ...);

/* One weir_poll(). True if the awaited channel has a message. */
bool client_poll(struct client *client);

/* Polls until @chan takes @message. Consumes it either way. */
bool client_send(struct client *client, struct client_chan *chan, struct rte_mbuf *message);

/* Polls until a message comes on @chan. NULL if the test fails first. */
struct rte_mbuf *client_receive(struct client *client, struct client_chan *chan);

/* Polls until the stream of @chan has taken all of its next message. False if the test fails. */
bool client_write(struct client *client, struct client_chan *chan);

/* Polls until the whole answer to that message has come, and checks it. Likewise. */
bool client_read_echo(struct client *client, struct client_chan *chan);

/* After a short burst or a failed weir_alloc(): fails the test unless waiting will help. */
void client_check_refusal(struct client *client);

/* Shows progress, and tells whether to go on after @sent messages. */
bool client_continues(struct client *client, uint64_t sent, uint64_t now);

static inline struct client_chan *
client_next_chan(const struct client *client, struct client_chan *chan)
{
	return chan + 1 < client->chans + client->test.channels ? chan + 1 : client->chans;
}

/* Gives @chan its slots, or fails the test. The poller frees them. */
void transfer_prepare(struct client *client, struct client_chan *chan);

/* Polls until @chan has @count free slots, and posts a transfer for each. False if the test fails.
 */
bool transfer_burst(struct client *client, struct client_chan *chan, uint32_t count);

/* Polls until no more than @unfinished slots of @chan are in use. Likewise. */
bool transfer_await(struct client *client, const struct client_chan *chan, uint32_t unfinished);

/* For client_poll(). */
void transfer_on_done(struct client *client, struct client_chan *chan, int status);
void transfer_on_readable(struct client *client, struct client_chan *chan);

void latency_run(struct client *client);
void latency_run_streams(struct client *client);
void latency_run_transfers(struct client *client);
void throughput_run(struct client *client);
void throughput_run_streams(struct client *client);
void throughput_run_transfers(struct client *client);

#endif /* PERF_CLIENT_H */
