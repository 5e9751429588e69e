/* SPDX-License-Identifier: BSD-3-Clause */

/* The wire, as a well-behaved stranger sees it: one of this release, and one of a later. */

#include "common/pattern.h"
#include "mock.h"
#include "traffic.h"

#define CHECK_BYTES(bytes, ...)                                                                    \
	CHECK_EQ(memcmp(bytes, (const uint8_t[]){__VA_ARGS__},                                     \
			sizeof((const uint8_t[]){__VA_ARGS__})),                                   \
		 0)

static void
expect_message(struct probe *probe, const void *bytes, uint32_t length)
{
	struct rte_mbuf *message;
	uint8_t flat[2 * FRAME];

	WAIT(weir_rx_burst(probe->chan, &message, 1) == 1);
	CHECK_EQ(message->pkt_len, length);
	CHECK_EQ(memcmp(rte_pktmbuf_read(message, 0, length, flat), bytes, length), 0);
	rte_pktmbuf_free(message);
}

CHAN_TEST_ON_SIM(wire, hello_says_what_this_end_takes)
{
	struct node *node = node_open("window_min=5,window_max=300,keepalive_timeout=70s");
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node, true);
	CHECK_EQ(mock.peer_hello.length, 44);
	CHECK_BYTES(mock.peer_hello.bytes, 'W', 'E', 'I', 'R', 1, 1, 3, 0, 0, 0, 0, mock.use_imm);
	CHECK_BYTES(mock.peer_hello.bytes + 12, 1, 2, 3, 4, 5, 6, 7, 8);
	CHECK_BYTES(mock.peer_hello.bytes + 20, 0, 0, 8, 0, 0, 4, 0, 0, 0, 0x01, 0x11, 0x70);
	CHECK_BYTES(mock.peer_hello.bytes + 34, 0, 5, 0x01, 0x2c, 0x02, 0, 0, 0, 0, 0);
	CHECK_EQ(probe_get(probe, "id"), 0x0102030405060708);
	cr_assert_str_eq(probe_text(probe, "greeting"), "mock");
}

CHAN_TEST_ON_SIM(wire, acceptor_says_nothing_before_the_hello)
{
	struct mock mock;

	mock_open(&mock);
	mock_connect(&mock, node_open(""));
	settle();
	CHECK_EQ(inbox_count(&mock.end->recvs), 0);
}

/* Left in host order, a grant of 1 would read as 16777216 between unlike hosts. */
CHAN_TEST_ON_SIM(wire, credit_word_is_in_network_order_both_ways)
{
	struct mock_frame frame;
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node_open(FIXED_WINDOW(5)), true);
	CHECK_EQ(probe_get(probe, "tx_credit"), MOCK_WINDOW);
	send_length(probe, 10);
	frame = mock_expect(&mock, MOCK_WHOLE);
	CHECK_EQ(frame.had_imm, mock.use_imm);
	CHECK_BYTES(frame.word, 0x00, 0xf9, 0xff, 0xfd);
	for (int i = 0; i < 3; i++)
		mock_send(&mock, MOCK_WHOLE, "abc", 3);
	WAIT(probe_get(probe, "rx_held") == 3);
	CHECK_EQ(probe_get(probe, "tx_credit"), MOCK_WINDOW);
	for (int i = 0; i < 3; i++)
		expect_message(probe, "abc", 3);
	CHECK_BYTES(mock_expect(&mock, MOCK_UPDATE).word, 0x08, 0xf9, 0x00, 0x00);
}

static void
expect_frames_from_library(struct mock *mock, struct probe *probe)
{
	struct mock_frame frame;

	set_lengths(probe, 3, 3);
	CHECK_EQ(offer(probe, 2), 2);
	frame = mock_expect(mock, MOCK_PACKED);
	CHECK_BYTES(frame.bytes, 0, 2, 0, 3, 0, 3);
	CHECK(frame.length == 12 && pattern_matches(frame.bytes + 9, 3, probe->salt + 1, 0));

	send_length(probe, KIB + 5);
	frame = mock_expect(mock, MOCK_FIRST);
	CHECK(frame.length == KIB + 4 && pattern_matches(frame.bytes, KIB, probe->salt + 2, 0));
	CHECK_BYTES(frame.bytes + KIB, 0, 0, 4, 5);
	frame = mock_expect(mock, MOCK_NEXT);
	CHECK(frame.length == 5 && pattern_matches(frame.bytes, 5, probe->salt + 2, KIB));
}

static void
expect_messages_from_mock(struct mock *mock, struct probe *probe)
{
	uint8_t whole[KIB + 5];
	uint8_t first[KIB + 4];

	mock_send(mock, MOCK_PACKED,
		  "\0\3"
		  "\0\2"
		  "\0\0"
		  "\0\1"
		  "xyz",
		  11);
	expect_message(probe, "xy", 2);
	expect_message(probe, "", 0);
	expect_message(probe, "z", 1);

	pattern_fill(whole, sizeof(whole), 9, 0);
	memcpy(first, whole, KIB);
	memcpy(first + KIB, (const uint8_t[]){0, 0, 4, 5}, 4);
	mock_send(mock, MOCK_FIRST, first, sizeof(first));
	mock_send(mock, MOCK_NEXT, whole + KIB, 5);
	expect_message(probe, whole, sizeof(whole));
}

static void
expect_clean_close(struct mock *mock, struct probe *probe)
{
	mock_send(mock, MOCK_CLOSE, NULL, 0);
	mock_expect(mock, MOCK_CLOSE);
	settle();
	CHECK(!probe_is_closed(probe));
	mock_send(mock, MOCK_UPDATE, NULL, 0);
	EXPECT_CLOSED(probe, 0);
}

static void
become_newer(struct mock *mock)
{
	static const uint8_t extensions[] = {0x7f, 0x01, 0, 5, 'n', 'o', 'v', 'e', 'l', 0, 9, 0, 0};
	struct weir_private *private = &mock->end->param.private;

	mock->hello[5] = 9;	 /* Versions up to 9. */
	mock->hello[6] = 5;	 /* A larger control reserve. */
	mock->hello[7] = 0xee;	 /* Padding, put to use. */
	mock->hello[8] = 0x80;	 /* Features, */
	mock->hello[11] |= 0x7e; /* and more of them. */
	memcpy(mock->hello + mock->hello_length, extensions, sizeof(extensions));
	mock->hello_length += sizeof(extensions);
	memset(private->data + private->length, 0xcc, WEIR_PRIVATE_MAX - private->length);
	private->length = WEIR_PRIVATE_MAX;
}

static void
expect_works(bool newer, bool mock_connects)
{
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	if (newer)
		become_newer(&mock);
	probe = mock_join(&mock, node_open("window_min=8"), mock_connects);
	CHECK(probe_get(probe, "tx_frame_size") == KIB &&
	      probe_get(probe, "tx_max_message") == 64 * KIB);
	if (newer) /* A control frame of an unknown type, with unknown flags and a body. */
		mock_send(&mock, 0xef, "future", 6);
	expect_frames_from_library(&mock, probe);
	expect_messages_from_mock(&mock, probe);
	expect_clean_close(&mock, probe);
}

CHAN_TEST_ON_SIM(wire, peer_of_this_release_works_in_both_roles)
{
	expect_works(false, true);
	expect_works(false, false);
}

CHAN_TEST_ON_SIM(wire, peer_of_a_newer_release_works_in_both_roles)
{
	expect_works(true, true);
	expect_works(true, false);
}

CHAN_TEST_ON_SIM(wire, close_that_the_peer_never_acknowledges_is_not_clean)
{
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node_open(""), true);
	mock_send(&mock, MOCK_CLOSE, NULL, 0);
	mock_expect(&mock, MOCK_CLOSE);
	mock.end->driver->disconnect(mock.end->qp);
	EXPECT_CLOSED(probe, -ECONNRESET);
}

CHAN_TEST_ON_SIM(wire, control_frames_stay_within_the_reserve_whose_last_slot_only_acknowledges)
{
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node_open(FIXED_WINDOW(2)), true);
	for (int round = 0; round < 3; round++) {
		mock_send(&mock, MOCK_WHOLE, "x", 1);
		expect_message(probe, "x", 1);
		settle();
	}
	CHECK_EQ(inbox_count(&mock.end->recvs), CONTROL_RESERVE - 1);
	for (int round = 0; round < 4; round++) {
		mock_send(&mock, MOCK_UPDATE, NULL, 0);
		settle();
	}
	CHECK_EQ(inbox_count(&mock.end->recvs), CONTROL_RESERVE);
}
