/* SPDX-License-Identifier: BSD-3-Clause */

/* The clock, the seed, and the one thing that they do not decide: threads. */

#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "suite.h"

#define ROUNDS 2000

struct history {
	uint64_t digest; /* Of when each request completed, and how. */
	uint32_t refusals;
	uint32_t failures;
};

static struct history
run_history(unsigned int seed, const char *rates)
{
	struct weir_send_wr wr = send_wr(0, WEIR_OP_WRITE, NULL);
	uint64_t start = weir_sim_clock();
	struct history history = {0};
	char options[96];
	struct pair pair;

	snprintf(options, sizeof(options), "seed=%u,delay=50us,%s", seed, rates);
	pair = pair_with(options);
	for (int round = 0; round < ROUNDS; round++) {
		if (pair.a->qp->post_send(pair.a->qp, &wr, 1) == 0)
			history.refusals++;
		else
			history.failures += inbox_take(&pair.a->sends).status != WEIR_STATUS_OK;
		history.digest =
			history.digest * 31 + (weir_sim_clock() - start) + history.failures;
	}
	ends_close();
	return history;
}

SIM_TEST(chance, seed_replays_the_same_history_and_another_does_not)
{
	const char *rates = "refuse_sends=50000,fail_sends=1000";
	struct history first = run_history(7, rates);

	CHECK_EQ(run_history(7, rates).digest, first.digest);
	CHECK(run_history(8, rates).digest != first.digest);
}

SIM_TEST(chance, faults_come_at_about_their_rates)
{
	struct history history = run_history(1, "");
	struct weir_recv_wr recv = {0};
	struct end *end;

	CHECK_EQ(history.refusals + history.failures, 0);
	history = run_history(1, "refuse_sends=100000");
	CHECK(history.refusals > ROUNDS / 15 && history.refusals < ROUNDS / 7);
	CHECK_EQ(history.failures, 0);
	history = run_history(1, "fail_sends=10000");
	CHECK(history.failures > ROUNDS / 2 && history.failures < ROUNDS);
	end = end_open((struct end_conf){.options = "refuse_recvs=1000000"});
	CHECK(end->qp->post_recv(end->qp, &recv, 1) == 0 && rte_errno == EAGAIN);
}

SIM_TEST(chance, clock_moves_by_a_tick_for_each_poll)
{
	struct end *end = end_open((struct end_conf){.options = "tick=3ms", .one_cq = true});
	uint64_t start = weir_sim_clock();

	ends_step();
	ends_step();
	CHECK_EQ(weir_sim_clock() - start, 6 * MS);
	end_recv(end, 1, 0, 8);
	weir_sim_advance(MS);
	CHECK_EQ(weir_sim_clock() - start, 7 * MS);
}

SIM_TEST(chance, answer_can_overtake_the_completion_of_its_question)
{
	struct pair pair = pair_open((struct end_conf){.options = "delay=50us", .one_cq = true});
	uint32_t overtaken = 0;

	for (int round = 0; round < 100; round++) {
		end_recv(pair.a, 1, 0, 8);
		end_recv(pair.b, 1, 0, 8);
		end_send(pair.a, 2, 8, 8);
		inbox_expect(&pair.b->sends, 1, WEIR_STATUS_OK);
		end_send(pair.b, 2, 8, 8);
		overtaken += inbox_take(&pair.a->sends).opcode == WEIR_OP_RECV;
		inbox_take(&pair.a->sends);
		inbox_take(&pair.b->sends);
	}
	CHECK(overtaken > 0 && overtaken < 100);
}

/* Counts the requests that ran in order. Criterion's assertions are for one thread. */
struct stage {
	struct end *end;
	bool sends;
	uint32_t completed;
	pthread_t thread;
};

static bool
stage_post(struct stage *stage, uint64_t id)
{
	struct weir_send_wr send = send_wr(id, WEIR_OP_SEND, NULL);
	struct weir_recv_wr recv = {.id = id};
	struct weir_qp *qp = stage->end->qp;

	return (stage->sends ? qp->post_send(qp, &send, 1) : qp->post_recv(qp, &recv, 1)) == 1;
}

static void *
stage_run(void *arg)
{
	struct stage *stage = arg;
	struct weir_cq *cq = stage->sends ? stage->end->sends.cq : stage->end->recvs.cq;
	uint32_t posted = 0;
	struct weir_wc wc;

	while (stage->completed < ROUNDS) {
		posted += posted < ROUNDS && stage_post(stage, posted);
		if (cq->poll(cq, &wc, 1) == 0)
			sched_yield();
		else if (wc.status == WEIR_STATUS_OK && wc.id == stage->completed)
			stage->completed++;
		else
			break;
	}
	return NULL;
}

SIM_TEST(chance, each_queue_may_have_a_thread_of_its_own)
{
	struct pair pair = pair_open((struct end_conf){
		.options = "rnr_delay=1us", .depth = 256, .rnr_retry = WEIR_RNR_RETRY_FOREVER});
	struct stage stages[4];

	for (size_t i = 0; i < RTE_DIM(stages); i++) {
		stages[i] = (struct stage){.end = i < 2 ? pair.a : pair.b, .sends = i % 2};
		CHECK_EQ(pthread_create(&stages[i].thread, NULL, stage_run, &stages[i]), 0);
	}
	for (size_t i = 0; i < RTE_DIM(stages); i++) {
		pthread_join(stages[i].thread, NULL);
		CHECK_EQ(stages[i].completed, ROUNDS);
	}
}
