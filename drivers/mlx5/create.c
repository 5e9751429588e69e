/* SPDX-License-Identifier: BSD-3-Clause */

/* Making CQs and QPs through libmlx5, and learning where their rings are. */

#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>

#include <weir.h>

#include "io.h"

/* Without this list, libmlx5 leaves room in every request for binding a memory window. */
#define OPERATIONS_USED                                                                            \
	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE |          \
	 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ)

static bool
ring_adopt(struct dv_ring *ring, struct ibv_cq *ibv)
{
	struct mlx5dv_cq shown = {0};
	struct mlx5dv_obj object = {.cq = {ibv, &shown}};

	if (mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ) != 0 || !rte_is_power_of_2(shown.cqe_cnt))
		return false;
	*ring = (struct dv_ring){
		.first = (char *)shown.buf + shown.cqe_size - sizeof(struct mlx5_cqe64),
		.count = shown.cqe_cnt,
		.entry_size = shown.cqe_size,
		.record = shown.dbrec,
	};
	for (uint32_t i = 0; i < ring->count; i++)
		dv_ring_entry(ring, i)->op_own |= MLX5_CQE_OWNER_MASK;
	return true;
}

struct ibv_cq *
dv_create_part(struct verbs_cq *cq, uint32_t depth)
{
	const struct dv_dev *dev = dv_dev_of(cq->cq.dev);
	struct ibv_cq_init_attr_ex attr = {.cqe = depth};
	struct mlx5dv_cq_init_attr own = {
		.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
		.cqe_size = dev->cqe_size,
	};
	struct ibv_cq *ibv = ibv_cq_ex_to_cq(mlx5dv_create_cq(dev->verbs.context, &attr, &own));

	if (ibv == NULL || ring_adopt(&dv_cq_of(cq)->rings[cq->nb_parts], ibv))
		return ibv;
	ibv_destroy_cq(ibv);
	errno = ENOTSUP;
	return NULL;
}

struct weir_cq *
dv_create_cq(struct weir_dev *dev, uint32_t depth)
{
	struct dv_cq *cq = calloc(1, sizeof(*cq));

	if (cq == NULL)
		return weir_fail_no_memory();
	cq->verbs.cq.poll = dv_poll;
	if (verbs_cq_start(&cq->verbs, dev, depth) == 0)
		return &cq->verbs.cq;
	dv_destroy_cq(&cq->verbs.cq);
	return NULL;
}

void
dv_destroy_cq(struct weir_cq *base)
{
	struct dv_cq *cq = dv_cq_of(verbs_cq_of(base));

	verbs_cq_finish(&cq->verbs);
	if (cq->domain != NULL) {
		ibv_dealloc_pd(cq->domain);
		ibv_dealloc_td(cq->thread);
	}
	free(cq);
}

/* All QPs of a thread domain get one register, which nobody else has. There may be none left. */
static void
cq_claim_register(struct dv_cq *cq)
{
	const struct verbs_dev *dev = verbs_dev_of(cq->verbs.cq.dev);
	struct ibv_parent_domain_init_attr attr = {.pd = dev->pd};

	attr.td = ibv_alloc_td(dev->context, &(struct ibv_td_init_attr){0});
	cq->domain = attr.td == NULL ? NULL : ibv_alloc_parent_domain(dev->context, &attr);
	if (cq->domain != NULL) {
		cq->thread = attr.td;
		return;
	}
	if (!cq->went_without)
		WEIR_LOG(INFO, "%s has no doorbell register to spare (%s), so BlueFlame is off",
			 dev->dev.name, strerror(errno));
	cq->went_without = true;
	if (attr.td != NULL)
		ibv_dealloc_td(attr.td);
}

static bool
ring_is_usable(uint32_t count, uint32_t stride, uint32_t expected_stride)
{
	return rte_is_power_of_2(count) && count <= DV_RING_MAX && stride == expected_stride;
}

static bool
qp_show(struct ibv_qp *ibv, struct mlx5dv_qp *shown)
{
	struct mlx5dv_obj object = {.qp = {ibv, shown}};

	*shown = (struct mlx5dv_qp){0};
	return mlx5dv_init_obj(&object, MLX5DV_OBJ_QP) == 0;
}

/*
 * post.c relies on this: the send ring holds the full depth of the longest WQE, and a receive
 * is one pointer, which it is not with WQE signatures.
 */
static bool
qp_is_usable(struct ibv_qp *ibv, const struct ibv_qp_cap *asked)
{
	uint32_t data = RTE_MAX(asked->max_send_sge * DV_SEGMENT,
				asked->max_inline_data + (uint32_t)sizeof(rte_be32_t));
	uint32_t blocks = RTE_ALIGN_CEIL(2 * DV_SEGMENT + data, DV_BLOCK) / DV_BLOCK;
	struct mlx5dv_qp shown;

	return qp_show(ibv, &shown) &&
	       ring_is_usable(shown.sq.wqe_cnt, shown.sq.stride, DV_BLOCK) &&
	       ring_is_usable(shown.rq.wqe_cnt, shown.rq.stride, DV_SEGMENT) &&
	       shown.sq.wqe_cnt / blocks >= asked->max_send_wr &&
	       shown.rq.wqe_cnt >= asked->max_recv_wr;
}

struct ibv_qp *
dv_create_on_device(const struct verbs_dev *dev, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = OPERATIONS_USED,
	};
	struct mlx5dv_qp_init_attr own = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = container_of(dev, const struct dv_dev, verbs)->scatter_to_cqe
					? 0
					: MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};
	struct ibv_qp *ibv = mlx5dv_create_qp(dev->context, &extended, &own);

	if (ibv == NULL)
		return NULL;
	if (!qp_is_usable(ibv, &attr->cap)) {
		ibv_destroy_qp(ibv);
		errno = ENOTSUP;
		return NULL;
	}
	attr->cap = extended.cap;
	return ibv;
}

static void
sq_choose_register(struct dv_sq *sq, struct dv_cq *cq, const struct mlx5dv_qp *shown)
{
	if (cq->domain == NULL) {
		sq->shared_doorbell.base = shown->bf.reg;
		sq->doorbell = &sq->shared_doorbell;
		return;
	}
	sq->doorbell = &cq->doorbell;
	/* Only the domain's first QP sets it up. From then on it is the poller's. */
	if (cq->doorbell.base != NULL)
		return;
	cq->doorbell = (struct dv_register){
		.base = shown->bf.reg,
		.half = shown->bf.size,
		.blueflame_max = dv_dev_of(cq->verbs.cq.dev)->blueflame ? shown->bf.size : 0,
	};
}

static void
qp_adopt(struct dv_qp *qp, const struct mlx5dv_qp *shown)
{
	uint32_t number = qp->verbs.ibv->qp_num;

	qp->verbs.qp.post_send = dv_post_send;
	qp->verbs.qp.post_recv = dv_post_recv;
	qp->sq.queue = (struct dv_queue){
		.verbs = &qp->verbs.sq,
		.key = dv_key(number, false),
		.number = number,
		.ring = shown->sq.buf,
		.mask = shown->sq.wqe_cnt - 1,
		.record = &shown->dbrec[MLX5_SND_DBR],
	};
	qp->rq = (struct dv_queue){
		.verbs = &qp->verbs.rq,
		.key = dv_key(number, true),
		.number = number,
		.ring = shown->rq.buf,
		.mask = shown->rq.wqe_cnt - 1,
		.record = &shown->dbrec[MLX5_RCV_DBR],
	};
	sq_choose_register(&qp->sq, dv_cq_of(qp->verbs.sq.cq), shown);
}

struct weir_qp *
dv_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	size_t nb_buffers = rte_align32pow2(weir_qp_conf_grant(dev, conf).recv_depth);
	struct dv_cq *send_cq = dv_cq_of(verbs_cq_of(conf->send_cq));
	struct mlx5dv_qp shown;
	struct verbs_qp *qp;

	if (send_cq->domain == NULL)
		cq_claim_register(send_cq);
	qp = verbs_qp_create(dev, conf, send_cq->domain ?: verbs_dev_of(dev)->pd,
			     sizeof(struct dv_qp) + nb_buffers * sizeof(void *));
	if (qp == NULL)
		return NULL;
	RTE_VERIFY(qp_show(qp->ibv, &shown));
	qp_adopt(dv_qp_of(qp), &shown);
	return &qp->qp;
}
