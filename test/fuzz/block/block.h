/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_BLOCK_H
#define FUZZ_BLOCK_H

#include "blk/protocol.h"
#include "fuzz/rig/scene.h"

#define DISK_SIZE (16 * KIB)
#define EXPORT_SIZE (8 * KIB)

/* Each plays the other end by hand, on a channel. */
void fuzz_target(void);
void fuzz_client(void);

/* Sends "size" bytes, or now and then any number up to "room". Returns how many went. */
static inline uint32_t
block_say(const struct probe *probe, const void *bytes, uint32_t size, uint32_t room)
{
	if (tape_rarely() && tape_flag()) {
		size = tape_length(room);
		tape.spoiled = true;
	}
	return probe_offer(probe, bytes, size) ? size : 0;
}

#endif /* FUZZ_BLOCK_H */
