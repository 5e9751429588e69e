/* SPDX-License-Identifier: BSD-3-Clause */

/* The private data of a stream's request and reply. */

#include "stream/wire.h"

#include <assert.h>

#define VERSION 1
#define FLAG_BIG_ENDIAN (1u << 0)
#define FLAG_MAP (1u << 1)
#define FEATURE_IMM (1u << 0)

/* A map's size is one byte: itself up to the first of these, and then in steps. */
#define MAP_EXACT_MAX 128
#define MAP_STEP 256

enum {
	AT_VERSION = 0,
	AT_FLAGS = 1,
	AT_CREDITS = 2,
	AT_MAP_SIZE = 7,
	AT_TABLE = 8,
	AT_FIRST = 24,
	RSOCKET_SIZE = 40,

	/* rsocket ignores what follows. Later releases may use more features and the spare bytes.
	 */
	AT_MAGIC = 40,
	AT_CODE = 44,
	AT_FEATURES = 45,
	AT_ID = 48,
	WEIR_SIZE = 56,
};

static_assert(WEIR_SIZE <= WEIR_PRIVATE_MAX, "the terms travel as private data");
static_assert(sizeof(struct stream_buffer) == 16 && sizeof(struct stream_entry) == 24,
	      "the peer writes these");

uint32_t
stream_map_size_round(uint32_t entries)
{
	return entries <= MAP_EXACT_MAX ? entries : RTE_ALIGN_CEIL(entries, MAP_STEP);
}

static void
buffer_put(uint8_t *at, struct stream_buffer buffer)
{
	wire_put64(at, buffer.addr);
	wire_put32(at + offsetof(struct stream_buffer, rkey), buffer.rkey);
	wire_put32(at + offsetof(struct stream_buffer, length), buffer.length);
}

static struct stream_buffer
buffer_get(const uint8_t *at)
{
	return (struct stream_buffer){wire_get64(at),
				      wire_get32(at + offsetof(struct stream_buffer, rkey)),
				      wire_get32(at + offsetof(struct stream_buffer, length))};
}

struct weir_private
stream_terms_encode(const struct stream_terms *terms)
{
	struct weir_private private = {.length = WEIR_SIZE};
	uint8_t *bytes = private.data;
	uint32_t entries = terms->map_size;

	bytes[AT_VERSION] = VERSION;
	bytes[AT_FLAGS] = FLAG_MAP | (terms->big_endian ? FLAG_BIG_ENDIAN : 0);
	wire_put16(bytes + AT_CREDITS, terms->credits);
	bytes[AT_MAP_SIZE] =
		entries <= MAP_EXACT_MAX ? entries : MAP_EXACT_MAX + entries / MAP_STEP;
	buffer_put(bytes + AT_TABLE,
		   (struct stream_buffer){terms->table_addr, terms->table_rkey, terms->nb_slots});
	buffer_put(bytes + AT_FIRST, terms->first);
	wire_put32(bytes + AT_MAGIC, WIRE_MAGIC);
	bytes[AT_CODE] = terms->code;
	bytes[AT_FEATURES] = terms->has_imm ? FEATURE_IMM : 0;
	wire_put64(bytes + AT_ID, terms->id);
	return private;
}

static const char *
terms_check(const struct stream_terms *terms)
{
	uint64_t table_size = terms->nb_slots * sizeof(struct stream_buffer) +
			      terms->map_size * sizeof(struct stream_entry);

	if (terms->credits == 0)
		return "a handshake with no credits";
	if (terms->nb_slots < STREAM_SLOTS || stream_range_wraps(terms->table_addr, table_size))
		return "a handshake with an impossible slot table";
	if (terms->first.length == 0 || stream_range_wraps(terms->first.addr, terms->first.length))
		return "a handshake with an impossible buffer";
	return NULL;
}

const char *
stream_terms_decode(struct stream_terms *terms, const struct weir_private *private)
{
	const uint8_t *bytes = private->data;
	uint32_t size = bytes[AT_FLAGS] & FLAG_MAP ? bytes[AT_MAP_SIZE] : 0;
	struct stream_buffer table = buffer_get(bytes + AT_TABLE);

	if (private->length < RSOCKET_SIZE || bytes[AT_VERSION] != VERSION)
		return "a handshake of another protocol or version";
	*terms = (struct stream_terms){
		.big_endian = bytes[AT_FLAGS] & FLAG_BIG_ENDIAN,
		.credits = wire_get16(bytes + AT_CREDITS),
		.map_size = size <= MAP_EXACT_MAX ? size : (size - MAP_EXACT_MAX) * MAP_STEP,
		.nb_slots = table.length,
		.table_rkey = table.rkey,
		.table_addr = table.addr,
		.first = buffer_get(bytes + AT_FIRST),
		.is_weir =
			private->length >= WEIR_SIZE && wire_get32(bytes + AT_MAGIC) == WIRE_MAGIC,
	};
	if (terms->is_weir) {
		terms->has_imm = bytes[AT_FEATURES] & FEATURE_IMM;
		terms->code = bytes[AT_CODE];
		terms->id = wire_get64(bytes + AT_ID);
	}
	return terms_check(terms);
}
