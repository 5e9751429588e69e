/* SPDX-License-Identifier: BSD-3-Clause */

/* A peer that breaks the protocol loses its own stream, and nobody else's. */

#include "stock.h"

#define MAP_SIZE 2
#define OPTIONS "rx_ring=4K,tx_ring=8K,recv_queue=16,map_size=2"
#define GOOD_BYTES 10

static struct stock stock;

/* "wrong" is what the fault needs to know: a word, a length or the like. */
struct fault {
	const char *name;
	void (*commit)(uint64_t wrong);
	uint64_t wrong;
};

static void
say(uint64_t word)
{
	stock_say(&stock, word);
}

static void
send_bytes(uint64_t length)
{
	stock_send_bytes(&stock, length);
}

static void
overrun_the_ring(uint64_t excess)
{
	stock_write_all(&stock, RING - GOOD_BYTES);
	say(DATA(excess));
}

static void
overrun_the_limit(uint64_t excess)
{
	settle();
	stock_poll(&stock);
	stock.weir->node->frozen = true;
	stock.limit += excess;
	while (stock_write(&stock, 1) != 0)
		;
	settle();
	stock.weir->node->frozen = false;
}

static void
write_after(uint64_t word)
{
	stock.weir->node->frozen = true;
	say(word);
	say(DATA(1));
	settle();
	stock.weir->node->frozen = false;
}

static void
offer_wrapping_slot(uint64_t addr)
{
	put_all(stock.weir, 2 * STOCK_HALF + 100);
	WAIT((stock_poll(&stock), stock.arrived == 2 * STOCK_HALF));
	stock_write_slot(&stock, 0, addr, 100);
	say(SGL(STOCK_CREDITS));
}

static void
refill_slot(uint64_t index)
{
	stock_write_slot(&stock, index, (uintptr_t)stock.end->memory + STOCK_REGION, 100);
	say(SGL(STOCK_CREDITS));
}

static void
confirm(uint64_t word)
{
	weir_stream_shutdown(stock.weir->stream);
	WAIT((stock_poll(&stock), stock.shut_down));
	say(word);
}

static void
map_at_address(uint64_t addr)
{
	stock_map(&stock, 0, 0, addr, 100);
}

static void
map_at_offset(uint64_t offset)
{
	stock_map(&stock, 0, offset, (uintptr_t)stock.end->memory + STOCK_REGION, 100);
}

static const struct fault faults[] = {
	{"empty DATA", say, DATA(0)},
	{"DATA past its buffer", say, DATA(RING / 2 - GOOD_BYTES + 1)},
	{"the longest DATA", say, DATA((1 << 29) - 1)},
	{"DATA into a full ring", overrun_the_ring, 1},
	{"DATA past the limit", overrun_the_limit, 1},
	{"DATA after SHUTDOWN", write_after, SHUTDOWN},
	{"DATA after DISCONNECT", write_after, DISCONNECT},
	{"a limit that retreats", say, SGL(STOCK_CREDITS - 1)},
	{"a limit too far ahead", say, SGL(STOCK_CREDITS + 1)},
	{"a limit half the range ahead", say, SGL(STOCK_CREDITS + 0x8000)},
	{"a slot that wraps", offer_wrapping_slot, UINT64_MAX - 50},
	{"a slot that is still in use", refill_slot, 0},
	{"IOMAP past the table", say, IOMAP(MAP_SIZE)},
	{"the highest IOMAP", say, IOMAP((1 << 29) - 1)},
	{"an entry whose addresses wrap", map_at_address, UINT64_MAX - 50},
	{"an entry whose offsets wrap", map_at_offset, UINT64_MAX - 50},
	{"opcode 1", say, WORD(1, 1)},
	{"opcode 2", say, WORD(2, 1)},
	{"opcode 3", say, WORD(3, 1)},
	{"opcode 5", say, WORD(5, 1)},
	{"an unknown CTRL", say, CTRL(0x1234)},
	{"a CTRL that only Weir may send", confirm, CTRL(0x100)},
	{"an empty SEND", send_bytes, 0},
	{"a short SEND", send_bytes, 3},
};

/* Returns the library's end, closed. The bystander's traffic goes on throughout. */
static struct probe *
suffer(const struct fault *fault, struct link bystander, bool stock_connects)
{
	uint32_t goal = bystander.a->sent + 4 * RING;
	struct probe *weir;

	stock_open(&stock, (struct stock_conf){.foreign = draw_below(2)});
	weir = stock_join(&stock, bystander.b->node, stock_connects);
	stock_write_all(&stock, GOOD_BYTES);
	await_unread(weir, GOOD_BYTES);
	put(bystander.a, RING);
	fault->commit(fault->wrong);
	WAIT(flow_turn(bystander.a, goal, RING));
	pass_time(20 * MS);
	cr_assert(probe_is_closed(weir), "%s went unnoticed", fault->name);
	cr_assert_eq(drain(weir), -ECONNRESET, "%s passed for an end of input", fault->name);
	CHECK_GE(weir->received, GOOD_BYTES);
	return weir;
}

STREAM_TEST_ON_SIM(stock, each_violation_resets_that_stream_alone)
{
	struct link bystander = link_open(OPTIONS);

	/* With immediates, the library's receives may have no room for a SEND. */
	world.device_may_object = true;
	for (size_t i = 0; i < RTE_DIM(faults); i++) {
		uint64_t objections = weir_sim_stats().access_errors;
		struct probe *weir = suffer(&faults[i], bystander, draw_below(2));

		cr_assert_eq(weir->status, -EPROTO, "%s gave %d: %s", faults[i].name, weir->status,
			     probe_reason(weir));
		if (faults[i].commit != send_bytes)
			CHECK_EQ(weir_sim_stats().access_errors, objections);
		probe_release(weir);
	}
	close_cleanly(bystander);
}

/* It is the device that refuses this, and not every device can say why. */
STREAM_TEST_ON_SIM(stock, send_that_is_too_long_resets_that_stream_alone)
{
	struct link bystander = link_open(OPTIONS);
	bool tells_why = node_dev(bystander.b->node)->caps.flags & WEIR_CAP_ACKED;
	struct probe *weir;

	world.device_may_object = true;
	weir = suffer(&(struct fault){"a long SEND", send_bytes, 8}, bystander, true);
	CHECK(weir->status == -EPROTO || (!tells_why && weir->status == -ECONNRESET));
	close_cleanly(bystander);
}

static const struct flaw {
	uint8_t offset;
	uint8_t size; /* 0 cuts the private data off there. */
	uint64_t value;
} flaws[] = {
	{STOCK_VERSION, 1, 0},
	{STOCK_VERSION, 1, 2},
	{STOCK_FIRST_LIMIT, 2, 0},
	{STOCK_TABLE_SLOTS, 4, 0},
	{STOCK_TABLE_SLOTS, 4, 1},
	{STOCK_BUFFER_LENGTH, 4, 0},
	{STOCK_BUFFER, 8, UINT64_MAX - 50},
	{STOCK_TABLE, 8, UINT64_MAX - 20},
	{STOCK_PRIVATE_SIZE - 1, 0, 0},
	{0, 0, 0},
};

static void
open_with_flaw(const struct flaw *flaw)
{
	struct weir_private *private;

	stock_open(&stock, (struct stock_conf){0});
	private = &stock.end->param.private;
	store(private->data + flaw->offset, flaw->size, flaw->value, true);
	if (flaw->size == 0)
	private->length = flaw->offset;
}

STREAM_TEST_ON_SIM(stock, flawed_private_data_is_refused_in_a_request_and_in_a_reply)
{
	struct link bystander = link_open(OPTIONS);
	struct node *node = bystander.b->node;

	for (size_t i = 0; i < RTE_DIM(flaws); i++) {
		open_with_flaw(&flaws[i]);
		stock_connect(&stock, node);
		end_expect_event(stock.end, WEIR_DEV_REJECTED);
		CHECK(node->arrival == NULL);
		open_with_flaw(&flaws[i]);
		stock_accept(&stock, node);
		WAIT(probe_is_closed(stock.weir));
		CHECK(stock.weir->status == -EPROTO || stock.weir->status == -EPROTONOSUPPORT);
		CHECK_EQ(stock.weir->events[WEIR_EVENT_CONNECTED], 0);
		carry_both_ways(bystander, RING);
	}
}

STREAM_TEST_ON_SIM(stock, private_data_that_a_transport_has_padded_is_no_flaw)
{
	struct node *node = node_open(OPTIONS);

	for (int connects = 0; connects < 2; connects++) {
		stock_open(&stock, (struct stock_conf){0});
		stock.end->param.private.length = WEIR_PRIVATE_MAX;
		CHECK_EQ(probe_get(stock_join(&stock, node, connects), "peer_is_weir"), 0);
		stock_exchange(&stock, 2 * RING);
	}
}
