/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_PACKET_H
#define FUZZ_PACKET_H

/* For fuzzers that are linked so that the product's packets pass through them. */

#include <sys/types.h>

#include "tape.h"

ssize_t __real_local_socket_send(int fd, const void *packet, size_t size, int passed_fd);
ssize_t __wrap_local_socket_send(int fd, const void *packet, size_t size, int passed_fd);

/* Now and then it goes twice, cut short, without its descriptor, or not at all. */
static inline ssize_t
packet_send_unreliably(int fd, const void *packet, size_t size, int passed_fd)
{
	enum { TWICE, CUT, BARE, LOST, SOUND } fate = tape_rarely() ? tape_below(SOUND) : SOUND;

	tape.spoiled |= fate != SOUND;
	if (fate == LOST)
		return size;
	if (fate == TWICE)
		__real_local_socket_send(fd, packet, size, passed_fd);
	return __real_local_socket_send(fd, packet, fate == CUT ? 1 + tape_length(size - 1) : size,
					fate == BARE ? -1 : passed_fd);
}

#endif /* FUZZ_PACKET_H */
