/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_WIRE_SHM_H
#define TEST_WIRE_SHM_H

/* Two shm ends whose socket is tapped. */

#include "tap.h"

/* Each runs once as it is, and again with each end taking the other for a later release. */
#define SHM_TEST(group, name) TEST_CASE(group, name, "shm", shm_run)

/* A packet: this, its type and code, "to", "from", a link, an rkey, two words and private data. */
#define SHM "<57534d31 01 01 "

struct shm_side {
	struct end *end;
	uint32_t qpn;
	uint64_t key;
	struct weir_mapping file; /* Of its link. */
};

/* By the way that each sends. */
extern struct shm_side shm_sides[2];

#define connector (shm_sides[FORTH].end)
#define acceptor (shm_sides[BACK].end)

void shm_run(void (*body)(void));

/* With "windows", each end shows the other a region of SHM_WINDOW_SIZE bytes. */
void shm_join(bool windows);

#define SHM_WINDOW_SIZE (8 * KIB)

#endif /* TEST_WIRE_SHM_H */
