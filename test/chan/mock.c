/* SPDX-License-Identifier: BSD-3-Clause */

#include "mock.h"

#define SLOTS 64
#define SLOT_SIZE (4 * KIB)
#define RECVS (MOCK_WINDOW + CONTROL_RESERVE)
#define FEATURE_BYTE 11

/* clang-format off */
static const uint8_t hello[] = {
	'W', 'E', 'I', 'R',
	1, 1,			/* Versions. */
	3, 0,			/* The control reserve, and padding. */
	0, 0, 0, 0,		/* Features. */
	1, 2, 3, 4, 5, 6, 7, 8,	/* The connection ID. */
	0, 0, 0x04, 0x00,	/* Frames of 1 KiB. */
	0, 0x01, 0, 0,		/* Messages of up to 64 KiB, */
	0, 0, 0, 0,		/* no keepalive, */
	0, 64,			/* and up to 64 frames. */
	0, 8, 0, 8,		/* The window's range. */
	0, 100,			/* The longest packed message. */
	0, 0, 0, 0,		/* No alignment, and no header. */
};
/* clang-format on */

static void
post_recv(struct mock *mock, uint64_t slot)
{
	end_recv(mock->end, slot, (SLOTS + slot) * SLOT_SIZE, SLOT_SIZE);
}

void
mock_open(struct mock *mock)
{
	*mock = (struct mock){
		.end = end_open((struct end_conf){.depth = SLOTS, .beside_pollers = true}),
		.hello_length = sizeof(hello),
		.limit = (uint16_t)(0xfff8 + MOCK_WINDOW),
		.control_seen = 0xf8,
	};
	mock->end->param.private =
		(struct weir_private){10, {'W', 'E', 'I', 'R', 0, 4, 'm', 'o', 'c', 'k'}};
	memcpy(mock->hello, hello, sizeof(hello));
	mock->hello[FEATURE_BYTE] = (mock->end->dev->caps.flags & WEIR_CAP_IMM) != 0;
	for (uint64_t slot = 0; slot < RECVS; slot++)
		post_recv(mock, slot);
}

void
mock_connect(struct mock *mock, struct node *node)
{
	if (node->listener == NULL)
		node_listen(node, NULL);
	end_connect(mock->end, &node->uri);
	end_expect_event(mock->end, WEIR_DEV_ESTABLISHED);
}

struct probe *
mock_accept(struct mock *mock, struct node *node)
{
	struct weir_dev_event request;
	struct probe *probe;

	end_listen(mock->end);
	probe = probe_connect(node, &mock->end->uri, "greeting=hi");
	request = end_expect_event(mock->end, WEIR_DEV_REQUEST);
	CHECK(request.private.length == 8 && memcmp(request.private.data, "WEIR\0\2hi", 8) == 0);
	end_accept(mock->end, request.request);
	end_expect_event(mock->end, WEIR_DEV_ESTABLISHED);
	return probe;
}

static void
post(struct mock *mock, const void *bytes, uint32_t length, const uint8_t *word)
{
	struct weir_sge sge = end_sge(mock->end, mock->sends % SLOTS * SLOT_SIZE, length);
	struct weir_send_wr wr;

	WAIT(mock->sends - mock->end->sends.added < SLOTS);
	if (length != 0)
		memcpy(sge.addr, bytes, length);
	if (word != NULL && !mock->use_imm) {
		memcpy(RTE_PTR_ADD(sge.addr, length), word, 4);
		sge.length += 4;
	}
	wr = send_wr(mock->sends++, WEIR_OP_SEND, &sge);
	if (word != NULL && mock->use_imm) {
		wr.flags |= WEIR_WR_IMM;
		memcpy(&wr.imm, word, 4);
	}
	end_post(mock->end, wr);
}

void
mock_send(struct mock *mock, uint8_t type, const void *bytes, uint32_t length)
{
	const uint8_t word[] = {type, mock->control_seen, mock->limit >> 8, mock->limit & 0xff};

	post(mock, bytes, length, word);
}

void
mock_send_raw(struct mock *mock, const void *bytes, uint32_t length)
{
	post(mock, bytes, length, NULL);
}

struct mock_frame
mock_next_frame(struct mock *mock)
{
	struct weir_wc wc = inbox_take(&mock->end->recvs);
	const uint8_t *bytes = mock->end->memory + (SLOTS + wc.id) * SLOT_SIZE;
	struct mock_frame frame = {.had_imm = wc.flags & WEIR_WR_IMM};

	CHECK_EQ(wc.status, WEIR_STATUS_OK);
	frame.length = wc.length - (frame.had_imm ? 0 : 4);
	CHECK_LE(frame.length, sizeof(frame.bytes));
	memcpy(frame.bytes, bytes, frame.length);
	memcpy(frame.word, frame.had_imm ? (const void *)&wc.imm : bytes + frame.length, 4);
	frame.type = frame.word[0] & 0x0f;
	post_recv(mock, wc.id);
	if (frame.type >= MOCK_UPDATE)
		mock->control_seen++;
	else
		mock->limit++;
	return frame;
}

struct mock_frame
mock_expect(struct mock *mock, uint8_t type)
{
	struct mock_frame frame = mock_next_frame(mock);

	for (int updates = 0; frame.type == MOCK_UPDATE && type != MOCK_UPDATE; updates++) {
		CHECK(updates < RECVS);
		mock_send(mock, MOCK_UPDATE, NULL, 0);
		frame = mock_next_frame(mock);
	}
	CHECK_EQ(frame.type, type);
	return frame;
}

void
mock_send_hello(struct mock *mock)
{
	mock_send(mock, MOCK_HELLO, mock->hello, mock->hello_length);
}

void
mock_hear_hello(struct mock *mock)
{
	mock->peer_hello = mock_expect(mock, MOCK_HELLO);
	CHECK(!mock->peer_hello.had_imm);
}

struct probe *
mock_join(struct mock *mock, struct node *node, bool mock_connects)
{
	struct probe *probe;

	if (mock_connects) {
		mock_connect(mock, node);
		mock_send_hello(mock);
		mock_hear_hello(mock);
		probe = node_await_arrival(node);
	} else {
		probe = mock_accept(mock, node);
		mock_hear_hello(mock);
		mock_send_hello(mock);
	}
	mock->use_imm = mock->hello[FEATURE_BYTE] & mock->peer_hello.bytes[FEATURE_BYTE] & 1;
	probe_await_writable(probe);
	return probe;
}
