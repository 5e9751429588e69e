/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_STOCK_H
#define TEST_STOCK_H

/*
 * A peer on the raw driver interface that behaves as rdma-core's rsocket does, habits
 * included: it keeps no receives for control, and charges for its mappings but never
 * counts the other end's. It shares no code or constant with the library, so that a
 * change to the wire fails a test, and it checks that the library keeps to its limits.
 *
 * It runs on sim alone: elsewhere the library's control thread takes all events.
 */

#include "flow.h"

#define STOCK_PRIVATE_SIZE 40
#define STOCK_SLOT_SIZE 16
#define STOCK_ENTRY_SIZE 24
#define STOCK_HALF (2 * KIB) /* Of its ring. */
#define STOCK_CREDITS 32
#define STOCK_REGION (512 * KIB) /* Where in its memory a test may have it map. */

/* Offsets in the private data. */
enum {
	STOCK_VERSION = 0,
	STOCK_FLAGS = 1,
	STOCK_FIRST_LIMIT = 2,
	STOCK_MAP_SIZE = 7,
	STOCK_TABLE = 8,
	STOCK_TABLE_KEY = 16,
	STOCK_TABLE_SLOTS = 20,
	STOCK_BUFFER = 24,
	STOCK_BUFFER_KEY = 32,
	STOCK_BUFFER_LENGTH = 36,
};

#define WORD(opcode, argument) ((uint32_t)(opcode) << 29 | (argument))
#define DATA(length) WORD(0, length)
#define SGL(limit) WORD(4, limit)
#define IOMAP(index) WORD(6, index)
#define CTRL(what) WORD(7, what)
#define DISCONNECT CTRL(0)
#define SHUTDOWN CTRL(2)

/* Zeroes give rsocket's own ways. */
struct stock_conf {
	bool foreign; /* Its byte order is not this host's. */
	bool sets_bit_16;
	bool counts_iomaps;
	bool without_imm; /* Whatever the target has. */
	uint32_t slots;
	uint8_t map_size;
};

struct stock {
	struct stock_conf conf;
	struct end *end;
	struct probe *weir; /* The library's end. */
	struct probe self;  /* The salt and the byte counts, as that end's "peer". */
	uint8_t theirs[WEIR_PRIVATE_MAX];
	bool big_endian;
	bool has_imm;
	uint32_t posts;

	uint16_t count; /* Of messages that cost credit. */
	uint16_t limit;
	uint32_t slot;

	uint32_t arrived;  /* Bytes. */
	uint32_t messages; /* DATA that has arrived. */
	uint32_t granted;  /* The limit that was last sent, before it wraps. */
	uint32_t halves;   /* Published, the first included. */
	uint32_t iomaps;
	uint32_t words; /* Of any kind. */
	uint32_t last_word;
	uint8_t last_bytes[4]; /* The same, as on the wire. */
	bool shut_down;
	bool disconnected;
};

uint64_t load(const void *at, size_t size, bool big_endian);
void store(void *at, size_t size, uint64_t value, bool big_endian);

/* With private data in end->param, which a test may change before it is sent. */
void stock_open(struct stock *stock, struct stock_conf conf);

/* These two leave the mock's events to the caller. */
void stock_connect(struct stock *stock, struct node *node);
void stock_accept(struct stock *stock, struct node *node);

void stock_await_established(struct stock *stock);
/* Takes in the library's private data, as those do. */
void stock_hear(struct stock *stock, const struct weir_private *private);

/* The whole handshake, and the first SGL. Returns the library's end. */
struct probe *stock_join(struct stock *stock, struct node *node, bool connects);

/* A field of the library's private data. */
uint64_t stock_heard(const struct stock *stock, size_t offset, size_t size);

/* Takes completions, and reposts receives. */
void stock_poll(struct stock *stock);

/* Polls, reads all that has arrived, and grants as rsocket would. */
void stock_read(struct stock *stock);

/* Sends one DATA of up to that length, if both limits allow. Returns its length, or 0. */
uint32_t stock_write(struct stock *stock, uint32_t length);
void stock_write_all(struct stock *stock, uint32_t length);

/* Seeded traffic, that much each way. */
void stock_exchange(struct stock *stock, uint32_t length);

/* Waits for credit, and offers memory at "addr". */
void stock_map(struct stock *stock, uint32_t index, uint64_t offset, uint64_t addr,
	       uint32_t length);

/* Writes through the first entry that covers the offset. */
void stock_place(struct stock *stock, const void *bytes, uint32_t length, uint64_t offset);

/* These keep to no limit. */
void stock_say(struct stock *stock, uint32_t word);
void stock_ping(struct stock *stock);
void stock_send_bytes(struct stock *stock, uint32_t length);
void stock_write_slot(struct stock *stock, uint32_t index, uint64_t addr, uint32_t length);

#endif /* TEST_STOCK_H */
