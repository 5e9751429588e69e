/* SPDX-License-Identifier: BSD-3-Clause */

#include "conn/private.h"

#include "base/text.h"

#define PRIVATE_HEADER_SIZE 6

struct weir_private
wire_private_encode(enum wire_code code, const char *text)
{
	size_t length = strnlen(text, WIRE_TEXT_MAX);
	struct weir_private private = {.length = PRIVATE_HEADER_SIZE + length};

	wire_put32(private.data, WIRE_MAGIC);
	private.data[4] = code;
	private.data[5] = length;
	memcpy(private.data + PRIVATE_HEADER_SIZE, text, length);
	return private;
}

bool
wire_private_decode(const struct weir_private *private, enum wire_code *code, char *text,
		    size_t size)
{
	if (private->length < PRIVATE_HEADER_SIZE || wire_get32(private->data) != WIRE_MAGIC ||
	    private->data[5] > private->length - PRIVATE_HEADER_SIZE)
		return false;
	*code = private->data[4];
	weir_text_copy(text, size, private->data + PRIVATE_HEADER_SIZE, private->data[5]);
	return true;
}
