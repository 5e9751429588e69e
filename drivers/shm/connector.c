/* SPDX-License-Identifier: BSD-3-Clause */

/* The connecting end of a session. */

#include <string.h>

#include <weir.h>

#include "session.h"

/* One for each of the peer's pollers. Each costs us a file, so a peer gets no more. */
#define LINKS_MAX 256

static int
on_link(struct shm_session *session, const struct shm_packet *packet, int fd)
{
	struct shm_link *link;

	if (session->nb_links == LINKS_MAX || shm_session_link(session, packet->link) != NULL)
		return weir_fail(EPROTO, "the peer offers a link twice, or over %d", LINKS_MAX);
	link = shm_session_offer_link(session, packet->link, session->send_cq, session->recv_cq);
	return link == NULL ? -rte_errno : shm_link_attach(link, &packet->file, fd);
}

static void
on_unlink(struct shm_session *session, const struct shm_packet *packet)
{
	struct shm_link *link = shm_session_link(session, packet->link);

	if (link == NULL)
		return;
	link->unwanted = true;
	if (link->nb_qps == 0)
		shm_session_drop_link(session, link);
}

static void
answer(struct shm_session *session, uint8_t type, uint32_t peer_qpn)
{
	shm_session_send(session, (struct shm_packet){.type = type, .to = peer_qpn}, -1);
}

/* "qp" is NULL if it has given up meanwhile. */
static int
on_accept(struct shm_session *session, const struct shm_packet *packet, struct shm_qp *qp)
{
	struct shm_link *link = shm_session_link(session, packet->link);

	if (link == NULL)
		return weir_fail(EPROTO, "the peer accepts onto a link that it never offered");
	if (qp == NULL) {
		answer(session, SHM_DISCONNECT, packet->from);
		return 0;
	}
	/* First, since the peer may send as soon as it hears, and a poll drops what finds no QP. */
	shm_qp_join_link(qp, link, packet->from);
	shm_window_offer(qp, packet->from);
	answer(session, SHM_READY, packet->from);
	shm_qp_report_established(qp, &packet->private);
	if (shm_link_is_broken(link))
		hub_raise_alarm(&shm_hub);
	return 0;
}

static void
on_refuse(struct shm_session *session, const struct shm_packet *packet, struct shm_qp *qp)
{
	int error;

	session->stale |= packet->code == SHM_REFUSE_CLOSED;
	if (packet->code == SHM_REFUSE_CLOSED || packet->code == SHM_REFUSE_BUSY)
		error = weir_fail(ECONNREFUSED, "the listener is closed or busy");
	else if (packet->code == SHM_REFUSE_VERSION)
		error = weir_fail(EPROTONOSUPPORT,
				  "the peer speaks shm versions %u to %u, and we speak %u",
				  packet->version_min, packet->version_max, SHM_VERSION);
	else
		error = weir_fail(ENOBUFS, "the listener is out of memory or descriptors");
	shm_qp_report_unreachable(qp, error, weir_last_error());
}

static int
on_packet(struct shm_session *session, const struct shm_packet *packet, int fd)
{
	struct shm_qp *qp = shm_session_qp(session, packet->to, SHM_QP_CONNECTING);

	if (packet->type == SHM_LINK)
		return on_link(session, packet, fd);
	if (packet->type == SHM_ACCEPT)
		return on_accept(session, packet, qp);
	if (packet->type == SHM_DENY)
		return weir_fail(EACCES,
				 "permission denied; another user's listener needs allow_group");
	if (packet->type == SHM_UNLINK)
		on_unlink(session, packet);
	else if (packet->type == SHM_WINDOW && qp != NULL)
		shm_window_take(qp, packet, fd);
	else if (packet->type == SHM_REJECT && qp != NULL)
		shm_qp_report_rejected(qp, &packet->private);
	else if (packet->type == SHM_REFUSE && qp != NULL)
		on_refuse(session, packet, qp);
	return 0;
}

static struct shm_session *
session_for(const struct shm_qp *qp, const char *name)
{
	struct shm_cq *send_cq = shm_cq_of(qp->qp.conf.send_cq);
	struct shm_cq *recv_cq = shm_cq_of(qp->qp.conf.recv_cq);
	struct shm_session *session;
	struct sockaddr_un path;
	int fd;

	if (local_socket_path(name, SHM_SOCKET_KIND, &path) < 0)
		return NULL;
	LIST_FOREACH(session, &shm_sessions, link)
		if (session->send_cq == send_cq && session->recv_cq == recv_cq && !session->stale &&
		    session->watch.fd >= 0 && strcmp(session->path.sun_path, path.sun_path) == 0)
			return session;
	fd = local_socket_connect(&path);
	session = fd < 0 ? NULL : shm_session_create(fd);
	if (session == NULL)
		return NULL;
	session->is_connector = true;
	session->on_packet = on_packet;
	session->path = path;
	session->send_cq = send_cq;
	session->recv_cq = recv_cq;
	return session;
}

void
shm_connect(struct weir_qp *base, const char *address, const struct weir_conn_param *param)
{
	struct shm_qp *qp = shm_qp_of(base);
	struct shm_session *session = session_for(qp, address);

	if (session == NULL) {
		shm_qp_report_unreachable(qp, -rte_errno, weir_last_error());
		return;
	}
	qp->shared = param->shared;
	shm_qp_join_session(qp, session, SHM_QP_CONNECTING);
	shm_session_send(session,
			 (struct shm_packet){
				 .type = SHM_REQUEST, .from = qp->qpn, .private = param->private},
			 -1);
}
