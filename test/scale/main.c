/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Many channels between two processes, with a poller each. Both print lines of "END.KEY VALUE".
 *
 * Usage: crowd SERVER_CPU CLIENT_CPU URI CHANNELS WORK AMOUNT OPTIONS
 *
 * Each work's file says what it does with AMOUNT. crowd.c explains $CROWD_WARM.
 */

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "crowd.h"

enum { SERVER_CPU = 1, CLIENT_CPU, URI, CHANNELS, WORK, AMOUNT, OPTIONS, ARGUMENTS };

static const struct work *const works[] = {&latency_work, &flood_work, &echo_work, &bulk_work};

/* On tcp each channel takes one. */
static void
allow_descriptors(void)
{
	struct rlimit limit;

	REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	limit.rlim_cur = limit.rlim_max;
	REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static void
start_poller(char **argv)
{
	char *eal[] = {argv[0], "-l", argv[crowd.is_server ? SERVER_CPU : CLIENT_CPU],
		       "--no-telemetry", "--log-level=*:warning"};
	char *driver = strndup(argv[URI], strcspn(argv[URI], ":"));

	REQUIRE(weir_eal_init(RTE_DIM(eal), eal, argv[OPTIONS], WEIR_EAL_KEEP_POOLS) == 0);
	crowd.poller = weir_poller_create(argv[OPTIONS]);
	REQUIRE(crowd.poller != NULL && driver != NULL);
	/* Now, so that the device does not count as the channels' cost. */
	REQUIRE(weir_poller_open_dev(crowd.poller, driver) == 0);
	free(driver);
}

int
main(int argc, char **argv)
{
	int listening[2];
	int status = 0;
	pid_t server;
	char byte;

	for (size_t i = 0; argc == ARGUMENTS && i < RTE_DIM(works); i++)
		if (strcmp(argv[WORK], works[i]->name) == 0)
			crowd.work = works[i];
	if (crowd.work == NULL || (crowd.size = strtoul(argv[CHANNELS], NULL, 10)) == 0) {
		fputs("usage: crowd SERVER_CPU CLIENT_CPU URI CHANNELS latency|flood|echo|bulk "
		      "AMOUNT OPTIONS\n",
		      stderr);
		return 2;
	}
	allow_descriptors();
	REQUIRE(pipe(listening) == 0 && (server = fork()) >= 0);
	crowd.is_server = server == 0;
	close(listening[crowd.is_server ? 0 : 1]);
	if (crowd.is_server) {
		REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
		start_poller(argv);
		REQUIRE(weir_chan_listen(crowd.poller, argv[URI], NULL, NULL) != NULL);
		REQUIRE(write(listening[1], "", 1) == 1);
		crowd_serve();
	} else {
		/* One after the other, so that they do not count on the same free hugepages. */
		REQUIRE(read(listening[0], &byte, 1) == 1);
		start_poller(argv);
		crowd_lead(argv[URI], strtoull(argv[AMOUNT], NULL, 10));
		REQUIRE(waitpid(server, &status, 0) == server);
	}
	weir_poller_destroy(crowd.poller);
	rte_eal_cleanup();
	return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
