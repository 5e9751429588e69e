/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating a QP with as much as the device grants, halting it, and destroying it. */

#include <stdlib.h>
#include <string.h>

#include "verbs.h"

/* All of a QP but its sizes. */
struct qp_site {
	const struct verbs_dev *dev;
	struct ibv_pd *pd;
	struct ibv_qp_init_attr attr;
};

/* Lowers "cap" to what was granted, which can be less than was asked for, in silence. */
static struct ibv_qp *
qp_try(const struct qp_site *site, struct ibv_qp_cap *cap)
{
	struct ibv_qp_init_attr attr = site->attr;
	struct ibv_qp *qp;

	attr.qp_type = IBV_QPT_RC;
	attr.cap = *cap;
	errno = EINVAL; /* Not every provider sets it. */
	qp = site->dev->ops->create_qp(site->dev, site->pd, &attr);
	if (qp == NULL)
		return NULL;
	cap->max_send_wr = RTE_MIN(cap->max_send_wr, attr.cap.max_send_wr);
	cap->max_recv_wr = RTE_MIN(cap->max_recv_wr, attr.cap.max_recv_wr);
	cap->max_send_sge = RTE_MIN(cap->max_send_sge, attr.cap.max_send_sge);
	cap->max_inline_data = RTE_MIN(cap->max_inline_data, attr.cap.max_inline_data);
	return qp;
}

static bool
qp_is_possible(const struct qp_site *site, struct ibv_qp_cap cap)
{
	struct ibv_qp *qp = qp_try(site, &cap);

	if (qp != NULL)
		ibv_destroy_qp(qp);
	return qp != NULL;
}

/* Raises one field of a possible "cap" as near to "wanted" as is possible. */
static void
cap_raise(const struct qp_site *site, const struct ibv_qp_cap *cap, uint32_t *field,
	  uint32_t wanted)
{
	uint32_t possible = *field;

	for (*field = wanted; possible < wanted; *field = wanted - (wanted - possible) / 2) {
		if (qp_is_possible(site, *cap))
			possible = *field;
		else
			wanted = *field - 1;
	}
	*field = possible;
}

/* A failure does not say which field is to blame, so each is raised from its least in turn. */
static struct ibv_qp *
qp_create_largest(const struct qp_site *site, struct ibv_qp_cap *cap)
{
	const struct ibv_qp_cap least = {1, 1, 1, 1, 0};
	const struct ibv_qp_cap wanted = *cap;
	struct ibv_qp *qp = qp_try(site, cap);

	if (qp == NULL && qp_is_possible(site, least)) {
		*cap = least;
		cap_raise(site, cap, &cap->max_recv_wr, wanted.max_recv_wr);
		cap_raise(site, cap, &cap->max_send_wr, wanted.max_send_wr);
		cap_raise(site, cap, &cap->max_send_sge, wanted.max_send_sge);
		cap_raise(site, cap, &cap->max_inline_data, wanted.max_inline_data);
		qp = qp_try(site, cap);
	}
	if (qp == NULL)
		weir_fail(errno, "cannot create a queue pair on %s: %s%s", site->dev->dev.name,
			  strerror(errno), verbs_memory_remedy(errno));
	return qp;
}

int
verbs_probe_inline(struct verbs_dev *dev)
{
	struct ibv_cq *cq = ibv_create_cq(dev->context, 2, NULL, NULL, 0);
	const struct qp_site site = {dev, dev->pd, {.send_cq = cq, .recv_cq = cq}};
	struct ibv_qp_cap cap = {1, 1, 1, 1, dev->dev.caps.max_inline};
	struct ibv_qp *qp;

	if (cq == NULL)
		return weir_fail(errno, "cannot create a completion queue on %s: %s%s",
				 dev->dev.name, strerror(errno), verbs_memory_remedy(errno));
	qp = qp_create_largest(&site, &cap);
	if (qp != NULL)
		ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
	dev->dev.caps.max_inline = cap.max_inline_data;
	return qp == NULL ? -rte_errno : 0;
}

static int
qp_create_on_device(struct verbs_qp *qp, struct ibv_pd *pd)
{
	const struct verbs_dev *dev = verbs_dev_of(qp->qp.dev);
	struct weir_qp_conf *conf = &qp->qp.conf;
	const struct qp_site site = {
		.dev = dev,
		.pd = pd,
		.attr = {.qp_context = qp,
			 .send_cq = qp->sq.part->ibv,
			 .recv_cq = qp->rq.part->ibv},
	};
	struct ibv_qp_cap cap = {conf->send_depth, conf->recv_depth, conf->max_sges, 1,
				 conf->max_inline};
	/* Receives may be posted from this state on. rdma_cm supplies the rest later. */
	struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = dev->port};
	int mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS |
		   (dev->is_iwarp ? 0 : IBV_QP_PKEY_INDEX | IBV_QP_PORT);
	int error;

	qp->ibv = qp_create_largest(&site, &cap);
	if (qp->ibv == NULL)
		return -rte_errno;
	conf->send_depth = cap.max_send_wr;
	conf->recv_depth = cap.max_recv_wr;
	conf->max_sges = cap.max_send_sge;
	conf->max_inline = cap.max_inline_data;
	error = ibv_modify_qp(qp->ibv, &init, mask);
	if (error != 0)
		return weir_fail(error, "cannot initialise a queue pair on %s: %s", dev->dev.name,
				 strerror(error));
	return 0;
}

static void
qp_free(struct weir_mail *mail)
{
	struct verbs_qp *qp = container_of(mail, struct verbs_qp, object.mail);

	free(qp->sq.slots);
	free(qp->rq.slots);
	free(qp);
}

struct verbs_qp *
verbs_qp_create(struct weir_dev *dev, const struct weir_qp_conf *conf, struct ibv_pd *pd,
		size_t size)
{
	struct verbs_qp *qp = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(size));
	struct weir_qp_conf *granted;

	if (qp == NULL)
		return weir_fail_no_memory();
	memset(qp, 0, size);
	qp->qp = (struct weir_qp){.dev = dev, .conf = weir_qp_conf_grant(dev, conf)};
	qp->object = (struct hub_object){.references = 1, .mail.open = qp_free};
	LIST_INSERT_HEAD(&verbs_dev_of(dev)->qps, qp, link);
	granted = &qp->qp.conf;
	if (verbs_queue_attach(&qp->sq, qp, conf->send_cq, &granted->send_depth) == 0 &&
	    verbs_queue_attach(&qp->rq, qp, conf->recv_cq, &granted->recv_depth) == 0 &&
	    qp_create_on_device(qp, pd) == 0)
		return qp;
	verbs_destroy_qp(&qp->qp);
	return NULL;
}

void
verbs_qp_halt(struct verbs_qp *qp)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

	if (qp->state == VERBS_DOWN)
		return;
	qp->state = VERBS_DOWN;
	if (!qp->awaits_answer)
		verbs_knock_stop(&qp->knock);
	/* It fails only on a device that has gone, which touches no memory either. */
	ibv_modify_qp(qp->ibv, &attr, IBV_QP_STATE);
	__atomic_store_n(&qp->may_send, true, __ATOMIC_RELEASE);
	verbs_queue_halt(&qp->sq);
	verbs_queue_halt(&qp->rq);
}

void
verbs_qp_bury(struct verbs_qp *qp)
{
	verbs_endpoint_close(&qp->endpoint);
	verbs_knock_stop(&qp->knock);
	if (qp->ibv != NULL)
		ibv_destroy_qp(qp->ibv);
	if (qp->words != NULL)
		verbs_dereg_mr(qp->words);
	LIST_REMOVE(qp, link);
	verbs_queue_detach(&qp->sq);
	verbs_queue_detach(&qp->rq);
	hub_object_put(&verbs_hub, &qp->object);
}

void
verbs_destroy_qp(struct weir_qp *base)
{
	struct verbs_qp *qp = verbs_qp_of(base);

	if (qp->endpoint.id != NULL)
		verbs_disconnect(base);
	hub_event_cancel(&verbs_hub, &qp->outcome);
	hub_event_cancel(&verbs_hub, &qp->ending);
	qp->destroyed = true;
	if (!qp->awaits_answer)
		verbs_qp_bury(qp);
}
