/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/show.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/config.h"
#include "common/output.h"
#include "testpmd/control.h"
#include "testpmd/engine.h"
#include "testpmd/listener.h"
#include "testpmd/sample.h"

#define KEY_WIDTH 22
#define NUMBER_WIDTH 14

typedef bool key_filter_fn(const struct weir_key_info *key);

static const struct app_args *app_args;
static uint64_t start_time;

static struct {
	struct samples channels;
	struct samples lcores;
	struct stats stats;
} baseline;

void
show_open(const struct app_args *args)
{
	app_args = args;
	start_time = rte_rdtsc();
	sample_keys_load();
}

void
show_close(void)
{
	samples_free(&baseline.channels);
	samples_free(&baseline.lcores);
}

void
show_clear_stats(void)
{
	show_close();
	baseline.channels = sample_channels(0, SHOW_ALL);
	baseline.lcores = sample_lcores(0, SHOW_ALL, start_time);
	baseline.stats = engine_stats();
}

static void
print_plain(const char *text)
{
	char *copy = app_need(strdup(text));

	fputs(app_make_plain(copy), stdout);
	free(copy);
}

static void
print_key(const char *key)
{
	printf("  %s:%*s", key, RTE_MAX(KEY_WIDTH - (int)strlen(key), 1), "");
}

static void
print_text(const char *key, const char *text)
{
	print_key(key);
	print_plain(text);
	putchar('\n');
}

static void
print_number(const char *key, uint64_t number)
{
	print_key(key);
	printf("%" PRIu64 "\n", number);
}

/* The first key from @index on that is wanted in a column; sample_key_count if there is none. */
static unsigned int
next_key(const struct sample *sample, key_filter_fn *wanted, unsigned int index, bool sending)
{
	for (; index < sample_key_count; index++)
		if (sample->has[index] && wanted(&sample_keys[index]) &&
		    (strncmp(sample_keys[index].name, "tx_", 3) == 0) == sending)
			break;
	return index;
}

/* Gives where to look for the column's next key. */
static unsigned int
print_cell(const struct sample *sample, unsigned int index)
{
	print_key(sample_keys[index].name);
	printf("%*" PRIu64, NUMBER_WIDTH, sample->values[index].number);
	return index + 1;
}

/* The tx_ keys go on the right, and all others on the left. */
static void
print_columns(const struct sample *sample, key_filter_fn *wanted)
{
	for (unsigned int left = 0, right = 0;; putchar('\n')) {
		left = next_key(sample, wanted, left, false);
		right = next_key(sample, wanted, right, true);
		if (left < sample_key_count)
			left = print_cell(sample, left);
		else if (right < sample_key_count)
			printf("%*s", (int)strlen("  :") + KEY_WIDTH + NUMBER_WIDTH, "");
		else
			return;
		if (right < sample_key_count)
			right = print_cell(sample, right);
	}
}

static bool
is_any(const struct weir_key_info *key __rte_unused)
{
	return true;
}

static bool
is_counter(const struct weir_key_info *key)
{
	return key->kind == WEIR_KEY_COUNTER;
}

/* Pollers add up just those of a channel's gauges that tell of its windows and memory. */
static bool
is_window(const struct weir_key_info *key)
{
	uint64_t sum;

	return key->kind == WEIR_KEY_GAUGE &&
	       weir_poller_get_u64(engine.workers[0].poller, key->name, &sum) == 0;
}

static double
per_second(const struct sample *sample, const char *key)
{
	double seconds = app_seconds(sample->time - sample->since);

	return seconds > 0 ? (double)sample_number(sample, key) / seconds : 0;
}

static double
percent_of_time(const struct sample *sample, const char *key)
{
	return RTE_MIN(100 * per_second(sample, key) / APP_SECOND, 100.0);
}

static void
print_rates(const struct sample *sample)
{
	printf("  Over %.1f s: received %s (%s), sent %s (%s)\n",
	       app_seconds(sample->time - sample->since),
	       app_quantity(per_second(sample, "rx_messages"), "msg/s").text,
	       app_quantity(per_second(sample, "rx_bytes"), "B/s").text,
	       app_quantity(per_second(sample, "tx_messages"), "msg/s").text,
	       app_quantity(per_second(sample, "tx_bytes"), "B/s").text);
}

static void
print_stalls(const struct sample *sample)
{
	printf("  Receiving stalled by: own reader %.1f%%, buffers %.1f%%\n",
	       percent_of_time(sample, "rx_stall_reader_ns"),
	       percent_of_time(sample, "rx_stall_buffers_ns"));
	printf("  Sending stalled by:   peer's credit %.1f%%, send queue %.1f%%, buffers %.1f%%\n",
	       percent_of_time(sample, "tx_stall_credit_ns"),
	       percent_of_time(sample, "tx_stall_sendq_ns"),
	       percent_of_time(sample, "tx_stall_buffers_ns"));
}

static void
print_chan_info(const struct sample *sample)
{
	for (unsigned int i = 0; i < sample_key_count; i++) {
		const struct weir_key_info *key = &sample_keys[i];

		if (sample->has[i] && key->kind == WEIR_KEY_TEXT)
			print_text(key->name, sample->values[i].text);
		else if (sample->has[i] && key->kind == WEIR_KEY_GAUGE && !is_window(key))
			print_number(key->name, sample->values[i].number);
	}
	if (sample->partner != 0)
		print_number("relayed_to", sample->partner);
}

static void
print_chan_stats(const struct sample *sample)
{
	print_columns(sample, is_counter);
	print_rates(sample);
	print_stalls(sample);
}

static void
print_chan_credits(const struct sample *sample)
{
	print_columns(sample, is_window);
	print_stalls(sample);
}

static int
conclude(size_t shown, const char *thing, uint64_t id)
{
	if (shown == 0 && id != SHOW_ALL)
		return control_fail(ENOENT, "there is no %s %" PRIu64, thing, id);
	if (shown == 0)
		printf("No %ss\n", thing);
	return 0;
}

static int
show_channels(uint64_t id, void (*print)(const struct sample *sample))
{
	struct samples samples = sample_channels(id == SHOW_ALL ? 0 : id, id);
	size_t count = samples.count;

	samples_subtract(&samples, &baseline.channels);
	for (size_t i = 0; i < count; i++) {
		printf("Channel %" PRIu64 " (", samples.items[i].id);
		print_plain(sample_text(&samples.items[i], "name"));
		printf(")\n");
		print(&samples.items[i]);
	}
	samples_free(&samples);
	return conclude(count, "channel", id);
}

int
show_chan_info(uint64_t id)
{
	return show_channels(id, print_chan_info);
}

int
show_chan_stats(uint64_t id)
{
	return show_channels(id, print_chan_stats);
}

int
show_chan_credits(uint64_t id)
{
	return show_channels(id, print_chan_credits);
}

int
show_lcore_stats(uint64_t id)
{
	struct samples samples = sample_lcores(id == SHOW_ALL ? 0 : id, id, start_time);
	size_t count = samples.count;

	samples_subtract(&samples, &baseline.lcores);
	for (size_t i = 0; i < count; i++) {
		const struct sample *sample = &samples.items[i];
		double busy = (double)sample_number(sample, "busy_cycles");
		double idle = (double)sample_number(sample, "idle_cycles");

		printf("Lcore %" PRIu64 " (%.1f%% busy)\n", sample->id,
		       busy > 0 ? 100 * busy / (busy + idle) : 0);
		print_columns(sample, is_any);
		print_rates(sample);
	}
	samples_free(&samples);
	return conclude(count, "forwarding lcore", id);
}

static void
print_dev(const struct weir_poller *poller, unsigned int index)
{
	struct weir_key_info key;
	char text[TARGET_TEXT_SIZE];

	for (unsigned int i = 0; weir_counter_describe(i, &key) == 0; i++)
		if (strcmp(key.scope, "device") == 0 &&
		    weir_dev_get(poller, index, key.name, text, sizeof(text)) >= 0)
			print_text(key.name, text);
}

int
show_dev_info(uint64_t id)
{
	size_t count = 0;
	char number[24];

	for (unsigned int i = 0; i < engine.worker_count; i++) {
		const struct weir_poller *poller = engine.workers[i].poller;

		if (engine.workers[i].tx_worker == NULL)
			continue;
		for (unsigned int index = 0;
		     weir_dev_get(poller, index, "number", number, sizeof(number)) >= 0; index++) {
			if (id != SHOW_ALL && id != strtoull(number, NULL, 10))
				continue;
			printf("Device %s\n", number);
			print_dev(poller, index);
			count++;
		}
	}
	return conclude(count, "device", id);
}

void
show_fwd_stats(void)
{
	struct stats stats = engine_stats();

	stats_print_since("fwd", &stats, &baseline.stats);
}

static void
print_lcores(void)
{
	printf("# lcores:");
	for (unsigned int i = 0; i < engine.worker_count; i++) {
		const struct worker *worker = &engine.workers[i];

		printf(" %u%s", worker->lcore,
		       worker->tx_worker == worker ? ""
		       : worker->tx_worker != NULL ? "(rx)"
						   : "(tx)");
	}
	putchar('\n');
}

static void
list_listeners(struct worker *worker __rte_unused, void *stream)
{
	listener_list(stream, "# listening: ");
}

/* By way of memory, because an lcore must not wait for the terminal. */
static void
print_listeners(void)
{
	char *text = NULL;
	size_t size;
	FILE *stream = app_need(open_memstream(&text, &size));

	worker_call(&engine.workers[0], list_listeners, stream);
	fclose(stream);
	for (char *rest = app_need(text); *rest != '\0'; putchar('\n'))
		print_plain(strsep(&rest, "\n"));
	free(text);
}

/* The forwarding settings are comments, so that the whole can serve as a weir.conf. */
int
show_config(bool with_options)
{
	const struct forward_settings *settings = &control_settings;

	printf("# fwd: %s, %s\n", forward_mode_names[settings->mode],
	       settings->started ? "started" : "stopped");
	printf("# burst: %" PRIu64 ", txpkts: %" PRIu64 ", rate: %" PRIu64 ", count: %" PRIu64
	       ", hold: %" PRIu64 "\n",
	       settings->burst, settings->txpkts, settings->rate, settings->count, settings->hold);
	print_lcores();
	printf("# listeners: %u, channels: %u\n", observe(engine.listeners),
	       observe(engine.streams));
	print_listeners();
	if (control_onward()[0] != '\0') {
		printf("# onward: ");
		print_plain(control_onward());
		putchar('\n');
	}
	if (with_options && app_config_print(app_args, stdout) != EXIT_SUCCESS)
		return control_fail(EIO, "the options could not be shown");
	return 0;
}
