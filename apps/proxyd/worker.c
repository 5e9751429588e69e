/* SPDX-License-Identifier: BSD-3-Clause */

/* The polling lcores: their loop, their rest, and the jobs that the control thread gives them. */

#include <sched.h>
#include <stdlib.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "base/clock.h"
#include "base/futex.h"
#include "proxyd/proxyd.h"

/* As a poller does with idle=sleep: spin for a while, then sleep for a share of the quiet. */
#define SPIN_NS 100000
#define QUIET_PER_SLEEP 4
#define VACANT_SLEEP_NS (1000 * WEIR_NS_PER_MS)

enum { AWAKE, ASLEEP, WOKEN };

struct job {
	void (*function)(void *argument);
	void *argument;
};

__thread struct worker *this_worker;

static void
worker_wake(struct worker *worker)
{
	if (__atomic_exchange_n(&worker->rest, WOKEN, __ATOMIC_RELEASE) == ASLEEP)
		weir_futex_wake(&worker->rest);
}

static void
worker_sleep(struct worker *worker, uint64_t ns)
{
	if (__atomic_exchange_n(&worker->rest, ASLEEP, __ATOMIC_ACQUIRE) != WOKEN)
		weir_futex_wait(&worker->rest, ASLEEP, ns);
	__atomic_exchange_n(&worker->rest, AWAKE, __ATOMIC_ACQUIRE);
}

void
worker_run_job(struct worker *worker, void (*function)(void *argument), void *argument)
{
	struct job job = {function, argument};

	__atomic_store_n(&worker->job, &job, __ATOMIC_RELEASE);
	worker_wake(worker);
	while (sem_wait(&worker->job_done) < 0)
		;
}

static bool
worker_take_job(struct worker *worker)
{
	const struct job *job = __atomic_load_n(&worker->job, __ATOMIC_ACQUIRE);

	if (likely(job == NULL))
		return false;
	if (job->function != NULL)
		job->function(job->argument);
	__atomic_store_n(&worker->job, NULL, __ATOMIC_RELAXED);
	sem_post(&worker->job_done);
	return true;
}

/* While it spins it yields, since the client that it waits for may share its CPU. */
static void
worker_rest(struct worker *worker, uint64_t last_busy)
{
	uint64_t quiet = weir_clock_to_ns(weir_clock_read() - last_busy);

	if (quiet < SPIN_NS)
		sched_yield();
	else
		worker_sleep(worker, RTE_MIN(quiet / QUIET_PER_SLEEP, server.conf.idle_sleep));
}

static int
worker_main(void *argument)
{
	struct worker *worker = argument;
	bool may_sleep = server.conf.idle == WEIR_IDLE_SLEEP;
	uint64_t last_busy = 0;

	this_worker = worker;
	while (!__atomic_load_n(&worker->quit, __ATOMIC_RELAXED)) {
		bool busy = worker_take_job(worker);
		struct cq *cq;

		TAILQ_FOREACH(cq, &worker->cqs, link)
			busy |= relay_turn(cq);
		if (unlikely(TAILQ_EMPTY(&worker->cqs)))
			worker_sleep(worker, VACANT_SLEEP_NS);
		else if (may_sleep && busy)
			last_busy = weir_clock_read();
		else if (may_sleep)
			worker_rest(worker, last_busy);
	}
	return 0;
}

int
workers_create(void)
{
	unsigned int count = server.conf.pollers;
	unsigned int lcore = -1;

	if (count > rte_lcore_count())
		return weir_fail(EINVAL, "pollers=%u needs as many lcores, and EAL has %u", count,
				 rte_lcore_count());
	server.workers = aligned_alloc(RTE_CACHE_LINE_SIZE, count * sizeof(struct worker));
	if (server.workers == NULL)
		return weir_fail(ENOMEM, "out of memory");
	for (unsigned int i = 0; i < count; i++) {
		struct worker *worker = &server.workers[i];

		if (i > 0)
			lcore = rte_get_next_lcore(lcore, true, false);
		*worker = (struct worker){.lcore = i > 0 ? lcore : rte_get_main_lcore()};
		TAILQ_INIT(&worker->cqs);
		sem_init(&worker->job_done, 0, 0);
	}
	return 0;
}

void
workers_free(void)
{
	free(server.workers);
}

void
workers_launch(void)
{
	for (unsigned int i = 1; i < server.conf.pollers; i++)
		rte_eal_remote_launch(worker_main, &server.workers[i], server.workers[i].lcore);
}

void
workers_join(void)
{
	worker_main(&server.workers[0]);
	rte_eal_mp_wait_lcore();
}

void
workers_quit(void)
{
	for (unsigned int i = 0; i < server.conf.pollers; i++) {
		__atomic_store_n(&server.workers[i].quit, true, __ATOMIC_RELAXED);
		worker_wake(&server.workers[i]);
	}
}

struct worker *
worker_least_busy(void)
{
	struct worker *least = &server.workers[0];

	for (unsigned int i = 1; i < server.conf.pollers; i++)
		if (server.workers[i].nb_devices < least->nb_devices)
			least = &server.workers[i];
	return least;
}
