/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's writes and reads, from posting to checking. */

#include <errno.h>

#include <rte_mbuf.h>

#include "perf/client.h"
#include "perf/protocol.h"

/* What the server keeps in the slot of read @number. */
static uint64_t
source_sequence(const struct client_chan *chan, uint64_t number)
{
	return chan->sequence + number % chan->slots.depth;
}

void
transfer_prepare(struct client *client, struct client_chan *chan)
{
	const struct perf_test *test = &client->test;

	chan->slots =
		(struct slots){.size = test->size, .depth = test->depth, .verify = test->verify};
	if (!slots_alloc(&chan->slots, client->poller, test->private))
		client_fail(client, "%s", weir_last_error());
}

void
transfer_on_done(struct client *client, struct client_chan *chan, int status)
{
	/* The closed event follows, and knows more. */
	if (unlikely(status != 0))
		return;
	if (client->test.op == PERF_OP_READ) {
		if (!slots_check(&chan->slots, chan->done, source_sequence(chan, chan->done)))
			client->result.errors++;
		chan->checked++;
	}
	chan->done++;
}

void
transfer_on_readable(struct client *client, struct client_chan *chan)
{
	struct perf_control control;
	struct rte_mbuf *message;

	if (weir_rx_burst(chan->conn.chan, &message, 1) == 0)
		return;
	if (perf_control_decode(message, &control) && control.type == PERF_CHECKED &&
	    control.messages > chan->checked && control.messages <= chan->sent)
		chan->checked = control.messages;
	else
		client_fail(client, "the server's answer does not fit the writes that were made");
	rte_pktmbuf_free(message);
}

bool
transfer_await(struct client *client, const struct client_chan *chan, uint32_t unfinished)
{
	while (!client->failed && chan->sent - RTE_MIN(chan->done, chan->checked) > unfinished)
		client_poll(client);
	return !client->failed;
}

static bool
post(struct client *client, struct client_chan *chan, bool notify)
{
	uint64_t offset = slots_offset(&chan->slots, chan->sent);
	struct weir_transfer transfer = {
		.slices = &(struct weir_slice){chan->slots.region, offset, chan->slots.size},
		.nb_slices = 1,
		.flags = notify ? WEIR_TRANSFER_NOTIFY : 0,
		.token = &chan->token,
		.offset = offset,
		.tag = chan->sent + 1,
	};

	while (!client->failed) {
		int result = client->test.op == PERF_OP_WRITE
				     ? weir_transfer_write(chan->conn.chan, &transfer)
				     : weir_transfer_read(chan->conn.chan, &transfer);

		if (likely(result == 0)) {
			chan->sent++;
			return true;
		}
		if (result != -EAGAIN && result != -EPIPE)
			client_fail(client, "%s", weir_last_error());
		client_poll(client);
	}
	return false;
}

static bool
post_write(struct client *client, struct client_chan *chan, bool last)
{
	slots_write(&chan->slots, chan->sent, chan->sequence + chan->sent);
	return post(client, chan, last);
}

static bool
post_read(struct client *client, struct client_chan *chan)
{
	slots_spoil(&chan->slots, chan->sent, source_sequence(chan, chan->sent));
	return post(client, chan, chan->sent == 0);
}

bool
transfer_burst(struct client *client, struct client_chan *chan, uint32_t count)
{
	bool good = transfer_await(client, chan, chan->slots.depth - count);

	for (uint32_t i = 1; good && i <= count; i++)
		good = client->test.op == PERF_OP_WRITE ? post_write(client, chan, i == count)
							: post_read(client, chan);
	return good;
}
