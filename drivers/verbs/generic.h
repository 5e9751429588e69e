/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_VERBS_GENERIC_H
#define WEIR_VERBS_GENERIC_H

/*
 * The verbs driver: the data path that fits any device, through libibverbs' post and poll.
 * The device knows a request by its queue's handle and its position.
 */

#include "common/verbs/verbs.h"

#define GENERIC_QUEUES_MAX (1 << 17) /* On one CQ. */

struct generic_cq {
	struct verbs_cq verbs;
	uint32_t next_handle;
	/* By handle. Control operations fill a place, and the CQ's thread empties it. */
	struct verbs_queue *queues[GENERIC_QUEUES_MAX];
};

static inline struct generic_cq *
generic_cq_of(struct verbs_cq *cq)
{
	return container_of(cq, struct generic_cq, verbs);
}

uint16_t generic_poll(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);
uint16_t generic_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count);
uint16_t generic_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count);

#endif /* WEIR_VERBS_GENERIC_H */
