/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/target.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <rte_memory.h>

#include <weir.h>

#include "base/text.h"
#include "sim/sim.h"

#define SELECTION "WEIR_TEST_TARGETS"
#define FIRST_PORT 20000

/* A driver joins both suites with a line here. */
static const struct target targets[] = {
	{"sim", "sim", "sim://test-%u"},
	{"sim-no-imm", "sim,imm=off,seed=2", "sim://test-%u"},
	{"sim-no-inline", "sim,max_inline=0,seed=3", "sim://test-%u"},
	{"sim-no-gather", "sim,max_sges=1,seed=4", "sim://test-%u"},
	{"sim-bare", "sim,imm=off,max_inline=0,max_sges=1,paging=off,seed=5", "sim://test-%u"},
	{"sim-iwarp", "sim,imm=off,max_inline=64,max_sges=6,paging=off,acked=off,delay=20us,seed=6",
	 "sim://test-%u"},
	{"shm", "shm", "shm://test-%u"},
	{"tcp", "tcp", "tcp://127.%2$u.%3$u.%4$u:%1$u"},
};

/* These run only when they are named. The address is in the variable, as test/vm/run sets it. */
static const struct rdma_target {
	struct target target;
	const char *host_variable;
} rdma_targets[] = {
	{{"rxe", "verbs,device=rxe0", "verbs://%s:%u"}, "RXE_ADDR"},
	{{"rxe-bare", "verbs,device=rxe0,imm=off,max_inline=0", "verbs://%s:%u"}, "RXE_ADDR"},
	{{"siw", "verbs,device=siw0", "verbs://%s:%u"}, "SIW_ADDR"},
};

const struct target *target;
uint64_t test_arrivals;
static bool on_rdma;

static const char *
selection(void)
{
	const char *names = getenv(SELECTION);

	return names == NULL ? "" : names;
}

static const char *
after_first_name(const char *names)
{
	names += strcspn(names, ",");
	return *names == ',' ? names + 1 : names;
}

static const struct target *
first_named(const char *names)
{
	for (size_t i = 0; i < RTE_DIM(targets); i++)
		if (weir_text_is(names, strcspn(names, ","), targets[i].name))
			return &targets[i];
	for (size_t i = 0; i < RTE_DIM(rdma_targets); i++)
		if (weir_text_is(names, strcspn(names, ","), rdma_targets[i].target.name))
			return &rdma_targets[i].target;
	return NULL;
}

const struct target *
target_selected(unsigned int index)
{
	const char *names = selection();

	if (*names == '\0')
		return index < RTE_DIM(targets) ? &targets[index] : NULL;
	while (index-- != 0)
		names = after_first_name(names);
	return first_named(names);
}

bool
target_selection_is_valid(void)
{
	const char *names = selection();
	char known[256] = "";

	while (first_named(names) != NULL)
		names = after_first_name(names);
	if (*names == '\0')
		return true;
	for (size_t i = 0; i < RTE_DIM(targets); i++)
		weir_text_list_add(known, sizeof(known), targets[i].name);
	for (size_t i = 0; i < RTE_DIM(rdma_targets); i++)
		weir_text_list_add(known, sizeof(known), rdma_targets[i].target.name);
	fprintf(stderr, SELECTION ": '%.*s' is none of %s\n", (int)strcspn(names, ","), names,
		known);
	return false;
}

/* librdmacm keeps the descriptors that it opens at its first use. They are no leak of ours. */
static void
warm_up_rdma(void)
{
	static bool warm;
	struct weir_dev *dev;

	if (warm)
		return;
	warm = true;
	dev = weir_dev_open(target->spec, SOCKET_ID_ANY);
	cr_assert_not_null(dev, "%s", weir_last_error());
	dev->driver->close(dev);
}

const char *
target_host(void)
{
	const char *variable = container_of(target, struct rdma_target, target)->host_variable;
	const char *host = getenv(variable);

	cr_assert_not_null(host, "$%s is not set; use test/vm/run", variable);
	return host;
}

void
target_enter(const struct target *next)
{
	target = next;
	on_rdma = strcmp(target_driver(target), "verbs") == 0;
	weir_clock_override = target_is_sim() ? weir_sim_clock : NULL;
	if (on_rdma)
		warm_up_rdma();
}

const char *
target_driver(const struct target *of)
{
	const struct weir_driver *driver = weir_driver_for_spec(of->spec);

	return driver == NULL ? of->name : driver->name;
}

bool
target_is_sim(void)
{
	return strcmp(target_driver(target), "sim") == 0;
}

/* siw listens on TCP, where an earlier test process may have left a socket lingering. */
static bool
port_is_taken(unsigned int port)
{
	struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool taken = bind(fd, (struct sockaddr *)&any, sizeof(any)) < 0 && errno == EADDRINUSE;

	close(fd);
	return taken;
}

struct uri
target_fresh_uri(void)
{
	static unsigned int serial = FIRST_PORT;
	unsigned int pid = getpid();
	struct uri uri;

	while (on_rdma && port_is_taken(serial))
		serial++;
	/* All of 127/8 is loopback, so test programs that run at once can have an address each. */
	if (!on_rdma)
		snprintf(uri.text, sizeof(uri.text), target->uri, serial++, (pid >> 16) + 1,
			 (pid >> 8) & 255, pid & 255);
	else
		snprintf(uri.text, sizeof(uri.text), target->uri, target_host(), serial++);
	return uri;
}

uint64_t
target_now(void)
{
	struct timespec now;

	if (weir_clock_override != NULL)
		return weir_clock_override();
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

struct patience
patience_start(void)
{
	return (struct patience){target_now() + PATIENCE, test_arrivals};
}

bool
patience_holds(struct patience *patience)
{
	if (test_arrivals != patience->arrivals && !target_is_sim())
		*patience = patience_start();
	return target_now() <= patience->until;
}

void
target_give_way(void)
{
	if (on_rdma)
		sched_yield();
}

uint64_t
target_settling_time(void)
{
	return target_is_sim() ? 2 * MS : 10 * MS;
}
