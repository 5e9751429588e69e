/* SPDX-License-Identifier: BSD-3-Clause */

/* The kernel's side of rdma_cm, as on InfiniBand, for IPv4. Each message arrives at once. */

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include <rdma/rdma_user_cm.h>

#include "model.h"

#define FIRST_FREE_PORT 40000

/* Private data arrives padded to these lengths. */
enum { REQUEST_PRIVATE = 56, REPLY_PRIVATE = 196, REJECT_PRIVATE = 148 };
enum { REJECT_NO_SERVICE = 8, REJECT_BY_CONSUMER = 28 };

/* rdma_cma.h has these, but cannot be included beside the kernel's header. */
enum event_type {
	ADDR_RESOLVED = 0,
	ROUTE_RESOLVED = 2,
	CONNECT_REQUEST = 4,
	CONNECT_RESPONSE = 5,
	REJECTED = 8,
	ESTABLISHED = 9,
	DISCONNECTED = 10,
};

struct id {
	struct file *file;
	uint32_t handle;
	uint64_t uid; /* 0 in a request that is not yet accepted, which gets no events. */
	uint32_t events_reported;
	struct sockaddr_in local;
	struct sockaddr_in remote;
	bool owns_port;
	bool listens;
	bool established;
	struct id *peer; /* From the request until either end lets go. */
	uint32_t qp_number;
	uint32_t psn;
	uint8_t read_depth;
};

struct event {
	struct id *owner;
	struct id *request;
	struct rdma_ucm_event_resp response;
	TAILQ_ENTRY(event) link;
};

static struct table ids;
static uint32_t handles_used;
static TAILQ_HEAD(, event) events = TAILQ_HEAD_INITIALIZER(events);

static struct event *
event_first(const struct file *file)
{
	struct event *event;

	TAILQ_FOREACH(event, &events, link)
		if (event->owner->file == file)
			break;
	return event;
}

static struct event *
event_add(struct id *owner, enum event_type type, uint32_t status)
{
	struct event *event = calloc(1, sizeof(*event));

	INSIST(event != NULL, "out of memory");
	event->owner = owner;
	event->response = (struct rdma_ucm_event_resp){
		.uid = owner->uid, .id = owner->handle, .event = type, .status = status};
	TAILQ_INSERT_TAIL(&events, event, link);
	eventfd_write(owner->file->fd, 1);
	return event;
}

static void
event_remove(struct event *event)
{
	const struct file *file = event->owner->file;
	eventfd_t count;

	TAILQ_REMOVE(&events, event, link);
	if (event_first(file) == NULL)
		eventfd_read(file->fd, &count);
	free(event);
}

static void
event_attach(struct event *event, const uint8_t *data, uint8_t length, uint8_t padded)
{
	INSIST(length <= padded, "%u bytes of private data do not fit", length);
	memcpy(event->response.param.conn.private_data, data, length);
	event->response.param.conn.private_data_len = padded;
}

static int
get_event(const struct file *file, const struct rdma_ucm_get_event *command)
{
	struct event *event = event_first(file);

	if (event == NULL)
		return EAGAIN;
	*(struct rdma_ucm_event_resp *)user_pointer(command->response) = event->response;
	event->owner->events_reported++;
	event_remove(event);
	return 0;
}

static struct id *
id_create(struct file *file, uint64_t uid)
{
	static uint32_t psn;
	uint32_t handle;
	struct id *id = table_add(&ids, sizeof(*id), &handle);

	*id = (struct id){.file = file, .handle = handle, .uid = uid, .psn = ++psn & 0xffffff};
	handles_used += handle == handles_used;
	return id;
}

/* Returns the event that tells the peer, if it gets one. */
static struct event *
id_let_go(struct id *id)
{
	struct id *peer = id->peer;

	if (peer == NULL)
		return NULL;
	peer->peer = id->peer = NULL;
	if (peer->uid == 0)
		return NULL;
	if (id->established)
		return event_add(peer, DISCONNECTED, 0);
	return event_add(peer, REJECTED, REJECT_BY_CONSUMER);
}

/* Requests that a listener has not been told of go with it. */
static void
id_destroy(struct id *id)
{
	struct event *next;

	id_let_go(id);
	for (struct event *event = TAILQ_FIRST(&events); event != NULL; event = next) {
		if (event->owner == id && event->request != NULL) {
			id_let_go(event->request);
			table_remove(&ids, event->request->handle);
		}
		next = TAILQ_NEXT(event, link);
		if (event->owner == id)
			event_remove(event);
	}
	table_remove(&ids, id->handle);
}

static bool
is_wildcard(const struct sockaddr_in *address)
{
	return address->sin_addr.s_addr == htonl(INADDR_ANY);
}

static struct id *
owner_of(const struct sockaddr_in *address)
{
	for (uint32_t handle = 0; handle < handles_used; handle++) {
		struct id *id = table_find(&ids, handle);

		if (id != NULL && id->owns_port && id->local.sin_port == address->sin_port &&
		    (id->local.sin_addr.s_addr == address->sin_addr.s_addr ||
		     is_wildcard(&id->local) || is_wildcard(address)))
			return id;
	}
	return NULL;
}

static int
id_bind(struct id *id, const struct sockaddr_in6 *any)
{
	struct sockaddr_in local = *(const struct sockaddr_in *)any;

	if (local.sin_family != AF_INET ||
	    (!is_wildcard(&local) && ntohl(local.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET))
		return ENODEV;
	if (local.sin_port != 0 && owner_of(&local) != NULL)
		return EADDRINUSE;
	for (uint16_t port = FIRST_FREE_PORT; local.sin_port == 0 || owner_of(&local) != NULL;)
		local.sin_port = htons(port++);
	id->local = local;
	id->owns_port = true;
	return 0;
}

static int
resolve_address(const struct rdma_ucm_resolve_ip *command)
{
	struct id *id = table_get(&ids, command->id);
	int error = id_bind(id, &command->src_addr);

	if (error != 0)
		return error;
	id->remote = *(const struct sockaddr_in *)&command->dst_addr;
	event_add(id, ADDR_RESOLVED, 0);
	return 0;
}

static int
query_route(const struct rdma_ucm_query *command)
{
	struct rdma_ucm_query_route_resp *response = user_pointer(command->response);
	const struct id *id = table_get(&ids, command->id);

	*response = (struct rdma_ucm_query_route_resp){
		.node_guid = is_wildcard(&id->local) ? 0 : htobe64(NODE_GUID),
		.port_num = 1,
		.ibdev_index = response->ibdev_index,
	};
	memcpy(&response->src_addr, &id->local, sizeof(id->local));
	memcpy(&response->dst_addr, &id->remote, sizeof(id->remote));
	return 0;
}

static void
tell_terms(struct event *event, struct id *from, const struct rdma_ucm_conn_param *terms,
	   uint8_t padded)
{
	from->qp_number = terms->qp_num;
	from->read_depth = terms->initiator_depth;
	event->response.param.conn.qp_num = terms->qp_num;
	event->response.param.conn.responder_resources = terms->initiator_depth;
	event->response.param.conn.initiator_depth = terms->responder_resources;
	event_attach(event, terms->private_data, terms->private_data_len, padded);
}

static int
connect_id(const struct rdma_ucm_connect *command)
{
	struct id *id = table_get(&ids, command->id);
	struct id *listener = owner_of(&id->remote);
	struct event *event;

	if (listener == NULL || !listener->listens) {
		event_add(id, REJECTED, REJECT_NO_SERVICE);
		return 0;
	}
	id->peer = id_create(listener->file, 0);
	id->peer->peer = id;
	id->peer->local = id->remote;
	id->peer->remote = id->local;
	event = event_add(listener, CONNECT_REQUEST, 0);
	event->request = id->peer;
	event->response.id = id->peer->handle;
	tell_terms(event, id, &command->conn_param, REQUEST_PRIVATE);
	return 0;
}

/* With no terms, it is the connector's last word. */
static int
accept_id(const struct rdma_ucm_accept *command)
{
	struct id *id = table_get(&ids, command->id);

	if (id->peer == NULL)
		return EINVAL;
	if (command->conn_param.valid) {
		id->uid = command->uid;
		tell_terms(event_add(id->peer, CONNECT_RESPONSE, 0), id, &command->conn_param,
			   REPLY_PRIVATE);
	} else {
		id->established = id->peer->established = true;
		event_add(id->peer, ESTABLISHED, 0);
	}
	return 0;
}

static int
reject_id(const struct rdma_ucm_reject *command)
{
	struct event *event = id_let_go(table_get(&ids, command->id));

	if (event == NULL)
		return EINVAL;
	event_attach(event, command->private_data, command->private_data_len, REJECT_PRIVATE);
	return 0;
}

static int
disconnect_id(const struct rdma_ucm_disconnect *command)
{
	struct id *id = table_get(&ids, command->id);

	if (!id->established)
		return EINVAL;
	if (id_let_go(id) != NULL)
		event_add(id, DISCONNECTED, 0);
	return 0;
}

static int
init_qp_attr(const struct rdma_ucm_init_qp_attr *command)
{
	static const uint32_t masks[] = {
		[IBV_QPS_INIT] = IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	const struct id *id = table_get(&ids, command->id);

	if (id->peer == NULL || command->qp_state > IBV_QPS_RTS)
		return EINVAL;
	*(struct ib_uverbs_qp_attr *)user_pointer(command->response) = (struct ib_uverbs_qp_attr){
		.qp_attr_mask = IBV_QP_STATE | masks[command->qp_state],
		.qp_state = command->qp_state,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE |
				   (id->peer->read_depth > 0 ? IBV_ACCESS_REMOTE_READ : 0),
		.port_num = 1,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = id->peer->qp_number,
		.rq_psn = id->peer->psn,
		.sq_psn = id->psn,
		.max_rd_atomic = id->peer->read_depth,
		.max_dest_rd_atomic = id->peer->read_depth,
	};
	return 0;
}

static int
create_id(struct file *file, const struct rdma_ucm_create_id *command)
{
	struct rdma_ucm_create_id_resp *response = user_pointer(command->response);

	response->id = id_create(file, command->uid)->handle;
	return 0;
}

static int
destroy_id(const struct rdma_ucm_destroy_id *command)
{
	struct rdma_ucm_destroy_id_resp *response = user_pointer(command->response);
	struct id *id = table_get(&ids, command->id);

	response->events_reported = id->events_reported;
	id_destroy(id);
	return 0;
}

int
cm_write(struct file *file, const void *bytes)
{
	const struct rdma_ucm_cmd_hdr *header = bytes;
	const void *command = header + 1;
	const struct rdma_ucm_bind_ip *binding = command;
	const struct rdma_ucm_resolve_route *routing = command;
	const struct rdma_ucm_listen *listening = command;

	switch (header->cmd) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		return create_id(file, command);
	case RDMA_USER_CM_CMD_DESTROY_ID:
		return destroy_id(command);
	case RDMA_USER_CM_CMD_BIND_IP:
		return id_bind(table_get(&ids, binding->id), &binding->addr);
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		return resolve_address(command);
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		event_add(table_get(&ids, routing->id), ROUTE_RESOLVED, 0);
		return 0;
	case RDMA_USER_CM_CMD_QUERY_ROUTE:
		return query_route(command);
	case RDMA_USER_CM_CMD_LISTEN:
		((struct id *)table_get(&ids, listening->id))->listens = true;
		return 0;
	case RDMA_USER_CM_CMD_CONNECT:
		return connect_id(command);
	case RDMA_USER_CM_CMD_ACCEPT:
		return accept_id(command);
	case RDMA_USER_CM_CMD_REJECT:
		return reject_id(command);
	case RDMA_USER_CM_CMD_DISCONNECT:
		return disconnect_id(command);
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return init_qp_attr(command);
	case RDMA_USER_CM_CMD_GET_EVENT:
		return get_event(file, command);
	case RDMA_USER_CM_CMD_SET_OPTION:
		return 0;
	default:
		return ENOSYS;
	}
}
