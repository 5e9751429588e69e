/* SPDX-License-Identifier: BSD-3-Clause */

/* The one table of options. It feeds the API, --help and the manual. */

#include "conf/options.h"

#include <inttypes.h>
#include <string.h>

#include <rte_bitops.h>

#include "base/clock.h"
#include "base/error.h"
#include "conf/footprint.h"

#define OPTION(...) WEIR_OPTION(struct weir_conf, __VA_ARGS__)
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define MS WEIR_NS_PER_MS
#define HOUR (3600000 * MS)
#define SLEEPS_PER_KEEPALIVE 8

static const struct weir_option options[] = {
	{OPTION(frame_size, POLLER, BYTES), .min = WEIR_FRAME_MIN, .max = WEIR_FRAME_MAX,
	 .fallback = "8K", .help = "Payload of one frame. Longer messages arrive as chains."},
	{OPTION(memory, POLLER, BYTES), .min = 4 * KIB, .max = 64 * GIB, .fallback = "128M",
	 .help = "Receive buffers, shared by all windows and by messages being reassembled."},
	{OPTION(send_memory, POLLER, BYTES), .min = 4 * KIB, .max = 64 * GIB, .fallback = "16M",
	 .help = "The pool behind weir_alloc()."},
	{OPTION(send_mappable, POLLER, CHOICE), .choices = "off|on", .fallback = "off",
	 .help = "Let peers on this host read all of the send pool, to copy long frames once."},
	{OPTION(bounce_memory, POLLER, BYTES), .min = 4 * KIB, .max = GIB, .fallback = "2M",
	 .help = "Buffers for packed frames and for copies of unregistered memory."},
	{OPTION(unpack_buffers, POLLER, COUNT), .min = 1, .max = 1 << 24, .fallback = "8192",
	 .help = "Small mbufs that packed messages are delivered in."},
	{OPTION(freeing_lcores, POLLER, COUNT), .min = 1, .max = 1024, .fallback = "2",
	 .help = "Other lcores that free this poller's mbufs. Pools get spares for their caches."},
	{OPTION(pack_max, POLLER, BYTES), .max = 2 * KIB, .fallback = "512",
	 .help = "Longest message that shares a frame with others; 0 turns packing off."},
	{OPTION(rx_align, POLLER, BYTES), .max = WEIR_ALIGN_MAX, .fallback = "0",
	 .help = "Power of two that received segments are aligned to, after rx_header."},
	{OPTION(rx_pool, POLLER, TEXT), .max = 32, .fallback = "",
	 .help = "Name of an application's mempool to receive into, in place of memory."},
	{OPTION(on_demand, POLLER, CHOICE), .choices = "off|on", .fallback = "off",
	 .help = "Send unregistered memory by on-demand paging instead of copying it."},
	{OPTION(max_channels, POLLER, COUNT), .min = 1, .max = 32768, .fallback = "1024",
	 .help = "Most channels and streams open at once."},
	{OPTION(idle, POLLER, CHOICE), .choices = "poll|sleep", .fallback = "poll",
	 .help = "Whether weir_poll() sleeps while no data moves."},
	{OPTION(idle_sleep, POLLER, TIME), .min = MS / 10, .max = 100 * MS, .fallback = "1ms",
	 .help = "With idle=sleep, the longest sleep: the bound on the time to wake up."},
	{OPTION(pollers, POLLER, COUNT), .min = 1, .max = RTE_MAX_LCORE, .fallback = "1",
	 .help = "Pollers that weir_eal_init() sizes the heap for. A split pair counts as one."},
	{OPTION(heap, POLLER, BYTES), .max = 1024 * GIB, .fallback = "0",
	 .help = "EAL heap that weir_eal_init() asks for; 0 sizes it from the other options."},

	{OPTION(accept, LISTENER, CHOICE), .choices = "auto|manual", .fallback = "auto",
	 .help = "Whether the application answers each request itself."},
	{OPTION(allow_group, LISTENER, TEXT), .max = 32, .fallback = "",
	 .help = "Group, by name or number, whose members may connect besides this user."},

	{OPTION(name, CONNECTION, TEXT), .max = 32, .fallback = "",
	 .help = "Local label for logs and queries; the address if empty."},
	{OPTION(send_queue, CONNECTION, COUNT), .min = 4, .max = 4096, .fallback = "128",
	 .help = "Slots in the device's send queue, three of them kept for control frames."},
	{OPTION(signal_interval, CONNECTION, COUNT), .min = 1, .max = 4096, .fallback = "32",
	 .help = "At least one send in this many asks for a completion."},
	{OPTION(inline_max, CONNECTION, BYTES), .max = WEIR_INLINE_MAX, .fallback = "128",
	 .help = "Longest frame that is sent inline, if the device allows."},
	{OPTION(segment_size, CONNECTION, BYTES), .min = 1, .max = WEIR_RING_MAX,
	 .fallback = "128K", .help = "Most bytes in one write or read of the device's."},
	{OPTION(fallback, CONNECTION, CHOICE), .choices = "off|on", .fallback = "on",
	 .help = "Whether an rdma:// address may use kernel sockets where RDMA cannot be used."},
	{OPTION(connect_timeout, CONNECTION, TIME), .min = MS, .max = HOUR, .fallback = "5s",
	 .help = "Time allowed for a listener to appear and the handshake to finish."},
	{OPTION(keepalive_timeout, CONNECTION, TIME_OR_OFF), .min = 20 * MS, .max = HOUR,
	 .fallback = "5s",
	 .help = "How long a channel's peer, or a stream's peer device, may stay silent."},
	{OPTION(linger, CONNECTION, TIME), .min = MS, .max = HOUR, .fallback = "10s",
	 .help = "Time that a close may take before it becomes an abort."},

	{OPTION(greeting, CHANNEL, TEXT), .max = 32, .fallback = "",
	 .help = "Text that the listener can read before it accepts."},
	{OPTION(max_message, CHANNEL, BYTES), .max = WEIR_MESSAGE_MAX, .fallback = "64M",
	 .help = "Longest message that this end receives."},
	{OPTION(window_min, CHANNEL, COUNT), .min = WEIR_WINDOW_MIN, .max = WEIR_WINDOW_MAX,
	 .fallback = "2", .help = "Frames that the receive window starts at and shrinks to."},
	{OPTION(window_max, CHANNEL, COUNT), .min = WEIR_WINDOW_MIN, .max = WEIR_WINDOW_MAX,
	 .fallback = "61",
	 .help = "Frames that the receive window may grow to. Its queue has three more."},
	{OPTION(window_idle, CHANNEL, TIME_OR_OFF), .min = MS, .max = HOUR, .fallback = "1s",
	 .help = "Idle time after which a sender lets the peer's window shrink."},
	{OPTION(tx_queue, CHANNEL, COUNT), .min = 1, .max = 4096, .fallback = "64",
	 .help = "Messages that may wait for credit before a burst is cut short."},
	{OPTION(transfer_queue, CHANNEL, COUNT), .min = 1, .max = 4096, .fallback = "64",
	 .help = "One-sided transfers that may be unfinished at once."},
	{OPTION(transfer_window, CHANNEL, BYTES), .min = 1, .max = GIB, .fallback = "2M",
	 .help = "Bytes of transfers that the device has at once: what a control frame waits for."},
	{OPTION(rx_header, CHANNEL, BYTES), .max = WEIR_FRAME_MAX, .fallback = "0",
	 .help = "With rx_align, the bytes of a message that precede its aligned part."},

	{OPTION(rx_ring, STREAM, BYTES), .min = WEIR_RING_MIN, .max = WEIR_RING_MAX,
	 .fallback = "1M",
	 .help = "The ring that the peer writes into, rounded up to a power of two."},
	{OPTION(tx_ring, STREAM, BYTES), .min = WEIR_RING_MIN, .max = WEIR_RING_MAX,
	 .fallback = "256K",
	 .help = "Bytes that may wait to be sent, rounded up to a power of two."},
	{OPTION(recv_queue, STREAM, COUNT), .min = WEIR_RECV_QUEUE_MIN, .max = 16384,
	 .fallback = "256",
	 .help = "Slots in the device's receive queue, eight of them kept for control."},
	{OPTION(map_size, STREAM, COUNT), .max = 4096, .fallback = "16",
	 .help = "Mappings that the peer may offer. Above 128, rounded up to a multiple of 256."},
	{OPTION(confirm, STREAM, CHOICE), .choices = "arrival|read", .fallback = "arrival",
	 .help = "When the peer is told that its last byte is here, which ends its close."},

	{OPTION(inline_threshold, DAEMON, BYTES), .max = WEIR_INLINE_THRESHOLD_MAX,
	 .fallback = "256", .help = "Longest request whose bytes travel in the command ring."},
	{OPTION(signal_rate, DAEMON, COUNT), .min = 1, .max = 4096, .fallback = "20",
	 .help = "The daemon signals at least one request in this many, to reclaim memory."},
	{OPTION(eager_completion, DAEMON, CHOICE), .choices = "off|on", .fallback = "off",
	 .help = "Complete a client's send or write as soon as its bytes are copied."},
	{OPTION(staging, DAEMON, BYTES), .min = WEIR_STAGING_MIN, .max = 16 * GIB,
	 .fallback = "128M", .help = "Most memory for requests on their way; more of them wait."},
	{OPTION(staging_scope, DAEMON, CHOICE), .choices = "shared|private", .fallback = "shared",
	 .help = "Whether a poller's queue pairs share that memory, or each has its own."},
	{OPTION(allow_user, DAEMON, TEXT), .max = 32, .fallback = "",
	 .help = "User, by name or number, who may be a client besides the daemon's own."},
	{OPTION(max_clients, DAEMON, COUNT), .min = 1, .max = 65536, .fallback = "256",
	 .help = "Most clients at once; a process is one."},
	{OPTION(user_clients, DAEMON, COUNT), .min = 1, .max = 65536, .fallback = "128",
	 .help = "Most clients of one user."},
	{OPTION(client_memory, DAEMON, BYTES), .min = MIB, .max = 1024 * GIB, .fallback = "1G",
	 .help = "Most memory that the daemon holds for one client; a first channel takes 4M."},
	{OPTION(client_qps, DAEMON, COUNT), .min = 1, .max = 32768, .fallback = "1024",
	 .help = "Most queue pairs and listeners of one client."},
	{OPTION(max_mappings, DAEMON, COUNT), .min = 100, .max = INT32_MAX, .fallback = "56000",
	 .help = "Most memory mappings for all clients; keep it below vm.max_map_count."},
};

const struct weir_option_table weir_conf_table = {options, RTE_DIM(options),
						  sizeof(struct weir_conf)};

static int
check_pool(const char *name, uint64_t bytes, uint64_t frame_size)
{
	if (bytes < WEIR_POOL_FRAMES_MIN * frame_size)
		return weir_fail(EINVAL,
				 "%s=%" PRIu64
				 " must hold at least %d frames of frame_size=%" PRIu64,
				 name, bytes, WEIR_POOL_FRAMES_MIN, frame_size);
	return 0;
}

static int
check_at_most(const char *name, uint64_t value, const char *limit_name, uint64_t limit)
{
	if (value > limit)
		return weir_fail(EINVAL, "%s=%" PRIu64 " may be at most %s=%" PRIu64, name, value,
				 limit_name, limit);
	return 0;
}

static int
conf_check(const struct weir_conf *conf)
{
	if (conf->rx_align != 0 && !rte_is_power_of_2(conf->rx_align))
		return weir_fail(EINVAL, "rx_align=%" PRIu64 " must be 0 or a power of two",
				 conf->rx_align);
	if (conf->rx_header != 0 && conf->rx_align == 0)
		return weir_fail(EINVAL, "rx_header=%" PRIu64 " needs rx_align on the poller",
				 conf->rx_header);
	if (conf->idle == WEIR_IDLE_SLEEP && conf->keepalive_timeout != 0 &&
	    conf->idle_sleep > conf->keepalive_timeout / SLEEPS_PER_KEEPALIVE)
		return weir_fail(EINVAL,
				 "keepalive_timeout must be at least %d times idle_sleep, "
				 "or the peer takes sleep for silence",
				 SLEEPS_PER_KEEPALIVE);
	if (check_at_most("window_min", conf->window_min, "window_max", conf->window_max) < 0 ||
	    check_at_most("rx_align", conf->rx_align, "frame_size", conf->frame_size) < 0 ||
	    check_at_most("rx_header", conf->rx_header, "frame_size", conf->frame_size) < 0 ||
	    check_pool("memory", conf->memory, conf->frame_size) < 0 ||
	    check_pool("send_memory", conf->send_memory, conf->frame_size) < 0 ||
	    check_pool("bounce_memory", conf->bounce_memory, conf->frame_size) < 0)
		return -EINVAL;
	return 0;
}

int
weir_conf_apply(struct weir_conf *conf, unsigned int scopes, const char *text)
{
	int result = weir_options_parse(&weir_conf_table, scopes, text, conf);

	return result < 0 ? result : conf_check(conf);
}

int
weir_conf_init(struct weir_conf *conf, const char *text)
{
	memset(conf, 0, sizeof(*conf));
	weir_options_default(&weir_conf_table, conf);
	return weir_conf_apply(conf, WEIR_SCOPES_LIBRARY, text);
}
