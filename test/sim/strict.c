/* SPDX-License-Identifier: BSD-3-Clause */

/* The mistakes that real devices let pass now and then, and sim never does. */

#include "suite.h"

static struct weir_send_wr
unsignalled_send(uint64_t id, const struct weir_sge *sge)
{
	struct weir_send_wr wr = send_wr(id, WEIR_OP_SEND, sge);

	wr.flags = 0;
	return wr;
}

SIM_TEST(strict, options_set_the_capabilities)
{
	struct end_conf conf = {
		.options = "imm=off,paging=off,any_memory=on,acked=off,max_inline=7,max_sges=2,"
			   "max_send_depth=3,max_recv_depth=4,max_cq_depth=5",
	};
	struct end *end = end_open(conf);
	struct weir_caps expected = {WEIR_CAP_ANY_MEMORY, 7, 0, 2, 3, 4, 5};

	CHECK_EQ(memcmp(&end->dev->caps, &expected, sizeof(expected)), 0);
	CHECK(end->qp->conf.send_depth == 3 && end->qp->conf.recv_depth == 4);
	CHECK_EQ(end->sends.cq->depth, 5);
	CHECK_EQ(weir_dev_check("sim,max_sges=0"), -EINVAL);
}

SIM_TEST(strict, buffer_is_read_after_the_post)
{
	struct pair pair = pair_with("");

	end_recv(pair.b, 1, 0, 100);
	end_send(pair.a, 2, 0, 100);
	pattern_fill(pair.a->memory, 100, 1, 0);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(pair.b->memory, 100, 1, 0));
}

SIM_TEST(strict, buffer_reused_after_arrival_but_before_its_completion_is_caught)
{
	struct pair pair = pair_with("");
	struct weir_sge sge = end_sge(pair.a, 0, 100);

	end_recv(pair.b, 1, 0, 100);
	end_post(pair.a, unsignalled_send(2, &sge));
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
	pair.a->memory[99] ^= 1;
	end_post(pair.a, send_wr(3, WEIR_OP_WRITE, NULL));
	CHECK_EQ(end_expect_event(pair.a, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_FATAL);
	CHECK_EQ(weir_sim_stats().early_reuses, 1);
}

SIM_TEST(strict, buffer_may_be_reused_once_the_peer_has_answered_it)
{
	struct pair pair = pair_with("");
	struct weir_sge sge = end_sge(pair.a, 0, 100);

	end_recv(pair.b, 1, 0, 100);
	end_post(pair.a, unsignalled_send(2, &sge));
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
	end_recv(pair.a, 3, 100, 1);
	end_send(pair.b, 4, 0, 0);
	inbox_expect(&pair.a->recvs, 3, WEIR_STATUS_OK);
	pair.a->memory[99] ^= 1;
	end_post(pair.a, send_wr(5, WEIR_OP_WRITE, NULL));
	inbox_expect(&pair.a->sends, 5, WEIR_STATUS_OK);
	CHECK_EQ(weir_sim_stats().early_reuses, 0);
}

SIM_TEST(strict, unsignalled_sends_hold_their_slots_for_ever)
{
	struct pair pair = pair_with("");

	end_recv_many(pair.b, END_DEPTH, 1);
	for (uint32_t i = 0; i < END_DEPTH; i++)
		end_post(pair.a, unsignalled_send(i, NULL));
	ends_settle();
	CHECK_EQ(inbox_count(&pair.b->recvs), END_DEPTH);
	end_expect_refusal(pair.a, send_wr(99, WEIR_OP_WRITE, NULL), EAGAIN);
	CHECK_EQ(weir_sim_stats().full_posts, 1);
	CHECK_EQ(weir_sim_qp_stats(pair.a->qp).peak_send_slots_used, END_DEPTH);
}

SIM_TEST(strict, slot_is_freed_by_the_poll_and_not_by_the_completion)
{
	struct pair pair = pair_open((struct end_conf){.depth = 1});

	weir_sim_set_quirks(pair.a->qp, WEIR_SIM_HOLD_POLLS);
	end_post(pair.a, send_wr(1, WEIR_OP_WRITE, NULL));
	ends_settle();
	CHECK_EQ(weir_sim_stats().peak_cq_use, 1);
	end_expect_refusal(pair.a, send_wr(2, WEIR_OP_WRITE, NULL), EAGAIN);
	weir_sim_set_quirks(pair.a->qp, 0);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	end_post(pair.a, send_wr(2, WEIR_OP_WRITE, NULL));
}

SIM_TEST(strict, malformed_requests_are_refused_and_counted)
{
	struct pair pair = pair_with("");
	struct weir_sge empty = end_sge(pair.a, 0, 0);
	const struct weir_send_wr wrs[] = {
		{.opcode = WEIR_OP_SEND, .sges = &empty, .nb_sges = 1},
		{.opcode = WEIR_OP_RECV},
		{.opcode = WEIR_OP_READ, .flags = WEIR_WR_IMM},
		{.opcode = WEIR_OP_READ, .flags = WEIR_WR_INLINE},
		{.opcode = WEIR_OP_SEND, .flags = 0x80},
	};

	for (size_t i = 0; i < RTE_DIM(wrs); i++)
		end_expect_refusal(pair.a, wrs[i], EINVAL);
	CHECK_EQ(weir_sim_stats().invalid_posts, RTE_DIM(wrs));
}

SIM_TEST(strict, read_needs_a_read_depth_at_both_ends)
{
	struct end *a = end_open((struct end_conf){0});
	struct end *b = end_open((struct end_conf){0});

	b->param.read_depth = 0;
	ends_join(a, b, b);
	end_expect_refusal(b, send_wr(1, WEIR_OP_READ, NULL), EINVAL);
	end_post(a, send_wr(2, WEIR_OP_READ, NULL));
	inbox_expect(&a->sends, 2, WEIR_STATUS_REMOTE_ACCESS);
}

SIM_TEST(strict, rnr_is_retried_as_often_as_was_asked)
{
	for (uint8_t retries = 0; retries < WEIR_RNR_RETRY_FOREVER; retries++) {
		struct pair pair = pair_open((struct end_conf){.rnr_retry = retries});
		uint64_t before = weir_sim_stats().rnrs;

		end_send(pair.a, 1, 0, 8);
		inbox_expect(&pair.a->sends, 1, WEIR_STATUS_RNR);
		CHECK_EQ(weir_sim_stats().rnrs - before, retries + 1);
	}
}

SIM_TEST(strict, rnr_retry_of_seven_waits_for_a_late_receive)
{
	struct pair pair = pair_open((struct end_conf){.rnr_retry = WEIR_RNR_RETRY_FOREVER});

	end_send(pair.a, 1, 0, 8);
	ENDS_WAIT(weir_sim_stats().rnrs > 300);
	end_recv(pair.b, 2, 0, 8);
	inbox_expect(&pair.b->recvs, 2, WEIR_STATUS_OK);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
}

SIM_TEST(strict, flush_can_overrun_a_cq_and_that_fails_its_other_qps)
{
	struct pair pair = pair_open((struct end_conf){.cq_depth = END_DEPTH - 1});
	struct end *neighbour = end_open((struct end_conf){.host = pair.a});

	end_recv_many(neighbour, END_DEPTH, 1);
	neighbour->driver->disconnect(neighbour->qp);
	CHECK_EQ(weir_sim_stats().cq_overruns, 1);
	CHECK_EQ(end_expect_event(pair.a, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_FATAL);
}

static void
expect_local_refusal(struct pair pair, struct weir_send_wr wr)
{
	end_recv(pair.b, 1, 0, 100);
	end_post(pair.a, wr);
	inbox_expect(&pair.a->sends, wr.id, WEIR_STATUS_LOCAL_ACCESS);
	CHECK_EQ(inbox_count(&pair.b->recvs), 0);
}

SIM_TEST(strict, local_key_must_be_this_devices_and_cover_the_buffer)
{
	struct pair pair = pair_with("");
	struct weir_sge sge = end_sge(pair.a, MIB - 99, 100);

	expect_local_refusal(pair, send_wr(1, WEIR_OP_SEND, &sge));
	pair = pair_with("");
	sge = end_sge(pair.b, 0, 100);
	expect_local_refusal(pair, send_wr(2, WEIR_OP_SEND, &sge));
	pair = pair_with("");
	sge = (struct weir_sge){pair.a->memory, 100, pair.a->mr->rkey};
	expect_local_refusal(pair, send_wr(3, WEIR_OP_SEND, &sge));
	CHECK_EQ(weir_sim_stats().access_errors, 3);
}

SIM_TEST(strict, memory_without_the_local_write_right_takes_no_read_and_no_send)
{
	struct pair reading = pair_with("");
	struct pair sending = pair_open((struct end_conf){0});
	uint8_t bytes[100] = {0};
	struct weir_mr *mrs[] = {
		reading.a->driver->reg_mr(reading.a->dev, bytes, sizeof(bytes), 0),
		sending.b->driver->reg_mr(sending.b->dev, bytes, sizeof(bytes), 0),
	};
	struct weir_sge sge = {bytes, sizeof(bytes), mrs[0]->lkey};
	struct weir_recv_wr recv = {1, {bytes, sizeof(bytes), mrs[1]->lkey}};

	expect_local_refusal(reading, remote_wr(1, WEIR_OP_READ, &sge, reading.b->mr, 0));
	CHECK_EQ(sending.b->qp->post_recv(sending.b->qp, &recv, 1), 1);
	end_send(sending.a, 2, 0, 100);
	inbox_expect(&sending.b->recvs, 1, WEIR_STATUS_LOCAL_ACCESS);
	inbox_expect(&sending.a->sends, 2, WEIR_STATUS_LENGTH);
	for (size_t i = 0; i < RTE_DIM(mrs); i++)
		reading.a->driver->dereg_mr(mrs[i]);
}

SIM_TEST(strict, immediate_is_nonsense_to_a_device_without_them)
{
	struct end *a = end_open((struct end_conf){0});
	struct end *b = end_open((struct end_conf){.options = "imm=off"});

	ends_join(a, b, b);
	end_recv(b, 1, 0, 8);
	end_post(a, (struct weir_send_wr){.id = 2, .opcode = WEIR_OP_SEND, .flags = WEIR_WR_IMM});
	inbox_expect(&a->sends, 2, WEIR_STATUS_PROTOCOL);
}

SIM_TEST(strict, peer_flushes_only_once_it_answers_the_disconnect)
{
	struct pair pair = pair_with("");

	end_recv(pair.b, 1, 0, 8);
	pair.a->driver->disconnect(pair.a->qp);
	end_expect_event(pair.b, WEIR_DEV_DISCONNECTED);
	ends_settle();
	CHECK_EQ(inbox_count(&pair.b->recvs), 0);
	pair.b->driver->disconnect(pair.b->qp);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_FLUSHED);
}

SIM_TEST(strict, completions_of_a_destroyed_qp_are_still_reported)
{
	struct pair pair = pair_with("");

	end_recv(pair.a, 1, 0, 8);
	pair.a->driver->disconnect(pair.a->qp);
	end_destroy_qp(pair.a);
	CHECK(inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_FLUSHED).opcode != WEIR_OP_RECV);
}
