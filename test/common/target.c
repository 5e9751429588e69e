/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/target.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <rte_memory.h>

#include <weir.h>

#include "base/text.h"
#include "common/modelled.h"
#include "connectx/connectx.h"
#include "sim/sim.h"

#define SELECTION "WEIR_TEST_TARGETS"
#define ADAPTER "WEIR_TEST_ADAPTER"
#define BRIEF "WEIR_TEST_BRIEF"
#define THOROUGH "WEIR_TEST_THOROUGH"
#define FIRST_PORT 20000
#define NOBODY 65534

#define ON_SIM .uri = "sim://test-%u"

/* A driver joins the suites with a line here. */
static const struct target targets[] = {
	{"sim", "sim", ON_SIM},
	{"sim-no-imm", "sim,imm=off,seed=2", ON_SIM},
	{"sim-no-inline", "sim,max_inline=0,seed=3", ON_SIM},
	{"sim-no-gather", "sim,max_sges=1,seed=4", ON_SIM},
	{"sim-bare", "sim,imm=off,max_inline=0,max_sges=1,paging=off,seed=5", ON_SIM},
	{"sim-iwarp", "sim,imm=off,max_inline=64,max_sges=6,paging=off,acked=off,delay=20us,seed=6",
	 ON_SIM},
	{"shm", "shm", .uri = "shm://test-%u"},
	{"tcp", "tcp", .uri = "tcp://127.%2$u.%3$u.%4$u:%1$u"},
};

#define RXE "verbs,device=rxe0"
#define SIW "verbs,device=siw0"

/* Two of the four have less staging than many a message needs, and short segments. */
#define SHARED "staging_scope=shared,eager_completion=off"
#define PRIVATE "staging_scope=private,eager_completion=off,staging=256K,segment_size=8K"
#define SHARED_EAGER                                                                               \
	"staging_scope=shared,eager_completion=on,staging=256K,segment_size=32K,signal_rate=3"
#define PRIVATE_EAGER "staging_scope=private,eager_completion=on"

/* A guest has one CPU, and is slow to lock memory. */
#define IN_GUEST "allow_user=" RTE_STR(NOBODY) ",idle=sleep,staging=2M,"

#define PROXY_SHM(options) "proxy", "proxy://test-%u", NULL, .daemon = {.dev = "shm", options}
#define PROXY_RXE(options)                                                                         \
	"proxy", "proxy://%s:%u", "RXE_ADDR", .daemon = {.dev = RXE, IN_GUEST options}
#define PROXY_SIW(options)                                                                         \
	"proxy", "proxy://%s:%u", "SIW_ADDR", .daemon = {.dev = SIW, IN_GUEST options}

/* On the ConnectX adapter that has the address in that variable, or else on the model of one. */
#define ON_ADAPTER(scheme) scheme "://%s:%u", .host_variable = ADAPTER

/* These run only when they are named: most need an adapter, a guest, or a second CPU. */
static const struct target named_targets[] = {
	{"mlx5", "mlx5", ON_ADAPTER("mlx5")},
	{"mlx5-wide", "mlx5,wide_cqe=on", ON_ADAPTER("mlx5")},
	{"mlx5-bare", "mlx5,blueflame=off,scatter_to_cqe=off,max_inline=0", ON_ADAPTER("mlx5")},
	{"mlx5-verbs", "mlx5", ON_ADAPTER("mlx5"), .other_spec = "verbs"},
	{"verbs-mlx5", "verbs", ON_ADAPTER("verbs"), .other_spec = "mlx5"},
	{"verbs", "verbs", ON_ADAPTER("verbs")},
	{"rxe", RXE, "verbs://%s:%u", .host_variable = "RXE_ADDR"},
	{"rxe-bare", RXE ",imm=off,max_inline=0", "verbs://%s:%u", .host_variable = "RXE_ADDR"},
	{"siw", SIW, "verbs://%s:%u", .host_variable = "SIW_ADDR"},
	{"shm-mappable", "shm", .uri = "shm://test-%u", .poller_options = "send_mappable=on"},
	{"proxy-shm-shared", PROXY_SHM(SHARED)},
	{"proxy-shm-private", PROXY_SHM(PRIVATE)},
	{"proxy-shm-shared-eager", PROXY_SHM(SHARED_EAGER)},
	{"proxy-shm-private-eager", PROXY_SHM(PRIVATE_EAGER)},
	{"proxy-rxe-shared", PROXY_RXE(SHARED)},
	{"proxy-rxe-private", PROXY_RXE(PRIVATE)},
	{"proxy-rxe-shared-eager", PROXY_RXE(SHARED_EAGER)},
	{"proxy-rxe-private-eager", PROXY_RXE(PRIVATE_EAGER)},
	{"proxy-siw-shared", PROXY_SIW(SHARED)},
	{"proxy-siw-private", PROXY_SIW(PRIVATE)},
	{"proxy-siw-shared-eager", PROXY_SIW(SHARED_EAGER)},
	{"proxy-siw-private-eager", PROXY_SIW(PRIVATE_EAGER)},
};

const struct target *target;
uint64_t test_arrivals;
static bool on_rdma; /* Of the kernel's. */
static char adapter_specs[2][128];
static struct daemon *proxyd;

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
	for (size_t i = 0; i < RTE_DIM(named_targets); i++)
		if (weir_text_is(names, strcspn(names, ","), named_targets[i].name))
			return &named_targets[i];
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
	char known[640] = "";

	while (first_named(names) != NULL)
		names = after_first_name(names);
	if (*names == '\0')
		return true;
	for (size_t i = 0; i < RTE_DIM(targets); i++)
		weir_text_list_add(known, sizeof(known), targets[i].name);
	for (size_t i = 0; i < RTE_DIM(named_targets); i++)
		weir_text_list_add(known, sizeof(known), named_targets[i].name);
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
	dev = weir_dev_open(target_spec(0), SOCKET_ID_ANY);
	cr_assert_not_null(dev, "%s", weir_last_error());
	dev->driver->close(dev);
}

const char *
target_host(void)
{
	const char *variable = target->host_variable;
	const char *host = target_is_modelled() ? CONNECTX_HOST : getenv(variable);

	cr_assert_not_null(host, "$%s is not set; use test/vm/run", variable);
	return host;
}

/* The real user stays root, or the kernel could not kill the daemon when this process dies. */
static void
give_up_rdma(void)
{
	const char *run_dir = getenv("WEIR_RUN_DIR");
	glob_t nodes;

	CHECK(run_dir != NULL && chmod(run_dir, 0755) == 0);
	CHECK(setegid(NOBODY) == 0 && seteuid(NOBODY) == 0);
	CHECK_EQ(glob("/dev/infiniband/*", 0, NULL, &nodes), 0);
	for (size_t i = 0; i < nodes.gl_pathc; i++)
		if (open(nodes.gl_pathv[i], O_RDWR) >= 0 || errno != EACCES)
			FAIL("%s is not closed to the client; use test/vm/suites",
			     nodes.gl_pathv[i]);
	globfree(&nodes);
	CHECK(weir_dev_open(target->daemon.dev, SOCKET_ID_ANY) == NULL);
}

static bool
is_on_adapter(const struct target *which)
{
	return which->host_variable != NULL && strcmp(which->host_variable, ADAPTER) == 0;
}

static bool
is_modelled(const struct target *which)
{
	return is_on_adapter(which) && getenv(ADAPTER) == NULL;
}

bool
target_selection_is_modelled(void)
{
	return is_modelled(target_selected(0));
}

/* A host may have several adapters. */
static void
name_adapter(void)
{
	char device[WEIR_DEV_NAME_SIZE];
	char address[WEIR_ADDRESS_MAX];

	snprintf(address, sizeof(address), "%s:%u", target_host(), FIRST_PORT);
	CHECK(weir_driver_for_spec(target->spec)->route(address, true, device) == 0);
	for (size_t i = 0; i < RTE_DIM(adapter_specs); i++)
		snprintf(adapter_specs[i], sizeof(adapter_specs[i]), "%s,device=%s",
			 i == 0 ? target->spec : target->other_spec ?: target->spec, device);
}

const char *
target_spec(unsigned int index)
{
	return is_on_adapter(target) ? adapter_specs[index % RTE_DIM(adapter_specs)] : target->spec;
}

struct uri
target_uri_via(const char *spec, const struct uri *uri)
{
	struct uri same = *uri;

	if (target->other_spec != NULL)
		snprintf(same.text, sizeof(same.text), "%s://%s", weir_driver_for_spec(spec)->name,
			 weir_uri_address(uri->text));
	return same;
}

void
target_enter(const struct target *next)
{
	target = next;
	on_rdma = target->host_variable != NULL && !target_is_modelled();
	if (target_is_modelled())
		modelled_start();
	if (is_on_adapter(target))
		name_adapter();
	weir_clock_override = target_is_sim() ? weir_sim_clock : NULL;
	if (target_is_proxy())
		proxyd = daemon_start(target->daemon);
	if (on_rdma && proxyd != NULL)
		give_up_rdma();
	else if (target_is_rdma())
		warm_up_rdma();
}

void
target_leave(void)
{
	if (proxyd == NULL)
		return;
	CHECK(seteuid(getuid()) == 0 && setegid(getgid()) == 0);
	daemon_stop(proxyd);
	proxyd = NULL;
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

bool
target_is_proxy(void)
{
	return target->daemon.dev != NULL;
}

bool
target_is_modelled(void)
{
	return is_modelled(target);
}

bool
target_is_rdma(void)
{
	return target->host_variable != NULL;
}

bool
target_runs_on(const char *part)
{
	return strstr(target->daemon.dev ?: target->spec, part) != NULL;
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
	if (!target_is_rdma())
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

unsigned int
target_connections(unsigned int many)
{
	return getenv(BRIEF) != NULL || (on_rdma && target_is_proxy()) ? many / 5 : many;
}

bool
target_is_thorough(void)
{
	return getenv(THOROUGH) != NULL;
}

unsigned int
target_repeats(unsigned int usual, unsigned int thorough)
{
	if (!target_is_thorough())
		return usual;
	if (target_is_rdma() || target_is_proxy())
		return RTE_MAX(usual, target_connections(thorough / 20));
	return thorough;
}

pid_t
target_daemon_pid(void)
{
	return daemon_pid(proxyd);
}

uint64_t
target_settling_time(void)
{
	return target_is_sim() ? 2 * MS : 10 * MS;
}
