/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Seeded requests go first through libmlx5 and then through the driver. Each must have its effect
 * both times, and leave the same bytes in the rings, the records and the register.
 */

#include <stdlib.h>

#include "twin.h"

#define REQUESTS 100000
#define DEPTH 32
#define BURST_MAX 12
#define SGES_MAX 16
#define SLOT (2 * KIB)
#define POINTED_MAX 1500
#define BLOCK MLX5_SEND_WQE_BB

struct burst {
	uint16_t nb_sends;
	uint16_t nb_recvs;
	struct weir_send_wr sends[BURST_MAX];
	struct weir_sge sges[BURST_MAX][SGES_MAX];
	uint32_t lengths[BURST_MAX];
	struct weir_recv_wr recvs[BURST_MAX];
};

struct trial {
	struct pair ours;
	struct twin a;
	struct twin b;
	unsigned int seed;
	uint32_t requests;
	uint32_t unsignalled;
	uint16_t blocks; /* Of the twin's, that have been renumbered. */
	uint32_t blocks_in_all;
	uint32_t receives;
	uint32_t straddles;
	uint32_t flames;
};

static uint32_t
below(struct trial *trial, uint32_t limit)
{
	return rand_r(&trial->seed) % limit;
}

/* Short lengths, which are of every alignment and fit a CQE, are the likeliest. */
static uint32_t
choose_pieces(struct trial *trial, struct weir_send_wr *wr, struct weir_sge *sges, size_t offset)
{
	const struct weir_qp_conf *conf = &trial->ours.a->qp->conf;
	uint32_t most = wr->flags & WEIR_WR_INLINE ? conf->max_inline : POINTED_MAX;
	uint32_t length = below(trial, 1 + (below(trial, 2) == 0 ? 80 : most));
	uint32_t left = length;

	wr->sges = sges;
	wr->nb_sges = below(trial, 2) == 0 ? 1 : below(trial, conf->max_sges + 1);
	for (uint16_t i = 0; i < wr->nb_sges; i++) {
		uint32_t part = i + 1 == wr->nb_sges ? left : below(trial, left + 1) / 2;

		if (below(trial, 8) == 0)
			part = 0;
		sges[i] = end_sge(trial->ours.a, offset + (length - left) + (size_t)i * 7, part);
		left -= part;
	}
	return length - left;
}

static void
choose_request(struct trial *trial, struct burst *burst, uint16_t i)
{
	static const struct weir_send_wr kinds[] = {
		{.opcode = WEIR_OP_SEND},
		{.opcode = WEIR_OP_SEND},
		{.opcode = WEIR_OP_SEND, .flags = WEIR_WR_IMM},
		{.opcode = WEIR_OP_SEND, .flags = WEIR_WR_IMM},
		{.opcode = WEIR_OP_WRITE, .flags = WEIR_WR_IMM},
		{.opcode = WEIR_OP_WRITE},
		{.opcode = WEIR_OP_READ},
	};
	const struct weir_mr *far = trial->ours.b->mr;
	struct weir_send_wr *wr = &burst->sends[i];
	uint32_t room;

	*wr = kinds[below(trial, RTE_DIM(kinds))];
	wr->id = trial->requests++;
	wr->imm = rand_r(&trial->seed);
	wr->remote_addr = far->remote_addr + (size_t)i * SLOT;
	wr->rkey = far->rkey;
	if (wr->opcode != WEIR_OP_READ && below(trial, 2) == 0)
		wr->flags |= WEIR_WR_INLINE;
	if (below(trial, 3) == 0 || ++trial->unsignalled == DEPTH - BURST_MAX) {
		wr->flags |= WEIR_WR_SIGNAL;
		trial->unsignalled = 0;
	}
	burst->lengths[i] = choose_pieces(trial, wr, burst->sges[i], (size_t)i * SLOT);
	if (wr->opcode != WEIR_OP_SEND && !(wr->flags & WEIR_WR_IMM))
		return;
	room = (wr->opcode == WEIR_OP_SEND ? burst->lengths[i] : 0) + below(trial, 3);
	burst->recvs[burst->nb_recvs++] =
		(struct weir_recv_wr){wr->id, end_sge(trial->ours.b, (size_t)i * SLOT, room)};
}

/* A request's bytes are the pattern of its ID. Its target starts as zeroes. */
static void
lay_out(const struct trial *trial, const struct burst *burst, uint16_t i)
{
	const struct weir_send_wr *wr = &burst->sends[i];
	uint8_t *far = trial->ours.b->memory + (size_t)i * SLOT;
	size_t offset = 0;

	memset(far, 0, burst->lengths[i] + 1);
	if (wr->opcode == WEIR_OP_READ)
		pattern_fill(far, burst->lengths[i], wr->id, 0);
	for (const struct weir_sge *sge = wr->sges; sge < wr->sges + wr->nb_sges; sge++) {
		if (wr->opcode == WEIR_OP_READ)
			memset(sge->addr, 0, sge->length);
		else
			pattern_fill(sge->addr, sge->length, wr->id, offset);
		offset += sge->length;
	}
}

static void
expect_bytes(const struct trial *trial, const struct burst *burst, uint16_t i)
{
	const struct weir_send_wr *wr = &burst->sends[i];
	const uint8_t *far = trial->ours.b->memory + (size_t)i * SLOT;
	size_t offset = 0;

	CHECK(pattern_matches(far, burst->lengths[i], wr->id, 0) && far[burst->lengths[i]] == 0);
	for (const struct weir_sge *sge = wr->sges; sge < wr->sges + wr->nb_sges; sge++) {
		CHECK(pattern_matches(sge->addr, sge->length, wr->id, offset));
		offset += sge->length;
	}
}

struct outcome {
	uint16_t nb_sends;
	uint16_t nb_recvs;
	struct weir_wc sends[DEPTH];
	struct weir_wc recvs[DEPTH];
};

static void
expect_outcome(const struct trial *trial, const struct burst *burst, const struct outcome *outcome)
{
	const struct weir_wc *sent = outcome->sends;
	const struct weir_wc *got = outcome->recvs;

	CHECK_EQ(outcome->nb_recvs, burst->nb_recvs);
	for (uint16_t i = 0; i < burst->nb_sends; i++) {
		const struct weir_send_wr *wr = &burst->sends[i];

		expect_bytes(trial, burst, i);
		if (wr->flags & WEIR_WR_SIGNAL) {
			CHECK(sent < outcome->sends + outcome->nb_sends);
			CHECK(sent->id == wr->id && sent->status == 0 &&
			      sent->opcode == wr->opcode);
			sent++;
		}
		if (wr->opcode != WEIR_OP_SEND && !(wr->flags & WEIR_WR_IMM))
			continue;
		CHECK(got->id == wr->id && got->status == 0 && got->length == burst->lengths[i]);
		CHECK_EQ(got->opcode,
			 wr->opcode == WEIR_OP_SEND ? WEIR_OP_RECV : WEIR_OP_RECV_WRITE);
		CHECK_EQ(got->flags, wr->flags & WEIR_WR_IMM);
		CHECK(got->flags == 0 || got->imm == wr->imm);
		got++;
	}
	CHECK_EQ(sent - outcome->sends, outcome->nb_sends);
}

static void
run_through_libmlx5(struct trial *trial, const struct burst *burst)
{
	struct outcome outcome;

	for (uint16_t i = 0; i < burst->nb_sends; i++)
		lay_out(trial, burst, i);
	twin_post_recv(&trial->b, burst->recvs, burst->nb_recvs);
	twin_post_send(&trial->a, burst->sends, burst->nb_sends);
	adapter_catch_up();
	outcome.nb_sends = twin_poll(&trial->a, outcome.sends, DEPTH);
	outcome.nb_recvs = twin_poll(&trial->b, outcome.recvs, DEPTH);
	expect_outcome(trial, burst, &outcome);
}

/* The twin's WQEs are done with, so they can take the one field that must differ from ours. */
static void
renumber(struct trial *trial, const struct mlx5dv_qp *rings)
{
	while (trial->blocks != be32toh(rings->dbrec[MLX5_SND_DBR])) {
		size_t index = trial->blocks % rings->sq.wqe_cnt;
		struct mlx5_wqe_ctrl_seg *control = RTE_PTR_ADD(rings->sq.buf, index * BLOCK);
		uint32_t size = be32toh(control->qpn_ds) & UINT8_MAX;
		uint32_t blocks = (size + 3) / 4;

		control->qpn_ds = htobe32(qp_number(trial->ours.a) << 8 | size);
		trial->straddles += index + blocks > rings->sq.wqe_cnt;
		trial->blocks += blocks;
		trial->blocks_in_all += blocks;
	}
}

static void
expect_same(const char *what, const uint8_t *ours, const uint8_t *theirs, size_t length)
{
	size_t at = 0;

	if (memcmp(ours, theirs, length) == 0)
		return;
	while (ours[at] == theirs[at])
		at++;
	FAIL("byte %zu of the %s is %#x, and libmlx5's %#x", at, what, ours[at], theirs[at]);
}

static void
expect_same_rings(struct ibv_qp *qp, struct ibv_qp *twin)
{
	struct mlx5dv_qp ours = rings_of(qp);
	struct mlx5dv_qp theirs = rings_of(twin);

	expect_same("send ring", ours.sq.buf, theirs.sq.buf, (size_t)ours.sq.wqe_cnt * BLOCK);
	expect_same("receive ring", ours.rq.buf, theirs.rq.buf,
		    (size_t)ours.rq.wqe_cnt * ours.rq.stride);
	expect_same("records", (uint8_t *)ours.dbrec, (uint8_t *)theirs.dbrec, 2 * sizeof(__be32));
}

/* The model has seen that each holds its WQE's bytes. */
static void
expect_same_doorbell(struct trial *trial)
{
	struct connectx_doorbell ours = connectx_doorbell(qp_number(trial->ours.a));
	struct connectx_doorbell theirs = connectx_doorbell(trial->a.qp->qp_num);

	CHECK(ours.count == 1 && theirs.count == 1);
	CHECK_EQ(ours.bytes, theirs.bytes);
	CHECK_EQ(RTE_PTR_DIFF(ours.at, rings_of(qp_of(trial->ours.a)).bf.reg),
		 RTE_PTR_DIFF(theirs.at, rings_of(trial->a.qp).bf.reg));
	trial->flames += ours.bytes >= BLOCK;
}

static void
run_through_driver(struct trial *trial, const struct burst *burst)
{
	struct end *a = trial->ours.a;
	struct end *b = trial->ours.b;
	struct outcome outcome;

	for (uint16_t i = 0; i < burst->nb_sends; i++)
		lay_out(trial, burst, i);
	CHECK_EQ(b->qp->post_recv(b->qp, burst->recvs, burst->nb_recvs), burst->nb_recvs);
	CHECK_EQ(a->qp->post_send(a->qp, burst->sends, burst->nb_sends), burst->nb_sends);
	expect_same_rings(qp_of(a), trial->a.qp);
	expect_same_rings(qp_of(b), trial->b.qp);
	expect_same_doorbell(trial);
	adapter_catch_up();
	outcome.nb_sends = a->sends.cq->poll(a->sends.cq, outcome.sends, DEPTH);
	outcome.nb_recvs = b->recvs.cq->poll(b->recvs.cq, outcome.recvs, DEPTH);
	expect_outcome(trial, burst, &outcome);
}

/* So that a byte that is left unwritten shows. */
static struct twin
twin_with_junk(const struct end *end)
{
	struct twin twin = twin_open(end);
	const struct mlx5dv_qp both[] = {rings_of(qp_of(end)), rings_of(twin.qp)};

	CHECK(both[0].sq.wqe_cnt == both[1].sq.wqe_cnt && both[0].rq.wqe_cnt == both[1].rq.wqe_cnt);
	for (size_t i = 0; i < RTE_DIM(both); i++) {
		pattern_fill(both[i].sq.buf, (size_t)both[i].sq.wqe_cnt * BLOCK, 1, 0);
		pattern_fill(both[i].rq.buf, (size_t)both[i].rq.wqe_cnt * both[i].rq.stride, 2, 0);
	}
	return twin;
}

static void
run_trial(struct end_conf conf, unsigned int seed)
{
	struct trial trial = {.ours = pair_open(conf), .seed = seed};
	struct mlx5dv_qp twin_rings;

	trial.a = twin_with_junk(trial.ours.a);
	trial.b = twin_with_junk(trial.ours.b);
	twins_join(&trial.a, &trial.b);
	twin_rings = rings_of(trial.a.qp);
	while (trial.requests < REQUESTS) {
		struct burst burst = {
			.nb_sends = below(&trial, 2) == 0 ? 1 : 1 + below(&trial, BURST_MAX)};

		for (uint16_t i = 0; i < burst.nb_sends; i++)
			choose_request(&trial, &burst, i);
		trial.receives += burst.nb_recvs;
		run_through_libmlx5(&trial, &burst);
		renumber(&trial, &twin_rings);
		run_through_driver(&trial, &burst);
	}
	CHECK(trial.blocks_in_all > UINT16_MAX && trial.receives > UINT16_MAX);
	CHECK(trial.straddles > 100 && trial.flames > 1000);
	twin_close(&trial.a);
	twin_close(&trial.b);
}

/* The wide run also has the longest WQEs, and the adapter's older kind of CQE. */
MLX5_TEST(oracle, requests_give_the_bytes_that_libmlx5_gives)
{
	struct end_conf conf = {.depth = DEPTH, .cq_depth = 2 * DEPTH};

	if (entries_are_wide()) {
		connectx.cqe_version_0 = true;
		conf.options = "max_inline=1024";
		conf.max_inline = 1024;
		conf.max_sges = SGES_MAX;
	}
	run_trial(conf, 1 + entries_are_wide());
}
