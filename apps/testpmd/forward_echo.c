/* SPDX-License-Identifier: BSD-3-Clause */

/* echo: each message goes back on its channel, in the mbufs that it came in. */

#include "testpmd/stream.h"

void
echo_receive(struct stream *stream)
{
	/* Once either end is closing, there is nobody to answer. */
	if (stream->closing || stream->rx.state == STREAM_CLOSED)
		stream_discard(stream);
	else
		stream_pass(stream, stream);
}
