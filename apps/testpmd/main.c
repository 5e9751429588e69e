/* SPDX-License-Identifier: BSD-3-Clause */

/* weir-testpmd: forwards between channels and an ethdev port, in the manner of dpdk-testpmd. */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_lcore.h>

#include "common/clock.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"
#include "testpmd/console.h"
#include "testpmd/control.h"
#include "testpmd/engine.h"

#define MIB (UINT64_C(1) << 20)

/* The library's default, which large --txpkts need raised. */
#define SEND_MEMORY (16 * MIB)

enum {
	INTERACTIVE,
	AUTO_START,
	CMDLINE_FILE,
	MODE,
	BURST,
	TXPKTS,
	RATE,
	COUNT,
	HOLD,
	CHANNELS,
	NB_CORES,
	SPLIT_STAGES,
	MAX_PKT_LEN,
	STATS_PERIOD,
	EXIT_IDLE,
	FLAGS
};

static uint64_t values[FLAGS] = {
	[MODE] = FORWARD_IO, [BURST] = 32, [TXPKTS] = 64, [CHANNELS] = 1, [NB_CORES] = 1};

static const char *script_name;

static struct app_flag flags[FLAGS] = {
	[INTERACTIVE] = {"interactive", APP_FLAG_SWITCH, &values[INTERACTIVE], .letter = 'i',
			 .help = "Take commands at a prompt; 'help' lists them."},
	[AUTO_START] = {"auto-start", APP_FLAG_SWITCH, &values[AUTO_START], .letter = 'a',
			.help = "With -i: start forwarding without waiting for 'start'."},
	[CMDLINE_FILE] = {"cmdline-file", APP_FLAG_TEXT, .text = &script_name,
			  .placeholder = "FILE", .help = "Run these commands first."},
	[MODE] = {"forward-mode", APP_FLAG_CHOICE, &values[MODE], .choices = forward_mode_names,
		  .help = "io, txonly, rxonly, echo or relay. Default io."},
	[BURST] = {"burst", APP_FLAG_COUNT, &values[BURST], .min = 1, .max = BURST_MAX,
		   .help = "Most messages moved at a time, 1 to 512. Default 32."},
	[TXPKTS] = {"txpkts", APP_FLAG_BYTES, &values[TXPKTS], .max = TXPKTS_MAX,
		    .help = "txonly: message size, 0 to 64M. Default 64."},
	[RATE] = {"rate", APP_FLAG_COUNT, &values[RATE], .max = RATE_MAX,
		  .help = "Most messages a second, for each channel. Default 0: no limit."},
	[COUNT] = {"count", APP_FLAG_COUNT, &values[COUNT], .max = UINT64_MAX,
		   .help = "txonly: send this many on each channel; without -i, then close."},
	[HOLD] = {"hold", APP_FLAG_COUNT, &values[HOLD], .max = HOLD_MAX,
		  .help = "rxonly: keep this many messages of each channel unfreed."},
	[CHANNELS] = {"channels", APP_FLAG_COUNT, &values[CHANNELS], .min = 1, .max = CHANNELS_MAX,
		      .help = "Channels that --connect opens. Default 1."},
	[NB_CORES] = {"nb-cores", APP_FLAG_COUNT, &values[NB_CORES], .min = 1, .max = RTE_MAX_LCORE,
		      .help = "Lcores that channels are spread over. Default 1."},
	[SPLIT_STAGES] = {"split-stages", APP_FLAG_SWITCH, &values[SPLIT_STAGES],
			  .help = "Give each of those a second lcore, for sending."},
	[MAX_PKT_LEN] = {"max-pkt-len", APP_FLAG_BYTES, &values[MAX_PKT_LEN],
			 .min = RTE_ETHER_MIN_MTU + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN,
			 .max = PORT_FRAME_MAX,
			 .help = "io: longest frame on an Ethernet port, with CRC. Default 1518."},
	[STATS_PERIOD] = {"stats-period", APP_FLAG_TIME, &values[STATS_PERIOD], .min = APP_MS,
			  .max = APP_DAY, .help = "Print counts and rates this often."},
	[EXIT_IDLE] = {"exit-idle", APP_FLAG_TIME, &values[EXIT_IDLE], .min = APP_MS,
		       .max = APP_DAY,
		       .help = "Close and exit once traffic has been quiet this long."},
};

static const struct app_usage usage = {
	"Joins an ethdev port to a channel, both ways and without loss (io), or makes up, counts,\n"
	"echoes or relays messages. It needs --listen, --connect, -i or --cmdline-file.",
	.flags = flags, .flag_count = FLAGS, .both_addresses = true};

static struct app_args args;

static bool
takes_commands(void)
{
	return values[INTERACTIVE] || script_name != NULL;
}

static void
forbid_flag(unsigned int flag, bool forbidden, const char *allowed_modes)
{
	if (flags[flag].given && forbidden)
		app_bad_usage("--%s is not allowed with --forward-mode %s, only with %s",
			      flags[flag].name, forward_mode_names[values[MODE]], allowed_modes);
}

/* For a run whose mode and addresses no command can change. */
static void
check_fixed_usage(void)
{
	uint64_t mode = values[MODE];
	bool both = args.listen != NULL && args.connect != NULL;

	if (args.listen == NULL && args.connect == NULL)
		app_bad_usage("no address: give --listen URI, --connect URI, or -i for a shell");
	if (mode == FORWARD_RELAY && !both)
		app_bad_usage("--forward-mode relay needs both --listen and --connect");
	if (mode != FORWARD_RELAY && both)
		app_bad_usage("--listen %s with --connect %s needs --forward-mode relay; "
			      "otherwise give one --listen or one --connect",
			      args.listen, args.connect);
	forbid_flag(TXPKTS, mode != FORWARD_TXONLY, "txonly");
	forbid_flag(COUNT, mode != FORWARD_TXONLY, "txonly");
	forbid_flag(HOLD, mode != FORWARD_RXONLY, "rxonly");
	forbid_flag(MAX_PKT_LEN, mode != FORWARD_IO, "io");
	forbid_flag(EXIT_IDLE, mode == FORWARD_TXONLY, "io, rxonly, echo or relay");
}

static void
check_usage(void)
{
	if (!takes_commands())
		check_fixed_usage();
	if (flags[CHANNELS].given && args.connect == NULL)
		app_bad_usage("--channels is allowed only with --connect");
	forbid_flag(CHANNELS, values[MODE] == FORWARD_RELAY, "io, txonly, rxonly or echo");
	if (values[INTERACTIVE] && flags[EXIT_IDLE].given)
		app_bad_usage("--exit-idle is not allowed with -i, which runs until 'quit'");
}

/* As if by a last -o, so that weir.conf cannot make the heap too small for --nb-cores. */
static void
override_pollers(void)
{
	char option[32];

	snprintf(option, sizeof(option), "pollers=%" PRIu64, values[NB_CORES]);
	app_args_override(&args, option);
}

static void
set_options(void)
{
	char options[64];

	if (flags[NB_CORES].given)
		override_pollers();
	snprintf(options, sizeof(options), ENGINE_DEFAULT_OPTIONS ",send_memory=%" PRIu64,
		 RTE_MAX(SEND_MEMORY, 2 * values[TXPKTS] + 4 * MIB));
	app_args_default_options(&args, options);
}

static struct console_plan
make_plan(void)
{
	struct console_plan plan = {
		.args = &args,
		.interactive = values[INTERACTIVE],
		.auto_start = values[AUTO_START],
		.script_name = script_name,
		.channels = values[CHANNELS],
		.stats_period_ns = values[STATS_PERIOD],
		.exit_idle_ns = values[EXIT_IDLE],
	};

	sched_getaffinity(0, sizeof(plan.cpus), &plan.cpus);
	if (script_name != NULL)
		plan.script_fd = open(script_name, O_RDONLY | O_CLOEXEC);
	if (plan.script_fd < 0)
		app_bad_usage("cannot open --cmdline-file %s: %s", script_name, strerror(errno));
	return plan;
}

static int
forward(const struct console_plan *plan)
{
	uint64_t send_memory = 0;
	struct stats stats;
	int status;

	weir_poller_get_u64(engine.workers[0].poller, "send_memory", &send_memory);
	if (values[TXPKTS] > send_memory) {
		app_log("--txpkts cannot be %" PRIu64 ": it must fit send_memory=%" PRIu64,
			values[TXPKTS], send_memory);
		return EXIT_USAGE;
	}
	control_settings = (struct forward_settings){
		.mode = values[MODE],
		.burst = values[BURST],
		.txpkts = values[TXPKTS],
		.rate = values[RATE],
		.count = values[COUNT],
		.hold = values[HOLD],
	};
	/* The shell needs a mode that it can start in. */
	if (takes_commands() && !flags[MODE].given && control_check_io(values[CHANNELS]) < 0)
		control_settings.mode = FORWARD_RXONLY;
	if (control_settings.mode == FORWARD_IO && control_check_io(values[CHANNELS]) < 0) {
		app_log("--forward-mode %s", control_error());
		return EXIT_USAGE;
	}
	status = console_run(plan);
	if (status != EXIT_SUCCESS)
		return status;
	stats = engine_stats();
	if (engine.port != NULL)
		stats.lost += port_drops(engine.port);
	stats_print_since("total", &stats, &(struct stats){0});
	if (stats.lost != 0)
		app_log("%" PRIu64 " messages were lost", stats.lost);
	return engine.failed || stats.lost != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int
forward_with_port(const struct console_plan *plan)
{
	struct port port;
	int status = port_open(&port, engine.workers[0].poller, values[MAX_PKT_LEN]);

	if (status != EXIT_SUCCESS)
		return status;
	engine.port = &port;
	status = forward(plan);
	engine.port = NULL;
	port_close(&port);
	return status;
}

static int
run_engine(void *plan)
{
	bool wants_port = values[MODE] == FORWARD_IO || takes_commands();
	int status = engine_create(&args, values[NB_CORES], values[SPLIT_STAGES]);

	if (status == EXIT_SUCCESS)
		status = wants_port && rte_eth_dev_count_avail() == 1 ? forward_with_port(plan)
								      : forward(plan);
	engine_destroy();
	return status;
}

int
main(int argc, char **argv)
{
	struct console_plan plan;
	int status;

	app_fill_standard_fds();
	app_args_parse(&args, &usage, argc, argv);
	set_options();
	check_usage();
	plan = make_plan();
	app_signals_install();
	status = app_run_with_eal(&args, values[SPLIT_STAGES] ? WEIR_EAL_SPLIT_POLLERS : 0,
				  run_engine, &plan);
	app_args_free(&args);
	return status;
}
