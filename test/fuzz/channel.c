/* SPDX-License-Identifier: BSD-3-Clause */
/* A channel's private data, hello and frames, from a mock peer in either role. */

#include "chan/frame.h"
#include "chan/mock.h"
#include "common/pattern.h"
#include "rig/scene.h"

#define MESSAGE_MAX (8 * KIB)
#define MESSAGES_MAX 1024
#define PACKED_MAX 24
#define EXPORT_SIZE (4 * KIB)
#define HELLO_KEEPALIVE_MS 28
#define COUNT_START 0xfff8

static struct play {
	struct mock mock;
	struct probe *probe;
	struct wire_terms terms;
	struct weir_token token;
	bool unruly; /* The peer may have broken a rule, so what arrives is unknown. */
	bool paused;
	bool closed;

	/* The peer's counts, and the library's latest word on them. */
	uint16_t data_sent;
	uint16_t limit;
	uint8_t control_sent;
	uint8_t control_seen;

	uint32_t lengths[MESSAGES_MAX]; /* Of those begun before it became unruly. */
	uint32_t begun;
	uint32_t begun_in_order;
	uint32_t received;
	uint32_t total;	 /* Of the message that is under way in fragments, */
	uint32_t offset; /* and how much has gone; or 0. */
} play;

/* The peer */

static void
peer_listen(void)
{
	struct wc_inbox *recvs = &play.mock.end->recvs;

	play.mock.end->sends.taken = play.mock.end->sends.added;
	while (inbox_count(recvs) != 0) {
		struct mock_frame frame;

		if (recvs->wcs[recvs->taken % END_INBOX].status != WEIR_STATUS_OK) {
			recvs->taken++;
			continue;
		}
		frame = mock_next_frame(&play.mock);
		if (frame.type == MOCK_HELLO)
			play.mock.peer_hello = frame;
		play.control_seen = frame.word[1];
		play.limit = wire_get16(frame.word + 2);
	}
}

static bool
is_orderly(void)
{
	return !play.unruly && !tape.spoiled;
}

/* An orderly peer waits for credit, and mostly so does the other kind. */
static bool
peer_may_send(uint8_t type)
{
	bool may = type >= MOCK_UPDATE
			   ? (uint8_t)(play.control_sent - play.control_seen) < CONTROL_RESERVE - 1
			   : play.data_sent != play.limit && !play.closed;

	if (may || !tape_rarely())
		return may;
	play.unruly = true;
	return true;
}

/* A frame's structure is at its two ends. */
static void
peer_send(uint8_t type, uint8_t *bytes, uint32_t length)
{
	uint32_t edge = RTE_MIN(length, 8u);
	struct {
		uint8_t type;
		uint8_t control_seen;
		uint16_t limit;
		uint16_t length;
	} frame = {type | tape_flag() << 4, play.mock.control_seen, play.mock.limit, length};

	if (!tape_spoil(&frame, sizeof(frame)))
		tape_spoil(tape_flag() ? bytes : bytes + length - edge, edge);
	play.mock.control_seen = frame.control_seen;
	play.mock.limit = frame.limit;
	mock_send(&play.mock, frame.type, bytes, frame.length % (FRAME + 64));
	play.data_sent += type < MOCK_UPDATE;
	play.control_sent += type >= MOCK_UPDATE;
	if (is_orderly())
		play.begun_in_order = play.begun - (play.offset != 0);
}

static uint32_t
message_begin(uint32_t length)
{
	play.lengths[play.begun % MESSAGES_MAX] = length;
	return play.begun++;
}

static void
send_fragment(uint8_t *bytes)
{
	uint32_t length = RTE_MIN(play.total - play.offset, play.terms.fragment);
	uint8_t type = MOCK_NEXT;

	if (play.offset == 0) {
		play.total = tape_length(play.terms.max_message);
		length = RTE_MIN(play.total, play.terms.first);
		type = length == play.total ? MOCK_WHOLE : MOCK_FIRST;
		message_begin(play.total);
	}
	pattern_fill(bytes, length, play.begun - 1, play.offset);
	play.offset = play.offset + length == play.total ? 0 : play.offset + length;
	wire_put32(bytes + length, play.total);
	peer_send(type, bytes, length + (type == MOCK_FIRST ? sizeof(uint32_t) : 0));
}

static void
send_packed(uint8_t *bytes)
{
	uint32_t count = 1 + tape_below(PACKED_MAX);
	uint32_t end = wire_pack_table_size(count);

	wire_put16(bytes, count);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t length =
			tape_length(RTE_MIN(play.terms.pack_below - 1, play.terms.fragment - end));

		wire_put16(bytes + wire_pack_table_size(i), length);
		pattern_fill(bytes + end, length, message_begin(length), 0);
		end += length;
	}
	peer_send(MOCK_PACKED, bytes, end);
}

static void
send_notice(uint8_t *bytes)
{
	wire_put32(bytes + 8, tape_length(WEIR_TRANSFER_MAX));
	bytes[12] = tape_flag() ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE;
	message_begin(WIRE_NOTICE_SIZE);
	peer_send(MOCK_NOTICE, bytes, WIRE_NOTICE_SIZE);
}

/* It uses up a receive, and its completion has a length but brings no bytes. */
static void
send_write_with_word(void)
{
	struct weir_sge sge = end_sge(play.mock.end, 0, tape_length(EXPORT_SIZE));
	struct weir_send_wr wr = send_wr(play.mock.sends, WEIR_OP_WRITE, &sge);

	wr.flags |= WEIR_WR_IMM;
	wr.imm = rte_cpu_to_be_32(tape_below(16) << 24 | play.mock.control_seen << 16 |
				  play.mock.limit);
	wr.rkey = wire_get32(play.token.bytes + 4);
	wr.remote_addr = wire_get64(play.token.bytes + 8);
	play.mock.sends += play.mock.end->qp->post_send(play.mock.end->qp, &wr, 1);
}

static void
send_anything(uint8_t *bytes)
{
	play.unruly = true;
	switch (tape_below(4)) {
	case 0:
		mock_send_raw(&play.mock, bytes, tape_length(FRAME + 64));
		break;
	case 1:
		send_write_with_word();
		break;
	case 2:
		peer_send(WIRE_EMPTY, bytes, 0);
		break;
	default:
		tape_fill(bytes, 8);
		peer_send(tape_below(16), bytes, tape_length(play.terms.fragment));
	}
}

static void
peer_act(void)
{
	uint8_t bytes[2 * FRAME] = {0};
	uint32_t choice = tape_below(8);

	if (tape_rarely()) {
		send_anything(bytes);
	} else if (choice == 7 && peer_may_send(MOCK_UPDATE)) {
		bool closes = play.offset == 0 && !play.closed && tape_below(4) == 1;

		play.closed |= closes;
		peer_send(closes ? MOCK_CLOSE : MOCK_UPDATE, bytes, 0);
	} else if (peer_may_send(MOCK_WHOLE)) {
		if (play.offset == 0 && choice == 6)
			send_notice(bytes);
		else if (play.offset == 0 && choice >= 4 && play.terms.pack_below > 0)
			send_packed(bytes);
		else
			send_fragment(bytes);
	}
}

/* The application */

static void
check_message(const struct rte_mbuf *message)
{
	uint8_t gathered[MESSAGE_MAX];
	struct weir_notice notice;
	uint32_t number = play.received++;

	CHECK(frame_chain_is_sound(message));
	CHECK_LE(message->pkt_len, MESSAGE_MAX);
	for (const struct rte_mbuf *segment = message; segment != NULL; segment = segment->next)
		CHECK_LE(segment->data_off + segment->data_len, segment->buf_len);
	if (weir_notice_get(message, &notice)) {
		CHECK_LE(notice.length, WEIR_TRANSFER_MAX);
		CHECK_AMONG(notice.right, WEIR_RIGHT_READ, WEIR_RIGHT_WRITE);
	} else if (number < play.begun_in_order && play.begun - number <= MESSAGES_MAX) {
		CHECK_EQ(message->pkt_len, play.lengths[number % MESSAGES_MAX]);
		CHECK(pattern_matches(rte_pktmbuf_read(message, 0, message->pkt_len, gathered),
				      message->pkt_len, number, 0));
	}
}

static void
application_read(void)
{
	struct rte_mbuf *messages[4];
	uint16_t count;

	do {
		count = weir_rx_burst(play.probe->chan, messages, RTE_DIM(messages));
		for (uint16_t i = 0; i < count; i++)
			check_message(messages[i]);
		rte_pktmbuf_free_bulk(messages, count);
	} while (count > 0);
}

static void
application_write(void)
{
	struct rte_mbuf *messages[3];
	uint16_t count = 0;

	while (count < RTE_DIM(messages) &&
	       (messages[count] = weir_alloc(play.probe->node->poller, tape_length(4 * KIB))) !=
		       NULL)
		count++;
	for (uint16_t i = weir_tx_burst(play.probe->chan, messages, count); i < count; i++)
		rte_pktmbuf_free(messages[i]);
}

static void
application_act(void)
{
	uint32_t choice = tape_below(32);

	if (choice >= 28)
		application_write();
	else if (choice >= 26)
		play.paused = !play.paused;
	else if (choice == 25)
		weir_sim_advance(tape_length(100) * MS);
	else if (choice == 24 && tape_flag())
		weir_chan_close(play.probe->chan);
	if (!play.paused)
		application_read();
}

/* The handshake */

static void
send_hello(void)
{
	struct mock *mock = &play.mock;
	uint32_t extension = tape_below(32);

	if (extension < 8) {
		wire_put16(mock->hello + mock->hello_length + 2, extension);
		mock->hello_length += 4 + extension;
	}
	wire_put32(mock->hello + HELLO_KEEPALIVE_MS, tape_flag() ? 100 : 0);
	for (int i = 0; i < 2; i++)
		tape_spoil(mock->hello, mock->hello_length);
	if (tape_spoil(&mock->hello_length, 1))
		mock->hello_length %= MOCK_HELLO_MAX;
	mock_send_hello(mock);
	play.control_sent++;
}

/* Returns whether the device has connected the two. */
static bool
meet(struct node *node)
{
	struct end *end = play.mock.end;
	struct weir_dev_event event;

	private_spoil(&end->param.private);
	if (tape_flag()) {
		node_listen(node, NULL);
		end_connect(end, &node->uri);
		return end_await_outcome(end, &event);
	}
	play.probe = end_await_connector(end, node, &event);
	if (!tape_rarely()) {
		end_accept(end, event.request);
		return end_await_outcome(end, &event);
	}
	end->param.private.data[4] = tape_below(8);
	tape_fill(end->param.private.data + 6, 4);
	end->driver->reject(event.request, &end->param.private);
	world.hurried = true;
	WAIT(probe_is_closed(play.probe));
	CHECK(play.probe->status < 0 && play.probe->events[WEIR_EVENT_CONNECTED] == 0);
	return false;
}

/* Returns whether the channel has opened. */
static bool
greet(struct node *node)
{
	struct mock *mock = &play.mock;
	struct wire_hello peer;
	struct wire_hello library;

	fuzz_steps();
	send_hello();
	for (int i = 0; i < 3; i++)
		fuzz_steps();
	peer_listen();
	play.probe = play.probe ?: node->arrival;
	if (play.probe == NULL || play.probe->events[WEIR_EVENT_CONNECTED] == 0) {
		CHECK(tape.spoiled);
		return false;
	}
	CHECK(is_plain(probe_text(play.probe, "greeting")));
	CHECK(wire_hello_decode(&peer, mock->hello, mock->hello_length));
	if (!wire_hello_decode(&library, mock->peer_hello.bytes, mock->peer_hello.length))
		return false;
	mock->use_imm = peer.features & library.features & WIRE_FEATURE_IMM;
	play.terms = wire_terms_of(&peer, &library);
	return true;
}

static void
converse(struct node *node)
{
	struct weir_region *region = NULL;

	if (tape_below(8) == 1) {
		region = weir_region_alloc(node->poller, EXPORT_SIZE, 0);
		weir_chan_export(play.probe->chan, region, 0, EXPORT_SIZE, WEIR_RIGHT_WRITE,
				 &play.token);
	}
	while (tape.left > 0 && !probe_is_closed(play.probe)) {
		peer_act();
		if (tape_below(4) != 1)
			fuzz_steps();
		application_act();
		peer_listen();
	}
	fuzz_steps();
	application_read();
	if (is_orderly() && play.probe->status == -EPROTO)
		FAIL("an orderly peer is accused: %s", probe_reason(play.probe));
	CHECK(weir_region_free(region) == 0);
}

static void
body(void)
{
	static const char *const options[] = {
		SMALL_POOLS,
		SMALL_POOLS "window_min=8,unpack_buffers=2",
		SMALL_POOLS "rx_align=256",
		SMALL_POOLS "rx_align=512,rx_header=40",
		SMALL_POOLS "frame_size=512,pack_max=0",
		SMALL_POOLS "keepalive_timeout=100ms,window_idle=10ms",
	};
	struct node *node = node_open(TAPE_PICK(options));

	play = (struct play){.data_sent = COUNT_START, .control_sent = (uint8_t)COUNT_START};
	mock_open(&play.mock);
	if (meet(node) && greet(node))
		converse(node);
	if (play.probe != NULL)
		probe_check_end(play.probe);
}

void
fuzz_one(void)
{
	scene_run(body, (struct world){.kind = WEIR_KIND_CHAN, .split = tape_below(4) == 1});
}
