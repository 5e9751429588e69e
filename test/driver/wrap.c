/* SPDX-License-Identifier: BSD-3-Clause */

/* The drivers' own 32-bit counts of requests, past their wrap. This alone looks inside them. */

#include "common/verbs/verbs.h"
#include "proxy/proxy.h"
#include "shm/shm.h"
#include "suite.h"
#include "tcp/tcp.h"

#define QUARTER_LAP (1u << 30)
#define LENGTH 8

static bool
end_is(const struct end *end, const char *driver)
{
	return strcmp(end->driver->name, driver) == 0;
}

static void
soft_sq_skip(struct soft_sq *sq, uint32_t count)
{
	sq->posted += count;
	sq->issued += count;
	sq->scanned += count;
	sq->freed += count;
}

static void
soft_rq_skip(struct soft_rq *rq, uint32_t count)
{
	rq->posted += count;
	rq->completed += count;
}

static void
verbs_queue_skip(struct verbs_queue *queue, uint32_t count)
{
	queue->posted += count;
	queue->completed += count;
}

/*
 * As if an idle QP had done that many more. sim keeps no running count, and those that the proxy
 * shares with its daemon start just short of their wrap.
 */
static void
skip(struct end *end, uint32_t count)
{
	if (end_is(end, "shm")) {
		soft_sq_skip(&shm_qp_of(end->qp)->requester.sq, count);
		soft_rq_skip(&shm_qp_of(end->qp)->responder.rq, count);
	} else if (end_is(end, "tcp")) {
		struct tcp_qp *qp = tcp_qp_of(end->qp);

		soft_sq_skip(&qp->requester.sq, count);
		qp->requester.written += count;
		qp->requester.cleared += count;
		soft_rq_skip(&qp->responder.rq, count);
	} else if (end_is(end, "proxy")) {
		soft_sq_skip(&proxy_qp_of(end->qp)->tx.sq, count);
	} else if (!end_is(end, "sim")) {
		verbs_queue_skip(&verbs_qp_of(end->qp)->sq, count);
		verbs_queue_skip(&verbs_qp_of(end->qp)->rq, count);
	}
}

/* A full queue of SENDs, of which the last alone is signalled. */
static void
send_a_queue(struct pair pair, uint32_t seed)
{
	pattern_fill(pair.a->memory, END_DEPTH * LENGTH, seed, 0);
	end_recv_many(pair.b, END_DEPTH, LENGTH);
	for (uint32_t id = 0; id < END_DEPTH; id++) {
		struct weir_sge sge = end_sge(pair.a, id * LENGTH, LENGTH);
		struct weir_send_wr wr = send_wr(id, WEIR_OP_SEND, &sge);

		wr.flags = id == END_DEPTH - 1 ? WEIR_WR_SIGNAL : 0;
		end_post(pair.a, wr);
	}
	for (uint32_t id = 0; id < END_DEPTH; id++)
		inbox_expect(&pair.b->recvs, id, WEIR_STATUS_OK);
	inbox_expect(&pair.a->sends, END_DEPTH - 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(pair.b->memory, END_DEPTH * LENGTH, seed, 0));
}

/* Leaves the counts half a queue short of "quarters" quarters of a lap. */
static void
approach(struct pair pair, uint32_t *count, uint32_t quarters)
{
	/* The adapter has the low 16 bits of mlx5's counts too, so those must be run through. */
	const uint32_t stride = end_is(pair.a, "mlx5") || end_is(pair.b, "mlx5") ? 65536 : 1;
	const uint32_t goal = quarters * QUARTER_LAP - END_DEPTH / 2;
	const uint32_t skipped = RTE_ALIGN_FLOOR(goal - *count, stride);

	skip(pair.a, skipped);
	skip(pair.b, skipped);
	for (*count += skipped; goal - *count >= END_DEPTH; *count += END_DEPTH)
		send_a_queue(pair, *count);
	for (; *count != goal; ++*count)
		fence(pair.a, pair.b);
}

DRIVER_TEST(wrap, full_queues_of_sends_cross_each_quarter_of_a_32_bit_lap)
{
	struct pair pair = pair_default();
	uint32_t count = 0;

	for (uint32_t quarters = 1; quarters <= 4; quarters++) {
		approach(pair, &count, quarters);
		send_a_queue(pair, quarters);
		count += END_DEPTH;
	}
	fence(pair.a, pair.b);
}

/* Whatever a driver remembers of its last READ is a whole lap old by then. */
DRIVER_TEST(wrap, reads_in_flight_across_the_wrap_each_get_their_own_bytes)
{
	struct pair pair = pair_default();
	uint32_t count = 0;

	for (uint32_t quarters = 1; quarters < 4; quarters++) {
		approach(pair, &count, quarters);
		send_a_queue(pair, quarters);
		count += END_DEPTH;
	}
	approach(pair, &count, 4);
	pattern_fill(pair.b->memory, END_DEPTH * LENGTH, 99, 0);
	for (uint32_t id = 0; id < END_DEPTH; id++) {
		struct weir_sge sge = end_sge(pair.a, id * LENGTH, LENGTH);

		end_post(pair.a, remote_wr(id, WEIR_OP_READ, &sge, pair.b->mr, id * LENGTH));
	}
	for (uint32_t id = 0; id < END_DEPTH; id++)
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_OK);
	CHECK(pattern_matches(pair.a->memory, END_DEPTH * LENGTH, 99, 0));
}
