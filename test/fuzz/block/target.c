/* SPDX-License-Identifier: BSD-3-Clause */
/* The target's reading of hellos and requests. It serves a file in memory. */

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "blk/session.h"
#include "block.h"

#define DISK_BYTE 'd'
#define REQUESTS_MAX 256

static struct file file;
static struct service service;

static struct play {
	struct probe *client;
	bool heard_welcome;
	bool welcomed;
	struct blk_wire_request requests[REQUESTS_MAX]; /* By ID. */
	bool answered[REQUESTS_MAX];
	uint32_t asked;
	uint32_t nb_answered;
	bool may_change[DISK_SIZE];
	uint8_t buffers[EXPORT_SIZE];
} play;

/* Once, since the kernel is slow to take an io_uring down. */
void
fuzz_start(void)
{
	static char path[32];
	int fd = memfd_create("disk", MFD_CLOEXEC);
	cpu_set_t cpus;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	CHECK(ftruncate(fd, DISK_SIZE) == 0 && file_open(&file, path, false, 0));
	CHECK(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
	service = (struct service){.file = &file, .disk = disk_create(&file, &cpus)};
	CHECK(service.disk != NULL);
}

/* The disk finishes within the turn, so that no wait depends on the kernel's speed. */
static void
target_turn(void)
{
	struct weir_event events[8];
	uint16_t count = weir_poll(service.poller, events, RTE_DIM(events));
	struct session *session;

	for (uint16_t i = 0; i < count; i++) {
		if (events[i].context != NULL)
			session_on_event(events[i].context, &events[i]);
		else if (events[i].type == WEIR_EVENT_CONNECTED)
			CHECK(session_create(&service, events[i].chan) != NULL);
	}
	session = LIST_FIRST(&service.sessions);
	if (session == NULL)
		return;
	session_start_requests(session);
	while (disk_poll(service.disk))
		sched_yield();
	session_send(session);
	if (session_is_over(session))
		session_destroy(session);
}

static bool
is_within_disk(const struct blk_wire_request *request)
{
	uint64_t offset = rte_be_to_cpu_64(request->offset);

	return offset <= DISK_SIZE && rte_be_to_cpu_64(request->length) <= DISK_SIZE - offset;
}

static bool
changes_disk(const struct blk_wire_request *request)
{
	uint16_t op = rte_be_to_cpu_16(request->op);

	return op == BLK_OP_WRITE || op == BLK_OP_TRIM || op == BLK_OP_ZERO;
}

static void
check_reply(struct blk_wire_reply reply)
{
	int error = blk_status_decode(rte_be_to_cpu_32(reply.status));

	CHECK(reply.id < play.asked && !play.answered[reply.id]);
	play.answered[reply.id] = true;
	play.nb_answered++;
	CHECK_AMONG(error, 0, -EINVAL, -EROFS, -ENOSPC, -EOPNOTSUPP, -EPERM);
	if (error == 0) {
		CHECK(is_within_disk(&play.requests[reply.id]));
		CHECK(!file.read_only || !changes_disk(&play.requests[reply.id]));
	}
}

static void
client_hear(const struct rte_mbuf *message)
{
	struct blk_wire_reply replies[BLK_BATCH];
	struct blk_wire_welcome welcome;
	uint32_t count;

	if (!play.heard_welcome) {
		CHECK(blk_read_head(message, &welcome, sizeof(welcome)));
		CHECK(welcome.status == 0 || tape.spoiled);
		play.heard_welcome = true;
		play.welcomed = welcome.status == 0;
		return;
	}
	count = blk_read_batch(message, replies, sizeof(*replies));
	CHECK(count > 0 && play.welcomed);
	for (uint32_t i = 0; i < count; i++)
		check_reply(replies[i]);
}

static void
turn(void)
{
	struct rte_mbuf *message;

	step();
	target_turn();
	weir_sim_advance(MS / 40);
	for (; weir_rx_burst(play.client->chan, &message, 1) == 1; rte_pktmbuf_free(message))
		client_hear(message);
}

static void
send_hello(struct weir_region *buffers)
{
	struct {
		struct blk_wire_hello hello;
		uint8_t more[8];
	} padded = {.hello = {RTE_BE32(BLK_MAGIC), RTE_BE16(1), .max_version = RTE_BE16(1)}};
	unsigned int rights = 3 - (tape_rarely() ? tape_below(3) : 0);

	CHECK_EQ(weir_chan_export(play.client->chan, buffers, 0, EXPORT_SIZE, rights,
				  &padded.hello.buffers),
		 0);
	tape_spoil(&padded.hello, offsetof(struct blk_wire_hello, client_id));
	tape_spoil(&padded.hello.buffers, 4);
	tape_spoil(&padded.hello.buffers, sizeof(padded.hello.buffers));
	block_say(play.client, &padded, sizeof(padded.hello), sizeof(padded));
}

static struct blk_wire_request
draw_request(void)
{
	uint16_t op = BLK_OP_READ + tape_below(BLK_OP_ZERO);
	uint64_t length = op == BLK_OP_FLUSH ? 0 : tape_length(EXPORT_SIZE);
	uint64_t offset = op == BLK_OP_FLUSH ? 0 : tape_length(DISK_SIZE - length + 1);
	struct blk_wire_request request = {
		.op = rte_cpu_to_be_16(op),
		.flags = rte_cpu_to_be_16(tape_below(4) == 1 ? tape_below(4) : 0),
		.offset = rte_cpu_to_be_64(tape_rarely() ? tape_number() : offset),
		.length = rte_cpu_to_be_64(tape_rarely() ? tape_number() : length),
		.buffer = rte_cpu_to_be_64(tape_length(EXPORT_SIZE - length + 1)),
	};

	tape_spoil(&request, sizeof(request));
	return request;
}

static void
send_requests(void)
{
	struct blk_wire_request *batch = &play.requests[play.asked];
	uint32_t count = tape_below(4) == 1 ? 1 + tape_below(BLK_BATCH + 1) : 1;
	uint32_t size = count * sizeof(*batch);

	for (uint32_t i = 0; i < count; i++) {
		batch[i] = draw_request();
		batch[i].id = play.asked + i;
	}
	count = block_say(play.client, batch, size, size) / sizeof(*batch);
	play.asked += count;
	for (; count > 0; count--, batch++)
		if (changes_disk(batch) && is_within_disk(batch) && !file.read_only)
			memset(play.may_change + rte_be_to_cpu_64(batch->offset), true,
			       rte_be_to_cpu_64(batch->length));
}

static void
check_disk(void)
{
	uint8_t bytes[DISK_SIZE + 1];

	CHECK_EQ(pread(file.fd, bytes, sizeof(bytes), 0), DISK_SIZE);
	for (size_t at = 0; at < DISK_SIZE; at++)
		if (bytes[at] != DISK_BYTE && !play.may_change[at])
			FAIL("byte %zu of the disk has changed, and no request asked for that", at);
}

static void
disk_reset(void)
{
	uint8_t bytes[DISK_SIZE];

	CHECK_EQ(pwrite(file.fd, memset(bytes, DISK_BYTE, DISK_SIZE), DISK_SIZE, 0), DISK_SIZE);
	file.read_only = tape_below(4) == 1;
	file.access = tape_flag() ? FILE_DIRECT : FILE_IN_MEMORY;
	file.sector = file.access == FILE_DIRECT ? 512 : 1;
}

void
fuzz_target(void)
{
	struct node *server = node_open(SMALL_POOLS);
	struct node *node = node_open(SMALL_POOLS);
	struct uri uri = target_fresh_uri();

	disk_reset();
	server->frozen = true;
	service.poller = server->poller;
	server->listener = weir_chan_listen(server->poller, uri.text, NULL, NULL);
	play = (struct play){.client = probe_connect(node, &uri, NULL)};
	STEP_PATIENTLY(turn(), play.client->events[WEIR_EVENT_WRITABLE] != 0);
	send_hello(weir_region_register(node->poller, play.buffers, EXPORT_SIZE));
	if (!tape_rarely())
		STEP_PATIENTLY(turn(), play.heard_welcome || probe_is_closed(play.client));
	while (tape.left > 0 && play.asked + BLK_BATCH < REQUESTS_MAX &&
	       !probe_is_closed(play.client)) {
		send_requests();
		for (uint32_t left = tape_below(4); left > 0; left--)
			turn();
	}
	STEP_PATIENTLY(turn(), (play.welcomed && play.nb_answered == play.asked) ||
				       probe_is_closed(play.client));
	weir_chan_abort(play.client->chan);
	STEP_PATIENTLY(turn(), LIST_EMPTY(&service.sessions) && probe_is_closed(play.client));
	check_disk();
}
