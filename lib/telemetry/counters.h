/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_COUNTERS_H
#define WEIR_COUNTERS_H

/*
 * The one table of what can be asked of a channel or a poller. It feeds the
 * weir_*_get calls and the manual. Each list gives X(name, help).
 */

#include <stdint.h>

/* clang-format off */
#define WEIR_CHAN_TEXTS(X)									\
	X(id, "Connection ID, the same at both ends; 0 until the hellos have crossed.")		\
	X(name, "The name option, or else the address.")					\
	X(peer, "The address connected to, or the device's account of who connected.")		\
	X(driver, "The driver that carries the channel.")					\
	X(device, "The device that carries it, where the driver has several; else empty.")	\
	X(greeting, "The connector's greeting option.")						\
	X(state, "requested, connecting, open, ending or closed.")

#define WEIR_CHAN_GAUGES(X)									\
	X(tx_max_message, "Longest message that the peer takes.")				\
	X(rx_max_message, "Longest message that this end takes.")				\
	X(tx_frame_size, "Payload of a full frame to the peer.")				\
	X(rx_frame_size, "Payload of a full frame from the peer.")				\
	X(keepalive_ms, "The keepalive timeout that holds; 0 if off.")				\
	X(rx_window, "The receive window now, in frames.")					\
	X(rx_credit, "Data receives posted and not yet used.")					\
	X(rx_held, "Frames of the window that wait for the application.")			\
	X(tx_credit, "Data frames that the peer has room for.")					\
	X(tx_control_in_flight, "Control frames that the peer has not reported.")		\
	X(tx_sendq_used, "Send queue slots in use.")						\
	X(rnr, "1 if a frame found no receive, which ends the channel.")

#define WEIR_RX_COUNTERS(X)									\
	X(rx_messages, "Messages that the application took.")					\
	X(rx_bytes, "Their bytes.")								\
	X(rx_frames, "Data frames received.")							\
	X(rx_control_frames, "Control frames received.")					\
	X(rx_no_buffers, "Times that a receive or an unpacking waited for a free mbuf.")	\
	X(rx_budget_waits, "Large messages that waited for memory to be reassembled in.")

#define WEIR_TX_COUNTERS(X)									\
	X(tx_messages, "Messages given to the device.")						\
	X(tx_bytes, "Their bytes.")								\
	X(tx_frames, "Data frames sent.")							\
	X(tx_packed_frames, "Data frames that held several messages.")				\
	X(tx_inline_frames, "Data frames sent inline.")						\
	X(tx_bounced_frames, "Data frames copied because the device could not reach them.")	\
	X(tx_empty_frames, "Data frames sent empty, to shrink the peer's window.")		\
	X(tx_control_frames, "Control frames sent.")						\
	X(tx_grants_bare, "Control frames that granted credit.")				\
	X(tx_grants_piggybacked, "Grants that went with data.")					\
	X(tx_pings, "Control frames sent as a sign of life.")					\
	X(tx_retires, "Empty WRITEs sent to complete an unsignalled tail.")			\
	X(tx_doorbells, "Posts to the send queue.")						\
	X(tx_completions, "Send completions.")							\
	X(tx_slots_freed, "Send queue slots that they covered.")				\
	X(tx_stalls_credit, "Times that sending stopped for the peer's credit.")		\
	X(tx_stalls_sendq, "Times that sending stopped for a send queue slot.")			\
	X(tx_stalls_buffers, "Times that sending stopped for a bounce buffer.")

#define WEIR_POLLER_GAUGES(X)									\
	X(channels, "Channels that hold resources now.")					\
	X(rx_buffers, "Receive buffers that the budget covers.")				\
	X(rx_buffers_windows, "Those promised to windows and control reserves.")		\
	X(rx_buffers_reserved, "Those promised to large messages.")				\
	X(buffers_in_use, "Mbufs out of the poller's pools, the application's included.")

#define WEIR_POLLER_COUNTERS(X)									\
	X(channels_refused, "Channels refused for lack of room.")				\
	X(handshakes_failed, "Automatically accepted channels that never opened.")		\
	X(alloc_failures, "Calls of weir_alloc() that found the send pool empty.")
/* clang-format on */

#define WEIR_COUNTER_FIELD(name, help) uint64_t name;

struct weir_chan_gauges {
	WEIR_CHAN_GAUGES(WEIR_COUNTER_FIELD)
};

struct weir_rx_counters {
	WEIR_RX_COUNTERS(WEIR_COUNTER_FIELD)
};

struct weir_tx_counters {
	WEIR_TX_COUNTERS(WEIR_COUNTER_FIELD)
};

struct weir_poller_gauges {
	WEIR_POLLER_GAUGES(WEIR_COUNTER_FIELD)
};

struct weir_poller_counters {
	WEIR_POLLER_COUNTERS(WEIR_COUNTER_FIELD)
};

enum weir_key_group {
	WEIR_KEYS_CHAN_TEXTS,
	WEIR_KEYS_CHAN_GAUGES,
	WEIR_KEYS_RX,
	WEIR_KEYS_TX,
	WEIR_KEYS_POLLER_GAUGES,
	WEIR_KEYS_POLLER,
};

/* For a counter with one writer and readers anywhere: no locked instruction. */
#define weir_count(counter, amount)                                                                \
	__atomic_store_n(&(counter), (counter) + (amount), __ATOMIC_RELAXED)
#define weir_count_read(counter) __atomic_load_n(&(counter), __ATOMIC_RELAXED)

/* The position of "key" in the group's list, or -1. */
int weir_key_index(enum weir_key_group group, const char *key);

/* Reads "key" from the group's struct at "fields". Returns 0, or -1 if it is not there. */
int weir_key_read(enum weir_key_group group, const void *fields, const char *key, uint64_t *value);

#endif /* WEIR_COUNTERS_H */
