/* SPDX-License-Identifier: BSD-3-Clause */

#include "blk/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_random.h>

#include "blk/client.h"
#include "common/clock.h"
#include "common/histogram.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

#define PROGRESS_NS (250 * APP_MS)

const char *const bench_pattern_names[] = {"read", "randread", "write", "randwrite", NULL};

/* A request's cookie is the number of its buffer. */
struct bench {
	const struct bench_settings *settings;
	struct blk_client *client;
	uint64_t blocks;
	uint64_t submitted;
	uint64_t completed;
	uint64_t errors;
	uint64_t cycles;
	struct {
		uint64_t offset;
		uint64_t since;
	} pending[BLK_CLIENT_DEPTH];
	struct histogram round_trips;
};

static bool
writes(const struct bench_settings *settings)
{
	return settings->pattern == BENCH_WRITE || settings->pattern == BENCH_RANDWRITE;
}

static void
submit(struct bench *bench, uint64_t buffer, uint64_t now)
{
	const struct bench_settings *settings = bench->settings;
	bool in_order = settings->pattern == BENCH_READ || settings->pattern == BENCH_WRITE;
	uint64_t block = in_order ? bench->submitted % bench->blocks : rte_rand_max(bench->blocks);
	struct blk_request request = {
		.op = writes(settings) ? BLK_OP_WRITE : BLK_OP_READ,
		.offset = block * settings->block_size,
		.length = settings->block_size,
		.buffer = buffer * settings->block_size,
		.cookie = buffer,
	};

	if (bench->submitted == settings->count || blk_client_submit(bench->client, &request) < 0)
		return;
	bench->pending[buffer].offset = request.offset;
	bench->pending[buffer].since = now;
	bench->submitted++;
}

static void
account(struct bench *bench, const struct blk_completion *completion, uint64_t now)
{
	bench->completed++;
	if (likely(completion->status == 0))
		histogram_add(&bench->round_trips, now - bench->pending[completion->cookie].since);
	else if (bench->errors++ == 0 && completion->status != -ECONNRESET)
		app_log("cannot %s at offset %" PRIu64 ": %s",
			writes(bench->settings) ? "write" : "read",
			bench->pending[completion->cookie].offset, strerror(-completion->status));
}

static double
rate(const struct bench *bench)
{
	return bench->cycles > 0 ? (double)bench->round_trips.samples / app_seconds(bench->cycles)
				 : 0;
}

static void
show_progress(const struct bench *bench)
{
	app_progress("%.1f s  %" PRIu64 " requests  %s", app_seconds(bench->cycles),
		     bench->completed, app_quantity(rate(bench), "IOPS").text);
}

static void
measure(struct bench *bench)
{
	const struct bench_settings *settings = bench->settings;
	uint64_t limit =
		settings->duration_ns != 0 ? app_cycles(settings->duration_ns) : UINT64_MAX;
	uint64_t progress_due = app_cycles(PROGRESS_NS);
	uint64_t start = rte_get_tsc_cycles();

	for (uint32_t buffer = 0; buffer < settings->depth; buffer++)
		submit(bench, buffer, start);
	while (bench->completed < bench->submitted) {
		struct blk_completion completions[BLK_BATCH];
		unsigned int count = blk_client_poll(bench->client, completions, BLK_BATCH);
		uint64_t now = rte_get_tsc_cycles();

		bench->cycles = now - start;
		for (unsigned int i = 0; i < count; i++) {
			account(bench, &completions[i], now);
			if (bench->cycles < limit && bench->errors == 0 && !app_stop_requested())
				submit(bench, completions[i].cookie, now);
		}
		if (unlikely(bench->cycles >= progress_due)) {
			show_progress(bench);
			progress_due = bench->cycles + app_cycles(PROGRESS_NS);
		}
	}
	app_progress_clear();
}

static double
round_trip_ns(const struct bench *bench, unsigned int per_mille)
{
	return app_seconds(histogram_quantile(&bench->round_trips, per_mille)) * 1e9;
}

static void
print_json(const struct bench *bench)
{
	const struct bench_settings *settings = bench->settings;
	uint64_t requests = bench->round_trips.samples;

	printf("{\"pattern\": \"%s\", \"block_size\": %u, \"depth\": %u",
	       bench_pattern_names[settings->pattern], settings->block_size, settings->depth);
	printf(", \"requests\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %.9f", requests,
	       requests * settings->block_size, app_seconds(bench->cycles));
	printf(", \"iops\": %.3f, \"bytes_per_s\": %.3f, \"errors\": %" PRIu64, rate(bench),
	       rate(bench) * settings->block_size, bench->errors);
	printf(", \"p50_ns\": %.1f, \"p99_ns\": %.1f, \"p999_ns\": %.1f}\n",
	       round_trip_ns(bench, 500), round_trip_ns(bench, 990), round_trip_ns(bench, 999));
}

static void
print_text(const struct bench *bench)
{
	const struct bench_settings *settings = bench->settings;

	printf("%s: %u B blocks at depth %u\n", bench_pattern_names[settings->pattern],
	       settings->block_size, settings->depth);
	printf("  requests    %" PRIu64 " in %.3f s\n", bench->round_trips.samples,
	       app_seconds(bench->cycles));
	printf("  rate        %s, %s\n", app_quantity(rate(bench), "IOPS").text,
	       app_quantity(rate(bench) * settings->block_size, "B/s").text);
	printf("  round trip  p50 %.1f us, p99 %.1f us, p99.9 %.1f us\n",
	       round_trip_ns(bench, 500) / 1000, round_trip_ns(bench, 990) / 1000,
	       round_trip_ns(bench, 999) / 1000);
	printf("  errors      %" PRIu64 "\n", bench->errors);
}

static bool
suits_target(const struct bench_settings *settings, const struct blk_info *info)
{
	if (writes(settings) && info->read_only)
		app_log("cannot write: the target is read-only");
	else if (settings->block_size > info->size)
		app_log("--block-size %u is more than the disk's %" PRIu64 " bytes",
			settings->block_size, info->size);
	else if (settings->block_size > info->max_length)
		app_log("--block-size %u is more than the target's limit of %u",
			settings->block_size, info->max_length);
	else if (settings->depth > info->depth)
		app_log("--depth %u is more than the target's limit of %u", settings->depth,
			info->depth);
	else
		return true;
	return false;
}

static bool
await_welcome(struct blk_client *client)
{
	while (blk_client_state(client) == BLK_CLIENT_CONNECTING) {
		if (app_stop_requested())
			blk_client_abort(client);
		blk_client_poll(client, NULL, 0);
	}
	return blk_client_state(client) == BLK_CLIENT_READY;
}

static bool
hang_up(struct blk_client *client)
{
	blk_client_close(client);
	while (blk_client_state(client) != BLK_CLIENT_DOWN)
		blk_client_poll(client, NULL, 0);
	if (blk_client_error(client) < 0)
		app_log("%s", blk_client_reason(client));
	return blk_client_error(client) == 0;
}

static int
run(struct bench *bench)
{
	const struct bench_settings *settings = bench->settings;
	const struct blk_info *info = blk_client_info(bench->client);
	int result = blk_client_connect(bench->client, settings->uri, NULL);
	bool measured;

	if (result < 0)
		return app_report_failure(-result);
	measured = await_welcome(bench->client) && suits_target(settings, info);
	if (measured) {
		bench->blocks = info->size / settings->block_size;
		measure(bench);
	}
	if (!hang_up(bench->client) || !measured)
		return EXIT_FAILURE;
	if (settings->json)
		print_json(bench);
	else
		print_text(bench);
	return bench->errors == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Zeroes would flatter storage that compresses. */
static void
fill_at_random(uint64_t *words, size_t length)
{
	for (size_t i = 0; i < length / sizeof(*words); i++)
		words[i] = rte_rand();
}

int
bench_run(struct weir_poller *poller, const struct bench_settings *settings)
{
	static struct bench bench;
	size_t length =
		RTE_ALIGN_CEIL((size_t)settings->depth * settings->block_size, sizeof(uint64_t));
	struct weir_region *region = weir_region_alloc(poller, length, WEIR_REGION_MAPPABLE);
	int status;

	if (region == NULL)
		return app_report_failure(rte_errno);
	fill_at_random(weir_region_addr(region), length);
	bench.settings = settings;
	bench.client = blk_client_create(poller, region, length);
	if (bench.client == NULL) {
		app_log("cannot make a client: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	status = run(&bench);
	blk_client_destroy(bench.client);
	return status;
}
