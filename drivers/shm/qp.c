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
	/* Completions are made as they are polled, so there is no queue to overrun. */
	cq->cq = (struct weir_cq){shm_cq_poll, dev, RTE_MAX(depth, dev->caps.max_cq_depth)};
	TAILQ_INIT(&cq->responders);
	TAILQ_INIT(&cq->senders);
	TAILQ_INIT(&cq->flushers);
	TAILQ_INIT(&cq->readers);
	return &cq->cq;
}

void
shm_destroy_cq(struct weir_cq *base)
{
	struct shm_cq *cq = shm_cq_of(base);

	weir_mailbox_read(&cq->mailbox);
	shm_objects_collect();
	free(cq->qps);
	free(cq);
}

static void
qp_free(struct weir_mail *mail)
{
	struct shm_qp *qp = container_of(mail, struct shm_qp, object.mail);

	if (qp->link != NULL)
		shm_object_put(&qp->link->object);
	free(qp->requester.sends);
	free(qp->requester.deferred);
	free(qp->responder.recvs);
	free(qp);
}

static bool
qp_alloc_queues(struct shm_qp *qp)
{
	const struct weir_qp_conf *conf = &qp->qp.conf;
	uint32_t sends = rte_align32pow2(RTE_MAX(conf->send_depth, 1u));
	uint32_t recvs = rte_align32pow2(RTE_MAX(conf->recv_depth, 1u));
	size_t list_size = RTE_MAX(conf->max_sges * sizeof(struct weir_sge),
				   sizeof(struct weir_sge) + conf->max_inline);

	qp->requester.mask = sends - 1;
	qp->requester.deferred_size =
		RTE_ALIGN_CEIL(sizeof(struct shm_deferred) + list_size, sizeof(void *));
	qp->requester.sends = calloc(sends, sizeof(struct shm_send));
	/* Not cleared, so that it costs a QP no memory until its link first fills up. */
	qp->requester.deferred = reallocarray(NULL, sends, qp->requester.deferred_size);
	qp->responder.mask = recvs - 1;
	qp->responder.recvs = calloc(recvs, sizeof(struct weir_recv_wr));
	return qp->requester.sends != NULL && qp->requester.deferred != NULL &&
	       qp->responder.recvs != NULL;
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
	qp->object = (struct shm_object){.references = 1, .mail.open = qp_free};
	if (!qp_alloc_queues(qp) || !number_take(qp)) {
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
		shm_object_put(&qp->object);                                                       \
	}

QP_LETTER(on_requester_fail, requester_fail, shm_requester_fail)
QP_LETTER(on_responder_fail, responder_fail, shm_responder_fail)
QP_LETTER(on_requester_detach, requester_detach, shm_requester_forget)
QP_LETTER(on_responder_detach, responder_detach, shm_responder_forget)

static void
qp_mail(struct shm_qp *qp, struct weir_cq *cq, struct weir_mail *mail,
	void (*open)(struct weir_mail *mail))
{
	shm_object_get(&qp->object);
	shm_cq_post(shm_cq_of(cq), mail, open);
}

void
shm_qp_fail(struct shm_qp *qp, enum weir_status status)
{
	uint8_t none = WEIR_STATUS_OK;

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
	shm_event_cancel(&qp->established);
	shm_event_cancel(&qp->ended);
	numbers.qps[index] = NULL;
	numbers.first_free = RTE_MIN(numbers.first_free, index);
	shm_object_put(&qp->object);
}
