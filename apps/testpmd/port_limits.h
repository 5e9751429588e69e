/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a port can send. Drivers do not say: given a frame that they cannot carry,
 * they cut it, mangle it, or refuse it for ever as if they were full.
 */

#ifndef TESTPMD_PORT_LIMITS_H
#define TESTPMD_PORT_LIMITS_H

#include <stdbool.h>

#include <rte_ethdev.h>

/* The longest frame for any port, and the size of the buffers in its pool. */
#define PORT_FRAME_MAX 16384

struct port_limits {
	uint32_t min_length;
	uint32_t max_length;
	uint32_t vlan_allowance; /* Added to max_length for a tagged frame. */
	const char *remedy;	 /* For a longer frame. */
	bool takes_chains;
	bool sends_at_once; /* A frame has left by the time that the burst returns. */
};

struct port_limits port_limits_find(const struct rte_eth_dev_info *info, uint16_t mtu);

bool port_limits_allow(const struct port_limits *limits, const struct rte_mbuf *frame);

#endif /* TESTPMD_PORT_LIMITS_H */
