/* SPDX-License-Identifier: BSD-3-Clause */

/* Who may connect, and the answering of requests. */

#include <sys/resource.h>

#include "flow.h"

STREAM_TEST(host, request_waits_for_an_answer_whose_options_then_hold)
{
	struct link link = request_pending(NULL);
	struct weir_poller *poller = link.b->node->poller;

	cr_assert_str_eq(probe_text(link.b, "state"), "requested");
	CHECK(put(link.b, 1) == -EAGAIN && get(link.b, 1) == -EAGAIN);
	CHECK_EQ(weir_stream_map(link.b->stream, &link, 1, 0), -ENOTCONN);
	CHECK_EQ(weir_stream_accept(link.b->stream, poller, "rx_ring=1", NULL), -EINVAL);
	settle();
	CHECK_EQ(link.a->events[WEIR_EVENT_CONNECTED], 0);
	accept_onto(link.b, link.b->node, "recv_queue=15,rx_ring=1000");
	link_up(link.a, link.b);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 15 - STREAM_RESERVE);
	WAIT(probe_get(link.a, "tx_credit_bytes") == KIB);
	CHECK_EQ(weir_stream_accept(link.b->stream, poller, NULL, NULL), -EINVAL);
	CHECK_EQ(weir_stream_reject(link.b->stream, NULL), -EINVAL);
	carry_both_ways(link, RING);
}

STREAM_TEST(host, stream_accepted_onto_another_poller_outlives_the_first)
{
	struct link link = request_pending(SMALL);
	struct node *doorman = link.b->node;

	accept_onto(link.b, node_open(""), SMALL);
	node_destroy(doorman);
	carry_both_ways(link_up(link.a, link.b), 4 * RING);
	close_cleanly(link);
}

STREAM_TEST(device, rejection_tells_why)
{
	struct link link = request_pending(SMALL);

	CHECK_EQ(weir_stream_reject(link.b->stream, "not today"), 0);
	link.b->released = true;
	EXPECT_CLOSED(link.a, -EPERM);
	CHECK_MENTIONS(probe_reason(link.a), "not today");
	CHECK(put(link.a, 1) == -EPIPE && get(link.a, 1) == -ECONNRESET);
}

STREAM_TEST(host, request_that_is_released_is_rejected_and_one_that_is_ignored_times_out)
{
	struct link released = request_pending(NULL);
	struct link ignored;

	world.in_lockstep = true;
	ignored = request_pending("connect_timeout=200ms");
	probe_release(released.b);
	EXPECT_CLOSED(released.a, -EPERM);
	world.hurried = true;
	EXPECT_CLOSED(ignored.a, -ETIMEDOUT);
	accept_onto(ignored.b, ignored.b->node, NULL);
	EXPECT_CLOSED(ignored.b, -ECONNRESET);
}

STREAM_TEST(host, connect_waits_for_a_listener_but_not_for_ever)
{
	struct node *a = node_open(SMALL);
	struct node *b = node_open(SMALL);
	struct probe *patient, *hasty;

	b->uri = target_fresh_uri();
	patient = probe_connect(a, &b->uri, NULL);
	hasty = probe_connect(a, &b->uri, "connect_timeout=200ms");
	world.hurried = world.in_lockstep = true;
	EXPECT_CLOSED(hasty, -ECONNREFUSED);
	node_listen(b, NULL);
	carry_both_ways(link_up(patient, node_await_arrival(b)), RING);
}

static void
expect_kinds_to_differ(struct node *a, enum weir_kind connects, struct node *b,
		       enum weir_kind listens)
{
	struct probe *probe;

	world.kind = listens;
	node_listen(b, NULL);
	world.kind = connects;
	probe = probe_connect(a, &b->uri, NULL);
	EXPECT_CLOSED(probe, -EPROTONOSUPPORT);
	CHECK(b->arrival == NULL);
}

STREAM_TEST(device, stream_and_channel_refuse_each_other)
{
	struct node *a = node_open(SMALL ",max_message=512");
	struct node *b = node_open(SMALL ",max_message=512");

	expect_kinds_to_differ(a, WEIR_KIND_STREAM, b, WEIR_KIND_CHAN);
	expect_kinds_to_differ(b, WEIR_KIND_CHAN, a, WEIR_KIND_STREAM);
}

STREAM_TEST_ON_SIM(host, ends_of_which_only_one_has_immediates_refuse_each_other)
{
	struct node *with = node_open_with(SMALL, "imm=on");
	struct node *without = node_open_with(SMALL, "imm=off");

	expect_kinds_to_differ(with, WEIR_KIND_STREAM, without, WEIR_KIND_STREAM);
	expect_kinds_to_differ(without, WEIR_KIND_STREAM, with, WEIR_KIND_STREAM);
}

STREAM_TEST(host, full_poller_refuses_until_a_stream_ends)
{
	struct link first = link_between(node_open(SMALL), node_open(SMALL ",max_channels=1"));
	struct node *roomy = first.a->node, *tight = first.b->node;
	struct probe *second = probe_connect(roomy, &tight->uri, NULL);

	EXPECT_CLOSED(second, -ENOBUFS);
	CHECK_MENTIONS(probe_reason(second), "max_channels");
	CHECK(probe_connect(tight, &tight->uri, NULL) == NULL && rte_errno == ENOBUFS);
	CHECK_EQ(node_get(tight, "channels_refused"), 2);
	close_cleanly(first);
	carry_both_ways(link_between(roomy, tight), RING);
}

STREAM_TEST_ON_SIM(host, completion_queue_has_room_for_max_channels_streams)
{
	struct node *node = node_open("max_channels=4,recv_queue=16384,rx_ring=4K,tx_ring=4K");
	struct uri uri = target_fresh_uri();

	for (int i = 0; i < 4; i++)
		cr_assert(probe_connect(node, &uri, NULL) != NULL, "%s", weir_last_error());
}

STREAM_TEST_ON_SIM(host, option_of_the_other_kind_fails_the_call_and_is_named)
{
	struct node *node = node_open("");
	struct uri uri = target_fresh_uri();

	CHECK(probe_connect(node, &uri, "window_max=8") == NULL && rte_errno == EINVAL);
	CHECK_MENTIONS(weir_last_error(), "window_max");
	CHECK(weir_chan_connect(node->poller, uri.text, "rx_ring=4K", NULL) == NULL);
	CHECK_MENTIONS(weir_last_error(), "rx_ring");
	CHECK(weir_stream_listen(node->poller, uri.text, "recv_queue=9", NULL) == NULL);
	CHECK_MENTIONS(weir_last_error(), "recv_queue");
}

/* Of the daemon's devices, siw alone holds root to the limit, and shm pins nothing. */
TEST_CASE(device, daemons_locked_memory_limit_is_told_to_its_client, "proxy", flow_run)
{
	struct link bystander = link_open(SMALL);
	struct node *node = bystander.a->node;
	struct rlimit before;
	struct probe *probe;

	CHECK_EQ(prlimit(target_daemon_pid(), RLIMIT_MEMLOCK, NULL, &before), 0);
	CHECK_EQ(prlimit(target_daemon_pid(), RLIMIT_MEMLOCK,
			 &(struct rlimit){64 * KIB, before.rlim_max}, NULL),
		 0);
	probe = probe_connect(node, &bystander.b->node->uri, NULL);
	if (target_runs_on("siw0")) {
		EXPECT_CLOSED(probe, -ENOBUFS);
		CHECK_MENTIONS(probe_reason(probe), "memlock limit is 64 KiB");
		CHECK_MENTIONS(probe_reason(probe), "ulimit -l");
	} else {
		probe_await_writable(probe);
	}
	CHECK_EQ(prlimit(target_daemon_pid(), RLIMIT_MEMLOCK, &before, NULL), 0);
	carry_both_ways(bystander, RING);
}
