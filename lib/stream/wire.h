/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_STREAM_WIRE_H
#define WEIR_STREAM_WIRE_H

/* rsocket's wire protocol, version 1, and what Weir adds. doc/stream-protocol.md describes it. */

#include "conn/private.h"

#define STREAM_HOST_IS_BIG_ENDIAN (RTE_BYTE_ORDER == RTE_BIG_ENDIAN)

/* A message is one word: an opcode in the top three bits, and an argument. */
#define STREAM_OP_SHIFT 29

enum stream_op {
	STREAM_OP_DATA = 0,  /* That many bytes were written. */
	STREAM_OP_GRANT = 4, /* A new message limit, and perhaps a buffer. */
	STREAM_OP_MAP = 6,   /* That entry of the map was written. */
	STREAM_OP_NOTICE = 7,
};

/* Between Weir ends, a grant says whether it comes with a buffer. */
#define STREAM_GRANT_HAS_BUFFER (1u << 28)

enum stream_notice {
	STREAM_NOTICE_CLOSE = 0,
	STREAM_NOTICE_SHUTDOWN = 2,
	STREAM_NOTICE_CONFIRM = 0x100, /* Between Weir ends: all your bytes are here. */
};

static inline uint32_t
stream_word(enum stream_op op, uint32_t argument)
{
	return (uint32_t)op << STREAM_OP_SHIFT | argument;
}

/* These two lie in tables that the peer writes, in the byte order of the table's owner. */

struct stream_buffer {
	uint64_t addr;
	uint32_t rkey;
	uint32_t length;
};

struct stream_entry {
	uint64_t offset;
	struct stream_buffer buffer;
};

/* The slots of our table: one for each half of the peer's ring. */
#define STREAM_SLOTS 2

/* What an end says of itself as it connects or accepts. */
struct stream_terms {
	bool big_endian;
	uint16_t credits;
	uint32_t map_size;
	uint32_t nb_slots; /* The map follows them. */
	uint32_t table_rkey;
	uint64_t table_addr;
	struct stream_buffer first;

	bool is_weir; /* If not, the rest is 0. */
	bool has_imm;
	enum wire_code code;
	uint64_t id;
};

/* The least size from "entries" up that the terms can express. */
uint32_t stream_map_size_round(uint32_t entries);

struct weir_private stream_terms_encode(const struct stream_terms *terms);

/* Returns NULL, or what is wrong with them, in at most WIRE_TEXT_MAX bytes. */
const char *stream_terms_decode(struct stream_terms *terms, const struct weir_private *private);

static inline bool
stream_range_wraps(uint64_t start, uint64_t length)
{
	return start + length < start;
}

static inline struct stream_buffer
stream_buffer_swap(struct stream_buffer buffer)
{
	return (struct stream_buffer){rte_bswap64(buffer.addr), rte_bswap32(buffer.rkey),
				      rte_bswap32(buffer.length)};
}

/* Copies what the peer may be writing, each field once. It writes the length last. */
static inline struct stream_buffer
stream_buffer_read(const struct stream_buffer *shared)
{
	struct stream_buffer buffer = {.length =
					       __atomic_load_n(&shared->length, __ATOMIC_ACQUIRE)};

	buffer.addr = __atomic_load_n(&shared->addr, __ATOMIC_RELAXED);
	buffer.rkey = __atomic_load_n(&shared->rkey, __ATOMIC_RELAXED);
	return buffer;
}

#endif /* WEIR_STREAM_WIRE_H */
