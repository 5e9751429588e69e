/* SPDX-License-Identifier: BSD-3-Clause */

/* A QP's connection: its place in a session and on a link, its events, and its end. */

#include "session.h"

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

	return hub_event_raise(&shm_hub, slot, type, qp->qp.conf.context, detail);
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
	/* The next attempt may find another listener. */
	weir_mapping_close(&qp->requester.window.file);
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

/* Tells the peer, and the user too if a fault and not the user ended the QP. */
void
shm_disconnect(struct weir_qp *base)
{
	struct shm_qp *qp = shm_qp_of(base);
	bool had_peer = shm_qp_has_peer(qp);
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
		if (shm_qp_has_peer(qp) && (shm_link_is_broken(qp->link) ||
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
