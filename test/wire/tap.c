/* SPDX-License-Identifier: BSD-3-Clause */

#include "tap.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/inet.h"
#include "common/socket.h"

#define LOG_SIZE (256 * KIB)
#define FILES_MAX 16
#define PACKET_MAX 4096

/* Where both shm and proxy have them. */
#define AT_VERSION_MAX 5
#define AT_TYPE 6

/* The thread adds, and the test takes. */
struct log {
	uint8_t bytes[LOG_SIZE];
	size_t added;
	size_t taken;
	int files[FILES_MAX];
	struct weir_mapping mappings[FILES_MAX];
	unsigned int files_added;
	unsigned int files_taken;
};

union address {
	struct sockaddr any;
	struct sockaddr_un local;
	union inet_address inet;
};

static struct tap {
	pthread_t thread;
	int listener;
	int stop;
	int type;
	union address own;
	union address real;
	socklen_t length;
	tap_forward *forward;
	struct log logs[2];
} * tap;

void
tap_forward_plainly(enum way way __rte_unused, int socket, uint8_t *packet, size_t size,
		    int passed_fd)
{
	local_socket_send(socket, packet, size, passed_fd);
}

void
tap_forward_as_later(int socket, uint8_t *packet, size_t size, int passed_fd, bool after_unknown)
{
	uint8_t type = packet[AT_TYPE];

	packet[AT_VERSION_MAX] = 9;
	memset(packet + size, 0xee, size);
	packet[AT_TYPE] = 200;
	if (after_unknown)
		local_socket_send(socket, packet, size, passed_fd);
	packet[AT_TYPE] = type;
	local_socket_send(socket, packet, 2 * size, passed_fd);
}

/* Returns whether more may come that way. */
static bool
relay(enum way way, int from, int to)
{
	struct log *log = &tap->logs[way];
	uint8_t packet[2 * PACKET_MAX];
	int fd;
	ssize_t size = local_socket_receive(from, packet, PACKET_MAX, &fd);

	if (size <= 0) {
		shutdown(to, SHUT_WR);
		return false;
	}
	RTE_VERIFY(log->added + size <= LOG_SIZE && log->files_added < FILES_MAX);
	memcpy(log->bytes + log->added, packet, size);
	if (fd >= 0) {
		log->files[log->files_added] = fd;
		__atomic_store_n(&log->files_added, log->files_added + 1, __ATOMIC_RELEASE);
	}
	__atomic_store_n(&log->added, log->added + size, __ATOMIC_RELEASE);
	tap->forward(way, to, packet, size, fd);
	return true;
}

static void *
tap_main(void *argument __rte_unused)
{
	struct pollfd ready[] = {
		{tap->listener, POLLIN, 0}, {-1, POLLIN, 0}, {tap->stop, POLLIN, 0}};
	int sockets[2];

	while (poll(ready, RTE_DIM(ready), -1) < 0)
		;
	if (ready[2].revents != 0)
		return NULL;
	sockets[FORTH] = accept(tap->listener, NULL, NULL);
	sockets[BACK] = socket(tap->real.any.sa_family, tap->type, 0);
	RTE_VERIFY(sockets[FORTH] >= 0 && connect(sockets[BACK], &tap->real.any, tap->length) == 0);
	ready[FORTH].fd = sockets[FORTH];
	ready[BACK].fd = sockets[BACK];
	while (ready[2].revents == 0) {
		if (poll(ready, RTE_DIM(ready), -1) < 0)
			continue;
		for (enum way way = FORTH; way <= BACK; way++)
			if (ready[way].revents != 0 && !relay(way, sockets[way], sockets[!way]))
				ready[way].fd = -1;
	}
	close(sockets[FORTH]);
	close(sockets[BACK]);
	return NULL;
}

static void
tap_open(int type, union address own, union address real, socklen_t length, tap_forward *forward)
{
	CHECK(tap == NULL);
	tap = calloc(1, sizeof(*tap));
	CHECK(tap != NULL);
	tap->type = type;
	tap->own = own;
	tap->real = real;
	tap->length = length;
	tap->forward = forward;
	tap->stop = eventfd(0, 0);
	tap->listener = socket(own.any.sa_family, type, 0);
	setsockopt(tap->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	CHECK(bind(tap->listener, &own.any, length) == 0 && listen(tap->listener, 1) == 0);
	CHECK(pthread_create(&tap->thread, NULL, tap_main, NULL) == 0);
}

static union address
local_address(const char *file)
{
	union address address = {.local.sun_family = AF_UNIX};

	snprintf(address.local.sun_path, sizeof(address.local.sun_path), "%s/%s",
		 getenv("WEIR_RUN_DIR"), file);
	return address;
}

void
tap_open_local(const char *own_file, const char *real_file, tap_forward *forward)
{
	CHECK(access(local_address(real_file).local.sun_path, F_OK) == 0);
	tap_open(SOCK_SEQPACKET, local_address(own_file), local_address(real_file),
		 sizeof(struct sockaddr_un), forward);
}

static union address
inet_address(const struct uri *uri)
{
	union inet_address found[INET_CHOICES_MAX];

	CHECK_EQ(weir_inet_resolve(uri_address(uri), found), 1);
	return (union address){.inet = found[0]};
}

struct uri
tap_open_tcp(const struct uri *real)
{
	struct uri own = target_fresh_uri();

	tap_open(SOCK_STREAM, inet_address(&own), inet_address(real), sizeof(struct sockaddr_in),
		 tap_forward_plainly);
	return own;
}

void
tap_close(void)
{
	if (tap == NULL)
		return;
	eventfd_write(tap->stop, 1);
	pthread_join(tap->thread, NULL);
	close(tap->stop);
	close(tap->listener);
	if (tap->own.any.sa_family == AF_UNIX)
		unlink(tap->own.local.sun_path);
	for (struct log *log = tap->logs; log < tap->logs + RTE_DIM(tap->logs); log++) {
		for (unsigned int i = 0; i < log->files_added; i++) {
			weir_mapping_close(&log->mappings[i]);
			close(log->files[i]);
		}
	}
	free(tap);
	tap = NULL;
}

void
tap_run(void (*body)(void))
{
	body();
	ends_close();
	tap_close();
}

const uint8_t *
tap_take(enum way way, size_t size)
{
	struct log *log = &tap->logs[way];

	ENDS_WAIT(__atomic_load_n(&log->added, __ATOMIC_ACQUIRE) - log->taken >= size);
	log->taken += size;
	return log->bytes + log->taken - size;
}

const uint8_t *
tap_expect(enum way way, struct recording expected)
{
	const uint8_t *bytes = tap_take(way, expected.size);

	expect_bytes(bytes, expected.size, expected);
	return bytes;
}

struct weir_mapping
tap_take_file(enum way way)
{
	struct log *log = &tap->logs[way];
	unsigned int index = log->files_taken++;
	struct stat status;

	ENDS_WAIT(__atomic_load_n(&log->files_added, __ATOMIC_ACQUIRE) > index);
	CHECK(fstat(log->files[index], &status) == 0 &&
	      weir_mapping_open(&log->mappings[index], log->files[index], status.st_size, false));
	return log->mappings[index];
}
