/* SPDX-License-Identifier: BSD-3-Clause */

/* A thread that makes one blocking call at a time, so that the poller's thread never does. */

#ifndef CAT_WORKER_H
#define CAT_WORKER_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/types.h>

/* Runs with every signal blocked, and may be cancelled in any system call. */
typedef ssize_t worker_job_fn(void *context);

struct worker {
	pthread_t thread;
	sem_t submitted;
	sem_t finished;
	worker_job_fn *job;
	void *context;
	ssize_t result;
	bool running;
	bool busy; /* From worker_submit() until its result is collected. */
};

/* 0 or -errno. */
int worker_start(struct worker *worker, const char *name);

/* The worker must not be busy. What the job uses is its own until it is collected. */
void worker_submit(struct worker *worker, worker_job_fn *job, void *context);

/* Whether a job has finished. If so, stores what it gave. */
bool worker_collect(struct worker *worker, ssize_t *result);

/* Cuts any job short. On return the thread is gone. Repeating the call does nothing. */
void worker_stop(struct worker *worker);

#endif /* CAT_WORKER_H */
