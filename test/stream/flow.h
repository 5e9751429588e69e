/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_FLOW_H
#define TEST_FLOW_H

/*
 * Streams in the fixture of chan/world.h. Each end writes a pattern of its own, and
 * the reader checks every byte against its position.
 *
 * Starting EAL is slow in a guest, so the tests that CI runs there are all in one
 * group, "device". Those in "host" run there only in "make test-full".
 */

#include "chan/world.h"
#include "common/pattern.h"

#define STREAM_TEST(group, name) TEST_CASE(group, name, NULL, flow_run)
#define STREAM_TEST_SPLIT(group, name) TEST_CASE(group, name, NULL, flow_run_split)
#define STREAM_TEST_ON_SIM(group, name) TEST_CASE(group, name, "sim", flow_run)

#define STREAM_RESERVE 8 /* Receives that are kept for control. */
#define FLOW_MAX MIB	 /* Most bytes in one call. */

/* Rings of RING bytes. */
#define RING (4 * KIB)
#define SMALL "rx_ring=4K,tx_ring=4K,recv_queue=24,send_queue=16"

/* The least of everything. */
#define TINY "rx_ring=256,tx_ring=256,recv_queue=10,send_queue=5,map_size=1"

void flow_run(void (*body)(void));
void flow_run_split(void (*body)(void));

/* Zeroes that the node's streams can map, until the test ends: the heap's, if they can do that. */
void *memory_to_map(const struct node *node, size_t length);

/* From 1 to "max", as often small as large. The sequence depends on the target's name alone. */
uint32_t draw_size(uint32_t max);
uint32_t draw_below(uint32_t bound);

/* None of these polls. Each returns what the library's call did. */
ssize_t put(struct probe *probe, size_t length);
ssize_t get(struct probe *probe, size_t length);
ssize_t place(struct probe *probe, size_t length, uint64_t offset); /* The pattern there. */
ssize_t put_anyhow(struct probe *probe, size_t length);		    /* By a form that is drawn. */
ssize_t get_anyhow(struct probe *probe, size_t length);

/* Takes all that has arrived. Returns what the last read gave: 0 or -errno. */
ssize_t drain(struct probe *probe);

/* Each polls until it is done. */
void put_all(struct probe *probe, uint32_t length);
void get_all(struct probe *probe); /* That the peer has written. */
void place_all(struct probe *probe, size_t length, uint64_t offset);
void put_until_blocked(struct probe *probe, uint32_t piece);
void await_unread(struct probe *probe, uint32_t length);
void carry(struct probe *from, uint32_t length);
void carry_both_ways(struct link link, uint32_t length);

/* Reads to the end of input, which must come after all that the peer wrote. */
void expect_end_of_input(struct probe *probe);

/* One turn towards "goal" bytes sent and received. Returns whether that is reached. */
bool flow_turn(struct probe *from, uint32_t goal, uint32_t max_size);

/* Both ends read on, and must end cleanly with every byte. */
void expect_clean_end(struct link link);
void close_cleanly(struct link link);

#endif /* TEST_FLOW_H */
