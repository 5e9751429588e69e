/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TCP_GREETING_H
#define WEIR_TCP_GREETING_H

/* The exchange that opens a connection. Failures go through weir_fail(). */

#include "wire.h"

#define TCP_GREETING_MAX (sizeof(struct tcp_greeting) + WEIR_PRIVATE_MAX + TCP_EXTENSIONS_MAX)

/* As much of the peer's greeting as has come. */
struct tcp_hearing {
	uint32_t size;
	union {
		struct tcp_greeting greeting;
		uint8_t bytes[TCP_GREETING_MAX];
	};
};

/* "private" may be NULL. */
int tcp_greeting_send(int fd, enum tcp_greeting_kind kind, const struct weir_private *private);

/*
 * Returns 1 once the greeting is whole and sound, 0 if more must come, or -errno. It
 * reads nothing past the greeting, so frames that were sent early stay in the socket.
 */
int tcp_greeting_hear(int fd, struct tcp_hearing *hearing);

/* Of a whole greeting. */
struct weir_private tcp_greeting_private(const struct tcp_hearing *hearing);

#endif /* WEIR_TCP_GREETING_H */
