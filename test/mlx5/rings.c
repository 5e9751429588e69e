/* SPDX-License-Identifier: BSD-3-Clause */

/* A CQ's counters past their wraps, and a CQ of several rings. */

#include "mlx5/dv.h"
#include "suite.h"

/* Getting there honestly would take minutes, so both sides are set to a few laps before. */
static void
cross_wrap(uint32_t wrap)
{
	struct pair pair = pair_open((struct end_conf){.cq_depth = 31});
	struct dv_ring *ring = &dv_cq_of(verbs_cq_of(pair.b->recvs.cq))->rings[0];
	const uint32_t start = wrap - 2 * ring->count;

	ring->consumed = start;
	*ring->record = htobe32(start & 0xffffff);
	connectx_set_entry_count(qp_number(pair.b), start);
	for (uint32_t id = 0; id < 5 * ring->count; id++) {
		end_recv(pair.b, id, 0, 8);
		end_send(pair.a, id, 0, 8);
		inbox_expect(&pair.b->recvs, id, WEIR_STATUS_OK);
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK);
		CHECK_EQ(connectx_unread_entries(), 0);
	}
}

MLX5_TEST(rings, a_cq_passes_the_wraps_of_its_record_and_of_its_count)
{
	cross_wrap(1u << 24);
	cross_wrap(0);
}

MLX5_TEST(rings, the_parts_of_a_cq_take_turns)
{
	struct end *host =
		end_open((struct end_conf){.options = "max_cq_depth=20", .one_cq = true});
	struct weir_cq *cq = host->sends.cq;
	struct weir_wc wcs[2];

	for (uint32_t i = 0; i < RTE_DIM(wcs); i++) {
		struct end *end = end_open((struct end_conf){.host = host});

		for (uint32_t n = 0; n < END_DEPTH; n++)
			end_recv(end, i, 0, 8);
		host->driver->disconnect(end->qp);
	}
	adapter_catch_up();
	for (uint32_t n = 0; n < END_DEPTH; n++) {
		CHECK(cq->poll(cq, &wcs[0], 1) == 1 && cq->poll(cq, &wcs[1], 1) == 1);
		CHECK(wcs[0].id != wcs[1].id);
	}
}
