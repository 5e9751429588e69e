/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/worker.h"

#include <signal.h>

static void *
worker_main(void *argument)
{
	struct worker *worker = argument;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;) {
		if (sem_wait(&worker->submitted) < 0)
			continue;
		worker->result = worker->job(worker->context);
		sem_post(&worker->finished);
	}
	return NULL;
}

int
worker_start(struct worker *worker, const char *name)
{
	int error;

	sem_init(&worker->submitted, 0, 0);
	sem_init(&worker->finished, 0, 0);
	error = pthread_create(&worker->thread, NULL, worker_main, worker);
	if (error != 0)
		return -error;
	pthread_setname_np(worker->thread, name);
	worker->running = true;
	return 0;
}

void
worker_submit(struct worker *worker, worker_job_fn *job, void *context)
{
	worker->job = job;
	worker->context = context;
	worker->busy = true;
	sem_post(&worker->submitted);
}

bool
worker_collect(struct worker *worker, ssize_t *result)
{
	if (!worker->busy || sem_trywait(&worker->finished) < 0)
		return false;
	worker->busy = false;
	*result = worker->result;
	return true;
}

void
worker_stop(struct worker *worker)
{
	if (!worker->running)
		return;
	pthread_cancel(worker->thread);
	pthread_join(worker->thread, NULL);
	sem_destroy(&worker->submitted);
	sem_destroy(&worker->finished);
	worker->running = worker->busy = false;
}
