/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_MLX5_TWIN_H
#define TEST_MLX5_TWIN_H

/*
 * An end's twin is a QP of the same sizes and protection domain, which is driven by libmlx5's own
 * post and poll and by no code of Weir's.
 */

#include "suite.h"

struct twin {
	struct ibv_td *thread;
	struct ibv_pd *domain;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

struct twin twin_open(const struct end *end);
void twins_join(const struct twin *a, const struct twin *b);
void twin_close(const struct twin *twin);

void twin_post_send(const struct twin *twin, const struct weir_send_wr *wrs, uint16_t count);
void twin_post_recv(const struct twin *twin, const struct weir_recv_wr *wrs, uint16_t count);

/* Each completion must be a success. */
uint16_t twin_poll(const struct twin *twin, struct weir_wc *wcs, uint16_t max);

#endif /* TEST_MLX5_TWIN_H */
