/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The kernel's verbs commands. They come by write(), but for the pages of doorbell registers.
 * In each command and each response, mlx5's own part follows the common one.
 */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "model.h"

#define RING_MAX 32768
#define SGES_MAX 30
#define READ_DEPTH_MAX 16

static struct table domains, uars;

static int
get_context(struct file *file, struct ib_uverbs_get_context_resp *response)
{
	struct mlx5_ib_alloc_ucontext_resp *own = (void *)(response + 1);
	int ends[2];

	INSIST(pipe2(ends, O_CLOEXEC) == 0, "too many open files");
	file->async_in = ends[0];
	file->async_out = ends[1];
	file->cqe_version_1 = !connectx.cqe_version_0;
	*response = (struct ib_uverbs_get_context_resp){ends[0], 1};
	*own = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 18,
		.bf_reg_size = REGISTER_SIZE,
		.cache_line_size = 64,
		.max_sq_desc_sz = 1024,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = RING_MAX,
		.max_recv_wr = RING_MAX,
		.num_ports = 1,
		.cqe_version = file->cqe_version_1,
		.log_uar_size = __builtin_ctz(UAR_PAGE),
		.num_uars_per_page = 1,
	};
	return 0;
}

void
uverbs_close(struct file *file)
{
	if (file->async_out >= 0)
		close(file->async_out);
}

static int
query_device(struct ib_uverbs_query_device_resp *response)
{
	*response = (struct ib_uverbs_query_device_resp){
		.node_guid = htobe64(NODE_GUID),
		.vendor_id = 0x02c9,
		.max_qp_wr = RING_MAX,
		.max_sge = SGES_MAX,
		.max_sge_rd = SGES_MAX,
		.max_cqe = (1 << 22) - 1,
		.max_qp_rd_atom = READ_DEPTH_MAX,
		.max_qp_init_rd_atom = READ_DEPTH_MAX,
		.phys_port_cnt = 1,
	};
	return 0;
}

static int
query_device_ex(struct ib_uverbs_ex_query_device_resp *response)
{
	response->response_length = sizeof(*response);
	response->odp_caps.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT;
	response->odp_caps.per_transport_caps.rc_odp_caps =
		IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
		IBV_ODP_SUPPORT_READ;
	return query_device(&response->base);
}

static int
query_port(const struct ib_uverbs_query_port *command, struct ib_uverbs_query_port_resp *response)
{
	*response = (struct ib_uverbs_query_port_resp){
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = connectx.port_mtu ?: IBV_MTU_4096,
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
	};
	return command->port_num == 1 ? 0 : EINVAL;
}

static int
reg_mr(const struct ib_uverbs_reg_mr *command, struct ib_uverbs_reg_mr_resp *response)
{
	static uint8_t variant;
	struct region *region;
	struct rlimit limit;

	if (command->length == 0)
		return EINVAL;
	if (connectx.heeds_memlock && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	    command->length > limit.rlim_cur)
		return ENOMEM;
	region = table_add(&regions, sizeof(*region), &response->mr_handle);
	*region = (struct region){
		.key = (response->mr_handle + 2) << 8 | variant++,
		.pd = command->pd_handle,
		.access = command->access_flags,
		.start = command->start,
		.length = command->length,
	};
	response->lkey = response->rkey = region->key;
	return 0;
}

static int
create_cq(const struct ib_uverbs_create_cq *command, struct ib_uverbs_create_cq_resp *response)
{
	const struct mlx5_ib_create_cq *own = (const void *)(command + 1);
	struct cq *cq = table_add(&cqs, sizeof(*cq), &response->cq_handle);

	INSIST(!own->cqe_comp_en, "compression is not modelled");
	*cq = (struct cq){
		.entries = user_pointer(own->buf_addr),
		.record = user_pointer(own->db_addr),
		.count = command->cqe + 1,
		.entry_size = own->cqe_size,
	};
	response->cqe = command->cqe;
	return 0;
}

static int
destroy_cq(const struct ib_uverbs_destroy_cq *command)
{
	const struct cq *cq = table_get(&cqs, command->cq_handle);

	INSIST(cq->users == 0, "a CQ is destroyed before its QPs");
	table_remove(&cqs, command->cq_handle);
	return 0;
}

/* One buffer has the receives, and then the send blocks. */
static int
create_qp(struct file *file, const struct ib_uverbs_create_qp *command,
	  struct ib_uverbs_create_qp_resp *response)
{
	const struct mlx5_ib_create_qp *own = (const void *)(command + 1);
	const uint8_t *buffer = user_pointer(own->buf_addr);
	uint32_t handle;
	struct qp *qp = table_add(&qps, sizeof(*qp), &handle);

	INSIST(command->qp_type == IBV_QPT_RC && !command->is_srq && !command->sq_sig_all &&
		       !(own->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE),
	       "that kind of QP is not modelled");
	*qp = (struct qp){
		.file = file,
		.user_handle = command->user_handle,
		.number = qp_number_of(handle),
		.user_index = file->cqe_version_1 ? own->uidx : 0,
		.pd = command->pd_handle,
		.is_signed = own->flags & MLX5_QP_FLAG_SIGNATURE,
		.scatters = own->flags & MLX5_QP_FLAG_SCATTER_CQE,
		.records = user_pointer(own->db_addr),
		.uar = table_get(&uars, own->bfreg_index),
		.send_cq = table_get(&cqs, command->send_cq_handle),
		.blocks = buffer + ((size_t)own->rq_wqe_count << own->rq_wqe_shift),
		.nb_blocks = own->sq_wqe_count,
		.recv_cq = table_get(&cqs, command->recv_cq_handle),
		.receives = buffer,
		.nb_receives = own->rq_wqe_count,
		.receive_size = 1 << own->rq_wqe_shift,
	};
	qp->send_cq->users++;
	qp->recv_cq->users++;
	*response = (struct ib_uverbs_create_qp_resp){
		.qp_handle = handle,
		.qpn = qp->number,
		.max_send_wr = command->max_send_wr,
		.max_recv_wr = command->max_recv_wr,
		.max_send_sge = command->max_send_sge,
		.max_recv_sge = command->max_recv_sge,
		.max_inline_data = command->max_inline_data,
	};
	return 0;
}

static int
modify_qp(const struct ib_uverbs_modify_qp *command)
{
	struct qp *qp = table_get(&qps, command->qp_handle);
	enum ibv_qp_state state = command->qp_state;

	INSIST(!qp->is_signed, "WQE signatures are not modelled");
	if (state != IBV_QPS_ERR && state != qp->state + 1 &&
	    !(state == IBV_QPS_INIT && qp->state == state))
		return EINVAL;
	qp->state = state;
	if (state == IBV_QPS_INIT) {
		qp->access = command->qp_access_flags;
	} else if (state == IBV_QPS_RTR) {
		qp->peer = command->dest_qp_num;
		qp->mtu = command->path_mtu;
		qp->rnr_timer = command->min_rnr_timer;
		qp->recv_psn = command->rq_psn;
	} else if (state == IBV_QPS_RTS) {
		qp->was_ready = true;
		qp->send_psn = command->sq_psn;
		qp->timeout = command->timeout;
		qp->retries = command->retry_cnt;
		qp->rnr_retries = command->rnr_retry;
	}
	qp_wake(qp);
	return 0;
}

struct connectx_path
connectx_path(uint32_t qp_number)
{
	struct connectx_path path;
	const struct qp *qp;

	model_lock();
	qp = qp_get(qp_number);
	path = (struct connectx_path){qp->mtu, qp->rnr_timer, qp->rnr_retries};
	model_unlock();
	return path;
}

static void
async_push(const struct file *file, struct ib_uverbs_async_event_desc event)
{
	INSIST(write(file->async_out, &event, sizeof(event)) == sizeof(event), "an event is lost");
}

void
uverbs_raise(struct qp *qp, enum ibv_event_type type)
{
	async_push(qp->file, (struct ib_uverbs_async_event_desc){qp->user_handle, type, 0});
	qp->async_events++;
}

void
connectx_fail_device(uint32_t qp_number)
{
	model_lock();
	async_push(qp_get(qp_number)->file,
		   (struct ib_uverbs_async_event_desc){.event_type = IBV_EVENT_DEVICE_FATAL});
	connectx.paused = true;
	model_unlock();
}

/* libibverbs waits until all that it has read are acknowledged. The unread go with the QP. */
static uint32_t
async_withdraw(struct qp *qp)
{
	struct ib_uverbs_async_event_desc event;
	int bytes = 0;

	if (qp->async_events > 0)
		ioctl(qp->file->async_in, FIONREAD, &bytes);
	for (; bytes > 0; bytes -= sizeof(event)) {
		INSIST(read(qp->file->async_in, &event, sizeof(event)) > 0, "an event is lost");
		if (event.element == qp->user_handle)
			qp->async_events--;
		else
			async_push(qp->file, event);
	}
	return qp->async_events;
}

static int
destroy_qp(const struct ib_uverbs_destroy_qp *command, struct ib_uverbs_destroy_qp_resp *response)
{
	struct qp *qp = table_get(&qps, command->qp_handle);

	response->events_reported = async_withdraw(qp);
	qp->send_cq->users--;
	qp->recv_cq->users--;
	qp_rest(qp);
	table_remove(&qps, command->qp_handle);
	return 0;
}

/* A command that has a response starts with its address. */
int
uverbs_write(struct file *file, const void *bytes)
{
	const struct ib_uverbs_cmd_hdr *header = bytes;
	const void *command = header + 1;
	void *response = header->out_words == 0 ? NULL : user_pointer(*(const uint64_t *)command);

	if (header->command == IB_USER_VERBS_CMD_MODIFY_QP)
		return modify_qp(command);
	if (response == NULL) {
		INSIST(header->command == IB_USER_VERBS_CMD_DEALLOC_PD ||
			       header->command == IB_USER_VERBS_CMD_DEREG_MR,
		       "verbs command %#x is not modelled", header->command);
		table_remove(header->command == IB_USER_VERBS_CMD_DEREG_MR ? &regions : &domains,
			     *(const uint32_t *)command);
		return 0;
	}
	if (header->command ==
	    (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE))
		return query_device_ex(response);
	memset(response, 0, header->out_words * sizeof(uint32_t));
	switch (header->command) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(file, response);
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		return query_device(response);
	case IB_USER_VERBS_CMD_QUERY_PORT:
		return query_port(command, response);
	case IB_USER_VERBS_CMD_ALLOC_PD:
		table_add(&domains, 1, response);
		return 0;
	case IB_USER_VERBS_CMD_REG_MR:
		return reg_mr(command, response);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(command, response);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return destroy_cq(command);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_qp(file, command, response);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(command, response);
	default:
		model_fault("verbs command %#x is not modelled", header->command);
	}
}

static struct ib_uverbs_attr *
attribute(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	for (uint16_t i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id == id)
			return &header->attrs[i];
	model_fault("an ioctl lacks attribute %#x", id);
}

static void
answer(struct ib_uverbs_ioctl_hdr *header, uint16_t id, uint64_t value)
{
	struct ib_uverbs_attr *out = attribute(header, id);

	if (out->len == sizeof(uint64_t))
		*(uint64_t *)user_pointer(out->data) = value;
	else
		*(uint32_t *)user_pointer(out->data) = value;
	out->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static int
uar_alloc(struct ib_uverbs_ioctl_hdr *header)
{
	uint32_t handle;

	if (connectx.has_no_own_registers &&
	    attribute(header, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE)->data ==
		    MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF)
		return EOPNOTSUPP;
	table_add(&uars, sizeof(struct uar), &handle);
	attribute(header, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE)->data = handle;
	answer(header, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, (uint64_t)handle * UAR_PAGE);
	answer(header, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, UAR_PAGE);
	answer(header, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, handle);
	return 0;
}

int
uverbs_ioctl(void *command)
{
	struct ib_uverbs_ioctl_hdr *header = command;

	if (header->object_id != MLX5_IB_OBJECT_UAR)
		return EPROTONOSUPPORT;
	if (header->method_id == MLX5_IB_METHOD_UAR_OBJ_ALLOC)
		return uar_alloc(header);
	table_remove(&uars, attribute(header, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE)->data);
	return 0;
}

void
uverbs_note_mapping(uint64_t offset, void *page)
{
	struct uar *uar = table_get(&uars, offset / UAR_PAGE);

	uar->page = page;
	uar_clear(uar);
}
