/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_COUNTERS_H
#define WEIR_COUNTERS_H

/*
 * The one table of what can be asked of a channel, a poller or a device. It feeds
 * the weir_*_get calls, telemetry and the manual. Each list gives X(name, help).
 */

#include <stdint.h>

/* clang-format off */
#define WEIR_CHAN_TEXTS(X)									\
	X(id, "Connection ID, the same at both ends; 0 until the hellos have crossed.")		\
	X(kind, "channel or stream.")								\
	X(name, "The name option, or else the address.")					\
	X(peer, "The address connected to, or the device's account of who connected.")		\
	X(driver, "The driver that carries the channel.")					\
	X(device, "The device that carries it, where the driver has several; else empty.")	\
	X(greeting, "The connector's greeting option.")						\
	X(state, "requested, connecting, open, ending or closed.")

#define WEIR_CHAN_GAUGES(X)									\
	X(number, "The channel's number in this process, from 1 and never reused.")		\
	X(dev, "The number of its device.")							\
	X(rx_lcore, "The lcore that runs its RX stage.")					\
	X(tx_lcore, "The lcore that runs its TX stage.")					\
	X(tx_max_message, "Longest message that the peer takes.")				\
	X(rx_max_message, "Longest message that this end takes.")				\
	X(tx_frame_size, "Payload of a full frame to the peer.")				\
	X(rx_frame_size, "Payload of a full frame from the peer.")				\
	X(peer_is_weir, "0 if a stream's peer is rsocket or the like.")				\
	X(keepalive_ms, "The keepalive timeout that holds; 0 if off.")				\
	X(rnr, "1 if a frame found no receive, which ends the channel.")

#define WEIR_RX_GAUGES(X)									\
	X(rx_window, "The receive window now, in frames.")					\
	X(rx_credit, "Data receives posted and not yet used.")					\
	X(rx_held, "Frames of the window that wait for the application.")			\
	X(rx_unread_bytes, "Bytes of a stream that wait for the application.")			\
	X(rx_memory, "Bytes promised to the window, the control reserve and large messages.")

#define WEIR_RX_COUNTERS(X)									\
	X(rx_messages, "Messages that the application took.")					\
	X(rx_bytes, "Bytes of the messages taken.")						\
	X(rx_notices, "Notices received. Once taken, each also counts as a message.")		\
	X(rx_frames, "Data frames received.")							\
	X(rx_control_frames, "Control frames received.")					\
	X(rx_doorbells, "Posts to the receive queue.")						\
	X(rx_completions, "Receive completions.")						\
	X(rx_no_buffers, "Times that a receive or an unpacking waited for a free mbuf.")	\
	X(rx_budget_waits, "Large messages that waited for memory to be reassembled in.")

#define WEIR_RX_STALLS(X)									\
	X(rx_stall_buffers_ns, "Time that receiving waited for mbufs or for reassembly memory.") \
	X(rx_stall_reader_ns, "Time that unread messages filled the window, until half were read.")

#define WEIR_TX_GAUGES(X)									\
	X(tx_credit, "Data frames that the peer has room for.")					\
	X(tx_credit_bytes, "Bytes that a stream's peer has room for.")				\
	X(tx_control_in_flight, "Control frames that the peer has not reported.")		\
	X(tx_sendq_used, "Send queue slots in use.")						\
	X(tx_sendq_size, "Send queue slots in all.")						\
	X(tx_queued, "Messages that were accepted and wait to be sent.")			\
	X(tx_transfers, "Transfers that were accepted, and whose done event has not come.")	\
	X(tx_unsent_bytes, "Bytes of a stream that were accepted and wait to be sent.")		\
	X(tx_ring_used, "Bytes of a stream's send ring that are not free.")			\
	X(tx_memory, "Bytes of messages and bounce buffers that are held for sending.")

#define WEIR_TX_COUNTERS(X)									\
	X(tx_messages, "Messages given to the device.")						\
	X(tx_bytes, "Bytes of messages given to the device.")					\
	X(tx_placed_bytes, "Bytes of a stream sent into the peer's mappings.")			\
	X(tx_writes, "One-sided writes given to the device.")					\
	X(tx_write_bytes, "Bytes of writes given to the device.")				\
	X(tx_reads, "One-sided reads given to the device.")					\
	X(tx_read_bytes, "Bytes of reads given to the device.")					\
	X(tx_segments, "Work requests that writes and reads were cut into.")			\
	X(tx_notices, "Data frames that were notices.")						\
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
	X(tx_slots_freed, "Send queue slots that completions covered.")				\
	X(tx_no_pack_buffer, "Times that messages could not be packed, for lack of a bounce buffer.")	\
	X(tx_no_credit, "Times that sending stopped for the peer's credit.")

#define WEIR_TX_STALLS(X)									\
	X(tx_stall_credit_ns, "Time that sending waited for the peer's credit.")		\
	X(tx_stall_sendq_ns, "Time that sending waited for the device to finish earlier work.")	\
	X(tx_stall_buffers_ns, "Time that sending waited for a bounce buffer.")

#define WEIR_POLLER_GAUGES(X)									\
	X(poller_count, "Pollers that the figures are added up over.")				\
	X(tid, "The kernel's ID of the thread that polls.")					\
	X(channels, "Channels that hold resources now.")					\
	X(rx_buffers, "Receive buffers that the budget covers.")				\
	X(rx_buffers_windows, "Receive buffers promised to windows and control reserves.")	\
	X(rx_buffers_reserved, "Receive buffers promised to large messages.")			\
	X(buffers_in_use, "Mbufs out of the poller's pools, the application's included.")	\
	X(regions, "Regions, allocated or registered.")						\
	X(region_memory, "Bytes of those regions.")						\
	X(exports, "Ranges of them that peers may reach.")					\
	X(pool_memory, "Bytes that the poller's own pools take up.")

#define WEIR_POLLER_COUNTERS(X)									\
	X(busy_cycles, "Cycles in turns that did work, with the application's time after them.") \
	X(idle_cycles, "Cycles in all other turns.")						\
	X(sleep_cycles, "The idle cycles that were spent asleep.")				\
	X(channels_refused, "Channels refused for lack of room.")				\
	X(handshakes_failed, "Automatically accepted channels that never opened.")		\
	X(alloc_failures, "Calls of weir_alloc() that found the send pool empty.")		\
	X(alloc_stall_ns, "Time from each failed weir_alloc() to the next call, up to 2 ms.")

#define WEIR_DEV_TEXTS(X)									\
	X(driver, "The device's driver.")							\
	X(device, "Its name, where the driver has several; else empty.")			\
	X(state, "open or removed.")

#define WEIR_DEV_GAUGES(X)									\
	X(number, "The device's number in this process. Each poller's use of it has its own.")	\
	X(lcore, "The lcore that runs its poller.")						\
	X(imm, "1 if it has immediates.")							\
	X(paging, "1 if it has on-demand paging.")						\
	X(max_inline, "Longest inline send.")							\
	X(max_sges, "Longest gather list.")							\
	X(max_send_depth, "Deepest send queue.")						\
	X(max_recv_depth, "Deepest receive queue.")						\
	X(cq_depth, "Completions that the poller's queue has room for.")
/* clang-format on */

#define WEIR_NUMBER_FIELD(name, help) uint64_t name;
#define WEIR_TEXT_FIELD(name, help) const char *name;

/* What stages and pollers count as they run. */

struct weir_rx_counters {
	WEIR_RX_COUNTERS(WEIR_NUMBER_FIELD)
};

struct weir_tx_counters {
	WEIR_TX_COUNTERS(WEIR_NUMBER_FIELD)
};

struct weir_poller_counters {
	WEIR_POLLER_COUNTERS(WEIR_NUMBER_FIELD)
};

/* For a field with one writer and readers anywhere: no locked instruction. */
#define weir_publish(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#define weir_count(field, amount) weir_publish(field, (field) + (amount))
#define weir_count_read(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

#endif /* WEIR_COUNTERS_H */
