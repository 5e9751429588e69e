/* SPDX-License-Identifier: BSD-3-Clause */

/* One burst, held until the other side has taken all of it. */

#ifndef TESTPMD_QUEUE_H
#define TESTPMD_QUEUE_H

#include <rte_mbuf.h>

#define BURST_MAX 512

struct queue {
	uint16_t next;
	uint16_t end;
	struct rte_mbuf *mbufs[BURST_MAX];
};

static inline uint16_t
queue_length(const struct queue *queue)
{
	return queue->end - queue->next;
}

static inline struct rte_mbuf **
queue_head(struct queue *queue)
{
	return &queue->mbufs[queue->next];
}

/* After @count mbufs were stored in the array of an empty queue. */
static inline void
queue_filled(struct queue *queue, uint16_t count)
{
	queue->next = 0;
	queue->end = count;
}

/* Frees what is held, and gives how many that was. */
static inline uint16_t
queue_drop(struct queue *queue)
{
	uint16_t count = queue_length(queue);

	rte_pktmbuf_free_bulk(queue_head(queue), count);
	queue->next = queue->end;
	return count;
}

static inline uint64_t
burst_bytes(struct rte_mbuf *const *mbufs, uint16_t count)
{
	uint64_t bytes = 0;

	for (uint16_t i = 0; i < count; i++)
		bytes += mbufs[i]->pkt_len;
	return bytes;
}

#endif /* TESTPMD_QUEUE_H */
