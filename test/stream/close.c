/* SPDX-License-Identifier: BSD-3-Clause */

/* Shutdown, close, abort and release, and ends that nobody asked for. */

#include "flow.h"

#define KEEPALIVE (200 * MS)

static void
expect_no_more_writes(struct probe *probe)
{
	void *run;

	CHECK_EQ(put(probe, 1), -EPIPE);
	CHECK_EQ(weir_stream_reserve(probe->stream, &run), -EPIPE);
}

static void
expect_reply_after_shutdown(const char *options, uint32_t reply)
{
	struct link link = link_open(options);

	put_all(link.a, 100);
	weir_stream_shutdown(link.a->stream);
	expect_no_more_writes(link.a);
	expect_end_of_input(link.b);
	CHECK_EQ(get(link.a, 1), -EAGAIN);
	carry(link.b, reply);
	expect_no_more_writes(link.a);
	CHECK(!probe_is_closed(link.a) && !probe_is_closed(link.b));
	weir_stream_shutdown(link.b->stream);
	expect_clean_end(link);
}

STREAM_TEST(host, shutdown_lets_a_reply_of_ten_mebibytes_through)
{
	expect_reply_after_shutdown("", 10 * MIB);
}

STREAM_TEST(device, shutdown_ends_one_direction_and_both_kinds_of_credit_still_flow)
{
	expect_reply_after_shutdown(TINY ",segment_size=40", 2 * KIB);
}

STREAM_TEST_ON_SIM(host, shutdown_is_not_bounded_by_linger)
{
	struct link link = link_open(SMALL ",linger=5ms");

	put_until_blocked(link.a, RING);
	weir_stream_shutdown(link.a->stream);
	pass_time(50 * MS);
	expect_end_of_input(link.b);
	pass_time(50 * MS);
	carry(link.b, RING);
	close_cleanly(link);
}

STREAM_TEST(device, close_delivers_all_that_either_end_had_taken)
{
	struct link link = link_open(SMALL);

	put_all(link.a, 2 * RING);
	put_all(link.b, 2 * RING);
	weir_stream_close(link.a->stream);
	weir_stream_close(link.a->stream);
	expect_no_more_writes(link.a);
	expect_end_of_input(link.b);
	expect_no_more_writes(link.b);
	CHECK(!probe_is_closed(link.a));
	expect_clean_end(link);
}

STREAM_TEST(device, last_bytes_are_read_after_the_close_and_then_the_end)
{
	struct link link = link_open(SMALL ",segment_size=10");

	put_all(link.a, 100);
	link_close(link);
	CHECK_EQ(get(link.b, RING), 100);
	CHECK_EQ(get(link.b, RING), 0);
}

static void
end_somehow(struct probe *probe, uint32_t how)
{
	if (how != 0)
		weir_stream_shutdown(probe->stream);
	if (how != 1)
		weir_stream_close(probe->stream);
}

static void
expect_crossing_ends_to_be_clean(uint32_t rounds)
{
	struct node *a = node_open(SMALL);
	struct node *b = node_open(SMALL);

	for (uint32_t round = 0; round < rounds; round++) {
		struct link link = link_between(a, b);
		uint64_t start = target_now();

		put(link.a, draw_size(RING) - 1);
		put(link.b, draw_size(RING) - 1);
		end_somehow(link.b, round % 3);
		for (uint32_t i = draw_size(16); i > 1; i--)
			step();
		end_somehow(link.a, round / 3 % 3);
		expect_clean_end(link);
		CHECK(!target_is_sim() || target_now() - start < 2 * MS);
		link_release(link);
	}
}

STREAM_TEST(device, closes_that_cross_are_clean)
{
	expect_crossing_ends_to_be_clean(3);
}

STREAM_TEST(host, closes_and_shutdowns_that_cross_are_clean_and_wait_out_no_timeout)
{
	expect_crossing_ends_to_be_clean(90);
}

STREAM_TEST(host, close_or_shutdown_before_the_stream_opens_is_clean)
{
	struct node *a = node_open(SMALL);
	struct node *b = node_open(SMALL);

	node_listen(b, NULL);
	for (uint32_t how = 0; how < 2; how++) {
		struct link link = {.a = probe_connect(a, &b->uri, NULL)};

		CHECK(put(link.a, 1) == -EAGAIN && get(link.a, 1) == -EAGAIN);
		end_somehow(link.a, how);
		link.b = node_await_arrival(b);
		link.a->peer = link.b;
		link.b->peer = link.a;
		expect_end_of_input(link.b);
		close_cleanly(link);
	}
}

STREAM_TEST(device, abort_is_an_error_at_both_ends_and_counts_what_never_left)
{
	struct link link = link_open(SMALL);

	put_all(link.a, RING + 77);
	await_unread(link.b, RING);
	weir_stream_close(link.a->stream);
	weir_stream_abort(link.a->stream);
	expect_no_more_writes(link.a);
	EXPECT_CLOSED(link.a, -ECONNABORTED);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(link.a->discarded, 77);
	CHECK(drain(link.a) == -ECONNRESET && drain(link.b) == -ECONNRESET);
	CHECK_EQ(link.b->received, RING);
	expect_no_more_writes(link.b);
}

/* A clean status vouches for both directions, and an end of input for one. */
static void
expect_no_false_comfort(struct probe *probe)
{
	struct probe *peer = probe->peer;
	ssize_t last = drain(probe);

	drain(peer);
	CHECK(last == 0 || last == -ECONNRESET);
	if (last == 0)
		CHECK_EQ(probe->received, peer->sent);
	if (probe->status == 0)
		CHECK(last == 0 && peer->received == probe->sent);
}

static void
expect_honest_ends(struct link link)
{
	WAIT((drain(link.b), probe_is_closed(link.a) && probe_is_closed(link.b)));
	expect_no_false_comfort(link.a);
	expect_no_false_comfort(link.b);
	link_release(link);
}

STREAM_TEST(host, abort_at_any_point_of_a_close_never_passes_for_a_clean_one)
{
	struct node *a = node_open(TINY ",tx_ring=1K");
	struct node *b = node_open(TINY);

	for (int steps = 0; steps < 60; steps++) {
		struct link link = link_between(a, b);

		put_all(link.a, 400);
		put_all(link.b, 10);
		weir_stream_close(link.a->stream);
		for (int i = 0; i < steps / 2; i++, step())
			drain(link.b);
		weir_stream_abort(steps % 2 ? link.a->stream : link.b->stream);
		expect_honest_ends(link);
	}
}

STREAM_TEST_ON_SIM(host, failed_send_at_any_point_never_passes_for_a_clean_close)
{
	struct node *a = node_open(TINY ",tx_ring=1K");
	struct node *b = node_open(TINY);
	uint32_t clean = 0;

	world.hurried = true;
	for (uint32_t round = 0; round < 48; round++) {
		struct link link = link_between(a, b);

		put_all(link.b, 10);
		put_all(link.a, 600);
		weir_sim_fail_send(probe_qp(round % 2 ? link.a : link.b), 1 + round / 2,
				   WEIR_STATUS_FATAL);
		weir_stream_close(link.a->stream);
		expect_honest_ends(link);
		clean += link.a->status == 0;
	}
	CHECK(clean > 0 && clean < 48);
}

STREAM_TEST(host, reader_that_takes_nothing_turns_a_close_into_an_abort_after_linger)
{
	struct link link = link_open(SMALL ",linger=50ms");
	uint64_t start;

	put_all(link.a, 2 * RING);
	await_unread(link.b, RING);
	start = target_now();
	weir_stream_close(link.a->stream);
	world.hurried = true;
	EXPECT_CLOSED(link.a, -ETIME);
	CHECK_GE(target_now() - start, 49 * MS);
	CHECK_EQ(link.a->discarded, RING);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(drain(link.b), -ECONNRESET);
}

/* The peer's close waits for one last byte to be read. */
static struct link
link_with_an_unread_byte(void)
{
	struct link link = link_open(SMALL ",confirm=read");

	put_all(link.a, 100);
	weir_stream_close(link.a->stream);
	await_unread(link.b, 100);
	CHECK_EQ(get(link.b, 99), 99);
	settle();
	CHECK(!probe_is_closed(link.a));
	return link;
}

STREAM_TEST(host, confirm_on_reading_makes_a_clean_close_mean_that_all_was_taken)
{
	struct link link = link_with_an_unread_byte();

	CHECK_EQ(get(link.b, 1), 1);
	link_close(link);
	link = link_with_an_unread_byte();
	probe_release(link.b);
	EXPECT_CLOSED(link.a, -ECONNRESET);
}

STREAM_TEST_ON_SIM(host, bytes_that_a_disconnect_event_overtakes_are_still_delivered)
{
	struct link link = link_open(SMALL ",segment_size=10");

	settle();
	link.b->node->frozen = true;
	probe_set_quirks(link.b, WEIR_SIM_HURRY_DISCONNECT);
	put_all(link.a, 100);
	settle();
	weir_stream_abort(link.a->stream);
	EXPECT_CLOSED(link.a, -ECONNABORTED);
	link.b->node->frozen = false;
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK_EQ(drain(link.b), -ECONNRESET);
	CHECK_EQ(link.b->received, 100);
}

STREAM_TEST_ON_SIM(host, close_is_clean_however_early_or_never_the_disconnect_event_comes)
{
	static const uint32_t quirks[] = {WEIR_SIM_HURRY_DISCONNECT, WEIR_SIM_DROP_DISCONNECT};
	struct node *a = node_open_with(SMALL ",segment_size=10,linger=20ms", "retry_timeout=off");
	struct node *b = node_open_with(SMALL ",linger=20ms", "retry_timeout=off");

	for (size_t round = 0; round < 16; round++) {
		struct link link = link_between(a, b);

		probe_set_quirks(link.a, quirks[round % 2]);
		probe_set_quirks(link.b, quirks[round % 2]);
		put_all(link.a, 100);
		world.hurried = round % 2;
		close_cleanly(link);
		link_release(link);
	}
}

STREAM_TEST(host, release_or_destroy_with_both_rings_full_resets_the_peer)
{
	struct link released = link_open(SMALL);
	struct link destroyed = link_between(released.a->node, released.b->node);

	put_all(released.a, 2 * RING);
	put_all(released.b, 2 * RING);
	put_all(destroyed.a, 2 * RING);
	put_all(destroyed.b, 2 * RING);
	probe_release(released.b);
	EXPECT_CLOSED(released.a, -ECONNRESET);
	node_destroy(destroyed.b->node);
	EXPECT_CLOSED(destroyed.a, -ECONNRESET);
	CHECK(drain(released.a) == -ECONNRESET && drain(destroyed.a) == -ECONNRESET);
}

/* One step of a whole life, from the connect to the close. */
static void
live_a_little(struct probe *connector, struct node *listening)
{
	if (put(connector, 300) > 0 && connector->sent > 400)
		weir_stream_close(connector->stream);
	if (listening->arrival != NULL) {
		listening->arrival->peer = connector;
		drain(listening->arrival);
	}
	step();
}

STREAM_TEST(host, release_is_safe_at_any_stage_at_either_end)
{
	struct node *a = node_open(TINY);
	struct node *b = node_open(TINY);

	node_listen(b, NULL);
	for (int round = 0; round < 120; round++) {
		struct probe *probe = probe_connect(a, &b->uri, NULL);

		b->arrival = NULL;
		for (int i = 0; i < round / 2; i++)
			live_a_little(probe, b);
		if (round % 2 && b->arrival != NULL) {
			probe_release(b->arrival);
			WAIT(probe_is_closed(probe));
		}
		probe_release(probe);
		WAIT(node_get(a, "channels") + node_get(b, "channels") == 0);
	}
	settle();
}

STREAM_TEST(device, idle_stream_lives_on_a_few_pings_that_the_application_never_sees)
{
	struct link link = link_open(SMALL ",keepalive_timeout=200ms");
	uint64_t start = target_now();

	world.hurried = true;
	WAIT(probe_get(link.a, "tx_pings") >= 5 && probe_get(link.b, "tx_pings") >= 5);
	CHECK_GE(target_now() - start, KEEPALIVE / 2);
	CHECK_EQ(link.b->events[WEIR_EVENT_READABLE], 0);
	carry_both_ways(link, 100);
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, peer_that_neither_reads_nor_polls_is_alive_while_its_device_answers)
{
	struct link link = link_open(SMALL ",keepalive_timeout=20ms");

	put_until_blocked(link.a, RING);
	link.b->node->frozen = true;
	pass_time(200 * MS);
	link.b->node->frozen = false;
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, silent_device_is_noticed_when_idle_sending_full_or_shut_down)
{
	for (int activity = 0; activity < 4; activity++) {
		struct link link =
			link_open_with(SMALL ",keepalive_timeout=200ms", "retry_timeout=off");
		uint64_t start;

		if (activity == 2)
			put_until_blocked(link.a, RING);
		if (activity == 3)
			weir_stream_shutdown(link.a->stream);
		settle();
		probe_set_quirks(link.b, WEIR_SIM_SILENT);
		start = target_now();
		world.hurried = true;
		while (!probe_is_closed(link.a) && target_now() - start < 2 * KEEPALIVE) {
			put(link.a, activity == 1);
			step();
		}
		CHECK(probe_is_closed(link.a) && target_now() - start >= KEEPALIVE / 2);
		EXPECT_CLOSED(link.a, -ECONNRESET);
		world.hurried = false;
	}
}

/* Without immediates, the acceptor may not speak first. */
STREAM_TEST_ON_SIM(host, connector_that_is_silent_from_the_start_is_noticed)
{
	struct node *a = node_open_with("", "retry_timeout=off");
	struct node *b = node_open_with("keepalive_timeout=100ms", "retry_timeout=off");
	struct probe *connector;
	struct probe *acceptor;

	node_listen(b, "accept=manual");
	connector = probe_connect(a, &b->uri, NULL);
	acceptor = node_await_arrival(b);
	probe_set_quirks(connector, WEIR_SIM_SILENT);
	accept_onto(acceptor, b, NULL);
	world.hurried = true;
	EXPECT_CLOSED(acceptor, -ECONNRESET);
}

STREAM_TEST_ON_SIM(host, device_removal_fails_each_stream_and_listener_and_keeps_what_arrived)
{
	struct link idle = link_open(SMALL);
	struct node *node = idle.b->node;
	struct link busy = link_between(idle.a->node, node);
	static uint8_t region;

	CHECK_EQ(weir_stream_map(busy.b->stream, &region, 1, 0), 0);
	put_until_blocked(busy.a, RING);
	CHECK_EQ(put(busy.b, 1000), 1000);
	weir_sim_remove(node_dev(node));
	world.hurried = true;
	EXPECT_CLOSED(idle.b, -ENODEV);
	EXPECT_CLOSED(busy.b, -ENODEV);
	CHECK(drain(busy.b) == -ECONNRESET && busy.b->received == RING);
	CHECK_EQ(node->listener_failures, 1);
	node_unlisten(node);
	CHECK_EQ(node_open_dev(node, ""), 0);
	carry_both_ways(link_between(idle.a->node, node), RING);
}
