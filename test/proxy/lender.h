/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_LENDER_H
#define TEST_LENDER_H

/*
 * The fixture for weir-proxyd. A test runs once for each of its setups, in the world of
 * chan/world.h, with a daemon of its own. Its nodes and ends are that daemon's clients unless they
 * are "direct", on plain shm. Afterwards the daemon must hold nothing, and have dropped only those
 * that the test expected.
 *
 * A driver's events go either to nodes or to ends, so a test has only one of the two on each.
 */

#include "chan/world.h"
#include "common/pattern.h"

struct setup {
	const char *options; /* The daemon's, each followed by a comma. */
	const char *dev;     /* NULL for shm, with links of LINK_RING bytes. */
	bool streams;
	bool paced; /* For a test with timeouts: see common/pace.h. */
};

#define SETUP(...)                                                                                 \
	{                                                                                          \
		.options = __VA_ARGS__                                                             \
	}

#define LINK_RING (128 * KIB)

/* The least staging there is: four blocks, each of one segment. */
#define SCARCE "staging=256K,"
#define SCARCE_STAGING (256 * KIB)
#define BLOCK (64 * KIB)

#define EAGER "eager_completion=on,"

/* What a pool of staging starts with. A CQ has one for sends, and one for receives. */
#define FIRST_AREA (256 * KIB)

#define PROXY_TEST(group, name, ...)                                                               \
	static void group##_##name##_run(void (*body)(void))                                       \
	{                                                                                          \
		static const struct setup setups[] = {__VA_ARGS__};                                \
                                                                                                   \
		for (size_t i = 0; i < RTE_DIM(setups); i++)                                       \
			lender_run(body, &setups[i]);                                              \
	}                                                                                          \
	TEST_CASE(group, name, "shm", group##_##name##_run)

void lender_run(void (*body)(void), const struct setup *setup);

/* Runs in each step, if set, until the test's body returns. */
extern void (*lender_step_hook)(void);

/* Kills the daemon and starts another. */
void lender_restart(void);

/* Between these the daemon is stopped, so nothing may call it or ask for a count. */
void lender_pause(void);
void lender_resume(void);

void lender_expect_drop(void);

/* From telemetry: a key of /weir/proxy/info, and one of /weir/proxy/client summed over all. */
uint64_t lender_info(const char *key);
uint64_t lender_count(const char *key);

/* Direct peers */

struct end *end_open_direct(struct end_conf conf);
struct node *node_open_direct(const char *options);

/* "a" is a client, and "b" is direct if the daemon's device is shm. */
struct pair pair_open_across(struct end_conf conf);

/* The same, where "a" is another QP on the device and CQs of "host". */
struct pair pair_open_beside(struct end *host);

/* Either node may be direct. */
struct link link_across(struct node *a, struct node *b);

/* Between these a direct end is not polled, so its link fills up. */
void end_stop(struct end *end);
void end_resume(struct end *end);

/* Requests whose bytes are the pattern of their ID, at the same offset in both ends' memory. */

void pair_write(struct pair pair, uint64_t id, size_t offset, uint32_t length, uint8_t flags);

static inline bool
pair_has_written(struct pair pair, uint64_t id, size_t offset, uint32_t length)
{
	return pattern_matches(pair.b->memory + offset, length, id, 0);
}

#endif /* TEST_LENDER_H */
