/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PROXYD_COUNTERS_H
#define PROXYD_COUNTERS_H

/* Each list makes both a struct and its telemetry keys. doc/weir-proxyd.md explains them. */

#include <stdint.h>

/* Written by the control thread. */
#define HOLDINGS(X)                                                                                \
	X(devices) X(qps) X(listeners) X(exports) X(mappings) X(memory_bytes) X(staging_bytes)

/* Written by a device's worker. */
#define TRAFFIC(X)                                                                                 \
	X(tx_inline)                                                                               \
	X(tx_staged)                                                                               \
	X(tx_bytes)                                                                                \
	X(read_bytes)                                                                              \
	X(tx_doorbells)                                                                            \
	X(signals_asked)                                                                           \
	X(signals_own)                                                                             \
	X(tx_failures)                                                                             \
	X(rx_posts)                                                                                \
	X(rx_completions)                                                                          \
	X(rx_bytes)                                                                                \
	X(batches)                                                                                 \
	X(blocked_polls)

#define COUNTER_FIELD(name) uint64_t name;

struct holdings {
	HOLDINGS(COUNTER_FIELD)
};

struct traffic {
	TRAFFIC(COUNTER_FIELD)
};

#endif /* PROXYD_COUNTERS_H */
