/* SPDX-License-Identifier: BSD-3-Clause */

/* From rdma_cm's idea of a connection to a QP that is ready to send. */

#include <string.h>

#include "verbs.h"

#define RNR_TIMER_640_US 12

/* Ethernet attributes, which the kernel may ask for and verbs cannot set. */
#define KERNEL_ONLY_MASK 0xe00000

static int
adjust_path(struct verbs_qp *qp, struct ibv_qp_attr *attr, enum ibv_mtu *mtu)
{
	struct verbs_dev *dev = verbs_dev_of(qp->qp.dev);
	struct ibv_port_attr port;
	int error = ibv_query_port(dev->context, dev->port, &port);

	if (error != 0)
		return error;
	*mtu = RTE_MIN(RTE_MIN(*mtu, attr->path_mtu), port.active_mtu);
	qp->mtu = 128u << *mtu;
	attr->path_mtu = *mtu;
	attr->min_rnr_timer = RNR_TIMER_640_US;
	if (!attr->ah_attr.is_global)
		return 0;
	if (dev->conf.traffic_class != 0)
		attr->ah_attr.grh.traffic_class = dev->conf.traffic_class;
	verbs_log_gid(dev, attr->ah_attr.grh.sgid_index);
	return 0;
}

/* rdma_cm would have the acceptor take these from the connector. Each end's own hold here. */
static void
adjust_retries(const struct verbs_qp *qp, struct ibv_qp_attr *attr)
{
	const struct verbs_conf *conf = &verbs_dev_of(qp->qp.dev)->conf;

	attr->timeout = conf->ack_timeout;
	attr->retry_cnt = conf->retry_count;
	attr->rnr_retry = qp->param.rnr_retry;
}

static int
qp_move(struct verbs_qp *qp, enum ibv_qp_state state, enum ibv_mtu *mtu)
{
	const struct verbs_dev *dev = verbs_dev_of(qp->qp.dev);
	struct ibv_qp_attr attr = {.qp_state = state};
	int error = 0;
	int mask;

	if (rdma_init_qp_attr(qp->endpoint.id, &attr, &mask) != 0)
		return errno;
	attr.max_rd_atomic = RTE_MIN(attr.max_rd_atomic, dev->max_read_depth);
	attr.max_dest_rd_atomic = RTE_MIN(attr.max_dest_rd_atomic, dev->max_read_depth);
	if (mask & IBV_QP_PATH_MTU)
		error = adjust_path(qp, &attr, mtu);
	if (mask & IBV_QP_TIMEOUT)
		adjust_retries(qp, &attr);
	return error != 0 ? error : ibv_modify_qp(qp->ibv, &attr, mask & ~KERNEL_ONLY_MASK);
}

int
verbs_qp_make_ready(struct verbs_qp *qp, enum ibv_mtu *mtu)
{
	int error = qp_move(qp, IBV_QPS_INIT, mtu);

	/* On iWARP the kernel does the rest, as part of the handshake. */
	if (error == 0 && !verbs_dev_of(qp->qp.dev)->is_iwarp)
		error = qp_move(qp, IBV_QPS_RTR, mtu) ?: qp_move(qp, IBV_QPS_RTS, mtu);
	if (error != 0)
		return weir_fail(error, "cannot ready a queue pair on %s: %s", qp->qp.dev->name,
				 strerror(error));
	return 0;
}
