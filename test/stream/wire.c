/* SPDX-License-Identifier: BSD-3-Clause */

/* The library against a peer that behaves as rsocket does. */

#include "stock.h"

#define HOST_IS_BIG (RTE_BYTE_ORDER == RTE_BIG_ENDIAN)
#define WRAP 65536

static struct stock stock;

static struct probe *
meet(const char *options, struct stock_conf conf, bool stock_connects)
{
	struct node *node = node_open(options);

	stock_open(&stock, conf);
	return stock_join(&stock, node, stock_connects);
}

static struct probe *
meet_plainly(const char *options)
{
	return meet(options, (struct stock_conf){0}, true);
}

static void
expect_word(uint32_t word)
{
	uint32_t words = stock.words;
	uint8_t bytes[4];

	WAIT((stock_poll(&stock), stock.words != words));
	store(bytes, 4, word, stock.has_imm || HOST_IS_BIG);
	CHECK_EQ(stock.words, words + 1);
	CHECK_EQ(stock.last_word, word);
	CHECK(memcmp(stock.last_bytes, bytes, 4) == 0);
}

static void
expect_silence(void)
{
	uint32_t words = stock.words;

	settle();
	stock_poll(&stock);
	CHECK_EQ(stock.words, words);
}

static void
await_first_grant(void)
{
	WAIT((stock_poll(&stock), stock.words == 1));
}

/* It leaves as soon as its sends have completed, so its event may overtake all of them. */
static void
leave(void)
{
	WAIT(stock.end->sends.added == stock.posts);
	stock.end->driver->disconnect(stock.end->qp);
	settle();
}

/* Without acknowledgements, the library waits a while for the peer to leave first. */
static void
expect_parting(void)
{
	world.hurried = true;
	EXPECT_CLOSED(stock.weir, 0);
	world.hurried = false;
}

static void
close_towards_stock(void)
{
	weir_stream_close(stock.weir->stream);
	WAIT((stock_read(&stock), stock.disconnected));
	CHECK_EQ(stock.self.received, stock.weir->sent);
	WAIT(probe_get(stock.weir, "tx_sendq_used") == 0);
	leave();
	EXPECT_CLOSED(stock.weir, 0);
}

STREAM_TEST_ON_SIM(stock, private_data_and_first_slot_are_exact_in_either_role)
{
	for (int connects = 0; connects < 2; connects++) {
		const uint8_t head[] = {1, 2 | HOST_IS_BIG, 0x01, 0x24, 0, 0, 0, 128 + 2};
		struct probe *weir = meet("recv_queue=300,rx_ring=8K,map_size=300",
					  (struct stock_conf){0}, connects);
		const uint8_t *slot = stock.end->memory + STOCK_SLOT_SIZE;

		CHECK(memcmp(stock.theirs, head, sizeof(head)) == 0);
		CHECK_EQ(stock_heard(&stock, STOCK_TABLE_SLOTS, 4), 2);
		CHECK_EQ(stock_heard(&stock, STOCK_BUFFER_LENGTH, 4), 4 * KIB);
		CHECK(connects || memcmp(stock.theirs + STOCK_PRIVATE_SIZE, "WEIR", 4) == 0);
		CHECK_EQ(probe_get(weir, "peer_is_weir"), 0);
		await_first_grant();
		CHECK_EQ(stock.last_word >> 29, 4);
		CHECK_EQ(stock.limit, 300 - STREAM_RESERVE);
		CHECK_EQ(load(slot, 8, HOST_IS_BIG),
			 stock_heard(&stock, STOCK_BUFFER, 8) + 4 * KIB);
		CHECK_EQ(load(slot + 8, 4, HOST_IS_BIG), stock_heard(&stock, STOCK_BUFFER_KEY, 4));
		CHECK_EQ(load(slot + 12, 4, HOST_IS_BIG), 4 * KIB);
	}
}

STREAM_TEST_ON_SIM(stock, words_are_exact_for_a_peer_of_either_byte_order)
{
	static uint8_t region;

	for (int foreign = 0; foreign < 2; foreign++) {
		struct probe *weir =
			meet(SMALL, (struct stock_conf){.foreign = foreign, .map_size = 2}, true);

		await_first_grant();
		put_all(weir, 0x123);
		expect_word(0x00000123);
		CHECK_EQ(weir_stream_map(weir->stream, &region, 1, 0), 0);
		expect_word(0xc0000000);
		CHECK_EQ(weir_stream_map(weir->stream, &region, 1, 1), 0);
		expect_word(0xc0000001);
		for (int i = 0; i < 8; i++)
			CHECK_EQ(stock_write(&stock, 1), 1);
		expect_word(0x80000000 + 8 + 16);
		weir_stream_shutdown(weir->stream);
		expect_word(0xe0000002);
		weir_stream_close(weir->stream);
		expect_word(0xe0000000);
		expect_parting();
	}
}

static void
expect_placement_both_ways(uint64_t offset)
{
	uint8_t *theirs = stock.end->memory + STOCK_REGION;
	static uint8_t ours[100];
	uint8_t bytes[50];

	pattern_fill(bytes, sizeof(bytes), stock.weir->salt, offset + 50);
	stock_map(&stock, 0, offset, (uintptr_t)theirs, sizeof(ours));
	CHECK_EQ(weir_stream_map(stock.weir->stream, ours, sizeof(ours), offset), 0);
	stock_exchange(&stock, 1);
	stock_place(&stock, bytes, sizeof(bytes), offset + 50);
	CHECK_EQ(place(stock.weir, 50, offset + 51), -ENOENT);
	place_all(stock.weir, 50, offset + 50);
	stock_exchange(&stock, 1);
	CHECK(memcmp(ours + 50, bytes, 50) == 0 && memcmp(theirs + 50, bytes, 50) == 0);
	CHECK_EQ(weir_stream_unmap(stock.weir->stream, offset), 0);
}

STREAM_TEST_ON_SIM(stock, traffic_and_placement_work_whatever_the_role_order_and_slot_count)
{
	for (int variant = 0; variant < 16; variant++) {
		struct stock_conf conf = {.foreign = variant & 1,
					  .sets_bit_16 = variant & 2,
					  .slots = variant & 4 ? 4 : 2,
					  .map_size = 1};

		meet(draw_below(2) ? SMALL : TINY, conf, variant & 8);
		stock_exchange(&stock, 20 * KIB);
		expect_placement_both_ways(UINT64_C(0x0102030405060708));
		close_towards_stock();
	}
}

static bool
trickle_both_ways(uint32_t goal)
{
	while (stock.self.sent < goal && stock_write(&stock, 1) != 0)
		;
	put(stock.weir, RTE_MIN(goal - stock.weir->sent, 16u));
	drain(stock.weir);
	stock_read(&stock);
	return stock.weir->received == goal && stock.messages == goal;
}

STREAM_TEST_ON_SIM(stock, counts_wrap_at_sixteen_bits_though_limits_have_bit_sixteen_set)
{
	meet("rx_ring=4K,recv_queue=50,segment_size=1", (struct stock_conf){.sets_bit_16 = true},
	     false);
	WAIT(trickle_both_ways(WRAP + 200));
	close_towards_stock();
}

STREAM_TEST_ON_SIM(stock, mappings_lose_no_credit_in_either_direction)
{
	struct probe *weir = meet(SMALL, (struct stock_conf){.map_size = 1}, true);

	for (uint64_t i = 0; i < 4 * STOCK_CREDITS; i++)
		expect_placement_both_ways(i * 1000);
	CHECK_EQ(stock.iomaps, 4 * STOCK_CREDITS);
	for (uint64_t i = 0; i < 4 * STOCK_CREDITS; i++)
		stock_map(&stock, 0, i, (uintptr_t)stock.end->memory + STOCK_REGION, 1);
	stock_exchange(&stock, 8 * KIB);
	CHECK(!probe_is_closed(weir));
}

/* A peer that is not quite rsocket may return the credit after all. */
STREAM_TEST_ON_SIM(stock, peer_that_counts_our_mappings_is_understood_too)
{
	meet(SMALL, (struct stock_conf){.map_size = 1, .counts_iomaps = true}, true);
	for (uint64_t i = 0; i < 4 * STOCK_CREDITS; i++)
		expect_placement_both_ways(i * 1000);
	stock_exchange(&stock, 8 * KIB);
}

/* It has a receive for each credit and none besides, and reposts only when it is polled. */
STREAM_TEST_ON_SIM(stock, peer_that_is_not_polled_has_a_receive_for_all_that_piles_up)
{
	struct probe *weir = meet("rx_ring=256,recv_queue=12,segment_size=1",
				  (struct stock_conf){.map_size = 4}, true);
	static uint8_t region;

	await_first_grant();
	for (int i = 0; i < 4; i++) {
		CHECK_EQ(stock_write(&stock, 64), 64);
		CHECK_EQ(weir_stream_map(weir->stream, &region, 1, i), 0);
		get_all(weir);
	}
	put_all(weir, 100);
	weir_stream_shutdown(weir->stream);
	pass_time(20 * MS);
	CHECK_GE(probe_get(weir, "tx_frames"), STOCK_CREDITS / 2);
	CHECK_LE(inbox_count(&stock.end->recvs), STOCK_CREDITS);
	close_towards_stock();
}

STREAM_TEST_ON_SIM(stock, slot_may_be_seen_long_before_its_message)
{
	struct probe *weir = meet_plainly("");
	struct weir_private *private = &stock.end->param.private;

	put_all(weir, 3 * STOCK_HALF);
	WAIT((stock_poll(&stock), stock.arrived == 2 * STOCK_HALF));
	CHECK(pattern_matches((void *)(uintptr_t)load(private->data + STOCK_BUFFER, 8, true),
			      2 * STOCK_HALF, weir->salt, 0));
	stock.self.received = stock.arrived;
	stock_write_slot(&stock, stock.halves++ % 2, load(private->data + STOCK_BUFFER, 8, true),
			 STOCK_HALF);
	put_all(weir, 1);
	settle();
	stock_say(&stock, SGL(stock.granted));
	stock_exchange(&stock, 8 * KIB);
	close_towards_stock();
}

/*
 * The node's device is slow with its events, and the mock's is quick with its data. Returns
 * whether the data came before the event, which is a matter of chance.
 */
static bool
connect_and_write(struct node *node)
{
	if (node->listener == NULL)
		node_listen(node, "accept=manual");
	stock_open(&stock, (struct stock_conf){0});
	stock_connect(&stock, node);
	stock.weir = node_await_arrival(node);
	stock.weir->peer = &stock.self;
	accept_onto(stock.weir, node, NULL);
	stock_await_established(&stock);
	stock_write_all(&stock, 100);
	WAIT(stock.end->sends.added == stock.posts);
	return stock.weir->events[WEIR_EVENT_CONNECTED] == 0;
}

STREAM_TEST_ON_SIM(stock, data_may_come_before_the_first_slot_and_before_the_connection_event)
{
	struct node *node = node_open_with(SMALL, "delay=500us");
	uint32_t early = 0;

	for (int round = 0; round < 8; round++) {
		early += connect_and_write(node);
		get_all(stock.weir);
		stock_exchange(&stock, 5 * KIB);
		close_towards_stock();
	}
	CHECK_GE(early, 1);
}

STREAM_TEST_ON_SIM(stock, connector_may_write_and_be_gone_before_the_connection_event)
{
	struct node *node = node_open_with(SMALL, "delay=200ms");
	uint32_t early = 0;

	world.hurried = true;
	for (int round = 0; round < 6; round++) {
		early += connect_and_write(node);
		stock_say(&stock, DISCONNECT);
		WAIT(stock.end->sends.added == stock.posts);
		weir_sim_fail_qp(probe_qp(stock.weir), WEIR_STATUS_OK);
		EXPECT_CLOSED(stock.weir, 0);
		expect_end_of_input(stock.weir);
	}
	CHECK_GE(early, 1);
}

/* An iWARP acceptor may not send first. rsocket's connector can stay silent, though. */
STREAM_TEST_ON_SIM(stock, acceptor_without_immediates_lets_the_connector_speak_first_for_a_while)
{
	struct node *node = node_open_with(SMALL, "imm=off");

	stock_open(&stock, (struct stock_conf){.without_imm = true});
	stock_connect(&stock, node);
	stock_await_established(&stock);
	pass_time(1900 * MS);
	CHECK_EQ(inbox_count(&stock.end->recvs), 0);
	pass_time(200 * MS);
	CHECK_EQ(inbox_count(&stock.end->recvs), 1);
}

STREAM_TEST_ON_SIM(stock, its_shutdown_is_not_answered_and_ours_is_then_a_disconnect)
{
	struct probe *weir = meet_plainly(SMALL);

	await_first_grant();
	stock_write_all(&stock, 100);
	stock_say(&stock, SHUTDOWN);
	expect_end_of_input(weir);
	expect_silence();
	for (int i = 0; i < 8; i++) {
		put_all(weir, STOCK_HALF);
		WAIT((stock_read(&stock), stock.self.received == weir->sent));
	}
	weir_stream_shutdown(weir->stream);
	WAIT((stock_poll(&stock), stock.disconnected));
	expect_parting();
}

STREAM_TEST_ON_SIM(stock, after_our_shutdown_either_of_its_words_ends_the_stream_cleanly)
{
	static const uint32_t words[] = {SHUTDOWN, DISCONNECT};

	for (size_t i = 0; i < RTE_DIM(words); i++) {
		struct probe *weir = meet_plainly(SMALL);

		put_all(weir, 100);
		weir_stream_shutdown(weir->stream);
		WAIT((stock_read(&stock), stock.shut_down));
		CHECK_EQ(stock.self.received, 100);
		for (int round = 0; round < 40; round++) {
			stock_write_all(&stock, 500);
			get_all(weir);
		}
		stock_say(&stock, words[i]);
		expect_parting();
		expect_end_of_input(weir);
	}
}

STREAM_TEST_ON_SIM(stock, its_close_is_clean_even_if_the_disconnect_event_overtakes_it_all)
{
	for (int variant = 0; variant < 4; variant++) {
		struct probe *weir = meet_plainly(SMALL);

		settle();
		weir->node->frozen = variant & 1;
		probe_set_quirks(weir, WEIR_SIM_HURRY_DISCONNECT);
		for (int i = 0; i < 10; i++)
			stock_write_all(&stock, 10);
		if (variant & 2)
			stock_say(&stock, SHUTDOWN);
		stock_say(&stock, DISCONNECT);
		leave();
		weir->node->frozen = false;
		EXPECT_CLOSED(weir, 0);
		expect_end_of_input(weir);
		CHECK_EQ(put(weir, 1), -EPIPE);
	}
}

STREAM_TEST_ON_SIM(stock, its_leaving_without_a_word_is_a_reset)
{
	struct probe *weir = meet_plainly(SMALL);

	stock_write_all(&stock, 100);
	leave();
	EXPECT_CLOSED(weir, -ECONNRESET);
	CHECK(drain(weir) == -ECONNRESET && weir->received == 100);
}

STREAM_TEST_ON_SIM(stock, its_close_while_bytes_wait_for_it_is_not_clean)
{
	struct probe *weir = meet_plainly(SMALL);

	put_until_blocked(weir, RING);
	stock_say(&stock, DISCONNECT);
	WAIT(probe_is_closed(weir));
	CHECK(weir->status != 0);
	CHECK_EQ(weir->discarded, RING);
}

STREAM_TEST_ON_SIM(stock, its_close_while_the_device_still_has_bytes_for_it_is_not_clean)
{
	struct probe *weir = meet_plainly(SMALL);

	probe_set_quirks(weir, WEIR_SIM_HOLD_SENDS);
	put_all(weir, 100);
	stock_say(&stock, DISCONNECT);
	leave();
	EXPECT_CLOSED(weir, -ECONNRESET);
}

STREAM_TEST_ON_SIM(stock, abort_and_release_tell_it_since_it_would_wait_for_ever)
{
	struct probe *weir = meet_plainly(SMALL);

	put_until_blocked(weir, RING);
	weir_stream_abort(weir->stream);
	EXPECT_CLOSED(weir, -ECONNABORTED);
	WAIT((stock_poll(&stock), stock.disconnected));
	probe_release(meet_plainly(SMALL));
	WAIT((stock_poll(&stock), stock.disconnected));
}

STREAM_TEST_ON_SIM(stock, pings_use_no_receive_in_either_direction_and_its_silence_is_no_fault)
{
	struct probe *weir = meet_plainly(TINY ",keepalive_timeout=20ms");

	await_first_grant();
	for (int i = 0; i < 20; i++)
		stock_ping(&stock);
	pass_time(400 * MS);
	CHECK_GE(probe_get(weir, "tx_pings"), STOCK_CREDITS + 1);
	expect_silence();
	stock_exchange(&stock, KIB);
}
