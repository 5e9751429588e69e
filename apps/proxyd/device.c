/* SPDX-License-Identifier: BSD-3-Clause */

/* The devices that clients open. */

#include <stdlib.h>

#include <rte_lcore.h>

#include "proxyd/proxyd.h"

#define DEVICE_COST ((struct cost){.bytes = 128 << 10, .mappings = 8})

void
device_run(struct device *device, void (*function)(void *argument), void *argument)
{
	worker_run_job(device->worker, function, argument);
}

void
device_sync(struct device *device)
{
	if (device->polled)
		device_run(device, NULL, NULL);
}

void
device_condemn(struct device *device, const char *offence)
{
	if (device->offence != NULL)
		return;
	__atomic_store_n(&device->offence, offence, __ATOMIC_RELAXED);
	hub_raise_alarm(&server.hub);
}

static int
device_start(struct device *device)
{
	if (handles_open(&device->objects) < 0)
		return -rte_errno;
	device->dev =
		weir_dev_open(server.spec, (int)rte_lcore_to_socket_id(device->worker->lcore));
	if (device->dev == NULL)
		return -rte_errno;
	device->dev->context = &device->object;
	return handles_add(&device->client->objects, &device->object);
}

int
device_open(struct call *call)
{
	struct client *client = call->client;
	struct device *device;
	int result;

	if (client->held.devices == CLIENT_DEVICES_MAX)
		return weir_fail(EDQUOT, "a client opens at most %d devices", CLIENT_DEVICES_MAX);
	if (client_charge(client, DEVICE_COST, "a device") < 0)
		return -rte_errno;
	device = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*device));
	if (device == NULL) {
		client_refund(client, DEVICE_COST);
		return weir_fail(ENOMEM, "out of memory");
	}
	*device = (struct device){
		.object = {.kind = KIND_DEVICE, .device = device},
		.client = client,
		.worker = worker_least_busy(),
		.polled = true,
	};
	client->held.devices++;
	device->worker->nb_devices++;
	result = device_start(device);
	if (result < 0) {
		device_close(device);
		return result;
	}
	call->reply.device = device->object.handle;
	call->reply.terms = server.terms;
	call->reply.terms.caps = device->dev->caps.flags;
	call->reply.terms.max_recv_depth = device->dev->caps.max_recv_depth;
	return 0;
}

static void
stop_polling(void *argument)
{
	struct device *device = argument;

	for (unsigned int i = 0; i < DEVICE_CQS_MAX; i++)
		if (device->cqs[i] != NULL)
			TAILQ_REMOVE(&device->worker->cqs, device->cqs[i], link);
}

void
device_close(struct device *device)
{
	struct client *client = device->client;
	void *object;

	device_run(device, stop_polling, device);
	device->polled = false;
	HANDLES_FOREACH(object, &device->objects, KIND_LISTENER)
		listener_destroy(object);
	HANDLES_FOREACH(object, &device->objects, KIND_QP)
		qp_destroy(object);
	HANDLES_FOREACH(object, &device->objects, KIND_EXPORT)
		memory_free(object);
	HANDLES_FOREACH(object, &device->objects, KIND_CQ)
		cq_destroy(object);
	if (device->dev != NULL)
		server.driver->close(device->dev);
	handles_close(&device->objects);
	handles_remove(&client->objects, &device->object);
	traffic_add(&client->past, &device->traffic);
	client_refund(client, DEVICE_COST);
	client->held.devices--;
	device->worker->nb_devices--;
	free(device);
}
