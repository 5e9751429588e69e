/* SPDX-License-Identifier: BSD-3-Clause */

/* Listening, connecting, and the answering of requests. */

#include "traffic.h"

CHAN_TEST(accept, request_shows_its_peer_and_waits_for_an_answer)
{
	struct link link = request_pending("greeting=open sesame");

	cr_assert_str_eq(probe_text(link.b, "greeting"), "open sesame");
	cr_assert_str_eq(probe_text(link.b, "state"), "requested");
	cr_assert_str_neq(probe_text(link.b, "peer"), "");
	settle();
	CHECK_EQ(link.a->events[WEIR_EVENT_CONNECTED], 0);
	accept_onto(link.b, link.b->node, "window_min=7,max_message=5000");
	link_up(link.a, link.b);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 7);
	CHECK_EQ(probe_get(link.a, "tx_max_message"), 5000);
	CHECK_EQ(weir_chan_accept(link.b->chan, link.b->node->poller, NULL, NULL), -EINVAL);
	CHECK_EQ(weir_chan_reject(link.b->chan, NULL), -EINVAL);
	exchange(link, 50);
}

CHAN_TEST(accept, channel_accepted_onto_another_poller_outlives_the_first)
{
	struct link link = request_pending(NULL);
	struct node *doorman = link.b->node;
	struct node *worker = node_open("frame_size=1K");

	accept_onto(link.b, worker, NULL);
	node_destroy(doorman);
	link_up(link.a, link.b);
	CHECK_EQ(probe_get(link.a, "tx_frame_size"), KIB);
	set_lengths(link.a, 0, 8 * FRAME);
	exchange(link, 200);
	link_close(link);
}

CHAN_TEST(accept, poller_opens_its_device_for_the_first_channel_accepted_onto_it)
{
	struct link link = request_pending(NULL);

	accept_onto(link.b, node_create(""), NULL);
	exchange(link_up(link.a, link.b), 50);
}

CHAN_TEST(accept, bad_answer_leaves_the_request_open_and_a_rejection_tells_why)
{
	const char *longest = "this reason is exactly forty-eight bytes long; .";
	struct link link = request_pending(NULL);

	CHECK_EQ(weir_chan_accept(link.b->chan, link.b->node->poller, "window_min=1", NULL),
		 -EINVAL);
	CHECK_EQ(weir_chan_reject(link.b->chan,
				  "this reason is longer than forty-eight bytes by a bit"),
		 -EINVAL);
	CHECK_EQ(strlen(longest), 48);
	CHECK_EQ(weir_chan_reject(link.b->chan, longest), 0);
	link.b->released = true;
	EXPECT_CLOSED(link.a, -EPERM);
	CHECK_MENTIONS(weir_chan_reason(link.a->chan), longest);
	CHECK_EQ(link.a->events[WEIR_EVENT_CONNECTED], 0);
}

CHAN_TEST(accept, releasing_a_request_or_destroying_its_poller_rejects_it)
{
	struct link released = request_pending(NULL);
	struct link destroyed = request_pending(NULL);

	probe_release(released.b);
	node_destroy(destroyed.b->node);
	EXPECT_CLOSED(released.a, -EPERM);
	EXPECT_CLOSED(destroyed.a, -EPERM);
}

CHAN_TEST_WHOLE(accept, closing_a_request_aborts_it)
{
	struct link link = request_pending(NULL);

	weir_chan_close(link.b->chan);
	EXPECT_CLOSED(link.b, -ECONNABORTED);
	EXPECT_CLOSED(link.a, -EPERM);
}

CHAN_TEST(accept, unanswered_request_times_out_and_a_late_accept_ends_too)
{
	struct link link;

	world.in_lockstep = true;
	link = request_pending("connect_timeout=200ms");
	world.hurried = true;
	EXPECT_CLOSED(link.a, -ETIMEDOUT);
	accept_onto(link.b, link.b->node, NULL);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(link.b->events[WEIR_EVENT_CONNECTED], 0);
}

CHAN_TEST(accept, no_listener_is_reported_after_the_connect_timeout)
{
	struct node *node = node_open("");
	struct uri nowhere = target_fresh_uri();
	uint64_t start = target_now();
	struct probe *probe = probe_connect(node, &nowhere, "connect_timeout=200ms");

	world.hurried = world.in_lockstep = true;
	EXPECT_CLOSED(probe, -ECONNREFUSED);
	CHECK_GE(target_now() - start, 190 * MS);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), nowhere.text);
	CHECK_EQ(rx_error(probe), ECONNRESET);
	CHECK_EQ(tx_error(probe, 1), EPIPE);
}

CHAN_TEST(accept, connect_waits_for_a_listener_to_appear)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct probe *early;

	b->uri = target_fresh_uri();
	early = probe_connect(a, &b->uri, NULL);
	pass_time(40 * MS);
	node_listen(b, NULL);
	world.hurried = true;
	exchange(link_up(early, node_await_arrival(b)), 50);
}

CHAN_TEST_ON_SIM(accept, late_listener_that_does_not_answer_is_not_called_absent)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct probe *early;

	b->uri = target_fresh_uri();
	early = probe_connect(a, &b->uri, "connect_timeout=2s");
	pass_time(40 * MS);
	node_listen(b, "accept=manual");
	world.hurried = true;
	EXPECT_CLOSED(early, -ETIMEDOUT);
	CHECK_MENTIONS(weir_chan_reason(early->chan), "did not answer");
}

CHAN_TEST(accept, closing_a_listener_keeps_its_channels_and_frees_its_address_at_once)
{
	struct link link = link_open("");
	struct node *heir = node_open("");

	heir->uri = link.b->node->uri;
	CHECK(weir_chan_listen(heir->poller, heir->uri.text, NULL, heir) == NULL);
	CHECK_EQ(rte_errno, EADDRINUSE);
	node_unlisten(link.b->node);
	node_listen(heir, NULL);
	exchange(link_between(link.a->node, heir), 20);
	exchange(link, 20);
}

CHAN_TEST(accept, listener_may_close_at_any_point_of_a_handshake)
{
	struct node *a = node_open("");
	struct node *b = node_open("");

	for (int steps = 0; steps < 24; steps++) {
		struct probe *probe;

		node_listen(b, NULL);
		probe = probe_connect(a, &b->uri, "connect_timeout=5s");
		for (int i = 0; i < steps; i++)
			step();
		node_unlisten(b);
		settle();
		if (probe_is_closed(probe))
			EXPECT_CLOSED(probe, -ECONNREFUSED);
		probe_release(probe);
	}
	WAIT(node_get(b, "channels") == 0);
}

CHAN_TEST(accept, bad_address_or_option_fails_the_call_and_is_named)
{
	struct node *node = node_open("");
	struct uri uri = target_fresh_uri();

	CHECK(weir_chan_connect(node->poller, "pigeon://x", NULL, NULL) == NULL &&
	      rte_errno == EINVAL);
	CHECK_MENTIONS(weir_last_error(), "pigeon");
	CHECK(weir_chan_connect(node->poller, uri.text, "frame_size=1K", NULL) == NULL);
	CHECK_MENTIONS(weir_last_error(), "frame_size");
	CHECK(weir_chan_listen(node->poller, uri.text, "linger=x", NULL) == NULL &&
	      rte_errno == EINVAL);
	CHECK_MENTIONS(weir_last_error(), "linger");
}

static void
expect_room_for_one(const char *options, const char *cause)
{
	struct node *roomy = node_open("");
	struct node *tight = node_open(options);
	struct link first = link_between(roomy, tight);
	struct probe *second = probe_connect(roomy, &tight->uri, NULL);

	EXPECT_CLOSED(second, -ENOBUFS);
	CHECK_MENTIONS(weir_chan_reason(second->chan), cause);
	CHECK(probe_connect(tight, &tight->uri, NULL) == NULL && rte_errno == ENOBUFS);
	CHECK_EQ(node_get(tight, "channels_refused"), 2);
	exchange(first, 20);
	link_close(first);
	exchange(link_between(roomy, tight), 20);
}

CHAN_TEST(accept, full_poller_refuses_with_a_reason_until_a_channel_ends)
{
	expect_room_for_one("max_channels=1", "max_channels");
	expect_room_for_one("memory=64K,max_message=4K,window_min=16", "memory");
}
