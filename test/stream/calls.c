/* SPDX-License-Identifier: BSD-3-Clause */

/* What each call returns at its edges, when events come, and what the counters say. */

#include <unistd.h>

#include "chan/blame.h"
#include "flow.h"

static uint32_t
events_in_a_turn(struct probe *probe, enum weir_event_type type)
{
	uint32_t before = probe->events[type];

	node_poll(probe->node);
	return probe->events[type] - before;
}

STREAM_TEST(host, readable_is_reported_in_each_turn_while_bytes_remain)
{
	struct link link = link_open("");

	settle();
	CHECK_EQ(link.b->events[WEIR_EVENT_READABLE], 0);
	put_all(link.a, 64 * KIB);
	WAIT((put(link.b, 1), probe_get(link.b, "rx_unread_bytes") == 64 * KIB));
	for (int quarter = 0; quarter < 4; quarter++) {
		CHECK_EQ(events_in_a_turn(link.b, WEIR_EVENT_READABLE), 1);
		CHECK_EQ(put(link.b, 1), 1);
		CHECK_EQ(events_in_a_turn(link.b, WEIR_EVENT_READABLE), 1);
		CHECK_EQ(get(link.b, 16 * KIB), 16 * KIB);
	}
	CHECK_EQ(events_in_a_turn(link.b, WEIR_EVENT_READABLE), 0);
	CHECK_EQ(get(link.b, 1), -EAGAIN);
}

STREAM_TEST(host, end_of_input_is_readable_until_a_read_returns_it)
{
	struct link link = link_open(SMALL);

	weir_stream_shutdown(link.a->stream);
	WAIT(link.b->events[WEIR_EVENT_READABLE] != 0);
	CHECK_EQ(events_in_a_turn(link.b, WEIR_EVENT_READABLE), 1);
	CHECK_EQ(get(link.b, 1), 0);
	CHECK_EQ(events_in_a_turn(link.b, WEIR_EVENT_READABLE), 0);
}

STREAM_TEST(host, full_stream_is_not_writable_until_the_reader_makes_room)
{
	struct link link = link_open(SMALL);
	uint32_t writables;
	void *run;

	put_until_blocked(link.a, RING);
	CHECK_EQ(link.a->sent, 2 * RING);
	CHECK_EQ(weir_stream_reserve(link.a->stream, &run), -EAGAIN);
	writables = link.a->events[WEIR_EVENT_WRITABLE];
	carry(link.b, 2 * RING);
	CHECK_EQ(link.a->events[WEIR_EVENT_WRITABLE], writables);
	get_all(link.b);
	settle();
	CHECK_EQ(link.a->events[WEIR_EVENT_WRITABLE], writables + 1);
	CHECK_EQ(put(link.a, RING), RING);
}

TEST_CASE(host, long_write_waits_for_credit_where_it_can_skip_a_small_ring, "shm", flow_run)
{
	struct link link = link_open(SMALL ",rx_ring=16K");
	uint32_t writables;

	put_until_blocked(link.a, RING);
	CHECK(link.a->sent == 4 * RING && probe_get(link.a, "tx_unsent_bytes") == 0);
	writables = link.a->events[WEIR_EVENT_WRITABLE];
	settle();
	CHECK_EQ(link.a->events[WEIR_EVENT_WRITABLE], writables);
	CHECK(probe_get(link.a, "tx_stall_credit_ns") > 0);
	CHECK_EQ(put(link.a, 100), 100);
	CHECK_EQ(put(link.a, RING), -EAGAIN);
	get_all(link.b);
	settle();
	CHECK_EQ(link.a->events[WEIR_EVENT_WRITABLE], writables + 1);
	CHECK_EQ(put(link.a, RING), RING);
	close_cleanly(link);
}

static bool
write_when_told(struct probe *probe, uint32_t *writables, uint32_t goal)
{
	if (*writables != probe->events[WEIR_EVENT_WRITABLE]) {
		uint32_t size;

		*writables = probe->events[WEIR_EVENT_WRITABLE];
		do
			size = draw_size(500);
		while (probe->sent < goal && put(probe, size) == size);
	}
	get_anyhow(probe->peer, draw_size(500));
	return probe->peer->received >= goal;
}

STREAM_TEST(host, writer_that_waits_for_events_after_each_short_write_is_never_left_waiting)
{
	struct link link = link_open(TINY);
	uint32_t writables = 0;

	WAIT(write_when_told(link.a, &writables, 32 * KIB));
}

STREAM_TEST(host, calls_on_nothing_or_on_too_much_change_nothing)
{
	struct link link = link_open(SMALL);
	struct weir_stream *a = link.a->stream, *b = link.b->stream;
	const void *borrowed;
	uint8_t byte;
	void *run;

	CHECK(put(link.a, 0) == 0 && weir_stream_writev(a, NULL, 0) == 0);
	CHECK(get(link.b, 0) == 0 && weir_stream_readv(b, NULL, 0) == 0);
	CHECK(weir_stream_peek(b, &byte, 1) == -EAGAIN &&
	      weir_stream_borrow(b, &borrowed) == -EAGAIN);
	CHECK_EQ(weir_stream_commit(a, 1), -EINVAL);
	CHECK_EQ(weir_stream_reserve(a, &run), RING);
	CHECK_EQ(weir_stream_commit(a, RING + 1), -EINVAL);
	CHECK_EQ(weir_stream_commit(a, 0), 0);
	CHECK_EQ(weir_stream_reserve(a, &run), RING);
	CHECK_EQ(put(link.a, 10), 10);
	CHECK_EQ(weir_stream_commit(a, 1), -EINVAL);
	await_unread(link.b, 10);
	CHECK(weir_stream_consume(b, 11) == -EINVAL && weir_stream_consume(b, 0) == 0);
	CHECK_EQ(get(link.b, RING), 10);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 1);
	close_cleanly(link);
}

STREAM_TEST(host, loans_hold_across_polls_and_borrowed_bytes_outlive_the_close)
{
	struct link link = link_open(SMALL);
	const void *borrowed;
	void *run;

	put_all(link.a, 100);
	CHECK_GE(weir_stream_reserve(link.a->stream, &run), 50);
	pattern_fill(run, 50, link.a->salt, 100);
	carry(link.b, 3 * RING);
	CHECK_EQ(weir_stream_commit(link.a->stream, 50), 0);
	link.a->sent += 50;
	await_unread(link.b, 150);
	CHECK_EQ(weir_stream_borrow(link.b->stream, &borrowed), 150);
	put_until_blocked(link.a, RING);
	weir_stream_abort(link.a->stream);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	CHECK(pattern_matches(borrowed, 150, link.a->salt, 0));
}

STREAM_TEST(host, half_a_ring_can_be_peeked_at_wherever_reading_stopped)
{
	struct link link = link_open(SMALL);
	uint8_t bytes[RING / 2];

	for (int round = 0; round < 8; round++) {
		carry(link.a, round == 0 ? RING / 2 - 1 : draw_size(RING));
		put_all(link.a, sizeof(bytes));
		WAIT(weir_stream_peek(link.b->stream, bytes, sizeof(bytes)) == sizeof(bytes));
		CHECK(pattern_matches(bytes, sizeof(bytes), link.a->salt, link.b->received));
	}
}

STREAM_TEST_ON_SIM(host, first_write_leaves_at_once_and_short_ones_behind_it_together)
{
	struct link link = link_open("");

	settle();
	link.a->node->frozen = true;
	for (int i = 0; i < 20; i++)
		CHECK_EQ(put(link.a, 10), 10);
	await_unread(link.b, 10);
	node_poll(link.a->node);
	await_unread(link.b, 200);
	CHECK_EQ(probe_get(link.a, "tx_frames"), 2);
}

STREAM_TEST(host, keys_tell_who_is_there_and_where_every_byte_is)
{
	struct link link = link_open(SMALL ",name=pipe,segment_size=1K");
	char id[WEIR_ADDRESS_MAX];
	uint64_t value;

	snprintf(id, sizeof(id), "%s", probe_text(link.a, "id"));
	cr_assert_str_eq(probe_text(link.b, "id"), id);
	cr_assert_str_eq(probe_text(link.a, "kind"), "stream");
	cr_assert_str_eq(probe_text(link.a, "name"), "pipe");
	cr_assert_str_eq(probe_text(link.a, "state"), "open");
	cr_assert_str_eq(probe_text(link.a, "driver"), target_driver(target));
	CHECK(probe_get(link.a, "peer_is_weir") == 1 && probe_get(link.b, "peer_is_weir") == 1);
	CHECK_EQ(weir_stream_get_u64(link.a->stream, "colour", &value), -ENOENT);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 24 - STREAM_RESERVE);
	put_all(link.a, RING + 100);
	await_unread(link.b, RING);
	CHECK_EQ(get(link.b, 30), 30);
	WAIT(probe_get(link.a, "tx_ring_used") == 100);
	CHECK(probe_get(link.a, "tx_bytes") == RING && probe_get(link.a, "tx_unsent_bytes") == 100);
	CHECK(probe_get(link.a, "tx_frames") == 4 && probe_get(link.b, "rx_frames") == 4);
	CHECK_EQ(probe_get(link.a, "tx_credit_bytes"), 0);
	CHECK_EQ(probe_get(link.b, "rx_bytes"), 30);
	CHECK_EQ(probe_get(link.b, "rx_unread_bytes"), RING - 30);
	get_all(link.b);
	WAIT(probe_get(link.a, "tx_credit_bytes") == RING - 100);
	WAIT(probe_get(link.b, "tx_control_frames") == probe_get(link.a, "rx_control_frames"));
	close_cleanly(link);
	link_release(link);
	settle();
	CHECK_EQ(node_get(link.a->node, "tx_bytes"), RING + 100);
	CHECK_EQ(node_get(link.b->node, "rx_bytes"), RING + 100);
}

STREAM_TEST_ON_SIM(host, full_ring_stalls_the_reader_and_the_writers_credit)
{
	struct link link = link_open(SMALL);

	put_all(link.a, 100);
	expect_stalls(link, NONE, NONE);
	put_until_blocked(link.a, RING);
	expect_stalls(link, CREDIT, READER);
	get_all(link.b);
	expect_stalls(link, NONE, NONE);
	put_until_blocked(link.a, RING);
	weir_stream_abort(link.a->stream);
	EXPECT_CLOSED(link.b, -ECONNRESET);
	expect_stalls(link, NONE, NONE);
}

STREAM_TEST_ON_SIM(host, full_send_queue_stalls_the_writer_and_is_not_a_lack_of_credit)
{
	struct link link = link_open("send_queue=6,segment_size=100");

	probe_set_quirks(link.a, WEIR_SIM_HOLD_ACKS);
	put_all(link.a, 2000);
	expect_stalls(link, SENDQ, NONE);
	CHECK_EQ(probe_get(link.a, "tx_sendq_size"), 6);
	probe_set_quirks(link.a, 0);
	get_all(link.b);
	expect_stalls(link, NONE, NONE);
}

/* The calls with no result must do nothing, which the parent's traffic then shows. */
static bool
inherited_streams_fail(struct link link)
{
	struct weir_stream *a = link.a->stream, *b = link.b->stream;
	struct weir_poller *poller = link.a->node->poller;
	const char *uri = link.b->node->uri.text;
	uint8_t byte = 0;
	struct iovec iov = {&byte, 1};
	const void *borrowed;
	void *run;
	const ssize_t results[] = {
		weir_stream_write(a, &byte, 1),	   weir_stream_writev(a, &iov, 1),
		weir_stream_reserve(a, &run),	   weir_stream_commit(a, 0),
		weir_stream_read(b, &byte, 1),	   weir_stream_readv(b, &iov, 1),
		weir_stream_peek(b, &byte, 1),	   weir_stream_borrow(b, &borrowed),
		weir_stream_consume(b, 1),	   weir_stream_map(a, &byte, 1, 0),
		weir_stream_place(a, &byte, 1, 0), weir_stream_unmap(a, 0),
	};
	bool all = refused_in_child(weir_stream_connect(poller, uri, NULL, NULL) == NULL) &&
		   refused_in_child(weir_stream_listen(poller, uri, NULL, NULL) == NULL);

	for (size_t i = 0; i < RTE_DIM(results); i++)
		all &= results[i] == -ECHILD;
	weir_stream_shutdown(a);
	weir_stream_close(a);
	weir_stream_abort(b);
	weir_stream_release(b);
	return all;
}

STREAM_TEST(host, forked_child_gets_errors_and_spoils_nothing)
{
	struct link link = link_open(SMALL);
	pid_t child;

	put_all(link.a, 100);
	await_unread(link.b, 100);
	child = fork();
	if (child == 0)
		_exit(inherited_streams_fail(link) ? 0 : 1);
	expect_success(child);
	carry_both_ways(link, 4 * RING);
	close_cleanly(link);
}
