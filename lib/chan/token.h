/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TOKEN_H
#define WEIR_TOKEN_H

/* What is in a struct weir_token. doc/protocol.md describes it. */

#include <weir.h>

#include "base/bytes.h"
#include "base/error.h"

#define TOKEN_VERSION 1
#define TOKEN_RIGHTS (WEIR_RIGHT_READ | WEIR_RIGHT_WRITE)

/* Offsets. The other bytes are sent as zeroes, and ignored. */
enum {
	TOKEN_AT_VERSION,
	TOKEN_AT_RIGHTS,
	TOKEN_AT_KEY = 4,
	TOKEN_AT_ADDR = 8,
	TOKEN_AT_LENGTH = 16
};

struct token {
	uint64_t addr;
	uint64_t length;
	uint32_t key;
	uint8_t rights;
};

static inline struct weir_token
token_encode(const struct token *fields)
{
	struct weir_token token = {
		{[TOKEN_AT_VERSION] = TOKEN_VERSION, [TOKEN_AT_RIGHTS] = fields->rights}};

	wire_put32(token.bytes + TOKEN_AT_KEY, fields->key);
	wire_put64(token.bytes + TOKEN_AT_ADDR, fields->addr);
	wire_put64(token.bytes + TOKEN_AT_LENGTH, fields->length);
	return token;
}

/* Checks its shape. Whether it is genuine, only the exporter's device can tell. */
static inline int
token_decode(const struct weir_token *token, struct token *fields)
{
	*fields = (struct token){
		.addr = wire_get64(token->bytes + TOKEN_AT_ADDR),
		.length = wire_get64(token->bytes + TOKEN_AT_LENGTH),
		.key = wire_get32(token->bytes + TOKEN_AT_KEY),
		.rights = token->bytes[TOKEN_AT_RIGHTS] & TOKEN_RIGHTS,
	};
	if (token->bytes[TOKEN_AT_VERSION] != TOKEN_VERSION)
		return weir_fail(EINVAL, "not a token: its version is %u, and Weir's is %u",
				 token->bytes[TOKEN_AT_VERSION], TOKEN_VERSION);
	if (fields->rights == 0 || fields->length == 0 ||
	    fields->length > UINT64_MAX - fields->addr)
		return weir_fail(EINVAL, "not a token: it has no rights, or an impossible range");
	return 0;
}

#endif /* WEIR_TOKEN_H */
