/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/pool.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <rte_eal.h>

#include "base/error.h"
#include "conf/eal.h"
#include "conf/footprint.h"

struct orphan {
	SLIST_ENTRY(orphan) next;
	struct rte_mempool *pool;
};

static SLIST_HEAD(, orphan) orphans = SLIST_HEAD_INITIALIZER(orphans);
static pthread_mutex_t orphans_lock = PTHREAD_MUTEX_INITIALIZER;

static void
orphans_collect(void)
{
	pthread_mutex_lock(&orphans_lock);
	for (struct orphan **place = &SLIST_FIRST(&orphans); *place != NULL;) {
		struct orphan *orphan = *place;

		if (!rte_mempool_full(orphan->pool)) {
			place = &SLIST_NEXT(orphan, next);
			continue;
		}
		*place = SLIST_NEXT(orphan, next);
		rte_mempool_free(orphan->pool);
		free(orphan);
	}
	pthread_mutex_unlock(&orphans_lock);
}

static void
pool_retire(struct rte_mempool *pool)
{
	struct orphan *orphan;

	if (pool == NULL || rte_mempool_full(pool)) {
		rte_mempool_free(pool);
		return;
	}
	orphan = malloc(sizeof(*orphan));
	if (orphan == NULL)
		return;
	orphan->pool = pool;
	pthread_mutex_lock(&orphans_lock);
	SLIST_INSERT_HEAD(&orphans, orphan, next);
	pthread_mutex_unlock(&orphans_lock);
}

/* With "file", it is in a file and not in EAL's heap. */
static struct rte_mempool *
pool_create(const struct weir_conf *conf, const char *option, uint32_t count, uint32_t payload,
	    int socket_id, const struct weir_pool_file **file)
{
	static unsigned int serial;
	char name[RTE_MEMPOOL_NAMESIZE];
	unsigned int cache = weir_pool_cache_size(count);
	uint32_t total = count + weir_pool_cache_slack(cache, conf->freeing_lcores);
	uint16_t room = RTE_PKTMBUF_HEADROOM + payload;
	struct rte_mempool *pool;

	snprintf(name, sizeof(name), "weir_%u", __atomic_fetch_add(&serial, 1, __ATOMIC_RELAXED));
	pool = file != NULL ? weir_file_pool_create(name, total, cache, room, socket_id, file)
			    : rte_pktmbuf_pool_create(name, total, cache, 0, room, socket_id);
	if (pool == NULL)
		weir_fail(rte_errno,
			  "no room for the %u buffers of %u bytes that '%s' asks for (%s); "
			  "lower it, or give EAL more memory",
			  count, payload, option, rte_strerror(rte_errno));
	return pool;
}

static int
pools_borrow(struct weir_pools *pools, struct weir_conf *conf)
{
	struct rte_mempool *pool = rte_mempool_lookup(conf->rx_pool);
	uint64_t overhead = RTE_PKTMBUF_HEADROOM + conf->rx_align + WEIR_TRAILER_MAX;
	uint64_t least =
		RTE_MAX(RTE_MAX(conf->rx_align, conf->rx_header), (uint64_t)WEIR_FRAME_MIN);
	uint32_t slack;
	uint32_t room;

	if (pool == NULL || pool->private_data_size < sizeof(struct rte_pktmbuf_pool_private))
		return weir_fail(EINVAL, "rx_pool '%s' is not the name of an mbuf pool",
				 conf->rx_pool);
	if (rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF)
		return weir_fail(EINVAL, "rx_pool '%s' has external buffers; it must hold its own",
				 conf->rx_pool);
	room = rte_pktmbuf_data_room_size(pool);
	if (room < overhead + least)
		return weir_fail(EINVAL,
				 "rx_pool '%s' has a data room of %u bytes; it needs %" PRIu64,
				 conf->rx_pool, room, overhead + least);
	slack = weir_pool_cache_slack(pool->cache_size, conf->freeing_lcores);
	if (pool->size < slack + WEIR_POOL_FRAMES_MIN)
		return weir_fail(EINVAL, "rx_pool '%s' has %u mbufs; with its cache it needs %u",
				 conf->rx_pool, pool->size, slack + WEIR_POOL_FRAMES_MIN);
	conf->frame_size = RTE_MIN(conf->frame_size, room - overhead);
	conf->pack_max = RTE_MIN(conf->pack_max, conf->frame_size);
	pools->receive = pool;
	pools->unpack = pool;
	pools->receive_frames = pool->size - slack;
	pools->borrowed = true;
	return 0;
}

static int
pools_create_receive(struct weir_pools *pools, const struct weir_conf *conf, int socket_id)
{
	pools->receive_frames = conf->memory / conf->frame_size;
	pools->receive =
		pool_create(conf, "memory", pools->receive_frames,
			    conf->rx_align + conf->frame_size + WEIR_TRAILER_MAX, socket_id, NULL);
	if (pools->receive != NULL)
		pools->unpack = pool_create(conf, "unpack_buffers", conf->unpack_buffers,
					    conf->pack_max, socket_id, NULL);
	return pools->unpack == NULL ? -rte_errno : 0;
}

static void
note_small_pages(void)
{
	static bool noted;

	if (!rte_eal_has_hugepages() && !__atomic_exchange_n(&noted, true, __ATOMIC_RELAXED))
		WEIR_LOG(NOTICE, "running without hugepages, which works but is slower");
}

int
weir_pools_create(struct weir_pools *pools, struct weir_conf *conf, int socket_id)
{
	int result;

	orphans_collect();
	note_small_pages();
	result = conf->rx_pool[0] != '\0' ? pools_borrow(pools, conf)
					  : pools_create_receive(pools, conf, socket_id);
	if (result < 0)
		return result;
	pools->send = pool_create(
		conf, "send_memory", weir_frames(conf->send_memory, conf->frame_size),
		conf->frame_size, socket_id, conf->send_mappable ? &pools->send_file : NULL);
	if (pools->send != NULL)
		pools->bounce =
			pool_create(conf, "bounce_memory", conf->bounce_memory / conf->frame_size,
				    conf->frame_size + WEIR_TRAILER_MAX, socket_id, NULL);
	return pools->bounce == NULL ? -rte_errno : 0;
}

void
weir_pools_destroy(struct weir_pools *pools)
{
	/* Hugepages are all in memory already, and only freeing removes their files. */
	if (weir_eal_keeps_pools() && !rte_eal_has_hugepages())
		return;
	if (!pools->borrowed) {
		pool_retire(pools->receive);
		pool_retire(pools->unpack);
	}
	pool_retire(pools->send);
	pool_retire(pools->bounce);
	orphans_collect();
}

uint64_t
weir_pools_in_use(const struct weir_pools *pools)
{
	return rte_mempool_in_use_count(pools->receive) + rte_mempool_in_use_count(pools->send) +
	       rte_mempool_in_use_count(pools->bounce) +
	       (pools->borrowed ? 0 : rte_mempool_in_use_count(pools->unpack));
}

static uint64_t
pool_bytes(const struct rte_mempool *pool)
{
	return (uint64_t)pool->size * (pool->header_size + pool->elt_size + pool->trailer_size);
}

uint64_t
weir_pools_bytes(const struct weir_pools *pools)
{
	return pool_bytes(pools->send) + pool_bytes(pools->bounce) +
	       (pools->borrowed ? 0 : pool_bytes(pools->receive) + pool_bytes(pools->unpack));
}

void
weir_pools_check_stranded(struct weir_pools *pools)
{
	unsigned int stranded = rte_mempool_avail_count(pools->receive);

	if (pools->warned_stranded || stranded <= pools->receive->size - pools->receive_frames)
		return;
	pools->warned_stranded = true;
	WEIR_LOG(WARNING,
		 "receiving has stalled with %u buffers idle in other lcores' caches; "
		 "raise freeing_lcores",
		 stranded);
}

struct rte_mbuf *
weir_pool_alloc_chain(struct rte_mempool *pool, uint32_t length, uint32_t segment)
{
	struct rte_mbuf *head = rte_pktmbuf_alloc(pool);

	if (head == NULL)
		return NULL;
	head->pkt_len = length;
	for (struct rte_mbuf *last = head;; last = last->next, head->nb_segs++) {
		last->data_len = RTE_MIN(length, segment);
		length -= last->data_len;
		if (length == 0)
			return head;
		last->next = rte_pktmbuf_alloc(pool);
		if (last->next == NULL) {
			rte_pktmbuf_free(head);
			return NULL;
		}
	}
}
