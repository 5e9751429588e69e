/* SPDX-License-Identifier: BSD-3-Clause */

/* weir-cat: standard input to a peer, and the peer to standard output. */

#include <stdlib.h>
#include <string.h>

#include "cat/descriptors.h"
#include "cat/meet.h"
#include "cat/transfer.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

/* A stream uses none of the pools, and its rings need no heap. These suit any frame_size. */
#define SMALL_POOLS "memory=256K,send_memory=256K,bounce_memory=256K,unpack_buffers=1,heap=16M"
#define DEFAULT_OPTIONS SMALL_POOLS ",idle=sleep,confirm=read,rx_ring=1M,tx_ring=1M"

static uint64_t shows_progress;

static struct app_flag flags[] = {
	{"progress", APP_FLAG_SWITCH, &shows_progress,
	 .help = "Show the bytes and rate of each direction on stderr."},
};

static const struct app_usage usage = {
	"Copies standard input to a peer, and the peer to standard output, over one byte stream.\n"
	"The peer may be an rsocket program. Exits 0 only if both directions ended cleanly.",
	.flags = flags, .flag_count = RTE_DIM(flags)};

static struct app_args args;

static bool
cpus_were_chosen(void)
{
	static const char *const options[] = {"-l", "-c", "--lcores", "--main-lcore"};

	for (int i = 1; i < args.eal_argc; i++)
		for (unsigned int j = 0; j < RTE_DIM(options); j++)
			if (strncmp(args.eal_argv[i], options[j], strlen(options[j])) == 0)
				return true;
	return false;
}

static int
cat_main(struct weir_poller *poller, void *transfer)
{
	struct weir_stream *stream;
	int status = meet_peer(poller, &args, &stream);

	return status == EXIT_SUCCESS ? transfer_run(transfer, poller, stream) : status;
}

static int
run(void)
{
	static struct transfer transfer;
	int result = descriptors_claim() ?: transfer_init(&transfer, shows_progress);
	int status = EXIT_FAILURE;

	if (result == 0)
		status = app_run(&args, cat_main, &transfer);
	else
		app_log("cannot set up standard input and output: %s", strerror(-result));
	transfer_stop(&transfer);
	return status;
}

int
main(int argc, char **argv)
{
	int status;

	app_fill_standard_fds();
	app_args_parse(&args, &usage, argc, argv);
	app_args_default_options(&args, DEFAULT_OPTIONS);
	if (args.listen == NULL && args.connect == NULL)
		app_bad_usage("give --listen URI or --connect URI; --help says more");
	/* A part of a pipeline does best where the scheduler puts it. */
	args.eal_flags = cpus_were_chosen() ? 0 : WEIR_EAL_KEEP_AFFINITY;
	app_signals_install();
	status = run();
	app_args_free(&args);
	return status;
}
