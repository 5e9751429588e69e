/* SPDX-License-Identifier: BSD-3-Clause */

/* The verbs driver's table and options, and its share in making CQs and QPs. */

#include <stdlib.h>
#include <string.h>

#include <infiniband/mlx5dv.h>

#include "common/verbs/table.h"
#include "generic.h"

static const struct weir_option options[] = {
	VERBS_SHARED_OPTIONS,
	{VERBS_OPTION(imm, CHOICE), VERBS_ON_OR_OFF,
	 .help = "Use immediates, if the device has them."},
	{VERBS_OPTION(open_read_sinks, CHOICE), .choices = "off|on", .fallback = "off",
	 .help = "Let peers write to whole regions, as iWARP adapters may demand of a read's."},
};

static struct weir_driver verbs_driver;

/* libmlx5 would then abort the process as the control thread destroys a QP during a poll. */
static int
check_adapter(struct ibv_device *adapter)
{
	const char *single = getenv("MLX5_SINGLE_THREADED");

	if (single == NULL || strcmp(single, "1") != 0 || !mlx5dv_is_supported(adapter))
		return 0;
	return weir_fail(ENOTSUP,
			 "MLX5_SINGLE_THREADED=1 takes away locks that verbs needs on %s; unset it",
			 ibv_get_device_name(adapter));
}

static struct ibv_cq *
create_part(struct verbs_cq *cq, uint32_t depth)
{
	return ibv_create_cq(verbs_dev_of(cq->cq.dev)->context, depth, NULL, NULL, 0);
}

static struct ibv_qp *
create_on_device(const struct verbs_dev *dev __rte_unused, struct ibv_pd *pd,
		 struct ibv_qp_init_attr *attr)
{
	return ibv_create_qp(pd, attr);
}

static struct verbs_queue **
place_of(struct generic_cq *cq, uint32_t handle)
{
	return &cq->queues[handle % GENERIC_QUEUES_MAX];
}

static int
queue_list(struct verbs_queue *queue)
{
	struct generic_cq *cq = generic_cq_of(queue->cq);

	for (uint32_t tries = 0; tries < GENERIC_QUEUES_MAX; tries++) {
		if (__atomic_load_n(place_of(cq, ++cq->next_handle), __ATOMIC_RELAXED) != NULL)
			continue;
		queue->handle = cq->next_handle;
		__atomic_store_n(place_of(cq, queue->handle), queue, __ATOMIC_RELEASE);
		return 0;
	}
	return weir_fail(ENOMEM, "a completion queue serves at most %d queues", GENERIC_QUEUES_MAX);
}

static void
queue_forget(struct verbs_queue *queue)
{
	struct verbs_queue **place = place_of(generic_cq_of(queue->cq), queue->handle);

	if (__atomic_load_n(place, __ATOMIC_RELAXED) == queue)
		__atomic_store_n(place, NULL, __ATOMIC_RELAXED);
}

static struct weir_dev *
generic_open(const void *conf, int socket_id __rte_unused)
{
	static const struct verbs_ops ops = {check_adapter, create_part, create_on_device,
					     queue_forget};
	struct verbs_dev *dev = calloc(1, sizeof(*dev));

	if (dev == NULL)
		return weir_fail_no_memory();
	dev->dev.driver = &verbs_driver;
	dev->ops = &ops;
	dev->conf = *(const struct verbs_conf *)conf;
	return verbs_open(dev);
}

static void
generic_destroy_cq(struct weir_cq *base)
{
	struct generic_cq *cq = generic_cq_of(verbs_cq_of(base));

	verbs_cq_finish(&cq->verbs);
	free(cq);
}

static struct weir_cq *
generic_create_cq(struct weir_dev *dev, uint32_t depth)
{
	struct generic_cq *cq = calloc(1, sizeof(*cq));

	if (cq == NULL)
		return weir_fail_no_memory();
	cq->verbs.cq.poll = generic_poll;
	if (verbs_cq_start(&cq->verbs, dev, depth) == 0)
		return &cq->verbs.cq;
	generic_destroy_cq(&cq->verbs.cq);
	return NULL;
}

static int
qp_start(struct verbs_qp *qp)
{
	struct weir_dev *dev = qp->qp.dev;

	qp->qp.post_send = generic_post_send;
	qp->qp.post_recv = generic_post_recv;
	if (queue_list(&qp->sq) < 0 || queue_list(&qp->rq) < 0)
		return -rte_errno;
	if ((dev->caps.flags & WEIR_CAP_IMM) || qp->qp.conf.max_inline >= sizeof(rte_be32_t))
		return 0;
	qp->words = verbs_reg_mr(dev, NULL, (qp->sq.mask + 1) * sizeof(rte_be32_t), 0);
	return qp->words == NULL ? -rte_errno : 0;
}

static struct weir_qp *
generic_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	struct verbs_qp *qp = verbs_qp_create(dev, conf, verbs_dev_of(dev)->pd, sizeof(*qp));

	if (qp == NULL)
		return NULL;
	if (qp_start(qp) == 0)
		return &qp->qp;
	verbs_destroy_qp(&qp->qp);
	return NULL;
}

static struct weir_driver verbs_driver = {
	.name = "verbs",
	.role = WEIR_ROLE_PREFERRED,
	.options = {options, RTE_DIM(options), sizeof(struct verbs_conf)},
	.open = generic_open,
	.create_cq = generic_create_cq,
	.destroy_cq = generic_destroy_cq,
	.create_qp = generic_create_qp,
	VERBS_SHARED_OPERATIONS,
};

WEIR_DRIVER_REGISTER(verbs_driver)
