/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/direction.h"

#include <errno.h>

#include <rte_common.h>

#include "cat/descriptors.h"
#include "common/signals.h"

/* Less than a ring, so that the stream works on one part while the worker has another. */
#define RUN_MAX (256 * 1024)

static ssize_t
read_job(void *context)
{
	const struct direction *input = context;

	return stdin_read(input->room, input->length);
}

static ssize_t
write_job(void *context)
{
	const struct direction *output = context;

	return stdout_write(output->data, output->length);
}

static ssize_t
close_job(void *context __rte_unused)
{
	return stdout_close();
}

static void
fail(struct direction *direction, int error)
{
	direction->state = DIRECTION_FAILED;
	direction->error = error;
}

static void
start_read(struct direction *input, struct weir_stream *stream)
{
	static char spare;
	ssize_t length = weir_stream_reserve(stream, &input->room);

	if (length == -EAGAIN)
		return;
	/* The stream takes no more, which is no loss if there is no more. */
	if (length < 0) {
		input->room = &spare;
		length = sizeof(spare);
	}
	input->length = RTE_MIN(length, RUN_MAX);
	worker_submit(&input->worker, read_job, input);
}

static void
finish_read(struct direction *input, struct weir_stream *stream, ssize_t count)
{
	if (count < 0) {
		fail(input, -count);
	} else if (count > 0 && weir_stream_commit(stream, count) == 0) {
		input->bytes += count;
	} else if (count > 0 || app_stop_requested()) {
		/* A signal to the whole pipeline ends our input too, by killing its writer. */
		input->state = DIRECTION_CUT;
	} else {
		weir_stream_shutdown(stream);
		input->state = DIRECTION_ENDED;
	}
}

void
direction_send(struct direction *input, struct weir_stream *stream)
{
	ssize_t count;

	if (worker_collect(&input->worker, &count))
		finish_read(input, stream, count);
	if (input->state == DIRECTION_FLOWING && !input->worker.busy)
		start_read(input, stream);
}

static void
start_write(struct direction *output, struct weir_stream *stream)
{
	ssize_t length = weir_stream_borrow(stream, &output->data);

	if (length >= 0) {
		output->length = RTE_MIN(length, RUN_MAX);
		worker_submit(&output->worker, length > 0 ? write_job : close_job, output);
	} else if (length != -EAGAIN) {
		output->state = DIRECTION_CUT;
	}
}

static void
finish_write(struct direction *output, struct weir_stream *stream, ssize_t count)
{
	if (count < 0) {
		fail(output, -count);
	} else if (output->length == 0) {
		output->state = DIRECTION_ENDED;
	} else {
		/* Only now: with confirm=read, this tells the peer that they were written. */
		weir_stream_consume(stream, count);
		output->bytes += count;
	}
}

void
direction_receive(struct direction *output, struct weir_stream *stream)
{
	ssize_t count;

	if (worker_collect(&output->worker, &count))
		finish_write(output, stream, count);
	if (output->state == DIRECTION_FLOWING && !output->worker.busy)
		start_write(output, stream);
}

void
direction_stop(struct direction *direction, enum direction_state state)
{
	worker_stop(&direction->worker);
	if (direction->state == DIRECTION_FLOWING)
		direction->state = state;
}
