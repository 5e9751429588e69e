/* SPDX-License-Identifier: BSD-3-Clause */

/* Credits, with the kernel's own counters as the witness. */

#include "adapter.h"
#include "common/rxe.h"
#include "suite.h"

#define MESSAGES 1500u

static void
saturate_slow_readers(struct link link)
{
	struct probe *ends[] = {link.a, link.b};
	struct patience patience = patience_start();

	set_lengths(link.a, 0, 3 * FRAME);
	set_lengths(link.b, 0, 3 * FRAME);
	for (uint32_t turn = 0; link.a->received + link.b->received < 2 * MESSAGES; turn++) {
		CHECK(patience_holds(&patience) && !probe_is_closed(link.a));
		for (size_t i = 0; i < RTE_DIM(ends); i++) {
			offer(ends[i], RTE_MIN(MESSAGES - ends[i]->sent, BURST));
			if (turn % 8 == 0)
				take(ends[i], 3);
		}
		step();
	}
	for (size_t i = 0; i < RTE_DIM(ends); i++)
		CHECK_GE(probe_get(ends[i], "tx_no_credit"), 100);
}

VERBS_TEST(rnr, slow_readers_get_every_byte_and_the_kernel_counts_no_rnr)
{
	static const char *const devices[] = {"", "imm=off,max_inline=0"};
	struct rnr_counts before = rnr_counts();
	struct rnr_counts after;

	for (size_t i = 0; i < RTE_DIM(devices); i++) {
		struct link link = link_open_with("window_max=8", devices[i]);
		struct ibv_qp_init_attr ignored;
		struct ibv_qp_attr attr;

		CHECK_EQ(ibv_query_qp(adapter.latest_qp, &attr,
				      IBV_QP_RNR_RETRY | IBV_QP_MIN_RNR_TIMER, &ignored),
			 0);
		CHECK(target_is_siw() || attr.rnr_retry == 0);
		CHECK(target_is_siw() || rnr_timer_is_short(attr.min_rnr_timer));
		saturate_slow_readers(link);
		link_close(link);
	}
	after = rnr_counts();
	CHECK_EQ(after.sent, before.sent);
	CHECK_EQ(after.received, before.received);
}

static struct pair
pair_overrun(void)
{
	struct pair pair = pair_open((struct end_conf){0});

	end_recv_many(pair.b, 4, KIB);
	for (uint32_t i = 0; i < 5; i++)
		end_send(pair.a, i, 0, KIB);
	for (uint32_t i = 0; i < 4; i++)
		inbox_expect(&pair.a->sends, i, WEIR_STATUS_OK);
	return pair;
}

RXE_TEST(rnr, one_send_beyond_the_receives_raises_both_counters)
{
	struct rnr_counts before = rnr_counts();
	struct rnr_counts after;

	inbox_expect(&pair_overrun().a->sends, 4, WEIR_STATUS_RNR);
	after = rnr_counts();
	CHECK(after.sent > before.sent && after.received > before.received);
}

SIW_TEST(rnr, one_send_beyond_the_receives_breaks_the_connection)
{
	struct pair pair = pair_overrun();

	end_expect_event(pair.a, WEIR_DEV_DISCONNECTED);
	end_expect_event(pair.b, WEIR_DEV_DISCONNECTED);
}
