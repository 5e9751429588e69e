/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream's RX half. It runs when messages wait, and on each turn once the channel has closed. */

#include <rte_errno.h>

#include "testpmd/relay.h"
#include "testpmd/stream.h"

uint16_t
stream_read(struct stream *stream, struct queue *queue)
{
	struct stream_rx *rx = &stream->rx;
	struct worker *worker = rx->task.worker;
	uint64_t rate = rx->hurried ? 0 : worker->settings.rate;
	uint16_t limit = pace_allow(&rx->pace, rate, worker->now, worker->settings.burst);
	uint16_t count = limit == 0 ? 0 : weir_rx_burst(stream->chan, queue->mbufs, limit);

	if (count < limit && (rte_errno == EPIPE || rte_errno == ECONNRESET))
		rx->drained = true;
	pace_spend(&rx->pace, rate, count);
	queue_filled(queue, count);
	rx->messages += count;
	stats_add(worker->stats.rx_messages, count);
	stats_add(worker->stats.rx_bytes, burst_bytes(queue->mbufs, count));
	return count;
}

void
stream_discard(struct stream *stream)
{
	stream_read(stream, &stream->rx.incoming);
	queue_drop(&stream->rx.incoming);
}

void
stream_pass(struct stream *from, struct stream *to)
{
	if (observe(to->loaded) || stream_read(from, &to->passed) == 0)
		return;
	if (unlikely(to->rx.state == STREAM_CLOSED)) {
		stream_drop_passed(to, from->rx.task.worker);
		return;
	}
	publish(to->loaded, true);
	task_wake(&to->tx.task);
}

bool
stream_has_unread(const struct stream *stream)
{
	uint64_t frames = 0;

	weir_chan_get_u64(stream->chan, "rx_held", &frames);
	return frames > 0;
}

/* Gives whether the stream is being read. */
static bool
receive(struct stream *stream)
{
	struct stream_rx *rx = &stream->rx;
	const struct forward_settings *settings = &rx->task.worker->settings;
	uint64_t mode = stream->partner != NULL ? FORWARD_RELAY : settings->mode;

	if (unlikely(rx->state == STREAM_CLOSED) && !rx->drained && !stream_has_unread(stream))
		rx->hurried = true;
	if (unlikely(rx->held != NULL)) {
		bool holds = mode == FORWARD_RXONLY && !rx->hurried && rx->state == STREAM_OPEN;

		rxonly_let_go(stream, holds ? settings->hold : 0);
	}
	/* What has been read goes on, whatever has changed since. */
	if (unlikely(queue_length(&rx->incoming) > 0))
		io_write(stream);
	else if (!rx->drained && (settings->started || rx->hurried))
		forward_ops[mode].receive(stream);
	else
		return false;
	return true;
}

enum task_next
stream_run_rx(struct task *task)
{
	struct stream *stream = container_of(task, struct stream, rx.task);
	struct stream_rx *rx = &stream->rx;
	enum task_next next = TASK_WAIT;

	if (unlikely(!rx->listed))
		LIST_INSERT_HEAD(&task->worker->streams, stream, rx.link);
	rx->listed = true;
	if (unlikely(rx->state < STREAM_OPEN)) {
		stream_establish(stream);
		return TASK_WAIT;
	}
	if (unlikely(observe(stream->failed))) {
		rx->hurried = true;
		if (rx->state == STREAM_OPEN)
			weir_chan_abort(stream->chan);
	}
	/* No event tells of these two. */
	if (receive(stream) && (rx->state == STREAM_CLOSED || queue_length(&rx->incoming) > 0)) {
		worker_note_activity(task->worker);
		next = TASK_AGAIN;
	}
	if (stream->partner != NULL)
		next = RTE_MAX(next, relay_carry_ending(stream));
	if (likely(!rx->drained) || queue_length(&rx->incoming) > 0 ||
	    !observe(stream->tx_finished))
		return next;
	stream_retire(stream);
	return TASK_DONE;
}
