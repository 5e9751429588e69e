/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_END_H
#define TEST_END_H

/*
 * One end of a connection on the raw driver interface: a device, two CQs, a QP
 * and some memory. Stepping moves completions and events into each end's inboxes.
 */

#include "common/check.h"
#include "common/target.h"

#define END_INBOX 1024
#define END_EVENTS 32
#define END_DEPTH 16
#define END_READ_DEPTH 4
#define ACCESS_ALL (WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_REMOTE_READ)

/* Zeroes give the defaults. */
struct end_conf {
	const char *spec;    /* In place of the target's. */
	const char *options; /* For the device, on top of that. */
	uint32_t depth;	     /* Of both queues; END_DEPTH. */
	uint32_t max_inline; /* 128. */
	uint32_t max_sges;   /* 4. */
	uint32_t cq_depth;   /* END_INBOX. */
	size_t memory;	     /* 1 MiB. */
	bool one_cq;	     /* All completions then go to "sends". */
	bool beside_pollers; /* On sim only: keeps its events from the library. */
	uint8_t rnr_retry;
	struct end *host; /* Use that end's device, CQs, memory and completion inboxes. */
};

struct wc_inbox {
	struct weir_cq *cq;
	struct weir_wc wcs[END_INBOX];
	uint32_t taken;
	uint32_t added;
};

struct end {
	struct end_conf conf;
	const struct weir_driver *driver;
	struct weir_dev *dev;
	struct weir_mr *mr; /* With every right. */
	uint8_t *memory;
	struct weir_qp *qp;
	struct weir_dev_listener *listener;
	struct uri uri; /* Of the listener. */
	struct weir_conn_param param;
	struct wc_inbox sends;
	struct wc_inbox recvs;
	struct weir_dev_event events[END_EVENTS];
	uint32_t events_taken;
	uint32_t events_added;
	struct end *next;
};

struct pair {
	struct end *a; /* Connected to b's listener. */
	struct end *b;
};

struct end *end_open(struct end_conf conf);
void end_create_qp(struct end *end);
void end_destroy_qp(struct end *end);

/* Closes every end, newest first. */
void ends_close(void);

void ends_step(void);
void ends_settle(void);
#define ENDS_WAIT(condition) STEP_PATIENTLY(ends_step(), condition)

/* Runs in each step, if set, until ends_close(). */
extern void (*ends_step_hook)(void);

const char *uri_address(const struct uri *uri);
void end_listen(struct end *end); /* At end->uri, made fresh if it is empty. */
void end_unlisten(struct end *end);
void end_connect(struct end *end, const struct uri *uri);
void end_accept(struct end *end, struct weir_request *request);

/* Connects "a" to "b" through the listener of "listening". */
void ends_join(struct end *a, struct end *b, struct end *listening);
struct pair pair_open(struct end_conf conf);

static inline uint32_t
inbox_count(const struct wc_inbox *inbox)
{
	return inbox->added - inbox->taken;
}

static inline uint32_t
end_event_count(const struct end *end)
{
	return end->events_added - end->events_taken;
}

/* These wait for the next entry, and all but the first check it. */
struct weir_wc inbox_take(struct wc_inbox *inbox);
struct weir_wc inbox_expect(struct wc_inbox *inbox, uint64_t id, enum weir_status status);
struct weir_dev_event end_expect_event(struct end *end, enum weir_dev_event_type type);

struct weir_sge end_sge(const struct end *end, size_t offset, uint32_t length);

/* A signalled request on one gather entry, or on none if that is empty. */
struct weir_send_wr send_wr(uint64_t id, enum weir_opcode opcode, const struct weir_sge *sge);

/* The same, aimed at an offset in a region of the peer's. */
struct weir_send_wr remote_wr(uint64_t id, enum weir_opcode opcode, const struct weir_sge *sge,
			      const struct weir_mr *mr, size_t offset);

/* These check that the post takes the request. */
void end_post(struct end *end, struct weir_send_wr wr);
void end_send(struct end *end, uint64_t id, size_t offset, uint32_t length);
void end_recv(struct end *end, uint64_t id, size_t offset, uint32_t length);

/* Until a peer's send would find those that were posted. end_recv() does this. */
void end_await_receives(struct end *end);

/* Receives with ids from 0, each "length" bytes on from the last. */
void end_recv_many(struct end *end, uint32_t count, uint32_t length);

/* Checks that the post takes nothing, and says "error". */
void end_expect_refusal(struct end *end, struct weir_send_wr wr, int error);

#endif /* TEST_END_H */
