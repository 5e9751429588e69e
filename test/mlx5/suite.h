/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_MLX5_SUITE_H
#define TEST_MLX5_SUITE_H

/* What only the modelled adapter can show. Each test runs with both sizes of CQE. */

#include <string.h>

#include <infiniband/mlx5dv.h>
#include <rte_errno.h>

#include "common/cases.h"
#include "common/end.h"
#include "common/pattern.h"
#include "connectx/connectx.h"

#define MLX5_TEST(suite, name) TEST_CASE(suite, name, "mlx5", run_on_model)

void run_on_model(void (*body)(void));

bool entries_are_wide(void);

struct ibv_pd *end_domain(const struct end *end);
struct ibv_qp *qp_of(const struct end *end);
uint32_t qp_number(const struct end *end);

/* Where libmlx5 has put a QP's rings, records and register. */
struct mlx5dv_qp rings_of(struct ibv_qp *qp);

/* Lets the adapter do all that it can, with nobody polling. */
void adapter_catch_up(void);

#endif /* TEST_MLX5_SUITE_H */
