/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/output.h"
#include "perf/conn.h"

static double
message_rate(uint64_t messages, uint64_t cycles)
{
	return cycles > 0 ? (double)messages / app_seconds(cycles) : 0;
}

/* A transfer's bytes go only one way, so half of its round trip would mean nothing. */
static double
latency_ns(const struct perf_test *test, const struct perf_result *result, unsigned int per_mille)
{
	double ns = app_seconds(histogram_quantile(&result->round_trips, per_mille)) * 1e9;

	return test->op == PERF_OP_MESSAGE ? ns / 2 : ns;
}

static struct app_quantity
rate_text(const struct perf_test *test, double rate)
{
	return app_quantity(rate, test->op == PERF_OP_MESSAGE ? "msg/s" : "op/s");
}

void
report_progress(const struct perf_test *test, uint64_t messages, uint64_t cycles)
{
	double rate = message_rate(messages, cycles);
	double seconds = app_seconds(cycles);
	double done = test->duration_ns != 0 ? seconds * 1e9 / (double)test->duration_ns
					     : (double)messages / (double)test->count;

	app_progress("%3.0f%%  %.1f s  %" PRIu64 " %s  %s  %s", 100 * done, seconds, messages,
		     perf_op_nouns[test->op], rate_text(test, rate).text,
		     app_quantity(rate * test->size, "B/s").text);
}

static void
print_json(const struct perf_test *test, const struct perf_result *result)
{
	double rate = message_rate(result->messages, result->cycles);

	printf("{\"test\": \"%s\", \"size\": %u, \"burst\": %u, \"channels\": %u, \"verify\": %s",
	       perf_kind_names[test->kind], test->size, test->burst, test->channels,
	       test->verify ? "true" : "false");
	printf(", \"op\": \"%s\"", perf_op_names[test->op]);
	if (test->op != PERF_OP_MESSAGE)
		printf(", \"depth\": %u, \"private\": %s", test->depth,
		       test->private ? "true" : "false");
	printf(", \"stream\": %s", test->stream ? "true" : "false");
	if (test->stream)
		printf(", \"copy\": \"%s\"", perf_copy_names[test->copy]);
	printf(", \"messages\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %.9f",
	       result->messages, result->messages * test->size, app_seconds(result->cycles));
	printf(", \"msgs_per_s\": %.3f, \"bytes_per_s\": %.3f", rate, rate * test->size);
	printf(", \"errors\": %" PRIu64 ", \"rnr\": %" PRIu64, result->errors, result->rnr);
	if (test->kind == PERF_LAT)
		printf(", \"samples\": %" PRIu64
		       ", \"p50_ns\": %.1f, \"p99_ns\": %.1f, \"p999_ns\": %.1f",
		       result->round_trips.samples, latency_ns(test, result, 500),
		       latency_ns(test, result, 990), latency_ns(test, result, 999));
	printf("}\n");
}

static void
print_heading(const struct perf_test *test)
{
	printf("%s: %u B %s ", perf_kind_names[test->kind], test->size, perf_op_nouns[test->op]);
	if (test->stream)
		printf("by %s and %s", test->copy & PERF_COPY_WRITE ? "write" : "commit",
		       test->copy & PERF_COPY_READ ? "read" : "borrow");
	else
		printf("in bursts of %u", test->burst);
	if (test->op != PERF_OP_MESSAGE)
		printf(", %u deep, between %s regions", test->depth,
		       test->private ? "private" : "mappable");
	printf(" on %u %s%s, %s checked\n", test->channels, perf_conn_noun(test->stream),
	       test->channels == 1 ? "" : "s", test->verify ? "every byte" : "sequence numbers");
}

static void
print_text(const struct perf_test *test, const struct perf_result *result)
{
	double rate = message_rate(result->messages, result->cycles);

	print_heading(test);
	printf("  %-10s%" PRIu64 " in %.3f s\n", perf_op_nouns[test->op], result->messages,
	       app_seconds(result->cycles));
	printf("  rate      %s, %s\n", rate_text(test, rate).text,
	       app_quantity(rate * test->size, "B/s").text);
	if (test->kind == PERF_LAT)
		printf("  %-10sp50 %.0f ns, p99 %.0f ns, p99.9 %.0f ns\n",
		       test->op == PERF_OP_MESSAGE ? "one way" : "each",
		       latency_ns(test, result, 500), latency_ns(test, result, 990),
		       latency_ns(test, result, 999));
	printf("  errors    %" PRIu64 ", rnr %" PRIu64 "\n", result->errors, result->rnr);
}

void
report_result(const struct perf_test *test, const struct perf_result *result)
{
	app_progress_clear();
	if (test->json)
		print_json(test, result);
	else
		print_text(test, result);
}
