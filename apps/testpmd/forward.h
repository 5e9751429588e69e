/* SPDX-License-Identifier: BSD-3-Clause */

/* Forward modes: what is done with each channel on each turn. */

#ifndef TESTPMD_FORWARD_H
#define TESTPMD_FORWARD_H

#include "testpmd/port.h"
#include "testpmd/stream.h"

struct forward_config {
	struct weir_poller *poller;
	struct port *port; /* NULL unless the mode has one. */
	uint16_t burst;
	uint32_t message_size;
};

/*
 * Called from the time that a stream opens until it is drained and holds nothing.
 * False means quiet: nothing moved, and nothing waits to.
 */
typedef bool forward_fn(const struct forward_config *config, struct stream *stream);

forward_fn forward_io;
forward_fn forward_txonly;
forward_fn forward_rxonly;
forward_fn forward_echo;

#endif /* TESTPMD_FORWARD_H */
