/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of CQs and QPs. */

#include <stdlib.h>
#include <string.h>

#include "session.h"

/* A QP's number is a generation and an index, the same in every table of the process. */
static struct {
	struct shm_qp *qps[SHM_QPS_MAX];
	uint16_t generations[SHM_QPS_MAX];
	uint32_t first_free; /* No index below this is free. */
} numbers;

static bool
number_take(struct shm_qp *qp)
{
	uint32_t index = numbers.first_free;

	while (index < SHM_QPS_MAX && numbers.qps[index] != NULL)
		index++;
	if (index == SHM_QPS_MAX)
		return false;
	numbers.first_free = index + 1;
	numbers.qps[index] = qp;
	qp->qpn = (uint32_t)++numbers.generations[index] * SHM_QPS_MAX + index;
	return true;
}

struct shm_qp *
shm_qp_by_number(uint32_t qpn)
{
	struct shm_qp *qp = numbers.qps[SHM_QP_INDEX(qpn)];

	return qp != NULL && qp->qpn == qpn ? qp : NULL;
}

struct weir_cq *
shm_create_cq(struct weir_dev *dev, uint32_t depth)
{
	struct shm_cq *cq = calloc(1, sizeof(*cq));

	if (cq != NULL)
		cq->qps = calloc(SHM_QPS_MAX, sizeof(struct shm_qp *));
	if (cq == NULL || cq->qps == NULL) {
		free(cq);
		return weir_fail_no_memory();
	}
	cq->cq = (struct weir_cq){
		.poll = shm_cq_poll, .dev = dev, .depth = RTE_MAX(depth, dev->caps.max_cq_depth)};
	TAILQ_INIT(&cq->responders);
	TAILQ_INIT(&cq->senders);
	TAILQ_INIT(&cq->jammed);
	TAILQ_INIT(&cq->flushers);
	TAILQ_INIT(&cq->readers);
	return &cq->cq;
}

void
shm_destroy_cq(struct weir_cq *base)
{
	struct shm_cq *cq = shm_cq_of(base);

	weir_mailbox_read(&cq->mailbox);
	hub_objects_collect(&shm_hub);
	shm_spares_clear(&cq->spares);
	free(cq->qps);
	free(cq);
}

static void
qp_free(struct weir_mail *mail)
{
	struct shm_qp *qp = container_of(mail, struct shm_qp, object.mail);

	if (qp->link != NULL)
		hub_object_put(&shm_hub, &qp->link->object);
	weir_mapping_close(&qp->requester.window.file);
	soft_sq_free(&qp->requester.sq);
	soft_rq_free(&qp->responder.rq);
	free(qp);
}

static void
qp_publish(const struct shm_qp *qp, struct shm_qp *entry)
{
	uint32_t index = SHM_QP_INDEX(qp->qpn);

	__atomic_store_n(&shm_cq_of(qp->qp.conf.send_cq)->qps[index], entry, __ATOMIC_RELEASE);
	__atomic_store_n(&shm_cq_of(qp->qp.conf.recv_cq)->qps[index], entry, __ATOMIC_RELEASE);
}

struct weir_qp *
shm_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	struct shm_qp *qp = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*qp));

	if (qp == NULL)
		return weir_fail_no_memory();
	memset(qp, 0, sizeof(*qp));
	qp->qp = (struct weir_qp){shm_post_send, shm_post_recv, dev, weir_qp_conf_grant(dev, conf)};
	qp->object = (struct hub_object){.references = 1, .mail.open = qp_free};
	if (!soft_sq_alloc_sends(&qp->requester.sq, &qp->qp.conf) ||
	    !soft_rq_alloc(&qp->responder.rq, &qp->qp.conf) || !number_take(qp)) {
		qp_free(&qp->object.mail);
		weir_fail(ENOMEM, "out of memory, or past the limit of %d shm QPs", SHM_QPS_MAX);
		return NULL;
	}
	qp_publish(qp, qp);
	return &qp->qp;
}

/* Each letter holds a reference until it has been read. */
#define QP_LETTER(name, mail_field, action)                                                        \
	static void name(struct weir_mail *mail)                                                   \
	{                                                                                          \
		struct shm_qp *qp = container_of(mail, struct shm_qp, mail_field);                 \
                                                                                                   \
		action(qp);                                                                        \
		hub_object_put(&shm_hub, &qp->object);                                             \
	}

QP_LETTER(on_requester_fail, requester_fail, shm_requester_fail)
QP_LETTER(on_responder_fail, responder_fail, shm_responder_fail)
QP_LETTER(on_requester_detach, requester_detach, shm_requester_forget)
QP_LETTER(on_responder_detach, responder_detach, shm_responder_forget)

static void
qp_mail(struct shm_qp *qp, struct weir_cq *cq, struct weir_mail *mail,
	void (*open)(struct weir_mail *mail))
{
	hub_object_get(&qp->object);
	shm_cq_post(shm_cq_of(cq), mail, open);
}

void
shm_qp_fail(struct shm_qp *qp, enum weir_status status)
{
	const struct shm_link *link = shm_qp_link(qp);
	uint8_t none = WEIR_STATUS_OK;

	/* At once, because a flush or destroy_qp gives the sources of its sends back. */
	if (link != NULL && qp->lease.index != 0)
		shm_lease_end(&link->loans, qp->lease);
	if (!__atomic_compare_exchange_n(&qp->fault, &none, status, false, __ATOMIC_RELAXED,
					 __ATOMIC_RELAXED))
		return;
	qp_mail(qp, qp->qp.conf.send_cq, &qp->requester_fail, on_requester_fail);
	qp_mail(qp, qp->qp.conf.recv_cq, &qp->responder_fail, on_responder_fail);
}

void
shm_destroy_qp(struct weir_qp *base)
{
	struct shm_qp *qp = shm_qp_of(base);
	uint32_t index = SHM_QP_INDEX(qp->qpn);

	qp_publish(qp, NULL);
	/* These letters go first, so that none about the link finds the QP still listed. */
	qp_mail(qp, base->conf.send_cq, &qp->requester_detach, on_requester_detach);
	qp_mail(qp, base->conf.recv_cq, &qp->responder_detach, on_responder_detach);
	shm_disconnect(base);
	shm_qp_leave_session(qp);
	hub_event_cancel(&shm_hub, &qp->established);
	hub_event_cancel(&shm_hub, &qp->ended);
	numbers.qps[index] = NULL;
	numbers.first_free = RTE_MIN(numbers.first_free, index);
	hub_object_put(&shm_hub, &qp->object);
}
