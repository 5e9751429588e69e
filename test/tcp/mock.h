/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_TCP_MOCK_H
#define TEST_TCP_MOCK_H

/*
 * A peer on a raw socket. It spells the wire out from doc/tcp.md, and shares no code
 * with the driver. Its waits step the ends, and its sockets close with the test.
 */

#include <errno.h>
#include <string.h>

#include "common/cases.h"
#include "common/end.h"
#include "common/pattern.h"

#define TCP_TEST(suite, name) TEST_CASE(suite, name, "tcp", mock_run)

#define GREETING_SIZE 20
#define HEADER_SIZE 12
#define FRAME_MAX 65536

enum { REQUEST = 1, ACCEPT, REJECT, TRY_LATER, NO_VERSION };
enum { SEND, WRITE, READ, RESPONSE, GOODBYE };
enum { IMM = 1, MORE = 2 };

struct bytes {
	size_t size;
	uint8_t data[4 * KIB];
};

struct mock_frame {
	uint8_t type;
	uint8_t flags;
	uint8_t cause;
	uint32_t length;
	uint32_t imm;
	const struct weir_mr *mr; /* The range of a WRITE or a READ is at its start. */
	uint32_t range;
};

/* Runs a test, closes the ends and the mock's sockets, and checks that no descriptor is left. */
void mock_run(void (*body)(void));
void mock_close_all(void);

void put_number(struct bytes *bytes, uint64_t value, unsigned int width);
void put_pattern(struct bytes *bytes, size_t length, uint32_t seed, size_t offset);
void put_head(struct bytes *bytes, struct mock_frame frame);
struct bytes greeting_of(uint8_t kind, uint8_t lowest, uint8_t highest, uint8_t private_length,
			 uint16_t extensions_length);
struct bytes plain_greeting(uint8_t kind);

int mock_dial(const struct uri *uri);
int mock_listen(const struct uri *uri);
void mock_close(int fd);

/* Accepts a connection, and reads its request. */
int mock_take_request(int listener);

/* Connects to the end's listener, made if need be, and has the end accept. */
int mock_join(struct end *end);

void mock_write(int fd, const void *data, size_t size);
void mock_say(int fd, const struct bytes *bytes);
void mock_read(int fd, void *data, size_t size);
void mock_expect(int fd, const struct bytes *bytes);
void mock_expect_hangup(int fd);

/* Keeps the library's log, down to level info, until mock_close_all(). */
void log_capture(void);
bool log_mentions(const char *text);

/* A greeting that is no good, and what comes of it at either end. */
struct bad_greeting {
	struct bytes bytes;
	bool hangs_up;
	int error;
	const char *reason;
	uint8_t answer; /* The kind that a listener answers with, or 0. */
};

#define IMPATIENT "greeting_timeout=100ms"

/* Returns false past the last. */
bool bad_greeting_at(unsigned int index, uint8_t kind, struct bad_greeting *bad);

/* Each plays its part in a handshake with that greeting. */
void mock_request_badly(const struct uri *uri, const struct bad_greeting *bad);
int mock_answer_badly(int listener, const struct bad_greeting *bad);

#endif /* TEST_TCP_MOCK_H */
