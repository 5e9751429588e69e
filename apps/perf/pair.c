/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both ends from one command. The client starts EAL and then sends its CPU set to
 * the server, which starts EAL, listens, and answers with a byte. In that order the
 * two never count on the same free hugepages, and the address exists only for the
 * moment that connecting takes.
 */

#include "perf/pair.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "common/output.h"
#include "common/runtime.h"
#include "perf/client.h"
#include "perf/server.h"

#define START_TIMEOUT_MS 60000
#define EXIT_TIMEOUT_MS 10000
#define ABANDON_TIMEOUT_MS 1000

struct pair {
	const struct perf_test *test;
	char uri[64];
	int fd;	      /* To the other process. */
	pid_t server; /* 0 once reaped. */
	rte_cpuset_t client_cpus;
};

static bool
overlaps(const rte_cpuset_t *one, const rte_cpuset_t *other)
{
	rte_cpuset_t both;

	CPU_AND(&both, one, other);
	return CPU_COUNT(&both) > 0;
}

/* The same EAL options give both processes the same main lcore. */
static void
avoid_cpus(const rte_cpuset_t *taken)
{
	rte_cpuset_t cpus;
	unsigned int lcore;

	rte_thread_get_affinity(&cpus);
	if (!overlaps(&cpus, taken))
		return;
	RTE_LCORE_FOREACH_WORKER(lcore) {
		cpus = rte_lcore_cpuset(lcore);
		if (!overlaps(&cpus, taken) && rte_thread_set_affinity(&cpus) == 0)
			return;
	}
	app_log("client and server share one CPU, so the results will be poor");
}

static int
server_main(struct weir_poller *poller, void *context)
{
	const struct pair *pair = context;
	struct server_settings settings = {.uri = pair->uri,
					   .stream = pair->test->stream,
					   .once = true,
					   .parent_fd = pair->fd};

	avoid_cpus(&pair->client_cpus);
	return server_run(poller, &settings);
}

static int
run_child(struct pair *pair, const struct app_args *args, pid_t parent)
{
	/* A signal to the group is for the client, which needs the server to finish its test. */
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
		return EXIT_FAILURE;
	if (recv(pair->fd, &pair->client_cpus, sizeof(pair->client_cpus), MSG_WAITALL) !=
	    sizeof(pair->client_cpus))
		return EXIT_FAILURE;
	return app_run(args, server_main, pair);
}

/* As read() of one byte from the server, but -1 after @timeout_ms. Its exit gives 0. */
static ssize_t
hear_server(const struct pair *pair, int timeout_ms)
{
	struct pollfd waiter = {.fd = pair->fd, .events = POLLIN};
	char byte;

	if (TEMP_FAILURE_RETRY(poll(&waiter, 1, timeout_ms)) != 1)
		return -1;
	return read(pair->fd, &byte, 1);
}

/* Gives the server @timeout_ms to exit, and then kills it. True if it exited with success. */
static bool
reap_server(struct pair *pair, int timeout_ms)
{
	bool gone = hear_server(pair, timeout_ms) == 0;
	int status = 0;

	if (!gone)
		kill(pair->server, SIGKILL);
	waitpid(pair->server, &status, 0);
	pair->server = 0;
	if (gone && WIFSIGNALED(status))
		app_log("the server process died: %s", strsignal(WTERMSIG(status)));
	return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
}

/* A server that is killed while it listens leaves its socket. Listening there clears it. */
static void
clear_address(struct weir_poller *poller, const char *uri)
{
	weir_listener_close(weir_chan_listen(poller, uri, NULL, NULL));
}

static bool
start_server(struct pair *pair)
{
	rte_thread_get_affinity(&pair->client_cpus);
	if (write(pair->fd, &pair->client_cpus, sizeof(pair->client_cpus)) > 0 &&
	    hear_server(pair, START_TIMEOUT_MS) == 1)
		return true;
	app_log("the server process did not start%s",
		strncmp(pair->uri, "shm:", strlen("shm:")) == 0
			? ""
			: "; for a daemon on tcp, verbs or mlx5, give --listen and --connect");
	return false;
}

static int
client_main(struct weir_poller *poller, void *context)
{
	struct pair *pair = context;

	if (start_server(pair) && client_run(poller, pair->uri, pair->test) == EXIT_SUCCESS) {
		if (reap_server(pair, EXIT_TIMEOUT_MS))
			return EXIT_SUCCESS;
		app_log("the server process did not end cleanly");
	} else {
		kill(pair->server, SIGTERM);
		reap_server(pair, ABANDON_TIMEOUT_MS);
	}
	clear_address(poller, pair->uri);
	return EXIT_FAILURE;
}

static bool
names_driver(const char *spec, const char *driver)
{
	return strcspn(spec, ",") == strlen(driver) && strncmp(spec, driver, strlen(driver)) == 0;
}

/* A test that went round a device would give figures that are not that device's. */
static const char *
choose_scheme(const struct app_args *args)
{
	const char *scheme = "shm";

	for (unsigned int i = 0; i < args->dev_count; i++) {
		if (names_driver(args->devs[i], "proxy"))
			scheme = "proxy";
		else if (!names_driver(args->devs[i], "shm"))
			app_bad_usage("--dev %s needs --listen or --connect; without them the test "
				      "runs on shm://",
				      args->devs[i]);
	}
	return scheme;
}

static void
choose_address(struct pair *pair, const char *scheme)
{
	struct timespec now;

	/* Containers that share the socket folder do not share process IDs. */
	clock_gettime(CLOCK_REALTIME, &now);
	snprintf(pair->uri, sizeof(pair->uri), "%s://perf-%d-%lx", scheme, getpid(), now.tv_nsec);
}

int
pair_run(const struct app_args *client_args, const struct app_args *server_args,
	 const struct perf_test *test)
{
	struct pair pair = {.test = test};
	pid_t parent = getpid();
	int fds[2];
	int status;

	choose_address(&pair, choose_scheme(client_args));
	/* If it were inherited as ignored, there would be no exit status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0 ||
	    (pair.server = fork()) < 0) {
		app_log("cannot start the server process: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	pair.fd = fds[pair.server == 0];
	close(fds[pair.server != 0]);
	if (pair.server == 0)
		return run_child(&pair, server_args, parent);
	status = app_run(client_args, client_main, &pair);
	if (pair.server != 0)
		reap_server(&pair, 0);
	close(pair.fd);
	return status;
}
