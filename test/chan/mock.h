/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_MOCK_H
#define TEST_MOCK_H

/*
 * A peer on the raw driver interface. It shares no code or constant with the
 * library's side of the wire, so that a change to the wire fails a test.
 *
 * It runs on sim alone: elsewhere the library's control thread takes all events.
 */

#include "world.h"

#define MOCK_WINDOW 8
#define MOCK_HELLO_MAX 128

/* The high byte of a credit word. */
enum {
	MOCK_WHOLE = 0x00,
	MOCK_PACKED = 0x01,
	MOCK_FIRST = 0x02,
	MOCK_NEXT = 0x03,
	MOCK_NOTICE = 0x05,
	MOCK_UPDATE = 0x08,
	MOCK_HELLO = 0x09,
	MOCK_CLOSE = 0x0a,
};

struct mock_frame {
	uint8_t word[4]; /* As on the wire. */
	uint8_t type;
	bool had_imm;
	uint32_t length;
	uint8_t bytes[FRAME + 8];
};

struct mock {
	struct end *end;
	uint8_t hello[MOCK_HELLO_MAX];
	uint32_t hello_length;
	bool use_imm;
	uint16_t limit;
	uint8_t control_seen;
	uint32_t sends;
	struct mock_frame peer_hello;
};

/* With the hello of this release, which a test may change before it is sent. */
void mock_open(struct mock *mock);

/* These two stop short of the hellos. */
void mock_connect(struct mock *mock, struct node *node);
struct probe *mock_accept(struct mock *mock, struct node *node);

void mock_send_hello(struct mock *mock);
void mock_hear_hello(struct mock *mock);

/* The whole handshake, with the mock in either role. Returns the library's end. */
struct probe *mock_join(struct mock *mock, struct node *node, bool mock_connects);

/* Sends a frame with the mock's counts, whether or not it has credit. */
void mock_send(struct mock *mock, uint8_t type, const void *bytes, uint32_t length);
void mock_send_raw(struct mock *mock, const void *bytes, uint32_t length);

/* Waits for a frame, and posts its receive again. */
struct mock_frame mock_next_frame(struct mock *mock);
/* Waits for a frame of that type, and passes over updates on the way. */
struct mock_frame mock_expect(struct mock *mock, uint8_t type);

#endif /* TEST_MOCK_H */
