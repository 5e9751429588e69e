/* SPDX-License-Identifier: BSD-3-Clause */

/* rxonly: messages are counted and freed. */

#include "testpmd/forward.h"

bool
forward_rxonly(const struct forward_config *config, struct stream *stream)
{
	return stream_discard(stream, config->burst) > 0;
}
