/* SPDX-License-Identifier: BSD-3-Clause */

#include "watcher.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_debug.h>
#include <rte_eal.h>

#define REPLY_MAX 16384
#define LIST_MAX 64
#define DEVS 2

static const char *const watched[] = {"tx_messages", "rx_messages", "tx_stall_credit_ns",
				      "tx_stall_sendq_ns", "rx_stall_reader_ns"};

static pthread_t thread;
static bool stopping;
static int telemetry;
static unsigned int open_channels_seen;
static bool went_back;

static const char *
receive(void)
{
	static char reply[REPLY_MAX + 1];
	ssize_t length = recv(telemetry, reply, REPLY_MAX, 0);

	RTE_VERIFY(length > 0);
	reply[length] = '\0';
	return reply;
}

static const char *
ask(const char *object, const char *command, uint64_t number)
{
	RTE_VERIFY(dprintf(telemetry, "/weir/%s/%s,%ju", object, command, (uintmax_t)number) > 0);
	return receive();
}

static unsigned int
list(const char *object, uint64_t numbers[LIST_MAX])
{
	char *at = strchr(ask(object, "list", 0), '[');
	unsigned int count = 0;

	while (*at != ']' && at[1] != ']' && count < LIST_MAX)
		numbers[count++] = strtoull(at + 1, &at, 10);
	return count;
}

/* A device's sums must not dip as its channels come and go. */
static void
watch_devs(void)
{
	static uint64_t latest[DEVS][RTE_DIM(watched)];
	uint64_t devs[LIST_MAX];

	RTE_VERIFY(list("dev", devs) == DEVS);
	for (unsigned int i = 0; i < DEVS; i++) {
		const char *reply;

		ask("dev", "info", devs[i]);
		reply = ask("dev", "xstats", devs[i]);
		for (size_t key = 0; key < RTE_DIM(watched); key++) {
			uint64_t value =
				strtoull(strchr(strstr(reply, watched[key]), ':') + 1, NULL, 10);

			went_back |= value < latest[i][key];
			latest[i][key] = value;
		}
	}
}

static void *
watch(void *unused __rte_unused)
{
	uint64_t numbers[LIST_MAX];

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
		for (unsigned int i = list("chan", numbers); i-- > 0;) {
			open_channels_seen +=
				strstr(ask("chan", "info", numbers[i]), "\"open\"") != NULL;
			ask("chan", "stats", numbers[i]);
		}
		for (unsigned int i = list("lcore", numbers); i-- > 0;)
			ask("lcore", "stats", numbers[i]);
		watch_devs();
	}
	return NULL;
}

void
watcher_start(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/dpdk_telemetry.v2",
		 rte_eal_get_runtime_dir());
	telemetry = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	RTE_VERIFY(connect(telemetry, (struct sockaddr *)&address, sizeof(address)) == 0);
	receive();
	RTE_VERIFY(pthread_create(&thread, NULL, watch, NULL) == 0);
}

bool
watcher_stop(void)
{
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	close(telemetry);
	return open_channels_seen > 0 && !went_back;
}
