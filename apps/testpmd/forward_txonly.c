/* SPDX-License-Identifier: BSD-3-Clause */

/* txonly: messages are made up as fast as credit allows. Any that arrive are counted and freed. */

#include <string.h>

#include <rte_errno.h>
#include <rte_ether.h>

#include "testpmd/forward.h"

/* Between two locally administered addresses, with the EtherType for experiments. */
static const uint8_t header[RTE_ETHER_HDR_LEN] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x88, 0xb5};

static void
generate(const struct forward_config *config, struct stream *stream)
{
	struct queue *queue = &stream->outgoing;
	uint16_t count;

	for (count = 0; count < config->burst; count++) {
		struct rte_mbuf *message = weir_alloc(config->poller, config->message_size);

		if (message == NULL) {
			if (rte_errno != ENOBUFS)
				stream_fail(stream, "%s", weir_last_error());
			break;
		}
		/* The buffer has room for it, however short the message. */
		memcpy(rte_pktmbuf_mtod(message, void *), header, sizeof(header));
		queue->mbufs[count] = message;
	}
	queue_filled(queue, count);
}

bool
forward_txonly(const struct forward_config *config, struct stream *stream)
{
	if (stream->state == STREAM_OPEN && queue_length(&stream->outgoing) == 0)
		generate(config, stream);
	stream_send(stream);
	stream_discard(stream, config->burst);
	return true;
}
