/* SPDX-License-Identifier: BSD-3-Clause */

/* A client's socket, and its coming and going. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <rte_bitops.h>

#include "common/output.h"
#include "proxyd/proxyd.h"

/* The socket */

/* Says why, unless "error" is 0. */
static void
socket_hang_up(int socket, int error, const char *farewell)
{
	struct proxy_packet packet = {.type = PROXY_FAREWELL, .error = -error};

	snprintf(packet.text, sizeof(packet.text), "%s", farewell);
	proxy_packet_stamp(&packet);
	if (error != 0)
		local_socket_send(socket, &packet, sizeof(packet), -1);
	shutdown(socket, SHUT_RDWR);
	descriptor_discard(socket);
}

/* No call is read while packets wait, so no more can pile up than the client's objects cause. */
static void
client_watch(struct client *client, uint32_t interest)
{
	hub_watch_set(&server.hub, &client->watch, EPOLL_CTL_MOD, interest);
}

/* Returns whether the outbox is now empty. */
static bool
outbox_flush(struct client *client)
{
	const struct outgoing *first;

	while (!client->leaving && (first = STAILQ_FIRST(&client->outbox)) != NULL) {
		ssize_t sent = local_socket_send(client->watch.fd, first->packet, first->size,
						 first->passed_fd);

		if (sent == -EAGAIN)
			return false;
		if (sent < 0)
			client_dismiss(client, 0, "");
		outbox_pop(&client->outbox);
	}
	return true;
}

void
client_send(struct client *client, struct proxy_packet *packet, int fd)
{
	bool was_empty = STAILQ_EMPTY(&client->outbox);

	proxy_packet_stamp(packet);
	if (!outbox_push(&client->outbox, packet, sizeof(*packet), fd))
		client_dismiss(client, ENOMEM, "is out of memory");
	else if (was_empty && !outbox_flush(client))
		client_watch(client, EPOLLOUT);
}

static void
client_read(struct client *client)
{
	struct proxy_packet packet;
	unsigned int nb_fds;
	int fd;
	ssize_t size = packet_receive(client->watch.fd, &packet, &fd, &nb_fds);

	if (size == -EAGAIN || size == -EINTR)
		return;
	if (size <= 0)
		client_dismiss(client, 0, "");
	else if (size != sizeof(packet) || packet.magic != PROXY_MAGIC || nb_fds > 1 ||
		 memchr(packet.text, '\0', sizeof(packet.text)) == NULL)
		client_drop(client, "a malformed packet");
	else if (client->awaits_reply)
		client_drop(client, "a call before the reply to its last");
	else
		call_serve(client, &packet, fd);
	if (fd >= 0)
		descriptor_discard(fd);
}

static void
client_on_ready(struct hub_watch *watch)
{
	struct client *client = container_of(watch, struct client, watch);

	if (STAILQ_EMPTY(&client->outbox))
		client_read(client);
	else if (outbox_flush(client) && !client->leaving)
		client_watch(client, EPOLLIN);
}

/* Coming and going */

static int
admission_check(int fd, const struct local_binding *binding, struct ucred *who)
{
	const struct client *client;
	unsigned int of_user = 0;

	if (!local_socket_admits(fd, binding, who))
		return weir_fail(EACCES, "does not admit user %u; see allow_user and allow_group",
				 who->uid);
	TAILQ_FOREACH(client, &server.clients, link)
		of_user += client->who.uid == who->uid;
	if (server.nb_clients >= server.conf.max_clients)
		return weir_fail(EUSERS, "has all the clients of max_clients=%" PRIu64,
				 server.conf.max_clients);
	if (of_user >= server.conf.user_clients)
		return weir_fail(EUSERS, "has all this user's clients of user_clients=%" PRIu64,
				 server.conf.user_clients);
	return 0;
}

static int
client_create(int fd, const struct ucred *who)
{
	struct client *client = calloc(1, sizeof(*client));

	if (client != NULL)
		client->watch = (struct hub_watch){fd, client_on_ready};
	if (client == NULL || handles_open(&client->objects) < 0 ||
	    hub_watch_set(&server.hub, &client->watch, EPOLL_CTL_ADD, EPOLLIN) < 0) {
		if (client != NULL)
			handles_close(&client->objects);
		free(client);
		return weir_fail(ENOMEM, "is out of memory");
	}
	client->who = *who;
	client->number = ++server.admitted;
	STAILQ_INIT(&client->outbox);
	TAILQ_INSERT_TAIL(&server.clients, client, link);
	server.nb_clients++;
	return 0;
}

void
client_admit(int fd, const struct local_binding *binding)
{
	struct ucred who;

	if (admission_check(fd, binding, &who) == 0 && client_create(fd, &who) == 0)
		return;
	/* Anyone who reaches the socket can be refused as often as they like. */
	if (rte_is_power_of_2(++server.refused))
		app_log("refused pid %d: it %s (refusal %" PRIu64 ")", who.pid, weir_last_error(),
			server.refused);
	socket_hang_up(fd, rte_errno, weir_last_error());
}

void
client_dismiss(struct client *client, int error, const char *farewell)
{
	if (client->leaving)
		return;
	client->leaving = server.has_leavers = true;
	client->farewell_error = error;
	snprintf(client->farewell, sizeof(client->farewell), "%s", farewell);
	hub_watch_remove(&server.hub, &client->watch);
}

void
client_drop(struct client *client, const char *offence)
{
	char farewell[WEIR_DETAIL_MAX];

	if (client->leaving)
		return;
	server.dropped++;
	app_log("dropped client %" PRIu64 " (pid %d, uid %u), which sent %s", client->number,
		client->who.pid, client->who.uid, offence);
	snprintf(farewell, sizeof(farewell), "dropped this client, which sent %s", offence);
	client_dismiss(client, EPROTO, farewell);
}

static void
client_free(struct client *client)
{
	void *object;

	HANDLES_FOREACH(object, &client->objects, KIND_REQUEST)
		request_drop(client, object);
	HANDLES_FOREACH(object, &client->objects, KIND_DEVICE)
		device_close(object);
	RTE_ASSERT(client->held.memory_bytes == 0 && client->held.qps == 0);
	socket_hang_up(client->watch.fd, client->farewell_error, client->farewell);
	outbox_clear(&client->outbox);
	handles_close(&client->objects);
	TAILQ_REMOVE(&server.clients, client, link);
	server.nb_clients--;
	free(client);
}

void
clients_sweep(void)
{
	struct client *next;

	if (!server.has_leavers)
		return;
	server.has_leavers = false;
	for (struct client *client = TAILQ_FIRST(&server.clients); client != NULL; client = next) {
		next = TAILQ_NEXT(client, link);
		if (client->leaving)
			client_free(client);
	}
}
