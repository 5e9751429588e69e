/* SPDX-License-Identifier: BSD-3-Clause */

/* The shell's commands. The table at the end is their syntax, completion and help. */

#include "testpmd/commands.h"

#include <inttypes.h>
#include <string.h>

#include "testpmd/control.h"
#include "testpmd/engine.h"
#include "testpmd/show.h"
#include "testpmd/wait.h"

static int
parse(const char *name, const char *text, enum weir_unit unit, uint64_t min, uint64_t max,
      uint64_t *value)
{
	uint64_t parsed;

	if (weir_parse_number(name, text, unit, min, max, &parsed) < 0)
		return control_fail(EINVAL, "%s", weir_last_error());
	*value = parsed;
	return 0;
}

/* Gives @function the number that @word is, or SHOW_ALL. */
static int
with_id(const char *word, int (*function)(uint64_t id))
{
	uint64_t id = SHOW_ALL;

	if (word != NULL && strcmp(word, "all") != 0 &&
	    weir_parse_number("ID", word, WEIR_UNIT_COUNT, 0, SHOW_ALL - 1, &id) < 0)
		return control_fail(EINVAL, "'%s' is neither a number nor 'all'", word);
	return function(id);
}

static int
run_start(char **words __rte_unused)
{
	control_start();
	printf("Forwarding started: %s\n", forward_mode_names[control_settings.mode]);
	return 0;
}

static int
run_stop(char **words __rte_unused)
{
	control_settings.started = false;
	control_apply();
	printf("Forwarding stopped\n");
	return 0;
}

static int
set_fwd(char **words)
{
	uint64_t mode = 0;

	while (strcmp(words[2], forward_mode_names[mode]) != 0)
		mode++;
	if (mode == FORWARD_IO && control_check_io(0) < 0)
		return -EINVAL;
	control_settings.mode = mode;
	control_apply();
	printf("Set %s forwarding mode\n", words[2]);
	if (mode == FORWARD_RELAY && control_onward()[0] == '\0')
		printf("Name the onward address with 'connect URI'\n");
	return 0;
}

static int
set_number(char **words, enum weir_unit unit, uint64_t min, uint64_t max, uint64_t *setting)
{
	if (parse(words[1], words[2], unit, min, max, setting) < 0)
		return -EINVAL;
	control_settings.counts_set += setting == &control_settings.count;
	control_apply();
	return 0;
}

static int
set_burst(char **words)
{
	return set_number(words, WEIR_UNIT_COUNT, 1, BURST_MAX, &control_settings.burst);
}

static int
set_txpkts(char **words)
{
	uint64_t pool = 0;
	uint64_t size = 0;

	weir_poller_get_u64(engine.workers[0].poller, "send_memory", &pool);
	if (parse(words[1], words[2], WEIR_UNIT_BYTES, 0, TXPKTS_MAX, &size) == 0 && size > pool)
		return control_fail(EINVAL,
				    "txpkts cannot be '%s': it must fit send_memory=%" PRIu64
				    ", which -o or --txpkts raises at start",
				    words[2], pool);
	return set_number(words, WEIR_UNIT_BYTES, 0, TXPKTS_MAX, &control_settings.txpkts);
}

static int
set_rate(char **words)
{
	return set_number(words, WEIR_UNIT_COUNT, 0, RATE_MAX, &control_settings.rate);
}

static int
set_count(char **words)
{
	return set_number(words, WEIR_UNIT_COUNT, 0, UINT64_MAX, &control_settings.count);
}

static int
set_hold(char **words)
{
	return set_number(words, WEIR_UNIT_COUNT, 0, HOLD_MAX, &control_settings.hold);
}

static int
run_listen(char **words)
{
	return control_listen(words[1], words[2] ?: "");
}

static int
connect_and_wait(const char *uri, const char *options, unsigned int count)
{
	unsigned int failures;
	int result;

	wait_for_connections();
	failures = observe(engine.dial_failures);
	result = control_connect(uri, options, count);
	wait_for_connections();
	failures = observe(engine.dial_failures) - failures;
	if (result == 0 && failures > 0 && !observe(engine.stopping))
		return control_fail(ECONNREFUSED, "%u of %u channels to %s did not connect",
				    failures, count, uri);
	return result;
}

static int
run_connect(char **words)
{
	const char *count_text = NULL;
	const char *options = NULL;
	uint64_t count = 1;

	for (char **word = &words[2]; *word != NULL; word++) {
		const char **place = strchr(*word, '=') != NULL ? &options : &count_text;

		if (*place != NULL)
			return control_fail(EINVAL,
					    "'%s' is one word too many: connect takes one count, "
					    "and options joined by commas",
					    *word);
		*place = *word;
	}
	if (count_text != NULL &&
	    parse("COUNT", count_text, WEIR_UNIT_COUNT, 1, CHANNELS_MAX, &count) < 0)
		return -EINVAL;
	if (control_settings.mode != FORWARD_RELAY)
		return connect_and_wait(words[1], options ?: "", count);
	if (count_text != NULL)
		return control_fail(EINVAL, "a relay connects once for each channel that it "
					    "accepts, so it takes no count");
	if (control_relay_to(words[1], options ?: "") < 0)
		return -EINVAL;
	printf("Accepted channels will be relayed to %s\n", words[1]);
	return 0;
}

static int
close_channels(uint64_t id)
{
	int result = id == SHOW_ALL ? control_close_all() : control_close(id);

	if (result == 0)
		puts("Closing. A channel ends once its peer has read what was sent.");
	return result;
}

static int
run_close(char **words)
{
	if (strstr(words[1], "://") != NULL)
		return control_close_listener(words[1]);
	return with_id(words[1], close_channels);
}

static int
run_show_chan(char **words)
{
	if (strcmp(words[2], "info") == 0)
		return with_id(words[3], show_chan_info);
	return with_id(words[3],
		       strcmp(words[2], "stats") == 0 ? show_chan_stats : show_chan_credits);
}

static int
run_show_lcore(char **words)
{
	return with_id(words[3], show_lcore_stats);
}

static int
run_show_dev(char **words)
{
	return with_id(words[3], show_dev_info);
}

static int
run_show_fwd(char **words __rte_unused)
{
	show_fwd_stats();
	return 0;
}

static int
run_show_config(char **words)
{
	return show_config(words[2] == NULL);
}

static int
run_clear(char **words __rte_unused)
{
	show_clear_stats();
	return 0;
}

static int
run_sleep(char **words)
{
	uint64_t ns = 0;

	if (parse(words[0], words[1], WEIR_UNIT_NS, 0, APP_DAY, &ns) < 0)
		return -EINVAL;
	wait_ns(ns);
	return 0;
}

static int
run_help(char **words)
{
	const char *topic = words[1] ?: "";
	unsigned int count = 0;

	for (const struct command *command = commands; command->form != NULL; command++) {
		if (strncmp(command->form, topic, strlen(topic)) == 0) {
			printf("%-37s %s\n", command->form, command->help);
			count++;
		}
	}
	return count > 0 ? 0 : control_fail(EINVAL, "no command starts with '%s'", topic);
}

static int
run_quit(char **words __rte_unused)
{
	publish(engine.stopping, true);
	return 0;
}

const struct command commands[] = {
	{"start", run_start, "Start forwarding."},
	{"stop", run_stop, "Stop forwarding. Channels stay open."},
	{"set fwd io|txonly|rxonly|echo|relay", set_fwd, "Set the forward mode."},
	{"set burst N", set_burst, "Move at most N messages at a time."},
	{"set txpkts SIZE", set_txpkts, "txonly: send messages of this size."},
	{"set rate N", set_rate, "Messages/s for each channel; 0: no limit."},
	{"set count N", set_count, "txonly: send N per channel; 0: no end."},
	{"set hold N", set_hold, "rxonly: keep N messages of each channel."},
	{"listen URI [OPTIONS]", run_listen, "Accept channels. OPTIONS: key=value,..."},
	{"connect URI [COUNT] [OPTIONS]", run_connect, "Open channels, or name a relay's way on."},
	{"close ID|URI|all", run_close, "Close channels cleanly, or a listener."},
	{"show chan info|stats|credits ID|all", run_show_chan, "Properties, counters or windows."},
	{"show lcore stats [ID|all]", run_show_lcore, "Load, and the sums over channels."},
	{"show dev info [ID|all]", run_show_dev, "Devices and their limits."},
	{"show fwd stats [all]", run_show_fwd, "Messages forwarded and lost."},
	{"show config [fwd]", run_show_config, "Settings and options in effect."},
	{"clear stats", run_clear, "Count from now in what 'show' prints."},
	{"clear fwd stats [all]", run_clear, "The same."},
	{"sleep TIME", run_sleep, "Wait, as in 'sleep 500ms'."},
	{"help [WORD]", run_help, "List commands."},
	{"quit", run_quit, "Close everything cleanly, and exit."},
	{NULL, NULL, NULL},
};
