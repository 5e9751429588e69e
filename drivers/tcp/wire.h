/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TCP_WIRE_H
#define WEIR_TCP_WIRE_H

/* What crosses the socket: one greeting each way, then frames. doc/tcp.md has the rules. */

#include <assert.h>
#include <string.h>

#include "common/region.h"

#define TCP_MAGIC "WEIR/TCP"
#define TCP_MAGIC_SIZE 8
#define TCP_VERSION 1
#define TCP_EXTENSIONS_MAX 1024 /* Bytes. */

enum tcp_greeting_kind {
	TCP_REQUEST = 1,
	TCP_ACCEPT,
	TCP_REJECT,
	TCP_TRY_LATER, /* The listener is busy or closing. */
	TCP_NO_VERSION,
};

/*
 * Private data follows, then extensions. It is no shorter than an MPA request, so
 * that an iWARP listener has enough to refuse it and does not wait for more.
 */
struct tcp_greeting {
	char magic[TCP_MAGIC_SIZE];
	uint8_t version_min;
	uint8_t version_max;
	uint8_t kind;
	uint8_t private_length;
	rte_be16_t extensions_length;
	uint8_t reserved[6];
};

struct tcp_extension {
	rte_be16_t type;
	rte_be16_t length; /* Of what follows. */
};

#define TCP_PAYLOAD_MAX (64u << 10)
#define TCP_READS_MAX 16 /* Unanswered at once, in each direction. */

/* The first three are also values of enum weir_opcode. */
enum tcp_frame_type {
	TCP_SEND,
	TCP_WRITE,
	TCP_READ,
	TCP_RESPONSE,
	TCP_GOODBYE,
	TCP_SKIPPABLE = 128, /* And all above it. */
};

#define TCP_FRAME_IMM (1u << 0)
#define TCP_FRAME_MORE (1u << 1) /* The same request, or response, goes on in another frame. */

struct tcp_header {
	uint8_t type;
	uint8_t flags;
	uint8_t cause; /* Of a GOODBYE. */
	uint8_t reserved;
	rte_be32_t length; /* Of the payload. */
	rte_be32_t imm;
};

/* Between the header and the payload of each WRITE and READ. */
struct tcp_range {
	rte_be64_t addr;
	rte_be32_t rkey;
	rte_be32_t length;
};

#define TCP_HEAD_MAX (sizeof(struct tcp_header) + sizeof(struct tcp_range))

static_assert(sizeof(struct tcp_greeting) == 20 && TCP_HEAD_MAX == 28, "no hidden padding");
static_assert(WEIR_OP_SEND == 0 && WEIR_OP_WRITE == 1 && WEIR_OP_READ == 2,
	      "these numbers are on the wire");

/* A GOODBYE's cause is an index here. The last also stands for all that are not listed. */
static const enum weir_status tcp_causes[] = {
	WEIR_STATUS_OK,	      WEIR_STATUS_RNR,	 WEIR_STATUS_LENGTH, WEIR_STATUS_REMOTE_ACCESS,
	WEIR_STATUS_PROTOCOL, WEIR_STATUS_FATAL,
};

static inline uint8_t
tcp_cause_encode(enum weir_status status)
{
	uint8_t cause = 0;

	while (cause < RTE_DIM(tcp_causes) - 1 && tcp_causes[cause] != status)
		cause++;
	return cause;
}

static inline enum weir_status
tcp_cause_decode(uint8_t cause)
{
	return tcp_causes[RTE_MIN((size_t)cause, RTE_DIM(tcp_causes) - 1)];
}

/* All of a frame but its payload, decoded. */
struct tcp_frame {
	uint8_t type;
	uint8_t flags;
	uint8_t cause;
	uint32_t length;
	rte_be32_t imm;
	struct soft_range range;
};

static inline bool
tcp_frame_has_range(uint8_t type)
{
	return type == TCP_WRITE || type == TCP_READ;
}

/* Returns how many bytes it wrote. */
static inline uint32_t
tcp_frame_encode(const struct tcp_frame *frame, uint8_t to[TCP_HEAD_MAX])
{
	const struct tcp_header header = {
		frame->type, frame->flags, frame->cause, 0, rte_cpu_to_be_32(frame->length),
		frame->imm,
	};
	const struct tcp_range range = {
		rte_cpu_to_be_64(frame->range.addr),
		rte_cpu_to_be_32(frame->range.rkey),
		rte_cpu_to_be_32(frame->range.length),
	};

	memcpy(to, &header, sizeof(header));
	if (!tcp_frame_has_range(frame->type))
		return sizeof(header);
	memcpy(to + sizeof(header), &range, sizeof(range));
	return TCP_HEAD_MAX;
}

/* Returns how many bytes it used, or 0 if "size" are too few. Checks no value. */
static inline uint32_t
tcp_frame_decode(struct tcp_frame *frame, const uint8_t *from, size_t size)
{
	struct tcp_header header;
	struct tcp_range range;

	if (size < sizeof(header))
		return 0;
	memcpy(&header, from, sizeof(header));
	*frame = (struct tcp_frame){
		.type = header.type,
		.flags = header.flags,
		.cause = header.cause,
		.length = rte_be_to_cpu_32(header.length),
		.imm = header.imm,
	};
	if (!tcp_frame_has_range(header.type))
		return sizeof(header);
	if (size < TCP_HEAD_MAX)
		return 0;
	memcpy(&range, from + sizeof(header), sizeof(range));
	frame->range = (struct soft_range){
		rte_be_to_cpu_64(range.addr),
		rte_be_to_cpu_32(range.rkey),
		rte_be_to_cpu_32(range.length),
	};
	return TCP_HEAD_MAX;
}

#endif /* WEIR_TCP_WIRE_H */
