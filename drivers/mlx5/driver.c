/* SPDX-License-Identifier: BSD-3-Clause */

/* The mlx5 driver's table and options, and the devices that it refuses. */

#include <stdlib.h>

#include "common/verbs/table.h"
#include "dv.h"

#define SWITCH(field) WEIR_OPTION(struct dv_conf, field, DEVICE, CHOICE), .choices = "off|on"

static const struct weir_option options[] = {
	VERBS_SHARED_OPTIONS,
	{SWITCH(blueflame), .fallback = "on",
	 .help = "Write a lone short request to the adapter, so that it need not fetch it."},
	{SWITCH(scatter_to_cqe), .fallback = "on",
	 .help = "Let a message of up to 32 bytes arrive inside its completion."},
	{SWITCH(wide_cqe), .fallback = "off",
	 .help = "Use completions of 128 bytes, not 64. They hold messages of up to 64 bytes."},
};

static struct weir_driver mlx5_driver;

static int
check_adapter(struct ibv_device *adapter)
{
	/* libmlx5 takes any value to mean yes, and does not show that it has. */
	static const char *const signatures[] = {"MLX5_QP_SIGNATURE", "MLX5_SRQ_SIGNATURE"};

	if (!mlx5dv_is_supported(adapter))
		return weir_fail(ENOTSUP,
				 "RDMA device %s is not an mlx5 (ConnectX) adapter; use a "
				 "verbs:// address, or the device 'verbs'",
				 ibv_get_device_name(adapter));
	for (size_t i = 0; i < RTE_DIM(signatures); i++)
		if (getenv(signatures[i]) != NULL)
			return weir_fail(ENOTSUP,
					 "%s turns on WQE signatures, which the mlx5 driver does "
					 "not write; unset it, or use a verbs:// address",
					 signatures[i]);
	return 0;
}

static struct weir_dev *
dv_open(const void *any_conf, int socket_id __rte_unused)
{
	static const struct verbs_ops ops = {check_adapter, dv_create_part, dv_create_on_device,
					     dv_queue_forget};
	const struct dv_conf *conf = any_conf;
	struct dv_dev *dev = malloc(sizeof(*dev));

	if (dev == NULL)
		return weir_fail_no_memory();
	*dev = (struct dv_dev){
		.verbs = {.dev.driver = &mlx5_driver, .ops = &ops, .conf = conf->verbs},
		.blueflame = conf->blueflame,
		.scatter_to_cqe = conf->scatter_to_cqe,
		.cqe_size = (conf->wide_cqe ? 2 : 1) * sizeof(struct mlx5_cqe64),
	};
	dev->verbs.conf.imm = true;
	dev->verbs.conf.max_inline = RTE_MIN(conf->verbs.max_inline, DV_INLINE_MAX);
	return verbs_open(&dev->verbs);
}

static struct weir_driver mlx5_driver = {
	.name = "mlx5",
	.options = {options, RTE_DIM(options), sizeof(struct dv_conf)},
	.open = dv_open,
	.create_cq = dv_create_cq,
	.destroy_cq = dv_destroy_cq,
	.create_qp = dv_create_qp,
	VERBS_SHARED_OPERATIONS,
};

WEIR_DRIVER_REGISTER(mlx5_driver)
