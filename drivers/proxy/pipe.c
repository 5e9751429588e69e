/* SPDX-License-Identifier: BSD-3-Clause */

#include "proxy/pipe.h"

#include <string.h>

#include "base/error.h"
#include "common/random.h"

/* A file is this head, and then the ring with its slack. */
struct file_head {
	/* Apart by two cache lines, which CPUs fetch in pairs. */
	uint64_t produced __rte_aligned(128);
	uint64_t consumed __rte_aligned(128);
	uint64_t pulse __rte_aligned(128);
};

#define RING_OFFSET 4096
#define FILE_SIZE (RING_OFFSET + PROXY_RING_SIZE + RING_SLACK)

int
proxy_pipe_create(struct proxy_pipe *pipe)
{
	int fd = weir_sealed_file_create(&pipe->own, "weir-proxy-ring", FILE_SIZE, false);
	struct file_head *head = (struct file_head *)pipe->own.base;

	if (fd < 0)
		return weir_fail(errno, "cannot make a ring in shared memory: %s", strerror(errno));
	head->produced = RING_START;
	head->consumed = RING_START;
	pipe->pulse = &head->pulse;
	pipe->out = (struct ring_writer){
		.base = pipe->own.base + RING_OFFSET,
		.mask = PROXY_RING_SIZE - 1,
		.key = weir_random() | 1, /* Odd, so that no stamp is the zero of a new file. */
		.position = RING_START,
		.produced = &head->produced,
	};
	return fd;
}

int
proxy_pipe_attach(struct proxy_pipe *pipe, uint64_t key, int fd)
{
	const struct file_head *theirs;
	struct stat status;

	if (!weir_file_is_sealed(fd, WEIR_FILE_SEALS, &status) || status.st_size < FILE_SIZE ||
	    !weir_file_is_on_tmpfs(fd))
		return weir_fail(EPROTO, "a ring that is not a sealed file of ordinary pages");
	if (!weir_mapping_open(&pipe->peer, fd, FILE_SIZE, false))
		return weir_fail(errno, "cannot map a ring: %s", strerror(errno));
	theirs = (const struct file_head *)pipe->peer.base;
	pipe->peer_pulse = &theirs->pulse;
	pipe->out.consumed = &theirs->consumed;
	pipe->in = (struct ring_reader){
		.base = pipe->peer.base + RING_OFFSET,
		.mask = PROXY_RING_SIZE - 1,
		.key = key,
		.position = RING_START,
		.consumed = &((struct file_head *)pipe->own.base)->consumed,
		.produced = &theirs->produced,
	};
	return 0;
}

void
proxy_pipe_close(struct proxy_pipe *pipe)
{
	weir_mapping_close(&pipe->own);
	weir_mapping_close(&pipe->peer);
}
