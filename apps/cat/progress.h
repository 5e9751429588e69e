/* SPDX-License-Identifier: BSD-3-Clause */

/* --progress: bytes and rates on standard error. */

#ifndef CAT_PROGRESS_H
#define CAT_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
	bool on_terminal;
	bool stalled; /* The last report found that nothing had moved. */
	uint64_t started;
	uint64_t due;

	/* The last report's time and counts. */
	uint64_t reported;
	uint64_t sent;
	uint64_t received;
};

void progress_start(struct progress *progress);

/* Reports, if it is time to. Never waits for standard error. */
void progress_update(struct progress *progress, uint64_t sent, uint64_t received);

/* The last line: exact counts, and mean rates. */
void progress_finish(const struct progress *progress, uint64_t sent, uint64_t received);

#endif /* CAT_PROGRESS_H */
