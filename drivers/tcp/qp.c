/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of CQs and QPs. */

#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "tcp.h"

static uint16_t
cq_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct tcp_cq *cq = tcp_cq_of(base);
	uint16_t count;

	if (unlikely(!weir_mailbox_is_empty(&cq->mailbox)))
		weir_mailbox_read(&cq->mailbox);
	count = tcp_requesters_poll(cq, wcs, soft_send_share(max));
	return count + tcp_responders_poll(cq, wcs + count, max - count);
}

struct weir_cq *
tcp_create_cq(struct weir_dev *dev, uint32_t depth)
{
	struct tcp_cq *cq = calloc(1, sizeof(*cq));

	if (cq == NULL)
		return weir_fail_no_memory();
	cq->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (cq->epoll_fd < 0) {
		weir_fail(errno, "cannot create a completion queue: %s", strerror(errno));
		free(cq);
		return NULL;
	}
	cq->cq = (struct weir_cq){
		.poll = cq_poll, .dev = dev, .depth = RTE_MAX(depth, dev->caps.max_cq_depth)};
	TAILQ_INIT(&cq->requesters.turns);
	TAILQ_INIT(&cq->responders.turns);
	TAILQ_INIT(&cq->connected.turns);
	return &cq->cq;
}

void
tcp_destroy_cq(struct weir_cq *base)
{
	struct tcp_cq *cq = tcp_cq_of(base);

	weir_mailbox_read(&cq->mailbox);
	tcp_serve_faults();
	hub_objects_collect(&tcp_hub);
	close(cq->epoll_fd);
	free(cq);
}

static void
qp_free(struct weir_mail *mail)
{
	struct tcp_qp *qp = container_of(mail, struct tcp_qp, object.mail);

	soft_sq_free(&qp->requester.sq);
	soft_rq_free(&qp->responder.rq);
	free(qp->reader.bytes);
	free(qp->spill.bytes);
	free(qp);
}

struct weir_qp *
tcp_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	struct tcp_qp *qp = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*qp));

	if (qp == NULL)
		return weir_fail_no_memory();
	memset(qp, 0, sizeof(*qp));
	qp->qp = (struct weir_qp){tcp_post_send, tcp_post_recv, dev, weir_qp_conf_grant(dev, conf)};
	qp->object = (struct hub_object){.references = 1, .mail.open = qp_free};
	qp->socket.fd = -1;
	/* Not cleared, so that they cost no memory until they are used. */
	qp->reader.bytes = malloc(TCP_READER_SIZE);
	qp->spill.bytes = malloc(TCP_SPILL_SIZE);
	if (qp->reader.bytes == NULL || qp->spill.bytes == NULL ||
	    !soft_sq_alloc(&qp->requester.sq, &qp->qp.conf) ||
	    !soft_rq_alloc(&qp->responder.rq, &qp->qp.conf)) {
		qp_free(&qp->object.mail);
		return weir_fail_no_memory();
	}
	return &qp->qp;
}

static void
mail_to(struct weir_cq *cq, struct weir_mail *mail, void (*open)(struct weir_mail *mail))
{
	mail->open = open;
	weir_mailbox_post(&tcp_cq_of(cq)->mailbox, mail);
}

static void
on_responder_start(struct weir_mail *mail)
{
	struct tcp_qp *qp = container_of(mail, struct tcp_qp, responder_start);

	tcp_rota_add(&tcp_cq_of(qp->qp.conf.recv_cq)->connected, &qp->responder.connected);
}

void
tcp_qp_mail_start(struct tcp_qp *qp)
{
	mail_to(qp->qp.conf.recv_cq, &qp->responder_start, on_responder_start);
}

static void
on_requester_end(struct weir_mail *mail)
{
	container_of(mail, struct tcp_qp, requester_end)->requester.sq.failed = true;
}

static void
on_responder_end(struct weir_mail *mail)
{
	struct tcp_qp *qp = container_of(mail, struct tcp_qp, responder_end);
	struct tcp_cq *cq = tcp_cq_of(qp->qp.conf.recv_cq);

	qp->responder.ended = true;
	tcp_rota_remove(&cq->connected, &qp->responder.connected);
	tcp_rota_add(&cq->responders, &qp->responder.turn);
}

void
tcp_qp_mail_end(struct tcp_qp *qp)
{
	mail_to(qp->qp.conf.send_cq, &qp->requester_end, on_requester_end);
	mail_to(qp->qp.conf.recv_cq, &qp->responder_end, on_responder_end);
}

static void
on_requester_detach(struct weir_mail *mail)
{
	struct tcp_qp *qp = container_of(mail, struct tcp_qp, requester_detach);

	tcp_rota_remove(&tcp_cq_of(qp->qp.conf.send_cq)->requesters, &qp->requester.turn);
	hub_object_put(&tcp_hub, &qp->object);
}

static void
on_responder_detach(struct weir_mail *mail)
{
	struct tcp_qp *qp = container_of(mail, struct tcp_qp, responder_detach);

	tcp_rota_remove(&tcp_cq_of(qp->qp.conf.recv_cq)->responders, &qp->responder.turn);
	hub_object_put(&tcp_hub, &qp->object);
}

/* These are the last letters that each CQ gets, so only they need hold a reference. */
void
tcp_destroy_qp(struct weir_qp *base)
{
	struct tcp_qp *qp = tcp_qp_of(base);

	tcp_disconnect(base);
	hub_event_cancel(&tcp_hub, &qp->established);
	hub_event_cancel(&tcp_hub, &qp->ended);
	hub_object_get(&qp->object);
	mail_to(base->conf.send_cq, &qp->requester_detach, on_requester_detach);
	mail_to(base->conf.recv_cq, &qp->responder_detach, on_responder_detach);
}
