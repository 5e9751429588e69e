/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_MLX5_DV_H
#define WEIR_MLX5_DV_H

/*
 * The mlx5 driver. libmlx5 makes the queues and shows their rings through its direct verbs,
 * hence "dv". From then on we alone write work-queue entries (WQEs) and read completion
 * entries (CQEs); libmlx5's own counters stay at 0, so its post and poll must never be used.
 *
 * A CQE names its QP by number, and the adapter reuses numbers. So a CQ's thread takes a
 * destroyed queue's entries out of the ring before it lets any new queue post.
 */

#include <infiniband/mlx5dv.h>

#include "common/verbs/verbs.h"

#define DV_BLOCK MLX5_SEND_WQE_BB /* A send WQE takes whole blocks (WQEBBs)... */
#define DV_SEGMENT 16		  /* ...and gives its size in these. */
#define DV_SEGMENTS_MAX 63
#define DV_RING_MAX 32768 /* Doorbell records count modulo 65536. */
#define DV_BUCKETS 4096

/* With the control segment, the remote address and the length word, the longest WQE. */
#define DV_INLINE_MAX ((DV_SEGMENTS_MAX - 2) * DV_SEGMENT - sizeof(rte_be32_t))

struct dv_conf {
	struct verbs_conf verbs;
	uint64_t blueflame;
	uint64_t scatter_to_cqe;
	uint64_t wide_cqe;
};

struct dv_dev {
	struct verbs_dev verbs;
	bool blueflame;
	bool scatter_to_cqe;
	uint32_t cqe_size;
};

/* A doorbell register. One that is ours alone has two halves, which take turns. */
struct dv_register {
	char *base;
	uint32_t offset;
	uint32_t half;		/* 0 if other threads may write to it too. */
	uint32_t blueflame_max; /* Bytes of the longest WQE to copy there, or 0. */
};

/* Belongs to the thread of its CQ. */
struct dv_queue {
	struct verbs_queue *verbs;
	struct dv_queue *next; /* In its bucket. */
	uint32_t key;
	uint32_t number; /* Of the QP. */
	bool listed;
	char *ring;
	uint32_t mask; /* Of blocks, or of receive WQEs. */
	volatile rte_be32_t *record;
};

struct dv_sq {
	struct dv_queue queue;
	uint16_t head; /* Blocks posted. */
	struct dv_register *doorbell;
	struct dv_register shared_doorbell;
} __rte_cache_aligned;

struct dv_qp {
	struct verbs_qp verbs;
	struct dv_sq sq;
	struct dv_queue rq;
	/* Of each receive slot. The ring has them too, but a poll may outlast the ring. */
	void *buffers[];
};

/* The entries of one part of a CQ. */
struct dv_ring {
	char *first; /* Its 64 bytes of fields, which a wide entry has in its second half. */
	uint32_t count;
	uint32_t entry_size;
	uint32_t consumed;
	volatile rte_be32_t *record;
};

struct dv_cq {
	struct verbs_cq verbs;
	/* From the first QP that sends here. With no thread domain, they are NULL. */
	struct ibv_td *thread;
	struct ibv_pd *domain;
	bool went_without;
	struct dv_register doorbell;
	struct dv_ring rings[VERBS_CQ_PARTS_MAX];
	struct dv_queue *buckets[DV_BUCKETS];
};

static inline struct dv_dev *
dv_dev_of(struct weir_dev *dev)
{
	return container_of(verbs_dev_of(dev), struct dv_dev, verbs);
}

static inline struct dv_cq *
dv_cq_of(struct verbs_cq *cq)
{
	return container_of(cq, struct dv_cq, verbs);
}

static inline struct dv_qp *
dv_qp_of(struct verbs_qp *qp)
{
	return container_of(qp, struct dv_qp, verbs);
}

/* The adapter numbers QPs closely, so the low bits of a key spread well. */
static inline uint32_t
dv_key(uint32_t qp_number, bool receives)
{
	return qp_number * 2 + receives;
}

static inline struct dv_queue **
dv_bucket(struct dv_cq *cq, uint32_t key)
{
	return &cq->buckets[key % DV_BUCKETS];
}

/* create.c */

struct weir_cq *dv_create_cq(struct weir_dev *dev, uint32_t depth);
void dv_destroy_cq(struct weir_cq *cq);
struct weir_qp *dv_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf);

/* For struct verbs_ops. */
struct ibv_cq *dv_create_part(struct verbs_cq *cq, uint32_t depth);
struct ibv_qp *dv_create_on_device(const struct verbs_dev *dev, struct ibv_pd *pd,
				   struct ibv_qp_init_attr *attr);

/* queues.c: on the CQ's thread. */

/* Before the queue's first request goes to the adapter. */
void dv_queue_list(struct dv_queue *queue);
void dv_queue_forget(struct verbs_queue *queue);

/* post.c */

uint16_t dv_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count);
uint16_t dv_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count);

/* poll.c */

uint16_t dv_poll(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);

/* The key of the queue that an entry is from. */
uint32_t dv_entry_key(const struct mlx5_cqe64 *cqe);

#endif /* WEIR_MLX5_DV_H */
