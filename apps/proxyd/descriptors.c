/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Descriptors that a client chose. Closing one can wait for as long as the client likes: a socket
 * may linger, and a file system may be the client's own. So can closing a socket with such a
 * descriptor unread in it, or receiving one with no room for it.
 */

#include <unistd.h>

#include "proxyd/proxyd.h"

/* The kernel's limit for one packet. */
#define PASSED_MAX 253

#define CLOSER_STACK (256 << 10)

static void *
closer_main(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

void
descriptor_discard(int fd)
{
	bool is_memory = fcntl(fd, F_GET_SEALS) >= 0;
	pthread_attr_t attr;
	pthread_t closer;

	pthread_attr_init(&attr);
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attr, CLOSER_STACK);
	if (is_memory || pthread_create(&closer, &attr, closer_main, (void *)(intptr_t)fd) != 0)
		close(fd);
	pthread_attr_destroy(&attr);
}

ssize_t
packet_receive(int socket, struct proxy_packet *packet, int *fd, unsigned int *nb_fds)
{
	struct iovec data = {packet, sizeof(*packet)};
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(PASSED_MAX * sizeof(int))];
	} passed;
	struct msghdr message = {.msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &passed,
				 .msg_controllen = sizeof(passed)};
	ssize_t size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

	*fd = -1;
	*nb_fds = 0;
	if (size < 0)
		return -errno;
	if (message.msg_controllen >= CMSG_LEN(0) && passed.header.cmsg_type == SCM_RIGHTS)
		*nb_fds = (passed.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	for (unsigned int i = 0; i < *nb_fds; i++) {
		if (*fd >= 0)
			descriptor_discard(*fd);
		memcpy(fd, passed.space + CMSG_LEN(i * sizeof(int)), sizeof(int));
	}
	return size;
}
