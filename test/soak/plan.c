/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Drawing a world. Everything is small, so that every limit is met within a few messages.
 *
 * Each draw is a statement of its own, since C leaves the order of arguments to the compiler,
 * and a seed must mean the same in every build.
 */

#include <stdarg.h>

#include "soak.h"

#define ANY_OF(...)                                                                                \
	((const uint32_t[]){__VA_ARGS__})[below(RTE_DIM(((const uint32_t[]){__VA_ARGS__})))]

static __rte_format_printf(2, 3) void add(char options[OPTIONS_MAX], const char *format, ...)
{
	size_t used = strlen(options);
	va_list arguments;

	if (used > 0)
		options[used++] = ',';
	va_start(arguments, format);
	used += vsnprintf(options + used, OPTIONS_MAX - used, format, arguments);
	va_end(arguments);
	EXPECT(used < OPTIONS_MAX);
}

static bool
add_switch(char options[OPTIONS_MAX], const char *name, bool on)
{
	add(options, "%s=%s", name, on ? "on" : "off");
	return on;
}

static void
plan_device(struct node *node, bool paging)
{
	char spec[OPTIONS_MAX] = "sim";

	node->has_imm = add_switch(spec, "imm", !one_in(3));
	add_switch(spec, "paging", paging);
	add_switch(spec, "acked", !one_in(4));
	add_switch(spec, "any_memory", one_in(8));
	add(spec, "max_inline=%u", ANY_OF(0, 4, 16, 64, 256));
	add(spec, "max_sges=%u", mostly_low(1, 9));
	add(spec, "max_send_depth=%u", one_in(6) ? between(5, 12) : 64);
	add(spec, "max_recv_depth=%u", one_in(6) ? between(9, 16) : 64);
	add(spec, "max_cq_depth=%u", one_in(12) ? between(40, 200) : 2048);
	add(spec, "delay=%uus", mostly_low(1, 100));
	add(spec, "refuse_sends=%u", one_in(3) ? mostly_low(1000, 300000) : 0);
	add(spec, "seed=%u", below(UINT32_MAX));
	world_note(NULL, "device", node - world.nodes, spec);
	EXPECT(weir_poller_open_dev(node->poller, spec) == 0);
}

static void
plan_node(struct node *node)
{
	char options[OPTIONS_MAX] = "";
	uint32_t frame = ANY_OF(512, 512, 700, 1024, 2048);
	bool paging = one_in(2);

	node->send_bytes = frame * mostly_low(8, 128);
	add(options, "frame_size=%u,send_memory=%u", frame, node->send_bytes);
	add(options, "memory=%u", frame * (one_in(8) ? between(8, 48) : between(48, 200)));
	add(options, "bounce_memory=%u", frame * mostly_low(8, 40));
	add(options, "unpack_buffers=%u", mostly_low(1, 128));
	add(options, "pack_max=%u", ANY_OF(0, 20, 128, 512, 2048));
	add(options, "rx_align=%u", one_in(5) ? ANY_OF(64, 512) : 0);
	add(options, "max_message=%u", one_in(8) ? below(frame) : frame * between(1, 24));
	add(options, "max_channels=%u", one_in(16) ? between(1, 3) : 2 * TALKS_MAX);
	add_switch(options, "on_demand", paging && one_in(4));
	world_note(NULL, "poller", node - world.nodes, options);
	node->poller = weir_poller_create(options);
	EXPECT(node->poller != NULL);
	node->rx_turn = (struct actor){node_poll_rx, .is_poller = true, .node = node};
	if (one_in(3)) {
		world_note(NULL, "split", node - world.nodes, NULL);
		EXPECT(weir_poller_split(node->poller) != NULL);
		node->tx_turn = (struct actor){node_poll_tx, .is_poller = true, .node = node};
	}
	plan_device(node, paging);
}

static void
plan_channel_end(struct end *end)
{
	uint32_t window_min = mostly_low(2, 8);
	const struct node *door = end->door ?: end->actor.node;

	add(end->options, "window_min=%u", window_min);
	add(end->options, "window_max=%u", one_in(3) ? window_min : between(window_min, 40));
	add(end->options, "send_queue=%u", mostly_low(4, 64));
	add(end->options, "tx_queue=%u", mostly_low(1, 32));
	add(end->options, "transfer_queue=%u", mostly_low(1, 8));
	add(end->options, "transfer_window=%u", mostly_low(1, 4096));
	if (world.keeps_alive && one_in(2))
		add(end->options, "window_idle=%ums", mostly_low(1, 20));
	else
		add(end->options, "window_idle=off");
	if (end->actor.node->poller->conf.rx_align != 0 && door == end->actor.node && one_in(2))
		add(end->options, "rx_header=%u", between(1, 300));
	end->longest = ANY_OF(16, 100, 600, 5000, 30000);
	end->burst = mostly_low(1, 24);
	end->parting = below(PARTS_BY_SHUTDOWN);
}

static void
plan_stream_end(struct end *end)
{
	add(end->options, "rx_ring=%u", mostly_low(256, 8192));
	add(end->options, "tx_ring=%u", mostly_low(256, 8192));
	add(end->options, "send_queue=%u", mostly_low(5, 64));
	add(end->options, "recv_queue=%u", mostly_low(10, 40));
	add(end->options, "map_size=1,confirm=%s", one_in(3) ? "read" : "arrival");
	end->longest = ANY_OF(1, 16, 300, 3000);
	end->parting = below(PARTS_BY_SHUTDOWN + 1);
}

static void
plan_end(struct end *end)
{
	end->actor.step = end_step;
	end->actor.wakes_in = mostly_low(0, 200);
	end->salt = below(UINT32_MAX);
	end->quota = one_in(8) ? 0 : mostly_low(1, ITEMS_MAX);
	end->transfers_in_16 = one_in(2) ? 0 : between(1, 16);
	add(end->options, "signal_interval=%u", mostly_low(1, 80));
	add(end->options, "inline_max=%u", ANY_OF(0, 32, 128, 512));
	add(end->options, "segment_size=%u", mostly_low(100, 4096));
	add(end->options, "connect_timeout=4s");
	if (world.keeps_alive)
		add(end->options, "keepalive_timeout=%ums", between(320, 400));
	else
		add(end->options, "keepalive_timeout=off");
	if (world.mishaps_harm && one_in(16)) {
		add(end->options, "linger=%ums", mostly_low(1, 10));
		end->talk->harmed = true;
	} else {
		add(end->options, "linger=3600s");
	}
	(end->talk->is_stream ? plan_stream_end : plan_channel_end)(end);
}

static struct node *
any_node(void)
{
	return &world.nodes[below(world.nb_nodes)];
}

static void
plan_talk(struct talk *talk)
{
	struct end *connector = &talk->ends[0];
	struct end *acceptor = &talk->ends[1];

	connector->talk = acceptor->talk = talk;
	connector->peer = acceptor;
	acceptor->peer = connector;
	connector->actor.node = any_node();
	/* Often the same, so that channels compete for its budget. */
	acceptor->actor.node = one_in(2) ? world.nodes : any_node();
	acceptor->door = one_in(8) ? any_node() : acceptor->actor.node;
	talk->is_stream =
		one_in(3) && connector->actor.node->has_imm == acceptor->actor.node->has_imm;
	talk->to_be_aged = talk->is_stream && one_in(2);
	plan_end(connector);
	plan_end(acceptor);
	if (connector->parting == PARTS_AFTER_PEER && acceptor->parting == PARTS_AFTER_PEER)
		talk->ends[below(2)].parting = PARTS_WHEN_BOTH_DONE;
}

/* Timers would hide a lost wake-up, so half of the worlds have none. */
void
plan_world(void)
{
	world.keeps_alive = one_in(2);
	world.naps_in_256 = one_in(4) ? 0 : mostly_low(1, 128);
	world.hoards_in_16 = one_in(2) ? 0 : between(1, 16);
	world.mishaps_left = one_in(4) ? 0 : between(1, 12);
	world.mishaps_harm = one_in(2);
	world.nb_nodes = between(2, NODES_MAX);
	world.nb_talks = between(1, TALKS_MAX);
	FOR_EACH_NODE(node)
		plan_node(node);
	for (uint32_t i = 0; i < world.nb_talks; i++)
		plan_talk(&world.talks[i]);
}
