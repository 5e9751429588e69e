/* SPDX-License-Identifier: BSD-3-Clause */

#include "twin.h"

#define BURST_MAX 32
#define SGES_MAX 16

struct twin
twin_open(const struct end *end)
{
	const struct weir_qp_conf *conf = &end->qp->conf;
	struct ibv_context *context = qp_of(end)->context;
	struct ibv_parent_domain_init_attr domain = {.pd = end_domain(end)};
	struct ibv_qp_init_attr_ex attr = {
		.cap = {conf->send_depth, conf->recv_depth, conf->max_sges, 1, conf->max_inline},
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct twin twin;

	twin.thread = domain.td = ibv_alloc_td(context, &(struct ibv_td_init_attr){0});
	CHECK(twin.thread != NULL);
	twin.domain = attr.pd = ibv_alloc_parent_domain(context, &domain);
	twin.cq = attr.send_cq = attr.recv_cq =
		ibv_create_cq(context, 2 * conf->send_depth, NULL, NULL, 0);
	CHECK(twin.domain != NULL && twin.cq != NULL);
	twin.qp = ibv_create_qp_ex(context, &attr);
	CHECK(twin.qp != NULL);
	return twin;
}

static void
twin_aim(const struct twin *twin, const struct twin *peer)
{
	struct ibv_qp_attr attr = {
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
		.dest_qp_num = peer->qp->qp_num,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		CHECK_EQ(ibv_modify_qp(twin->qp, &attr,
				       IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_DEST_QPN),
			 0);
}

void
twins_join(const struct twin *a, const struct twin *b)
{
	twin_aim(a, b);
	twin_aim(b, a);
}

void
twin_close(const struct twin *twin)
{
	CHECK(ibv_destroy_qp(twin->qp) == 0 && ibv_destroy_cq(twin->cq) == 0);
	CHECK(ibv_dealloc_pd(twin->domain) == 0 && ibv_dealloc_td(twin->thread) == 0);
}

static struct ibv_sge
sge_of(const struct weir_sge *sge)
{
	return (struct ibv_sge){(uintptr_t)sge->addr, sge->length, sge->lkey};
}

static enum ibv_wr_opcode
opcode_of(const struct weir_send_wr *wr)
{
	if (wr->opcode == WEIR_OP_READ)
		return IBV_WR_RDMA_READ;
	if (wr->opcode == WEIR_OP_WRITE)
		return wr->flags & WEIR_WR_IMM ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	return wr->flags & WEIR_WR_IMM ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
}

void
twin_post_send(const struct twin *twin, const struct weir_send_wr *wrs, uint16_t count)
{
	struct ibv_sge sges[BURST_MAX][SGES_MAX];
	struct ibv_send_wr chain[BURST_MAX];
	struct ibv_send_wr *refused;

	for (uint16_t i = 0; i < count; i++) {
		chain[i] = (struct ibv_send_wr){
			.wr_id = wrs[i].id,
			.next = i + 1 < count ? &chain[i + 1] : NULL,
			.sg_list = sges[i],
			.num_sge = wrs[i].nb_sges,
			.opcode = opcode_of(&wrs[i]),
			.send_flags = (wrs[i].flags & WEIR_WR_SIGNAL ? IBV_SEND_SIGNALED : 0) |
				      (wrs[i].flags & WEIR_WR_INLINE ? IBV_SEND_INLINE : 0),
			.imm_data = wrs[i].imm,
			.wr.rdma = {wrs[i].remote_addr, wrs[i].rkey},
		};
		for (uint16_t j = 0; j < wrs[i].nb_sges; j++)
			sges[i][j] = sge_of(&wrs[i].sges[j]);
	}
	connectx_before_post();
	CHECK_EQ(ibv_post_send(twin->qp, chain, &refused), 0);
	connectx_after_post(twin->qp->qp_num);
}

void
twin_post_recv(const struct twin *twin, const struct weir_recv_wr *wrs, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		struct ibv_sge sge = sge_of(&wrs[i].sge);
		struct ibv_recv_wr wr = {.wr_id = wrs[i].id, .sg_list = &sge, .num_sge = 1};
		struct ibv_recv_wr *refused;

		CHECK_EQ(ibv_post_recv(twin->qp, &wr, &refused), 0);
	}
}

static struct weir_wc
completion_of(const struct ibv_wc *wc)
{
	bool has_imm = wc->wc_flags & IBV_WC_WITH_IMM;

	CHECK_EQ(wc->status, IBV_WC_SUCCESS);
	if (wc->opcode & IBV_WC_RECV)
		return (struct weir_wc){
			.id = wc->wr_id,
			.length = wc->byte_len,
			.imm = has_imm ? wc->imm_data : 0,
			.opcode = wc->opcode == IBV_WC_RECV ? WEIR_OP_RECV : WEIR_OP_RECV_WRITE,
			.flags = has_imm ? WEIR_WR_IMM : 0,
		};
	return (struct weir_wc){
		.id = wc->wr_id,
		.opcode = wc->opcode == IBV_WC_SEND	    ? WEIR_OP_SEND
			  : wc->opcode == IBV_WC_RDMA_WRITE ? WEIR_OP_WRITE
							    : WEIR_OP_READ,
	};
}

uint16_t
twin_poll(const struct twin *twin, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;
	struct ibv_wc wc;

	while (count < max && ibv_poll_cq(twin->cq, 1, &wc) == 1)
		wcs[count++] = completion_of(&wc);
	return count;
}
