/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_FILE_POOL_H
#define WEIR_FILE_POOL_H

/* A pool of mbufs in a file of its own, which a device may lend to peers. It has no IOVAs. */

#include <stdint.h>

#include "mem/file.h"

struct rte_mempool;

struct weir_pool_file {
	struct weir_mapping mapping;
	int fd;
};

/* As rte_pktmbuf_pool_create(). The file is the pool's, and goes when that is freed. */
struct rte_mempool *weir_file_pool_create(const char *name, uint32_t count, uint32_t cache_size,
					  uint16_t data_room, int socket_id,
					  const struct weir_pool_file **file);

#endif /* WEIR_FILE_POOL_H */
