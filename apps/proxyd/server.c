/* SPDX-License-Identifier: BSD-3-Clause */

/* The daemon's device and socket, and the control thread's loop. */

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "common/door.h"
#include "common/inet.h"
#include "common/output.h"
#include "common/signals.h"
#include "proxyd/proxyd.h"

/* How soon it sees a signal, and how often it looks at what has no descriptor. */
#define IDLE_WAIT_MS 100
#define BUSY_WAIT_MS 1

/* Staging holds at least this many segments, so that one is copied while another is sent. */
#define SEGMENTS_MIN 4

static void on_alarm(void);

struct server server = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.hub = HUB_INITIALIZER(server.hub, on_alarm),
	.clients = TAILQ_HEAD_INITIALIZER(server.clients),
};

static struct local_binding binding;
static struct hub_watch driver_watch;

static void
device_attend(struct device *device)
{
	const char *offence = __atomic_load_n(&device->offence, __ATOMIC_RELAXED);
	struct qp *qp;

	if (offence != NULL)
		client_drop(device->client, offence);
	else
		HANDLES_FOREACH(qp, &device->objects, KIND_QP)
			qp_check_eager_fault(qp);
}

static void
on_alarm(void)
{
	struct client *client;
	struct device *device;

	TAILQ_FOREACH(client, &server.clients, link)
		HANDLES_FOREACH(device, &client->objects, KIND_DEVICE)
			device_attend(device);
}

/* Those who are leaving make room first. */
static void
door_admit(struct hub_door *door __rte_unused, int fd,
	   const struct sockaddr_storage *peer __rte_unused)
{
	clients_sweep();
	client_admit(fd, &binding);
}

static struct hub_door door = {
	.hub = &server.hub, .name = binding.path.sun_path, .admit = door_admit, .watch.fd = -1};

static void
driver_on_ready(struct hub_watch *watch __rte_unused)
{
	driver_events_serve();
}

static struct proxy_terms
terms_of(const struct weir_conf *conf)
{
	return (struct proxy_terms){
		.flags = (conf->eager_completion ? PROXY_TERMS_EAGER : 0) |
			 (conf->staging_scope == WEIR_STAGING_PRIVATE ? PROXY_TERMS_PRIVATE_STAGING
								      : 0) |
			 (server.driver->check_address == weir_inet_check ? PROXY_TERMS_INET : 0),
		.inline_threshold = conf->inline_threshold,
		.segment_size = RTE_MIN(conf->segment_size, conf->staging / SEGMENTS_MIN),
		.staging = conf->staging,
	};
}

/* Every client gets the device that the daemon found at its start. */
static int
server_open_device(const char *spec)
{
	const char *name;

	server.dev = weir_dev_open(spec, (int)rte_socket_id());
	if (server.dev == NULL)
		return -rte_errno;
	server.driver = server.dev->driver;
	server.terms = terms_of(&server.conf);
	name = server.dev->name;
	if (asprintf(&server.spec, "%s%s%s", spec, name[0] != '\0' ? ",device=" : "", name) < 0)
		return weir_fail(ENOMEM, "out of memory");
	if (server.driver->event_fd == NULL)
		return 0;
	driver_watch = (struct hub_watch){server.driver->event_fd(), driver_on_ready};
	return hub_watch_set(&server.hub, &driver_watch, EPOLL_CTL_ADD, EPOLLIN);
}

static int
server_open_door(void)
{
	const struct weir_conf *conf = &server.conf;
	struct local_guests guests = {
		.user = conf->allow_user[0] != '\0' ? conf->allow_user : NULL,
		.group = conf->allow_group[0] != '\0' ? conf->allow_group : NULL,
	};
	int fd = local_socket_listen(server.name, PROXY_SOCKET_KIND, guests, &binding);

	return fd < 0 ? fd : hub_door_open(&door, fd);
}

int
server_open(const char *spec, const char *name)
{
	int result;

	server.name = name;
	result = hub_open(&server.hub) ?: server_open_device(spec) ?: server_open_door();
	if (result == 0)
		app_log("serving %s at %s", server.spec, binding.path.sun_path);
	return result;
}

/* Returns how long it may wait for a descriptor. */
static int
server_turn(void)
{
	struct weir_dev_event none;
	bool draining;

	hub_next_event(&server.hub, &none);
	if (server.driver->event_fd == NULL)
		driver_events_serve();
	draining = qps_finish_draining();
	clients_sweep();
	return draining || server.driver->event_fd == NULL ? BUSY_WAIT_MS : IDLE_WAIT_MS;
}

void
server_run(void)
{
	struct pollfd ready = {.fd = server.hub.epoll_fd, .events = POLLIN};
	struct client *client;

	pthread_mutex_lock(&server.lock);
	while (!app_stop_requested() && !server.failed) {
		int wait_ms = server_turn();

		pthread_mutex_unlock(&server.lock);
		poll(&ready, 1, wait_ms);
		pthread_mutex_lock(&server.lock);
	}
	TAILQ_FOREACH(client, &server.clients, link)
		client_dismiss(client, ENODEV,
			       server.failed ? "has lost its device" : "was stopped");
	clients_sweep();
	pthread_mutex_unlock(&server.lock);
}

void
server_close(void)
{
	if (door.watch.fd >= 0)
		local_socket_unlink(&binding);
	hub_door_close(&door);
	if (server.hub.users > 0)
		hub_close(&server.hub);
	pthread_mutex_lock(&server.lock);
	if (server.dev != NULL)
		server.driver->close(server.dev);
	free(server.spec);
	server.spec = NULL;
	pthread_mutex_unlock(&server.lock);
}
