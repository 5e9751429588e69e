/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cat/descriptors.h"
#include "common/clock.h"
#include "common/output.h"

#define TERMINAL_PERIOD (500 * APP_MS)
#define LOG_PERIOD APP_SECOND

static void
schedule(struct progress *progress, uint64_t now)
{
	progress->due = now + app_cycles(progress->on_terminal ? TERMINAL_PERIOD : LOG_PERIOD);
}

void
progress_start(struct progress *progress)
{
	uint64_t now = rte_get_tsc_cycles();

	*progress = (struct progress){
		.on_terminal = isatty(STDERR_FILENO), .started = now, .reported = now};
	schedule(progress, now);
}

static struct app_quantity
rate(uint64_t bytes, uint64_t cycles)
{
	return app_quantity((double)bytes / app_seconds(RTE_MAX(cycles, UINT64_C(1))), "B/s");
}

static void
report(struct progress *progress, uint64_t now, uint64_t sent, uint64_t received)
{
	bool stalled = sent == progress->sent && received == progress->received;
	uint64_t cycles = now - progress->reported;
	char line[160];

	snprintf(line, sizeof(line), "sent %s (%s), received %s (%s)", app_quantity(sent, "B").text,
		 rate(sent - progress->sent, cycles).text, app_quantity(received, "B").text,
		 rate(received - progress->received, cycles).text);
	/* A log gets one line for a stall, however long. */
	if (progress->on_terminal)
		app_progress("%s", line);
	else if (!stalled || !progress->stalled)
		app_log("%s", line);
	progress->stalled = stalled;
	progress->reported = now;
	progress->sent = sent;
	progress->received = received;
}

void
progress_update(struct progress *progress, uint64_t sent, uint64_t received)
{
	uint64_t now = rte_get_tsc_cycles();

	if (now < progress->due)
		return;
	schedule(progress, now);
	if (stderr_has_room())
		report(progress, now, sent, received);
}

void
progress_finish(const struct progress *progress, uint64_t sent, uint64_t received)
{
	uint64_t cycles = rte_get_tsc_cycles() - progress->started;

	app_log("sent %" PRIu64 " bytes (%s), received %" PRIu64 " bytes (%s) in %.2f s", sent,
		rate(sent, cycles).text, received, rate(received, cycles).text,
		app_seconds(cycles));
}
