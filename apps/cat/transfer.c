/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/transfer.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cat/descriptors.h"
#include "cat/meet.h"
#include "common/clock.h"
#include "common/output.h"
#include "common/signals.h"

#define EVENT_BURST 8

/* A peer may close on our last byte, before that byte's writer has closed our input. */
#define INPUT_GRACE APP_SECOND

int
transfer_init(struct transfer *transfer, bool shows_progress)
{
	*transfer = (struct transfer){.shows_progress = shows_progress,
				      .terminal_waits = isatty(STDIN_FILENO)};
	return worker_start(&transfer->input.worker, "cat-stdin")
		       ?: worker_start(&transfer->output.worker, "cat-stdout");
}

void
transfer_stop(struct transfer *transfer)
{
	direction_stop(&transfer->input, DIRECTION_CUT);
	direction_stop(&transfer->output, DIRECTION_CUT);
}

/* Never a close, which the peer would take for success. What has arrived is still written. */
static void
fail(struct transfer *transfer, const char *what, const char *why)
{
	direction_stop(&transfer->input, DIRECTION_CUT);
	if (transfer->failed)
		return;
	transfer->failed = true;
	weir_stream_abort(transfer->stream);
	app_log("%s: %s", what, why);
}

static void
on_closed(struct transfer *transfer, const struct weir_event *event)
{
	transfer->closed = true;
	transfer->input_deadline = rte_get_tsc_cycles() + app_cycles(INPUT_GRACE);
	if (event->status != 0)
		fail(transfer, "the transfer broke off", weir_stream_reason(transfer->stream));
}

static void
on_event(struct transfer *transfer, const struct weir_event *event)
{
	switch (event->type) {
	case WEIR_EVENT_REQUEST: /* It came in before the listener closed. */
		weir_stream_reject(event->stream, MEET_REFUSAL);
		break;
	case WEIR_EVENT_CLOSED:
		on_closed(transfer, event);
		break;
	default:
		break;
	}
}

/* Whether the terminal is our input only because the shell had it, as in "weir-cat | tar x". */
static bool
terminal_is_unattended(const struct transfer *transfer)
{
	if (transfer->input.bytes > 0)
		return false;
	return stdin_is_in_background() || (transfer->output.bytes > 0 && !stdout_is_terminal());
}

/* The peer has ended, and both ends now wait for a terminal. */
static void
settle_terminal(struct transfer *transfer)
{
	transfer->terminal_waits = false;
	if (terminal_is_unattended(transfer)) {
		direction_stop(&transfer->input, DIRECTION_ENDED);
		weir_stream_shutdown(transfer->stream);
	} else if (!transfer->closed && stderr_has_room()) {
		app_log("the peer has no more to send; Ctrl-D ends the input here");
	}
}

static void
move_bytes(struct transfer *transfer)
{
	struct direction *input = &transfer->input;
	struct direction *output = &transfer->output;

	direction_send(input, transfer->stream);
	direction_receive(output, transfer->stream);
	if (transfer->terminal_waits && input->state == DIRECTION_FLOWING &&
	    output->state == DIRECTION_ENDED)
		settle_terminal(transfer);
	if (transfer->shows_progress)
		progress_update(&transfer->progress, input->bytes, output->bytes);
}

static bool
input_outlived_stream(const struct transfer *transfer)
{
	if (!transfer->closed || transfer->input.state == DIRECTION_ENDED)
		return false;
	return transfer->input.state == DIRECTION_CUT ||
	       rte_get_tsc_cycles() > transfer->input_deadline;
}

static void
check_for_failure(struct transfer *transfer)
{
	if (app_stop_requested()) {
		transfer_stop(transfer);
		fail(transfer, "the transfer broke off", "stopped by a signal");
	} else if (transfer->output.state == DIRECTION_FAILED) {
		fail(transfer, "cannot write to standard output", strerror(transfer->output.error));
	} else if (transfer->input.state == DIRECTION_FAILED) {
		fail(transfer, "cannot read standard input", strerror(transfer->input.error));
	} else if (input_outlived_stream(transfer)) {
		fail(transfer, "the transfer broke off",
		     "the peer closed before standard input had ended");
	}
}

static bool
is_over(const struct transfer *transfer)
{
	return transfer->closed && transfer->input.state != DIRECTION_FLOWING &&
	       transfer->output.state != DIRECTION_FLOWING;
}

static void
turn(struct transfer *transfer, struct weir_poller *poller)
{
	struct weir_event events[EVENT_BURST];
	uint16_t count = weir_poll(poller, events, RTE_DIM(events));

	for (uint16_t i = 0; i < count; i++)
		on_event(transfer, &events[i]);
	move_bytes(transfer);
	check_for_failure(transfer);
}

int
transfer_run(struct transfer *transfer, struct weir_poller *poller, struct weir_stream *stream)
{
	transfer->stream = stream;
	progress_start(&transfer->progress);
	while (!is_over(transfer)) {
		turn(transfer, poller);
		/* What we wait for, a worker or the rest of the pipeline, may need this CPU. */
		sched_yield();
	}
	transfer_stop(transfer);
	weir_stream_release(stream);
	if (transfer->shows_progress)
		progress_finish(&transfer->progress, transfer->input.bytes, transfer->output.bytes);
	return !transfer->failed && transfer->output.state == DIRECTION_ENDED ? EXIT_SUCCESS
									      : EXIT_FAILURE;
}
