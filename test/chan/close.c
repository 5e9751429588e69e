/* SPDX-License-Identifier: BSD-3-Clause */

/* Close, abort, release and destroy. */

#include "chan/chan.h"
#include "meddler.h"
#include "traffic.h"

static bool
refuses_messages(const struct probe *probe)
{
	rte_errno = 0;
	weir_tx_burst(probe->chan, NULL, 0);
	return rte_errno == EPIPE;
}

CHAN_TEST(close, delivers_all_that_either_end_had_accepted)
{
	struct link link = link_open("window_max=4");

	set_lengths(link.a, 0, 16 * FRAME);
	offer_until_blocked(link.a);
	offer_until_blocked(link.b);
	weir_chan_close(link.a->chan);
	weir_chan_close(link.a->chan);
	CHECK_EQ(tx_error(link.a, 1), EPIPE);
	take_all(link.b);
	WAIT(refuses_messages(link.b));
	CHECK(!probe_is_closed(link.a));
	take_all(link.a);
	link_close(link);
	CHECK_EQ(link.a->discarded + link.b->discarded, 0);
	CHECK(rx_error(link.a) == EPIPE && rx_error(link.b) == EPIPE);
}

CHAN_TEST(close, last_messages_are_read_after_it_and_then_the_end)
{
	struct link link = link_open(FIXED_WINDOW(16));

	CHECK_EQ(offer(link.a, 10), 10);
	link_close(link);
	CHECK_EQ(take(link.b, BURST), 10);
	CHECK_EQ(rx_error(link.b), EPIPE);
}

CHAN_TEST(close, before_the_channel_opens_is_clean)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct link link;

	node_listen(b, NULL);
	link.a = probe_connect(a, &b->uri, NULL);
	weir_chan_close(link.a->chan);
	link.b = node_await_arrival(b);
	link_close(link);
}

CHAN_TEST(close, abort_is_an_error_at_both_ends_and_counts_what_never_left)
{
	struct link link = link_open(FIXED_WINDOW(4) ",tx_queue=10");

	offer_until_blocked(link.a);
	WAIT(probe_get(link.b, "rx_held") == 4);
	weir_chan_close(link.a->chan);
	weir_chan_abort(link.a->chan);
	CHECK_EQ(tx_error(link.a, 1), EPIPE);
	EXPECT_CLOSED(link.a, -ECONNABORTED);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(link.a->discarded, 10);
	CHECK_EQ(take(link.b, BURST), 4);
	CHECK(rx_error(link.a) == ECONNRESET && rx_error(link.b) == ECONNRESET);
}

CHAN_TEST(close, abort_amid_a_large_message_delivers_none_of_it)
{
	struct link link = link_open("window_max=2");

	send_length(link.a, MAX_MESSAGE);
	WAIT(probe_get(link.b, "rx_frames") > 4);
	weir_chan_abort(link.a->chan);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	EXPECT_CLOSED(link.a, -ECONNABORTED);
	CHECK_EQ(link.a->discarded, 1);
	CHECK_EQ(rx_error(link.b), ECONNRESET);
}

CHAN_TEST(close, clean_at_one_end_means_that_the_other_got_everything)
{
	struct link standing = link_open("window_max=2");

	/* An abort cuts in at each step of the close in turn. */
	for (int steps = 0; steps < 60; steps++) {
		struct link link = link_between(standing.a->node, standing.b->node);

		set_lengths(link.a, 600, 600);
		send_all(link.a, 4);
		send_all(link.b, 1);
		weir_chan_close(link.a->chan);
		for (int i = 0; i < steps; i++, step())
			take(link.b, BURST);
		weir_chan_abort(steps % 2 ? link.a->chan : link.b->chan);
		WAIT(probe_is_closed(link.a) && probe_is_closed(link.b));
		take(link.a, BURST);
		take(link.b, BURST);
		if (link.a->status == 0 || link.b->status == 0)
			CHECK(link.b->received == 4 && link.a->received == 1);
		link_release(link);
	}
}

CHAN_TEST(close, reader_that_takes_nothing_turns_it_into_an_abort_after_linger)
{
	struct link link = link_open(FIXED_WINDOW(4) ",linger=50ms");
	uint64_t start;

	offer_until_blocked(link.a);
	start = target_now();
	weir_chan_close(link.a->chan);
	world.hurried = true;
	EXPECT_CLOSED(link.a, -ETIME);
	CHECK_GE(target_now() - start, 49 * MS);
	EXPECT_CLOSED(link.b, -ECONNRESET);
}

CHAN_TEST(close, with_a_mebibyte_unsent_to_a_vanished_peer_ends_within_linger)
{
	struct link link = link_between(node_open("linger=200ms"), node_open("max_message=1M"));

	link.b->node->frozen = true;
	send_length(link.a, MIB);
	weir_chan_close(link.a->chan);
	world.hurried = true;
	STEP_UNTIL(step(), probe_is_closed(link.a), target_is_sim() ? 210 * MS : PATIENCE);
	EXPECT_CLOSED(link.a, -ETIME);
	CHECK_EQ(link.a->discarded, 1);
}

CHAN_TEST(close, at_both_ends_at_once_is_clean_and_waits_out_no_timeout)
{
	struct link standing = link_open("");

	for (int round = 0, rounds = target_repeats(target_connections(300), 1000); round < rounds;
	     round++) {
		struct link link = link_between(standing.a->node, standing.b->node);

		offer(link.a, round % 3);
		offer(link.b, round % 2);
		weir_chan_close(link.b->chan);
		for (int i = 0; i < round % 7; i++)
			step();
		weir_chan_close(link.a->chan);
		STEP_UNTIL(step(), probe_is_closed(link.a) && probe_is_closed(link.b),
			   target_is_sim() ? 2 * MS : PATIENCE);
		link_close(link);
		take_all(link.a);
		take_all(link.b);
		link_release(link);
	}
}

CHAN_TEST_ON_SIM(close, is_clean_within_linger_though_the_disconnect_event_is_lost)
{
	struct link link = link_open_with("linger=200ms", "retry_timeout=off");

	probe_set_quirks(link.a, WEIR_SIM_DROP_DISCONNECT);
	probe_set_quirks(link.b, WEIR_SIM_DROP_DISCONNECT);
	exchange(link, 10);
	weir_chan_close(link.a->chan);
	world.hurried = true;
	STEP_UNTIL(step(), probe_is_closed(link.a) && probe_is_closed(link.b), 210 * MS);
	link_close(link);
}

CHAN_TEST_ON_SIM(close, is_clean_though_the_disconnect_event_overtakes_the_last_frame)
{
	struct link link = link_open(FIXED_WINDOW(16));

	CHECK_EQ(offer(link.a, 10), 10);
	weir_chan_close(link.a->chan);
	WAIT(refuses_messages(link.b));
	probe_set_quirks(link.b, WEIR_SIM_HOLD_POLLS);
	WAIT(strcmp(probe_text(link.b, "state"), "ending") == 0);
	probe_set_quirks(link.b, 0);
	link_close(link);
	CHECK_EQ(take(link.b, BURST), 10);
	CHECK_EQ(rx_error(link.b), EPIPE);
}

CHAN_TEST_ON_SIM(close, messages_that_a_disconnect_event_overtakes_are_still_delivered)
{
	struct link link = link_open(FIXED_WINDOW(16));

	link.b->node->frozen = true;
	probe_set_quirks(link.b, WEIR_SIM_HURRY_DISCONNECT);
	CHECK_EQ(offer(link.a, 10), 10);
	settle();
	weir_chan_abort(link.a->chan);
	EXPECT_CLOSED(link.a, -ECONNABORTED);
	link.b->node->frozen = false;
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(take(link.b, BURST), 10);
	CHECK_EQ(rx_error(link.b), ECONNRESET);
}

static bool
is_no_disconnect(const struct weir_dev_event *event)
{
	return event->type != WEIR_DEV_DISCONNECTED;
}

CHAN_TEST_WHOLE(close, needs_no_disconnect_event_whether_the_peer_answers_or_has_gone)
{
	struct link link = link_between(node_open("linger=2s"), node_open("linger=2s"));
	struct link left = link_between(link.a->node, node_open("linger=50ms"));

	filter_events(link.a, is_no_disconnect);
	filter_events(link.b, is_no_disconnect);
	filter_events(left.b, is_no_disconnect);
	exchange(link, 10);
	world.hurried = true;
	link_close(link);
	weir_chan_abort(left.a->chan);
	EXPECT_CLOSED(left.a, -ECONNABORTED);
	weir_chan_close(left.b->chan);
	WAIT(probe_is_closed(left.b));
	CHECK(left.b->status == -ETIME || left.b->status == -ECONNRESET);
}

static void
expect_ten_behind_the_disconnect(struct probe *reader, int status, int end_of_input)
{
	/* By then the teardown waits for the receive queue alone. */
	WAIT(reader->chan->tx_drained);
	dam_open();
	EXPECT_CLOSED(reader, status);
	CHECK_EQ(take(reader, BURST), 10);
	CHECK_EQ(rx_error(reader), end_of_input);
}

CHAN_TEST_WHOLE(close, completions_behind_the_disconnect_event_still_count)
{
	struct link closed = link_open(FIXED_WINDOW(16));
	struct link aborted = link_between(closed.a->node, closed.b->node);

	CHECK_EQ(offer(closed.a, 10), 10);
	weir_chan_close(closed.a->chan);
	WAIT(refuses_messages(closed.b));
	dam_hold(closed.b, WEIR_STAGE_RX);
	expect_ten_behind_the_disconnect(closed.b, 0, EPIPE);

	dam_hold(aborted.b, WEIR_STAGE_RX);
	CHECK_EQ(offer(aborted.a, 10), 10);
	WAIT(dam.kept >= 10);
	weir_chan_abort(aborted.a->chan);
	expect_ten_behind_the_disconnect(aborted.b, -ECONNRESET, ECONNRESET);
}

CHAN_TEST(close, release_of_an_open_channel_aborts_it_and_drops_its_messages)
{
	struct link link = link_open("");

	set_lengths(link.a, 0, 8 * FRAME);
	offer_until_blocked(link.a);
	offer_until_blocked(link.b);
	probe_release(link.b);
	EXPECT_CLOSED(link.a, -ECONNRESET);
	WAIT(node_get(link.b->node, "buffers_in_use") == 0);
	CHECK(!probe_is_closed(link.b));
}

CHAN_TEST(close, release_or_abort_is_safe_at_any_point_of_the_handshake)
{
	struct node *a = node_open("");
	struct node *b = node_open("");

	node_listen(b, NULL);
	for (int steps = 0; steps < 80; steps++) {
		struct probe *probe = probe_connect(a, &b->uri, NULL);

		for (int i = 0; i < steps / 2; i++)
			step();
		if (steps % 2) {
			weir_chan_abort(probe->chan);
			EXPECT_CLOSED(probe, -ECONNABORTED);
		}
		probe_release(probe);
		WAIT(node_get(a, "channels") + node_get(b, "channels") == 0);
	}
	settle();
}

CHAN_TEST(close, destroying_a_poller_aborts_its_channels_and_spares_held_mbufs)
{
	struct link link = link_open("");
	struct rte_mbuf *unsent = alloc_message(link.b, 10);
	struct rte_mbuf *held;

	send_length(link.a, 3 * FRAME);
	held = receive(link.b);
	offer_until_blocked(link.a);
	offer_until_blocked(link.b);
	node_destroy(link.b->node);
	EXPECT_CLOSED(link.a, -ECONNRESET);
	node_open(""); /* It would reuse the memory, had that been freed. */
	CHECK(message_matches(held, link.a->salt));
	rte_pktmbuf_free(held);
	rte_pktmbuf_free(unsent);
}
