/* SPDX-License-Identifier: BSD-3-Clause */

/* The send queue and the CQ: slots, signalling, and posts that the device refuses. */

#include "meddler.h"
#include "poller/poller.h"
#include "spy.h"
#include "traffic.h"

static bool
pool_is_whole(const struct probe *probe)
{
	return rte_mempool_full(weir_poller_pool(probe->node->poller));
}

static void
keep_reading(struct probe *probe, const struct weir_event *event __rte_unused)
{
	take(probe, UINT32_MAX);
}

/* sim can do this itself, and then also objects to a post beyond the queue's depth. */
static void
hold_send_completions(const struct probe *probe, bool held)
{
	if (target_is_sim())
		probe_set_quirks(probe, held ? WEIR_SIM_HOLD_ACKS : 0);
	else if (held)
		dam_hold(probe, WEIR_STAGE_TX);
	else
		dam_open();
}

CHAN_TEST(sendq, returned_credit_is_not_mistaken_for_a_free_slot)
{
	struct link link = link_open(FIXED_WINDOW(128) ",send_queue=128,signal_interval=32");

	link.b->on_event = keep_reading;
	hold_send_completions(link.a, true);
	spy_on(link.a);
	offer_until_blocked(link.a);
	WAIT(probe_get(link.a, "tx_credit") >= 64);
	settle();
	CHECK(probe_get(link.a, "tx_stall_sendq_ns") > 0);
	CHECK_LE(probe_get(link.a, "tx_frames"), 128 - CONTROL_RESERVE);
	CHECK_EQ(spy.short_posts, 0);
	hold_send_completions(link.a, false);
	transfer(link.a, 200);
}

static void
expect_no_overflow(const char *dev_options)
{
	struct link link =
		link_open_with(FIXED_WINDOW(8) ",send_queue=8,signal_interval=2", dev_options);

	spy_on(link.a);
	exchange(link, 400);
	CHECK_EQ(spy.short_posts, 0);
}

/* With one window for both, a grant polled ahead of a send's completion overflows the queue. */
CHAN_TEST_ON_SIM(sendq, grant_that_overtakes_a_completion_does_not_overflow_it)
{
	expect_no_overflow("delay=100us,tick=5us");
}

CHAN_TEST(sendq, queue_no_deeper_than_the_window_never_overflows)
{
	expect_no_overflow("");
}

CHAN_TEST_ON_SIM(sendq, grants_a_ping_and_a_close_do_not_overflow_a_queue_full_of_data)
{
	struct node *a = node_open(FIXED_WINDOW(2) ",send_queue=16,keepalive_timeout=200ms");
	struct link link = link_between(a, node_open(FIXED_WINDOW(64) ",keepalive_timeout=200ms"));
	uint64_t control_before = probe_get(link.a, "tx_control_frames");

	settle();
	hold_send_completions(link.a, true);
	spy_on(link.a);
	CHECK_EQ(offer(link.a, 20), 20);
	CHECK_EQ(offer(link.b, 40), 40);
	link.a->on_event = keep_reading;
	weir_chan_close(link.a->chan);
	pass_time(80 * MS);
	CHECK_EQ(probe_get(link.a, "tx_control_frames") - control_before, CONTROL_RESERVE);
	CHECK(link.a->received > 2);
	CHECK_EQ(weir_sim_qp_stats(probe_qp(link.a)).peak_send_slots_used, 16);
	hold_send_completions(link.a, false);
	link_close(link);
	CHECK_EQ(spy.short_posts, 0);
	take_all(link.a);
	take_all(link.b);
}

CHAN_TEST_WHOLE(sendq, grants_and_a_close_have_reserved_slots_and_merge_behind_them)
{
	struct link link = link_between(node_open(FIXED_WINDOW(2) ",send_queue=16"),
					node_open(FIXED_WINDOW(64)));
	uint32_t used = probe_get(link.a, "tx_sendq_used");

	hold_send_completions(link.a, true);
	spy_on(link.a);
	CHECK(offer(link.a, 20) == 20 && offer(link.b, 40) == 40);
	CHECK_EQ(used + spy.sends, 16 - CONTROL_RESERVE);
	link.a->on_event = keep_reading;
	weir_chan_close(link.a->chan);
	WAIT(used + spy.sends >= 16);
	settle();
	CHECK_EQ(used + spy.sends, 16);
	CHECK(link.a->received > 2);
	hold_send_completions(link.a, false);
	link_close(link);
	CHECK_EQ(spy.short_posts, 0);
	take_all(link.a);
	take_all(link.b);
}

CHAN_TEST(sendq, one_send_in_n_is_signalled)
{
	struct link link = link_open(FIXED_WINDOW(128) ",signal_interval=16");

	spy_on(link.a);
	set_lengths(link.a, 200, 200);
	CHECK_EQ(offer(link.a, 64), 64);
	CHECK(spy.sends == 64 && spy.signalled == 4);
}

CHAN_TEST(sendq, buffers_of_an_idle_unsignalled_tail_come_back)
{
	struct link link = link_open(FIXED_WINDOW(16) ",signal_interval=64");
	uint64_t in_use = node_get(link.a->node, "buffers_in_use");

	spy_on(link.a);
	CHECK_EQ(offer(link.a, 3), 3);
	CHECK_EQ(spy.signalled, 0);
	WAIT(node_get(link.a->node, "buffers_in_use") <= in_use &&
	     probe_get(link.a, "tx_sendq_used") == 0);
	CHECK(pool_is_whole(link.a));
	settle();
	CHECK(spy.sends == 4 && spy.first_sends[3].opcode == WEIR_OP_WRITE);
}

CHAN_TEST(sendq, signal_is_forced_before_the_slots_run_out)
{
	struct link link = link_open(FIXED_WINDOW(64) ",send_queue=16,signal_interval=64");

	spy_on(link.a);
	set_lengths(link.a, 0, 0);
	CHECK_EQ(offer(link.a, 20), 20);
	CHECK(spy.sends <= 16 - CONTROL_RESERVE && spy.signalled > 0);
	transfer(link.a, 500);
}

CHAN_TEST(sendq, signal_is_forced_before_the_buffers_run_out)
{
	struct link link =
		link_open(FIXED_WINDOW(64) ",send_memory=16K,bounce_memory=16K,signal_interval=64");

	settle();
	spy_on(link.a);
	for (int i = 0; i < 7; i++)
		CHECK_EQ(offer(link.a, 1), 1);
	CHECK(spy.signalled > 0);
	transfer(link.a, 500);
}

CHAN_TEST(sendq, message_of_several_requests_is_freed_once)
{
	struct link link = link_open(FIXED_WINDOW(16) ",signal_interval=1");
	struct rte_mbuf *message = alloc_message(link.a, 2 * FRAME);

	rte_pktmbuf_refcnt_update(message, 2);
	send_mbuf(link.a, message);
	take_all(link.b);
	link_close(link);
	CHECK(rte_mbuf_refcnt_read(message) == 2 && rte_mbuf_refcnt_read(message->next) == 2);
	rte_pktmbuf_refcnt_update(message, -1);
	rte_pktmbuf_free(message);
}

CHAN_TEST_ON_SIM(sendq, error_third_in_a_batch_of_completions_loses_none_of_the_others)
{
	struct link good = link_open(FIXED_WINDOW(16) ",signal_interval=1");
	struct link bad = link_between(good.a->node, good.b->node);

	settle();
	good.a->node->frozen = true;
	weir_sim_fail_send(probe_qp(bad.a), 1, WEIR_STATUS_FATAL);
	CHECK_EQ(offer(good.a, 2), 2);
	settle();
	CHECK_EQ(offer(bad.a, 1), 1);
	settle();
	CHECK_EQ(offer(good.a, 5), 5);
	settle();
	node_poll(good.a->node);
	CHECK_EQ(probe_get(good.a, "tx_sendq_used"), 0);
	good.a->node->frozen = false;
	EXPECT_CLOSED(bad.a, -EIO);
	CHECK(pool_is_whole(good.a));
	transfer(good.a, 20);
}

static void
send_into_dam(struct probe *probe, uint32_t count)
{
	uint32_t goal = dam.kept + count;

	CHECK_EQ(offer(probe, count), count);
	WAIT(dam.kept == goal);
}

CHAN_TEST_WHOLE(sendq, one_poll_handles_all_of_a_batch_whose_third_is_an_error)
{
	struct link good = link_open(FIXED_WINDOW(16) ",signal_interval=1");
	struct link bad = link_between(good.a->node, good.b->node);

	WAIT(probe_get(good.a, "tx_sendq_used") + probe_get(bad.a, "tx_sendq_used") == 0);
	dam_hold(good.a, WEIR_STAGE_TX);
	dam_hold(bad.a, WEIR_STAGE_TX);
	send_into_dam(good.a, 2);
	send_into_dam(bad.a, 1);
	send_into_dam(good.a, 5);
	dam.wcs[2].status = WEIR_STATUS_FATAL;
	dam_open();
	node_poll(good.a->node);
	CHECK_EQ(probe_get(good.a, "tx_sendq_used"), 0);
	EXPECT_CLOSED(bad.a, -EIO);
	CHECK(pool_is_whole(good.a));
	transfer(good.a, 20);
}

#define CROWD 64

CHAN_TEST_ON_SIM(sendq, admission_leaves_the_cq_room_for_every_qp_to_flush_at_once)
{
	const char *options = FIXED_WINDOW(125) ",send_queue=128,max_channels=64,frame_size=512,"
						"max_message=4K,memory=3M,bounce_memory=2M";
	struct node *tight = node_open_with(options, "max_cq_depth=4096");
	struct node *roomy = node_open(options);
	struct probe *probes[CROWD];
	size_t count = 0;

	node_listen(roomy, NULL);
	while (count < CROWD && (probes[count] = probe_connect(tight, &roomy->uri, NULL)) != NULL)
		probe_await_writable(probes[count++]);
	CHECK_EQ(count, 4096 / 256);
	CHECK_MENTIONS(weir_last_error(), "completion queue");
	for (size_t i = 0; i < count; i++) {
		probe_set_quirks(probes[i], WEIR_SIM_HOLD_SENDS);
		CHECK_EQ(offer(probes[i], 128), 128);
	}
	for (size_t i = 0; i < count; i++)
		weir_sim_fail_qp(probe_qp(probes[i]), WEIR_STATUS_FATAL);
	CHECK_EQ(weir_sim_stats().cq_overruns, 0);
	CHECK_GE(weir_sim_stats().peak_cq_use, 3900);
	for (size_t i = 0; i < count; i++)
		WAIT(probe_is_closed(probes[i]));
}

#define SMALL_CQ 512

/* verbs and mlx5 join 32 CQs. The software drivers' have no limit, so there one is pretended. */
static struct node *
node_with_small_cq(const char *options)
{
	struct node *node;

	if (target_is_sim())
		return node_open_with(options, "max_cq_depth=" RTE_STR(SMALL_CQ));
	if (target_is_rdma() && !target_is_proxy())
		return node_open_with(options, "max_cq_depth=16");
	node = node_open(options);
	node->poller->ports[0]->recv_cq->depth = SMALL_CQ;
	return node;
}

CHAN_TEST_WHOLE(sendq, small_cq_refuses_the_excess_and_survives_a_flush_of_all_the_rest)
{
	const char *options = FIXED_WINDOW(13) ",send_queue=16";
	struct node *tight = node_with_small_cq(options);
	struct node *roomy = node_open(options);
	struct probe *probes[SMALL_CQ / (16 + 16)];
	char state[16];

	for (size_t i = 0; i < RTE_DIM(probes); i++)
		probes[i] = link_between(tight, roomy).a;
	CHECK(probe_connect(tight, &roomy->uri, NULL) == NULL && rte_errno == ENOBUFS);
	CHECK_MENTIONS(weir_last_error(), "completion queue");
	tight->frozen = true;
	for (size_t i = 0; i < RTE_DIM(probes); i++) {
		weir_control_lock();
		node_dev(tight)->driver->disconnect(probe_qp(probes[i]));
		weir_control_unlock();
		CHECK_EQ(offer(probes[i], 16), 16);
	}
	settle();
	tight->frozen = false;
	for (size_t i = 0; i < RTE_DIM(probes); i++)
		EXPECT_CLOSED(probes[i], -ECONNRESET);
	CHECK(weir_dev_get(tight->poller, 0, "state", state, sizeof(state)) > 0);
	cr_assert_str_eq(state, "open");
}

CHAN_TEST(sendq, chain_cut_short_by_a_full_queue_goes_on_from_there)
{
	struct link link = link_open(FIXED_WINDOW(16));

	refuse_send(link.a, 5, EAGAIN);
	CHECK_EQ(offer(link.a, 8), 8);
	CHECK_EQ(probe_get(link.a, "tx_messages"), 4);
	take_all(link.b);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 8);
}

CHAN_TEST_ON_SIM(sendq, any_frame_of_a_mixed_burst_may_be_refused_for_now)
{
	struct link link = link_open("window_min=60");

	set_lengths(link.a, 0, 6 * FRAME);
	for (uint32_t nth = 1; nth <= 40; nth++) {
		weir_sim_refuse_send(probe_qp(link.a), nth, EAGAIN);
		weir_sim_refuse_send(probe_qp(link.b), 1, EAGAIN);
		transfer(link.a, 2 * BURST);
	}
	link_close(link);
}

CHAN_TEST(sendq, chain_cut_short_for_good_ends_the_channel_and_counts_the_unsent)
{
	struct link link = link_open(FIXED_WINDOW(16));
	uint32_t accepted;

	refuse_send(link.a, 5, EINVAL);
	accepted = offer(link.a, 8);
	EXPECT_CLOSED(link.a, -EIO);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(probe_get(link.a, "tx_messages"), 4);
	CHECK_EQ(link.a->discarded, accepted - 4);
	CHECK_LE(take(link.b, BURST), 4);
}

CHAN_TEST(sendq, refused_receive_ends_the_channel_and_is_never_granted)
{
	struct link link = link_open(FIXED_WINDOW(8));

	refuse_recv(link.b, 5, EINVAL);
	link.b->on_event = keep_reading;
	CHECK_EQ(offer(link.a, 40), 40);
	EXPECT_CLOSED(link.b, -EIO);
	EXPECT_CLOSED(link.a, -ECONNRESET);
}

/* The link's ring fills, and then the frames that wait for it hold every bounce buffer. */
TEST_CASE(sendq, small_messages_behind_a_full_link_wait_a_while_to_be_packed, "shm", world_run)
{
	struct link link =
		link_open_with("window_min=256,window_max=256,bounce_memory=16K", "ring_size=128K");

	link.b->node->frozen = true;
	set_lengths(link.a, 60, 60);
	while (offer(link.a, BURST) == BURST)
		step();
	for (int turn = 0; turn < 100; turn++)
		step();
	CHECK_THAT(probe_get(link.a, "tx_no_pack_buffer"), >, 0);
	CHECK_EQ(probe_get(link.a, "tx_frames"), probe_get(link.a, "tx_packed_frames"));
	/* No buffer may ever come back, and others could keep the link full for good. */
	WAIT(probe_get(link.a, "tx_frames") > probe_get(link.a, "tx_packed_frames"));
	link.b->node->frozen = false;
	take_all(link.b);
}
