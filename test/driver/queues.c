/* SPDX-License-Identifier: BSD-3-Clause */

/* Limits, signalling, chained posts, and QPs that share a CQ. */

#include "suite.h"

static void
fill_with_empty_writes(struct weir_send_wr *wrs, uint32_t count, uint8_t flags)
{
	for (uint32_t i = 0; i < count; i++)
		wrs[i] = (struct weir_send_wr){.id = i, .opcode = WEIR_OP_WRITE, .flags = flags};
}

DRIVER_TEST(queues, creation_lowers_a_request_to_the_devices_limits)
{
	struct end *end = end_open((struct end_conf){0});
	const struct weir_caps *caps = &end->dev->caps;
	struct weir_qp_conf conf = end->qp->conf;
	struct weir_qp *qp;

	CHECK(conf.context == end && end->qp->dev == end->dev);
	CHECK(conf.send_depth == END_DEPTH && conf.recv_depth == END_DEPTH);
	CHECK_GE(end->sends.cq->depth, END_INBOX);
	conf.send_depth = conf.recv_depth = conf.max_inline = conf.max_sges = UINT32_MAX;
	qp = end->driver->create_qp(end->dev, &conf);
	CHECK(qp != NULL);
	CHECK_LE(qp->conf.send_depth, caps->max_send_depth);
	CHECK_LE(qp->conf.recv_depth, caps->max_recv_depth);
	CHECK_LE(qp->conf.max_inline, caps->max_inline);
	CHECK_LE(qp->conf.max_sges, caps->max_sges);
	end->driver->destroy_qp(qp);
}

DRIVER_TEST(queues, full_send_queue_takes_a_prefix_and_recovers)
{
	const uint32_t depth = 13;
	struct pair pair = pair_open((struct end_conf){.depth = depth});
	struct weir_send_wr wrs[20];

	fill_with_empty_writes(wrs, RTE_DIM(wrs), WEIR_WR_SIGNAL);
	for (int round = 0; round < 3; round++) {
		CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, RTE_DIM(wrs)), depth);
		CHECK_EQ(rte_errno, EAGAIN);
		end_expect_refusal(pair.a, wrs[depth], EAGAIN);
		for (uint32_t i = 0; i < depth; i++)
			inbox_expect(&pair.a->sends, i, WEIR_STATUS_OK);
	}
}

DRIVER_TEST(queues, full_receive_queue_takes_a_prefix_and_recovers)
{
	const uint32_t depth = 13;
	struct pair pair = pair_open((struct end_conf){.depth = depth});
	struct weir_recv_wr wrs[20];

	for (uint32_t i = 0; i < RTE_DIM(wrs); i++)
		wrs[i] = (struct weir_recv_wr){i, end_sge(pair.b, i, 1)};
	CHECK_EQ(pair.b->qp->post_recv(pair.b->qp, wrs, RTE_DIM(wrs)), depth);
	CHECK_EQ(rte_errno, EAGAIN);
	end_await_receives(pair.b);
	end_send(pair.a, 0, 0, 1);
	inbox_expect(&pair.b->recvs, 0, WEIR_STATUS_OK);
	CHECK_EQ(pair.b->qp->post_recv(pair.b->qp, &wrs[depth], 2), 1);
}

DRIVER_TEST(queues, one_signalled_completion_frees_the_unsignalled_slots_before_it)
{
	struct pair pair = pair_default();
	struct weir_send_wr wrs[END_DEPTH];

	fill_with_empty_writes(wrs, END_DEPTH, 0);
	wrs[END_DEPTH - 1].flags = WEIR_WR_SIGNAL;
	for (int round = 0; round < 3; round++) {
		CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, END_DEPTH), END_DEPTH);
		inbox_expect(&pair.a->sends, END_DEPTH - 1, WEIR_STATUS_OK);
	}
	ends_settle();
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
}

DRIVER_TEST(queues, unsignalled_send_arrives_with_nothing_after_it)
{
	struct pair pair = pair_default();
	struct weir_sge sge = end_sge(pair.a, 0, 100);
	struct weir_send_wr wr = send_wr(1, WEIR_OP_SEND, &sge);

	wr.flags = 0;
	end_recv(pair.b, 2, 0, 100);
	end_post(pair.a, wr);
	inbox_expect(&pair.b->recvs, 2, WEIR_STATUS_OK);
	ends_settle();
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
}

DRIVER_TEST(queues, chain_stops_at_an_invalid_request)
{
	struct pair pair = pair_default();
	struct weir_sge too_long = end_sge(pair.a, 0, pair.a->qp->conf.max_inline + 1);
	struct weir_send_wr wrs[8];

	fill_with_empty_writes(wrs, RTE_DIM(wrs), WEIR_WR_SIGNAL);
	wrs[4] = send_wr(4, WEIR_OP_SEND, &too_long);
	wrs[4].flags |= WEIR_WR_INLINE;
	CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, RTE_DIM(wrs)), 4);
	CHECK_EQ(rte_errno, EINVAL);
	for (uint32_t i = 0; i < 4; i++)
		inbox_expect(&pair.a->sends, i, WEIR_STATUS_OK);
	fence(pair.a, pair.b);
}

DRIVER_TEST(queues, poll_gives_no_more_than_it_is_asked_for)
{
	struct pair pair = pair_default();
	struct weir_cq *cq = pair.a->sends.cq;
	struct weir_send_wr wrs[END_DEPTH];
	struct weir_wc wc;

	fill_with_empty_writes(wrs, END_DEPTH, WEIR_WR_SIGNAL);
	CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, END_DEPTH), END_DEPTH);
	CHECK_EQ(cq->poll(cq, &wc, 0), 0);
	for (uint32_t i = 0; i < END_DEPTH; i++) {
		struct weir_cq *far = pair.b->recvs.cq;
		uint16_t count;

		STEP_UNTIL(far->poll(far, &wc, 1), (count = cq->poll(cq, &wc, 1)) != 0, PATIENCE);
		CHECK(count == 1 && wc.id == i);
	}
}

DRIVER_TEST(queues, one_cq_serves_both_queues)
{
	struct pair pair = pair_open((struct end_conf){.one_cq = true});

	end_recv(pair.a, 1, 0, 8);
	end_recv(pair.b, 2, 0, 8);
	end_send(pair.a, 3, 8, 8);
	CHECK_EQ(inbox_expect(&pair.a->sends, 3, WEIR_STATUS_OK).opcode, WEIR_OP_SEND);
	CHECK_EQ(inbox_expect(&pair.b->sends, 2, WEIR_STATUS_OK).opcode, WEIR_OP_RECV);
	end_send(pair.b, 4, 8, 8);
	inbox_expect(&pair.b->sends, 4, WEIR_STATUS_OK);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
}

#define QPS 12
#define EACH 8
#define SLOT (40 * KIB)

static void
expect_each_qp_in_order(struct end *host)
{
	uint32_t next[QPS] = {0};

	for (uint32_t n = 0; n < QPS * EACH; n++) {
		struct weir_wc wc = inbox_take(&host->recvs);

		CHECK_EQ(wc.status, WEIR_STATUS_OK);
		CHECK_EQ(wc.id / QPS, next[wc.id % QPS]++);
		CHECK_EQ(wc.length, SLOT - wc.id);
		CHECK(pattern_matches(host->memory + wc.id * SLOT, wc.length, wc.id, 0));
	}
}

DRIVER_TEST(queues, qps_on_one_cq_keep_their_own_order_and_data)
{
	struct pair hosts = pair_open((struct end_conf){.memory = QPS * EACH * SLOT});
	struct pair pairs[QPS];

	for (uint32_t i = 0; i < QPS; i++) {
		pairs[i].a = end_open((struct end_conf){.host = hosts.a});
		pairs[i].b = end_open((struct end_conf){.host = hosts.b});
		ends_join(pairs[i].a, pairs[i].b, hosts.b);
	}
	for (uint32_t id = 0; id < QPS * EACH; id++) {
		pattern_fill(hosts.a->memory + id * SLOT, SLOT, id, 0);
		end_recv(pairs[id % QPS].b, id, id * SLOT, SLOT);
		end_send(pairs[id % QPS].a, id, id * SLOT, SLOT - id);
	}
	expect_each_qp_in_order(hosts.b);
	ENDS_WAIT(inbox_count(&hosts.a->sends) == QPS * EACH);
}

/* One turn of a writer that never rests, with more to complete than a poll takes. */
static bool
busy_writer_receives(struct pair pair)
{
	const struct weir_send_wr wr = {.opcode = WEIR_OP_WRITE, .flags = WEIR_WR_SIGNAL};
	struct weir_cq *cq = pair.b->sends.cq;
	struct weir_wc wcs[END_DEPTH / 4];
	uint16_t count;

	cq->poll(cq, wcs, RTE_DIM(wcs));
	while (pair.a->qp->post_send(pair.a->qp, &wr, 1) == 1)
		;
	cq = pair.a->sends.cq;
	count = cq->poll(cq, wcs, RTE_DIM(wcs));
	return count > 0 && wcs[count - 1].opcode == WEIR_OP_RECV;
}

/* A device in software chooses what a poll gives. WRITEs need no credit, and so never pause. */
static void
expect_receive_among_sends(void)
{
	struct pair pair = pair_open((struct end_conf){.one_cq = true});

	end_recv(pair.a, 1, 0, 1);
	CHECK(!busy_writer_receives(pair));
	end_send(pair.b, 2, 0, 1);
	STEP_PATIENTLY((void)0, busy_writer_receives(pair));
}

TEST_CASE(queues, send_completions_on_shm_leave_room_for_receives, "shm", driver_test_run)
{
	expect_receive_among_sends();
}

TEST_CASE(queues, send_completions_on_tcp_leave_room_for_receives, "tcp", driver_test_run)
{
	expect_receive_among_sends();
}
