/* SPDX-License-Identifier: BSD-3-Clause */

#include "spy.h"

struct spy spy;

static struct weir_qp real;

static uint16_t
spy_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count)
{
	uint16_t posted = real.post_send(qp, wrs, count);

	spy.doorbells++;
	spy.short_posts += posted < count;
	for (const struct weir_send_wr *wr = wrs; wr < wrs + posted; wr++, spy.sends++) {
		spy.signalled += (wr->flags & WEIR_WR_SIGNAL) != 0;
		if (spy.sends < SPY_KEPT)
			spy.first_sends[spy.sends] = (struct spied_send){
				wr->opcode, wr->flags, wr->nb_sges,
				wr->nb_sges == 0 ? (struct weir_sge){0} : wr->sges[0]};
	}
	return posted;
}

static uint16_t
spy_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count)
{
	uint16_t posted = real.post_recv(qp, wrs, count);

	for (uint16_t i = 0; i < posted; i++, spy.recvs++)
		if (spy.recvs < SPY_KEPT)
			spy.first_recvs[spy.recvs] = wrs[i].sge.addr;
	return posted;
}

void
spy_on(const struct probe *probe)
{
	struct weir_qp *qp = probe_qp(probe);

	CHECK(qp->post_send != spy_post_send);
	memset(&spy, 0, sizeof(spy));
	real = *qp;
	qp->post_send = spy_post_send;
	qp->post_recv = spy_post_recv;
}

bool
spy_saw_send_from(const void *addr)
{
	for (size_t i = 0; i < SPY_KEPT; i++)
		if (spy.first_sends[i].first.addr == addr)
			return true;
	return false;
}

bool
spy_saw_recv_into(const void *addr)
{
	for (size_t i = 0; i < SPY_KEPT; i++)
		if (spy.first_recvs[i] == addr)
			return true;
	return false;
}
