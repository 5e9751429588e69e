/* SPDX-License-Identifier: BSD-3-Clause */

/* Using what a device grants, and what the driver hands it. */

#include <unistd.h>

#include "adapter.h"
#include "suite.h"

static void
limit_adapter(struct ibv_qp_cap most)
{
	adapter.limited = true;
	adapter.most = most;
}

static void
expect_inline_limit(uint32_t limit, bool grants_less)
{
	struct link link;

	limit_adapter((struct ibv_qp_cap){1024, 1024, 16, 16, limit});
	adapter.grants_less = grants_less;
	adapter.longest_inline = 0;
	link = link_open("inline_max=220," FIXED_WINDOW(2));
	CHECK_EQ(probe_qp(link.a)->conf.max_inline, limit);
	for (uint32_t length = limit > 0 ? limit - 1 : 0; length <= limit + 1; length++) {
		set_lengths(link.a, length, length);
		transfer(link.a, 10);
	}
	CHECK_EQ(adapter.longest_inline, limit);
	CHECK_GE(probe_get(link.b, "tx_grants_bare"), 5);
	link_close(link);
}

RXE_TEST(limits, inline_size_steps_down_to_what_creation_allows)
{
	expect_inline_limit(0, false);
	expect_inline_limit(101, false);
	expect_inline_limit(128, false);
}

RXE_TEST(limits, inline_size_that_is_silently_lowered_is_noticed)
{
	expect_inline_limit(0, true);
	expect_inline_limit(101, true);
}

SIW_TEST(limits, siw_gives_the_inline_size_that_it_has)
{
	uint32_t granted = probe_qp(link_open("inline_max=220").a)->conf.max_inline;

	CHECK(granted >= 64 && granted < 128);
}

VERBS_TEST(limits, depths_and_gather_entries_step_down_each_by_itself)
{
	const struct weir_qp_conf *granted;
	struct link link;

	limit_adapter((struct ibv_qp_cap){21, 11, 3, 1, 40});
	link = link_open("");
	granted = &probe_qp(link.a)->conf;
	CHECK(granted->send_depth == 21 && granted->recv_depth == 11);
	CHECK(granted->max_sges == 3 && granted->max_inline == 40);
	set_lengths(link.a, 0, 8 * FRAME);
	exchange(link, 200);
	link_close(link);
}

VERBS_TEST(limits, completion_queues_that_come_small_are_joined)
{
	struct link links[6];
	struct node *a;
	struct node *b;

	adapter.most_cq_entries = 300;
	a = node_open("");
	b = node_open("");
	for (size_t i = 0; i < RTE_DIM(links); i++)
		links[i] = link_between(a, b);
	for (size_t i = 0; i < RTE_DIM(links); i++)
		CHECK_EQ(offer(links[i].a, BURST), BURST);
	for (size_t i = 0; i < RTE_DIM(links); i++) {
		take_all(links[i].b);
		link_close(links[i]);
	}
}

VERBS_TEST(limits, device_too_small_for_a_channel_says_so)
{
	struct node *b = node_open("");
	struct probe *probe;

	node_listen(b, NULL);
	limit_adapter((struct ibv_qp_cap){2, 2, 1, 1, 0});
	probe = probe_connect(node_open(""), &b->uri, NULL);
	EXPECT_CLOSED(probe, -EIO);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "2 sends and 2 receives");
}

RXE_TEST(limits, device_that_drops_empty_sends_connects_and_works_without_immediates)
{
	struct link link;

	adapter.drops_empty_sends = true;
	link_release(link_open(""));
	link = link_open_with(FIXED_WINDOW(2), "imm=off");
	set_lengths(link.a, 0, 1);
	transfer(link.a, 50);
	link_close(link);
}

VERBS_TEST(limits, on_demand_paging_is_refused_where_there_is_none)
{
	struct uri either = uri_of("rdma", target_host());

	CHECK_EQ(node_open_dev(node_create("on_demand=on"), ""), -ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), "no on-demand paging");
	CHECK(probe_connect(node_create("on_demand=on"), &either, NULL) == NULL);
	CHECK_EQ(rte_errno, ENOTSUP);
	CHECK(weir_chan_listen(node_create("on_demand=on")->poller, either.text, NULL, NULL) ==
	      NULL);
}

VERBS_TEST(limits, burst_is_one_chain_and_one_doorbell)
{
	struct link link = link_open(FIXED_WINDOW(64) ",signal_interval=64");

	settle();
	adapter.doorbells = adapter.requests = 0;
	CHECK_EQ(offer(link.a, BURST), BURST);
	CHECK_EQ(adapter.requests, BURST);
	CHECK_EQ(adapter.doorbells, 1);
	take_all(link.b);
}

VERBS_TEST(limits, siw_alone_signals_every_request_of_a_page_and_the_caller_sees_none)
{
	struct pair pair = pair_open((struct end_conf){0});
	const uint32_t page = getpagesize();

	for (uint32_t length = page - 1; length <= page + 1; length++) {
		struct weir_sge sge = end_sge(pair.a, 0, length);
		struct weir_send_wr wr = remote_wr(length, WEIR_OP_WRITE, &sge, pair.b->mr, 0);

		wr.flags = 0;
		end_post(pair.a, wr);
	}
	end_post(pair.a, send_wr(1, WEIR_OP_WRITE, NULL));
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	CHECK_EQ(adapter.longest_unsignalled, target_is_siw() ? page - 1 : page + 1);
}

RXE_TEST(limits, transport_options_reach_the_queue_pair)
{
	static const char options[] = "traffic_class=104,ack_timeout=17,retry_count=3";
	struct ibv_qp_init_attr ignored;
	struct ibv_qp_attr attr;
	struct node *b = node_open_with("", options);
	struct ibv_qp *qps[2];
	struct probe *probe;

	node_listen(b, NULL);
	b->frozen = true;
	probe = probe_connect(node_open_with("", options), &b->uri, NULL);
	WAIT(probe_qp(probe) != NULL);
	qps[0] = adapter.latest_qp;
	b->frozen = false;
	probe_await_writable(probe);
	qps[1] = adapter.latest_qp;
	CHECK(qps[0] != qps[1]);
	for (size_t i = 0; i < RTE_DIM(qps); i++) {
		CHECK_EQ(ibv_query_qp(qps[i], &attr, IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT,
				      &ignored),
			 0);
		CHECK_EQ(attr.ah_attr.grh.traffic_class, 104);
		CHECK(attr.timeout == 17 && attr.retry_cnt == 3);
	}
}
