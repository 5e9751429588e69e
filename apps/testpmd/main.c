/* SPDX-License-Identifier: BSD-3-Clause */

/* weir-testpmd: forwards between channels and an ethdev port, in the manner of dpdk-testpmd. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"
#include "testpmd/engine.h"

#define MIB (UINT64_C(1) << 20)

/* The library's default, which large --txpkts need raised. */
#define SEND_MEMORY (16 * MIB)

enum { IO, TXONLY, RXONLY, ECHO, MODES };

static const char *const mode_names[MODES + 1] = {
	[IO] = "io", [TXONLY] = "txonly", [RXONLY] = "rxonly", [ECHO] = "echo"};

static forward_fn *const mode_functions[MODES] = {[IO] = forward_io,
						  [TXONLY] = forward_txonly,
						  [RXONLY] = forward_rxonly,
						  [ECHO] = forward_echo};

enum { MODE, BURST, TXPKTS, MAX_PKT_LEN, STATS_PERIOD, EXIT_IDLE, FLAGS };

static uint64_t values[FLAGS] = {[MODE] = IO, [BURST] = 32, [TXPKTS] = 64};

static struct app_flag flags[FLAGS] = {
	[MODE] = {"forward-mode", APP_FLAG_CHOICE, &values[MODE], .choices = mode_names,
		  .help = "io, txonly, rxonly or echo. Default io."},
	[BURST] = {"burst", APP_FLAG_COUNT, &values[BURST], .min = 1, .max = BURST_MAX,
		   .help = "Most messages moved at a time, 1 to 512. Default 32."},
	[TXPKTS] = {"txpkts", APP_FLAG_BYTES, &values[TXPKTS], .max = 64 * MIB,
		    .help = "txonly: message size, 0 to 64M. Default 64."},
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
	"Joins an ethdev port to a channel, both ways and without loss (io), or makes up, counts\n"
	"or echoes messages. It needs --listen or --connect.",
	.flags = flags, .flag_count = FLAGS};

static struct app_args args;

static void
forbid_flag(unsigned int flag, bool forbidden, const char *allowed_modes)
{
	if (flags[flag].given && forbidden)
		app_bad_usage("--%s is not allowed with --forward-mode %s, only with %s",
			      flags[flag].name, mode_names[values[MODE]], allowed_modes);
}

static void
check_usage(void)
{
	if (args.listen == NULL && args.connect == NULL)
		app_bad_usage("no address: give --listen URI or --connect URI");
	forbid_flag(TXPKTS, values[MODE] != TXONLY, "txonly");
	forbid_flag(MAX_PKT_LEN, values[MODE] != IO, "io");
	forbid_flag(EXIT_IDLE, values[MODE] == TXONLY, "io, rxonly or echo");
}

static void
set_options(void)
{
	char options[64];

	snprintf(options, sizeof(options), ENGINE_DEFAULT_OPTIONS ",send_memory=%" PRIu64,
		 RTE_MAX(SEND_MEMORY, 2 * values[TXPKTS] + 4 * MIB));
	app_args_default_options(&args, options);
}

static int
forward_main(struct weir_poller *poller, void *context __rte_unused)
{
	struct engine_settings settings = {
		.args = &args,
		.forward = mode_functions[values[MODE]],
		.config = {.poller = poller,
			   .burst = values[BURST],
			   .message_size = values[TXPKTS]},
		.stats_period_ns = values[STATS_PERIOD],
		.exit_idle_ns = values[EXIT_IDLE],
	};
	struct port port;
	int status;

	if (values[MODE] != IO)
		return engine_run(&settings);
	status = port_open(&port, poller, values[MAX_PKT_LEN]);
	if (status != EXIT_SUCCESS)
		return status;
	settings.config.port = &port;
	status = engine_run(&settings);
	port_close(&port);
	return status;
}

int
main(int argc, char **argv)
{
	int status;

	app_args_parse(&args, &usage, argc, argv);
	set_options();
	check_usage();
	app_signals_install();
	status = app_run(&args, forward_main, NULL);
	app_args_free(&args);
	return status;
}
