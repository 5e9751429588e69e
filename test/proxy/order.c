/* SPDX-License-Identifier: BSD-3-Clause */

/* Seeded rounds of requests of every kind and size keep their order, whatever the tuning. */

#include <stdlib.h>

#include "lender.h"

#define ROUNDS 30
#define ROUND END_DEPTH
#define SLOT (32 * KIB) /* The longest request. */

/* Where things are, in the memory of both ends. */
#define SOURCE 0		  /* Constant bytes, which are sent, written and read. */
#define TARGET (2 * SLOT)	  /* All writes overlap here. */
#define SLOTS (TARGET + 2 * SLOT) /* One for each receive, or read, of a round. */

struct request {
	enum weir_opcode opcode;
	uint32_t from;
	uint32_t length;
	bool signalled;
};

static unsigned short seed[3];
static uint8_t model[2 * SLOT];

static uint32_t
draw(uint32_t bound)
{
	return nrand48(seed) % bound;
}

static struct request
request_draw(void)
{
	static const uint32_t bounds[] = {258, 258, 4 * KIB, SLOT};
	static const enum weir_opcode opcodes[] = {WEIR_OP_WRITE, WEIR_OP_WRITE, WEIR_OP_SEND,
						   WEIR_OP_READ};
	struct request request = {.opcode = opcodes[draw(RTE_DIM(opcodes))]};

	request.from = SOURCE + draw(SLOT);
	request.length = draw(bounds[draw(RTE_DIM(bounds))]);
	request.signalled = draw(4) == 0;
	return request;
}

static void
request_post(struct pair pair, uint32_t id, struct request request)
{
	bool is_read = request.opcode == WEIR_OP_READ;
	uint32_t to = draw(128);
	struct weir_sge sge =
		end_sge(pair.a, is_read ? SLOTS + id * SLOT : request.from, request.length);
	struct weir_send_wr wr = remote_wr(id, request.opcode, &sge, pair.b->mr,
					   is_read ? request.from : TARGET + to);

	if (request.opcode == WEIR_OP_WRITE)
		memcpy(model + to, sge.addr, request.length);
	wr.flags = request.signalled ? WEIR_WR_SIGNAL : 0;
	end_post(pair.a, wr);
}

static void
request_check(struct pair pair, uint32_t id, struct request request)
{
	const struct end *holder = request.opcode == WEIR_OP_READ ? pair.a : pair.b;

	if (request.signalled)
		CHECK_EQ(inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK).opcode, request.opcode);
	if (request.opcode != WEIR_OP_WRITE)
		CHECK(pattern_matches(holder->memory + SLOTS + id * SLOT, request.length, 1,
				      request.from));
}

static void
round_run(struct pair pair)
{
	struct request requests[ROUND];

	for (uint32_t id = 0; id < ROUND; id++)
		requests[id] = request_draw();
	requests[ROUND - 1].opcode = WEIR_OP_SEND;
	requests[ROUND - 1].signalled = true;
	for (uint32_t id = 0; id < ROUND; id++)
		if (requests[id].opcode == WEIR_OP_SEND)
			end_recv(pair.b, id, SLOTS + id * SLOT, SLOT);
	for (uint32_t id = 0; id < ROUND; id++)
		request_post(pair, id, requests[id]);
	for (uint32_t id = 0; id < ROUND; id++)
		if (requests[id].opcode == WEIR_OP_SEND)
			CHECK_EQ(inbox_expect(&pair.b->recvs, id, WEIR_STATUS_OK).length,
				 requests[id].length);
	CHECK_EQ(memcmp(pair.b->memory + TARGET, model, sizeof(model)), 0);
	WAIT(inbox_count(&pair.a->sends) > 0 &&
	     pair.a->sends.wcs[(pair.a->sends.added - 1) % END_INBOX].id == ROUND - 1);
	for (uint32_t id = 0; id < ROUND; id++)
		request_check(pair, id, requests[id]);
	CHECK_EQ(inbox_count(&pair.a->sends), 0);
}

static void
rounds_run(void)
{
	struct pair pair = pair_open_across((struct end_conf){0});

	memset(seed, 7, sizeof(seed));
	memset(model, 0, sizeof(model));
	pattern_fill(pair.a->memory + SOURCE, 2 * SLOT, 1, 0);
	pattern_fill(pair.b->memory + SOURCE, 2 * SLOT, 1, 0);
	for (int i = 0; i < ROUNDS; i++)
		round_run(pair);
	CHECK_GE(lender_count("tx_inline"), 1);
	CHECK_GE(lender_count("tx_staged"), ROUNDS);
}

PROXY_TEST(order, holds_across_inline_and_staged_requests, SETUP(SCARCE "segment_size=4K,"),
	   SETUP(EAGER "inline_threshold=4K,signal_rate=1,"), SETUP("inline_threshold=0,"))
{
	rounds_run();
}

PROXY_TEST(order, holds_with_segments_shorter_than_inline_requests, SETUP("segment_size=100,"))
{
	rounds_run();
}

/* sim also fails a queue pair whose bytes change before they have arrived. */
PROXY_TEST(order, holds_on_tiny_send_queues_with_rare_signals,
	   SETUP(SCARCE "signal_rate=4096,segment_size=8K,", .dev = "sim,max_send_depth=3"),
	   SETUP(SCARCE EAGER "signal_rate=4096,segment_size=8K,",
		 .dev = "sim,max_send_depth=12,imm=off,max_inline=0,max_sges=1"))
{
	rounds_run();
}
