/* SPDX-License-Identifier: BSD-3-Clause */

/* weir-perf: latency, message rate and bandwidth between two processes. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"
#include "perf/client.h"
#include "perf/pair.h"
#include "perf/server.h"

#define MIB (UINT64_C(1) << 20)

/* The library's defaults, which a test may need to raise. */
#define SEND_MEMORY (16 * MIB)
#define MEMORY (128 * MIB)
#define MAX_CHANNELS 1024
#define TRANSFER_QUEUE 64

/* Ample for a channel's least window and its control frames. */
#define MEMORY_PER_CHANNEL (64 * UINT64_C(1024))

/* Streams use none of the poller's pools, and filling them is most of the time to start. */
#define STREAM_POOLS "memory=256K,send_memory=256K,bounce_memory=256K,unpack_buffers=1"

enum {
	STREAM,
	COPY,
	TEST,
	OP,
	SIZE,
	BURST,
	DEPTH,
	PRIVATE,
	CHANNELS,
	COUNT,
	SECONDS,
	VERIFY,
	JSON,
	FLAGS
};

static uint64_t values[FLAGS] = {
	[TEST] = PERF_RATE,	 [SIZE] = 64,	       [BURST] = 32,
	[CHANNELS] = 1,		 [COUNT] = UINT64_MAX, [SECONDS] = 2 * APP_SECOND,
	[COPY] = PERF_COPY_WRITE};

static struct app_flag flags[FLAGS] = {
	[STREAM] = {"stream", APP_FLAG_SWITCH, &values[STREAM],
		    .help = "Use byte streams, not channels. Both ends need it."},
	[COPY] = {"copy", APP_FLAG_CHOICE, &values[COPY], .choices = perf_copy_names,
		  .help = "Which stream calls copy; the others use the rings. Default write."},
	[TEST] = {"test", APP_FLAG_CHOICE, &values[TEST], .choices = perf_kind_names,
		  .help = "lat (ping-pong), rate or bw (one way). Default rate."},
	[OP] = {"op", APP_FLAG_CHOICE, &values[OP], .choices = perf_op_names,
		.help = "Send messages, or write or read the server's memory. Default message."},
	[SIZE] = {"size", APP_FLAG_BYTES, &values[SIZE], .max = PERF_SIZE_MAX,
		  .help = "Message or transfer size, 0 to 64M. Default 64, or 1M for bw."},
	[BURST] = {"burst", APP_FLAG_COUNT, &values[BURST], .min = 1, .max = PERF_BURST_MAX,
		   .help = "Messages or transfers in a burst, 1 to 512. Default 32; lat sends 1."},
	[DEPTH] = {"depth", APP_FLAG_COUNT, &values[DEPTH], .min = 1, .max = PERF_DEPTH_MAX,
		   .help = "Transfers under way on a channel, 1 to 4096. Default two bursts."},
	[PRIVATE] = {"private", APP_FLAG_SWITCH, &values[PRIVATE],
		     .help = "Use regions that the peer cannot map, so that shm copies twice."},
	[CHANNELS] = {"channels", APP_FLAG_COUNT, &values[CHANNELS], .min = 1,
		      .max = PERF_CHANNELS_MAX,
		      .help = "Channels, or streams, that take turns. Default 1."},
	[COUNT] = {"count", APP_FLAG_COUNT, &values[COUNT], .min = 1, .max = INT64_MAX,
		   .help = "Send this many messages or transfers in all."},
	[SECONDS] = {"seconds", APP_FLAG_TIME, &values[SECONDS], .min = APP_MS,
		     .max = 365 * APP_DAY, .help = "Or send for this long. Default 2."},
	[VERIFY] = {"verify", APP_FLAG_SWITCH, &values[VERIFY],
		    .help = "Write and check every byte, not only sequence numbers."},
	[JSON] = {"json", APP_FLAG_SWITCH, &values[JSON],
		  .help = "Print the result as one JSON object."},
};

static const struct app_usage usage = {
	"Measures latency, message rate or bandwidth. --listen serves clients, --connect runs a\n"
	"test against such a server, and with neither it starts both processes itself.",
	.flags = flags, .flag_count = FLAGS};

static struct app_args args;
static struct perf_test test;

static void
check_stream_flags(void)
{
	if (!values[STREAM] && flags[COPY].given)
		app_bad_usage("--copy needs --stream: a channel always passes mbufs");
	if (values[STREAM] && flags[BURST].given && values[BURST] > 1)
		app_bad_usage("--burst cannot go with --stream, where each message is one write");
	if (values[STREAM] && values[SIZE] == 0)
		app_bad_usage("--size 0 cannot go with --stream, which has no empty messages");
}

static void
check_op_flags(void)
{
	if (values[OP] == PERF_OP_MESSAGE && (flags[DEPTH].given || flags[PRIVATE].given))
		app_bad_usage("--%s needs --op write or --op read: messages use no regions",
			      flags[DEPTH].given ? "depth" : "private");
	if (values[OP] != PERF_OP_MESSAGE && values[STREAM])
		app_bad_usage("--op %s cannot go with --stream: only channels carry transfers",
			      perf_op_names[values[OP]]);
	if (values[TEST] == PERF_LAT && values[DEPTH] > 1)
		app_bad_usage(
			"--depth cannot go with --test lat, which makes one transfer at a time");
	if (values[TEST] != PERF_LAT && flags[DEPTH].given && flags[BURST].given &&
	    values[BURST] > values[DEPTH])
		app_bad_usage("--burst %" PRIu64 " does not fit in --depth %" PRIu64, values[BURST],
			      values[DEPTH]);
}

/* Unless the user says otherwise, one burst moves while another is checked. */
static void
plan_transfers(void)
{
	uint64_t stride = slot_stride(test.size);
	uint64_t burst = RTE_MIN((uint64_t)test.burst, PERF_BURST_BYTES_MAX / stride);
	uint64_t memory;

	if (flags[DEPTH].given && !flags[BURST].given)
		burst = RTE_MIN(burst, values[DEPTH] / 2);
	test.burst = burst > 0 ? burst : 1;
	if (flags[DEPTH].given)
		test.depth = values[DEPTH];
	else
		test.depth = test.kind == PERF_LAT ? 1 : 2 * test.burst;
	memory = stride * test.depth * test.channels;
	if (memory > PERF_SLOT_MEMORY_MAX)
		app_bad_usage("--size %u, --depth %u and --channels %u need %" PRIu64
			      " MiB at each end, and the limit is %" PRIu64 " MiB",
			      test.size, test.depth, test.channels, (memory + MIB - 1) / MIB,
			      PERF_SLOT_MEMORY_MAX / MIB);
}

static void
read_test(void)
{
	check_stream_flags();
	check_op_flags();
	if (flags[COUNT].given && flags[SECONDS].given)
		app_bad_usage("--count and --seconds cannot go together: give one of them");
	if (values[TEST] == PERF_LAT && flags[BURST].given && values[BURST] > 1)
		app_log("--burst does not apply to lat, which sends one message at a time");
	test = (struct perf_test){
		.kind = values[TEST],
		.op = values[OP],
		.size = values[TEST] == PERF_BW && !flags[SIZE].given ? MIB : values[SIZE],
		.burst = values[TEST] == PERF_LAT || values[STREAM] ? 1 : values[BURST],
		.channels = values[CHANNELS],
		.count = values[COUNT],
		.duration_ns = flags[COUNT].given ? 0 : values[SECONDS],
		.stream = values[STREAM],
		.copy = values[STREAM] ? values[COPY] : PERF_COPY_NONE,
		.private = values[PRIVATE],
		.verify = values[VERIFY],
		.json = values[JSON],
	};
	if (test.op != PERF_OP_MESSAGE)
		plan_transfers();
	else if ((uint64_t)test.burst * test.size > PERF_BURST_BYTES_MAX)
		test.burst = RTE_MAX(PERF_BURST_BYTES_MAX / test.size, 1u);
}

/* Gives an end its @defaults, and room for the test's channels. */
static void
set_options(struct app_args *end, const char *defaults)
{
	char room[64] = "";
	char options[192];

	if (test.channels > MAX_CHANNELS)
		snprintf(room, sizeof(room), ",max_channels=%u,memory=%" PRIu64, test.channels,
			 MEMORY + test.channels * MEMORY_PER_CHANNEL);
	snprintf(options, sizeof(options), "%s%s%s", defaults, room,
		 values[STREAM] ? "," STREAM_POOLS : "");
	app_args_default_options(end, options);
}

static void
set_client_options(void)
{
	/* One message on its way and one being written, with some to spare. */
	uint64_t send_memory = 2 * (uint64_t)test.size + 4 * MIB;
	char options[64] = "";

	if (test.depth > TRANSFER_QUEUE)
		snprintf(options, sizeof(options), "transfer_queue=%u", test.depth);
	else if (test.op == PERF_OP_MESSAGE && send_memory > SEND_MEMORY)
		snprintf(options, sizeof(options), "send_memory=%" PRIu64, send_memory);
	set_options(&args, options);
}

static int
server_main(struct weir_poller *poller, void *context __rte_unused)
{
	struct server_settings settings = {
		.uri = args.listen, .stream = values[STREAM], .once = args.once, .parent_fd = -1};

	return server_run(poller, &settings);
}

static int
client_main(struct weir_poller *poller, void *context __rte_unused)
{
	return client_run(poller, args.connect, &test);
}

static int
run_server(void)
{
	for (unsigned int i = 0; i < FLAGS; i++)
		if (flags[i].given && i != STREAM)
			app_bad_usage(
				"--%s is not allowed with --listen: each client chooses its test",
				flags[i].name);
	set_options(&args, SERVER_DEFAULT_OPTIONS);
	return app_run(&args, server_main, NULL);
}

static int
run_client(void)
{
	read_test();
	set_client_options();
	return app_run(&args, client_main, NULL);
}

static int
run_both(void)
{
	static struct app_args server_args;
	int status;

	read_test();
	set_client_options();
	server_args = args;
	server_args.options = NULL;
	set_options(&server_args, SERVER_DEFAULT_OPTIONS);
	status = pair_run(&args, &server_args, &test);
	free(server_args.options);
	return status;
}

int
main(int argc, char **argv)
{
	int status;

	app_fill_standard_fds();
	app_args_parse(&args, &usage, argc, argv);
	app_signals_install();
	if (args.listen != NULL)
		status = run_server();
	else if (args.connect != NULL)
		status = run_client();
	else
		status = run_both();
	app_args_free(&args);
	return status;
}
