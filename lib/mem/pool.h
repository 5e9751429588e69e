/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_POOL_H
#define WEIR_POOL_H

/* A poller's buffers. */

#include <stdint.h>

#include <rte_mbuf.h>

#include "conf/options.h"
#include "mem/file_pool.h"

/* Room after a frame's payload, for what its immediate cannot carry. */
#define WEIR_TRAILER_MAX 8

struct weir_pools {
	struct rte_mempool *receive;
	struct rte_mempool *unpack;
	struct rte_mempool *send;
	struct rte_mempool *bounce;
	const struct weir_pool_file *send_file; /* With send_mappable; else NULL. */
	uint32_t receive_frames; /* What can be counted on, whatever sits in lcore caches. */
	bool borrowed;		 /* "receive" and "unpack" are the application's rx_pool. */
	bool warned_stranded;
};

/* Lowers conf->frame_size and conf->pack_max to fit an application's pool. */
int weir_pools_create(struct weir_pools *pools, struct weir_conf *conf, int socket_id);

/* A pool with mbufs still out lives on, until a later call finds it whole. */
void weir_pools_destroy(struct weir_pools *pools);

/* Any thread. Mbufs that are out, and the size of the pools that are not borrowed. */
uint64_t weir_pools_in_use(const struct weir_pools *pools);
uint64_t weir_pools_bytes(const struct weir_pools *pools);

/* When the receive pool has long seemed empty: warns, once, if lcore caches are the cause. */
void weir_pools_check_stranded(struct weir_pools *pools);

/* Takes as many as there are, up to "count". Each needs weir_mbuf_rearm() before use. */
static inline unsigned int
weir_pool_get_burst(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned int count)
{
	while (count > 0 && rte_mempool_get_bulk(pool, (void **)mbufs, count) != 0)
		count /= 2;
	return count;
}

/* Sets what an ethdev driver would for a received packet, all in the mbuf's first cache line. */
static inline void
weir_mbuf_rearm(struct rte_mbuf *mbuf, uint16_t length)
{
	mbuf->data_off = RTE_PKTMBUF_HEADROOM;
	mbuf->refcnt = 1;
	mbuf->nb_segs = 1;
	mbuf->port = RTE_MBUF_PORT_INVALID;
	mbuf->ol_flags = 0;
	mbuf->packet_type = 0;
	mbuf->pkt_len = length;
	mbuf->data_len = length;
	mbuf->vlan_tci = 0;
}

/* rte_pktmbuf_free_bulk(), but in one step if all are plain, unshared and of one pool. */
static inline void
weir_pool_free_burst(struct rte_mbuf **mbufs, unsigned int count)
{
	struct rte_mempool *pool = mbufs[0]->pool;

	for (unsigned int i = 0; i < count; i++) {
		const struct rte_mbuf *mbuf = mbufs[i];

		if (unlikely(mbuf->nb_segs != 1 || rte_mbuf_refcnt_read(mbuf) != 1 ||
			     !RTE_MBUF_DIRECT(mbuf) || mbuf->pool != pool)) {
			rte_pktmbuf_free_bulk(mbufs, count);
			return;
		}
	}
	rte_mempool_put_bulk(pool, (void **)mbufs, count);
}

/* A chain of "length" bytes in segments of "segment", or NULL if the pool runs out. */
struct rte_mbuf *weir_pool_alloc_chain(struct rte_mempool *pool, uint32_t length, uint32_t segment);

#endif /* WEIR_POOL_H */
