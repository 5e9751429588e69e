/* SPDX-License-Identifier: BSD-3-Clause */

#include "stock.h"

#define DEPTH 128
#define PIECE_MAX KIB

/* Its memory begins with the slot table and the iomap table. */
#define WORDS_AT (16 * KIB)
#define RING_AT (32 * KIB)
#define STAGING_AT (64 * KIB)

#define FLAG_NET 1
#define FLAG_IOMAP 2
#define ARGUMENT(word) ((word) & ((1u << 29) - 1))

uint64_t
load(const void *at, size_t size, bool big_endian)
{
	const uint8_t *bytes = at;
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[big_endian ? i : size - 1 - i];
	return value;
}

void
store(void *at, size_t size, uint64_t value, bool big_endian)
{
	uint8_t *bytes = at;

	for (size_t i = 0; i < size; i++, value >>= 8)
		bytes[big_endian ? size - 1 - i : i] = value;
}

struct slot {
	uint64_t addr;
	uint32_t key;
	uint32_t length;
};

static struct slot
slot_load(const uint8_t *at, bool big_endian)
{
	return (struct slot){load(at, 8, big_endian), load(at + 8, 4, big_endian),
			     load(at + 12, 4, big_endian)};
}

static void
slot_store(uint8_t *at, struct slot slot, bool big_endian)
{
	store(at, 8, slot.addr, big_endian);
	store(at + 8, 4, slot.key, big_endian);
	store(at + 12, 4, slot.length, big_endian);
}

static struct slot
own_memory(const struct stock *stock, size_t offset, uint32_t length)
{
	return (struct slot){(uintptr_t)stock->end->memory + offset, stock->end->mr->rkey, length};
}

uint64_t
stock_heard(const struct stock *stock, size_t offset, size_t size)
{
	return load(stock->theirs + offset, size, true);
}

static bool
peer_is_big_endian(const struct stock *stock)
{
	return stock->theirs[STOCK_FLAGS] & FLAG_NET;
}

/* Connecting */

static void
post_recv(struct stock *stock, uint64_t id)
{
	end_recv(stock->end, id, WORDS_AT + 4 * id, stock->has_imm ? 0 : 4);
}

void
stock_open(struct stock *stock, struct stock_conf conf)
{
	struct weir_private *private;

	conf.slots = conf.slots ?: 2;
	*stock = (struct stock){
		.conf = conf,
		.end = end_open((struct end_conf){.options = conf.without_imm ? "imm=off" : "",
						  .depth = DEPTH,
						  .beside_pollers = true,
						  .rnr_retry = WEIR_RNR_RETRY_FOREVER}),
		.self.salt = 0x50c4e7,
		.big_endian = (RTE_BYTE_ORDER == RTE_BIG_ENDIAN) != conf.foreign,
		.granted = STOCK_CREDITS,
		.halves = 1,
	};
	stock->has_imm = stock->end->dev->caps.flags & WEIR_CAP_IMM;
	private = &stock->end->param.private;
	private->length = STOCK_PRIVATE_SIZE;
	private->data[STOCK_VERSION] = 1;
	private->data[STOCK_FLAGS] = FLAG_IOMAP | (stock->big_endian ? FLAG_NET : 0);
	store(private->data + STOCK_FIRST_LIMIT, 2, STOCK_CREDITS, true);
	private->data[STOCK_MAP_SIZE] = conf.map_size;
	slot_store(private->data + STOCK_TABLE, own_memory(stock, 0, conf.slots), true);
	slot_store(private->data + STOCK_BUFFER, own_memory(stock, RING_AT, STOCK_HALF), true);
	for (uint64_t id = 0; id < STOCK_CREDITS; id++)
		post_recv(stock, id);
}

void
stock_hear(struct stock *stock, const struct weir_private *private)
{
	CHECK_GE(private->length, STOCK_PRIVATE_SIZE);
	memcpy(stock->theirs, private->data, private->length);
	CHECK_EQ(stock->theirs[STOCK_VERSION], 1);
	stock->limit = stock_heard(stock, STOCK_FIRST_LIMIT, 2);
	slot_store(stock->end->memory, slot_load(stock->theirs + STOCK_BUFFER, true),
		   stock->big_endian);
}

void
stock_connect(struct stock *stock, struct node *node)
{
	if (node->listener == NULL)
		node_listen(node, NULL);
	end_connect(stock->end, &node->uri);
}

void
stock_accept(struct stock *stock, struct node *node)
{
	struct weir_dev_event request;

	end_listen(stock->end);
	stock->weir = probe_connect(node, &stock->end->uri, NULL);
	stock->weir->peer = &stock->self;
	request = end_expect_event(stock->end, WEIR_DEV_REQUEST);
	stock_hear(stock, &request.private);
	end_accept(stock->end, request.request);
}

void
stock_await_established(struct stock *stock)
{
	struct weir_dev_event event = end_expect_event(stock->end, WEIR_DEV_ESTABLISHED);

	if (stock->end->listener == NULL)
		stock_hear(stock, &event.private);
}

struct probe *
stock_join(struct stock *stock, struct node *node, bool connects)
{
	if (connects)
		stock_connect(stock, node);
	else
		stock_accept(stock, node);
	stock_await_established(stock);
	stock_read(stock);
	if (connects)
		stock->weir = node_await_arrival(node);
	stock->weir->peer = &stock->self;
	probe_await_writable(stock->weir);
	return stock->weir;
}

/* Sending */

static struct weir_sge
stage(struct stock *stock, const void *bytes, uint32_t length)
{
	struct wc_inbox *sends = &stock->end->sends;
	struct weir_sge sge =
		end_sge(stock->end, STAGING_AT + stock->posts % DEPTH * PIECE_MAX, length);

	WAIT(stock->posts - sends->added < DEPTH);
	sends->taken = sends->added;
	stock->posts++;
	if (length != 0)
		memcpy(sge.addr, bytes, length);
	return sge;
}

static void
post_send(struct stock *stock, const void *bytes, uint32_t length)
{
	struct weir_sge sge = stage(stock, bytes, length);

	end_post(stock->end, send_wr(0, WEIR_OP_SEND, &sge));
}

/* Writes the bytes to "to", whose length is theirs, with a message if there is a word. */
static void
post(struct stock *stock, const void *bytes, struct slot to, const uint32_t *word)
{
	uint8_t own_order[4];

	if (to.length != 0 || word == NULL || stock->has_imm) {
		struct weir_sge sge = stage(stock, bytes, to.length);
		struct weir_send_wr wr = send_wr(0, WEIR_OP_WRITE, &sge);

		wr.remote_addr = to.addr;
		wr.rkey = to.key;
		if (word != NULL && stock->has_imm) {
			wr.flags |= WEIR_WR_IMM;
			store(&wr.imm, 4, *word, true);
		}
		end_post(stock->end, wr);
	}
	if (word != NULL && !stock->has_imm) {
		store(own_order, 4, *word, stock->big_endian);
		post_send(stock, own_order, 4);
	}
}

void
stock_say(struct stock *stock, uint32_t word)
{
	/* rsocket leaves the address and key of an empty write uninitialised. */
	post(stock, NULL, (struct slot){0xdeadbeef, 0xbad, 0}, &word);
}

void
stock_ping(struct stock *stock)
{
	post(stock, NULL, (struct slot){0}, NULL);
}

void
stock_send_bytes(struct stock *stock, uint32_t length)
{
	uint8_t bytes[8] = {0};

	store(bytes, 4, SGL(stock->granted), stock->big_endian);
	post_send(stock, bytes, length);
}

static struct slot
their_table(const struct stock *stock, size_t offset, uint32_t length)
{
	struct slot table = slot_load(stock->theirs + STOCK_TABLE, true);

	return (struct slot){table.addr + offset, table.key, length};
}

static void
post_slot(struct stock *stock, uint32_t index, struct slot slot, const uint32_t *word)
{
	uint8_t bytes[STOCK_SLOT_SIZE];

	slot_store(bytes, slot, peer_is_big_endian(stock));
	post(stock, bytes, their_table(stock, index * STOCK_SLOT_SIZE, sizeof(bytes)), word);
}

void
stock_write_slot(struct stock *stock, uint32_t index, uint64_t addr, uint32_t length)
{
	post_slot(stock, index, (struct slot){addr, stock->end->mr->rkey, length}, NULL);
}

uint32_t
stock_write(struct stock *stock, uint32_t length)
{
	uint8_t *at = stock->end->memory + stock->slot * STOCK_SLOT_SIZE;
	struct slot to = slot_load(at, stock->big_endian);
	uint8_t bytes[PIECE_MAX];

	length = RTE_MIN(length, PIECE_MAX);
	length = RTE_MIN(length, to.length);
	if (length == 0 || stock->count == stock->limit)
		return 0;
	slot_store(at, (struct slot){to.addr + length, to.key, to.length - length},
		   stock->big_endian);
	if (length == to.length)
		stock->slot = (stock->slot + 1) % stock->conf.slots;
	pattern_fill(bytes, length, stock->self.salt, stock->self.sent);
	stock->self.sent += length;
	stock->count++;
	to.length = length;
	post(stock, bytes, to, &(uint32_t){DATA(length)});
	return length;
}

void
stock_write_all(struct stock *stock, uint32_t length)
{
	WAIT((stock_poll(stock), length -= stock_write(stock, length), length == 0));
}

void
stock_map(struct stock *stock, uint32_t index, uint64_t offset, uint64_t addr, uint32_t length)
{
	size_t at = stock_heard(stock, STOCK_TABLE_SLOTS, 4) * STOCK_SLOT_SIZE +
		    index * STOCK_ENTRY_SIZE;
	uint8_t entry[STOCK_ENTRY_SIZE];

	WAIT((stock_poll(stock), stock->count != stock->limit));
	stock->count++;
	store(entry, 8, offset, peer_is_big_endian(stock));
	slot_store(entry + 8, (struct slot){addr, stock->end->mr->rkey, length},
		   peer_is_big_endian(stock));
	post(stock, entry, their_table(stock, at, sizeof(entry)), &(uint32_t){IOMAP(index)});
}

void
stock_place(struct stock *stock, const void *bytes, uint32_t length, uint64_t offset)
{
	const uint8_t *entry = stock->end->memory + stock->conf.slots * STOCK_SLOT_SIZE;

	for (uint32_t i = 0; i < stock->conf.map_size; i++, entry += STOCK_ENTRY_SIZE) {
		uint64_t within = offset - load(entry, 8, stock->big_endian);
		struct slot to = slot_load(entry + 8, stock->big_endian);

		if (within < to.length) {
			post(stock, bytes, (struct slot){to.addr + within, to.key, length}, NULL);
			return;
		}
	}
	FAIL("no entry covers offset %" PRIu64, offset);
}

/* Receiving */

static void
take_data(struct stock *stock, uint32_t length)
{
	CHECK(length != 0 && !stock->shut_down);
	CHECK_LE(++stock->messages, stock->granted);
	CHECK_LE(stock->arrived % STOCK_HALF + length, STOCK_HALF);
	stock->arrived += length;
	CHECK_LE(stock->arrived, stock->halves * STOCK_HALF);
}

static void
take_word(struct stock *stock, uint32_t word)
{
	uint32_t argument = ARGUMENT(word);

	CHECK(!stock->disconnected);
	stock->words++;
	stock->last_word = word;
	if (word == DATA(argument)) {
		take_data(stock, argument);
	} else if (word == SGL(argument)) {
		CHECK_GE((int16_t)(argument - stock->limit), 0);
		stock->limit = argument;
	} else if (word == IOMAP(argument)) {
		CHECK_LE(argument + 1, stock->conf.map_size);
		stock->iomaps++;
		stock->messages += stock->conf.counts_iomaps;
	} else if (word == SHUTDOWN) {
		stock->shut_down = true;
	} else {
		CHECK_EQ(word, DISCONNECT);
		stock->disconnected = true;
	}
}

void
stock_poll(struct stock *stock)
{
	while (inbox_count(&stock->end->recvs) != 0) {
		struct weir_wc wc = inbox_take(&stock->end->recvs);
		const void *bytes = stock->end->memory + WORDS_AT + 4 * wc.id;

		if (wc.status == WEIR_STATUS_FLUSHED)
			continue;
		CHECK_EQ(wc.status, WEIR_STATUS_OK);
		CHECK(stock->has_imm ? wc.opcode == WEIR_OP_RECV_WRITE : wc.length == 4);
		memcpy(stock->last_bytes, stock->has_imm ? &wc.imm : bytes, 4);
		take_word(stock,
			  load(stock->last_bytes, 4, stock->has_imm || peer_is_big_endian(stock)));
		post_recv(stock, wc.id);
	}
}

static uint32_t
next_grant(struct stock *stock)
{
	stock->granted = stock->messages + STOCK_CREDITS;
	return SGL((uint16_t)stock->granted | stock->conf.sets_bit_16 << 16);
}

static void
grant(struct stock *stock)
{
	while (stock->halves < stock->self.received / STOCK_HALF + 2) {
		struct slot half =
			own_memory(stock, RING_AT + stock->halves % 2 * STOCK_HALF, STOCK_HALF);

		post_slot(stock, stock->halves++ % stock_heard(stock, STOCK_TABLE_SLOTS, 4), half,
			  &(uint32_t){next_grant(stock)});
	}
	if (stock->messages + STOCK_CREDITS - stock->granted >= STOCK_CREDITS / 2)
		stock_say(stock, next_grant(stock));
}

void
stock_read(struct stock *stock)
{
	uint32_t *received = &stock->self.received;

	stock_poll(stock);
	while (*received != stock->arrived) {
		uint32_t at = *received % (2 * STOCK_HALF);
		uint32_t length = RTE_MIN(stock->arrived - *received, 2 * STOCK_HALF - at);

		CHECK(pattern_matches(stock->end->memory + RING_AT + at, length, stock->weir->salt,
				      *received));
		*received += length;
	}
	if (!stock->disconnected)
		grant(stock);
}

static bool
exchange_turn(struct stock *stock, uint32_t goal_out, uint32_t goal_in)
{
	struct probe *weir = stock->weir;
	uint32_t size = draw_size(3 * KIB);

	if (probe_is_closed(weir))
		FAIL("closed amid traffic: %s", probe_reason(weir));
	stock_write(stock, RTE_MIN(size, goal_out - stock->self.sent));
	size = draw_size(3 * KIB);
	if (weir->sent < goal_in)
		put_anyhow(weir, RTE_MIN(size, goal_in - weir->sent));
	get_anyhow(weir, draw_size(3 * KIB));
	if (draw_below(8) == 0)
		stock_read(stock);
	return weir->received == goal_out && stock->self.received == goal_in;
}

void
stock_exchange(struct stock *stock, uint32_t length)
{
	uint32_t goal_out = stock->self.sent + length;
	uint32_t goal_in = stock->weir->sent + length;

	WAIT(exchange_turn(stock, goal_out, goal_in));
}
