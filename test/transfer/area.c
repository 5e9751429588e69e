/* SPDX-License-Identifier: BSD-3-Clause */

#include "area.h"

#include <stdlib.h>

#include "common/pattern.h"

enum memory usual_memory;

static struct area *areas;

bool
target_is(const char *driver)
{
	return strcmp(target_driver(target), driver) == 0;
}

/* Areas */

enum memory
exportable(enum memory memory)
{
	return memory == REGISTERED && target_is_proxy() ? ALLOCATED : memory;
}

struct area *
area_open_bare(struct node *node, size_t length, enum memory memory)
{
	struct area *area = calloc(1, sizeof(*area));

	CHECK(area != NULL);
	*area = (struct area){.node = node, .length = length, .memory = memory, .next = areas};
	areas = area;
	if (memory == REGISTERED) {
		area->bytes = calloc(1, length);
		area->region = weir_region_register(node->tx_poller, area->bytes, length);
		CHECK(area->region != NULL && weir_region_addr(area->region) == area->bytes);
	} else {
		area->region = weir_region_alloc(node->tx_poller, length,
						 memory == MAPPABLE ? WEIR_REGION_MAPPABLE : 0);
		CHECK(area->region != NULL);
		area->bytes = weir_region_addr(area->region);
	}
	return area;
}

struct area *
area_open_as(struct node *node, size_t length, enum memory memory)
{
	struct area *area = area_open_bare(node, length, memory);

	area->model = malloc(length);
	CHECK(area->model != NULL);
	area_refill(area, 0, length);
	return area;
}

struct area *
area_open(struct node *node, size_t length)
{
	return area_open_as(node, length, usual_memory);
}

struct area *
area_open_exportable(struct node *node, size_t length)
{
	return area_open_as(node, length, exportable(usual_memory));
}

int
area_free(struct area *area)
{
	int error = weir_region_free(area->region);

	if (error == 0)
		area->region = NULL;
	return error;
}

void
area_refill(struct area *area, size_t offset, size_t length)
{
	static uint32_t seed;

	pattern_fill(area->model + offset, length, ++seed, 0);
	memcpy(area->bytes + offset, area->model + offset, length);
}

void
area_set(struct area *area, size_t offset, size_t length, uint8_t value)
{
	memset(area->model + offset, value, length);
	memset(area->bytes + offset, value, length);
}

bool
area_is_as_modelled(const struct area *area, size_t offset, size_t length)
{
	return memcmp(area->bytes + offset, area->model + offset, length) == 0;
}

struct weir_token
area_export(const struct area *area, const struct probe *probe, size_t offset, size_t length,
	    unsigned int rights)
{
	struct weir_token token;

	CHECK(weir_chan_export(probe->chan, area->region, offset, length, rights, &token) == 0);
	return token;
}

static bool
area_lives(const struct area *area)
{
	return area->region != NULL && area->node->poller != NULL;
}

void
areas_compare(void)
{
	for (const struct area *area = areas; area != NULL; area = area->next) {
		size_t at = 0;

		if (!area_lives(area) || area->model == NULL ||
		    area_is_as_modelled(area, 0, area->length))
			continue;
		while (at < area->length && area_is_as_modelled(area, at, 1))
			at++;
		FAIL("byte %zu of an area of %zu is not as modelled", at, area->length);
	}
}

static struct area *
area_of(const struct weir_region *region)
{
	for (struct area *area = areas; area != NULL; area = area->next)
		if (area_lives(area) && area->region == region)
			return area;
	FAIL("no area has that region");
}

/* Tokens, laid out here so that a change to the format fails a test. */
struct claim {
	uint8_t head[4];
	rte_be32_t key;
	rte_be64_t addr;
	rte_be64_t length;
	uint64_t zero;
};

struct weir_token
token_make(uint32_t key, uint64_t addr, uint64_t length)
{
	const struct claim claim = {{1, BOTH_RIGHTS},
				    rte_cpu_to_be_32(key),
				    rte_cpu_to_be_64(addr),
				    rte_cpu_to_be_64(length),
				    0};
	struct weir_token token;

	memcpy(&token, &claim, sizeof(token));
	return token;
}

uint32_t
token_key(const struct weir_token *token)
{
	struct claim claim;

	memcpy(&claim, token, sizeof(claim));
	return rte_be_to_cpu_32(claim.key);
}

uint64_t
token_addr(const struct weir_token *token)
{
	struct claim claim;

	memcpy(&claim, token, sizeof(claim));
	return rte_be_to_cpu_64(claim.addr);
}

/* Scenes */

struct scene
scene_of(struct link link, struct area *near, struct area *far)
{
	return (struct scene){
		link.a, link.b, near, far,
		area_export(far, link.b, GUARD, far->length - 2 * GUARD, BOTH_RIGHTS)};
}

struct scene
scene_on(struct link link, size_t length)
{
	return scene_of(link, area_open(link.a->node, length + 2 * GUARD),
			area_open_exportable(link.b->node, length + 2 * GUARD));
}

struct scene
scene_open(const char *options, size_t length)
{
	char all[256];

	snprintf(all, sizeof(all), SMALL "%s", options);
	return scene_on(link_open(all), length);
}

struct scene
scene_beside(const struct scene *scene)
{
	return scene_of(link_between(scene->a->node, scene->b->node), scene->near, scene->far);
}

/* Transfers */

static void
note_accepted(struct probe *probe, enum way way, const struct weir_transfer *transfer)
{
	uint32_t length = 0;

	for (uint32_t i = 0; i < transfer->nb_slices; i++)
		length += transfer->slices[i].length;
	probe->transfer_lengths[probe->transfers++ % LENGTHS_KEPT] = length;
	if (transfer->flags & WEIR_TRANSFER_NOTIFY) {
		probe->lengths[probe->sent % LENGTHS_KEPT] = length;
		probe->notices[probe->sent++ % LENGTHS_KEPT] = way;
	}
}

/* The library gets copies that are wiped after the call, which it must not look at again. */
int
submit(struct probe *probe, enum way way, struct weir_transfer transfer)
{
	static struct weir_slice slices[WEIR_SLICES_MAX + 1];
	static struct weir_token token;
	size_t size = transfer.nb_slices * sizeof(*slices);
	int error;

	if (size != 0)
		transfer.slices = memcpy(slices, transfer.slices, size);
	token = *transfer.token;
	transfer.token = &token;
	transfer.cookie = wide_number(probe->transfers);
	transfer.tag = wide_number(probe->sent);
	error = (way == WRITE ? weir_transfer_write : weir_transfer_read)(probe->chan, &transfer);
	if (error == 0)
		note_accepted(probe, way, &transfer);
	memset(slices, 0xff, size);
	memset(&token, 0xff, sizeof(token));
	return error;
}

static int
try_list(const struct scene *scene, struct move move, const struct weir_slice *slices,
	 uint32_t count)
{
	int error = submit(scene->a, move.way,
			   (struct weir_transfer){slices, count,
						  .flags = move.notify ? WEIR_TRANSFER_NOTIFY : 0,
						  .token = &scene->token, .offset = move.far});

	if (error != 0 || scene->far->model == NULL)
		return error;
	for (uint32_t i = 0; i < count; move.far += slices[i++].length) {
		uint8_t *near = area_of(slices[i].region)->model + slices[i].offset;
		uint8_t *far = scene->far->model + GUARD + move.far;

		memcpy(move.way == WRITE ? far : near, move.way == WRITE ? near : far,
		       slices[i].length);
	}
	return 0;
}

int
try_move(const struct scene *scene, struct move move)
{
	struct weir_slice slice = {scene->near->region, GUARD + move.near, move.length};

	return try_list(scene, move, &slice, 1);
}

void
start(const struct scene *scene, struct move move)
{
	CHECK_EQ(try_move(scene, move), 0);
}

void
start_list(const struct scene *scene, struct move move, const struct weir_slice *slices,
	   uint32_t count)
{
	CHECK_EQ(try_list(scene, move, slices, count), 0);
}

void
start_when_room(const struct scene *scene, struct move move)
{
	int error;

	WAIT((error = try_move(scene, move)) != -EAGAIN || (take(scene->b, UINT32_MAX), false));
	CHECK_EQ(error, 0);
}

/* That a write is done does not say that it has landed, but a later message does. */
void
finish(const struct scene *scene)
{
	transfer(scene->a, 1);
	WAIT(unfinished(scene->a) == 0);
	CHECK_EQ(scene->a->transfer_status, 0);
}

void
finish_and_compare(const struct scene *scene)
{
	finish(scene);
	areas_compare();
}

/* The fixture */

static void (*test_body)(void);

static void
run_body(void)
{
	static const char *const names[] = {"allocated", "mappable", "registered"};
	static char variant[64];

	snprintf(variant, sizeof(variant), "%s, in %s memory", test_variant, names[usual_memory]);
	test_variant = variant;
	test_body();
	for (struct area *area = areas; area != NULL; area = area->next)
		if (area_lives(area))
			CHECK_EQ(area_free(area), 0);
	for (struct area *next; areas != NULL; areas = next) {
		const struct node *node = areas->node;

		if (node->poller != NULL)
			CHECK(node_get(node, "regions") == 0 && node_get(node, "exports") == 0 &&
			      node_get(node, "region_memory") == 0);
		next = areas->next;
		if (areas->memory == REGISTERED)
			free(areas->bytes);
		free(areas->model);
		free(areas);
	}
}

static void
run_with(void (*body)(void), enum memory memory, bool split)
{
	test_body = body;
	usual_memory = memory;
	world_run_as(run_body, (struct world){.kind = WEIR_KIND_CHAN, .split = split});
}

/* Only shm treats mappable memory in a way of its own. */
void
areas_run(void (*body)(void))
{
	run_with(body, ALLOCATED, false);
	run_with(body, REGISTERED, true);
	if (target_is("shm")) {
		run_with(body, MAPPABLE, false);
		run_with(body, MAPPABLE, true);
	}
}

void
areas_run_once(void (*body)(void))
{
	unsigned int first = 0;

	while (!target_is(target_driver(target_selected(first))))
		first++;
	if (target != target_selected(first) && !target_is_proxy())
		return;
	run_with(body, REGISTERED, false);
	if (target_is("shm"))
		run_with(body, MAPPABLE, false);
}
