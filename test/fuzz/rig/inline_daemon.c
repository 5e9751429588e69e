/* SPDX-License-Identifier: BSD-3-Clause */

#include "inline_daemon.h"

#include <unistd.h>

#include "common/end.h"
#include "common/output.h"
#include "fuzz.h"
#include "sim/sim.h"

#define OPTIONS "staging=256K,client_memory=4M,client_qps=4,"

void __wrap_worker_run_job(struct worker *worker, void (*function)(void *), void *argument);
void __wrap_descriptor_discard(int fd);

void
__wrap_worker_run_job(struct worker *worker __rte_unused, void (*function)(void *), void *argument)
{
	if (function != NULL)
		function(argument);
}

void
__wrap_descriptor_discard(int fd)
{
	close(fd);
}

void
inline_daemon_open(void)
{
	static const char *const options[] = {
		OPTIONS,
		OPTIONS "eager_completion=on,signal_rate=3",
		OPTIONS "staging_scope=private,segment_size=4K,inline_threshold=0",
	};

	app_log_divert(ignore_log_line);
	CHECK(weir_conf_init(&server.conf, TAPE_PICK(options)) == 0);
	CHECK(workers_create() == 0 && server_open(target->spec, PROXY_DEFAULT_NAME) == 0);
	ends_step_hook = inline_daemon_turn;
}

void
inline_daemon_turn(void)
{
	struct weir_dev_event none;
	struct cq *cq;

	TAILQ_FOREACH(cq, &server.workers[0].cqs, link)
		relay_turn(cq);
	hub_next_event(&server.hub, &none);
	driver_events_serve();
	weir_sim_advance(qps_finish_draining() ? 10 * MS : MS / 50);
	clients_sweep();
	CHECK(!server.failed);
}

void
inline_daemon_close(void)
{
	STEP_PATIENTLY(inline_daemon_turn(), server.nb_clients == 0);
	server_close();
	workers_free();
}
