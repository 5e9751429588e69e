/* SPDX-License-Identifier: BSD-3-Clause */

/* The socket to a daemon: calls, the packets that come unasked, and the daemon's loss. */

#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <weir.h>

#include "base/clock.h"
#include "common/socket.h"
#include "proxy.h"

/* Time is counted in these, so that a stop of this process uses up one and not a whole timeout. */
#define TICK_MS 250

/* A daemon that is seen to run may be busy with another client's long registration. */
#define CALL_TIMEOUT_S 10
#define PATIENT_CALL_TIMEOUT_S 60
/* The kernel's limit. */
#define ERRNO_MAX 4095

struct proxy_session_list proxy_sessions = LIST_HEAD_INITIALIZER(proxy_sessions);

void
proxy_session_lose(struct proxy_session *session, int error, const char *what)
{
	struct proxy_dev *dev;

	if (session->watch.fd < 0)
		return;
	/* A forked child's copy would keep the socket open. */
	shutdown(session->watch.fd, SHUT_RDWR);
	hub_watch_close(&proxy_hub, &session->watch);
	hub_deadline_cancel(&proxy_hub, &session->ticker);
	session->error = error;
	snprintf(session->reason, sizeof(session->reason), "weir-proxyd %.200s", what);
	LIST_FOREACH(dev, &session->devs, link)
		proxy_dev_report_removed(dev, session->reason);
}

static void
session_lose_in_silence(struct proxy_session *session)
{
	char what[WEIR_DETAIL_MAX];

	snprintf(what, sizeof(what), "has died; start it again at %s", session->path.sun_path);
	proxy_session_lose(session, ENODEV, what);
}

/* Takes one packet. Returns whether it is a reply, or -EAGAIN if there is none. */
static int
session_read(struct proxy_session *session, struct proxy_packet *packet, int *fd)
{
	ssize_t size = local_socket_receive(session->watch.fd, packet, sizeof(*packet), fd);

	/* A reset comes ahead of the packets that say why. */
	if (size == -EAGAIN || size == -EINTR || size == -ECONNRESET)
		return -EAGAIN;
	packet->text[sizeof(packet->text) - 1] = '\0';
	if (size <= 0)
		session_lose_in_silence(session);
	else if (size != sizeof(*packet) || packet->magic != PROXY_MAGIC || packet->error > 0 ||
		 packet->error < -ERRNO_MAX)
		proxy_session_lose(session, EPROTO, "sent a malformed packet");
	else if (packet->type == PROXY_FAREWELL)
		proxy_session_lose(session, -packet->error ?: ENODEV, packet->text);
	else if (packet->type == PROXY_EVENT)
		proxy_take_event(session, packet);
	else if (packet->type == PROXY_REPLY)
		return true;
	if (*fd >= 0)
		close(*fd);
	return false;
}

static void
session_on_ready(struct hub_watch *watch)
{
	struct proxy_session *session = container_of(watch, struct proxy_session, watch);
	struct proxy_packet packet;
	int fd;

	if (session_read(session, &packet, &fd) != true)
		return;
	if (fd >= 0)
		close(fd);
	proxy_session_lose(session, EPROTO, "answered a call that was not made");
}

/* One worker serves all of a device's CQs. Returns whether it has any to go by. */
static bool
dev_feel_pulse(struct proxy_dev *dev)
{
	const struct proxy_cq *cq;
	uint64_t pulse = 0;

	LIST_FOREACH(cq, &dev->cqs, link)
		if (cq->pipe.peer_pulse != NULL)
			pulse += __atomic_load_n(cq->pipe.peer_pulse, __ATOMIC_RELAXED) + 1;
	dev->silent_ns =
		pulse != 0 && pulse == dev->pulse ? dev->silent_ns + TICK_MS * WEIR_NS_PER_MS : 0;
	dev->pulse = pulse;
	return pulse != 0;
}

/* Nothing else would end a stream on a daemon that is stopped. Returns whether there is a pulse. */
static bool
session_tick(struct proxy_session *session)
{
	struct proxy_dev *dev;
	bool felt = false;

	LIST_FOREACH(dev, &session->devs, link) {
		felt |= dev_feel_pulse(dev);
		if (dev->conf.timeout != 0 && dev->silent_ns >= dev->conf.timeout)
			proxy_session_lose(
				session, ETIMEDOUT,
				"stood still for the proxy driver's timeout; see whether "
				"it is stopped, or short of CPU");
	}
	return felt;
}

/* Armed first, so that a tick that loses the daemon cancels the next. */
static void
session_on_tick(struct hub_deadline *ticker)
{
	hub_deadline_arm(&proxy_hub, ticker, TICK_MS * WEIR_NS_PER_MS, session_on_tick);
	session_tick(container_of(ticker, struct proxy_session, ticker));
}

/* Returns false once the daemon is lost. */
static bool
session_await_reply(struct proxy_session *session, struct proxy_packet *packet, int *fd)
{
	unsigned int waited_ms = 0;

	while (session->watch.fd >= 0) {
		struct pollfd ready = {.fd = session->watch.fd, .events = POLLIN};
		int result = session_read(session, packet, fd);

		if (result == true)
			return true;
		if (result != -EAGAIN || poll(&ready, 1, TICK_MS) != 0)
			continue;
		waited_ms += TICK_MS;
		if (waited_ms / 1000 >=
		    (session_tick(session) ? PATIENT_CALL_TIMEOUT_S : CALL_TIMEOUT_S))
			proxy_session_lose(
				session, ETIMEDOUT,
				"did not answer a call in time; see whether it is stopped");
	}
	return false;
}

int
proxy_call(struct proxy_session *session, struct proxy_packet *packet, int fd, int *reply_fd)
{
	ssize_t sent = -EPIPE;

	proxy_packet_stamp(packet);
	if (session->watch.fd >= 0)
		sent = local_socket_send(session->watch.fd, packet, sizeof(*packet), fd);
	/* If the daemon has hung up, what it said last is still to be read. */
	if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET)
		proxy_session_lose(session, (int)-sent,
				   "cannot be called, for lack of memory or descriptors");
	if (!session_await_reply(session, packet, &fd))
		return weir_fail(session->error, "%s", session->reason);
	if (packet->error == 0 && reply_fd != NULL)
		*reply_fd = fd;
	else if (fd >= 0)
		close(fd);
	if (packet->error == 0)
		return 0;
	return weir_fail(-packet->error, "weir-proxyd: %s", packet->text);
}

void
proxy_dev_release(struct proxy_dev *dev, enum proxy_packet_type type, uint32_t object)
{
	struct proxy_packet packet = {.type = type, .object = object};
	char before[WEIR_DETAIL_MAX];
	int error = rte_errno;

	/* It may be undoing a step that failed, whose cause is the one to tell. */
	snprintf(before, sizeof(before), "%s", weir_last_error());
	if (proxy_dev_call(dev, &packet, -1, NULL) < 0)
		weir_error_set(error, "%s", before);
	rte_errno = error;
}

static int
session_dial(const struct sockaddr_un *path)
{
	int fd = local_socket_connect(path);

	if (fd == -ECONNREFUSED)
		return weir_fail(ENODEV,
				 "no weir-proxyd serves %s; start one, or set WEIR_RUN_DIR to its "
				 "folder",
				 path->sun_path);
	if (fd == -EACCES)
		return weir_fail(EACCES,
				 "permission denied for %s; weir-proxyd needs allow_user or "
				 "allow_group, and a folder that this user can reach",
				 path->sun_path);
	return fd;
}

static struct proxy_session *
session_create(const struct sockaddr_un *path)
{
	struct proxy_session *session = calloc(1, sizeof(*session));

	if (session == NULL)
		return weir_fail_no_memory();
	if (hub_open(&proxy_hub) < 0) {
		free(session);
		return NULL;
	}
	session->users = 1;
	session->path = *path;
	session->watch = (struct hub_watch){session_dial(path), session_on_ready};
	LIST_INSERT_HEAD(&proxy_sessions, session, link);
	if (session->watch.fd < 0 ||
	    hub_watch_set(&proxy_hub, &session->watch, EPOLL_CTL_ADD, EPOLLIN) < 0) {
		proxy_session_put(session);
		return NULL;
	}
	hub_deadline_arm(&proxy_hub, &session->ticker, TICK_MS * WEIR_NS_PER_MS, session_on_tick);
	return session;
}

/* The daemon may have died just now, and a new one taken its name. */
static bool
session_is_alive(struct proxy_session *session)
{
	struct pollfd ready = {.fd = session->watch.fd};

	while (session->watch.fd >= 0 && poll(&ready, 1, 0) == 1)
		session_on_ready(&session->watch);
	return session->watch.fd >= 0;
}

struct proxy_session *
proxy_session_get(const char *name)
{
	struct proxy_session *session;
	struct sockaddr_un path;

	if (local_socket_path(name, PROXY_SOCKET_KIND, &path) < 0)
		return NULL;
	LIST_FOREACH(session, &proxy_sessions, link) {
		if (strcmp(session->path.sun_path, path.sun_path) == 0 &&
		    session_is_alive(session)) {
			proxy_session_hold(session);
			return session;
		}
	}
	return session_create(&path);
}

void
proxy_session_hold(struct proxy_session *session)
{
	session->users++;
}

void
proxy_session_put(struct proxy_session *session)
{
	if (--session->users > 0)
		return;
	proxy_session_lose(session, ENODEV, "is no longer needed");
	LIST_REMOVE(session, link);
	free(session);
	hub_close(&proxy_hub);
}
