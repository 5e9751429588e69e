/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp driver's greetings, MPA requests and frames, from a raw socket in either role. */

#include <errno.h>
#include <sys/socket.h>

#include "base/bytes.h"
#include "rig/victim.h"
#include "tcp/mock.h"

#define MPA_HEADER_SIZE 20
#define MPA_ENHANCED 0x10
#define MPA_REJECT 0x20
#define SKIPPABLE 128

static int peer;
static uint8_t filling[FRAME_MAX];

/* The request or response that is under way in pieces. */
static struct pieces {
	uint8_t type;
	uint32_t left;
	struct soft_range range;
} pieces;

/* The victim may have hung up, or stopped reading. */
static void
say(const void *bytes, size_t size)
{
	size_t first = tape_below(4) == 1 ? tape_length(size) : 0;

	if (first > 0) {
		send(peer, bytes, first, MSG_DONTWAIT | MSG_NOSIGNAL);
		victim_step();
	}
	send(peer, RTE_PTR_ADD(bytes, first), size - first, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void
peer_listen(void)
{
	static uint8_t bytes[2 * FRAME_MAX];
	ssize_t size;

	while ((size = recv(peer, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
		CHECK(!holds_secret(bytes, size));
}

/* Greetings */

static void
request_by_mpa(void)
{
	struct bytes request = {MPA_HEADER_SIZE, "MPA ID Req Frame"};
	const struct weir_private *refusal = &victim.end->listener->iwarp_refusal;
	uint8_t reply[MPA_HEADER_SIZE];

	tape_fill(request.data + 16, 4);
	put_pattern(&request, tape_length(512), 1, 0);
	if (tape_spoil(request.data, MPA_HEADER_SIZE)) {
		say(request.data, tape_length(request.size));
		return;
	}
	mock_say(peer, &request);
	mock_read(peer, reply, sizeof(reply));
	CHECK(memcmp(reply, "MPA ID Rep Frame", 16) == 0 && (reply[16] & MPA_REJECT));
	CHECK_EQ(wire_get16(reply + 18), refusal->length + (reply[16] & MPA_ENHANCED ? 4 : 0));
}

static void
greet(uint8_t kind)
{
	uint8_t private_length = tape_length(WEIR_PRIVATE_MAX) + tape_rarely();
	uint16_t extensions = tape_flag() ? 4 + tape_length(1020) : 0;
	struct bytes greeting = greeting_of(kind, 1, 1 + tape_below(2), private_length, extensions);

	tape.spoiled |= private_length > WEIR_PRIVATE_MAX;
	put_pattern(&greeting, private_length, 1, 0);
	if (extensions > 0) {
		put_number(&greeting, extensions - 4, 4);
		tape_spoil(greeting.data + greeting.size - 4, 4);
		put_pattern(&greeting, extensions - 4, 2, 0);
	}
	tape_spoil(greeting.data, GREETING_SIZE);
	if (tape_spoil(&greeting.size, 1))
		greeting.size %= sizeof(greeting.data);
	say(greeting.data, greeting.size);
	if (tape.spoiled || victim.rejects)
		return;
	STEP_PATIENTLY(victim_step(), victim.established || victim.ended);
	CHECK_EQ(victim.established, kind <= ACCEPT);
	CHECK(!victim.established || (victim.heard.length == private_length &&
				      pattern_matches(victim.heard.data, private_length, 1, 0)));
}

static void
meet(const struct uri *uri)
{
	if (tape_flag()) {
		int listener = mock_listen(uri);

		end_connect(victim.end, uri);
		peer = mock_take_request(listener);
		greet(tape_rarely() ? REJECT + tape_below(3) : ACCEPT);
		return;
	}
	victim.end->uri = *uri;
	victim.rejects = tape_rarely();
	end_listen(victim.end);
	victim.end->listener->iwarp_refusal.length = 1 + tape_below(WEIR_PRIVATE_MAX);
	peer = mock_dial(uri);
	if (tape_rarely())
		request_by_mpa();
	else
		greet(REQUEST);
}

/* Frames */

static struct pieces
draw_pieces(void)
{
	static const uint8_t types[] = {SEND, WRITE, READ, RESPONSE, RESPONSE, SKIPPABLE};
	uint8_t type = tape_rarely() && tape_flag() ? GOODBYE : TAPE_PICK(types);
	const struct victim_buffer *buffer =
		victim_oldest(type == RESPONSE ? WEIR_OP_READ : WEIR_OP_RECV);
	uint32_t length = tape_length(VICTIM_REGION);

	if (type == SEND && buffer != NULL)
		length = tape_length(buffer->length);
	else if (type == RESPONSE && buffer != NULL)
		length = buffer->length;
	else if ((type == SEND || type == RESPONSE) && !tape_rarely())
		type = WRITE;
	return (struct pieces){type, type == READ ? 0 : length, victim_draw_range(length)};
}

static void
send_frame(void)
{
	struct bytes head = {0};
	struct weir_mr range;
	uint32_t length;

	if (pieces.left == 0 || tape_rarely())
		pieces = draw_pieces();
	length = RTE_MIN(pieces.left, (uint32_t)FRAME_MAX);
	length = tape_below(4) == 1 ? tape_length(length) : length;
	pieces.left -= length;
	range = (struct weir_mr){.addr = (void *)(uintptr_t)pieces.range.addr,
				 .rkey = pieces.range.rkey};
	put_head(&head,
		 (struct mock_frame){
			 .type = pieces.type,
			 .flags = (pieces.left > 0 ? MORE : 0) | (tape_below(8) == 1 ? IMM : 0),
			 .cause = pieces.type == GOODBYE ? tape_below(8) : 0,
			 .length = length,
			 .mr = &range,
			 .range = pieces.range.length,
		 });
	tape_spoil(head.data, head.size);
	for (uint32_t times = tape_rarely() ? 20 : 1; times > 0; times--) {
		say(head.data, head.size);
		say(filling, length);
	}
}

void
fuzz_one(void)
{
	/* A reset leaves no port in TIME_WAIT. */
	const struct linger reset = {.l_onoff = 1};
	static struct uri uri;

	fuzz_enter("tcp");
	if (uri.text[0] == '\0') {
		uri = target_fresh_uri();
		memset(filling, PEER_BYTE, sizeof(filling));
	}
	pieces.left = 0;
	victim_open((struct end_conf){
		.options = "greeting_timeout=3600s,answer_timeout=3600s,close_timeout=3600s"});
	victim_export_regions();
	victim_post_recv();
	meet(&uri);
	CHECK(setsockopt(peer, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) == 0);
	for (int i = 0; i < 3; i++)
		victim_step();
	while (tape.left > 0 && victim.established && !victim.ended) {
		victim_act();
		send_frame();
		if (tape_below(4) == 1)
			continue;
		victim_step();
		peer_listen();
	}
	if (tape_flag()) {
		mock_close_all();
		victim_step();
	}
	victim_close();
	mock_close_all();
	ends_close();
}
