/* SPDX-License-Identifier: BSD-3-Clause */

/* What both ends of a session do: pass packets, keep QPs and links, and end. */

#include "session.h"

#include <assert.h>
#include <stdio.h>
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
outbox_pop(struct shm_session *session)
{
	struct shm_outgoing *first = STAILQ_FIRST(&session->outbox);

	STAILQ_REMOVE_HEAD(&session->outbox, next);
	session->nb_outgoing--;
	if (first->passed_fd >= 0)
		close(first->passed_fd);
	free(first);
}

static void
outbox_flush(struct shm_session *session)
{
	const struct shm_outgoing *first;

	while ((first = STAILQ_FIRST(&session->outbox)) != NULL) {
		ssize_t sent = local_socket_send(session->watch.fd, &first->packet,
						 sizeof(first->packet), first->passed_fd);

		if (sent == -EAGAIN)
			break;
		/* A user has only so many descriptors in flight, and only a link needs its own. */
		if (sent < 0 && (sent != -ETOOMANYREFS || first->packet.type == SHM_LINK))
			shutdown(session->watch.fd, SHUT_RDWR);
		outbox_pop(session);
	}
	hub_watch_set(&shm_hub, &session->watch, EPOLL_CTL_MOD,
		      EPOLLIN | (first != NULL ? EPOLLOUT : 0));
}

void
shm_session_send(struct shm_session *session, struct shm_packet packet, int passed_fd)
{
	bool open = session->watch.fd >= 0;
	struct shm_outgoing *outgoing =
		open && session->nb_outgoing < OUTBOX_MAX ? malloc(sizeof(*outgoing)) : NULL;

	if (outgoing == NULL) {
		if (open)
			shutdown(session->watch.fd, SHUT_RDWR);
		if (passed_fd >= 0)
			close(passed_fd);
		return;
	}
	packet.magic = SHM_MAGIC;
	packet.version_min = SHM_VERSION;
	packet.version_max = SHM_VERSION;
	*outgoing = (struct shm_outgoing){.packet = packet, .passed_fd = passed_fd};
	STAILQ_INSERT_TAIL(&session->outbox, outgoing, next);
	if (session->nb_outgoing++ == 0)
		outbox_flush(session);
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

/* QPs */

struct shm_qp *
shm_session_qp(const struct shm_session *session, uint32_t qpn, enum shm_qp_state state)
{
	struct shm_qp *qp = shm_qp_by_number(qpn);

	return qp != NULL && qp->session == session && qp->state == state ? qp : NULL;
}

void
shm_qp_join_session(struct shm_qp *qp, struct shm_session *session, enum shm_qp_state state)
{
	qp->session = session;
	qp->state = state;
	LIST_INSERT_HEAD(&session->qps, qp, in_session);
}

void
shm_qp_join_link(struct shm_qp *qp, struct shm_link *link, uint32_t peer_qpn)
{
	uint32_t lease = SHM_QP_LEASE(SHM_QP_INDEX(qp->qpn));

	qp->peer_qpn = peer_qpn;
	if (lease < SHM_LEASES_MAX)
		qp->lease = shm_lease_current(&link->loans, lease);
	link->nb_qps++;
	hub_object_get(&link->object);
	__atomic_store_n(&qp->link, link, __ATOMIC_RELEASE);
}

/* Only the acceptor puts QPs on a link, so only it can know that the link is finished. */
void
shm_qp_leave_session(struct shm_qp *qp)
{
	struct shm_session *session = qp->session;
	struct shm_link *link = qp->link;

	if (session == NULL)
		return;
	if (link != NULL && --link->nb_qps == 0 && (!session->is_connector || link->unwanted)) {
		if (!session->is_connector)
			shm_session_send(session,
					 (struct shm_packet){.type = SHM_UNLINK, .link = link->id},
					 -1);
		shm_session_drop_link(session, link);
	}
	LIST_REMOVE(qp, in_session);
	qp->session = NULL;
	shm_session_tidy(session);
}

static struct weir_dev_event *
qp_report(struct shm_qp *qp, enum weir_dev_event_type type, const char *detail)
{
	struct hub_event *slot = type == WEIR_DEV_ESTABLISHED ? &qp->established : &qp->ended;

	slot->event = (struct weir_dev_event){.type = type, .context = qp->qp.conf.context};
	snprintf(slot->event.detail, sizeof(slot->event.detail), "%s", detail);
	hub_event_queue(&shm_hub, slot);
	return &slot->event;
}

void
shm_qp_report_established(struct shm_qp *qp, const struct weir_private *private)
{
	qp->state = SHM_QP_UP;
	qp_report(qp, WEIR_DEV_ESTABLISHED, "")->private = *private;
}

void
shm_qp_report_unreachable(struct shm_qp *qp, int error, const char *detail)
{
	qp->state = SHM_QP_IDLE;
	weir_mapping_close(
		&qp->requester.window.file); /* The next attempt may find another listener. */
	qp_report(qp, WEIR_DEV_UNREACHABLE, detail)->error = error;
	shm_qp_leave_session(qp);
}

void
shm_qp_report_rejected(struct shm_qp *qp, const struct weir_private *private)
{
	qp->state = SHM_QP_DOWN;
	qp_report(qp, WEIR_DEV_REJECTED, "")->private = *private;
	shm_qp_leave_session(qp);
}

/* What the QP failed of, as an event puts it: OK for a plain disconnect. */
static enum weir_status
qp_fail(struct shm_qp *qp, enum weir_status status)
{
	shm_qp_fail(qp, status == WEIR_STATUS_OK ? WEIR_STATUS_FLUSHED : status);
	status = __atomic_load_n(&qp->fault, __ATOMIC_RELAXED);
	qp->state = SHM_QP_DOWN;
	return status == WEIR_STATUS_FLUSHED ? WEIR_STATUS_OK : status;
}

void
shm_qp_report_down(struct shm_qp *qp, enum weir_status status, const char *detail)
{
	qp_report(qp, WEIR_DEV_DISCONNECTED, detail)->status = qp_fail(qp, status);
}

static bool
qp_has_peer(const struct shm_qp *qp)
{
	return qp->state == SHM_QP_UP || qp->state == SHM_QP_ACCEPTING;
}

/* Tells the peer, and the user too if a fault and not the user ended the QP. */
void
shm_disconnect(struct weir_qp *base)
{
	struct shm_qp *qp = shm_qp_of(base);
	bool had_peer = qp_has_peer(qp);
	bool broken = had_peer && shm_link_is_broken(qp->link);
	enum weir_status status = qp_fail(qp, broken ? WEIR_STATUS_PROTOCOL : WEIR_STATUS_OK);

	if (!had_peer)
		return;
	shm_session_send(
		qp->session,
		(struct shm_packet){.type = SHM_DISCONNECT, .to = qp->peer_qpn, .code = status},
		-1);
	if (status != WEIR_STATUS_OK)
		shm_qp_report_down(qp, status, broken ? "its shared ring is corrupt" : "");
}

/* A connector's link may outlive its QPs, and the acceptor must not put new ones on it. */
static void
session_find_faults(struct shm_session *session)
{
	struct shm_link *link;
	struct shm_qp *qp;

	LIST_FOREACH(qp, &session->qps, in_session)
		if (qp_has_peer(qp) && (shm_link_is_broken(qp->link) ||
					__atomic_load_n(&qp->fault, __ATOMIC_RELAXED) != 0))
			shm_disconnect(&qp->qp);
	LIST_FOREACH(link, &session->links, in_session)
		session->stale |= shm_link_is_broken(link);
}

void
shm_sessions_on_alarm(void)
{
	struct shm_session *session;

	LIST_FOREACH(session, &shm_sessions, link) {
		session_find_faults(session);
		shm_session_lend(session);
	}
}

/* The session itself */

static void
session_close(struct shm_session *session)
{
	hub_watch_close(&shm_hub, &session->watch);
	while (!STAILQ_EMPTY(&session->outbox))
		outbox_pop(session);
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
		else if (qp_has_peer(qp))
			shm_qp_report_down(qp, status, detail);
	}
}

static void
on_disconnect(const struct shm_session *session, const struct shm_packet *packet)
{
	struct shm_qp *qp = shm_qp_by_number(packet->to);

	if (qp != NULL && qp->session == session && qp_has_peer(qp))
		shm_qp_report_down(
			qp, packet->code < WEIR_STATUS_COUNT ? packet->code : WEIR_STATUS_FATAL,
			packet->code == WEIR_STATUS_OK ? "" : "so the other end reports");
}

static void
on_loan(struct shm_session *session, const struct shm_packet *packet, int fd)
{
	struct shm_link *link = shm_session_link(session, packet->link);
	uint32_t key = packet->file.key;

	if (link == NULL)
		return;
	if (packet->type == SHM_BORROWED)
		shm_loan_confirm(link, key);
	else if (packet->type == SHM_RECALL)
		shm_give_back(link, key);
	else if (shm_borrow(link, key, packet->file.ring_size, fd))
		shm_session_send(session,
				 (struct shm_packet){
					 .type = SHM_BORROWED, .link = link->id, .file.key = key},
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
