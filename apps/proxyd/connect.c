/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that listen, connect, accept and reject. */

#include <stdlib.h>

#include "common/inet.h"
#include "proxyd/proxyd.h"

/* Looking a name up could keep every client waiting. */
static int
address_check(const char *address)
{
	if (strlen(address) >= WEIR_ADDRESS_MAX)
		return weir_fail(EPROTO, "an address that is too long");
	if (server.driver->check_address(address) < 0)
		return -EINVAL;
	if ((server.terms.flags & PROXY_TERMS_INET) && !weir_inet_is_numeric(address))
		return weir_fail(EPROTO, "a host name in place of an address");
	return 0;
}

static int
address_check_local(const char *address)
{
	char device[WEIR_DEV_NAME_SIZE] = "";

	if (server.driver->route != NULL && server.driver->route(address, true, device) < 0)
		return -rte_errno;
	if (device[0] != '\0' && strcmp(device, server.dev->name) != 0)
		return weir_fail(EADDRNOTAVAIL, "%s is on device %s, and this daemon serves %s",
				 address, device, server.dev->name);
	return 0;
}

int
listener_create(struct call *call)
{
	const char *group = call->packet->listen.group;
	const char *address = call->packet->text;
	struct weir_listen_param param = {.group = group[0] != '\0' ? group : NULL};
	struct listener *listener;
	int result;

	if (memchr(group, '\0', sizeof(call->packet->listen.group)) == NULL)
		return weir_fail(EPROTO, "a group's name that does not end");
	result = address_check(address)
			 ?: client_check_qp_quota(call->client)
			    ?: address_check_local(address);
	if (result < 0)
		return result;
	listener = calloc(1, sizeof(*listener));
	if (listener == NULL)
		return weir_fail(ENOMEM, "out of memory");
	listener->object = (struct object){.kind = KIND_LISTENER, .device = call->device};
	param.context = &listener->object;
	call->client->held.listeners++;
	listener->listener = server.driver->listen(call->device->dev, address, &param);
	result = listener->listener == NULL
			 ? -rte_errno
			 : handles_add(&call->device->objects, &listener->object);
	call->reply.object = listener->object.handle;
	if (result < 0)
		listener_destroy(listener);
	return result;
}

void
listener_destroy(struct listener *listener)
{
	struct device *device = listener->object.device;

	if (listener->listener != NULL)
		server.driver->unlisten(listener->listener);
	handles_remove(&device->objects, &listener->object);
	device_sync(device);
	device->client->held.listeners--;
	free(listener);
}

static int
conn_args_check(const struct proxy_conn_args *args)
{
	if (args->private.length > WEIR_PRIVATE_MAX || args->rnr_retry > WEIR_RNR_RETRY_FOREVER)
		return weir_fail(EPROTO, "a connection with impossible parameters");
	return 0;
}

static void
catch_up(void *device)
{
	relay_catch_up(device);
}

/* The receives that came before the call are posted before it. */
static int
qp_prepare_to_join(struct qp *qp, const struct proxy_conn_args *args, struct weir_conn_param *param)
{
	if (qp->state != QP_IDLE)
		return weir_fail(EPROTO, "a connection for a queue pair that has had one");
	if (conn_args_check(args) < 0)
		return -EPROTO;
	*param = (struct weir_conn_param){args->private, args->rnr_retry, args->read_depth,
					  args->give_up_ms, NULL};
	device_run(qp->object.device, catch_up, qp->object.device);
	qp->state = QP_JOINING;
	return 0;
}

int
qp_connect(struct call *call)
{
	struct qp *qp = call->object;
	struct weir_conn_param param;
	int result = address_check(call->packet->text)
			     ?: qp_prepare_to_join(qp, &call->packet->conn, &param);

	if (result == 0)
		server.driver->connect(qp->qp, call->packet->text, &param);
	return result;
}

static struct request *
request_find(const struct call *call)
{
	struct request *request =
		handles_find(&call->client->objects, call->packet->conn.request, KIND_REQUEST);

	if (request == NULL)
		weir_fail(EPROTO, "an answer to no request");
	return request;
}

static void
request_free(struct client *client, struct request *request)
{
	handles_remove(&client->objects, &request->object);
	client->nb_requests--;
	free(request);
}

int
qp_accept(struct call *call)
{
	struct request *request = request_find(call);
	struct qp *qp = call->object;
	struct weir_conn_param param;

	if (request == NULL || qp_prepare_to_join(qp, &call->packet->conn, &param) < 0)
		return -EPROTO;
	server.driver->accept(qp->qp, request->request, &param);
	request_free(call->client, request);
	return 0;
}

int
request_reject(struct call *call)
{
	struct request *request = request_find(call);

	if (request == NULL || conn_args_check(&call->packet->conn) < 0)
		return -EPROTO;
	server.driver->reject(request->request, &call->packet->conn.private);
	request_free(call->client, request);
	return 0;
}

void
request_drop(struct client *client, struct request *request)
{
	server.driver->reject(request->request, &(struct weir_private){0});
	request_free(client, request);
}
