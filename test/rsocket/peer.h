/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RSOCKET_PEER_H
#define RSOCKET_PEER_H

#include "link.h"

/* What rstream and riostream take as -I, -C and -S. */
struct shape {
	uint32_t rounds;
	uint32_t count;
	uint32_t size;
};

struct script {
	struct link_settings link;
	struct shape shape; /* All zero for the stock programs' own schedule. */
	bool half_close;    /* As rstream's client, shut down before reading the last answer. */
	bool turns_only;    /* Leave out the schedule's second connection. */
	uint64_t spoiled;   /* The position of a byte to send wrong. */
	const char *file;
};

void play_rstream(const struct script *script);
void play_riostream(const struct script *script);
void play_rcopy(const struct script *script);

#endif /* RSOCKET_PEER_H */
