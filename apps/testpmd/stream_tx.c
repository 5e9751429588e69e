/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream's TX half. It sends what it holds, whatever the mode has become, and then more. */

#include <rte_errno.h>

#include "testpmd/stream.h"

void
stream_drop_passed(struct stream *stream, struct worker *worker)
{
	uint16_t count = queue_drop(&stream->passed);

	/* An echo is not lost: once either end is closing, there is nobody to answer. */
	if (count > 0 && stream->partner != NULL) {
		stats_add(worker->stats.lost, count);
		publish(stream->dropped, true);
	}
}

/* Gives whether the queue is finished with: it is empty, or the channel takes no more. */
static bool
offer(struct stream *stream, struct queue *queue)
{
	struct stream_tx *tx = &stream->tx;
	struct stats *stats = &tx->task.worker->stats;
	uint16_t count = queue_length(queue);
	uint64_t bytes;
	uint16_t taken;

	if (count == 0 || tx->closed)
		return true;
	if (!tx->writable)
		return false;
	/* Those that are taken may be freed at once, so they are measured first. */
	bytes = burst_bytes(queue_head(queue), count);
	taken = weir_tx_burst(stream->chan, queue_head(queue), count);
	queue->next += taken;
	tx->messages += taken;
	stats_add(stats->tx_messages, taken);
	stats_add(stats->tx_bytes, bytes - burst_bytes(queue_head(queue), count - taken));
	if (taken == count)
		return true;
	if (rte_errno == EAGAIN) {
		tx->writable = false;
		return false;
	}
	if (rte_errno != EPIPE)
		stream_fail(stream, "%s", weir_last_error());
	tx->closed = true;
	return true;
}

static bool
send_outgoing(struct stream *stream)
{
	struct stream_tx *tx = &stream->tx;

	if (!offer(stream, &tx->outgoing))
		return false;
	if (unlikely(tx->closed)) {
		uint16_t count = queue_drop(&tx->outgoing);

		stats_add(tx->task.worker->stats.lost, tx->from_port ? count : 0);
	}
	return true;
}

static bool
send_passed(struct stream *stream)
{
	if (!observe(stream->loaded))
		return true;
	if (!offer(stream, &stream->passed))
		return false;
	if (unlikely(stream->tx.closed))
		stream_drop_passed(stream, stream->tx.task.worker);
	publish(stream->loaded, false);
	return true;
}

/* The channel wakes the task when it has room. It runs meanwhile to say that this is not quiet. */
static enum task_next
wait_for_room(struct worker *worker)
{
	worker_note_activity(worker);
	return TASK_LATER;
}

static enum task_next
generate(struct stream *stream, forward_generate_fn *source)
{
	struct stream_tx *tx = &stream->tx;
	struct worker *worker = tx->task.worker;
	const struct forward_settings *settings = &worker->settings;
	uint16_t limit = pace_allow(&tx->pace, settings->rate, worker->now, settings->burst);

	if (limit == 0)
		return wait_for_room(worker);
	if (!source(stream, limit))
		return TASK_WAIT;
	pace_spend(&tx->pace, settings->rate, queue_length(&tx->outgoing));
	return send_outgoing(stream) ? TASK_AGAIN : wait_for_room(worker);
}

enum task_next
stream_run_tx(struct task *task)
{
	struct stream *stream = container_of(task, struct stream, tx.task);
	struct stream_tx *tx = &stream->tx;
	const struct forward_settings *settings = &task->worker->settings;
	forward_generate_fn *source = forward_ops[settings->mode].generate;
	/* These are read first, so that all that was passed before them is seen. */
	bool ended = observe(stream->ended);
	bool closing = observe(stream->closing);

	tx->closed |= ended || observe(stream->failed);
	if (!send_outgoing(stream) || !send_passed(stream))
		return wait_for_room(task->worker);
	if (unlikely(ended)) {
		publish(stream->tx_finished, true);
		task_wake(&stream->rx.task);
		return TASK_DONE;
	}
	if (tx->closed || !tx->writable)
		return TASK_WAIT;
	if (unlikely(closing)) {
		weir_chan_close(stream->chan);
		tx->closed = true;
		return TASK_WAIT;
	}
	if (source == NULL || !settings->started || stream->partner != NULL)
		return TASK_WAIT;
	return generate(stream, source);
}
