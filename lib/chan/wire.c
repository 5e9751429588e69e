/* SPDX-License-Identifier: BSD-3-Clause */

/* The handshake's bytes, and the terms that follow from them. */

#include "chan/wire.h"

#include <stdio.h>

#define EXTENSION_HEADER_SIZE 4

/* Offsets in a hello. This part never changes; later releases add extensions after it. */
enum {
	HELLO_MAGIC = 0,
	HELLO_VERSION_MIN = 4,
	HELLO_VERSION_MAX = 5,
	HELLO_CONTROL_RESERVE = 6,
	HELLO_FEATURES = 8,
	HELLO_ID = 12,
	HELLO_FRAME_SIZE = 20,
	HELLO_MAX_MESSAGE = 24,
	HELLO_KEEPALIVE_MS = 28,
	HELLO_MAX_FRAMES = 32,
	HELLO_WINDOW_MIN = 34,
	HELLO_WINDOW_MAX = 36,
	HELLO_PACK_MAX = 38,
	HELLO_ALIGN = 40,
	HELLO_HEADER = 42,
};

void
wire_hello_encode(const struct wire_hello *hello, uint8_t bytes[WIRE_HELLO_SIZE])
{
	memset(bytes, 0, WIRE_HELLO_SIZE);
	wire_put32(bytes + HELLO_MAGIC, WIRE_MAGIC);
	bytes[HELLO_VERSION_MIN] = hello->version_min;
	bytes[HELLO_VERSION_MAX] = hello->version_max;
	bytes[HELLO_CONTROL_RESERVE] = hello->control_reserve;
	wire_put32(bytes + HELLO_FEATURES, hello->features);
	wire_put64(bytes + HELLO_ID, hello->id);
	wire_put32(bytes + HELLO_FRAME_SIZE, hello->frame_size);
	wire_put32(bytes + HELLO_MAX_MESSAGE, hello->max_message);
	wire_put32(bytes + HELLO_KEEPALIVE_MS, hello->keepalive_ms);
	wire_put16(bytes + HELLO_MAX_FRAMES, hello->max_frames);
	wire_put16(bytes + HELLO_WINDOW_MIN, hello->window_min);
	wire_put16(bytes + HELLO_WINDOW_MAX, hello->window_max);
	wire_put16(bytes + HELLO_PACK_MAX, hello->pack_max);
	wire_put16(bytes + HELLO_ALIGN, hello->align);
	wire_put16(bytes + HELLO_HEADER, hello->header);
}

/* Each is a 16-bit type, a 16-bit length, and that many bytes. This release knows none. */
static bool
extensions_skip(const uint8_t *bytes, uint32_t length)
{
	uint32_t at = 0;

	while (at + EXTENSION_HEADER_SIZE <= length)
		at += EXTENSION_HEADER_SIZE + wire_get16(bytes + at + 2);
	return at == length;
}

bool
wire_hello_decode(struct wire_hello *hello, const uint8_t *bytes, uint32_t length)
{
	if (length < WIRE_HELLO_SIZE || wire_get32(bytes + HELLO_MAGIC) != WIRE_MAGIC)
		return false;
	*hello = (struct wire_hello){
		.version_min = bytes[HELLO_VERSION_MIN],
		.version_max = bytes[HELLO_VERSION_MAX],
		.control_reserve = bytes[HELLO_CONTROL_RESERVE],
		.features = wire_get32(bytes + HELLO_FEATURES),
		.id = wire_get64(bytes + HELLO_ID),
		.frame_size = wire_get32(bytes + HELLO_FRAME_SIZE),
		.max_message = wire_get32(bytes + HELLO_MAX_MESSAGE),
		.keepalive_ms = wire_get32(bytes + HELLO_KEEPALIVE_MS),
		.max_frames = wire_get16(bytes + HELLO_MAX_FRAMES),
		.window_min = wire_get16(bytes + HELLO_WINDOW_MIN),
		.window_max = wire_get16(bytes + HELLO_WINDOW_MAX),
		.pack_max = wire_get16(bytes + HELLO_PACK_MAX),
		.align = wire_get16(bytes + HELLO_ALIGN),
		.header = wire_get16(bytes + HELLO_HEADER),
	};
	return hello->version_min <= hello->version_max && hello->max_frames > 0 &&
	       hello->window_min <= hello->window_max && hello->window_max <= INT16_MAX &&
	       extensions_skip(bytes + WIRE_HELLO_SIZE, length - WIRE_HELLO_SIZE);
}

static bool
at_least(const char *name, uint32_t value, const char *least_name, uint32_t least, char *why,
	 size_t size)
{
	if (value < least)
		snprintf(why, size, "%s is %u, but must be at least %s, %u", name, value,
			 least_name, least);
	return value >= least;
}

bool
wire_hellos_agree(const struct wire_hello *ours, const struct wire_hello *theirs, char *why,
		  size_t size)
{
	const char *our_frame = "our frame_size";
	const char *their_frame = "the peer's frame_size";

	if (theirs->version_min > ours->version_max || theirs->version_max < ours->version_min) {
		snprintf(why, size, "the peer speaks protocol versions %u to %u, and we %u to %u",
			 theirs->version_min, theirs->version_max, ours->version_min,
			 ours->version_max);
		return false;
	}
	return at_least("the peer's control reserve", theirs->control_reserve, "ours",
			CREDIT_CONTROL_RESERVE, why, size) &&
	       at_least("the peer's window_min", theirs->window_min, "the protocol's",
			WEIR_WINDOW_MIN, why, size) &&
	       at_least(their_frame, theirs->frame_size, "the protocol's", WEIR_FRAME_MIN, why,
			size) &&
	       at_least(their_frame, theirs->frame_size, "its rx_align and rx_header",
			RTE_MAX(theirs->align, theirs->header), why, size) &&
	       at_least(their_frame, theirs->frame_size, "our rx_align", ours->align, why, size) &&
	       at_least(their_frame, theirs->frame_size, "our rx_header", ours->header, why,
			size) &&
	       at_least(our_frame, ours->frame_size, "the peer's rx_align", theirs->align, why,
			size) &&
	       at_least(our_frame, ours->frame_size, "the peer's rx_header", theirs->header, why,
			size);
}

struct wire_terms
wire_terms_of(const struct wire_hello *sender, const struct wire_hello *receiver)
{
	uint32_t pack_max = RTE_MIN(sender->pack_max, receiver->pack_max);
	struct wire_terms terms = {.fragment = RTE_MIN(sender->frame_size, receiver->frame_size)};
	uint64_t fits;

	if (receiver->align != 0) {
		terms.fragment -= terms.fragment % receiver->align;
		/* Unpacked messages are not aligned, so they may not go beyond the header. */
		pack_max = RTE_MIN(pack_max, receiver->header);
	}
	terms.first = receiver->header != 0 ? receiver->header : terms.fragment;
	fits = terms.first + (uint64_t)(receiver->max_frames - 1) * terms.fragment;
	terms.max_message = RTE_MIN(fits, (uint64_t)receiver->max_message);
	if (pack_max != 0)
		terms.pack_below = RTE_MIN(RTE_MIN(pack_max, terms.first), terms.max_message) + 1;
	return terms;
}
