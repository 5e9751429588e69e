/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CROWD_H
#define TEST_CROWD_H

/* One process's end of many channels, all on one poller. */

#include <stdbool.h>
#include <stdint.h>

#include <rte_mbuf.h>
#include <weir.h>

#include "common/require.h"

struct member {
	struct weir_chan *chan;
	uint64_t sent;
	uint64_t received;
	bool blocked; /* Until WEIR_EVENT_WRITABLE. */
};

/* What the two ends do once all channels are open. Any but "lead" may be NULL. */
struct work {
	const char *name;
	void (*lead)(uint64_t amount); /* The client's part. */
	/* These get no empty message, and free those that they get. */
	void (*client_takes)(struct member *member, struct rte_mbuf **messages, uint16_t count);
	void (*server_takes)(struct member *member, struct rte_mbuf **messages, uint16_t count);
	void (*on_room)(struct member *member); /* At the client, when one is no longer blocked. */
	void (*server_reports)(void);
};

extern const struct work latency_work, flood_work, echo_work, bulk_work;

extern struct crowd {
	const struct work *work;
	bool is_server;
	struct weir_poller *poller;
	struct member *members;
	uint32_t size;
	uint32_t opened;
	uint32_t closed;
	uint64_t arrivals;
} crowd;

/* crowd.c */

void crowd_serve(void);
void crowd_lead(const char *uri, uint64_t amount);

/* Fails the program after a long time in which nothing has happened. */
void crowd_poll(void);

/* These two poll until they succeed. */
struct rte_mbuf *crowd_alloc(uint32_t length);
void crowd_send(struct member *member, struct rte_mbuf *message);

/* A "server_takes" that sends the messages back. The channel's queue must have room. */
void crowd_echo(struct member *member, struct rte_mbuf **messages, uint16_t count);

/* Prints a line of the result. */
void crowd_report(const char *key, double value);

uint64_t crowd_cycles(uint64_t ms);
uint64_t crowd_get(const char *key); /* Of the poller. */

/* cost.c */

/* Before the first channel. */
void cost_start(void);

/* Reports the bytes that each channel has now. "received" is an mbuf of the receive pool. */
void cost_report(const struct rte_mbuf *received);

#endif /* TEST_CROWD_H */
