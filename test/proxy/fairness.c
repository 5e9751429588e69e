/* SPDX-License-Identifier: BSD-3-Clause */

/* Nothing that stalls, and nothing long, holds up the rest. */

#include <sched.h>

#include "bystander.h"
#include "chan/traffic.h"
#include "mock.h"
#include "stream/flow.h"

#define GIB (1024 * MIB)
#define SMALL_MESSAGE 64

/* For a small message to cross. It takes 3 or 4 where nothing else moves. */
#define POLLS_MAX 8

/* Counting polls means something only if the daemon has had a turn between each two. */

static struct mock *pacer;

/* The daemon skips a command for a QP that is gone. Two of them span a turn of all other CQs. */
static void
await_daemon_turn(void)
{
	for (int i = 0; i < 2; i++) {
		mock_command(pacer, WEIR_OP_SEND, 0, (struct proxy_command){0});
		STEP_PATIENTLY(sched_yield(), mock_cq_is_read(&pacer->cq));
	}
}

static void
pacing_start(void)
{
	pacer = mock_open();
	mock_make(pacer, mock_packet(pacer, PROXY_DESTROY_QP, pacer->qp), -1);
	lender_step_hook = await_daemon_turn;
}

static void
pacing_end(void)
{
	lender_step_hook = NULL;
	mock_close(pacer);
}

/* The stalled stream is offered more of its gibibyte before each poll. */
static void
cross_beside(struct probe *from, struct probe *stalled)
{
	CHECK_EQ(put(from, SMALL_MESSAGE), SMALL_MESSAGE);
	for (int polls = 0; drain(from->peer), from->peer->received != from->sent; polls++) {
		CHECK_THAT(polls, <, POLLS_MAX);
		put(stalled, RTE_MIN(GIB - stalled->sent, 64 * KIB));
		step();
	}
}

static void
stall_beside_small_messages(bool direct_reader)
{
	const uint32_t rx_ring = 4 * MIB;
	const uint32_t tx_ring = 256 * KIB;
	struct node *writer = node_open("tx_ring=256K,rx_ring=64K");
	struct node *reader = (direct_reader ? node_open_direct : node_open)("rx_ring=4M");
	struct link bulk = link_across(writer, reader);
	struct link small = link_across(writer, node_open_direct("rx_ring=64K"));
	/* Ample staging takes all that the reader has offered, and grows by doubling. */
	uint64_t may_stage = RTE_MAX(RTE_MIN(lender_info("staging"), 2 * rx_ring), (uint64_t)MIB);
	uint64_t staging;

	pacing_start();
	staging = lender_count("staging_bytes");
	reader->frozen = true;
	for (int i = 0; i < 100; i++) {
		cross_beside(small.a, bulk.a);
		cross_beside(small.b, bulk.a);
	}
	pacing_end();
	put_until_blocked(bulk.a, 64 * KIB);
	CHECK_GE(bulk.a->sent, tx_ring);
	CHECK_LE(bulk.a->sent,
		 tx_ring + (direct_reader ? RTE_MIN(LINK_RING + may_stage, rx_ring) : rx_ring));
	WAIT(lender_info("clients") == 1);
	CHECK_LE(lender_count("staging_bytes"), staging + may_stage);

	reader->frozen = false;
	carry(bulk.a, MIB);
	close_cleanly(bulk);
}

/* shm would write straight into the reader's ring, and so take the bytes of a stopped one too. */
#define BY_LINK .dev = "shm,ring_size=128K,direct=off", .streams = true

/* With eager completion the stream's own ring does not limit what is staged. */
PROXY_TEST(fairness, a_stopped_direct_reader_holds_up_no_other_stream, SETUP("", BY_LINK),
	   SETUP(EAGER "staging=1M,", BY_LINK), SETUP(SCARCE EAGER, BY_LINK))
{
	stall_beside_small_messages(true);
}

PROXY_TEST(fairness, a_stopped_proxied_reader_holds_up_no_other_stream,
	   SETUP(EAGER "staging=1M,", .streams = true))
{
	stall_beside_small_messages(false);
}

PROXY_TEST(fairness, a_stopped_peer_pins_a_bounded_share_of_staging, SETUP(EAGER "staging=16M,"))
{
	const uint32_t count = GIB / MIB;
	struct pair stuck = pair_open_across((struct end_conf){.depth = count});
	struct pair other = pair_open_beside(stuck.a);
	struct weir_sge sge = end_sge(stuck.a, 0, MIB);
	struct weir_send_wr wr = remote_wr(0, WEIR_OP_WRITE, &sge, stuck.b->mr, 0);

	end_stop(stuck.b);
	wr.flags = 0;
	for (uint32_t i = 0; i < count; i++)
		end_post(stuck.a, wr);
	WAIT(lender_count("tx_bytes") >= 14 * 128 * KIB);
	settle();
	CHECK_LE(lender_count("tx_bytes"), 16 * MIB / 8 + LINK_RING);
	CHECK_LE(lender_count("staging_bytes"), 16 * MIB / 8 + FIRST_AREA);
	pair_write(other, 1, 0, MIB, WEIR_WR_SIGNAL | WEIR_WR_SURE);
	inbox_expect(&stuck.a->sends, 1, WEIR_STATUS_OK);
	WAIT(pair_has_written(other, 1, 0, MIB));
	stuck.b->driver->disconnect(stuck.b->qp);
	end_resume(stuck.b);
}

#define LONG_MESSAGES "frame_size=32K,max_message=64M,memory=96M,send_memory=72M,"

/* "b" fills its window while "a" sends, so that only grants of a's can let it go on. */
PROXY_TEST(fairness, control_frames_pass_the_longest_message, SETUP(SCARCE))
{
	struct node *client = node_open(LONG_MESSAGES FIXED_WINDOW(8));
	struct link link = link_across(client, node_open_direct(LONG_MESSAGES FIXED_WINDOW(8)));
	struct rte_mbuf *message;

	send_length(link.a, 64 * MIB);
	set_lengths(link.b, SMALL_MESSAGE, SMALL_MESSAGE);
	pacing_start();
	for (int i = 0; i < 64; i++) {
		uint32_t goal = link.b->sent + 1;

		for (int polls = 0; !pump(link.b, goal); polls++) {
			CHECK_THAT(polls, <, 2 * POLLS_MAX);
			step();
		}
	}
	pacing_end();
	CHECK_EQ(weir_rx_burst(link.b->chan, &message, 1), 0);
	rte_pktmbuf_free(receive(link.b));
	link_close(link);
}

/* The reader's memory is taken by a message that it has not read, so the next waits half sent. */
PROXY_TEST(fairness, keepalives_pass_the_longest_message, SETUP(SCARCE, .paced = true))
{
	struct node *client = node_open(LONG_MESSAGES "keepalive_timeout=1s");
	struct link link =
		link_across(client, node_open_direct(LONG_MESSAGES "keepalive_timeout=1s"));
	uint64_t pings;

	send_length(link.a, 24 * MIB);
	WAIT(link.b->events[WEIR_EVENT_READABLE] != 0);
	send_length(link.a, 64 * MIB);
	WAIT(probe_get(link.b, "rx_budget_waits") == 1);
	pings = probe_get(link.a, "tx_pings");
	WAIT(probe_get(link.a, "tx_pings") >= pings + 2);
	CHECK_THAT(probe_get(link.b, "rx_frames"), <, (24 + 64) * MIB / (32 * KIB));
	take_all(link.b);
	link_close(link);
}

PROXY_TEST(fairness, an_unread_completion_ring_holds_up_nobody, SETUP(""))
{
	const uint32_t count = 2 * PROXY_RING_SIZE / sizeof(struct proxy_completion);
	struct mock *mock = mock_open();
	struct proxy_packet packet = mock_qp_packet(mock);
	uint32_t flushed = 0;

	bystander_start();
	packet.qp.recv_depth = count;
	mock->qp = mock_make(mock, packet, -1);
	for (uint32_t i = 0; i < count / PROXY_BATCH; i++)
		mock_receives(&mock->cq, mock->qp, (struct proxy_buffer){0}, PROXY_BATCH);
	mock_make(mock, mock_packet(mock, PROXY_DISCONNECT, mock->qp), -1);
	WAIT(lender_count("blocked_polls") > 0);
	bystander_check();
	mock_close(mock_open());

	/* One more tells of the send queue's flush. */
	WAIT((flushed += mock_reap(&mock->cq)) >= count + 1);
	CHECK_EQ(flushed, count + 1);
	mock_close(mock);
}

#define REQUESTS_MAX 1024
#define REQUESTS_OVER 6

/* Its events fill its socket, and its requests their limit. */
PROXY_TEST(fairness, an_unread_socket_holds_up_nobody, SETUP(""))
{
	struct mock *deaf = mock_open();
	struct mock *callers[2] = {mock_open(), mock_open()};
	struct uri uri = target_fresh_uri();

	mock_make(deaf, mock_address_packet(deaf, PROXY_LISTEN, uri_address(&uri)), -1);
	for (int i = 0; i < REQUESTS_MAX + REQUESTS_OVER; i++) {
		struct mock *mock = callers[i % 2];

		mock->qp = mock_make(mock, mock_qp_packet(mock), -1);
		mock_make(mock, mock_address_packet(mock, PROXY_CONNECT, uri_address(&uri)), -1);
	}
	WAIT((mock_read(callers[0]), mock_read(callers[1]),
	      callers[0]->events[WEIR_DEV_UNREACHABLE] + callers[1]->events[WEIR_DEV_UNREACHABLE] ==
		      REQUESTS_OVER));
	mock_send(deaf, mock_qp_packet(deaf), -1);
	bystander_start();
	bystander_check();

	WAIT(mock_read(deaf));
	CHECK_EQ(deaf->reply.error, 0);
	CHECK_EQ(deaf->events[WEIR_DEV_REQUEST], REQUESTS_MAX);
	mock_close(deaf);
	mock_close(callers[0]);
	mock_close(callers[1]);
	bystander_check_alone();
}
