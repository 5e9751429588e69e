/* SPDX-License-Identifier: BSD-3-Clause */

/* The two directions. Each has a worker that reads or writes straight in the stream's ring. */

#ifndef CAT_DIRECTION_H
#define CAT_DIRECTION_H

#include <weir.h>

#include "cat/worker.h"

enum direction_state {
	DIRECTION_FLOWING,
	DIRECTION_ENDED,  /* All of its bytes were passed on, and then their end. */
	DIRECTION_CUT,	  /* The stream ended first, or we gave up. */
	DIRECTION_FAILED, /* Its descriptor did, with "error". */
};

struct direction {
	struct worker worker;
	enum direction_state state;
	int error;
	uint64_t bytes;

	/* The run that the worker has. */
	union {
		void *room;
		const void *data;
	};
	size_t length;
};

/* Move standard input to the stream, or the stream to standard output. Neither blocks. */
void direction_send(struct direction *input, struct weir_stream *stream);
void direction_receive(struct direction *output, struct weir_stream *stream);

/* Takes the ring back from the worker. A direction that still flows ends in @state. */
void direction_stop(struct direction *direction, enum direction_state state);

#endif /* CAT_DIRECTION_H */
