/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PRIVATE_H
#define WEIR_PRIVATE_H

/* The private data of a channel's request, and of every refusal. */

#include "base/bytes.h"
#include "dev/dev.h"

#define WIRE_MAGIC 0x57454952 /* "WEIR" */

/* The magic, a code, a length, and that much text. */
enum wire_code {
	WIRE_CODE_NONE,	    /* A request, with its greeting, or an acceptance. */
	WIRE_CODE_REJECTED, /* By the application. */
	WIRE_CODE_NO_ROOM,
	WIRE_CODE_NO_LISTENER,
	WIRE_CODE_MISMATCH,   /* The listener speaks another protocol. */
	WIRE_CODE_COULD_RDMA, /* A request by the fallback, from one who would rather not. */
	WIRE_CODE_USE_RDMA,   /* A rejection whose text is the port to ask at by RDMA. */
};

#define WIRE_TEXT_MAX 48

struct weir_private wire_private_encode(enum wire_code code, const char *text);

/* The text comes out safe to print. Returns false if this is not Weir's. */
bool wire_private_decode(const struct weir_private *private, enum wire_code *code, char *text,
			 size_t size);

#endif /* WEIR_PRIVATE_H */
