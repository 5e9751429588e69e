/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A forwarding lcore: it polls one poller and runs the tasks that have something to do.
 * Other threads reach it by mail, so it never waits for them.
 */

#ifndef TESTPMD_WORKER_H
#define TESTPMD_WORKER_H

#include <semaphore.h>
#include <stdbool.h>
#include <sys/queue.h>

#include <rte_common.h>

#include <weir.h>

#include "testpmd/forward.h"
#include "testpmd/stats.h"

/* For a word with one writer, which tells its readers of all that was written before it. */
#define publish(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
#define observe(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

struct mail {
	struct mail *next;
	void (*deliver)(struct mail *mail);
};

/* The first member of a block from malloc(), which is freed with its last reference. */
struct refcount {
	unsigned int count;
};

/* When a task runs next, if nothing wakes it before. In order of urgency. */
enum task_next {
	TASK_WAIT,
	TASK_LATER, /* In about a millisecond. */
	TASK_AGAIN, /* In the next turn. */
	TASK_DONE,  /* Never, even if it is woken. */
};

TAILQ_HEAD(task_list, task);

struct task {
	enum task_next (*run)(struct task *task); /* NULL once it is done. */
	struct worker *worker;
	struct refcount *block; /* Held until the task is done, and while it is in the mail. */
	struct task_list *list;
	TAILQ_ENTRY(task) link;
	struct mail mail;
	bool mailed;
};

struct worker {
	unsigned int lcore;
	struct weir_poller *poller;
	struct worker *tx_worker; /* Runs the TX stage of its channels. NULL if it has none. */
	struct forward_settings settings;
	struct task_list ready;
	struct task_list again;
	struct task_list later;
	LIST_HEAD(, stream) streams;
	uint64_t now; /* In cycles, at the start of the turn. */

	/* Other threads may observe these. */
	uint64_t last_active; /* When something last moved, or waited to. */
	struct stats stats;

	/* Other threads write these. */
	struct mail *mailbox __rte_cache_aligned;
	unsigned int load; /* Streams that it has, or is about to get. */

	void (*job)(struct worker *worker);
	sem_t job_done;
};

void refcount_get(struct refcount *block);
void refcount_put(struct refcount *block);

void task_init(struct task *task, enum task_next (*run)(struct task *task), struct worker *worker,
	       struct refcount *block);

/* Has @task run soon. Any thread that holds a reference to its block. */
void task_wake(struct task *task);

void worker_init(struct worker *worker, unsigned int lcore);

/* Starts @job on the worker's lcore; on the main lcore, runs it to its end. Main thread. */
void worker_launch(struct worker *worker, void (*job)(struct worker *worker));
void worker_join(struct worker *worker);

/* The job that forwards, until engine.finished. */
void worker_loop(struct worker *worker);

/* Once every loop has ended, lets go of the tasks that were woken too late. */
void worker_discard_mail(struct worker *worker);

/* Runs @function between two turns of worker_loop(), and waits for that. Not for lcores. */
void worker_call(struct worker *worker, void (*function)(struct worker *worker, void *argument),
		 void *argument);

static inline void
worker_note_activity(struct worker *worker)
{
	__atomic_store_n(&worker->last_active, worker->now, __ATOMIC_RELAXED);
}

#endif /* TESTPMD_WORKER_H */
