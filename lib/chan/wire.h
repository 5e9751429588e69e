/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_WIRE_H
#define WEIR_WIRE_H

/* What channels put on the wire. doc/protocol.md describes it. All of it is big-endian. */

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>

#include "conf/options.h"
#include "conn/private.h"
#include "credit/credit.h"
#include "dev/dev.h"

#define WIRE_VERSION 1
#define WIRE_FEATURE_IMM (1u << 0)

/*
 * Every frame has a credit word: as its immediate, or else as its last four
 * bytes, where it leaves the payload aligned.
 *
 *   31..28 flags   27..24 type   23..16 control_seen   15..0 limit
 */
#define WIRE_WORD_SIZE 4
#define WIRE_TYPE_SHIFT 24
#define WIRE_WANTS_MORE (1u << 28) /* The sender is at the end of its credit. */

/* The frames that spend this many last credits ask for a larger window. */
#define WIRE_WANTS_MORE_CREDITS 2

#define WIRE_NOTICE_SIZE 16

enum wire_type {
	WIRE_WHOLE,  /* One message. */
	WIRE_PACKED, /* A 16-bit count, that many 16-bit lengths, then the messages. */
	WIRE_FIRST,  /* A first fragment, then the message's 32-bit length. */
	WIRE_NEXT,   /* A later fragment. All but the last are full. */
	WIRE_EMPTY,  /* Spends a credit that is not to be replaced. */
	WIRE_NOTICE, /* Of a one-sided transfer. */

	/* Control frames. One of an unknown type counts as an update. */
	WIRE_CONTROL = 8,
	WIRE_UPDATE = WIRE_CONTROL, /* A grant, a ping or an acknowledgement. */
	WIRE_HELLO,
	WIRE_CLOSE,
};

/* Without the type, which wire_word_typed() adds. */
static inline uint32_t
wire_word(union credit_news news)
{
	return (uint32_t)news.control_seen << 16 | news.limit;
}

static inline uint32_t
wire_word_typed(uint32_t word, enum wire_type type)
{
	return word | (uint32_t)type << WIRE_TYPE_SHIFT;
}

/* The flag for a data frame that spends one of this many credits. */
static inline uint32_t
wire_word_demand(uint16_t credit)
{
	return credit <= WIRE_WANTS_MORE_CREDITS ? WIRE_WANTS_MORE : 0;
}

static inline enum wire_type
wire_word_type(uint32_t word)
{
	return word >> WIRE_TYPE_SHIFT & 0xf;
}

static inline uint16_t
wire_word_limit(uint32_t word)
{
	return word;
}

static inline uint8_t
wire_word_control_seen(uint32_t word)
{
	return word >> 16;
}

/* The bytes before the first message of a packed frame. */
static inline uint32_t
wire_pack_table_size(uint32_t count)
{
	return (1 + count) * sizeof(rte_be16_t);
}

/* Each end's first frame: what it takes as a receiver. */
struct wire_hello {
	uint8_t version_min;
	uint8_t version_max;
	uint8_t control_reserve;
	uint32_t features;
	uint64_t id;
	uint32_t frame_size;
	uint32_t max_message;
	uint32_t keepalive_ms; /* 0 is off. */
	uint16_t max_frames;   /* In one message. */
	uint16_t window_min;
	uint16_t window_max;
	uint16_t pack_max;
	uint16_t align;
	uint16_t header;
};

#define WIRE_HELLO_SIZE 44

void wire_hello_encode(const struct wire_hello *hello, uint8_t bytes[WIRE_HELLO_SIZE]);

/* Returns false if it is malformed. Extensions are checked for shape, and skipped. */
bool wire_hello_decode(struct wire_hello *hello, const uint8_t *bytes, uint32_t length);

/* How messages are cut into frames, in one direction. Both ends work out the same. */
struct wire_terms {
	uint32_t max_message;
	uint32_t first;	     /* Longest whole message, and the length of a first fragment. */
	uint32_t fragment;   /* Length of a full fragment, and most for a packed frame. */
	uint32_t pack_below; /* Shorter messages may be packed. */
};

/* Returns false, with a sentence that names both values, if the two cannot work together. */
bool wire_hellos_agree(const struct wire_hello *ours, const struct wire_hello *theirs, char *why,
		       size_t size);

struct wire_terms wire_terms_of(const struct wire_hello *sender, const struct wire_hello *receiver);

#endif /* WEIR_WIRE_H */
