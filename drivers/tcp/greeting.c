/* SPDX-License-Identifier: BSD-3-Clause */

#include "greeting.h"

#include <sys/socket.h>

#include "base/error.h"

/* A new socket always has room for it. */
int
tcp_greeting_send(int fd, enum tcp_greeting_kind kind, const struct weir_private *private)
{
	struct {
		struct tcp_greeting greeting;
		uint8_t private[WEIR_PRIVATE_MAX];
	} out = {
		.greeting = {.version_min = TCP_VERSION, .version_max = TCP_VERSION, .kind = kind}};
	size_t size;
	ssize_t sent;

	memcpy(out.greeting.magic, TCP_MAGIC, TCP_MAGIC_SIZE);
	if (private != NULL) {
		out.greeting.private_length = private->length;
		memcpy(out.private, private->data, private->length);
	}
	size = sizeof(out.greeting) + out.greeting.private_length;
	sent = send(fd, &out, size, MSG_NOSIGNAL);
	if (sent >= 0)
		errno = ENOBUFS;
	if (sent != (ssize_t)size)
		return weir_fail(errno, "cannot greet the peer: %s", strerror(errno));
	return 0;
}

static uint32_t
extensions_start(const struct tcp_hearing *hearing)
{
	return sizeof(hearing->greeting) + hearing->greeting.private_length;
}

/* Returns how long the greeting is, as far as can be told yet, or -errno. */
static int
expected_size(const struct tcp_hearing *hearing)
{
	const struct tcp_greeting *greeting = &hearing->greeting;
	uint16_t extensions = rte_be_to_cpu_16(greeting->extensions_length);

	if (memcmp(hearing->bytes, TCP_MAGIC, RTE_MIN(hearing->size, (uint32_t)TCP_MAGIC_SIZE)) !=
	    0)
		return weir_fail(EPROTO, "the peer's first bytes are not Weir's tcp greeting; "
					 "check the port, and that both ends use tcp://");
	if (hearing->size < sizeof(*greeting))
		return sizeof(*greeting);
	if (greeting->private_length > WEIR_PRIVATE_MAX || extensions > TCP_EXTENSIONS_MAX)
		return weir_fail(EPROTO, "the peer's greeting is too long");
	return (int)(extensions_start(hearing) + extensions);
}

/* This version knows no extension, and so skips them all. */
static bool
extensions_are_whole(const struct tcp_hearing *hearing)
{
	struct tcp_extension extension;
	size_t at = extensions_start(hearing);

	while (at + sizeof(extension) <= hearing->size) {
		memcpy(&extension, hearing->bytes + at, sizeof(extension));
		at += sizeof(extension) + rte_be_to_cpu_16(extension.length);
	}
	return at == hearing->size;
}

static int
check_whole(const struct tcp_hearing *hearing)
{
	const struct tcp_greeting *greeting = &hearing->greeting;

	if (greeting->version_min > TCP_VERSION || greeting->version_max < TCP_VERSION)
		return weir_fail(
			EPROTONOSUPPORT,
			"the peer speaks tcp wire versions %u to %u, and we speak %u to %u; "
			"upgrade the older end",
			greeting->version_min, greeting->version_max, TCP_VERSION, TCP_VERSION);
	if (!extensions_are_whole(hearing))
		return weir_fail(EPROTO, "an extension runs past the end of the peer's greeting");
	return 1;
}

/* "error" is 0 for a plain close. Weir never hangs up without a word, but an iWARP listener does.
 */
static int
cut_short(const struct tcp_hearing *hearing, int error)
{
	if (error != 0 && error != ECONNRESET)
		return weir_fail(error, "cannot read the peer's greeting: %s", strerror(error));
	if (hearing->size > 0)
		return weir_fail(EPROTO, "the peer hung up %u bytes into its greeting",
				 hearing->size);
	return weir_fail(EPROTO, "the peer hung up without a greeting, so it died or is not Weir's "
				 "tcp driver; check the port, and that both ends use tcp://");
}

int
tcp_greeting_hear(int fd, struct tcp_hearing *hearing)
{
	int expected;

	while ((expected = expected_size(hearing)) > (int)hearing->size) {
		ssize_t got = recv(fd, hearing->bytes + hearing->size, expected - hearing->size, 0);

		if (got < 0 && errno == EAGAIN)
			return 0;
		if (got <= 0)
			return cut_short(hearing, got == 0 ? 0 : errno);
		hearing->size += got;
	}
	return expected < 0 ? expected : check_whole(hearing);
}

struct weir_private
tcp_greeting_private(const struct tcp_hearing *hearing)
{
	struct weir_private private = {.length = hearing->greeting.private_length};

	memcpy(private.data, hearing->bytes + sizeof(hearing->greeting), private.length);
	return private;
}
