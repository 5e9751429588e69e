/* SPDX-License-Identifier: BSD-3-Clause */

/* weir-blk: a block target, and a client that measures one. */

#include <signal.h>
#include <stdlib.h>

#include "blk/bench.h"
#include "blk/session.h"
#include "blk/target.h"
#include "common/clock.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

/*
 * Messages are small, and batched already. The pools are enough for every client to fill its
 * window and its queues, so that those that stall take nothing from the rest.
 */
#define MESSAGE_OPTIONS "frame_size=512,max_message=512,pack_max=0,unpack_buffers=1,window_min=16"
#define TARGET_OPTIONS MESSAGE_OPTIONS ",max_channels=64,memory=4M,send_memory=8M"
#define BENCH_OPTIONS MESSAGE_OPTIONS ",max_channels=1,memory=1M,send_memory=1M"

/* The target's flags, then the client's. */
enum { PATH, READ_ONLY, LOCK_TIMEOUT, BENCH, PATTERN, BLOCK, DEPTH, COUNT, SECONDS, JSON, FLAGS };

static const char *path;
static uint64_t values[FLAGS] = {[LOCK_TIMEOUT] = 5 * APP_SECOND,
				 [PATTERN] = BENCH_RANDREAD,
				 [BLOCK] = 4096,
				 [DEPTH] = 32,
				 [COUNT] = UINT64_MAX,
				 [SECONDS] = 2 * APP_SECOND};

static struct app_flag flags[FLAGS] = {
	[PATH] = {"file", APP_FLAG_TEXT, .text = &path, .placeholder = "PATH",
		  .help = "With --listen: the regular file or block device to serve."},
	[READ_ONLY] = {"read-only", APP_FLAG_SWITCH, &values[READ_ONLY],
		       .help = "Refuse writes, trims and zeroes."},
	[LOCK_TIMEOUT] = {"lock-timeout", APP_FLAG_TIME, &values[LOCK_TIMEOUT], .max = APP_DAY,
			  .help = "Wait this long for a file that is in use. Default 5."},
	[BENCH] = {"bench", APP_FLAG_SWITCH, &values[BENCH],
		   .help = "With --connect: measure the target."},
	[PATTERN] = {"pattern", APP_FLAG_CHOICE, &values[PATTERN], .choices = bench_pattern_names,
		     .help = "randread (default), read, or, destroying data, randwrite or write."},
	[BLOCK] = {"block-size", APP_FLAG_BYTES, &values[BLOCK], .min = 1,
		   .max = SESSION_MAX_LENGTH,
		   .help = "Bytes in each request, 1 to 1M. Default 4K."},
	[DEPTH] = {"depth", APP_FLAG_COUNT, &values[DEPTH], .min = 1, .max = SESSION_DEPTH,
		   .help = "Requests outstanding, 1 to 128. Default 32."},
	[COUNT] = {"count", APP_FLAG_COUNT, &values[COUNT], .min = 1, .max = INT64_MAX,
		   .help = "Make this many requests in all."},
	[SECONDS] = {"seconds", APP_FLAG_TIME, &values[SECONDS], .min = APP_MS,
		     .max = 365 * APP_DAY, .help = "Or go on for this long. Default 2."},
	[JSON] = {"json", APP_FLAG_SWITCH, &values[JSON],
		  .help = "Print the result as one JSON object."},
};

static const struct app_usage usage = {
	"With --listen and --file, serves a file or block device as a disk, moving the blocks with\n"
	"one-sided transfers. With --connect and --bench, measures such a target.",
	.flags = flags, .flag_count = FLAGS};

static struct app_args args;

static void
refuse_flags(unsigned int first, unsigned int end, const char *role)
{
	for (unsigned int i = first; i < end; i++)
		if (flags[i].given)
			app_bad_usage("--%s is allowed only with %s", flags[i].name, role);
}

static int
target_main(struct weir_poller *poller, void *settings)
{
	return target_run(poller, settings);
}

static int
run_target(void)
{
	struct target_settings settings = {.uri = args.listen, .once = args.once};
	int status;

	refuse_flags(BENCH, FLAGS, "--connect");
	if (path == NULL)
		app_bad_usage("--listen needs --file PATH, the file or block device to serve");
	/* A write past RLIMIT_FSIZE is one client's error, not the end of all. */
	signal(SIGXFSZ, SIG_IGN);
	sched_getaffinity(0, sizeof(settings.cpus), &settings.cpus);
	if (!file_open(&settings.file, path, values[READ_ONLY], values[LOCK_TIMEOUT]))
		return EXIT_FAILURE;
	status = app_run(&args, target_main, &settings);
	file_close(&settings.file);
	return status;
}

static int
bench_main(struct weir_poller *poller, void *settings)
{
	return bench_run(poller, settings);
}

static int
run_bench(void)
{
	struct bench_settings settings = {
		.uri = args.connect,
		.pattern = values[PATTERN],
		.block_size = values[BLOCK],
		.depth = values[DEPTH],
		.count = values[COUNT],
		.duration_ns = flags[COUNT].given ? 0 : values[SECONDS],
		.json = values[JSON],
	};

	refuse_flags(PATH, BENCH, "--listen");
	if (!values[BENCH])
		app_bad_usage(
			"--connect needs --bench; to use the disk, give nbdkit the weir plugin");
	if (flags[COUNT].given && flags[SECONDS].given)
		app_bad_usage("--count and --seconds cannot go together: give one of them");
	return app_run(&args, bench_main, &settings);
}

int
main(int argc, char **argv)
{
	int status;

	app_fill_standard_fds();
	app_args_parse(&args, &usage, argc, argv);
	app_args_default_options(&args, args.connect != NULL ? BENCH_OPTIONS : TARGET_OPTIONS);
	if (args.listen == NULL && args.connect == NULL)
		app_bad_usage("give --listen URI or --connect URI; --help says more");
	app_signals_install();
	status = args.listen != NULL ? run_target() : run_bench();
	app_args_free(&args);
	return status;
}
