/* SPDX-License-Identifier: BSD-3-Clause */

/* Windows that grow and shrink, and the budget that they share with large messages. */

#include "traffic.h"

CHAN_TEST(windows, window_grows_with_demand_up_to_its_maximum)
{
	struct link link = link_open("pack_max=0,window_max=48");

	CHECK_EQ(probe_get(link.b, "rx_window"), 2);
	offer_until_blocked(link.a);
	CHECK_EQ(probe_get(link.b, "rx_window"), 48);
	CHECK_EQ(probe_get(link.a, "rx_window"), 2);
	CHECK_EQ(node_get(link.b->node, "rx_buffers_windows"), 48 + CONTROL_RESERVE);
	take_all(link.b);
}

CHAN_TEST(windows, light_traffic_leaves_the_window_small)
{
	struct link link = link_open("");

	for (int round = 0; round < 200; round++) {
		transfer(link.a, 1);
		transfer(link.b, 1);
	}
	CHECK_LE(probe_get(link.b, "rx_window"), 8);
}

CHAN_TEST(windows, idle_window_shrinks_unseen_and_grows_again)
{
	struct link link = link_open("pack_max=0,window_min=3,window_max=48,window_idle=20ms");

	for (int round = 0; round < 2; round++) {
		uint32_t readable;

		WAIT((offer(link.a, BURST), probe_get(link.b, "rx_window") == 48));
		take_all(link.b);
		readable = link.b->events[WEIR_EVENT_READABLE];
		world.hurried = true;
		WAIT(probe_get(link.b, "rx_window") == 3);
		WAIT(probe_get(link.a, "tx_credit") >= 2);
		CHECK_EQ(link.b->events[WEIR_EVENT_READABLE], readable);
		CHECK_EQ(node_get(link.b->node, "rx_buffers_windows"), 3 + CONTROL_RESERVE);
		CHECK_EQ(probe_get(link.b, "rx_credit"), 3);
	}
}

CHAN_TEST(windows, shrunken_window_is_left_in_peace)
{
	struct link link = link_open("pack_max=0,window_idle=2ms");
	uint64_t frames;

	transfer(link.a, 500);
	world.hurried = true;
	WAIT(probe_get(link.b, "rx_window") == 2);
	settle();
	frames = probe_get(link.a, "tx_frames");
	pass_time(50 * MS);
	CHECK_EQ(probe_get(link.a, "tx_frames"), frames);
}

CHAN_TEST(windows, growth_leaves_room_for_new_channels_and_the_largest_message)
{
	struct node *sender = node_open("pack_max=0");
	struct node *receiver = node_open("memory=512K,window_max=1024");
	struct link greedy = link_between(sender, receiver);
	struct link late;

	offer_until_blocked(greedy.a);
	CHECK_THAT(probe_get(greedy.b, "rx_window"), >, 16);
	late = link_between(sender, receiver);
	send_length(late.a, MAX_MESSAGE);
	take_all(late.b);
	take_all(greedy.b);
}

static void
keep_busy(struct link *links, size_t count)
{
	for (size_t i = 0; i < count; i++)
		pump(links[i].a, links[i].a->sent + 8 * BURST);
}

/* Windows may grow by 63 frames in all here, so each of four is due a fifth of that. */
static bool
have_fair_windows(const struct link *links, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (probe_get(links[i].b, "rx_window") < 2 + 63 / 5)
			return false;
	return true;
}

CHAN_TEST(windows, busy_window_gives_way_to_later_ones)
{
	struct node *sender = node_open("pack_max=0");
	struct node *receiver = node_open("memory=512K,window_max=1024");
	struct link links[4];

	links[0] = link_between(sender, receiver);
	offer_until_blocked(links[0].a);
	CHECK_GE(probe_get(links[0].b, "rx_window"), 56);
	for (size_t i = 1; i < RTE_DIM(links); i++)
		links[i] = link_between(sender, receiver);
	while (!have_fair_windows(links, RTE_DIM(links))) {
		uint32_t goal = links[0].b->received + BURST;

		CHECK_THAT(goal, <, 5000);
		WAIT((keep_busy(links, RTE_DIM(links)), links[0].b->received >= goal));
	}
}

CHAN_TEST(windows, large_message_waits_for_the_budget_and_small_ones_pass)
{
	struct node *sender = node_open("");
	struct node *receiver = node_open("memory=384K,window_max=4");
	struct link first = link_between(sender, receiver);
	struct link second = link_between(sender, receiver);
	struct link small = link_between(sender, receiver);

	send_length(first.a, MAX_MESSAGE);
	WAIT(first.b->events[WEIR_EVENT_READABLE] != 0);
	send_length(second.a, MAX_MESSAGE);
	WAIT(probe_get(second.b, "rx_budget_waits") == 1);
	transfer(small.a, 200);
	CHECK_LE(probe_get(second.b, "rx_frames"), 4);
	CHECK_EQ(rx_error(second.b), EAGAIN);
	take_all(first.b);
	take_all(second.b);
}

CHAN_TEST(windows, budget_of_an_ended_channel_goes_to_the_next_in_line)
{
	struct node *sender = node_open("");
	struct node *receiver = node_open("memory=384K,window_max=4");
	struct link links[3];

	for (size_t i = 0; i < RTE_DIM(links); i++) {
		links[i] = link_between(sender, receiver);
		send_length(links[i].a, MAX_MESSAGE);
		WAIT(probe_get(links[i].b, "rx_frames") != 0);
	}
	probe_release(links[1].b);
	probe_release(links[0].b);
	take_all(links[2].b);
}

CHAN_TEST(windows, many_large_messages_share_a_budget_that_fits_one)
{
	struct node *sender = node_open("send_memory=4M");
	struct node *receiver = node_open("memory=400K");
	struct link links[8];
	size_t done = 0;

	for (size_t i = 0; i < RTE_DIM(links); i++) {
		links[i] = link_between(sender, receiver);
		set_lengths(links[i].a, 150 * KIB, MAX_MESSAGE);
	}
	for (struct patience patience = patience_start(); done < RTE_DIM(links); step()) {
		CHECK(patience_holds(&patience));
		CHECK_LE(node_get(receiver, "rx_buffers_windows") +
				 node_get(receiver, "rx_buffers_reserved"),
			 200);
		done = 0;
		for (size_t i = 0; i < RTE_DIM(links); i++)
			done += pump(links[i].a, 2);
	}
}

CHAN_TEST(windows, stopped_reader_of_large_messages_does_not_take_the_whole_budget)
{
	struct node *sender = node_open("");
	struct node *receiver = node_open("memory=1M,window_max=16");
	struct link stopped = link_between(sender, receiver);
	struct link live = link_between(sender, receiver);

	set_lengths(stopped.a, 100 * KIB, 100 * KIB);
	offer_until_blocked(stopped.a);
	send_length(live.a, MAX_MESSAGE);
	take_all(live.b);
	take_all(stopped.b);
}

CHAN_TEST_ON_SIM(windows, shallow_device_queues_lower_the_windows)
{
	struct link link = link_open_with("window_min=16", "max_send_depth=5,max_recv_depth=7");

	CHECK_EQ(probe_get(link.a, "tx_credit"), 7 - CONTROL_RESERVE);
	set_lengths(link.a, 0, 8 * FRAME);
	exchange(link, 300);
	link_close(link);
}

CHAN_TEST_ON_SIM(windows, device_too_shallow_for_a_channel_says_so)
{
	struct node *node = node_open_with("", "max_recv_depth=4");
	struct probe *probe;

	node_listen(node, NULL);
	probe = probe_connect(node, &node->uri, NULL);
	EXPECT_CLOSED(probe, -EIO);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "4 receives");
}

CHAN_TEST(windows, modest_message_passes_one_that_waits_for_an_unread_one)
{
	struct node *sender = node_open("");
	struct node *receiver = node_open("memory=608K,window_max=2");
	struct link unread = link_between(sender, receiver);
	struct link waiting = link_between(sender, receiver);
	struct link modest = link_between(sender, receiver);
	struct link second = link_between(sender, receiver);

	send_length(unread.a, MAX_MESSAGE);
	send_length(second.a, MAX_MESSAGE);
	settle();
	send_length(waiting.a, MAX_MESSAGE);
	WAIT(probe_get(waiting.b, "rx_budget_waits") == 1);
	send_length(modest.a, 6 * FRAME);
	take_all(modest.b);
}

CHAN_TEST(windows, unread_messages_leave_room_for_a_new_channel)
{
	struct node *sender = node_open("max_channels=64");
	struct node *receiver = node_open("max_channels=64,memory=1M,window_max=2");

	for (int i = 0; i < 40; i++)
		send_length(link_between(sender, receiver).a, 12 * FRAME);
	settle();
	transfer(link_between(sender, receiver).a, 1);
}

/* Windows may have 319 frames here, of which 45 channels need 225. */
CHAN_TEST(windows, growth_leaves_room_for_max_channels_if_memory_holds_them)
{
	struct node *sender = node_open("max_channels=45,pack_max=0");
	struct node *receiver = node_open("max_channels=45,memory=896K,window_max=1024");
	struct link greedy = link_between(sender, receiver);

	offer_until_blocked(greedy.a);
	CHECK_THAT(probe_get(greedy.b, "rx_window"), >, 32);
	for (int i = 1; i < 45; i++)
		link_between(sender, receiver);
}
