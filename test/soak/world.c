/* SPDX-License-Identifier: BSD-3-Clause */

/* One seed: its rounds, its clock, and the checks at its end. */

#include <stdarg.h>
#include <unistd.h>

#include <rte_malloc.h>
#include <rte_random.h>

#include "soak.h"

#define ACTORS_MAX (2 * NODES_MAX + 2 * TALKS_MAX)
#define NAP_MAX 200

/* After this many rounds with no progress, time passes fast. */
#define QUIET_ROUNDS 24

/* Short beside a keepalive_timeout, so that no live peer is taken for lost. */
#define LEAP_MAX (8 * MS)

/* Longer than all the timeouts of a connection together. */
#define STALL_MAX (10000 * MS)

/* Every seed starts at the same place in the timer wheels, whatever ran before it. */
#define CLOCK_PERIOD (WEIR_WHEEL_SLOTS * MS)

struct world world;
struct tally tally;

void
world_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fflush(stdout);
	fprintf(stderr, "%s:%d: in round %u, not so: ", file, line, world.round);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, " (last error: %s)\n", weir_last_error());
	_exit(EXIT_FAILURE);
}

void
world_note(const struct end *end, const char *what, int64_t value, const char *detail)
{
	uint64_t now = weir_sim_clock() - world.start;

	world.digest = (world.digest ^ world.digest >> 29 ^ now ^ (uint64_t)value << 32 ^ what[0]) *
		       UINT64_C(0x9e3779b97f4a7c15);
	if (likely(!world.tracing))
		return;
	printf("%5u %10.3f ms  ", world.round, (double)now / (double)MS);
	if (end != NULL)
		printf("%s %td%c on %td: ", end->talk->is_stream ? "stream" : "channel",
		       end->talk - world.talks, end->door == NULL ? 'a' : 'b',
		       end->actor.node - world.nodes);
	printf("%s %" PRId64 "%s%s\n", what, value, detail != NULL ? ": " : "", detail ?: "");
}

static uint32_t
list_actors(struct actor **actors)
{
	uint32_t count = 0;

	FOR_EACH_NODE(node) {
		actors[count++] = &node->rx_turn;
		if (node->tx_turn.step != NULL)
			actors[count++] = &node->tx_turn;
	}
	FOR_EACH_END(end)
		actors[count++] = &end->actor;
	return count;
}

/* Each that is awake takes a step, in a new order. Returns whether a poller slept. */
static bool
run_round(struct actor **actors, uint32_t count, bool may_nap)
{
	bool poller_slept = false;

	for (uint32_t left = count; left > 0; left--) {
		uint32_t drawn = below(left);
		struct actor *actor = actors[drawn];
		uint32_t progress = world.progress;

		RTE_SWAP(actors[drawn], actors[left - 1]);
		if (actor->wakes_in > 0) {
			actor->wakes_in--;
			poller_slept |= actor->is_poller;
			continue;
		}
		if (actor->node->poller == NULL)
			continue;
		actor->step(actor);
		if (!actor->is_poller && world.progress == progress)
			continue;
		audit(actor->node);
		tally.steps++;
		if (may_nap && below(256) < world.naps_in_256)
			actor->wakes_in = mostly_low(1, one_in(16) ? NAP_MAX : 8);
	}
	return poller_slept;
}

static bool
all_is_over(void)
{
	FOR_EACH_END(end)
		if (!end_is_over(end))
			return false;
	FOR_EACH_NODE(node)
		if (node->poller != NULL && !LIST_EMPTY(&node->poller->handles))
			return false;
	return true;
}

static void
report_stall(void)
{
	world.tracing = true;
	FOR_EACH_END(end)
		if (!end_is_over(end))
			world_note(end, "is stuck, with a quota of", end->quota, NULL);
	world_fail(__FILE__, __LINE__, "there is progress");
}

static uint64_t
round_time(uint32_t quiet)
{
	if (world.leaps_left > 0) {
		world.leaps_left--;
		return LEAP_MAX;
	}
	if (quiet > QUIET_ROUNDS)
		return RTE_MIN((quiet - QUIET_ROUNDS) * 200 * US, LEAP_MAX);
	return below(one_in(64) ? MS : 20 * US);
}

static void
run_rounds(void)
{
	struct actor *actors[ACTORS_MAX];
	uint32_t count = list_actors(actors);
	uint64_t last_progress = world.start;

	for (uint32_t quiet = 0; !all_is_over(); world.round++) {
		uint32_t progress = world.progress;
		bool poller_slept = run_round(actors, count, quiet < QUIET_ROUNDS);

		quiet = world.progress == progress ? quiet + 1 : 0;
		if (quiet == 0)
			last_progress = weir_sim_clock();
		else if (weir_sim_clock() - last_progress > STALL_MAX)
			report_stall();
		mishaps_step();
		weir_sim_advance(round_time(poller_slept || world.held != NULL ? 0 : quiet));
	}
}

static void
tally_node(const struct node *node)
{
	const struct weir_traffic *past = &node->poller->ports[0]->tally.past;

	tally.packed_frames += past->tx.tx_packed_frames;
	tally.bounced_frames += past->tx.tx_bounced_frames;
	tally.shrinking_frames += past->tx.tx_empty_frames;
	tally.pings += past->tx.tx_pings;
	tally.budget_waits += past->rx.rx_budget_waits;
	tally.empty_receive_pools += past->rx.rx_no_buffers;
	tally.empty_send_pools += node->poller->counters.alloc_failures;
}

/* With no connection left, the audit finds anything that is still out. */
static void
end_world(void)
{
	FOR_EACH_END(end)
		end_check_outcome(end);
	FOR_EACH_NODE(node)
		node_free_hoard(node);
	FOR_EACH_NODE(node) {
		if (node->poller == NULL)
			continue;
		audit(node);
		tally_node(node);
		weir_poller_destroy(node->poller);
	}
	FOR_EACH_END(end)
		areas_free(end);
	EXPECT_THAT(messages_foreign_in_use(), ==, 0);
}

static size_t
heap_in_use(void)
{
	struct rte_malloc_socket_stats heap;

	EXPECT(rte_malloc_get_socket_stats(0, &heap) == 0);
	return heap.heap_allocsz_bytes;
}

static bool
any_was_harmed(void)
{
	FOR_EACH_END(end)
		if (end->talk->harmed)
			return true;
	return false;
}

uint64_t
world_run(uint64_t seed, bool tracing)
{
	struct weir_sim_stats before = weir_sim_stats();
	size_t heap_before = heap_in_use();
	struct weir_sim_stats after;

	weir_sim_advance(CLOCK_PERIOD - weir_sim_clock() % CLOCK_PERIOD);
	memset(&world, 0, sizeof(world));
	world.random = seed * UINT64_C(0xd1342543de82ef95);
	world.tracing = tracing;
	world.start = weir_sim_clock();
	rte_srand(seed);

	plan_world();
	run_rounds();
	end_world();

	after = weir_sim_stats();
	EXPECT_THAT(after.devs + after.mrs + after.cqs + after.qps + after.listeners +
			    after.requests,
		    ==, 0);
	EXPECT_THAT(heap_in_use(), ==, heap_before);
	/* A transfer may be on its way when its export ends. */
	EXPECT(after.access_errors == before.access_errors || any_was_harmed());
	tally.device_faults += after.injected_faults - before.injected_faults;
	return world.digest;
}
