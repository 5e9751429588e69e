/* SPDX-License-Identifier: BSD-3-Clause */

/* weir-proxyd: lends a device to processes that may not open it. */

#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "base/lcores.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"
#include "dpdk_compat.h"
#include "proxyd/proxyd.h"

/* It has no pools: the memory that it registers is its clients'. */
#define DEFAULT_OPTIONS "heap=16M"

static const char *name = PROXY_DEFAULT_NAME;

static struct app_flag flags[] = {
	{"name", APP_FLAG_TEXT, .text = &name, .placeholder = "NAME",
	 .help = "Serve at NAME.proxy in $WEIR_RUN_DIR. Default " PROXY_DEFAULT_NAME "."},
};

static const struct app_usage usage = {
	"Serves the device that --dev names to other processes, which use proxy:// addresses.\n"
	"Its options are those under \"proxyd\" and its driver, and pollers, idle, idle_sleep,\n"
	"segment_size and allow_group.",
	.flags = flags, .flag_count = RTE_DIM(flags), .is_daemon = true};

static struct app_args args;

/* systemd's protocol: a datagram to the socket that it names, where '@' stands for a NUL. */
static void
tell_manager_ready(void)
{
	static const char ready[] = "READY=1";
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un to = {.sun_family = AF_UNIX};
	size_t length = path != NULL ? strlen(path) : 0;
	int fd;

	if (length == 0 || length > sizeof(to.sun_path))
		return;
	memcpy(to.sun_path, path, length);
	if (path[0] == '@')
		to.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return;
	sendto(fd, ready, strlen(ready), MSG_NOSIGNAL, (struct sockaddr *)&to,
	       offsetof(struct sockaddr_un, sun_path) + length);
	close(fd);
}

/* It holds descriptors, and pins memory, for all its clients. */
static void
raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

static dpdk_thread_result
control_main(void *argument __rte_unused)
{
	weir_use_idle_lcores();
	server_run();
	workers_quit();
	return 0;
}

static int
serve(void)
{
	pthread_t control;
	int result;

	pthread_mutex_lock(&server.lock);
	result = workers_create() ?: server_open(args.devs[0], name);
	pthread_mutex_unlock(&server.lock);
	if (result < 0)
		return app_report_failure(-result);
	hole_guard_install();
	workers_launch();
	result = dpdk_control_thread_create(&control, "weir-control", control_main, NULL);
	if (result == 0)
		tell_manager_ready();
	else
		workers_quit();
	workers_join();
	if (result != 0) {
		app_log("cannot start the control thread: %s", strerror(abs(result)));
		return EXIT_FAILURE;
	}
	pthread_join(control, NULL);
	return server.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int
daemon_main(void *context __rte_unused)
{
	int status = serve();

	server_close();
	workers_free();
	return status;
}

int
main(int argc, char **argv)
{
	int status;

	app_fill_standard_fds();
	app_args_parse(&args, &usage, argc, argv);
	app_args_default_options(&args, DEFAULT_OPTIONS);
	if (args.dev_count != 1)
		app_bad_usage("give one --dev DRIVER[,KEY=VAL...], the device to serve; another "
			      "needs a daemon of its own, with --name");
	if (strcmp(weir_driver_for_spec(args.devs[0])->name, "proxy") == 0)
		app_bad_usage("--dev proxy is for its clients; it serves any other driver");
	if (proxy_check_daemon_name(name) < 0 || weir_conf_init(&server.conf, args.options) < 0)
		app_bad_usage("%s", weir_last_error());
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	signal(SIGPIPE, SIG_IGN);
	app_signals_install();
	status = app_run_with_eal(&args, 0, daemon_main, NULL);
	app_args_free(&args);
	return status;
}
