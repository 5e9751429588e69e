/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_AREA_H
#define TEST_AREA_H

/*
 * The fixture for transfers. An area is a region with a model of what it should hold: each
 * transfer that is accepted is applied to the models at once, in the order of the calls.
 * At the end of a test every region must be free to go.
 */

#include "chan/traffic.h"

#define TRANSFER_TEST(group, name) TEST_CASE(group, name, NULL, areas_run)
#define TRANSFER_TEST_ON_SIM(group, name) TEST_CASE(group, name, "sim", areas_run)
/* For what is slow: with whole pollers, on one target of each driver but the proxy. */
#define TRANSFER_TEST_ONCE(group, name) TEST_CASE(group, name, NULL, areas_run_once)

/* Nodes have small pools, since registering is slow in a guest, and short segments. */
#define SMALL                                                                                      \
	"max_message=16K,memory=256K,send_memory=512K,bounce_memory=64K,unpack_buffers=128,"       \
	"window_max=16,segment_size=4K,"
#define SEGMENT (4 * KIB)

/* On each side of a scene's bytes. It is odd, so that nothing is aligned. */
#define GUARD 4099

enum memory { ALLOCATED, MAPPABLE, REGISTERED, MEMORIES };

/* Each is the right that it needs. */
enum way { READ = WEIR_RIGHT_READ, WRITE = WEIR_RIGHT_WRITE };
#define BOTH_RIGHTS (WEIR_RIGHT_READ | WEIR_RIGHT_WRITE)
#define FOR_EACH_WAY(way) for (enum way way = READ; (way) <= WRITE; (way)++)

struct area {
	struct node *node;
	struct weir_region *region; /* NULL once it is freed. */
	uint8_t *bytes;
	uint8_t *model; /* NULL in a bare area. */
	size_t length;
	enum memory memory;
	struct area *next;
};

/* "a" moves bytes between its own area and the middle of "b"'s, which is exported to it. */
struct scene {
	struct probe *a;
	struct probe *b;
	struct area *near;
	struct area *far;
	struct weir_token token;
};

/* Offsets count from the end of the first guard. */
struct move {
	enum way way;
	uint64_t length;
	uint64_t near;
	uint64_t far;
	bool notify;
};

#define MOVE(...) ((struct move){.way = __VA_ARGS__})

/* What area_open() makes in this run of the test. */
extern enum memory usual_memory;

void areas_run(void (*body)(void));
void areas_run_once(void (*body)(void));
bool target_is(const char *driver);

/* That kind, unless the target cannot export it. */
enum memory exportable(enum memory memory);

struct area *area_open_bare(struct node *node, size_t length, enum memory memory); /* Zeroes. */
struct area *area_open_as(struct node *node, size_t length, enum memory memory);
struct area *area_open(struct node *node, size_t length);
struct area *area_open_exportable(struct node *node, size_t length);
int area_free(struct area *area); /* Only the region. Registered bytes last to the test's end. */

/* These change the model too. The first gives bytes that nothing has held before. */
void area_refill(struct area *area, size_t offset, size_t length);
void area_set(struct area *area, size_t offset, size_t length, uint8_t value);

bool area_is_as_modelled(const struct area *area, size_t offset, size_t length);
struct weir_token area_export(const struct area *area, const struct probe *probe, size_t offset,
			      size_t length, unsigned int rights);

struct weir_token token_make(uint32_t key, uint64_t addr, uint64_t length); /* With both rights. */
uint32_t token_key(const struct weir_token *token);
uint64_t token_addr(const struct weir_token *token);

/* "length" is that between the guards. */
struct scene scene_of(struct link link, struct area *near, struct area *far);
struct scene scene_on(struct link link, size_t length);
struct scene scene_open(const char *options, size_t length);

/* The same areas, on a new channel between the same nodes. */
struct scene scene_beside(const struct scene *scene);

/* Gives the transfer its cookie and tag, and keeps the probe's books if it is accepted. */
int submit(struct probe *probe, enum way way, struct weir_transfer transfer);

/* These keep the models too, and do not poll. The last two must be accepted. */
int try_move(const struct scene *scene, struct move move);
void start(const struct scene *scene, struct move move);
void start_list(const struct scene *scene, struct move move, const struct weir_slice *slices,
		uint32_t count);

/* Tries until it is accepted, while "b" takes what comes. */
void start_when_room(const struct scene *scene, struct move move);

static inline uint32_t
unfinished(const struct probe *probe)
{
	return probe->transfers - probe->events[WEIR_EVENT_DONE];
}

/* Waits until all that "a" started has succeeded and taken effect. */
void finish(const struct scene *scene);

/* The same, and then every area must be as modelled, to its last guard byte. */
void finish_and_compare(const struct scene *scene);
void areas_compare(void);

#endif /* TEST_AREA_H */
