/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs both directions over one stream, and judges how they ended. */

#ifndef CAT_TRANSFER_H
#define CAT_TRANSFER_H

#include "cat/direction.h"
#include "cat/progress.h"

struct transfer {
	struct weir_stream *stream;
	struct direction input;
	struct direction output;
	struct progress progress;
	bool shows_progress;
	bool terminal_waits; /* Input is a terminal, and the peer's end has not been acted on. */
	bool closed;
	bool failed;		 /* And the cause has been logged. */
	uint64_t input_deadline; /* Once closed. */
};

/* Starts the workers. Call it before EAL, which may pin this thread. 0 or -errno. */
int transfer_init(struct transfer *transfer, bool shows_progress);

/* Runs @stream to its end and releases it. Gives an exit status. */
int transfer_run(struct transfer *transfer, struct weir_poller *poller, struct weir_stream *stream);

/* Stops the workers. Repeating the call does nothing. */
void transfer_stop(struct transfer *transfer);

#endif /* CAT_TRANSFER_H */
