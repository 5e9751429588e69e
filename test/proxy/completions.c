/* SPDX-License-Identifier: BSD-3-Clause */

/* What the client and the far end are told of each request, and what the daemon counts. */

#include <unistd.h>

#include "lender.h"

#define SEGMENT (128 * KIB)

PROXY_TEST(completions, only_the_last_segment_has_the_immediate, SETUP(""))
{
	const uint32_t length = 3 * SEGMENT + 1000;
	struct pair pair = pair_open_across((struct end_conf){0});
	struct weir_wc wc;

	end_recv_many(pair.b, 8, 0);
	pair_write(pair, 77, 0, length, WEIR_WR_SIGNAL | WEIR_WR_IMM);
	end_send(pair.a, 78, 0, 0);
	wc = inbox_expect(&pair.b->recvs, 0, WEIR_STATUS_OK);
	CHECK(pair_has_written(pair, 77, 0, length));
	CHECK(wc.opcode == WEIR_OP_RECV_WRITE && wc.flags == WEIR_WR_IMM && wc.imm == 77);
	CHECK_EQ(wc.length, 1000);
	CHECK_EQ(inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK).opcode, WEIR_OP_RECV);
	CHECK_EQ(lender_count("tx_staged"), 4);
}

/* The peers send while the daemon is stopped, so that it finds all their sends in one poll. */
PROXY_TEST(completions, each_of_a_batch_is_its_own, SETUP(""))
{
	const uint32_t count = 48;
	struct pair pairs[2] = {pair_open_across((struct end_conf){.depth = count})};
	struct end *host = pairs[0].a;
	uint32_t next[2] = {0, 1};

	pairs[1] = pair_open_beside(host);
	for (uint32_t id = 0; id < count; id++)
		end_recv(pairs[id % 2].a, id, id * KIB, KIB);
	lender_pause();
	for (uint32_t id = 0; id < count; id++) {
		struct weir_sge sge = end_sge(pairs[id % 2].b, id * KIB, 1 + 20 * id);
		struct weir_send_wr wr = send_wr(id, WEIR_OP_SEND, &sge);

		pattern_fill(sge.addr, sge.length, id, 0);
		wr.flags |= id % 3 != 0 ? WEIR_WR_IMM : 0;
		wr.imm = 1000 + id;
		end_post(pairs[id % 2].b, wr);
		inbox_expect(&pairs[id % 2].b->sends, id, WEIR_STATUS_OK);
	}
	lender_resume();
	for (uint32_t i = 0; i < count; i++) {
		struct weir_wc wc = inbox_take(&host->recvs);

		CHECK(wc.status == WEIR_STATUS_OK && wc.id == next[wc.id % 2]);
		CHECK_EQ(wc.length, 1 + 20 * wc.id);
		CHECK_EQ(wc.flags & WEIR_WR_IMM ? wc.imm : 0, wc.id % 3 != 0 ? 1000 + wc.id : 0);
		CHECK(pattern_matches(host->memory + wc.id * KIB, wc.length, wc.id, 0));
		next[wc.id % 2] += 2;
	}
	CHECK_LE(lender_count("batches"), count / 8);
}

PROXY_TEST(completions, an_id_of_zero_is_like_any_other, SETUP(""))
{
	struct pair pair = pair_open_across((struct end_conf){0});
	struct weir_sge sink = end_sge(pair.a, MIB / 2, 2 * SEGMENT);

	end_recv(pair.a, 0, MIB - KIB, KIB);
	lender_pause();
	pair_write(pair, 0, 0, 8, WEIR_WR_SIGNAL);
	pair_write(pair, 0, 0, 2 * SEGMENT, WEIR_WR_SIGNAL);
	settle();
	CHECK_EQ(inbox_count(&pair.a->sends) + inbox_count(&pair.a->recvs), 0);

	lender_resume();
	end_post(pair.a, remote_wr(0, WEIR_OP_READ, &sink, pair.b->mr, 0));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(inbox_expect(&pair.a->sends, 0, WEIR_STATUS_OK).opcode,
			 i < 2 ? WEIR_OP_WRITE : WEIR_OP_READ);
	CHECK(pattern_matches(sink.addr, sink.length, 0, 0));
	end_send(pair.b, 0, 0, 5);
	CHECK_EQ(inbox_expect(&pair.a->recvs, 0, WEIR_STATUS_OK).length, 5);
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
}

PROXY_TEST(completions, the_daemons_own_signals_stay_with_it, SETUP(""), SETUP("signal_rate=7,"))
{
	const uint32_t run = 100;
	struct pair pair = pair_open_across((struct end_conf){.depth = 256});

	for (uint32_t id = 1; id <= 2 * (run + 1); id++)
		pair_write(pair, id, id * KIB, id % 2 ? 64 : KIB,
			   id % (run + 1) == 0 ? WEIR_WR_SIGNAL : 0);
	inbox_expect(&pair.a->sends, run + 1, WEIR_STATUS_OK);
	inbox_expect(&pair.a->sends, 2 * (run + 1), WEIR_STATUS_OK);
	settle();
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
	CHECK_EQ(lender_count("signals_asked"), 2);
	CHECK_EQ(lender_count("signals_own"), 2 * (run / lender_info("signal_rate")));
}

/* The long request runs off the peer's region in the third of its eight segments. */
PROXY_TEST(completions, a_request_of_many_segments_fails_once,
	   SETUP("segment_size=4K,", .dev = "sim"))
{
	for (enum weir_opcode opcode = WEIR_OP_WRITE; opcode <= WEIR_OP_READ; opcode++) {
		struct pair pair = pair_open_across((struct end_conf){0});
		struct weir_sge sge = end_sge(pair.a, MIB / 2, 32 * KIB);
		struct weir_send_wr bad = remote_wr(3, opcode, &sge, pair.b->mr, MIB - 10 * KIB);

		bad.flags = 0;
		pair_write(pair, 1, 0, 20 * KIB, WEIR_WR_SIGNAL);
		pair_write(pair, 2, 20 * KIB, 20 * KIB, 0);
		end_post(pair.a, bad);
		pair_write(pair, 4, 40 * KIB, 20 * KIB, 0);
		inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
		inbox_expect(&pair.a->sends, 3, WEIR_STATUS_REMOTE_ACCESS);
		inbox_expect(&pair.a->sends, 4, WEIR_STATUS_FLUSHED);
		settle();
		CHECK_EQ(inbox_count(&pair.a->sends), 0);
		CHECK(pair_has_written(pair, 2, 20 * KIB, 20 * KIB));
		CHECK(is_all_zero(pair.b->memory + 40 * KIB, 20 * KIB));
	}
}

/* Each request waits for the last, and so has a doorbell and a batch of its own. */
static void
make_known_traffic(struct pair pair)
{
	struct weir_sge sink = end_sge(pair.a, 0, 700);

	for (uint32_t id = 0; id < 5; id++) {
		pair_write(pair, id, 0, id < 2 ? 100 : 1000, WEIR_WR_SIGNAL);
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK);
	}
	end_post(pair.a, remote_wr(5, WEIR_OP_READ, &sink, pair.b->mr, 0));
	inbox_expect(&pair.a->sends, 5, WEIR_STATUS_OK);
	for (uint32_t id = 6; id < 15; id++) {
		pair_write(pair, id, 0, 10, 0);
		WAIT(pair_has_written(pair, id, 0, 10));
	}
	end_recv_many(pair.a, 12, KIB);
	for (uint32_t id = 0; id < 7; id++) {
		end_send(pair.b, id, 0, 50);
		inbox_expect(&pair.a->recvs, id, WEIR_STATUS_OK);
	}
}

/* No two of a list have the same value, so none can pass for another. */
PROXY_TEST(completions, counters_count_what_they_are_named_for, SETUP("signal_rate=3,"))
{
	static const struct {
		const char *key;
		uint64_t value;
	} expected[] = {
		{"devices", 1},	      {"listeners", 2},
		{"qps", 3},	      {"exports", 4},
		{"tx_inline", 2 + 9}, {"staging_bytes", 2 * FIRST_AREA},
		{"tx_staged", 3 + 1}, {"tx_bytes", 2 * 100 + 3 * 1000 + 9 * 10},
		{"read_bytes", 700},  {"tx_doorbells", 6 + 9},
		{"signals_asked", 6}, {"signals_own", 9 / 3},
		{"rx_posts", 12},     {"rx_completions", 7},
		{"rx_bytes", 7 * 50}, {"batches", 6 + 3 + 7},
		{"blocked_polls", 0}, {"tx_failures", 0},
	};
	struct pair pair = pair_open_across((struct end_conf){0});
	struct weir_mr *parts[3];
	uint64_t memory;

	for (int i = 0; i < 2; i++)
		end_listen(end_open((struct end_conf){.host = pair.a}));
	memory = lender_count("memory_bytes");
	for (size_t i = 0; i < RTE_DIM(parts); i++)
		parts[i] = pair.a->driver->reg_mr(pair.a->dev, pair.a->memory, BLOCK, ACCESS_ALL);
	CHECK_EQ(lender_count("memory_bytes"), memory + RTE_DIM(parts) * BLOCK);
	make_known_traffic(pair);
	WAIT(lender_count("batches") >= 6 + 3 + 7);
	for (size_t i = 0; i < RTE_DIM(expected); i++)
		if (lender_count(expected[i].key) != expected[i].value)
			FAIL("%s is %" PRIu64 ", not %" PRIu64, expected[i].key,
			     lender_count(expected[i].key), expected[i].value);
	CHECK_EQ(lender_count("pid"), getpid());
	CHECK_EQ(lender_count("uid"), geteuid());

	pair.a->driver->disconnect(pair.a->qp);
	WAIT(lender_count("tx_failures") == 1);
	CHECK_EQ(lender_count("blocked_polls"), 0);
	for (size_t i = 0; i < RTE_DIM(parts); i++)
		pair.a->driver->dereg_mr(parts[i]);
}
