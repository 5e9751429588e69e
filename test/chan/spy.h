/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_SPY_H
#define TEST_SPY_H

/* Watches what one channel posts, on any driver, by standing between it and its QP. */

#include "world.h"

#define SPY_KEPT 256

struct spied_send {
	uint8_t opcode;
	uint8_t flags;
	uint16_t nb_sges;
	struct weir_sge first; /* Its first gather entry, or zeroes. */
};

extern struct spy {
	uint32_t sends;
	uint32_t signalled;
	uint32_t doorbells;
	uint32_t short_posts;
	uint32_t recvs;
	struct spied_send first_sends[SPY_KEPT];
	const void *first_recvs[SPY_KEPT];
} spy;

/* Starts afresh. One channel at a time, and once. */
void spy_on(const struct probe *probe);

bool spy_saw_send_from(const void *addr);
bool spy_saw_recv_into(const void *addr);

#endif /* TEST_SPY_H */
