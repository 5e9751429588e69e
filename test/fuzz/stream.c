/* SPDX-License-Identifier: BSD-3-Clause */
/* A stream's terms, words and tables, from a mock of rsocket that may also claim to be Weir. */

#include "rig/scene.h"
#include "stream/stock.h"
#include "stream/wire.h"

#define MAP_SIZE 4
#define MAPPED_SIZE 256
#define PIECE_MAX (3 * KIB)
#define POSTS_MAX 100
/* In the mock's memory, past what it uses itself. */
#define SCRATCH_AT (256 * KIB)

#define OPTIONS "max_channels=2,connect_timeout=2ms,linger=2ms,map_size=" RTE_STR(MAP_SIZE) ","

static struct stock stock;
/* Until the mock breaks a rule, it checks the library's words, and both check the bytes. */
static bool orderly;
static uint64_t announced;
static bool words_are_swapped; /* It misstated its byte order, so any word may announce bytes. */
static uint8_t mapped[3][MAPPED_SIZE]; /* The first and last are guards. */

/* The peer */

static void
peer_listen(void)
{
	struct wc_inbox *recvs = &stock.end->recvs;

	if (orderly)
		stock_poll(&stock);
	while (inbox_count(recvs) != 0)
		if (inbox_take(recvs).status == WEIR_STATUS_OK)
			end_recv(stock.end, 0, SCRATCH_AT, stock.has_imm ? 0 : 4);
}

static void
say(uint32_t word)
{
	tape_spoil(&word, sizeof(word));
	if (word == DATA(word & 0x1fffffff))
		announced += word;
	stock_say(&stock, word);
}

/* Writes to the library's tables, which are in its own byte order. */
static void
write_table(size_t offset, void *entry, uint32_t size)
{
	struct weir_sge sge = end_sge(stock.end, SCRATCH_AT + 32 * (1 + stock.posts % 128), size);
	struct weir_send_wr wr = send_wr(0, WEIR_OP_WRITE, &sge);

	tape_spoil(entry, size);
	memcpy(sge.addr, entry, size);
	wr.remote_addr = stock_heard(&stock, STOCK_TABLE, 8) + offset;
	wr.rkey = stock_heard(&stock, STOCK_TABLE_KEY, 4);
	stock.posts++;
	end_post(stock.end, wr);
}

static struct stream_buffer
draw_buffer(void)
{
	struct stream_buffer buffer = {stock.end->mr->remote_addr + STOCK_REGION,
				       stock.end->mr->rkey, tape_length(4 * KIB)};

	if (tape_rarely())
		buffer.addr = tape_flag() ? tape_number() : UINT64_MAX - tape_length(4 * KIB);
	return buffer;
}

static void
grant(bool with_buffer)
{
	if (with_buffer) {
		struct stream_buffer buffer = draw_buffer();

		write_table(stock.halves++ % STREAM_SLOTS * sizeof(buffer), &buffer,
			    sizeof(buffer));
	}
	stock.granted += tape_below(3);
	say(SGL((uint16_t)stock.granted) | (with_buffer ? STREAM_GRANT_HAS_BUFFER : 0));
}

static void
offer_mapping(void)
{
	uint32_t index = tape_below(MAP_SIZE);
	struct stream_entry entry = {tape_rarely() ? tape_number() : index * KIB, draw_buffer()};

	write_table(STREAM_SLOTS * sizeof(entry.buffer) + index * sizeof(entry), &entry,
		    sizeof(entry));
	say(IOMAP(index));
}

static void
peer_act_freely(void)
{
	static const uint32_t notices[] = {SHUTDOWN, DISCONNECT, CTRL(STREAM_NOTICE_CONFIRM)};
	uint32_t choice = tape_below(16);

	if (choice < 4) {
		announced += stock_write(&stock, tape_length(KIB));
	} else if (choice < 10) {
		grant(choice < 7);
	} else if (choice < 13) {
		offer_mapping();
	} else if (choice == 13) {
		say(DATA(tape_length(STOCK_HALF)));
	} else if (choice == 14) {
		say(TAPE_PICK(notices));
	} else if (tape_flag()) {
		stock_ping(&stock);
	} else {
		stock_send_bytes(&stock, tape_below(9));
	}
}

static void
peer_act(void)
{
	orderly &= tape_below(8) != 1;
	if (stock.posts - stock.end->sends.added >= POSTS_MAX)
		return;
	if (!orderly)
		peer_act_freely();
	else if (tape_flag())
		stock_read(&stock);
	else
		announced += stock_write(&stock, tape_length(KIB));
}

/* The application */

static void
application_read(struct probe *probe)
{
	uint8_t bytes[PIECE_MAX];
	ssize_t got = weir_stream_read(probe->stream, bytes, 1 + tape_length(sizeof(bytes) - 1));

	if (got < 0) {
		CHECK_AMONG(got, -EAGAIN, -ECONNRESET);
		return;
	}
	CHECK(!orderly || pattern_matches(bytes, got, stock.self.salt, probe->received));
	probe->received += got;
	if (!words_are_swapped)
		CHECK_LE(probe->received, announced);
}

static void
application_write(struct probe *probe, bool places)
{
	uint8_t bytes[PIECE_MAX];
	uint32_t length = tape_length(sizeof(bytes));
	uint64_t offset = tape_rarely() ? tape_number() : tape_below(2 * MAP_SIZE) * KIB / 2;
	ssize_t taken;

	pattern_fill(bytes, length, probe->salt, probe->sent);
	taken = places ? weir_stream_place(probe->stream, bytes, length, offset)
		       : weir_stream_write(probe->stream, bytes, length);
	CHECK_LE(taken, length);
	if (taken < 0)
		CHECK_AMONG(taken, -EAGAIN, -EPIPE, -ENOENT);
	else if (!places)
		probe->sent += taken;
}

static void
application_act(struct probe *probe)
{
	uint32_t choice = tape_below(32);

	if (choice < 14)
		application_read(probe);
	else if (choice < 28)
		application_write(probe, choice >= 24);
	else if (choice == 28)
		weir_stream_map(probe->stream, mapped[1], MAPPED_SIZE, tape_below(4) * KIB);
	else if (choice == 29)
		weir_stream_unmap(probe->stream, tape_below(4) * KIB);
	else if (choice == 30)
		weir_stream_shutdown(probe->stream);
	else if (tape_flag())
		weir_stream_close(probe->stream);
	else
		weir_sim_advance(tape_length(100) * MS);
}

/* The handshake */

static void
draw_terms(void)
{
	struct weir_private *private = &stock.end->param.private;
	bool claims_weir = tape_below(4) == 1;
	uint8_t flags = private->data[STOCK_FLAGS];

	if (claims_weir) {
		private->length = WEIR_PRIVATE_MAX;
		wire_put32(private->data + STOCK_PRIVATE_SIZE, WIRE_MAGIC);
		private->data[STOCK_PRIVATE_SIZE + 5] = stock.has_imm;
	}
	if (tape_rarely()) {
		wire_put64(private->data + (tape_flag() ? STOCK_TABLE : STOCK_BUFFER),
			   UINT64_MAX - tape_length(4 * KIB));
		tape.spoiled = true;
	}
	for (int i = 0; i < 2; i++)
		private_spoil(private);
	words_are_swapped = !stock.has_imm && ((flags ^ private->data[STOCK_FLAGS]) & 1);
	orderly = !claims_weir && !tape.spoiled;
}

/* Returns the library's end, if the application has heard of it. */
static struct probe *
meet(struct node *node)
{
	struct weir_dev_event request;
	struct weir_dev_event outcome;
	struct probe *probe;

	if (tape_flag()) {
		stock_connect(&stock, node);
		if (end_await_outcome(stock.end, &outcome))
			stock_hear(&stock, &outcome.private);
		fuzz_steps();
		return node->arrival;
	}
	probe = end_await_connector(stock.end, node, &request);
	stock_hear(&stock, &request.private);
	end_accept(stock.end, request.request);
	end_await_outcome(stock.end, &outcome);
	fuzz_steps();
	return probe;
}

static void
body(void)
{
	static const char *const options[] = {
		OPTIONS "rx_ring=4K,tx_ring=4K,recv_queue=24,send_queue=16",
		OPTIONS "rx_ring=256,tx_ring=256,recv_queue=10,send_queue=5",
		OPTIONS "rx_ring=1K,tx_ring=8K,recv_queue=16,send_queue=16,confirm=read",
		OPTIONS "rx_ring=4K,tx_ring=4K,recv_queue=24,send_queue=16,keepalive_timeout=100ms",
	};
	struct node *node = node_open(TAPE_PICK(options));
	uint32_t habits = tape_below(32);
	struct probe *probe;

	stock_open(&stock, (struct stock_conf){.foreign = habits & 1,
					       .sets_bit_16 = habits & 2,
					       .slots = habits & 4 ? 3 : 2,
					       .map_size = habits >> 3});
	announced = 0;
	draw_terms();
	stock.weir = probe = meet(node);
	if (probe == NULL || probe->events[WEIR_EVENT_CONNECTED] == 0) {
		CHECK(tape.spoiled);
	} else {
		while (tape.left > 0 && !probe_is_closed(probe)) {
			peer_act();
			if (tape_below(4) != 1)
				fuzz_steps();
			application_act(probe);
			peer_listen();
		}
		application_read(probe);
		CHECK(!orderly || probe->status != -EPROTO);
	}
	if (probe != NULL)
		probe_check_end(probe);
}

void
fuzz_one(void)
{
	memset(mapped, SECRET_BYTE, sizeof(mapped));
	scene_run(body, (struct world){.kind = WEIR_KIND_STREAM});
	CHECK(is_all(mapped[0], MAPPED_SIZE, SECRET_BYTE));
	CHECK(is_all(mapped[2], MAPPED_SIZE, SECRET_BYTE));
}
