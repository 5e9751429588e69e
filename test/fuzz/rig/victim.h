/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_VICTIM_H
#define FUZZ_VICTIM_H

/*
 * An end on a software driver, which is held to dev.h whatever its peer does. Each of its buffers
 * lies between guards, and is freed as soon as it completes, so that ASan sees any later use.
 */

#include "common/end.h"
#include "common/region.h"
#include "fuzz.h"

#define VICTIM_DEPTH 8
#define VICTIM_REGION (40 * KIB)

struct victim_queue {
	struct victim_buffer {
		uint8_t *bytes; /* NULL if they are not the victim's to free. */
		uint32_t length;
		enum weir_opcode opcode;
	} buffers[VICTIM_DEPTH];
	uint32_t posted;
	uint32_t completed;
};

enum { VICTIM_READABLE, VICTIM_WRITABLE, VICTIM_BOTH, VICTIM_REGIONS };

extern struct victim {
	struct end *end;
	struct victim_queue sends;
	struct victim_queue recvs;
	struct weir_mr *regions[VICTIM_REGIONS];
	const struct weir_mr *remote; /* NULL, or what its WRITEs and READs aim at. */
	struct weir_private heard;
	bool answered; /* It has accepted or rejected a request, and rejects any other. */
	bool rejects;
	bool established;
	bool ended;
	bool removed;
	/* The peer is the device itself, and has the last word on events and opcodes. */
	bool trusting;
} victim;

void victim_open(struct end_conf conf);
void victim_export_regions(void);
/* Everything that it posted must complete, and its memory be as it may be. */
void victim_close(void);

/* Steps the ends, and checks what comes to the victim. */
void victim_step(void);
void victim_post_recv(void);
/* If there is room, posts a WRITE from memory that stays the caller's. */
void victim_write_from(struct weir_sge sge);
/* Posts whatever the tape chooses, or nothing. */
void victim_act(void);

/* For the peer: a range of "length" bytes in one of the regions, mostly. */
struct soft_range victim_draw_range(uint32_t length);
/* The oldest of that kind that has not completed, or NULL. */
const struct victim_buffer *victim_oldest(enum weir_opcode opcode);

#endif /* FUZZ_VICTIM_H */
