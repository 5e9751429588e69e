/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A channel's private data, hello, frames and token. test/chan/wire.c has the bytes of the
 * credit word's counts and of packed and long messages, and test/transfer/order.c a notice's.
 */

#include <errno.h>
#include <string.h>

#include "chan/mock.h"
#include "chan/token.h"
#include "chan/traffic.h"
#include "chan/wire.h"
#include "recording.h"

#define CHANNEL_TEST(name) TEST_CASE(channel, name, "sim", world_run_whole)

CHANNEL_TEST(private_data_has_a_code_and_a_text)
{
	static const enum wire_code codes[] = {
		WIRE_CODE_NONE,	    WIRE_CODE_REJECTED,	  WIRE_CODE_NO_ROOM,  WIRE_CODE_NO_LISTENER,
		WIRE_CODE_MISMATCH, WIRE_CODE_COULD_RDMA, WIRE_CODE_USE_RDMA,
	};
	char text[WIRE_TEXT_MAX + 1];
	enum wire_code code;

	for (unsigned int i = 0; i < RTE_DIM(codes); i++) {
		struct weir_private padded = private_of(RECORDED("'WEIR' %02x 04 '7471' ee*46", i));

		expect_private(wire_private_encode(codes[i], "7471"),
			       RECORDED("'WEIR' %02x 04 '7471'", i));
		CHECK(wire_private_decode(&padded, &code, text, sizeof(text)));
		CHECK(code == codes[i] && strcmp(text, "7471") == 0);
	}
}

CHANNEL_TEST(refusals_are_understood_and_an_unknown_one_is_a_rejection)
{
	static const struct {
		uint8_t code;
		int status;
	} refusals[] = {{1, -EPERM},
			{2, -ENOBUFS},
			{3, -ECONNREFUSED},
			{4, -EPROTONOSUPPORT},
			{200, -EPERM}};
	struct end *end = end_open((struct end_conf){.beside_pollers = true});
	struct node *node = node_open("");

	end_listen(end);
	for (size_t i = 0; i < RTE_DIM(refusals); i++) {
		struct probe *probe = probe_connect(node, &end->uri, "greeting=hi");
		struct weir_dev_event request = end_expect_event(end, WEIR_DEV_REQUEST);
		struct weir_private refusal =
			private_of(RECORDED("'WEIR' %02x 07 'because'", refusals[i].code));

		expect_private(request.private, RECORDED("'WEIR' 00 02 'hi'"));
		end->driver->reject(request.request, &refusal);
		EXPECT_CLOSED(probe, refusals[i].status);
		CHECK_MENTIONS(probe_reason(probe), ": because");
	}
}

CHANNEL_TEST(hello_has_each_field_in_its_place)
{
	static const struct wire_hello hello = {
		.version_min = 1,
		.version_max = 2,
		.control_reserve = 3,
		.features = 0x04050607,
		.id = 0x08090a0b0c0d0e0f,
		.frame_size = 0x10111213,
		.max_message = 0x14151617,
		.keepalive_ms = 0x18191a1b,
		.max_frames = 0x1c1d,
		.window_min = 0x1e1f,
		.window_max = 0x2021,
		.pack_max = 0x2223,
		.align = 0x2425,
		.header = 0x2627,
	};
	struct recording recorded =
		RECORDED("'WEIR' 01 02 03 00 04050607 08090a0b0c0d0e0f 10111213 "
			 "14151617 18191a1b 1c1d 1e1f 2021 2223 2425 2627");
	uint8_t bytes[WIRE_HELLO_SIZE];
	struct wire_hello decoded;

	wire_hello_encode(&hello, bytes);
	expect_bytes(bytes, sizeof(bytes), recorded);
	CHECK(wire_hello_decode(&decoded, recorded.bytes, recorded.size));
	wire_hello_encode(&decoded, bytes);
	expect_bytes(bytes, sizeof(bytes), recorded);
}

/* The credit word, and then the payload. */
static void
expect_frame(struct mock_frame frame, struct recording expected)
{
	uint8_t bytes[sizeof(frame.word) + sizeof(frame.bytes)];

	memcpy(bytes, frame.word, sizeof(frame.word));
	memcpy(bytes + sizeof(frame.word), frame.bytes, frame.length);
	expect_bytes(bytes, sizeof(frame.word) + frame.length, expected);
}

CHANNEL_TEST(hello_and_close_as_frames)
{
	struct node *node = node_open("window_min=4,window_max=9,pack_max=16,keepalive_timeout=70s,"
				      "rx_align=512,rx_header=24");
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node, false);
	expect_frame(mock.peer_hello,
		     RECORDED("09 f8 fffc 'WEIR' 01 01 03 00 000000%02x ..*8 00000800 00040000 "
			      "00011170 .. .. 0004 0009 0010 0200 0018",
			      mock.use_imm));
	mock_send(&mock, 0x0a, NULL, 0);
	expect_frame(mock_expect(&mock, MOCK_CLOSE), RECORDED("0a fa fffc"));
	mock_send(&mock, 0x08, NULL, 0);
	EXPECT_CLOSED(probe, 0);
}

CHANNEL_TEST(last_two_credits_ask_for_a_larger_window)
{
	struct probe *probe;
	struct mock mock;

	mock_open(&mock);
	probe = mock_join(&mock, node_open("pack_max=0,window_min=4,window_max=8"), true);
	for (int i = 0; i < MOCK_WINDOW; i++)
		send_length(probe, 0);
	for (int credit = MOCK_WINDOW; credit > 0; credit--)
		expect_frame(mock_expect(&mock, MOCK_WHOLE),
			     RECORDED("%s f9 fffc", credit > 2 ? "00" : "10"));

	mock_send(&mock, 0x10, NULL, 0);
	WAIT(probe_get(probe, "rx_window") == 8);
	mock_send(&mock, 0x04, NULL, 0);
	WAIT(probe_get(probe, "rx_window") == 7);
}

CHANNEL_TEST(idle_sender_spends_spare_credit_on_empty_frames)
{
	struct mock mock;

	mock_open(&mock);
	mock.hello[35] = MOCK_WINDOW - 1; /* Its window_min. */
	mock_join(&mock, node_open("window_min=4,window_idle=10ms"), true);
	pass_time(50 * MS);
	expect_frame(mock_expect(&mock, 0x04), RECORDED("04 f9 fffc"));
}

CHANNEL_TEST(token)
{
	static const unsigned int rights[] = {0, WEIR_RIGHT_READ, WEIR_RIGHT_WRITE,
					      WEIR_RIGHT_READ | WEIR_RIGHT_WRITE};
	struct token fields = {
		.key = 0x01020304, .addr = 0x1112131415161718, .length = 0x2122232425262728};

	for (unsigned int i = 1; i < RTE_DIM(rights); i++) {
		struct recording later = RECORDED(
			"01 f%x eeee 01020304 1112131415161718 2122232425262728 ee*8", 0xc + i);
		struct weir_token token;
		struct token decoded;

		fields.rights = rights[i];
		token = token_encode(&fields);
		expect_bytes(
			&token, sizeof(token),
			RECORDED("01 %02x 0000 01020304 1112131415161718 2122232425262728 @32", i));
		memcpy(&token, later.bytes, sizeof(token));
		CHECK_EQ(token_decode(&token, &decoded), 0);
		CHECK(decoded.key == fields.key && decoded.addr == fields.addr &&
		      decoded.length == fields.length && decoded.rights == fields.rights);
	}
}
