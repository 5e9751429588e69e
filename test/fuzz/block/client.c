/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's reading of welcomes and replies. */

#include "blk/client.h"
#include "block.h"

#define REQUESTS_MAX 512

static struct play {
	struct blk_client *client;
	struct probe *target;
	bool heard_hello;
	rte_be32_t owed[REQUESTS_MAX]; /* The IDs that the target has yet to answer. */
	uint32_t nb_owed;
	bool completed[REQUESTS_MAX]; /* By cookie. */
	uint32_t submitted;
	uint32_t nb_completed;
} play;

static void
target_hear(const struct rte_mbuf *message)
{
	struct blk_wire_request batch[BLK_BATCH];
	uint32_t count = play.heard_hello ? blk_read_batch(message, batch, sizeof(*batch)) : 0;

	CHECK(count > 0 || !play.heard_hello);
	play.heard_hello = true;
	for (uint32_t i = 0; i < count; i++)
		play.owed[play.nb_owed++] = batch[i].id;
}

static void
turn(void)
{
	struct blk_completion done[4];
	unsigned int count = blk_client_poll(play.client, done, RTE_DIM(done));
	struct rte_mbuf *message;

	for (unsigned int i = 0; i < count; i++) {
		CHECK(done[i].cookie < play.submitted && !play.completed[done[i].cookie]);
		CHECK_AMONG(done[i].status, 0, -EIO, -EINVAL, -ENOSPC, -EROFS, -EPERM, -ENOMEM,
			    -EOPNOTSUPP, -EPROTONOSUPPORT, -ECONNRESET);
		play.completed[done[i].cookie] = true;
		play.nb_completed++;
	}
	step();
	weir_sim_advance(MS / 40);
	for (; play.target != NULL && weir_rx_burst(play.target->chan, &message, 1) == 1;
	     rte_pktmbuf_free(message))
		target_hear(message);
}

static bool
is_in_state(enum blk_client_state state)
{
	return blk_client_state(play.client) == state;
}

static void
send_welcome(void)
{
	const struct blk_info *info = blk_client_info(play.client);
	struct blk_wire_welcome welcomes[2] = {{
		.magic = RTE_BE32(BLK_MAGIC),
		.version = RTE_BE16(BLK_VERSION),
		.depth = rte_cpu_to_be_32(tape_flag() ? 4 : 1000),
		.size = RTE_BE64(DISK_SIZE),
		.block_size = RTE_BE32(512),
		.max_length = RTE_BE32(EXPORT_SIZE),
	}};

	tape_spoil(welcomes, offsetof(struct blk_wire_welcome, flags));
	tape_spoil(welcomes, offsetof(struct blk_wire_welcome, run_id));
	block_say(play.target, welcomes, sizeof(*welcomes), sizeof(welcomes));
	STEP_PATIENTLY(turn(), !is_in_state(BLK_CLIENT_CONNECTING));
	if (!is_in_state(BLK_CLIENT_READY))
		return;
	CHECK(info->depth >= 1 && info->depth <= BLK_CLIENT_DEPTH && info->size <= INT64_MAX);
	CHECK(rte_is_power_of_2(info->block_size) && info->max_length >= info->block_size);
}

static void
submit(void)
{
	for (uint32_t left = 1 + tape_length(20); left > 0 && play.submitted < REQUESTS_MAX;
	     left--) {
		struct blk_request request = {BLK_OP_READ, .length = 512, .cookie = play.submitted};
		int result = blk_client_submit(play.client, &request);

		CHECK_AMONG(result, 0, -EAGAIN, -EINVAL);
		play.submitted += result == 0;
	}
}

static void
send_replies(void)
{
	struct blk_wire_reply replies[BLK_BATCH + 1] = {0};
	uint32_t count = tape_length(RTE_MIN(play.nb_owed, BLK_BATCH));

	for (uint32_t i = 0; i < count; i++) {
		rte_be32_t *id = &play.owed[tape_below(play.nb_owed)];

		replies[i] = (struct blk_wire_reply){*id, rte_cpu_to_be_32(tape_below(10))};
		*id = play.owed[--play.nb_owed];
	}
	tape_spoil(replies, count * sizeof(*replies));
	if (count > 0)
		block_say(play.target, replies, count * sizeof(*replies), sizeof(replies));
}

void
fuzz_client(void)
{
	static uint8_t buffers[EXPORT_SIZE];
	struct node *server = node_open(SMALL_POOLS);
	struct node *node = node_open(SMALL_POOLS);
	struct weir_region *region = weir_region_register(node->poller, buffers, EXPORT_SIZE);

	node->frozen = true;
	node_listen(server, NULL);
	play = (struct play){.client = blk_client_create(node->poller, region, EXPORT_SIZE)};
	CHECK(play.client != NULL && blk_client_connect(play.client, server->uri.text, NULL) == 0);
	STEP_PATIENTLY(turn(), server->arrival != NULL);
	play.target = server->arrival;
	STEP_PATIENTLY(turn(), play.heard_hello || probe_is_closed(play.target));
	send_welcome();
	while (tape.left > 0 && is_in_state(BLK_CLIENT_READY)) {
		if (tape_flag())
			send_replies();
		else
			submit();
		for (uint32_t left = tape_below(4); left > 0; left--)
			turn();
	}
	CHECK(blk_client_error(play.client) != -EPROTO || tape.spoiled);
	if (tape_flag())
		blk_client_close(play.client);
	if (tape_flag())
		weir_chan_close(play.target->chan);
	else
		weir_chan_abort(play.target->chan);
	STEP_PATIENTLY(turn(), is_in_state(BLK_CLIENT_DOWN));
	CHECK_EQ(play.nb_completed, play.submitted);
	CHECK(blk_client_error(play.client) <= 0 && is_plain(blk_client_reason(play.client)));
	blk_client_destroy(play.client);
}
