/* SPDX-License-Identifier: BSD-3-Clause */

#include "suite.h"

#include <stdlib.h>

#include "common/verbs/verbs.h"

RTE_INIT(choose_targets)
{
	setenv("WEIR_TEST_TARGETS", "mlx5,mlx5-wide", 1);
	unsetenv("WEIR_TEST_ADAPTER");
}

void
run_on_model(void (*body)(void))
{
	body();
	ends_close();
	connectx = (struct connectx_settings){0};
}

bool
entries_are_wide(void)
{
	return target_runs_on("wide_cqe=on");
}

struct ibv_pd *
end_domain(const struct end *end)
{
	return verbs_dev_of(end->dev)->pd;
}

struct ibv_qp *
qp_of(const struct end *end)
{
	return verbs_qp_of(end->qp)->ibv;
}

uint32_t
qp_number(const struct end *end)
{
	return qp_of(end)->qp_num;
}

struct mlx5dv_qp
rings_of(struct ibv_qp *qp)
{
	struct mlx5dv_qp rings = {0};
	struct mlx5dv_obj object = {.qp = {qp, &rings}};

	CHECK_EQ(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP), 0);
	return rings;
}

void
adapter_catch_up(void)
{
	STEP_UNTIL((void)0, !connectx_step(), PATIENCE);
}
