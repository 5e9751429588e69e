/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/console.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "common/output.h"
#include "common/runtime.h"
#include "testpmd/commands.h"
#include "testpmd/control.h"
#include "testpmd/editor.h"
#include "testpmd/engine.h"
#include "testpmd/grammar.h"
#include "testpmd/notices.h"
#include "testpmd/script.h"
#include "testpmd/show.h"
#include "testpmd/wait.h"

#define SLOW_CLOSE_NOTICE (2 * APP_SECOND)

struct console {
	const struct console_plan *plan;
	int status;
};

static int
open_addresses(const struct console_plan *plan)
{
	const struct app_args *args = plan->args;
	int result = 0;

	if (args->connect != NULL && control_settings.mode == FORWARD_RELAY)
		result = control_relay_to(args->connect, "");
	else if (args->connect != NULL)
		result = control_connect(args->connect, "", plan->channels);
	if (result == 0 && args->listen != NULL)
		result = control_listen(args->listen, "");
	if (result == 0)
		return EXIT_SUCCESS;
	app_log("%s", control_error());
	return app_status_for(-result);
}

static int
run_script(const struct console_plan *plan)
{
	/* Its commands may speak of the channels of --connect. */
	wait_for_connections();
	return script_run(plan->script_fd, plan->script_name, true) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int
run_shell(const struct console_plan *plan)
{
	if (plan->auto_start && !control_settings.started)
		control_start();
	if (isatty(STDIN_FILENO))
		return editor_run() ? EXIT_SUCCESS : EXIT_FAILURE;
	wait_for_connections();
	return script_run(STDIN_FILENO, "stdin", false) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool
all_has_closed(void)
{
	/* In this order, since a listener makes streams. */
	return observe(engine.listeners) == 0 && observe(engine.streams) == 0;
}

static void
run_unattended(const struct console_plan *plan)
{
	control_settings.closes_after_count = control_settings.count != 0;
	if (control_settings.started)
		control_apply();
	else
		control_start();
	control_exit_when_idle(plan->exit_idle_ns);
	while (!all_has_closed())
		wait_once(-1, WAIT_FOREVER);
}

static void
close_down(void)
{
	uint64_t notice_time = rte_rdtsc() + app_cycles(SLOW_CLOSE_NOTICE);

	publish(engine.stopping, true);
	while (!all_has_closed()) {
		wait_once(-1, notice_time);
		if (rte_rdtsc() < notice_time)
			continue;
		notice_time = WAIT_FOREVER;
		if (observe(engine.give_up_time) == 0)
			app_log("waiting for %u channels to deliver what they hold; Ctrl-C gives up",
				observe(engine.streams));
	}
}

static int
run_plan(const struct console_plan *plan)
{
	int status;

	/* Where no command can change them, no channel sees other settings. */
	if (!plan->interactive && plan->script_name == NULL) {
		control_settings.started = true;
		control_settings.closes_after_count = control_settings.count != 0;
	}
	control_apply();
	status = open_addresses(plan);
	if (status == EXIT_SUCCESS && plan->script_name != NULL)
		status = run_script(plan);
	if (status != EXIT_SUCCESS || observe(engine.stopping))
		return status;
	if (plan->interactive)
		return run_shell(plan);
	run_unattended(plan);
	return EXIT_SUCCESS;
}

static void *
console_main(void *argument)
{
	struct console *console = argument;

	wait_print_stats_every(console->plan->stats_period_ns);
	show_open(console->plan->args);
	grammar_open(commands);
	console->status = run_plan(console->plan);
	close_down();
	grammar_close();
	show_close();
	publish(engine.finished, true);
	return NULL;
}

/* EAL's own control threads would share the main lcore's CPU, even where others are idle. */
static cpu_set_t
spare_cpus(const cpu_set_t *allowed)
{
	cpu_set_t spare = *allowed;

	for (unsigned int i = 0; i < engine.worker_count; i++) {
		cpu_set_t taken = rte_lcore_cpuset(engine.workers[i].lcore);

		CPU_AND(&taken, &taken, &spare);
		CPU_XOR(&spare, &spare, &taken);
	}
	return CPU_COUNT(&spare) > 0 ? spare : *allowed;
}

static int
start_thread(pthread_t *thread, struct console *console)
{
	cpu_set_t cpus = spare_cpus(&console->plan->cpus);
	pthread_attr_t attributes;
	int error;

	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	error = pthread_create(thread, &attributes, console_main, console);
	pthread_attr_destroy(&attributes);
	if (error == 0)
		pthread_setname_np(*thread, "weir-console");
	return error;
}

int
console_run(const struct console_plan *plan)
{
	struct console console = {plan, EXIT_FAILURE};
	pthread_t thread;
	int error = -notices_open();

	if (error == 0)
		error = start_thread(&thread, &console);
	if (error == 0) {
		engine_run();
		pthread_join(thread, NULL);
	} else {
		app_log("cannot start the console: %s", strerror(error));
	}
	notices_close();
	return console.status;
}
