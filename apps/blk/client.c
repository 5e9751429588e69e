/* SPDX-License-Identifier: BSD-3-Clause */

#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_mbuf.h>

#define EVENTS_PER_POLL 8
#define MESSAGES_PER_POLL 32

/* Keepalives do not catch a listener that is alive and is no block target. */
#define WELCOME_SECONDS 10

struct slot {
	struct blk_wire_request wire;
	struct blk_completion completion;
	bool awaits_reply;
};

/* Numbers of slots, oldest first. A slot that awaits no reply is in exactly one queue. */
struct slot_queue {
	uint32_t head;
	uint32_t count;
	uint16_t ids[BLK_CLIENT_DEPTH];
};

struct blk_client {
	struct weir_poller *poller;
	struct weir_region *region;
	uint64_t length;
	struct blk_wire_hello hello;

	enum blk_client_state state;
	struct weir_chan *chan;
	bool hello_owed;
	bool welcomed;
	bool closed_here;
	uint64_t welcome_deadline; /* 0 until the channel is open. */
	struct blk_info info;
	int error;
	char reason[256];

	struct slot_queue spare;
	struct slot_queue unsent;
	struct slot_queue done;
	struct slot slots[BLK_CLIENT_DEPTH];
};

static uint16_t *
queue_at(struct slot_queue *queue, uint32_t position)
{
	return &queue->ids[(queue->head + position) % BLK_CLIENT_DEPTH];
}

static void
queue_push(struct slot_queue *queue, uint16_t id)
{
	*queue_at(queue, queue->count++) = id;
}

static uint16_t
queue_pop(struct slot_queue *queue)
{
	queue->count--;
	return queue->ids[queue->head++ % BLK_CLIENT_DEPTH];
}

/* The first cause is the one that is reported. */
static void
set_error(struct blk_client *client, int error, const char *reason)
{
	if (client->error != 0)
		return;
	client->error = error;
	snprintf(client->reason, sizeof(client->reason), "%s", reason);
}

static void
fail(struct blk_client *client, int error, const char *reason)
{
	set_error(client, error, reason);
	client->state = BLK_CLIENT_ENDING;
	weir_chan_abort(client->chan);
}

static void
complete(struct blk_client *client, uint16_t id, int status)
{
	client->slots[id].awaits_reply = false;
	client->slots[id].completion.status = status;
	queue_push(&client->done, id);
}

/* A message that finds no buffer or no room is made again by the next poll. */
static bool
send_message(struct blk_client *client, const void *bytes, uint32_t length)
{
	int result = blk_send(client->poller, client->chan, bytes, length);

	if (result == -EMSGSIZE)
		fail(client, result, "the target's max_message is too small for requests");
	return result == 0;
}

static void
send_requests(struct blk_client *client)
{
	while (client->unsent.count > 0) {
		struct blk_wire_request batch[BLK_BATCH];
		uint32_t count = RTE_MIN(client->unsent.count, BLK_BATCH);

		for (uint32_t i = 0; i < count; i++)
			batch[i] = client->slots[*queue_at(&client->unsent, i)].wire;
		if (!send_message(client, batch, count * sizeof(batch[0])))
			return;
		for (uint32_t i = 0; i < count; i++)
			client->slots[queue_pop(&client->unsent)].awaits_reply = true;
	}
}

/* A target holds its welcome back while I/O from this client's last channel runs on. */
static const char *
explain_silence(const struct blk_client *client)
{
	bool welcomed_before = client->info.depth != 0;

	if (welcomed_before)
		return "the target did not answer the hello: its disk may be busy with earlier I/O";
	return "the peer did not answer the hello: is it a weir-blk?";
}

static void
greet(struct blk_client *client)
{
	if (client->hello_owed && send_message(client, &client->hello, sizeof(client->hello)))
		client->hello_owed = false;
	if (client->welcome_deadline != 0 && rte_get_timer_cycles() > client->welcome_deadline)
		fail(client, -ETIMEDOUT, explain_silence(client));
}

static void
on_connected(struct blk_client *client)
{
	int result = weir_chan_export(client->chan, client->region, 0, client->length,
				      WEIR_RIGHT_READ | WEIR_RIGHT_WRITE, &client->hello.buffers);

	/* A channel that has ended already tells why when it closes. */
	if (result < 0 && result != -ENOTCONN)
		fail(client, result, weir_last_error());
	client->hello_owed = result == 0;
	client->welcome_deadline = rte_get_timer_cycles() + WELCOME_SECONDS * rte_get_timer_hz();
}

static void
on_refusal(struct blk_client *client, int error)
{
	char reason[128];

	snprintf(reason, sizeof(reason), "the target refused this client: %s", strerror(-error));
	fail(client, error, reason);
}

static void
on_welcome(struct blk_client *client, const struct blk_wire_welcome *welcome)
{
	struct blk_info info = {
		.size = rte_be_to_cpu_64(welcome->size),
		.block_size = rte_be_to_cpu_32(welcome->block_size),
		.max_length = rte_be_to_cpu_32(welcome->max_length),
		.depth = RTE_MIN(rte_be_to_cpu_32(welcome->depth), BLK_CLIENT_DEPTH),
		.read_only = rte_be_to_cpu_32(welcome->flags) & BLK_DISK_READ_ONLY,
		.run_id = welcome->run_id,
		.disk_id = welcome->disk_id,
	};

	if (welcome->magic != RTE_BE32(BLK_MAGIC)) {
		fail(client, -EPROTO, "the peer is not a block target");
	} else if (welcome->status != 0) {
		on_refusal(client, blk_status_decode(rte_be_to_cpu_16(welcome->status)));
	} else if (welcome->version != RTE_BE16(BLK_VERSION) || info.size > INT64_MAX ||
		   info.depth == 0 || !rte_is_power_of_2(info.block_size) ||
		   info.max_length < info.block_size) {
		fail(client, -EPROTO, "the target's welcome makes no sense");
	} else {
		client->info = info;
		client->welcomed = true;
		client->state = BLK_CLIENT_READY;
	}
}

static void
on_replies(struct blk_client *client, const struct blk_wire_reply *replies, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		uint32_t id = rte_be_to_cpu_32(replies[i].id);

		if (id >= BLK_CLIENT_DEPTH || !client->slots[id].awaits_reply) {
			fail(client, -EPROTO, "the target replied to a request that was not made");
			return;
		}
		complete(client, id, blk_status_decode(rte_be_to_cpu_32(replies[i].status)));
	}
}

static void
on_message(struct blk_client *client, const struct rte_mbuf *message)
{
	struct blk_wire_welcome welcome;
	struct blk_wire_reply replies[BLK_BATCH];
	uint32_t count;

	if (client->state == BLK_CLIENT_CONNECTING) {
		if (blk_read_head(message, &welcome, sizeof(welcome)))
			on_welcome(client, &welcome);
		else
			fail(client, -EPROTO, "the peer is not a block target");
	} else if (client->welcomed && client->error == 0) {
		count = blk_read_batch(message, replies, sizeof(replies[0]));
		if (count > 0)
			on_replies(client, replies, count);
		else
			fail(client, -EPROTO, "the target sent a message that is not a reply");
	}
}

static uint16_t
receive(struct blk_client *client)
{
	struct rte_mbuf *messages[MESSAGES_PER_POLL];
	uint16_t count = weir_rx_burst(client->chan, messages, RTE_DIM(messages));

	for (uint16_t i = 0; i < count; i++)
		on_message(client, messages[i]);
	rte_pktmbuf_free_bulk(messages, count);
	return count;
}

static void
on_closed(struct blk_client *client, int status)
{
	while (receive(client) > 0)
		;
	if (status < 0)
		set_error(client, status, weir_chan_reason(client->chan));
	else if (!client->closed_here)
		set_error(client, -ESHUTDOWN, "the target has stopped");
	weir_chan_release(client->chan);
	client->chan = NULL;
	client->state = BLK_CLIENT_ENDING;
	for (uint16_t id = 0; id < BLK_CLIENT_DEPTH; id++)
		if (client->slots[id].awaits_reply)
			complete(client, id, -ECONNRESET);
	while (client->unsent.count > 0)
		complete(client, queue_pop(&client->unsent), -ECONNRESET);
}

static void
on_event(struct blk_client *client, const struct weir_event *event)
{
	if (event->type == WEIR_EVENT_READABLE)
		receive(client);
	else if (event->type == WEIR_EVENT_CONNECTED)
		on_connected(client);
	else if (event->type == WEIR_EVENT_CLOSED)
		on_closed(client, event->status);
}

unsigned int
blk_client_poll(struct blk_client *client, struct blk_completion *completions, unsigned int max)
{
	struct weir_event events[EVENTS_PER_POLL];
	unsigned int count;

	if (client->state == BLK_CLIENT_READY)
		send_requests(client);
	else if (client->state == BLK_CLIENT_CONNECTING)
		greet(client);
	count = weir_poll(client->poller, events, RTE_DIM(events));
	for (unsigned int i = 0; i < count; i++)
		on_event(client, &events[i]);

	for (count = 0; count < max && client->done.count > 0; count++) {
		uint16_t id = queue_pop(&client->done);

		completions[count] = client->slots[id].completion;
		queue_push(&client->spare, id);
	}
	if (client->chan == NULL && client->done.count == 0)
		client->state = BLK_CLIENT_DOWN;
	return count;
}

static bool
fits_buffers(const struct blk_client *client, const struct blk_request *request)
{
	return request->length <= client->info.max_length && request->buffer <= client->length &&
	       request->length <= client->length - request->buffer;
}

int
blk_client_submit(struct blk_client *client, const struct blk_request *request)
{
	uint16_t id;

	if (client->state != BLK_CLIENT_READY)
		return -ENOTCONN;
	if (blk_op_moves_data(request->op) && !fits_buffers(client, request))
		return -EINVAL;
	if (BLK_CLIENT_DEPTH - client->spare.count >= client->info.depth)
		return -EAGAIN;
	id = queue_pop(&client->spare);
	client->slots[id].completion.cookie = request->cookie;
	client->slots[id].wire = (struct blk_wire_request){
		.id = rte_cpu_to_be_32(id),
		.op = rte_cpu_to_be_16(request->op),
		.flags = rte_cpu_to_be_16(request->flags),
		.offset = rte_cpu_to_be_64(request->offset),
		.length = rte_cpu_to_be_64(request->length),
		.buffer = rte_cpu_to_be_64(request->buffer),
	};
	queue_push(&client->unsent, id);
	return 0;
}

int
blk_client_connect(struct blk_client *client, const char *uri, const char *options)
{
	if (client->state != BLK_CLIENT_DOWN)
		return -EISCONN;
	client->error = 0;
	client->reason[0] = '\0';
	client->hello_owed = false;
	client->welcomed = false;
	client->closed_here = false;
	client->welcome_deadline = 0;
	client->chan = weir_chan_connect(client->poller, uri, options, client);
	if (client->chan == NULL)
		set_error(client, -rte_errno, weir_last_error());
	else
		client->state = BLK_CLIENT_CONNECTING;
	return client->error;
}

void
blk_client_close(struct blk_client *client)
{
	if (client->chan == NULL)
		return;
	client->closed_here = true;
	client->state = BLK_CLIENT_ENDING;
	weir_chan_close(client->chan);
}

void
blk_client_abort(struct blk_client *client)
{
	if (client->chan != NULL)
		fail(client, -ECONNABORTED, "this client gave the channel up");
}

enum blk_client_state
blk_client_state(const struct blk_client *client)
{
	return client->state;
}

const struct blk_info *
blk_client_info(const struct blk_client *client)
{
	return &client->info;
}

int
blk_client_error(const struct blk_client *client)
{
	return client->error;
}

const char *
blk_client_reason(const struct blk_client *client)
{
	return client->reason;
}

struct blk_client *
blk_client_create(struct weir_poller *poller, struct weir_region *region, uint64_t length)
{
	struct blk_wire_hello hello = {
		.magic = RTE_BE32(BLK_MAGIC),
		.min_version = RTE_BE16(BLK_VERSION),
		.max_version = RTE_BE16(BLK_VERSION),
	};
	struct blk_client *client;

	if (getrandom(&hello.client_id, sizeof(hello.client_id), 0) < 0)
		return NULL;
	client = calloc(1, sizeof(*client));
	if (client == NULL)
		return NULL;
	client->poller = poller;
	client->region = region;
	client->length = length;
	client->hello = hello;
	for (uint16_t id = 0; id < BLK_CLIENT_DEPTH; id++)
		queue_push(&client->spare, id);
	return client;
}

void
blk_client_destroy(struct blk_client *client)
{
	if (client != NULL)
		weir_chan_release(client->chan);
	free(client);
}
