/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners, and the accepting end of a session. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <weir.h>

#include "common/door.h"
#include "session.h"

/* Unanswered requests in one session. The connector of a further one tries again later. */
#define REQUESTS_MAX 1024

struct shm_listener {
	struct weir_dev_listener listener;
	struct hub_door door;
	struct local_binding binding;
};

static void
refuse(struct shm_session *session, uint32_t peer_qpn, enum shm_refusal why)
{
	shm_session_send(session,
			 (struct shm_packet){.type = SHM_REFUSE, .to = peer_qpn, .code = why}, -1);
}

static void
request_free(struct weir_request *request)
{
	hub_event_cancel(&shm_hub, &request->event);
	LIST_REMOVE(request, in_session);
	request->session->nb_requests--;
	free(request);
}

static void
on_request(struct shm_session *session, const struct shm_packet *packet)
{
	struct weir_request *request;
	struct weir_dev_event *event;

	if (packet->version_min > SHM_VERSION || packet->version_max < SHM_VERSION) {
		refuse(session, packet->from, SHM_REFUSE_VERSION);
		return;
	}
	if (session->listener == NULL) {
		refuse(session, packet->from, SHM_REFUSE_CLOSED);
		return;
	}
	request = session->nb_requests < REQUESTS_MAX ? calloc(1, sizeof(*request)) : NULL;
	if (request == NULL) {
		refuse(session, packet->from, SHM_REFUSE_BUSY);
		return;
	}
	request->session = session;
	request->peer_qpn = packet->from;
	LIST_INSERT_HEAD(&session->requests, request, in_session);
	session->nb_requests++;
	event = hub_event_raise(&shm_hub, &request->event, WEIR_DEV_REQUEST,
				session->listener->listener.context, session->peer);
	event->request = request;
	event->private = packet->private;
}

static int
on_packet(struct shm_session *session, const struct shm_packet *packet, int fd)
{
	struct shm_qp *qp = shm_session_qp(session, packet->to, SHM_QP_ACCEPTING);
	struct shm_link *link = shm_session_link(session, packet->link);

	if (packet->type == SHM_REQUEST)
		on_request(session, packet);
	if (packet->type == SHM_LINK && link != NULL)
		return shm_link_attach(link, &packet->file, fd);
	if (packet->type == SHM_WINDOW && qp != NULL)
		shm_window_take(qp, packet, fd);
	if (packet->type != SHM_READY || qp == NULL)
		return 0;
	if (qp->link->peer.base == NULL)
		return weir_fail(EPROTO, "the peer is ready before it has sent its shared memory");
	shm_qp_report_established(qp, &(struct weir_private){0});
	return 0;
}

static void
listener_admit(struct hub_door *door, int fd, const struct sockaddr_storage *address __rte_unused)
{
	struct shm_listener *listener = container_of(door, struct shm_listener, door);
	struct shm_session *session = shm_session_create(fd);
	struct ucred peer;
	bool admitted;

	if (session == NULL)
		return;
	session->on_packet = on_packet;
	admitted = local_socket_admits(fd, &listener->binding, &peer);
	snprintf(session->peer, sizeof(session->peer), "pid %d uid %u", peer.pid, peer.uid);
	if (admitted) {
		session->listener = listener;
		return;
	}
	WEIR_LOG(INFO, "%s: refused %s", listener->binding.path.sun_path, session->peer);
	shm_session_send(session, (struct shm_packet){.type = SHM_DENY}, -1);
	shm_session_tidy(session);
}

struct weir_dev_listener *
shm_listen(struct weir_dev *dev, const char *address, const struct weir_listen_param *param)
{
	struct shm_listener *listener = calloc(1, sizeof(*listener));
	int fd;

	if (listener == NULL)
		return weir_fail_no_memory();
	listener->listener = (struct weir_dev_listener){.dev = dev, .context = param->context};
	listener->door = (struct hub_door){
		.hub = &shm_hub, .name = listener->binding.path.sun_path, .admit = listener_admit};
	fd = local_socket_listen(address, SHM_SOCKET_KIND,
				 (struct local_guests){.group = param->group}, &listener->binding);
	if (fd < 0) {
		free(listener);
		return NULL;
	}
	if (hub_door_open(&listener->door, fd) < 0) {
		shm_unlisten(&listener->listener);
		return NULL;
	}
	return &listener->listener;
}

static void
session_orphan(struct shm_session *session)
{
	struct weir_request *next;

	session->listener = NULL;
	for (struct weir_request *request = LIST_FIRST(&session->requests); request != NULL;
	     request = next) {
		next = LIST_NEXT(request, in_session);
		if (request->event.queued) {
			refuse(session, request->peer_qpn, SHM_REFUSE_CLOSED);
			request_free(request);
		}
	}
	shm_session_tidy(session);
}

void
shm_unlisten(struct weir_dev_listener *base)
{
	struct shm_listener *listener = container_of(base, struct shm_listener, listener);
	struct shm_session *next;

	local_socket_unlink(&listener->binding);
	hub_door_close(&listener->door);
	for (struct shm_session *session = LIST_FIRST(&shm_sessions); session != NULL;
	     session = next) {
		next = LIST_NEXT(session, link);
		if (session->listener == listener)
			session_orphan(session);
	}
	free(listener);
}

static struct shm_link *
link_for(struct shm_session *session, const struct shm_qp *qp)
{
	struct shm_cq *send_cq = shm_cq_of(qp->qp.conf.send_cq);
	struct shm_cq *recv_cq = shm_cq_of(qp->qp.conf.recv_cq);
	struct shm_link *link;

	LIST_FOREACH(link, &session->links, in_session)
		if (link->send_cq == send_cq && link->recv_cq == recv_cq &&
		    !shm_link_is_broken(link))
			return link;
	return shm_session_offer_link(session, ++session->last_link_id, send_cq, recv_cq);
}

void
shm_accept(struct weir_qp *base, struct weir_request *request, const struct weir_conn_param *param)
{
	struct shm_qp *qp = shm_qp_of(base);
	struct shm_session *session = request->session;
	uint32_t peer_qpn = request->peer_qpn;
	struct shm_link *link = session->watch.fd < 0 ? NULL : link_for(session, qp);

	request_free(request);
	if (link == NULL) {
		if (session->watch.fd < 0)
			shm_qp_report_down(qp, WEIR_STATUS_PEER_LOST, "it gave up connecting");
		else
			shm_qp_report_down(qp, WEIR_STATUS_FATAL, weir_last_error());
		refuse(session, peer_qpn, SHM_REFUSE_FAILED);
		shm_session_tidy(session);
		return;
	}
	shm_qp_join_session(qp, session, SHM_QP_ACCEPTING);
	shm_qp_join_link(qp, link, peer_qpn);
	qp->shared = param->shared;
	shm_window_offer(qp, peer_qpn);
	shm_session_send(session,
			 (struct shm_packet){
				 .type = SHM_ACCEPT,
				 .to = peer_qpn,
				 .from = qp->qpn,
				 .link = link->id,
				 .private = param->private,
			 },
			 -1);
}

void
shm_reject(struct weir_request *request, const struct weir_private *private)
{
	struct shm_session *session = request->session;
	struct shm_packet packet = {
		.type = SHM_REJECT, .to = request->peer_qpn, .private = *private};

	if (private->length == 0)
		refuse(session, request->peer_qpn, SHM_REFUSE_BUSY);
	else
		shm_session_send(session, packet, -1);
	request_free(request);
	shm_session_tidy(session);
}
