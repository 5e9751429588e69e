/* SPDX-License-Identifier: BSD-3-Clause */

/* io: frames from the port go to the channel, and messages from the channel to the port. */

#include "testpmd/engine.h"
#include "testpmd/stream.h"

bool
io_generate(struct stream *stream, uint16_t limit)
{
	/* A port that cannot be read yet is not known to be quiet. */
	if (!port_can_read(engine.port) || port_read(engine.port, &stream->tx.outgoing, limit) > 0)
		worker_note_activity(stream->tx.task.worker);
	stream->tx.from_port = true;
	return true;
}

void
io_write(struct stream *stream)
{
	struct queue *queue = &stream->rx.incoming;
	char refusal[PORT_REFUSAL_SIZE];

	if (!observe(stream->failed) && !port_write(engine.port, queue, refusal))
		stream_fail(stream, "%s", refusal);
	if (observe(stream->failed))
		stats_add(stream->rx.task.worker->stats.lost, queue_drop(queue));
}

void
io_receive(struct stream *stream)
{
	if (stream_read(stream, &stream->rx.incoming) > 0)
		io_write(stream);
}
