/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/modelled.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "common/target.h"
#include "common/verbs/verbs.h"
#include "connectx/connectx.h"

/* What each driver would have had called. */
static struct original {
	struct weir_driver *driver;
	struct weir_driver table;
	struct weir_cq cq;
	struct weir_qp qp;
} originals[2];

static struct original *
original_of(const struct weir_dev *dev)
{
	return &originals[dev->driver == originals[1].driver];
}

static uint16_t
step_and_poll(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	connectx_step();
	return original_of(cq->dev)->cq.poll(cq, wcs, max);
}

static uint16_t
post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count)
{
	connectx_before_post();
	count = original_of(qp->dev)->qp.post_send(qp, wrs, count);
	connectx_after_post(verbs_qp_of(qp)->ibv->qp_num);
	return count;
}

static uint16_t
post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count)
{
	connectx_before_post();
	count = original_of(qp->dev)->qp.post_recv(qp, wrs, count);
	connectx_after_post(verbs_qp_of(qp)->ibv->qp_num);
	return count;
}

static struct weir_cq *
create_cq(struct weir_dev *dev, uint32_t depth)
{
	struct original *original = original_of(dev);
	struct weir_cq *cq = original->table.create_cq(dev, depth);

	if (cq != NULL) {
		original->cq.poll = cq->poll;
		cq->poll = step_and_poll;
	}
	return cq;
}

static struct weir_qp *
create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	struct original *original = original_of(dev);
	struct weir_qp *qp = original->table.create_qp(dev, conf);

	if (qp != NULL) {
		original->qp.post_send = qp->post_send;
		original->qp.post_recv = qp->post_recv;
		qp->post_send = post_send;
		qp->post_recv = post_recv;
	}
	return qp;
}

static void
interpose(struct original *original, const char *name)
{
	original->driver = (struct weir_driver *)weir_driver_for_spec(name);
	original->table = *original->driver;
	original->driver->create_cq = create_cq;
	original->driver->create_qp = create_qp;
}

void
modelled_start(void)
{
	if (originals[0].driver != NULL)
		return;
	connectx_start(getenv("WEIR_RUN_DIR"));
	interpose(&originals[0], "mlx5");
	interpose(&originals[1], "verbs");
}

/*
 * DPDK's own mlx5 driver calls this as EAL loads it. Each registration would then read the whole
 * memory map, and hide its pages from children. The model pins nothing, so it needs neither.
 */
int
ibv_fork_init(void)
{
	int (*next)(void) = dlsym(RTLD_NEXT, "ibv_fork_init");

	return target_selection_is_modelled() ? 0 : next();
}
