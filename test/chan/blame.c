/* SPDX-License-Identifier: BSD-3-Clause */

#include "blame.h"

const char *const stall_keys[CAUSES] = {
	[CREDIT] = "tx_stall_credit_ns",      [SENDQ] = "tx_stall_sendq_ns",
	[TX_BUFFERS] = "tx_stall_buffers_ns", [RX_BUFFERS] = "rx_stall_buffers_ns",
	[READER] = "rx_stall_reader_ns",
};

void
expect_stall(const struct probe *probe, enum cause cause)
{
	uint64_t before[CAUSES];
	uint64_t start;

	settle();
	start = target_now();
	for (enum cause i = 0; i < CAUSES; i++)
		before[i] = probe_get(probe, stall_keys[i]);
	pass_time(SPAN);
	for (enum cause i = 0; i < CAUSES; i++) {
		uint64_t stalled = probe_get(probe, stall_keys[i]) - before[i];
		uint64_t elapsed = target_now() - start;

		/* The margin is for the difference between the library's clock and the suite's. */
		if (i == cause ? stalled < SPAN - SPAN / 20 || stalled > elapsed + elapsed / 20
			       : stalled != 0)
			FAIL("%s grew by %" PRIu64 " in %" PRIu64 " ns", stall_keys[i], stalled,
			     elapsed);
	}
}

void
expect_stalls(struct link link, enum cause at_sender, enum cause at_receiver)
{
	expect_stall(link.a, at_sender);
	expect_stall(link.b, at_receiver);
}
