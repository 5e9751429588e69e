/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_WORLD_H
#define TEST_WORLD_H

/*
 * The fixture for channels and streams: pollers that one thread polls in turn. Each test
 * of channels runs with whole pollers and then with split ones. Every event is checked
 * against the rules of weir.h, and at the end every resource must be back.
 */

#include <errno.h>
#include <string.h>
#include <sys/types.h>

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "common/cases.h"
#include "common/end.h"
#include "sim/sim.h"

#define CHAN_TEST(suite, name) TEST_CASE(suite, name, NULL, world_run)
#define CHAN_TEST_WHOLE(suite, name) TEST_CASE(suite, name, NULL, world_run_whole)
#define CHAN_TEST_ON_SIM(suite, name) TEST_CASE(suite, name, "sim", world_run)

/* Nodes have these unless told otherwise, and no keepalive or window shrinking. */
#define FRAME (2 * KIB)
#define MAX_MESSAGE (256 * KIB)

#define CONTROL_RESERVE 3

/* Options that make each message one frame, in a window that never changes. */
#define FIXED_WINDOW(frames) "pack_max=0,window_min=" #frames ",window_max=" #frames

#define EVENT_TYPES (WEIR_EVENT_LISTENER_FAILED + 1)
#define LENGTHS_KEPT 8192

/* A poller, or a split pair. */
struct node {
	const char *spec; /* Of its device. */
	struct weir_poller *poller;
	struct weir_poller *tx_poller; /* The same, unless split. */
	struct weir_listener *listener;
	struct uri uri;
	bool frozen; /* It is not polled. */
	uint16_t max_events;
	uint32_t listener_failures;
	struct probe *arrival; /* The latest channel from its listener, until claimed. */
	struct node *next;
};

/* One end of a channel or stream, and what has happened to it. It is that end's context. */
struct probe {
	struct weir_chan *chan; /* One of these two is NULL. */
	struct weir_stream *stream;
	struct node *node;
	struct probe *peer;
	uint32_t events[EVENT_TYPES];
	int status;
	uint64_t discarded;
	bool released;
	void (*on_event)(struct probe *probe, const struct weir_event *event);

	/* For traffic.h, which counts messages, and stream/flow.h, which counts bytes. */
	uint32_t salt;
	uint32_t min_length;
	uint32_t max_length;
	uint32_t sent;
	uint32_t received;
	int tx_error; /* Why the latest offer fell short. */
	uint32_t lengths[LENGTHS_KEPT];
	uint8_t notices[LENGTHS_KEPT]; /* The right that each tells of, or 0 for a message. */

	/* For transfer/area.h. Each that was accepted must have its WEIR_EVENT_DONE. */
	uint32_t transfers;
	uint32_t transfers_failed;
	int transfer_status; /* Of the latest that is done. */
	uint32_t transfer_lengths[LENGTHS_KEPT];

	struct probe *next;
};

struct link {
	struct probe *a; /* The connector. */
	struct probe *b;
};

extern struct world {
	enum weir_kind kind; /* What node_listen() and probe_connect() make. */
	bool split;
	bool hurried;		/* Simulated time passes fast, for tests of timeouts. */
	bool device_may_object; /* A misbehaving peer is going to raise sim's counts of mistakes. */
	/* No poller runs ahead of the control thread, so a stall there uses up no timeout. */
	bool in_lockstep;
	bool keeps_alive; /* A node has been given a keepalive_timeout. */
	bool unpaced; /* No step waits for weir-proxyd, which the test stops or takes stock of. */
} world;

void world_run_as(void (*body)(void), struct world how);
void world_run(void (*body)(void));
void world_run_whole(void (*body)(void)); /* Not again with split pollers. */

#define step ends_step
#define WAIT ENDS_WAIT

void settle(void);

/* Polls for that long, in a hurry. Time for which the process was held up hardly counts. */
void pass_time(uint64_t ns);

/* Options go on top of the suite's and the target's. */
struct node *node_create(const char *options); /* With no device yet. */
int node_open_dev(struct node *node, const char *options);
struct node *node_open_with(const char *options, const char *dev_options);
struct node *node_open(const char *options);

void node_poll(struct node *node);
void node_listen(struct node *node, const char *options); /* At node->uri, fresh if empty. */
void node_unlisten(struct node *node);
void node_destroy(struct node *node);
struct probe *node_await_arrival(struct node *node);
struct weir_dev *node_dev(const struct node *node);
uint64_t node_get(const struct node *node, const char *key);

/* NULL if the call fails. */
struct probe *probe_connect(struct node *node, const struct uri *uri, const char *options);
void probe_release(struct probe *probe);
void probe_forget(struct probe *probe); /* Releases and frees one that has closed. */
uint64_t probe_get(const struct probe *probe, const char *key);
const char *probe_text(const struct probe *probe, const char *key); /* Until the next call. */
const char *probe_reason(const struct probe *probe);
struct weir_qp *probe_qp(const struct probe *probe);
void probe_set_quirks(const struct probe *probe, uint32_t quirks);

static inline bool
probe_is_closed(const struct probe *probe)
{
	return probe->events[WEIR_EVENT_CLOSED] != 0;
}

void probe_await_writable(struct probe *probe);

/* A cookie or tag that fills 64 bits. The first is 0, which must be as good as any other. */
static inline uint64_t
wide_number(uint32_t number)
{
	return number * UINT64_C(0x9e3779b97f4a7c15);
}

#define EXPECT_CLOSED(probe, expected)                                                             \
	do {                                                                                       \
		WAIT(probe_is_closed(probe));                                                      \
		if ((probe)->status != (expected))                                                 \
			FAIL("closed with %d (%s), not %s", (probe)->status, probe_reason(probe),  \
			     #expected);                                                           \
	} while (0)

/* Each returns once both ends are writable. */
struct link link_up(struct probe *a, struct probe *b);
struct link link_between(struct node *a, struct node *b);
struct link link_open_with(const char *options, const char *dev_options); /* On two new nodes. */
struct link link_open(const char *options);

/* A connector, and its request at a listener that answers by hand. */
struct link request_pending(const char *connect_options);
void accept_onto(struct probe *request, struct node *node, const char *options);

/* Closes "a", and waits for a clean end of both. */
void link_close(struct link link);
void link_release(struct link link);

/* For a forked child: whether a call that "failed" did so because of the fork. */
bool refused_in_child(bool failed);
void expect_success(pid_t child);

#endif /* TEST_WORLD_H */
