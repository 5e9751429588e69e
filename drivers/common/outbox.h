/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_OUTBOX_H
#define WEIR_DRIVER_OUTBOX_H

/* Packets that wait for room in a local socket, each with the descriptor that goes with it. */

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

struct outgoing {
	STAILQ_ENTRY(outgoing) next;
	int passed_fd; /* -1 for none. */
	size_t size;
	max_align_t packet[];
};

STAILQ_HEAD(outbox, outgoing);

/* Copies the packet, and takes over "passed_fd", also when there is no memory for it. */
bool outbox_push(struct outbox *outbox, const void *packet, size_t size, int passed_fd);

/* Drops the first packet. */
void outbox_pop(struct outbox *outbox);

void outbox_clear(struct outbox *outbox);

#endif /* WEIR_DRIVER_OUTBOX_H */
