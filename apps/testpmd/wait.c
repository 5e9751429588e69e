/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/wait.h"

#include <poll.h>

#include "testpmd/engine.h"
#include "testpmd/notices.h"

static void (*before_printing)(void);
static void (*before_waiting)(void);

static struct {
	uint64_t period;
	uint64_t time;
	struct stats stats;
} report;

void
wait_print_stats_every(uint64_t ns)
{
	report.period = app_cycles(ns);
	report.time = rte_rdtsc();
}

void
wait_before_printing(void (*function)(void))
{
	before_printing = function;
}

void
wait_before_waiting(void (*function)(void))
{
	before_waiting = function;
}

static uint64_t
report_deadline(void)
{
	return report.period == 0 ? WAIT_FOREVER : report.time + report.period;
}

static void
report_if_due(void)
{
	uint64_t now = rte_rdtsc();
	struct stats stats;

	if (now < report_deadline())
		return;
	stats = engine_stats();
	if (before_printing != NULL)
		before_printing();
	stats_print_period(&stats, &report.stats, now - report.time);
	report.stats = stats;
	report.time = now;
}

static int
timeout_ms(uint64_t deadline)
{
	uint64_t now = rte_rdtsc();

	if (deadline == WAIT_FOREVER)
		return -1;
	return deadline <= now ? 0 : (int)(app_seconds(deadline - now) * 1000) + 1;
}

bool
wait_once(int fd, uint64_t deadline)
{
	struct pollfd fds[] = {{fd, POLLIN, 0}, {notices_fd(), POLLIN, 0}};

	if (before_waiting != NULL)
		before_waiting();
	fflush(stdout);
	poll(fds, RTE_DIM(fds), timeout_ms(RTE_MIN(deadline, report_deadline())));
	if (fds[1].revents != 0)
		notices_print(before_printing);
	report_if_due();
	return fds[0].revents != 0;
}

void
wait_for_connections(void)
{
	while (observe(engine.dialling) > 0 && !observe(engine.stopping))
		wait_once(-1, WAIT_FOREVER);
}

void
wait_ns(uint64_t ns)
{
	uint64_t deadline = rte_rdtsc() + app_cycles(ns);

	while (rte_rdtsc() < deadline && !observe(engine.stopping))
		wait_once(-1, deadline);
}
