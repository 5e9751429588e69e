/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_SOAK_H
#define TEST_SOAK_H

/*
 * The simulator. A seed makes a world of pollers on sim devices, and the applications that use
 * them. One thread lets each take steps in a drawn order. doc/simulator.md says what is checked.
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_errno.h>

#include "chan/chan.h"
#include "common/pattern.h"
#include "sim/sim.h"
#include "stream/stream.h"
#include "tally.h"

#define NODES_MAX 4
#define TALKS_MAX 8
#define ITEMS_MAX 160
#define HOARD_MAX 64
#define AREA_SIZE 8192
#define OPTIONS_MAX 384

#define US UINT64_C(1000)
#define MS WEIR_NS_PER_MS

/* What takes steps. It lets rounds pass while it sleeps. */
struct actor {
	void (*step)(struct actor *actor);
	uint32_t wakes_in;
	bool is_poller;
	struct node *node;
};

/* A message that the application keeps for a while. */
struct hoarded {
	struct rte_mbuf *message;
	uint32_t seed;
};

/* A poller or a split pair, with one device. */
struct node {
	struct actor rx_turn;
	struct actor tx_turn;
	struct weir_poller *poller; /* NULL once it is destroyed. */
	bool has_imm;
	bool removed;
	uint32_t send_bytes; /* That its send pool holds. */
	uint32_t nb_hoarded;
	struct hoarded hoard[HOARD_MAX];
};

/* A message or a notice, as the peer must get it. */
struct item {
	uint32_t length;
	uint8_t right; /* 0 for a message. */
	/* How far the sender's transfers before it reach in the two areas. */
	uint16_t written;
	uint16_t read;
};

struct move {
	uint16_t offset;
	uint16_t length;
	bool is_read;
};

/* Transfers go through these once, from start to end, at the same offset at both ends. */
struct areas {
	uint8_t for_peers_writes[AREA_SIZE];
	uint8_t for_peers_reads[AREA_SIZE];
	uint8_t write_source[AREA_SIZE];
	uint8_t read_sink[AREA_SIZE];
};

enum parting {
	PARTS_AFTER_PEER,
	PARTS_WHEN_SENT,
	PARTS_WHEN_BOTH_DONE,
	PARTS_BY_SHUTDOWN, /* Streams only. */
};

/* One end of a channel or a stream, and the application behind it. */
struct end {
	struct actor actor; /* Its node is the one that it runs on. */
	struct talk *talk;
	struct end *peer;
	uint32_t salt;

	/* The plan. */
	char options[OPTIONS_MAX];
	struct node *door; /* Where an acceptor listens. NULL for the connector. */
	uint32_t quota;	   /* Calls that are still to succeed. */
	uint32_t longest;
	uint32_t burst;
	uint32_t transfers_in_16;
	enum parting parting;

	bool started;
	struct weir_listener *listener;
	struct weir_chan *chan;
	struct weir_stream *stream;
	uint32_t seen; /* A bit for each type of event. */
	int status;
	uint64_t discarded;
	bool answered;
	bool readable;
	bool writable;
	bool parted;
	bool aborted; /* While it was open. */
	bool at_eof;
	bool drained;
	bool released;
	uint32_t quirks;

	/* Items on a channel, and bytes on a stream. */
	uint32_t sent;
	uint32_t received;
	struct item items[ITEMS_MAX];

	struct areas *areas;
	struct weir_region *region;
	struct weir_token token;
	bool exported;
	uint16_t written; /* By this end's transfers, as far as they were accepted. */
	uint16_t read;
	uint16_t peer_written; /* By the peer's, as far as that was checked. */
	uint16_t peer_read;
	uint32_t nb_moves;
	uint32_t moves_done;
	bool move_failed;
	uint32_t placed_before; /* A stream's "sent", at its latest placement. */
	struct move moves[ITEMS_MAX];
};

struct talk {
	bool is_stream;
	bool harmed; /* Something was done to it that may keep it from closing cleanly. */
	bool to_be_aged;
	struct end ends[2]; /* The connector, and the acceptor. */
};

extern struct world {
	uint64_t random;
	bool tracing;
	uint64_t digest;
	uint64_t start;
	uint32_t round;
	uint32_t progress; /* Rises whenever an application gets on. */

	bool keeps_alive;
	uint32_t naps_in_256;
	uint32_t hoards_in_16;
	uint32_t mishaps_left;
	bool mishaps_harm;
	struct end *held; /* Its QP is held back, until round "held_until". */
	uint32_t held_until;
	bool has_frozen;
	uint32_t leaps_left; /* Rounds in which time passes fast, though a poller sleeps. */

	uint32_t nb_nodes;
	uint32_t nb_talks;
	struct node nodes[NODES_MAX];
	struct talk talks[TALKS_MAX];
} world;

/* Chance: SplitMix64. */

static inline uint32_t
below(uint32_t bound)
{
	uint64_t bits = world.random += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return ((bits ^ bits >> 31) >> 32) * bound >> 32;
}

static inline bool
one_in(uint32_t count)
{
	return below(count) == 0;
}

static inline uint32_t
between(uint32_t least, uint32_t most)
{
	return least + below(most - least + 1);
}

/* The same range, with the low end far more likely. */
static inline uint32_t
mostly_low(uint32_t least, uint32_t most)
{
	return least + below(((most - least) >> below(rte_fls_u32(most - least) + 1)) + 1);
}

/* world.c */

/* Returns a digest of all that happened. A failed check ends the process. */
uint64_t world_run(uint64_t seed, bool tracing);

__rte_noreturn __rte_format_printf(3, 4) void world_fail(const char *file, int line,
							 const char *format, ...);

#define EXPECT(condition)                                                                          \
	do {                                                                                       \
		if (unlikely(!(condition)))                                                        \
			world_fail(__FILE__, __LINE__, "%s", #condition);                          \
	} while (0)

#define EXPECT_THAT(left, relation, right)                                                         \
	do {                                                                                       \
		int64_t left_value = (left);                                                       \
		int64_t right_value = (right);                                                     \
                                                                                                   \
		if (unlikely(!(left_value relation right_value)))                                  \
			world_fail(__FILE__, __LINE__, "%s %s %s, with %" PRId64 " and %" PRId64,  \
				   #left, #relation, #right, left_value, right_value);             \
	} while (0)

/* Enters something in the digest and the trace. Either of "end" and "detail" may be NULL. */
void world_note(const struct end *end, const char *what, int64_t value, const char *detail);

static inline void
world_advance(const struct end *end, const char *what, int64_t value)
{
	world.progress++;
	world_note(end, what, value, NULL);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define FOR_EACH_END(end)                                                                          \
	for (struct talk *talk = world.talks; talk < world.talks + world.nb_talks; talk++)         \
		for (struct end *end = talk->ends; (end) < talk->ends + 2; (end)++)

#define FOR_EACH_NODE(node)                                                                        \
	for (struct node *node = world.nodes; (node) < world.nodes + world.nb_nodes; (node)++)

/* NOLINTEND(bugprone-macro-parentheses) */

/* plan.c */

/* Draws the world, and creates its pollers. */
void plan_world(void);

/* node.c */

void node_poll_rx(struct actor *actor);
void node_poll_tx(struct actor *actor);

/* Frees the message, now or later. */
void node_dispose(struct node *node, struct rte_mbuf *message, uint32_t seed);
void node_free_hoard(struct node *node);

/* end.c */

void end_step(struct actor *actor);
void end_take_event(struct end *end, const struct weir_event *event, bool from_tx_poller);
void end_abort(struct end *end);
void end_release(struct end *end);
bool end_is_over(const struct end *end);

/* Once both ends are over. */
void end_check_outcome(const struct end *end);

static inline bool
end_saw(const struct end *end, enum weir_event_type type)
{
	return end->seen & WEIR_EVENT_BIT(type);
}

/* NULL unless the application has the handle. */
static inline struct weir_conn *
end_conn(const struct end *end)
{
	if (end->released)
		return NULL;
	if (end->chan != NULL)
		return &end->chan->conn;
	return end->stream != NULL ? &end->stream->conn : NULL;
}

static inline bool
end_is_open(const struct end *end)
{
	return end_conn(end) != NULL && end_conn(end)->state == CONN_OPEN;
}

/* messages.c */

void messages_start(void);
void messages_send(struct end *end);
void messages_receive(struct end *end);

/* Of the pool that is not Weir's. */
uint32_t messages_foreign_in_use(void);

/* transfers.c */

void transfers_export(struct end *end);

/* Returns false, with nothing done, if it cannot make one. */
bool transfers_send(struct end *end);
void transfers_take_done(struct end *end, const struct weir_event *event);

/* The peer's transfers have reached this far. Checks what was written, and reuses what was read. */
void transfers_passed(struct end *end, uint16_t written, uint16_t read);

/* After its closed event, and at the very end. */
void areas_retire(struct end *end);
void areas_free(struct end *end);

/* bytes.c */

void bytes_send(struct end *end);
void bytes_receive(struct end *end);

/* Moves the counts of a stream that has just opened up to their wrap. */
void bytes_age(struct talk *talk);

/* mishaps.c */

/* Between rounds. */
void mishaps_step(void);
void mishaps_lift_hold(void);

/* audit.c */

/* The conservation laws, of a node and of every connection that has an end there. */
void audit(const struct node *node);

#endif /* TEST_SOAK_H */
