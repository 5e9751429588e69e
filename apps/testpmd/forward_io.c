/* SPDX-License-Identifier: BSD-3-Clause */

/* io: frames from the port go to the channel, and messages from the channel to the port. */

#include "testpmd/forward.h"

static bool
port_to_channel(const struct forward_config *config, struct stream *stream)
{
	struct queue *queue = &stream->outgoing;
	bool active = queue_length(queue) > 0;

	if (!active && stream->state == STREAM_OPEN) {
		/* A port that cannot be read yet is not known to be quiet. */
		if (!port_can_read(config->port))
			return true;
		active = port_read(config->port, queue, config->burst) > 0;
	}
	stream->stats->lost += stream_send(stream);
	return active;
}

static bool
channel_to_port(const struct forward_config *config, struct stream *stream)
{
	struct queue *queue = &stream->incoming;
	char refusal[PORT_REFUSAL_SIZE];

	if (queue_length(queue) == 0 && stream_read(stream, queue, config->burst) == 0)
		return false;
	if (!stream->failed && !port_write(config->port, queue, refusal))
		stream_fail(stream, "%s", refusal);
	if (stream->failed)
		stream->stats->lost += queue_drop(queue);
	return true;
}

bool
forward_io(const struct forward_config *config, struct stream *stream)
{
	bool sending = port_to_channel(config, stream);
	bool receiving = channel_to_port(config, stream);

	return sending || receiving;
}
