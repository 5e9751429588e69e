/* SPDX-License-Identifier: BSD-3-Clause */

/* What both ends of a session do: pass packets, keep links, and end. */

#include "session.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <weir.h>

/* A peer that has left this many packets unread is not going to read them. */
#define OUTBOX_MAX (2 * SHM_QPS_MAX)
#define PACKETS_PER_TURN 64

static_assert(sizeof(struct shm_packet) == 104, "a packet has no hidden padding to leak");

struct shm_session_list shm_sessions = LIST_HEAD_INITIALIZER(shm_sessions);

/* The outbox */

static void
outbox_flush(struct shm_session *session)
{
	const struct outgoing *first;

	while ((first = STAILQ_FIRST(&session->outbox)) != NULL) {
		const struct shm_packet *packet = (const void *)first->packet;
		ssize_t sent =
			local_socket_send(session->watch.fd, packet, first->size, first->passed_fd);

		if (sent == -EAGAIN)
			break;
		/* A user has only so many descriptors in flight, and only a link needs its own. */
		if (sent < 0 && (sent != -ETOOMANYREFS || packet->type == SHM_LINK))
			shutdown(session->watch.fd, SHUT_RDWR);
		outbox_pop(&session->outbox);
		session->nb_outgoing--;
	}
	hub_watch_set(&shm_hub, &session->watch, EPOLL_CTL_MOD,
		      EPOLLIN | (first != NULL ? EPOLLOUT : 0));
}

static bool
outbox_take(struct shm_session *session, const struct shm_packet *packet, int passed_fd)
{
	if (session->watch.fd >= 0 && session->nb_outgoing < OUTBOX_MAX)
		return outbox_push(&session->outbox, packet, sizeof(*packet), passed_fd);
	if (passed_fd >= 0)
		close(passed_fd);
	return false;
}

void
shm_session_send(struct shm_session *session, struct shm_packet packet, int passed_fd)
{
	packet.magic = SHM_MAGIC;
	packet.version_min = SHM_VERSION;
	packet.version_max = SHM_VERSION;
	if (outbox_take(session, &packet, passed_fd)) {
		if (session->nb_outgoing++ == 0)
			outbox_flush(session);
	} else if (session->watch.fd >= 0) {
		shutdown(session->watch.fd, SHUT_RDWR);
	}
}

/* Links */

struct shm_link *
shm_session_link(const struct shm_session *session, uint32_t id)
{
	struct shm_link *link;

	LIST_FOREACH(link, &session->links, in_session)
		if (link->id == id)
			break;
	return link;
}

struct shm_link *
shm_session_offer_link(struct shm_session *session, uint32_t id, struct shm_cq *send_cq,
		       struct shm_cq *recv_cq)
{
	struct shm_packet packet = {.type = SHM_LINK, .link = id};
	int fd;
	struct shm_link *link = shm_link_create(send_cq, recv_cq, &packet.file, &fd);

	if (link == NULL)
		return NULL;
	link->id = id;
	LIST_INSERT_HEAD(&session->links, link, in_session);
	session->nb_links++;
	shm_session_send(session, packet, fd);
	return link;
}

void
shm_session_drop_link(struct shm_session *session, struct shm_link *link)
{
	LIST_REMOVE(link, in_session);
	session->nb_links--;
	shm_link_destroy(link);
}

/* The session itself */

static void
session_close(struct shm_session *session)
{
	hub_watch_close(&shm_hub, &session->watch);
	outbox_clear(&session->outbox);
	session->nb_outgoing = 0;
}

void
shm_session_tidy(struct shm_session *session)
{
	if (session->serving || !LIST_EMPTY(&session->qps) || !LIST_EMPTY(&session->requests))
		return;
	if (!session->is_connector && session->listener != NULL && session->watch.fd >= 0)
		return;
	session_close(session);
	while (!LIST_EMPTY(&session->links))
		shm_session_drop_link(session, LIST_FIRST(&session->links));
	LIST_REMOVE(session, link);
	free(session);
}

/* "error" is 0 if the peer hung up. */
static void
session_end(struct shm_session *session, int error, const char *detail)
{
	enum weir_status status = error == 0	     ? WEIR_STATUS_PEER_LOST
				  : error == -EPROTO ? WEIR_STATUS_PROTOCOL
						     : WEIR_STATUS_FATAL;
	struct shm_qp *next;

	session_close(session);
	for (struct shm_qp *qp = LIST_FIRST(&session->qps); qp != NULL; qp = next) {
		next = LIST_NEXT(qp, in_session);
		if (qp->state == SHM_QP_CONNECTING)
			shm_qp_report_unreachable(qp, error == 0 ? -ECONNREFUSED : error, detail);
		else if (shm_qp_has_peer(qp))
			shm_qp_report_down(qp, status, detail);
	}
}

static void
on_disconnect(const struct shm_session *session, const struct shm_packet *packet)
{
	struct shm_qp *qp = shm_qp_by_number(packet->to);

	if (qp != NULL && qp->session == session && shm_qp_has_peer(qp))
		shm_qp_report_down(
			qp, packet->code < WEIR_STATUS_COUNT ? packet->code : WEIR_STATUS_FATAL,
			packet->code == WEIR_STATUS_OK ? "" : "so the other end reports");
}

static void
on_loan(struct shm_session *session, const struct shm_packet *packet, int fd)
{
	struct shm_link *link = shm_session_link(session, packet->link);
	uint32_t key = packet->loan.key;

	if (link == NULL)
		return;
	if (packet->type == SHM_BORROWED)
		shm_loan_confirm(link, key);
	else if (packet->type == SHM_RECALL)
		shm_give_back(link, key);
	else if (shm_borrow(link, key, packet->loan.length, fd))
		shm_session_send(session,
				 (struct shm_packet){
					 .type = SHM_BORROWED, .link = link->id, .loan.key = key},
				 -1);
}

static int
session_take_packet(struct shm_session *session, const struct shm_packet *packet, size_t size,
		    int fd)
{
	if (size < sizeof(*packet) || packet->magic != SHM_MAGIC ||
	    packet->private.length > WEIR_PRIVATE_MAX)
		return weir_fail(EPROTO, "what it wrote to the socket is not Weir's");
	if (packet->type == SHM_DISCONNECT)
		on_disconnect(session, packet);
	else if (packet->type >= SHM_LEND && packet->type <= SHM_RECALL)
		on_loan(session, packet, fd);
	else
		return session->on_packet(session, packet, fd);
	return 0;
}

/* Returns whether there may be more to read. */
static bool
session_read(struct shm_session *session)
{
	struct shm_packet packet;
	int fd;
	ssize_t size = local_socket_receive(session->watch.fd, &packet, sizeof(packet), &fd);
	int result = size > 0 ? session_take_packet(session, &packet, size, fd) : 0;

	if (fd >= 0)
		close(fd);
	if (result < 0)
		session_end(session, result, weir_last_error());
	/* A reset is reported ahead of the packets that came before it. */
	else if (size <= 0 && size != -EAGAIN && size != -ECONNRESET)
		session_end(session, 0, "its process exited or was killed");
	return size != -EAGAIN && session->watch.fd >= 0;
}

static void
session_on_ready(struct hub_watch *watch)
{
	struct shm_session *session = container_of(watch, struct shm_session, watch);

	session->serving = true;
	if (!STAILQ_EMPTY(&session->outbox)) {
		outbox_flush(session);
		shm_session_lend(session);
	}
	for (int i = 0; i < PACKETS_PER_TURN && session_read(session); i++)
		;
	session->serving = false;
	shm_session_tidy(session);
}

struct shm_session *
shm_session_create(int fd)
{
	struct shm_session *session = calloc(1, sizeof(*session));

	if (session == NULL) {
		close(fd);
		return weir_fail_no_memory();
	}
	session->watch = (struct hub_watch){fd, session_on_ready};
	STAILQ_INIT(&session->outbox);
	if (hub_watch_set(&shm_hub, &session->watch, EPOLL_CTL_ADD, EPOLLIN) < 0) {
		close(fd);
		free(session);
		return NULL;
	}
	LIST_INSERT_HEAD(&shm_sessions, session, link);
	return session;
}
