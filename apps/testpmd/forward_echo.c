/* SPDX-License-Identifier: BSD-3-Clause */

/* echo: each message goes back on its channel, in the mbufs that it came in. */

#include "testpmd/forward.h"

bool
forward_echo(const struct forward_config *config, struct stream *stream)
{
	struct queue *queue = &stream->outgoing;

	if (queue_length(queue) == 0) {
		/* Once either end is closing, there is nobody to answer. */
		if (stream->state != STREAM_OPEN)
			return stream_discard(stream, config->burst) > 0;
		if (stream_read(stream, queue, config->burst) == 0)
			return false;
	}
	stream_send(stream);
	return true;
}
