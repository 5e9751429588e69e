/* SPDX-License-Identifier: BSD-3-Clause */

/* Channels that end with work outstanding, and their neighbours. */

#include "meddler.h"
#include "poller/poller.h"
#include "traffic.h"

CHAN_TEST(teardown, slot_is_reused_after_an_abort_with_both_queues_busy)
{
	struct node *a = node_open(FIXED_WINDOW(64) ",max_channels=1");
	struct node *b = node_open(FIXED_WINDOW(64) ",max_channels=1");

	for (int round = 0; round < 5; round++) {
		struct link link = link_between(a, b);
		uint32_t seed = link.b->salt;
		struct rte_mbuf *held;

		send_all(link.b, 1);
		held = receive(link.a);
		CHECK(offer(link.a, 64) == 64 && offer(link.b, 32) == 32);
		weir_chan_abort(link.a->chan);
		EXPECT_CLOSED(link.a, -ECONNABORTED);
		EXPECT_CLOSED(link.b, -ECONNRESET);
		link_release(link);
		link = link_between(a, b);
		exchange(link, 200);
		CHECK(message_matches(held, seed));
		rte_pktmbuf_free(held);
		link_close(link);
	}
}

CHAN_TEST_ON_SIM(teardown, late_completions_never_reach_the_next_channel_in_the_slot)
{
	struct link plug = link_open(FIXED_WINDOW(64) ",signal_interval=1");
	struct node *node = plug.a->node;
	struct link old = link_between(node, plug.b->node);
	struct probe *heir;

	/* The plug's completions hold up both CQs, so the flush comes after its QP has gone. */
	probe_set_quirks(plug.a, WEIR_SIM_HOLD_POLLS);
	CHECK(offer(plug.a, 1) == 1 && offer(plug.b, 1) == 1);
	settle();
	probe_set_quirks(old.a, WEIR_SIM_HOLD_SENDS);
	CHECK_EQ(offer(old.a, 64), 64);
	weir_chan_abort(old.a->chan);
	world.hurried = true;
	EXPECT_CLOSED(old.a, -ECONNABORTED);
	probe_release(old.a);
	heir = probe_connect(node, &plug.b->node->uri, NULL);
	settle();
	probe_set_quirks(plug.a, 0);
	probe_await_writable(heir);
	exchange(link_up(heir, node_await_arrival(plug.b->node)), 200);
}

CHAN_TEST_WHOLE(teardown, completions_that_come_again_find_nobody_in_their_reused_slot)
{
	struct link old = link_open(FIXED_WINDOW(64) ",signal_interval=1");
	struct node *node = old.a->node;
	struct link heir;

	dam_copy(old.a, WEIR_STAGE_RX);
	dam_copy(old.a, WEIR_STAGE_TX);
	CHECK(offer(old.a, 64) == 64 && offer(old.b, 32) == 32);
	weir_chan_abort(old.a->chan);
	EXPECT_CLOSED(old.a, -ECONNABORTED);
	heir = link_between(node, old.b->node);
	CHECK_GE(dam.kept, 128);
	for (uint32_t i = 0; i < dam.kept; i++)
		CHECK(node->poller->stages[WEIR_TAG_INDEX(dam.wcs[i].id)] != NULL);
	CHECK_EQ(offer(heir.a, 64), 64);
	dam_open();
	exchange(heir, 64);
	link_close(heir);
}

static struct probe *bystander;

static void
release_on_event(struct probe *probe, const struct weir_event *event)
{
	if (event->type != WEIR_EVENT_READABLE)
		return;
	probe_release(probe);
	probe_release(bystander);
}

CHAN_TEST(teardown, handler_may_release_its_own_channel_and_another)
{
	struct link other = link_open("");
	struct link own = link_between(other.a->node, other.b->node);

	bystander = other.b;
	own.b->on_event = release_on_event;
	CHECK(offer(own.a, 1) == 1 && offer(other.a, 1) == 1);
	EXPECT_CLOSED(own.a, -ECONNRESET);
	EXPECT_CLOSED(other.a, -ECONNRESET);
}

#define VICTIMS 300

CHAN_TEST(teardown, buffers_in_flight_to_many_dead_peers_all_come_back)
{
	struct node *hub =
		node_open("pack_max=0,frame_size=512,max_message=4K,max_channels=301,"
			  "send_queue=64,window_max=32,memory=1M,send_memory=5M,bounce_memory=5M");
	struct node *doomed =
		node_open(FIXED_WINDOW(32) ",frame_size=512,max_message=4K,"
					   "max_channels=300,memory=6M,send_memory=4K");
	struct link survivor = link_between(hub, node_open(""));
	const size_t count = target_connections(VICTIMS);
	struct probe *victims[VICTIMS];

	for (size_t i = 0; i < count; i++)
		victims[i] = link_between(hub, doomed).a;
	for (size_t i = 0; i < count; i++)
		CHECK_EQ(offer(victims[i], 32), 32);
	CHECK_GE(node_get(hub, "buffers_in_use"), count * 32);
	node_destroy(doomed);
	for (size_t i = 0; i < count; i++)
		EXPECT_CLOSED(victims[i], -ECONNRESET);
	CHECK(rte_mempool_full(weir_poller_pool(hub->poller)));
	CHECK_EQ(node_get(hub, "buffers_in_use"), 2 + CONTROL_RESERVE);
	exchange(survivor, 100);
}

#define NEIGHBOURS 8

static void
expect_failure_stays_local(void (*fail)(struct link link), int status)
{
	struct link links[NEIGHBOURS];
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct probe *failing;
	uint64_t frames;

	for (size_t i = 0; i < NEIGHBOURS; i++)
		links[i] = link_between(a, b);
	failing = links[0].a;
	for (size_t i = 0; i < NEIGHBOURS; i++) {
		set_lengths(links[i].a, 0, 4 * FRAME);
		offer(links[i].a, 40);
	}
	fail(links[0]);
	WAIT((offer(failing, 1), probe_is_closed(failing)));
	EXPECT_CLOSED(failing, status);
	frames = probe_get(failing, "tx_frames");
	for (size_t i = 1; i < NEIGHBOURS; i++) {
		CHECK_EQ(tx_error(failing, 1), EPIPE);
		CHECK_EQ(rx_error(failing), ECONNRESET);
		weir_chan_close(failing->chan);
		weir_chan_abort(failing->chan);
		transfer(links[i].a, 40);
	}
	CHECK_EQ(probe_get(failing, "tx_frames"), frames);
}

static void
fail_by_peer(struct link link)
{
	probe_release(link.b);
}

static void
fail_by_completion(struct link link)
{
	weir_sim_fail_send(probe_qp(link.a), 7, WEIR_STATUS_FATAL);
}

static void
fail_by_spoiled_completion(struct link link)
{
	dam_hold(link.a, WEIR_STAGE_TX);
	WAIT((offer(link.a, 1), take(link.b, BURST), dam.kept > 0));
	dam.wcs[0].status = WEIR_STATUS_FATAL;
	dam_open();
}

CHAN_TEST_WHOLE(teardown, send_that_any_device_fails_spares_the_other_channels)
{
	expect_failure_stays_local(fail_by_spoiled_completion, -EIO);
}

CHAN_TEST(teardown, peers_abort_amid_a_transfer_spares_the_other_channels)
{
	expect_failure_stays_local(fail_by_peer, -ECONNRESET);
}

CHAN_TEST_ON_SIM(teardown, error_completion_amid_a_transfer_spares_the_other_channels)
{
	expect_failure_stays_local(fail_by_completion, -EIO);
}

CHAN_TEST_ON_SIM(teardown, fault_is_reported_with_its_cause_though_the_flush_comes_first)
{
	struct link link = link_open_with("", "delay=1ms,tick=5us");

	weir_sim_fail_qp(probe_qp(link.a), WEIR_STATUS_FATAL);
	EXPECT_CLOSED(link.a, -EIO);
	EXPECT_CLOSED(link.b, -ECONNRESET);
}

CHAN_TEST_ON_SIM(teardown, device_removal_fails_each_channel_and_listener_once)
{
	struct node *peer = node_open("");
	struct node *node = node_open("");
	struct link links[3];

	for (size_t i = 0; i < RTE_DIM(links); i++)
		links[i] = link_between(peer, node);
	offer_until_blocked(links[1].a);
	CHECK_EQ(offer(links[2].b, 40), 40);
	weir_sim_remove(node_dev(node));
	world.hurried = true;
	for (size_t i = 0; i < RTE_DIM(links); i++)
		EXPECT_CLOSED(links[i].b, -ENODEV);
	CHECK(take(links[1].b, BURST) > 0);
	CHECK_EQ(node->listener_failures, 1);
	node_unlisten(node);
	CHECK_EQ(node_open_dev(node, ""), 0);
	exchange(link_between(peer, node), 20);
}

CHAN_TEST_ON_SIM(teardown, random_faults_never_corrupt_leak_or_pass_for_a_clean_close)
{
	struct node *a = node_open_with("window_max=8",
					"fail_sends=8000,refuse_sends=20000,refuse_recvs=1000");
	struct node *b =
		node_open_with("window_max=8", "fail_sends=8000,refuse_sends=20000,seed=99");
	uint32_t clean = 0;

	node_listen(b, NULL);
	for (int round = 0; round < 60; round++) {
		struct probe *probe = probe_connect(a, &b->uri, NULL);
		struct probe *peer;

		b->arrival = NULL;
		WAIT(probe_is_closed(probe) ||
		     (b->arrival != NULL && probe->events[WEIR_EVENT_WRITABLE] != 0));
		peer = b->arrival;
		if (peer != NULL) {
			peer->peer = probe;
			set_lengths(probe, 0, 8 * FRAME);
			offer(probe, 40);
			weir_chan_close(probe->chan);
			WAIT((take(peer, UINT32_MAX),
			      probe_is_closed(probe) && probe_is_closed(peer)));
			if (probe->status == 0 || peer->status == 0)
				CHECK_EQ(peer->received, probe->sent);
			clean += probe->status == 0;
			probe_release(peer);
		}
		probe_release(probe);
		WAIT(node_get(b, "channels") == 0);
	}
	CHECK(clean > 0 && clean < 60);
}
