/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/file_pool.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>

static void
file_free(struct rte_mempool_memhdr *chunk __rte_unused, void *opaque)
{
	struct weir_pool_file *file = opaque;

	weir_mapping_close(&file->mapping);
	close(file->fd);
	free(file);
}

static int
pool_populate(struct rte_mempool *pool, const struct weir_pool_file **result)
{
	size_t size =
		(size_t)pool->size * (pool->header_size + pool->elt_size + pool->trailer_size);
	struct weir_pool_file *file = size > weir_host_memory() ? NULL : calloc(1, sizeof(*file));
	int count;

	if (file == NULL)
		return -ENOMEM;
	file->fd =
		weir_sized_file_create(&file->mapping, "weir-pool", size, rte_eal_has_hugepages());
	if (file->fd < 0) {
		int error = errno;

		free(file);
		return -error;
	}
	count = rte_mempool_populate_iova(pool, (char *)file->mapping.base, RTE_BAD_IOVA,
					  file->mapping.size, file_free, file);
	if (count <= 0) {
		file_free(NULL, file);
		return count ?: -ENOMEM;
	}
	*result = file;
	return (unsigned int)count == pool->size ? 0 : -ENOMEM;
}

struct rte_mempool *
weir_file_pool_create(const char *name, uint32_t count, uint32_t cache_size, uint16_t data_room,
		      int socket_id, const struct weir_pool_file **file)
{
	struct rte_pktmbuf_pool_private private = {.mbuf_data_room_size = data_room};
	struct rte_mempool *pool = rte_mempool_create_empty(
		name, count, sizeof(struct rte_mbuf) + data_room, cache_size, sizeof(private),
		socket_id, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
	int result;

	if (pool == NULL)
		return NULL;
	rte_pktmbuf_pool_init(pool, &private);
	result = rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL);
	if (result == 0)
		result = pool_populate(pool, file);
	if (result < 0) {
		rte_mempool_free(pool);
		rte_errno = -result;
		return NULL;
	}
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}
