/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/worker.h"

#include <stdlib.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "common/clock.h"
#include "testpmd/engine.h"
#include "testpmd/listener.h"
#include "testpmd/stream.h"

#define EVENTS_PER_POLL 64
#define TICK APP_MS

struct call {
	struct mail mail;
	struct worker *worker;
	void (*function)(struct worker *worker, void *argument);
	void *argument;
	sem_t done;
};

static __thread struct worker *this_worker;

void
refcount_get(struct refcount *block)
{
	__atomic_fetch_add(&block->count, 1, __ATOMIC_RELAXED);
}

void
refcount_put(struct refcount *block)
{
	if (__atomic_sub_fetch(&block->count, 1, __ATOMIC_ACQ_REL) == 0)
		free(block);
}

static void
wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0)
		;
}

static void
post(struct worker *worker, struct mail *mail)
{
	mail->next = __atomic_load_n(&worker->mailbox, __ATOMIC_RELAXED);
	while (!__atomic_compare_exchange_n(&worker->mailbox, &mail->next, mail, true,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
}

/* The newest comes first. No two pieces of mail depend on their order. */
static void
read_mail(struct worker *worker)
{
	struct mail *next;

	if (likely(__atomic_load_n(&worker->mailbox, __ATOMIC_RELAXED) == NULL))
		return;
	for (struct mail *mail = __atomic_exchange_n(&worker->mailbox, NULL, __ATOMIC_ACQUIRE);
	     mail != NULL; mail = next) {
		next = mail->next;
		mail->deliver(mail);
	}
}

/* @list may be NULL, for none. */
static void
task_move(struct task *task, struct task_list *list)
{
	if (task->list == list)
		return;
	if (task->list != NULL)
		TAILQ_REMOVE(task->list, task, link);
	if (list != NULL)
		TAILQ_INSERT_TAIL(list, task, link);
	task->list = list;
}

static void
task_deliver(struct mail *mail)
{
	struct task *task = container_of(mail, struct task, mail);

	/* An exchange, so as to see the writes of wakers that found the task in the mail. */
	(void)__atomic_exchange_n(&task->mailed, false, __ATOMIC_ACQ_REL);
	task_wake(task);
	refcount_put(task->block);
}

void
task_init(struct task *task, enum task_next (*run)(struct task *task), struct worker *worker,
	  struct refcount *block)
{
	*task = (struct task){
		.run = run, .worker = worker, .block = block, .mail.deliver = task_deliver};
	refcount_get(block);
}

void
task_wake(struct task *task)
{
	if (task->worker == this_worker) {
		if (task->run != NULL)
			task_move(task, &task->worker->ready);
	} else if (!__atomic_exchange_n(&task->mailed, true, __ATOMIC_ACQ_REL)) {
		refcount_get(task->block);
		post(task->worker, &task->mail);
	}
}

static void
make_ready(struct worker *worker, const struct task_list *list)
{
	while (!TAILQ_EMPTY(list))
		task_move(TAILQ_FIRST(list), &worker->ready);
}

static void
run_task(struct worker *worker, struct task *task)
{
	enum task_next next;

	task_move(task, NULL);
	next = task->run(task);
	if (unlikely(next == TASK_DONE)) {
		task_move(task, NULL);
		task->run = NULL;
		refcount_put(task->block);
	} else if (next != TASK_WAIT && task->list == NULL) {
		task_move(task, next == TASK_AGAIN ? &worker->again : &worker->later);
	}
}

static void
handle_events(struct worker *worker)
{
	struct weir_event events[EVENTS_PER_POLL];
	uint16_t count = weir_poll(worker->poller, events, RTE_DIM(events));

	for (const struct weir_event *event = events; event < events + count; event++) {
		if (event->type == WEIR_EVENT_REQUEST)
			listener_on_request(event->chan);
		else if (event->type == WEIR_EVENT_LISTENER_FAILED)
			listener_on_failure(event->context);
		else
			stream_on_event(event->context, event);
	}
}

void
worker_loop(struct worker *worker)
{
	uint64_t tick = app_cycles(TICK);
	uint64_t next_tick = 0;

	this_worker = worker;
	for (bool ticks = false; !(ticks && observe(engine.finished));) {
		worker->now = rte_rdtsc();
		ticks = worker->now >= next_tick;
		if (ticks)
			make_ready(worker, &worker->later);
		make_ready(worker, &worker->again);
		read_mail(worker);
		handle_events(worker);
		while (!TAILQ_EMPTY(&worker->ready))
			run_task(worker, TAILQ_FIRST(&worker->ready));
		if (ticks) {
			next_tick = worker->now + tick;
			engine_tick(worker);
		}
	}
}

void
worker_discard_mail(struct worker *worker)
{
	this_worker = worker;
	read_mail(worker);
}

void
worker_init(struct worker *worker, unsigned int lcore)
{
	*worker = (struct worker){.lcore = lcore};
	TAILQ_INIT(&worker->ready);
	TAILQ_INIT(&worker->again);
	TAILQ_INIT(&worker->later);
	sem_init(&worker->job_done, 0, 0);
}

static int
run_job(void *argument)
{
	struct worker *worker = argument;

	worker->job(worker);
	sem_post(&worker->job_done);
	return 0;
}

void
worker_launch(struct worker *worker, void (*job)(struct worker *worker))
{
	worker->job = job;
	if (worker->lcore == rte_get_main_lcore())
		run_job(worker);
	else
		RTE_VERIFY(rte_eal_remote_launch(run_job, worker, worker->lcore) == 0);
}

/* Sleeps first, because rte_eal_wait_lcore() spins. */
void
worker_join(struct worker *worker)
{
	wait_for(&worker->job_done);
	if (worker->lcore != rte_get_main_lcore())
		rte_eal_wait_lcore(worker->lcore);
}

static void
call_deliver(struct mail *mail)
{
	struct call *call = container_of(mail, struct call, mail);

	call->function(call->worker, call->argument);
	sem_post(&call->done);
}

void
worker_call(struct worker *worker, void (*function)(struct worker *worker, void *argument),
	    void *argument)
{
	struct call call = {
		.mail.deliver = call_deliver,
		.worker = worker,
		.function = function,
		.argument = argument,
	};

	sem_init(&call.done, 0, 0);
	post(worker, &call.mail);
	wait_for(&call.done);
	sem_destroy(&call.done);
}
