/* SPDX-License-Identifier: BSD-3-Clause */

/* Each hook does what the tests that lean on it believe. */

#include "suite.h"

static uint16_t
post_chain(struct end *end, uint16_t count, uint8_t flags)
{
	struct weir_send_wr wrs[END_DEPTH];

	for (uint16_t i = 0; i < count; i++)
		wrs[i] = (struct weir_send_wr){.id = i, .opcode = WEIR_OP_WRITE, .flags = flags};
	return end->qp->post_send(end->qp, wrs, count);
}

SIM_TEST(hooks, held_send_neither_arrives_nor_completes)
{
	struct pair pair = pair_with("");

	weir_sim_set_quirks(pair.a->qp, WEIR_SIM_HOLD_SENDS);
	end_recv(pair.b, 1, 0, 8);
	end_send(pair.a, 2, 0, 8);
	ends_settle();
	CHECK_EQ(weir_sim_qp_stats(pair.b->qp).recvs_ready, 1);
	weir_sim_set_quirks(pair.a->qp, WEIR_SIM_HOLD_ACKS);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
	ends_settle();
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
	weir_sim_set_quirks(pair.a->qp, 0);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
}

SIM_TEST(hooks, nth_post_is_refused_once)
{
	struct pair pair = pair_with("");
	struct weir_recv_wr recvs[3] = {0};

	weir_sim_refuse_send(pair.a->qp, 5, EINVAL);
	CHECK_EQ(post_chain(pair.a, 8, 0), 4);
	CHECK_EQ(rte_errno, EINVAL);
	CHECK_EQ(post_chain(pair.a, 8, 0), 8);
	weir_sim_refuse_recv(pair.a->qp, 2, EAGAIN);
	CHECK_EQ(pair.a->qp->post_recv(pair.a->qp, recvs, 3), 1);
	CHECK_EQ(rte_errno, EAGAIN);
	CHECK_EQ(weir_sim_stats().injected_faults, 2);
	CHECK_EQ(weir_sim_stats().full_posts + weir_sim_stats().invalid_posts, 0);
}

SIM_TEST(hooks, nth_send_fails_and_those_after_it_flush)
{
	struct pair pair = pair_with("");

	weir_sim_fail_send(pair.a->qp, 3, WEIR_STATUS_PEER_LOST);
	CHECK_EQ(post_chain(pair.a, 8, 0), 8);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_PEER_LOST);
	for (uint32_t id = 3; id < 8; id++)
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_FLUSHED);
}

SIM_TEST(hooks, asynchronous_fault_flushes_and_is_reported)
{
	struct pair pair = pair_with("");

	end_recv(pair.a, 1, 0, 8);
	weir_sim_fail_qp(pair.a->qp, WEIR_STATUS_FATAL);
	CHECK_EQ(end_expect_event(pair.a, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_FATAL);
	inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_FLUSHED);
}

SIM_TEST(hooks, send_to_a_silent_peer_fails_after_the_retry_timeout)
{
	struct pair pair = pair_with("retry_timeout=20ms");
	uint64_t start = weir_sim_clock();

	weir_sim_set_quirks(pair.b->qp, WEIR_SIM_SILENT);
	end_destroy_qp(pair.b);
	CHECK_EQ(post_chain(pair.a, 1, 0), 1);
	inbox_expect(&pair.a->sends, 0, WEIR_STATUS_PEER_LOST);
	CHECK_EQ((weir_sim_clock() - start) / MS, 20);
	CHECK_EQ(end_event_count(pair.a), 0);
	CHECK_EQ(weir_sim_stats().retry_timeouts, 1);
}

SIM_TEST(hooks, brief_silence_loses_nothing)
{
	struct pair pair = pair_with("retry_timeout=off");

	weir_sim_set_quirks(pair.b->qp, WEIR_SIM_SILENT);
	CHECK_EQ(post_chain(pair.a, 1, WEIR_WR_SIGNAL), 1);
	ends_settle();
	weir_sim_advance(3600000 * MS);
	ends_settle();
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
	weir_sim_set_quirks(pair.b->qp, 0);
	inbox_expect(&pair.a->sends, 0, WEIR_STATUS_OK);
}

SIM_TEST(hooks, disconnect_event_can_be_dropped)
{
	struct pair pair = pair_with("");

	weir_sim_set_quirks(pair.b->qp, WEIR_SIM_DROP_DISCONNECT);
	pair.a->driver->disconnect(pair.a->qp);
	ends_settle();
	CHECK_EQ(end_event_count(pair.b), 0);
}

SIM_TEST(hooks, hurried_disconnect_event_overtakes_completions)
{
	struct pair pair = pair_with("delay=1ms");
	struct weir_cq *cq = pair.b->recvs.cq;
	struct weir_dev_event event;
	struct weir_wc wc;

	weir_sim_set_quirks(pair.b->qp, WEIR_SIM_HOLD_POLLS);
	end_recv(pair.b, 1, 0, 8);
	end_send(pair.a, 2, 0, 8);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	weir_sim_set_quirks(pair.b->qp, WEIR_SIM_HURRY_DISCONNECT);
	pair.a->driver->disconnect(pair.a->qp);
	CHECK_EQ(cq->poll(cq, &wc, 1), 0);
	CHECK(pair.b->driver->next_event(&event) && event.type == WEIR_DEV_DISCONNECTED);
	CHECK(cq->poll(cq, &wc, 1) == 1 && wc.status == WEIR_STATUS_OK);
}

SIM_TEST(hooks, removed_device_never_flushes_and_makes_nothing_new)
{
	struct pair pair = pair_with("");
	struct end *late = end_open((struct end_conf){0});

	end_recv(pair.b, 1, 0, 8);
	weir_sim_remove(pair.b->dev);
	end_expect_event(pair.b, WEIR_DEV_REMOVED);
	pair.b->driver->disconnect(pair.b->qp);
	end_send(pair.b, 2, 0, 8);
	CHECK(pair.b->driver->create_cq(pair.b->dev, 1) == NULL && rte_errno == ENODEV);
	end_connect(late, &pair.b->uri);
	end_expect_event(late, WEIR_DEV_UNREACHABLE);
	ends_settle();
	CHECK_EQ(inbox_count(&pair.b->sends) + inbox_count(&pair.b->recvs), 0);
	CHECK_EQ(end_event_count(pair.a) + end_event_count(pair.b), 0);
}

SIM_TEST(hooks, diverted_events_pass_next_event_by)
{
	struct end *end = end_open((struct end_conf){.options = "delay=0", .beside_pollers = true});
	struct uri nowhere = target_fresh_uri();
	struct weir_dev_event event;

	end_connect(end, &nowhere);
	CHECK(!end->driver->next_event(&event));
	CHECK(weir_sim_next_event(end->dev, &event) && event.type == WEIR_DEV_UNREACHABLE);
}

SIM_TEST(hooks, statistics_see_each_request)
{
	struct pair pair = pair_with("");
	struct weir_sim_qp_stats stats;

	CHECK_EQ(post_chain(pair.a, 5, WEIR_WR_INLINE), 5);
	CHECK_EQ(post_chain(pair.a, 2, WEIR_WR_SIGNAL), 2);
	stats = weir_sim_qp_stats(pair.a->qp);
	CHECK(stats.sends == 7 && stats.inline_sends == 5 && stats.signalled_sends == 2);
	CHECK(stats.doorbells == 2 && stats.send_slots_used == 7);
	CHECK(weir_sim_stats().qps == 2 && weir_sim_stats().cqs == 4);
}
