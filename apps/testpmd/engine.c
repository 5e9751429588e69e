/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/engine.h"

#include <stdlib.h>

#include <rte_errno.h>
#include <rte_lcore.h>

#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"
#include "testpmd/listener.h"
#include "testpmd/notices.h"
#include "testpmd/relay.h"

/* How long after a signal the peer and the port may take to accept what is held. */
#define SIGNAL_GRACE_S 5

struct engine engine;

/* For create_poller(), which runs on one lcore at a time. */
static struct {
	const struct app_args *args;
	int status;
} creation;

/* On the worker's own lcore, so that its pools are on the right NUMA node. */
static void
create_poller(struct worker *worker)
{
	struct worker *second = worker->tx_worker;

	worker->poller = weir_poller_create(creation.args->options);
	if (worker->poller != NULL && second != worker)
		second->poller = weir_poller_split(worker->poller);
	creation.status = second->poller == NULL ? app_report_failure(rte_errno)
						 : app_open_devs(creation.args, worker->poller);
}

int
engine_create(const struct app_args *args, unsigned int pollers, bool split)
{
	unsigned int stages = split ? 2 : 1;
	unsigned int count = pollers * stages;
	unsigned int lcore = rte_get_main_lcore();

	if (count > rte_lcore_count()) {
		app_log("--nb-cores %u%s needs %u lcores, and EAL has %u; give it more with -l "
			"before '--', or let them share CPUs with --lcores and -o idle=sleep",
			pollers, split ? " with --split-stages" : "", count, rte_lcore_count());
		return EXIT_USAGE;
	}
	engine.workers =
		app_need(aligned_alloc(RTE_CACHE_LINE_SIZE, count * sizeof(struct worker)));
	engine.worker_count = count;
	engine.once = args->once;
	for (unsigned int i = 0; i < count; i++) {
		worker_init(&engine.workers[i], lcore);
		lcore = rte_get_next_lcore(i == 0 ? UINT_MAX : lcore, true, false);
	}
	creation.args = args;
	for (unsigned int i = 0; i < count && creation.status == EXIT_SUCCESS; i += stages) {
		engine.workers[i].tx_worker = &engine.workers[i + stages - 1];
		worker_launch(&engine.workers[i], create_poller);
		worker_join(&engine.workers[i]);
	}
	return creation.status;
}

void
engine_destroy(void)
{
	for (unsigned int i = 0; i < engine.worker_count; i++)
		if (engine.workers[i].tx_worker != NULL)
			weir_poller_destroy(engine.workers[i].poller);
	free(engine.workers);
}

void
engine_run(void)
{
	for (unsigned int i = engine.worker_count; i-- > 0;)
		worker_launch(&engine.workers[i], worker_loop);
	for (unsigned int i = 0; i < engine.worker_count; i++)
		worker_join(&engine.workers[i]);
	for (unsigned int i = 0; i < engine.worker_count; i++)
		worker_discard_mail(&engine.workers[i]);
}

struct worker *
engine_least_loaded(void)
{
	struct worker *best = &engine.workers[0];

	for (struct worker *worker = best; worker < engine.workers + engine.worker_count; worker++)
		if (worker->tx_worker != NULL && observe(worker->load) < observe(best->load))
			best = worker;
	return best;
}

void
engine_close_stream(struct stream *stream)
{
	if (stream->partner != NULL)
		relay_close(stream);
	else
		stream_close(stream);
}

struct stats
engine_stats(void)
{
	struct stats sum = {0};

	for (unsigned int i = 0; i < engine.worker_count; i++)
		stats_accumulate(&sum, &engine.workers[i].stats);
	return sum;
}

static bool
has_been_quiet(uint64_t now)
{
	if (engine.exit_idle == 0 || observe(engine.open_streams) == 0)
		return false;
	for (unsigned int i = 0; i < engine.worker_count; i++)
		if (observe(engine.workers[i].last_active) + engine.exit_idle > now)
			return false;
	return true;
}

/* On an lcore, so that a signal closes the channels even while the output is blocked. */
static void
supervise(uint64_t now)
{
	bool signalled = app_stop_requested();

	if (signalled && engine.give_up_time == 0)
		publish(engine.give_up_time, now + app_cycles(SIGNAL_GRACE_S * APP_SECOND));
	if (!observe(engine.stopping) && (signalled || has_been_quiet(now))) {
		publish(engine.stopping, true);
		notices_wake();
	}
	if (observe(engine.stopping) || (engine.once && observe(engine.has_served)))
		listener_close(NULL);
}

void
engine_tick(struct worker *worker)
{
	uint64_t give_up_time;
	struct stream *stream;

	if (worker == &engine.workers[0])
		supervise(worker->now);
	if (!observe(engine.stopping))
		return;
	give_up_time = observe(engine.give_up_time);
	LIST_FOREACH(stream, &worker->streams, rx.link) {
		engine_close_stream(stream);
		if (give_up_time != 0 && worker->now > give_up_time)
			stream_fail(stream,
				    "gave up %d s after the signal, with messages still waiting",
				    SIGNAL_GRACE_S);
	}
}
