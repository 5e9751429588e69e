/* SPDX-License-Identifier: BSD-3-Clause */

#include "mpa.h"

#include <string.h>
#include <sys/socket.h>

#define KEY_SIZE 16
#define FLAG_REJECT 0x20
#define FLAG_ENHANCED 0x10 /* The private data starts with two READ depths. */
#define DEPTHS_SIZE 4
#define PRIVATE_MAX 512

struct mpa_header {
	char key[KEY_SIZE];
	uint8_t flags;
	uint8_t revision;
	rte_be16_t private_length;
};

void
tcp_mpa_reject(int fd, const uint8_t *bytes, size_t size, const struct weir_private *private)
{
	struct {
		struct mpa_header header;
		uint8_t private[DEPTHS_SIZE + WEIR_PRIVATE_MAX];
	} reply = {0};
	uint8_t unread[PRIVATE_MAX];
	size_t start;

	if (size < sizeof(reply.header) || memcmp(bytes, "MPA ID Req Frame", KEY_SIZE) != 0)
		return;
	memcpy(&reply.header, bytes, sizeof(reply.header));
	memcpy(reply.header.key, "MPA ID Rep Frame", KEY_SIZE);
	reply.header.flags = (reply.header.flags & FLAG_ENHANCED) | FLAG_REJECT;
	start = reply.header.flags & FLAG_ENHANCED ? DEPTHS_SIZE : 0;
	reply.header.private_length = rte_cpu_to_be_16(start + private->length);
	memcpy(reply.private + start, private->data, private->length);
	/* Closing a socket with unread bytes would reset the connection. */
	recv(fd, unread, sizeof(unread), MSG_DONTWAIT);
	send(fd, &reply, sizeof(reply.header) + start + private->length, MSG_NOSIGNAL);
}
