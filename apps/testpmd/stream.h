/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel, and the messages on their way to and from it. */

#ifndef TESTPMD_STREAM_H
#define TESTPMD_STREAM_H

#include <stdbool.h>
#include <sys/queue.h>

#include <weir.h>

#include "testpmd/queue.h"
#include "testpmd/stats.h"

/* In the order that a stream passes through them. It may skip some. */
enum stream_state {
	STREAM_CONNECTING,
	STREAM_OPEN,
	STREAM_FLUSHING, /* Takes on nothing new, and closes once "outgoing" is sent. */
	STREAM_CLOSING,	 /* The channel takes nothing more. */
	STREAM_CLOSED,	 /* What it received may remain to be read. */
};

struct stream {
	struct weir_chan *chan;
	struct stats *stats;
	unsigned int number;
	enum stream_state state;
	bool drained; /* Nothing more can be read. */
	bool failed;  /* And has said why. What still arrives is lost. */
	LIST_ENTRY(stream) link;
	struct queue outgoing;
	struct queue incoming;
};

/* Reads up to @burst messages into @queue, which is empty. Gives how many. */
uint16_t stream_read(struct stream *stream, struct queue *queue, uint16_t burst);

/* Reads and frees up to @burst messages. Gives how many. */
uint16_t stream_discard(struct stream *stream, uint16_t burst);

/* Offers "outgoing" to the channel. Gives how many it will never take, which are freed. */
uint16_t stream_send(struct stream *stream);

/* Logs the cause and aborts the channel. */
__rte_cold __rte_format_printf(2, 3) void stream_fail(struct stream *stream, const char *format,
						      ...);

#endif /* TESTPMD_STREAM_H */
