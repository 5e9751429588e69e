/* SPDX-License-Identifier: BSD-3-Clause */

/* Events and questions. The fixture checks the order and the fields of every event. */

#include "traffic.h"

CHAN_TEST(events, readable_is_reported_by_every_poll_while_messages_wait)
{
	struct link link = link_open(FIXED_WINDOW(4));
	uint32_t *readable = &link.b->events[WEIR_EVENT_READABLE];

	send_all(link.a, 2);
	WAIT(probe_get(link.b, "rx_held") == 2);
	for (uint32_t left = 2; left > 0; left -= take(link.b, 1)) {
		*readable = 0;
		for (int i = 0; i < 5; i++)
			step();
		CHECK_EQ(*readable, 5);
	}
	settle();
	CHECK_EQ(*readable, 5);
}

CHAN_TEST(events, writable_comes_once_at_first_and_once_after_each_refusal)
{
	struct link link = link_open(FIXED_WINDOW(2) ",tx_queue=8");
	uint32_t *writable = &link.a->events[WEIR_EVENT_WRITABLE];

	transfer(link.a, 10);
	settle();
	CHECK_EQ(*writable, 1);
	for (uint32_t round = 1; round <= 3; round++) {
		CHECK_LE(offer(link.a, 11), 10);
		CHECK_EQ(link.a->tx_error, EAGAIN);
		settle();
		CHECK_EQ(*writable, round);
		take_all(link.b);
		settle();
		CHECK_EQ(*writable, round + 1);
	}
}

CHAN_TEST(events, burst_before_the_channel_opens_says_eagain_and_writable_follows)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct probe *early;

	node_listen(b, NULL);
	early = probe_connect(a, &b->uri, NULL);
	CHECK_EQ(tx_error(early, 1), EAGAIN);
	CHECK_EQ(rx_error(early), EAGAIN);
	CHECK_MENTIONS(probe_text(early, "state"), "connecting");
	exchange(link_up(early, node_await_arrival(b)), 10);
}

CHAN_TEST(events, array_of_one_loses_nothing_and_starves_nobody)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct link links[6];

	a->max_events = b->max_events = 1;
	for (size_t i = 0; i < RTE_DIM(links); i++) {
		links[i] = link_between(a, b);
		send_all(links[i].a, 1);
		WAIT(links[i].b->events[WEIR_EVENT_READABLE] != 0);
	}
	for (size_t i = 0; i < RTE_DIM(links); i++)
		weir_chan_close(links[i].a->chan);
	for (size_t i = 0; i < RTE_DIM(links); i++) {
		EXPECT_CLOSED(links[i].a, 0);
		EXPECT_CLOSED(links[i].b, 0);
		CHECK_EQ(take(links[i].b, BURST), 1);
	}
}

CHAN_TEST(events, whole_life_of_a_channel_waits_for_an_array_with_room)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct probe *connector;
	struct probe *acceptor;

	b->max_events = 0;
	node_listen(b, NULL);
	connector = probe_connect(a, &b->uri, NULL);
	probe_await_writable(connector);
	send_all(connector, 1);
	weir_chan_close(connector->chan);
	EXPECT_CLOSED(connector, 0);
	WAIT(node_get(b, "channels") == 0);
	b->max_events = 1;
	acceptor = node_await_arrival(b);
	acceptor->peer = connector;
	EXPECT_CLOSED(acceptor, 0);
	CHECK_EQ(acceptor->events[WEIR_EVENT_READABLE], 1);
	CHECK_EQ(take(acceptor, BURST), 1);
}

CHAN_TEST(asking, both_ends_tell_who_they_are)
{
	struct node *a = node_open("name=near,greeting=hello");
	struct link link = link_between(a, node_open(""));
	struct link other = link_between(a, link.b->node);
	struct uri dialled = target_uri_via(a->spec, &link.b->node->uri);

	CHECK(probe_get(link.a, "id") != 0 && probe_get(link.a, "id") != probe_get(other.a, "id"));
	CHECK(probe_get(link.a, "id") == probe_get(link.b, "id"));
	cr_assert_str_eq(probe_text(link.a, "name"), "near");
	cr_assert_str_eq(probe_text(link.b, "name"), link.b->node->uri.text);
	cr_assert_str_eq(probe_text(link.a, "peer"), dialled.text);
	cr_assert_str_neq(probe_text(link.b, "peer"), "");
	cr_assert_str_eq(probe_text(link.b, "driver"),
			 weir_driver_for_spec(link.b->node->spec)->name);
	cr_assert_str_eq(probe_text(link.b, "greeting"), "hello");
	cr_assert_str_eq(probe_text(link.b, "state"), "open");
	cr_assert_str_eq(probe_text(link.a, "tx_frame_size"), "2048");
	cr_assert_str_eq(weir_chan_reason(link.a->chan), "");
	link_close(link);
	cr_assert_str_eq(probe_text(link.b, "state"), "closed");
	cr_assert_str_neq(weir_chan_reason(link.a->chan), "");
}

CHAN_TEST(asking, every_described_key_has_an_answer_and_no_other)
{
	struct link link = link_open("name=abcdef");
	struct weir_key_info info;
	unsigned int index = 0;
	uint64_t value;
	char text[4];

	for (; weir_counter_describe(index, &info) == 0; index++) {
		if (strcmp(info.scope, "poller") == 0)
			node_get(link.a->node, info.name);
		else if (strcmp(info.scope, "device") == 0)
			CHECK(weir_dev_get(link.a->node->poller, 0, info.name, NULL, 0) >= 0);
		else
			probe_text(link.a, info.name);
	}
	CHECK(index > 0);
	CHECK_EQ(node_get(link.a->node, "frame_size"), FRAME);
	CHECK_EQ(weir_chan_get(link.a->chan, "name", text, sizeof(text)), 6);
	cr_assert_str_eq(text, "abc");
	CHECK_EQ(weir_chan_get(link.a->chan, "nothing", text, sizeof(text)), -ENOENT);
	CHECK_EQ(weir_chan_get_u64(link.a->chan, "name", &value), -ENOENT);
	CHECK_EQ(weir_poller_get_u64(link.a->node->poller, "nothing", &value), -ENOENT);
}

CHAN_TEST(asking, poller_opens_a_driver_once_and_splits_only_before_that)
{
	struct node *node = node_open("");

	CHECK_EQ(node_open_dev(node, ""), -EEXIST);
	CHECK(weir_poller_split(node->poller) == NULL && rte_errno == EBUSY);
}

CHAN_TEST(asking, second_poller_of_a_pair_refuses_the_first_ones_calls)
{
	struct node *node = node_create("");
	struct weir_poller *second =
		world.split ? node->tx_poller : weir_poller_split(node->poller);
	struct uri uri = target_fresh_uri();

	CHECK_EQ(node_open_dev(node, ""), 0);
	CHECK(weir_chan_connect(second, uri.text, NULL, NULL) == NULL && rte_errno == EINVAL);
	CHECK(weir_chan_listen(second, uri.text, NULL, NULL) == NULL && rte_errno == EINVAL);
	CHECK_EQ(weir_poller_open_dev(second, target->spec), -EINVAL);
}
