/* SPDX-License-Identifier: BSD-3-Clause */

/* What a client makes of a daemon that answers nonsense. */

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/socket.h"
#include "mock.h"

struct impostor {
	int listener;
	struct proxy_packet answer;
};

static void
await_input(int fd)
{
	poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE / MS);
}

static void *
answer_one_call(void *argument)
{
	const struct impostor *impostor = argument;
	int fd;

	await_input(impostor->listener);
	fd = accept(impostor->listener, NULL, NULL);
	await_input(fd);
	local_socket_send(fd, &impostor->answer, sizeof(impostor->answer), -1);
	close(fd);
	return NULL;
}

/* Returns why the device does not open. */
static int
open_error(uint8_t type, int32_t error)
{
	struct impostor impostor = {.answer = {PROXY_MAGIC, .type = type, .error = error}};
	struct local_binding binding;
	pthread_t thread;
	int result;

	impostor.listener = local_socket_listen("impostor", PROXY_SOCKET_KIND,
						(struct local_guests){0}, &binding);
	CHECK(impostor.listener >= 0 &&
	      pthread_create(&thread, NULL, answer_one_call, &impostor) == 0);
	CHECK(weir_dev_open("proxy,daemon=impostor", SOCKET_ID_ANY) == NULL);
	result = rte_errno;
	pthread_join(thread, NULL);
	local_socket_unlink(&binding);
	close(impostor.listener);
	return result;
}

TEST_CASE(bad_replies, an_error_that_is_no_errno_is_malformed, "shm", world_run_whole)
{
	static const uint8_t types[] = {PROXY_REPLY, PROXY_FAREWELL};

	for (size_t i = 0; i < RTE_DIM(types); i++) {
		CHECK_EQ(open_error(types[i], -EDQUOT), EDQUOT);
		CHECK_EQ(open_error(types[i], INT32_MIN), EPROTO);
		CHECK_EQ(open_error(types[i], -100000), EPROTO);
		CHECK_EQ(open_error(types[i], 1), EPROTO);
	}
}
