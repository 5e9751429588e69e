/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/outbox.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool
outbox_push(struct outbox *outbox, const void *packet, size_t size, int passed_fd)
{
	struct outgoing *outgoing = malloc(sizeof(*outgoing) + size);

	if (outgoing == NULL) {
		if (passed_fd >= 0)
			close(passed_fd);
		return false;
	}
	outgoing->passed_fd = passed_fd;
	outgoing->size = size;
	memcpy(outgoing->packet, packet, size);
	STAILQ_INSERT_TAIL(outbox, outgoing, next);
	return true;
}

void
outbox_pop(struct outbox *outbox)
{
	struct outgoing *first = STAILQ_FIRST(outbox);

	STAILQ_REMOVE_HEAD(outbox, next);
	if (first->passed_fd >= 0)
		close(first->passed_fd);
	free(first);
}

void
outbox_clear(struct outbox *outbox)
{
	while (!STAILQ_EMPTY(outbox))
		outbox_pop(outbox);
}
