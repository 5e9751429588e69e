/* SPDX-License-Identifier: BSD-3-Clause */

/* A client's calls: what each needs, finding that, and the reply. */

#include <stdio.h>
#include <unistd.h>

#include "proxyd/proxyd.h"

static int
serve_close(struct call *call)
{
	device_close(call->device);
	return 0;
}

static int
serve_destroy_cq(struct call *call)
{
	struct cq *cq = call->object;

	if (cq->nb_users > 0)
		return weir_fail(EPROTO, "the end of a CQ that is in use");
	cq_destroy(cq);
	return 0;
}

/* The client reuses the QP's staging after the reply, so that waits for the drain. */
static int
serve_destroy_qp(struct call *call)
{
	struct qp *qp = call->object;

	if (server.conf.eager_completion)
		qp_end(qp, true);
	if (qp->state == QP_DRAINING)
		call->client->awaits_reply = qp->doomed = true;
	else
		qp_destroy(qp);
	return 0;
}

static int
serve_deregister(struct call *call)
{
	memory_free(call->object);
	return 0;
}

static int
serve_unlisten(struct call *call)
{
	listener_destroy(call->object);
	return 0;
}

static int
serve_disconnect(struct call *call)
{
	qp_end(call->object, true);
	return 0;
}

/* The last two need a device too. */
enum needs { NEEDS_NOTHING, NEEDS_DEVICE, NEEDS_OBJECT, NEEDS_FILE };

static const struct service {
	int (*serve)(struct call *call);
	enum needs needs;
	enum kind kind; /* Of the object. */
} services[] = {
	[PROXY_OPEN] = {device_open, .needs = NEEDS_NOTHING},
	[PROXY_CLOSE] = {serve_close, .needs = NEEDS_DEVICE},
	[PROXY_CREATE_CQ] = {cq_create, .needs = NEEDS_FILE},
	[PROXY_DESTROY_CQ] = {serve_destroy_cq, NEEDS_OBJECT, KIND_CQ},
	[PROXY_CREATE_QP] = {qp_create, .needs = NEEDS_DEVICE},
	[PROXY_DESTROY_QP] = {serve_destroy_qp, NEEDS_OBJECT, KIND_QP},
	[PROXY_ADD_AREA] = {area_add, .needs = NEEDS_FILE},
	[PROXY_REGISTER] = {export_add, .needs = NEEDS_FILE},
	[PROXY_DEREGISTER] = {serve_deregister, NEEDS_OBJECT, KIND_EXPORT},
	[PROXY_LISTEN] = {listener_create, .needs = NEEDS_DEVICE},
	[PROXY_UNLISTEN] = {serve_unlisten, NEEDS_OBJECT, KIND_LISTENER},
	[PROXY_CONNECT] = {qp_connect, NEEDS_OBJECT, KIND_QP},
	[PROXY_ACCEPT] = {qp_accept, NEEDS_OBJECT, KIND_QP},
	[PROXY_REJECT] = {request_reject, .needs = NEEDS_NOTHING},
	[PROXY_DISCONNECT] = {serve_disconnect, NEEDS_OBJECT, KIND_QP},
};

static int
call_gather(struct call *call, const struct service *service)
{
	if (service->needs == NEEDS_NOTHING)
		return 0;
	call->device = handles_find(&call->client->objects, call->packet->device, KIND_DEVICE);
	if (call->device == NULL)
		return weir_fail(EPROTO, "a call for no device of its own");
	if (service->needs == NEEDS_FILE && call->fd < 0)
		return weir_fail(EMFILE,
				 "no file came with the call; it may be out of descriptors");
	if (service->needs != NEEDS_OBJECT)
		return 0;
	call->object = handles_find(&call->device->objects, call->packet->object, service->kind);
	return call->object != NULL ? 0 : weir_fail(EPROTO, "a call for no object of its own");
}

static int
call_dispatch(struct call *call)
{
	const struct proxy_packet *packet = call->packet;
	const struct service *service;

	if (packet->version_min > PROXY_VERSION || packet->version_max < PROXY_VERSION)
		return weir_fail(EPROTONOSUPPORT,
				 "it speaks version %d, and this client versions %u to %u",
				 PROXY_VERSION, packet->version_min, packet->version_max);
	if (packet->type >= RTE_DIM(services) || services[packet->type].serve == NULL)
		return weir_fail(ENOTSUP, "it knows no call %u", packet->type);
	service = &services[packet->type];
	return call_gather(call, service) ?: service->serve(call);
}

static void
reply_failure(struct client *client, int error)
{
	struct proxy_packet reply = {.type = PROXY_REPLY, .error = error};

	snprintf(reply.text, sizeof(reply.text), "%s", weir_last_error());
	client_send(client, &reply, -1);
}

void
call_serve(struct client *client, const struct proxy_packet *packet, int fd)
{
	struct call call = {
		.client = client,
		.packet = packet,
		.reply = {.type = PROXY_REPLY},
		.fd = fd,
		.reply_fd = -1,
	};
	int result = call_dispatch(&call);

	if (result < 0 && call.reply_fd >= 0)
		close(call.reply_fd);
	if (result == -EPROTO)
		client_drop(client, weir_last_error());
	else if (result < 0)
		reply_failure(client, result);
	else if (!client->awaits_reply)
		client_send(client, &call.reply, call.reply_fd);
}

void
call_reply_late(struct client *client)
{
	client->awaits_reply = false;
	client_send(client, &(struct proxy_packet){.type = PROXY_REPLY}, -1);
}
