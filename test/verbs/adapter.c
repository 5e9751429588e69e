/* SPDX-License-Identifier: BSD-3-Clause */

#include "adapter.h"

#include <errno.h>

#include <rdma/rdma_cma.h>
#include <rte_common.h>

#include "common/check.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(ibv_get_device_list);
WRAPPED(ibv_create_cq);
WRAPPED(ibv_create_qp);
WRAPPED(rdma_get_cm_event);

struct adapter adapter;

/* The providers' own, by transport. */
static int (*provider_post_send[2])(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

struct ibv_device **
__wrap_ibv_get_device_list(int *count)
{
	errno = ENOSYS;
	return adapter.absent ? NULL : __real_ibv_get_device_list(count);
}

struct ibv_cq *
__wrap_ibv_create_cq(struct ibv_context *context, int entries, void *owner,
		     struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *cq;

	CHECK(channel == NULL);
	errno = EINVAL;
	if (adapter.most_cq_entries != 0 && entries > adapter.most_cq_entries)
		return NULL;
	cq = __real_ibv_create_cq(context, adapter.true_cq_entries ?: entries, owner, NULL, vector);
	if (cq != NULL && adapter.true_cq_entries != 0)
		cq->cqe = entries;
	return cq;
}

static void
note_request(struct ibv_send_wr *wr)
{
	uint32_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	adapter.requests++;
	if (wr->send_flags & IBV_SEND_INLINE)
		adapter.longest_inline = RTE_MAX(adapter.longest_inline, length);
	if (!(wr->send_flags & IBV_SEND_SIGNALED))
		adapter.longest_unsignalled = RTE_MAX(adapter.longest_unsignalled, length);
	/* An empty WRITE completes like the SEND would have, and tells the peer nothing. */
	if (adapter.drops_empty_sends && length == 0)
		wr->opcode = IBV_WR_RDMA_WRITE;
}

static int
post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **refused)
{
	struct ibv_send_wr **end = &chain;
	struct ibv_send_wr *rest;
	int error = 0;

	adapter.doorbells++;
	for (uint32_t n = 1; *end != NULL && n != adapter.refused_entry; end = &(*end)->next, n++)
		note_request(*end);
	rest = *end;
	*end = NULL;
	if (chain != NULL)
		error = provider_post_send[qp->context->device->transport_type](qp, chain, refused);
	if (error != 0 || rest == NULL)
		return error;
	*refused = rest;
	errno = ENOMEM;
	return adapter.refusal;
}

static bool
exceeds_limits(const struct ibv_qp_cap *cap)
{
	const struct ibv_qp_cap *most = &adapter.most;

	return cap->max_send_wr > most->max_send_wr || cap->max_recv_wr > most->max_recv_wr ||
	       cap->max_send_sge > most->max_send_sge ||
	       (cap->max_inline_data > most->max_inline_data && !adapter.grants_less);
}

struct ibv_qp *
__wrap_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_context *context = pd->context;

	errno = EINVAL;
	if (adapter.limited && exceeds_limits(&attr->cap))
		return NULL;
	if (context->ops.post_send != post_send) {
		provider_post_send[context->device->transport_type] = context->ops.post_send;
		context->ops.post_send = post_send;
	}
	adapter.latest_qp = __real_ibv_create_qp(pd, attr);
	if (adapter.limited)
		attr->cap.max_inline_data =
			RTE_MIN(attr->cap.max_inline_data, adapter.most.max_inline_data);
	return adapter.latest_qp;
}

int
__wrap_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	int result = __real_rdma_get_cm_event(channel, event);

	if (result == 0 && (*event)->event == RDMA_CM_EVENT_REJECTED && adapter.reject_reason != 0)
		(*event)->status = adapter.reject_reason;
	return result;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
