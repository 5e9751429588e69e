/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_TRAFFIC_H
#define TEST_TRAFFIC_H

/*
 * Numbered messages. The receiver checks the length and every byte of each against
 * what its peer sent under that number, so a loss, a duplicate or a swap shows. The notice
 * of a transfer takes a number too.
 */

#include "common/pattern.h"
#include "world.h"

#define BURST 32u

/* Offered messages vary between the two lengths. */
void set_lengths(struct probe *probe, uint32_t min, uint32_t max);

/* These two do not poll. They return how many messages went or came. */
uint32_t offer(struct probe *probe, uint32_t count);
uint32_t take(struct probe *probe, uint32_t count);

/* Offers and polls until the channel takes no more. */
void offer_until_blocked(struct probe *probe);

/* Each polls until it is done. */
void send_all(struct probe *probe, uint32_t count);
void take_all(struct probe *probe); /* That the peer has sent. */
void transfer(struct probe *from, uint32_t count);
void exchange(struct link link, uint32_t count); /* Each way, at once. */

/* "b" keeps all that "a" can send until no more comes, which must be under "max". */
uint32_t hold_all(struct link link, struct rte_mbuf **held, uint32_t max);

/* One turn towards "goal" messages sent and received. Returns whether that is reached. */
bool pump(struct probe *from, uint32_t goal);

/* Writes the probe's next message into a chain of the caller's, and sends it. */
void send_mbuf(struct probe *probe, struct rte_mbuf *message);
void send_length(struct probe *probe, uint32_t length);

/* Checks the next message, and leaves it to the caller. */
void check_received(struct probe *probe, const struct rte_mbuf *message);
struct rte_mbuf *receive(struct probe *probe);

struct rte_mbuf *alloc_message(const struct probe *probe, uint32_t length);

/* What rte_errno says after a burst of one that must come up empty. */
int rx_error(const struct probe *probe);
int tx_error(const struct probe *probe, uint32_t length);

/* A pool of the application's, with no cache. */
struct rte_mempool *app_pool_create(const char *name, uint32_t count, uint32_t payload);

#endif /* TEST_TRAFFIC_H */
