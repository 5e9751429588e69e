/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/forward.h"

#include "testpmd/stream.h"

const char *const forward_mode_names[] = {
	[FORWARD_IO] = "io",	 [FORWARD_TXONLY] = "txonly", [FORWARD_RXONLY] = "rxonly",
	[FORWARD_ECHO] = "echo", [FORWARD_RELAY] = "relay",   NULL,
};

const struct forward_ops forward_ops[] = {
	[FORWARD_IO] = {io_receive, io_generate},
	[FORWARD_TXONLY] = {stream_discard, txonly_generate},
	[FORWARD_RXONLY] = {rxonly_receive, NULL},
	[FORWARD_ECHO] = {echo_receive, NULL},
	[FORWARD_RELAY] = {relay_receive, NULL},
};
