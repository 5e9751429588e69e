/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/sample.h"

#include <stdlib.h>
#include <string.h>

#include "common/output.h"
#include "testpmd/engine.h"

/* Channels that an lcore reads between two turns, so that a long list does not hold it up. */
#define CHANNELS_PER_CALL 16

struct weir_key_info sample_keys[SAMPLE_KEYS_MAX];
unsigned int sample_key_count;

/* The channels from "first" to "last" are still to be read. */
struct survey {
	struct samples *samples;
	uint64_t first;
	uint64_t last;
	bool more;
};

static void
load_scope(const char *scope)
{
	struct weir_key_info info;

	for (unsigned int i = 0; weir_counter_describe(i, &info) == 0; i++) {
		if (strcmp(info.scope, scope) != 0)
			continue;
		RTE_VERIFY(sample_key_count < SAMPLE_KEYS_MAX);
		sample_keys[sample_key_count++] = info;
	}
}

void
sample_keys_load(void)
{
	load_scope("poller");
	load_scope("channel");
}

static void
samples_reserve(struct samples *samples, size_t more)
{
	samples->items = app_need(
		reallocarray(samples->items, samples->count + more, sizeof(struct sample)));
}

static int
compare_ids(const void *a, const void *b)
{
	uint64_t first = ((const struct sample *)a)->id;
	uint64_t second = ((const struct sample *)b)->id;

	return (first > second) - (first < second);
}

static void
samples_sort(struct samples *samples)
{
	if (samples->count > 0)
		qsort(samples->items, samples->count, sizeof(struct sample), compare_ids);
}

static void
read_channel(struct sample *sample, const struct stream *stream)
{
	uint64_t now = rte_rdtsc();

	*sample = (struct sample){
		.id = stream->number,
		.partner = stream->partner != NULL ? stream->partner->number : 0,
		.since = stream->rx.open_time ?: now,
		.time = now,
	};
	for (unsigned int i = 0; i < sample_key_count; i++) {
		const struct weir_key_info *key = &sample_keys[i];
		char text[TARGET_TEXT_SIZE] = "";

		sample->has[i] = strcmp(key->scope, "channel") == 0;
		if (sample->has[i] && key->kind == WEIR_KEY_TEXT) {
			weir_chan_get(stream->chan, key->name, text, sizeof(text));
			sample->values[i].text = app_need(strdup(text));
		} else if (sample->has[i]) {
			weir_chan_get_u64(stream->chan, key->name, &sample->values[i].number);
		}
	}
}

static void
survey_step(struct worker *worker, void *argument)
{
	struct survey *survey = argument;
	struct samples *samples = survey->samples;
	uint64_t next = UINT64_MAX;
	const struct stream *stream;

	LIST_FOREACH(stream, &worker->streams, rx.link) {
		if (stream->rx.state < STREAM_CONNECTING || stream->chan == NULL ||
		    stream->number < survey->first || stream->number > survey->last)
			continue;
		if (stream->number - survey->first < CHANNELS_PER_CALL)
			read_channel(&samples->items[samples->count++], stream);
		else
			next = RTE_MIN(next, stream->number);
	}
	survey->first = next;
	survey->more = next != UINT64_MAX;
}

struct samples
sample_channels(uint64_t first, uint64_t last)
{
	struct samples samples = {0};

	for (unsigned int i = 0; i < engine.worker_count; i++) {
		for (struct survey survey = {&samples, first, last, true}; survey.more;) {
			samples_reserve(&samples, CHANNELS_PER_CALL);
			worker_call(&engine.workers[i], survey_step, &survey);
		}
	}
	samples_sort(&samples);
	return samples;
}

struct samples
sample_lcores(uint64_t first, uint64_t last, uint64_t since)
{
	struct samples samples = {0};

	samples_reserve(&samples, engine.worker_count);
	for (unsigned int i = 0; i < engine.worker_count; i++) {
		const struct worker *worker = &engine.workers[i];
		struct sample *sample = &samples.items[samples.count];

		if (worker->lcore < first || worker->lcore > last)
			continue;
		*sample = (struct sample){.id = worker->lcore, .since = since, .time = rte_rdtsc()};
		for (unsigned int k = 0; k < sample_key_count; k++)
			sample->has[k] = sample_keys[k].kind != WEIR_KEY_TEXT &&
					 weir_poller_get_u64(worker->poller, sample_keys[k].name,
							     &sample->values[k].number) == 0;
		samples.count++;
	}
	samples_sort(&samples);
	return samples;
}

void
samples_subtract(struct samples *samples, const struct samples *baseline)
{
	for (size_t i = 0; i < samples->count && baseline->count > 0; i++) {
		struct sample *sample = &samples->items[i];
		const struct sample *base = bsearch(sample, baseline->items, baseline->count,
						    sizeof(struct sample), compare_ids);

		if (base == NULL)
			continue;
		sample->since = RTE_MAX(sample->since, base->time);
		for (unsigned int k = 0; k < sample_key_count; k++)
			if (sample_keys[k].kind == WEIR_KEY_COUNTER)
				sample->values[k].number -=
					RTE_MIN(base->values[k].number, sample->values[k].number);
	}
}

void
samples_free(struct samples *samples)
{
	for (size_t i = 0; i < samples->count; i++)
		for (unsigned int k = 0; k < sample_key_count; k++)
			if (samples->items[i].has[k] && sample_keys[k].kind == WEIR_KEY_TEXT)
				free(samples->items[i].values[k].text);
	free(samples->items);
	*samples = (struct samples){0};
}

static unsigned int
key_index(const char *key)
{
	unsigned int index = 0;

	while (index < sample_key_count && strcmp(sample_keys[index].name, key) != 0)
		index++;
	RTE_VERIFY(index < sample_key_count);
	return index;
}

uint64_t
sample_number(const struct sample *sample, const char *key)
{
	return sample->values[key_index(key)].number;
}

const char *
sample_text(const struct sample *sample, const char *key)
{
	return sample->values[key_index(key)].text;
}
