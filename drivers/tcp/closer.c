/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sockets that have outlived their QPs. The kernel answers data for a closed socket
 * with a reset, and drops what it had yet to send, completed sends included. So a
 * socket stays open, and is read, until the peer hangs up too.
 */

#include <linux/sockios.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "tcp.h"

#define CLOSERS_MAX 1024 /* Past this, the oldest gives way. */
#define DISCARDS_PER_TURN 16
#define FINISH_TIME (2000 * WEIR_NS_PER_MS)

struct closer {
	TAILQ_ENTRY(closer) link;
	struct hub_watch watch;
	struct hub_deadline deadline;
	struct tcp_spill spill;
};

static TAILQ_HEAD(, closer) closers = TAILQ_HEAD_INITIALIZER(closers);
static unsigned int nb_closers;

static void
closer_free(struct closer *closer)
{
	TAILQ_REMOVE(&closers, closer, link);
	nb_closers--;
	hub_deadline_cancel(&tcp_hub, &closer->deadline);
	hub_watch_close(&tcp_hub, &closer->watch);
	free(closer->spill.bytes);
	free(closer);
}

/* Both return whether the connection still stands. */
static bool
closer_write(struct closer *closer)
{
	struct tcp_spill *spill = &closer->spill;
	ssize_t sent;

	if (tcp_spill_is_empty(spill))
		return true;
	sent = send(closer->watch.fd, spill->bytes + spill->start, spill->end - spill->start,
		    MSG_NOSIGNAL);
	if (sent < 0)
		return errno == EAGAIN;
	spill->start += sent;
	return !tcp_spill_is_empty(spill) ||
	       (shutdown(closer->watch.fd, SHUT_WR) == 0 &&
		hub_watch_set(&tcp_hub, &closer->watch, EPOLL_CTL_MOD, EPOLLIN) == 0);
}

static bool
closer_discard(const struct closer *closer)
{
	static uint8_t sink[TCP_READER_SIZE];

	for (int i = 0; i < DISCARDS_PER_TURN; i++) {
		ssize_t got = recv(closer->watch.fd, sink, sizeof(sink), MSG_TRUNC);

		if (got <= 0)
			return got < 0 && errno == EAGAIN;
	}
	return true;
}

static bool
closer_step(struct closer *closer)
{
	return closer_write(closer) && closer_discard(closer);
}

static void
on_ready(struct hub_watch *watch)
{
	struct closer *closer = container_of(watch, struct closer, watch);

	if (!closer_step(closer))
		closer_free(closer);
}

static void
on_due(struct hub_deadline *deadline)
{
	closer_free(container_of(deadline, struct closer, deadline));
}

void
tcp_close_gently(int fd, struct tcp_spill *spill, uint64_t timeout)
{
	struct closer *closer = calloc(1, sizeof(*closer));

	if (closer == NULL) {
		close(fd);
		return;
	}
	if (nb_closers == CLOSERS_MAX)
		closer_free(TAILQ_FIRST(&closers));
	TAILQ_INSERT_TAIL(&closers, closer, link);
	nb_closers++;
	closer->watch = (struct hub_watch){fd, on_ready};
	closer->spill = *spill;
	spill->bytes = NULL;
	hub_deadline_arm(&tcp_hub, &closer->deadline, timeout, on_due);
	if (hub_watch_set(&tcp_hub, &closer->watch, EPOLL_CTL_ADD, EPOLLIN | EPOLLOUT) < 0 ||
	    !closer_step(closer))
		closer_free(closer);
}

/* Whether the peer's kernel has acknowledged everything. */
static bool
closer_has_delivered(const struct closer *closer)
{
	int unacknowledged = 0;

	ioctl(closer->watch.fd, SIOCOUTQ, &unacknowledged);
	return tcp_spill_is_empty(&closer->spill) && unacknowledged == 0;
}

void
tcp_closers_finish(void)
{
	uint64_t limit = hub_now() + FINISH_TIME;
	struct closer *next;

	while (nb_closers > 0) {
		uint64_t now = hub_now();

		for (struct closer *closer = TAILQ_FIRST(&closers); closer != NULL; closer = next) {
			next = TAILQ_NEXT(closer, link);
			if (!closer_step(closer) || closer_has_delivered(closer) ||
			    now >= RTE_MIN(limit, closer->deadline.due))
				closer_free(closer);
		}
		if (nb_closers > 0)
			poll(NULL, 0, 1);
	}
}
