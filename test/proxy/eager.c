/* SPDX-License-Identifier: BSD-3-Clause */

/* Eager completion: when a buffer comes back, and what can still be relied on. */

#include "chan/traffic.h"
#include "lender.h"

#define SPOILED 0xee

/* More than a link holds, so that it cannot all leave while the peer is stopped. */
#define LONG (4 * LINK_RING)

static struct pair
write_to_stopped_peer(uint8_t flags)
{
	struct pair pair = pair_open_across((struct end_conf){0});
	uint64_t before = lender_count("tx_bytes");

	end_stop(pair.b);
	pair_write(pair, 1, 0, LONG, WEIR_WR_SIGNAL | flags);
	WAIT(lender_count("tx_bytes") == before + LONG);
	settle();
	return pair;
}

static void
expect_completion_only_after_resume(struct pair pair)
{
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
	end_resume(pair.b);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
}

PROXY_TEST(eager, is_off_by_default, SETUP(""))
{
	expect_completion_only_after_resume(write_to_stopped_peer(0));
}

PROXY_TEST(eager, returns_the_buffer_while_the_peer_is_stopped, SETUP(EAGER))
{
	struct pair pair = write_to_stopped_peer(0);

	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	memset(pair.a->memory, SPOILED, LONG);
	end_resume(pair.b);
	WAIT(pair_has_written(pair, 1, 0, LONG));
	settle();
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
}

PROXY_TEST(eager, spares_sure_requests_and_reads, SETUP(EAGER))
{
	struct pair pair = write_to_stopped_peer(WEIR_WR_SURE);
	struct weir_sge sink = end_sge(pair.a, LONG, 100);

	expect_completion_only_after_resume(pair);
	end_stop(pair.b);
	end_post(pair.a, remote_wr(1, WEIR_OP_READ, &sink, pair.b->mr, 0));
	settle();
	expect_completion_only_after_resume(pair);
	CHECK(pattern_matches(sink.addr, sink.length, 1, 0));
}

/* sim fails the request itself, and shm the connection. */
PROXY_TEST(eager, a_later_failure_reaches_the_client, SETUP(EAGER), SETUP(EAGER, .dev = "sim"))
{
	struct pair pair = pair_open_across((struct end_conf){0});
	struct weir_sge sge = end_sge(pair.a, 0, KIB);

	lender_pause();
	end_post(pair.a, remote_wr(1, WEIR_OP_WRITE, &sge, pair.b->mr, MIB - 1));
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	lender_resume();
	CHECK_EQ(end_expect_event(pair.a, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_REMOTE_ACCESS);
	pair_write(pair, 2, 0, KIB, 0);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_FLUSHED);
	settle();
	CHECK_EQ(inbox_count(&pair.a->sends) + end_event_count(pair.a), 0);
}

/*
 * The peer is a client too, which the daemon serves while this thread waits in a call. All the
 * commands are still in the ring when the first call is made.
 */
static void
end_at_once_after_completions(bool disconnect)
{
	const uint32_t count = 200;
	struct pair pair = pair_open((struct end_conf){.depth = count});

	end_recv_many(pair.b, count, KIB);
	lender_pause();
	for (uint32_t id = 0; id < count; id++) {
		pattern_fill(pair.a->memory, KIB, id, 0);
		end_send(pair.a, id, 0, KIB);
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK);
	}
	lender_resume();
	if (disconnect)
		pair.a->driver->disconnect(pair.a->qp);
	end_destroy_qp(pair.a);
	for (uint32_t id = 0; id < count; id++) {
		inbox_expect(&pair.b->recvs, id, WEIR_STATUS_OK);
		CHECK(pattern_matches(pair.b->memory + id * KIB, KIB, id, 0));
	}
}

/* This sim takes thousands of polls to deliver. */
PROXY_TEST(eager, what_completed_arrives_despite_disconnect_and_destroy, SETUP(EAGER),
	   SETUP(EAGER, .dev = "sim,delay=200us"))
{
	end_at_once_after_completions(true);
	end_at_once_after_completions(false);
}

PROXY_TEST(eager, a_peer_that_stays_stopped_delays_a_destroy_only_so_long, SETUP(EAGER))
{
	struct pair pair = write_to_stopped_peer(0);

	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	end_destroy_qp(pair.a);
	CHECK_EQ(lender_count("qps"), 0);
	CHECK_EQ(lender_info("clients"), 1);
	end_resume(pair.b);
	end_expect_event(pair.b, WEIR_DEV_DISCONNECTED);
}

static struct link
close_towards_stopped_peer(const char *options)
{
	struct node *client = node_open(options);
	struct link link = link_across(client, node_open_direct(FIXED_WINDOW(256)));

	link.b->node->frozen = true;
	set_lengths(link.a, 1500, 1500);
	send_all(link.a, 2 * LINK_RING / 1500);
	weir_chan_close(link.a->chan);
	return link;
}

PROXY_TEST(eager, a_clean_close_means_delivered, SETUP(EAGER))
{
	struct link link = close_towards_stopped_peer("");

	pass_time(50 * MS);
	CHECK(!probe_is_closed(link.a));
	link.b->node->frozen = false;
	WAIT((take(link.b, UINT32_MAX), probe_is_closed(link.a)));
	EXPECT_CLOSED(link.a, 0);
	node_destroy(link.a->node);
	take_all(link.b);
	EXPECT_CLOSED(link.b, 0);
}

PROXY_TEST(eager, a_close_that_was_not_delivered_is_not_clean, SETUP(EAGER))
{
	struct link link = close_towards_stopped_peer("linger=50ms");

	EXPECT_CLOSED(link.a, -ETIME);
}
