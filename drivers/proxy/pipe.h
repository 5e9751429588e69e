/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PROXY_PIPE_H
#define WEIR_PROXY_PIPE_H

/* One end of a CQ's two rings, the client's or the daemon's. Each end writes one sealed file. */

#include "common/ring.h"
#include "mem/file.h"

#define PROXY_RING_SIZE (128 << 10)

struct proxy_pipe {
	struct ring_writer out;
	struct ring_reader in;
	uint64_t *pulse; /* The daemon counts its turns here, to show that it runs. */
	const uint64_t *peer_pulse;
	struct weir_mapping own;
	struct weir_mapping peer;
};

/* Makes our file. Returns its descriptor, for the caller to pass on with "out.key"; or -errno. */
int proxy_pipe_create(struct proxy_pipe *pipe);

/* Checks and maps the other end's. */
int proxy_pipe_attach(struct proxy_pipe *pipe, uint64_t key, int fd);

/* In any state, from all zeroes on. */
void proxy_pipe_close(struct proxy_pipe *pipe);

#endif /* WEIR_PROXY_PIPE_H */
