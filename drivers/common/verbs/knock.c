/* SPDX-License-Identifier: BSD-3-Clause */

#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "verbs.h"

/* Half of the time for which Linux holds back the handshake's last segment. */
#define UNSEEN_MS 100

void
verbs_knock_stop(struct verbs_knock *knock)
{
	if (knock->on_answer != NULL)
		hub_watch_close(&verbs_hub, &knock->watch);
	knock->on_answer = NULL;
}

static bool
is_still_unseen(int fd)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
	       info.tcpi_last_ack_recv < UNSEEN_MS;
}

static void
knock_on_ready(struct hub_watch *watch)
{
	struct verbs_knock *knock = container_of(watch, struct verbs_knock, watch);
	void (*on_answer)(struct verbs_knock *, int) = knock->on_answer;
	socklen_t size = sizeof(int);
	int error = 0;

	getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &size);
	if (is_still_unseen(watch->fd))
		verbs_knock_stop(knock);
	else
		hub_watch_remove(&verbs_hub, watch);
	on_answer(knock, error);
}

static int
set_options(int fd)
{
	const struct linger reset = {.l_onoff = 1};
	const int on = 1;
	const int off = 0;

	/* Its port may be the one that rdma_cm picks for siw while it is still in use. */
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0)
		return -1;
	return setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &off, sizeof(off));
}

int
verbs_knock_start(struct verbs_knock *knock, struct rdma_cm_id *id,
		  void (*on_answer)(struct verbs_knock *knock, int error))
{
	const union inet_address *peer = (const union inet_address *)rdma_get_peer_addr(id);
	union inet_address local = *(const union inet_address *)rdma_get_local_addr(id);
	int fd = socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	verbs_knock_stop(knock);
	*knock = (struct verbs_knock){{fd, knock_on_ready}, on_answer};
	inet_set_port(&local, 0);
	if (fd < 0 || set_options(fd) < 0 || bind(fd, &local.any, inet_length(&local)) < 0 ||
	    (connect(fd, &peer->any, inet_length(peer)) < 0 && errno != EINPROGRESS))
		error = errno;
	else
		error = -hub_watch_set(&verbs_hub, &knock->watch, EPOLL_CTL_ADD, EPOLLOUT);
	if (error != 0)
		verbs_knock_stop(knock);
	return error;
}
