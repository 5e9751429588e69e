/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_TALLY_H
#define TEST_TALLY_H

#include <stdint.h>

/* What a run has exercised. A long one in which any stays at 0 has proved too little. */
#define TALLIES(X)                                                                                 \
	X(steps)                                                                                   \
	X(messages)                                                                                \
	X(packed_frames)                                                                           \
	X(bounced_frames)                                                                          \
	X(transfers)                                                                               \
	X(stream_bytes)                                                                            \
	X(placed_bytes)                                                                            \
	X(clean_closes)                                                                            \
	X(other_closes)                                                                            \
	X(silent_peers)                                                                            \
	X(refused_connections)                                                                     \
	X(empty_receive_pools)                                                                     \
	X(empty_send_pools)                                                                        \
	X(budget_waits)                                                                            \
	X(shrinking_frames)                                                                        \
	X(pings)                                                                                   \
	X(device_faults)                                                                           \
	X(crashes)

#define TALLY_FIELD(name) uint64_t name;

extern struct tally {
	TALLIES(TALLY_FIELD)
} tally;

#endif /* TEST_TALLY_H */
