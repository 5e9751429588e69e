/* SPDX-License-Identifier: BSD-3-Clause */

/* When staging, the command ring or a window is full, requests wait and come to no harm. */

#include "lender.h"
#include "proxy/proxy.h"

#define SPOILED 0xee

static uint32_t
commands_unretired(const struct end *end)
{
	const struct proxy_qp *qp = proxy_qp_of(end->qp);

	return qp->tx.commands - qp->tx.retired;
}

static uint32_t
window_of(const struct end *end)
{
	return proxy_qp_of(end->qp)->tx.window;
}

/* Every other one is short enough for the ring. */
static uint32_t
length_by_turns(uint32_t id)
{
	return id % 2 == 0 ? 200 * KIB + id : 100 + id;
}

PROXY_TEST(staging, full_staging_is_back_pressure, SETUP(SCARCE),
	   SETUP(SCARCE "staging_scope=private,"))
{
	const size_t stride = 256 * KIB;
	struct pair pair = pair_open_across((struct end_conf){.memory = END_DEPTH * stride});

	end_recv_many(pair.b, END_DEPTH, 0);
	end_stop(pair.b);
	for (uint32_t id = 0; id < END_DEPTH; id++)
		pair_write(pair, id, id * stride, length_by_turns(id),
			   WEIR_WR_SIGNAL | WEIR_WR_IMM);
	WAIT(lender_count("tx_staged") >= 2);
	settle();
	end_expect_refusal(pair.a, send_wr(0, WEIR_OP_SEND, NULL), EAGAIN);
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
	CHECK_LE(lender_count("tx_bytes"), LINK_RING + SCARCE_STAGING);

	end_resume(pair.b);
	for (uint32_t id = 0; id < END_DEPTH; id++) {
		CHECK_EQ(inbox_expect(&pair.b->recvs, id, WEIR_STATUS_OK).imm, id);
		CHECK(pair_has_written(pair, id, id * stride, length_by_turns(id)));
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK);
	}
	CHECK_EQ(lender_count("staging_bytes"), SCARCE_STAGING + FIRST_AREA);
}

PROXY_TEST(staging, full_command_ring_is_back_pressure, SETUP(""))
{
	const uint32_t count = 1000;
	const uint32_t room = 256;
	struct pair pair = pair_open_across((struct end_conf){.depth = 1024});
	struct weir_sge sge = end_sge(pair.a, 0, room);
	struct weir_send_wr hasty = send_wr(count, WEIR_OP_SEND, &sge);

	end_recv_many(pair.b, count, room);
	lender_pause();
	for (uint32_t id = 0; id < count; id++) {
		pattern_fill(pair.a->memory + id * room, room, id, 0);
		end_send(pair.a, id, id * room, room - id % 100);
	}
	settle();
	CHECK_THAT(commands_unretired(pair.a), <, count / 2);
	hasty.flags |= WEIR_WR_COPY;
	end_expect_refusal(pair.a, hasty, EAGAIN);

	lender_resume();
	for (uint32_t id = 0; id < count; id++) {
		CHECK_EQ(inbox_expect(&pair.b->recvs, id, WEIR_STATUS_OK).length, room - id % 100);
		CHECK(pattern_matches(pair.b->memory + id * room, room - id % 100, id, 0));
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK);
	}
	CHECK_EQ(lender_count("tx_staged"), 0);
}

PROXY_TEST(staging, full_window_holds_up_its_own_queue_pair_alone, SETUP("segment_size=1K,"))
{
	const uint32_t length = 512 * KIB;
	struct pair stuck = pair_open_across((struct end_conf){0});
	struct pair later = pair_open_beside(stuck.a);

	end_stop(stuck.b);
	pair_write(stuck, 1, 0, length, WEIR_WR_SIGNAL);
	pair_write(stuck, 2, length, 8, WEIR_WR_SIGNAL);
	WAIT(commands_unretired(stuck.a) == window_of(stuck.a) &&
	     lender_count("tx_bytes") > LINK_RING);
	for (uint32_t id = 10; id < 20; id++) {
		pair_write(later, id, length + KIB, length_by_turns(id), WEIR_WR_SIGNAL);
		inbox_expect(&stuck.a->sends, id, WEIR_STATUS_OK);
		WAIT(pair_has_written(later, id, length + KIB, length_by_turns(id)));
	}
	CHECK_EQ(commands_unretired(stuck.a), window_of(stuck.a));

	end_resume(stuck.b);
	inbox_expect(&stuck.a->sends, 1, WEIR_STATUS_OK);
	inbox_expect(&stuck.a->sends, 2, WEIR_STATUS_OK);
	WAIT(pair_has_written(stuck, 2, length, 8));
	CHECK(pair_has_written(stuck, 1, 0, length));
}

PROXY_TEST(staging, inline_requests_respect_the_window,
	   SETUP("signal_rate=4096,", .dev = "sim,max_send_depth=5"))
{
	const uint32_t count = 100;
	struct pair pair = pair_open_across((struct end_conf){.depth = count});

	lender_pause();
	for (uint32_t id = 1; id <= count; id++)
		pair_write(pair, id, id * 64, 64, id == count ? WEIR_WR_SIGNAL : 0);
	settle();
	CHECK_EQ(commands_unretired(pair.a), 3);

	lender_resume();
	inbox_expect(&pair.a->sends, count, WEIR_STATUS_OK);
	for (uint32_t id = 1; id <= count; id++)
		CHECK(pair_has_written(pair, id, id * 64, 64));
}

/* Eager completion lets the source be spoiled, so that staging has the only copy. */
PROXY_TEST(staging, completions_free_no_bytes_of_another_connection, SETUP(SCARCE EAGER))
{
	const uint32_t length = 3 * BLOCK;
	struct pair stuck = pair_open_across((struct end_conf){0});
	struct pair busy = pair_open_beside(stuck.a);

	end_stop(stuck.b);
	pair_write(stuck, 1, 0, length, WEIR_WR_SIGNAL);
	inbox_expect(&stuck.a->sends, 1, WEIR_STATUS_OK);
	memset(stuck.a->memory, SPOILED, length);
	for (uint32_t id = 2; id < 12; id++) {
		pair_write(busy, id, length, 2 * SCARCE_STAGING, WEIR_WR_SIGNAL | WEIR_WR_SURE);
		inbox_expect(&stuck.a->sends, id, WEIR_STATUS_OK);
		WAIT(pair_has_written(busy, id, length, 2 * SCARCE_STAGING));
	}
	CHECK_GE(commands_unretired(stuck.a), 1);

	end_resume(stuck.b);
	WAIT(pair_has_written(stuck, 1, 0, length));
}

#define BLOCKS (SCARCE_STAGING / BLOCK)

/* One more than there are blocks, on one pair of CQs. */
static void
crowd_open(struct pair crowd[BLOCKS + 1])
{
	crowd[0] = pair_open_across((struct end_conf){0});
	for (uint32_t i = 1; i <= BLOCKS; i++)
		crowd[i] = pair_open_beside(crowd[0].a);
}

/* An eager completion shows that a write has been staged. */
static void
crowd_stage_blocks(const struct pair *crowd, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		pair_write(crowd[i], i, i * BLOCK, BLOCK, WEIR_WR_SIGNAL);
		inbox_expect(&crowd[0].a->sends, i, WEIR_STATUS_OK);
		memset(crowd[i].a->memory + i * BLOCK, SPOILED, BLOCK);
	}
}

PROXY_TEST(staging, exactly_full_staging_takes_no_more, SETUP(SCARCE EAGER))
{
	struct pair crowd[BLOCKS + 1];

	crowd_open(crowd);
	lender_pause();
	crowd_stage_blocks(crowd, BLOCKS);
	pair_write(crowd[BLOCKS], 10, MIB / 2, 256, WEIR_WR_SIGNAL);
	inbox_expect(&crowd[0].a->sends, 10, WEIR_STATUS_OK);
	pair_write(crowd[BLOCKS], 11, BLOCKS * BLOCK, 257, WEIR_WR_SIGNAL);
	pair_write(crowd[0], 12, (BLOCKS + 1) * BLOCK, 257, 0);
	settle();
	CHECK_EQ(inbox_count(&crowd[0].a->sends), 0);

	lender_resume();
	inbox_expect(&crowd[0].a->sends, 11, WEIR_STATUS_OK);
	WAIT(pair_has_written(crowd[BLOCKS], 11, BLOCKS * BLOCK, 257));
	WAIT(pair_has_written(crowd[0], 12, (BLOCKS + 1) * BLOCK, 257));
	for (uint32_t i = 0; i < BLOCKS; i++)
		WAIT(pair_has_written(crowd[i], i, i * BLOCK, BLOCK));
	CHECK_EQ(lender_count("staging_bytes"), SCARCE_STAGING + FIRST_AREA);
}

PROXY_TEST(staging, private_staging_is_each_queue_pairs_own,
	   SETUP(SCARCE EAGER "staging_scope=private,"))
{
	struct pair crowd[BLOCKS + 1];

	crowd_open(crowd);
	lender_pause();
	crowd_stage_blocks(crowd, BLOCKS + 1);
	lender_resume();
	for (uint32_t i = 0; i <= BLOCKS; i++)
		WAIT(pair_has_written(crowd[i], i, i * BLOCK, BLOCK));
	CHECK_EQ(lender_count("staging_bytes"), (BLOCKS + 1) * SCARCE_STAGING + FIRST_AREA);
	end_destroy_qp(crowd[BLOCKS].a);
	CHECK_EQ(lender_count("staging_bytes"), BLOCKS * SCARCE_STAGING + FIRST_AREA);
}

/* Each block is left with a last write that nobody signalled. */
PROXY_TEST(staging, idle_queue_pairs_give_their_blocks_back, SETUP(SCARCE))
{
	struct pair crowd[BLOCKS + 1];

	crowd_open(crowd);
	for (uint32_t i = 0; i < BLOCKS; i++) {
		pair_write(crowd[i], 1, 0, KIB, 0);
		pair_write(crowd[i], 2, KIB, KIB, 0);
		WAIT(pair_has_written(crowd[i], 2, KIB, KIB));
	}
	settle();
	CHECK_EQ(proxy_qp_of(crowd[0].a->qp)->tx.stage->blocks_left, 0);
	pair_write(crowd[BLOCKS], 3, 0, MIB, WEIR_WR_SIGNAL);
	inbox_expect(&crowd[0].a->sends, 3, WEIR_STATUS_OK);
	WAIT(pair_has_written(crowd[BLOCKS], 3, 0, MIB));
	CHECK_EQ(inbox_count(&crowd[0].a->sends), 0);
}

PROXY_TEST(staging, longest_requests_pass_through_the_least_staging, SETUP(SCARCE, .dev = "shm"))
{
	const uint32_t length = 64 * MIB;
	struct pair pair = pair_open_across((struct end_conf){.memory = length + 1});
	struct weir_sge sge = end_sge(pair.a, 0, length);
	struct weir_sge too_long = end_sge(pair.a, 0, length + 1);
	uint64_t exported = lender_count("memory_bytes");

	end_recv(pair.b, 0, 0, 0);
	pair_write(pair, 1, 0, length, WEIR_WR_SIGNAL | WEIR_WR_IMM);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	inbox_expect(&pair.b->recvs, 0, WEIR_STATUS_OK);
	CHECK_EQ(memcmp(pair.a->memory, pair.b->memory, length), 0);

	memset(pair.a->memory, SPOILED, length);
	end_post(pair.a, remote_wr(2, WEIR_OP_READ, &sge, pair.b->mr, 0));
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	CHECK_EQ(memcmp(pair.a->memory, pair.b->memory, length), 0);
	CHECK_EQ(lender_count("memory_bytes"), exported);

	/* A send cannot be cut up, and gets memory of its own. */
	memset(pair.b->memory, SPOILED, length);
	end_recv(pair.b, 1, 0, length);
	end_expect_refusal(pair.a, send_wr(3, WEIR_OP_SEND, &too_long), EINVAL);
	end_send(pair.a, 3, 0, length);
	CHECK_EQ(inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK).length, length);
	CHECK_EQ(memcmp(pair.a->memory, pair.b->memory, length), 0);
}
