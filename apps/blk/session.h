/* SPDX-License-Identifier: BSD-3-Clause */

/* The target's end of one client's channel. */

#ifndef BLK_SESSION_H
#define BLK_SESSION_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include <weir.h>

#include "blk/buffers.h"
#include "blk/disk.h"
#include "blk/protocol.h"

#define SESSION_DEPTH 128u
#define SESSION_MAX_LENGTH (1u << 20)

/* A read keeps its place after the reply, until its bytes have left. */
#define SESSION_REQUESTS (2 * SESSION_DEPTH)

/* What the sessions share. */
struct service {
	struct weir_poller *poller;
	const struct file *file;
	struct disk *disk;
	struct blk_id run_id;
	LIST_HEAD(, session) sessions;
};

enum session_state {
	SESSION_AWAITS_HELLO,
	SESSION_OWES_WELCOME,
	SESSION_SERVING,
	SESSION_HALTED, /* It starts nothing more, and drops what arrives. */
};

struct request {
	struct io io;
	rte_be32_t id;
	uint64_t remote; /* Where the bytes are in the client's export. */
	uint8_t holds;	 /* One for the reply, and one for a read's transfer. */
};

struct session {
	LIST_ENTRY(session) link;
	struct service *service;
	struct weir_chan *chan;
	char peer[96];
	enum session_state state;
	bool closed;
	bool failed;

	struct blk_wire_hello hello;
	int refusal;  /* For the welcome: 0 or -errno. */
	bool greeted; /* The hello was good. */
	struct buffers buffers;
	struct disk_user user;

	/* A request goes down these, and to the disk and back on its way. */
	struct io_queue spare;
	struct io_queue waiting;
	struct io_queue to_transfer;
	struct io_queue to_answer;
	unsigned int spare_count;
	struct request requests[SESSION_REQUESTS];
};

/* Logs why it gives NULL. */
struct session *session_create(struct service *service, struct weir_chan *chan);

/* Once it is over. */
void session_destroy(struct session *session);

static inline bool
session_is_over(const struct session *session)
{
	return session->closed && session->user.running == 0;
}

void session_on_event(struct session *session, const struct weir_event *event);

/* The two halves of a turn, before and after the disk's. */
void session_start_requests(struct session *session);
void session_send(struct session *session);

/* Requests that the disk has done are still answered, and others never. */
void session_halt(struct session *session);

#endif /* BLK_SESSION_H */
