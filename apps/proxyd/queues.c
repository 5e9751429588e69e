/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of a client's CQs and QPs. */

#include <stdlib.h>
#include <unistd.h>

#include "proxyd/proxyd.h"

/* What a driver is taken to keep for each entry of a queue. */
#define CQ_ENTRY_COST 64
#define QP_ENTRY_COST 128

/* Both have two rings or queues, and some more of the driver's. */
#define QUEUE_MAPPINGS 4

/* verbs and mlx5 add to a CQ as QPs need it, and the others have no queue to overrun. */
#define CQ_DEPTH_MIN 1024u
#define CQ_DEPTH_MAX 32768u

/* The low bits of a command's number, which its ID has, tell those of a window apart. */
#define WINDOW_MAX 1024u

/* CQs */

static struct cq **
cq_place(struct device *device, const struct cq *cq)
{
	for (unsigned int i = 0; i < DEVICE_CQS_MAX; i++)
		if (device->cqs[i] == cq)
			return &device->cqs[i];
	return NULL;
}

static void
cq_start_polling(void *argument)
{
	struct cq *cq = argument;
	struct device *device = cq->object.device;

	*cq_place(device, NULL) = cq;
	TAILQ_INSERT_TAIL(&device->worker->cqs, cq, link);
}

static void
cq_stop_polling(void *argument)
{
	struct cq *cq = argument;
	struct device *device = cq->object.device;

	*cq_place(device, cq) = NULL;
	TAILQ_REMOVE(&device->worker->cqs, cq, link);
}

static int
cq_equip(struct cq *cq, struct call *call)
{
	struct device *device = call->device;
	uint32_t depth = RTE_MIN(RTE_MAX(UINT64_C(2) * call->packet->cq.depth, CQ_DEPTH_MIN),
				 RTE_MIN(CQ_DEPTH_MAX, device->dev->caps.max_cq_depth));
	struct cost cost = {2 * (PROXY_RING_SIZE + RING_SLACK) + (uint64_t)depth * CQ_ENTRY_COST,
			    QUEUE_MAPPINGS};

	if (client_charge(call->client, cost, "a completion queue") < 0)
		return -rte_errno;
	cq->cost = cost;
	call->reply_fd = proxy_pipe_create(&cq->pipe);
	if (call->reply_fd < 0 || proxy_pipe_attach(&cq->pipe, call->packet->cq.key, call->fd) < 0)
		return -rte_errno;
	cq->cq = server.driver->create_cq(device->dev, depth);
	return cq->cq == NULL ? -rte_errno : handles_add(&device->objects, &cq->object);
}

int
cq_create(struct call *call)
{
	struct cq *cq;
	int result;

	if (cq_place(call->device, NULL) == NULL)
		return weir_fail(EDQUOT, "a device has at most %d completion queues",
				 DEVICE_CQS_MAX);
	cq = calloc(1, sizeof(*cq));
	if (cq == NULL)
		return weir_fail(ENOMEM, "out of memory");
	cq->object = (struct object){.kind = KIND_CQ, .device = call->device};
	result = cq_equip(cq, call);
	if (result < 0) {
		cq_destroy(cq);
		return result;
	}
	device_run(call->device, cq_start_polling, cq);
	call->reply.object = cq->object.handle;
	call->reply.cq.key = cq->pipe.out.key;
	return 0;
}

void
cq_destroy(struct cq *cq)
{
	struct device *device = cq->object.device;

	handles_remove(&device->objects, &cq->object);
	if (device->polled && cq_place(device, cq) != NULL)
		device_run(device, cq_stop_polling, cq);
	if (cq->cq != NULL)
		server.driver->destroy_cq(cq->cq);
	areas_free(cq->areas);
	proxy_pipe_close(&cq->pipe);
	client_refund(device->client, cq->cost);
	free(cq);
}

/* QPs */

/* Without immediates, a WRITE with one takes two slots. */
static uint32_t
slots_per_command(const struct device *device)
{
	return device->dev->caps.flags & WEIR_CAP_IMM ? 1 : 2;
}

static int
qp_take_grant(struct qp *qp, uint32_t window)
{
	const struct weir_qp_conf *granted = &qp->qp->conf;
	struct device *device = qp->object.device;
	uint32_t threshold = server.terms.inline_threshold;

	if (granted->send_depth < OWN_SLOTS + slots_per_command(device))
		return weir_fail(EIO, "the device grants a send queue of only %u",
				 granted->send_depth);
	qp->window = RTE_MIN(window, (granted->send_depth - OWN_SLOTS) / slots_per_command(device));
	/* A full window always has a completion coming, and mostly one that is well under way. */
	qp->signal_interval = RTE_MIN(server.conf.signal_rate, (qp->window + 1) / 2);
	if (granted->max_inline >= threshold)
		return 0;
	qp->slab = server.driver->reg_mr(device->dev, NULL, (size_t)qp->window * threshold, 0);
	return qp->slab == NULL ? -rte_errno : 0;
}

static int
qp_equip(struct qp *qp, const struct proxy_qp_args *args)
{
	struct device *device = qp->object.device;
	uint32_t window = RTE_MIN(args->window, WINDOW_MAX);
	struct weir_qp_conf conf = weir_qp_conf_grant(
		device->dev, &(struct weir_qp_conf){
				     .send_cq = qp->send_cq->cq,
				     .recv_cq = qp->recv_cq->cq,
				     .send_depth = window * slots_per_command(device) + OWN_SLOTS,
				     .recv_depth = args->recv_depth,
				     .max_inline = server.terms.inline_threshold,
				     .max_sges = 1,
				     .context = &qp->object,
			     });
	struct cost cost = {(uint64_t)conf.send_depth *
					    (QP_ENTRY_COST + server.terms.inline_threshold) +
				    (uint64_t)conf.recv_depth * QP_ENTRY_COST,
			    QUEUE_MAPPINGS};

	if (client_charge(device->client, cost, "a queue pair") < 0)
		return -rte_errno;
	qp->cost = cost;
	qp->qp = server.driver->create_qp(device->dev, &conf);
	if (qp->qp == NULL || qp_take_grant(qp, window) < 0)
		return -rte_errno;
	return handles_add(&device->objects, &qp->object);
}

int
qp_create(struct call *call)
{
	const struct proxy_qp_args *args = &call->packet->qp;
	struct cq *send_cq = handles_find(&call->device->objects, args->send_cq, KIND_CQ);
	struct cq *recv_cq = handles_find(&call->device->objects, args->recv_cq, KIND_CQ);
	struct qp *qp;
	int result;

	if (send_cq == NULL || recv_cq == NULL || args->window == 0 || args->recv_depth == 0)
		return weir_fail(EPROTO,
				 "a queue pair with an empty queue, or on no CQ of its own");
	if (client_check_qp_quota(call->client) < 0)
		return -rte_errno;
	qp = malloc(sizeof(*qp));
	if (qp == NULL)
		return weir_fail(ENOMEM, "out of memory");
	*qp = (struct qp){.object = {.kind = KIND_QP, .device = call->device},
			  .send_cq = send_cq,
			  .recv_cq = recv_cq};
	qp->commands = qp->retired = qp->recvs = args->first_count;
	send_cq->nb_users++;
	recv_cq->nb_users++;
	call->client->held.qps++;
	result = qp_equip(qp, args);
	if (result < 0) {
		qp_destroy(qp);
		return result;
	}
	call->reply.object = qp->object.handle;
	call->reply.qp.window = qp->window;
	call->reply.qp.recv_depth = qp->qp->conf.recv_depth;
	return 0;
}

/* The worker must stop posting before it goes, and finish polling before its buffers do. */
void
qp_destroy(struct qp *qp)
{
	struct device *device = qp->object.device;

	qp_stop_draining(qp);
	handles_remove(&device->objects, &qp->object);
	device_sync(device);
	if (qp->qp != NULL)
		server.driver->destroy_qp(qp->qp);
	device_sync(device);
	if (qp->slab != NULL)
		server.driver->dereg_mr(qp->slab);
	areas_free(qp->areas);
	qp->send_cq->nb_users--;
	qp->recv_cq->nb_users--;
	client_refund(device->client, qp->cost);
	device->client->held.qps--;
	free(qp);
}
