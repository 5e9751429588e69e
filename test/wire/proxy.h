/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_WIRE_PROXY_H
#define TEST_WIRE_PROXY_H

/* A client whose socket to a real weir-proxyd is tapped, and a direct shm peer. */

#include "tap.h"

/* Each runs once as it is, and again with each end taking the other for a later release. */
#define PROXY_TEST(group, name) TEST_CASE(group, name, "shm", proxy_run)

extern struct proxy_scene {
	struct daemon *daemon;
	struct end *client;
	struct end *peer;

	/* Handles. */
	uint32_t device;
	uint32_t export;
	uint32_t cq;
	uint32_t qp;
	uint32_t send_area;
	uint32_t recv_area;

	/* Of the command ring and the completion ring, by the way that each goes. */
	uint64_t keys[2];
	struct weir_mapping rings[2];

	struct weir_mapping send_staging;
	struct weir_mapping recv_staging;
} scene;

/* The body finds both ends open. */
void proxy_run(void (*body)(void));

void proxy_join(void);

#endif /* TEST_WIRE_PROXY_H */
