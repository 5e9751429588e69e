/* SPDX-License-Identifier: BSD-3-Clause */

#include "world.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include <rte_malloc.h>

#include "chan/chan.h"
#include "common/pace.h"
#include "common/pattern.h"
#include "common/process.h"
#include "stream/stream.h"

#define DEFAULTS                                                                                   \
	"frame_size=2K,max_message=256K,memory=2M,send_memory=2M,bounce_memory=512K,"              \
	"unpack_buffers=512,max_channels=32,keepalive_timeout=off,window_idle=off"

/* Streams use no mbufs, and registering pools is slow in a guest. */
#define NO_POOLS "frame_size=512,memory=16K,send_memory=4K,bounce_memory=4K,unpack_buffers=1,"

#define EVENTS_MAX 32
#define HURRIED_STEP (MS / 10)
#define LONGEST_STEP (5 * MS)

struct world world;

static struct node *nodes;
static struct probe *probes;
static bool settling;

/* Probes */

static struct probe *
probe_create(struct node *node)
{
	struct probe *probe = calloc(1, sizeof(*probe));

	CHECK(probe != NULL);
	probe->node = node;
	probe->salt = probes == NULL ? 0 : probes->salt + 1000003;
	probe->min_length = probe->max_length = 300;
	probe->next = probes;
	probes = probe;
	return probe;
}

struct probe *
probe_connect(struct node *node, const struct uri *uri, const char *options)
{
	const struct uri ours = target_uri_via(node->spec, uri);
	struct probe *probe = probe_create(node);

	if (world.kind == WEIR_KIND_STREAM)
		probe->stream = weir_stream_connect(node->poller, ours.text, options, probe);
	else
		probe->chan = weir_chan_connect(node->poller, ours.text, options, probe);
	probe->released = probe->chan == NULL && probe->stream == NULL;
	return probe->released ? NULL : probe;
}

void
probe_release(struct probe *probe)
{
	if (probe->released)
		return;
	if (probe->stream != NULL)
		weir_stream_release(probe->stream);
	else
		weir_chan_release(probe->chan);
	probe->released = true;
}

void
probe_forget(struct probe *probe)
{
	struct probe **place = &probes;

	CHECK(probe_is_closed(probe));
	probe_release(probe);
	while (*place != probe)
		place = &(*place)->next;
	*place = probe->next;
	free(probe);
}

uint64_t
probe_get(const struct probe *probe, const char *key)
{
	uint64_t value;

	if (probe->stream != NULL)
		CHECK(weir_stream_get_u64(probe->stream, key, &value) == 0);
	else
		CHECK(weir_chan_get_u64(probe->chan, key, &value) == 0);
	return value;
}

const char *
probe_text(const struct probe *probe, const char *key)
{
	static char text[WEIR_ADDRESS_MAX];

	if (probe->stream != NULL)
		CHECK(weir_stream_get(probe->stream, key, text, sizeof(text)) >= 0);
	else
		CHECK(weir_chan_get(probe->chan, key, text, sizeof(text)) >= 0);
	return text;
}

const char *
probe_reason(const struct probe *probe)
{
	return probe->stream != NULL ? weir_stream_reason(probe->stream)
				     : weir_chan_reason(probe->chan);
}

struct weir_qp *
probe_qp(const struct probe *probe)
{
	return probe->stream != NULL ? probe->stream->conn.qp : probe->chan->conn.qp;
}

void
probe_set_quirks(const struct probe *probe, uint32_t quirks)
{
	weir_sim_set_quirks(probe_qp(probe), quirks);
}

void
probe_await_writable(struct probe *probe)
{
	WAIT(probe->events[WEIR_EVENT_WRITABLE] != 0 || probe_is_closed(probe));
	cr_assert(!probe_is_closed(probe), "%s", probe_reason(probe));
}

/* Events */

static void
take_done(struct probe *probe, const struct weir_event *event)
{
	uint32_t number = probe->events[WEIR_EVENT_DONE];

	CHECK_THAT(number, <, probe->transfers);
	CHECK_EQ(event->cookie, wide_number(number));
	CHECK_EQ(event->length, probe->transfer_lengths[number % LENGTHS_KEPT]);
	if (probe->transfers_failed != 0)
		CHECK_EQ(event->status, probe->transfer_status);
	probe->transfers_failed += event->status != 0;
	probe->transfer_status = event->status;
	test_arrivals++;
}

static void
take_closed(struct probe *probe, const struct weir_event *event)
{
	CHECK_EQ(probe->events[WEIR_EVENT_DONE], probe->transfers);
	if (probe->transfers_failed != 0)
		CHECK_EQ(event->status, probe->transfer_status);
	probe->status = event->status;
	probe->discarded = event->length;
}

static void
check_event(const struct probe *probe, const struct weir_event *event, bool from_tx_poller)
{
	const uint32_t *seen = probe->events;
	bool is_tx_event = event->type == WEIR_EVENT_WRITABLE || event->type == WEIR_EVENT_DONE ||
			   event->type == WEIR_EVENT_TX_ENDED;
	bool is_split = world.split && probe->stream == NULL;

	CHECK(event->kind == WEIR_KIND_STREAM ? event->stream == probe->stream
					      : event->chan == probe->chan);
	CHECK(event->kind != WEIR_KIND_LISTENER && event->type < EVENT_TYPES);
	CHECK(event->cookie == 0 || event->type == WEIR_EVENT_DONE);
	CHECK(is_all_zero(event->reserved, sizeof(event->reserved)));
	CHECK(seen[WEIR_EVENT_CLOSED] == 0);
	CHECK(!probe->released || from_tx_poller);
	CHECK(from_tx_poller == (is_split && is_tx_event));
	if (event->type == WEIR_EVENT_REQUEST || event->type == WEIR_EVENT_CONNECTED)
		CHECK(seen[event->type] == 0 && seen[WEIR_EVENT_CONNECTED] == 0);
	else if (event->type != WEIR_EVENT_CLOSED)
		CHECK(seen[WEIR_EVENT_CONNECTED] == 1);
	if (is_tx_event)
		CHECK(seen[WEIR_EVENT_TX_ENDED] == 0);
	if (event->type == WEIR_EVENT_CLOSED)
		CHECK_EQ(seen[WEIR_EVENT_TX_ENDED], is_split && seen[WEIR_EVENT_WRITABLE] != 0);
	else if (event->type != WEIR_EVENT_DONE)
		CHECK(event->status == 0 && event->length == 0);
}

/* A listener's context is its node, and so at first is that of each channel from it. */
static struct probe *
probe_for(struct node *node, const struct weir_event *event)
{
	if (event->context != node)
		return event->context;
	CHECK(event->type == WEIR_EVENT_REQUEST || event->type == WEIR_EVENT_CONNECTED);
	node->arrival = probe_create(node);
	if (event->kind == WEIR_KIND_STREAM) {
		node->arrival->stream = event->stream;
		weir_stream_set_context(event->stream, node->arrival);
	} else {
		node->arrival->chan = event->chan;
		weir_chan_set_context(event->chan, node->arrival);
	}
	return node->arrival;
}

static void
take_event(struct node *node, const struct weir_event *event, bool from_tx_poller)
{
	struct probe *probe;

	if (event->type == WEIR_EVENT_LISTENER_FAILED) {
		CHECK(event->listener == node->listener && event->context == node);
		CHECK(event->kind == WEIR_KIND_LISTENER && event->status == -ENODEV);
		node->listener_failures++;
		return;
	}
	probe = probe_for(node, event);
	CHECK(probe->node == node);
	check_event(probe, event, from_tx_poller);
	if (event->type == WEIR_EVENT_DONE)
		take_done(probe, event);
	else if (event->type == WEIR_EVENT_CLOSED)
		take_closed(probe, event);
	probe->events[event->type]++;
}

static void
poll_one(struct node *node, struct weir_poller *poller)
{
	struct weir_event events[EVENTS_MAX];
	struct probe *owners[EVENTS_MAX];
	uint16_t count = weir_poll(poller, events, node->max_events);

	CHECK_LE(count, node->max_events);
	for (uint16_t i = 0; i < count; i++) {
		owners[i] = events[i].context == node ? NULL : events[i].context;
		take_event(node, &events[i], poller != node->poller);
	}
	for (uint16_t i = 0; i < count; i++)
		if (owners[i] != NULL && owners[i]->on_event != NULL && !owners[i]->released)
			owners[i]->on_event(owners[i], &events[i]);
}

/* Nodes */

static bool control_has_turned;

static void
note_control_turn(struct weir_mail *mail __rte_unused)
{
	__atomic_store_n(&control_has_turned, true, __ATOMIC_RELEASE);
}

static void
await_control_turn(const struct weir_port *port)
{
	static struct weir_mail mail;

	if (port == NULL || weir_control_is_inline(port->driver))
		return;
	control_has_turned = false;
	weir_control_submit(port->driver, &mail, note_control_turn);
	STEP_UNTIL(sched_yield(), __atomic_load_n(&control_has_turned, __ATOMIC_ACQUIRE), PATIENCE);
}

void
node_poll(struct node *node)
{
	if (world.in_lockstep)
		await_control_turn(node->poller->ports[0]);
	poll_one(node, node->poller);
	if (node->tx_poller != node->poller)
		poll_one(node, node->tx_poller);
}

static void
nodes_poll(void)
{
	/* Where time does not count, the daemon runs free. */
	if (target_is_proxy() && !world.unpaced &&
	    (settling || world.hurried || world.in_lockstep || world.keeps_alive))
		pace_keep();
	for (struct node *node = nodes; node != NULL; node = node->next)
		if (node->poller != NULL && !node->frozen)
			node_poll(node);
	if (world.hurried && weir_clock_override != NULL)
		weir_sim_advance(HURRIED_STEP);
}

void
settle(void)
{
	settling = true;
	ends_settle();
	settling = false;
}

void
pass_time(uint64_t ns)
{
	bool was_hurried = world.hurried;

	world.hurried = true;
	for (uint64_t passed = 0, last = target_now(), now; passed < ns; last = now) {
		step();
		now = target_now();
		passed += target_is_sim() ? now - last : RTE_MIN(now - last, LONGEST_STEP);
	}
	world.hurried = was_hurried;
}

struct node *
node_create(const char *options)
{
	struct node *node = calloc(1, sizeof(*node));
	unsigned int others = 0;
	char all[512];

	CHECK(node != NULL);
	for (const struct node *other = nodes; other != NULL; other = other->next)
		others++;
	node->spec = target_spec(others);
	snprintf(all, sizeof(all), DEFAULTS ",%s,%s%s", target->poller_options ?: "",
		 world.kind == WEIR_KIND_STREAM ? NO_POOLS : "", options);
	world.keeps_alive |= strstr(options, "keepalive_timeout") != NULL;
	node->poller = weir_poller_create(all);
	CHECK(node->poller != NULL);
	node->tx_poller = world.split ? weir_poller_split(node->poller) : node->poller;
	CHECK(node->tx_poller != NULL);
	node->max_events = EVENTS_MAX;
	node->next = nodes;
	nodes = node;
	return node;
}

int
node_open_dev(struct node *node, const char *options)
{
	char spec[256];

	snprintf(spec, sizeof(spec), "%s,%s", node->spec, options);
	return weir_poller_open_dev(node->poller, spec);
}

struct node *
node_open_with(const char *options, const char *dev_options)
{
	struct node *node = node_create(options);

	CHECK(node_open_dev(node, dev_options) == 0);
	return node;
}

struct node *
node_open(const char *options)
{
	return node_open_with(options, "");
}

void
node_listen(struct node *node, const char *options)
{
	if (node->uri.text[0] == '\0')
		node->uri = target_fresh_uri();
	node->uri = target_uri_via(node->spec, &node->uri);
	if (world.kind == WEIR_KIND_STREAM)
		node->listener = weir_stream_listen(node->poller, node->uri.text, options, node);
	else
		node->listener = weir_chan_listen(node->poller, node->uri.text, options, node);
	CHECK(node->listener != NULL);
}

void
node_unlisten(struct node *node)
{
	weir_listener_close(node->listener);
	node->listener = NULL;
}

void
node_destroy(struct node *node)
{
	for (struct probe *probe = probes; probe != NULL; probe = probe->next)
		probe->released |= probe->node == node;
	weir_poller_destroy(node->poller);
	node->poller = NULL;
	node->listener = NULL;
}

struct probe *
node_await_arrival(struct node *node)
{
	struct probe *probe;

	WAIT(node->arrival != NULL);
	probe = node->arrival;
	node->arrival = NULL;
	return probe;
}

struct weir_dev *
node_dev(const struct node *node)
{
	return node->poller->ports[0]->dev;
}

uint64_t
node_get(const struct node *node, const char *key)
{
	uint64_t value;

	CHECK(weir_poller_get_u64(node->poller, key, &value) == 0);
	return value;
}

/* Links */

struct link
link_up(struct probe *a, struct probe *b)
{
	a->peer = b;
	b->peer = a;
	probe_await_writable(a);
	probe_await_writable(b);
	return (struct link){a, b};
}

struct link
link_between(struct node *a, struct node *b)
{
	struct probe *connector;

	if (b->listener == NULL)
		node_listen(b, NULL);
	connector = probe_connect(a, &b->uri, NULL);
	CHECK(connector != NULL);
	probe_await_writable(connector);
	return link_up(connector, node_await_arrival(b));
}

struct link
link_open_with(const char *options, const char *dev_options)
{
	struct node *a = node_open_with(options, dev_options);

	return link_between(a, node_open_with(options, dev_options));
}

struct link
link_open(const char *options)
{
	return link_open_with(options, "");
}

struct link
request_pending(const char *connect_options)
{
	struct node *a = node_open("");
	struct node *b = node_open("");
	struct link link;

	node_listen(b, "accept=manual");
	link.a = probe_connect(a, &b->uri, connect_options);
	link.b = node_await_arrival(b);
	CHECK_EQ(link.b->events[WEIR_EVENT_REQUEST], 1);
	return link;
}

void
accept_onto(struct probe *request, struct node *node, const char *options)
{
	if (request->stream != NULL)
		CHECK(weir_stream_accept(request->stream, node->poller, options, request) == 0);
	else
		CHECK(weir_chan_accept(request->chan, node->poller, options, request) == 0);
	request->node = node;
}

void
link_close(struct link link)
{
	if (link.a->stream != NULL)
		weir_stream_close(link.a->stream);
	else
		weir_chan_close(link.a->chan);
	EXPECT_CLOSED(link.a, 0);
	EXPECT_CLOSED(link.b, 0);
}

void
link_release(struct link link)
{
	probe_release(link.a);
	probe_release(link.b);
}

/* Forked children */

bool
refused_in_child(bool failed)
{
	return failed && rte_errno == ECHILD && strstr(weir_last_error(), "fork") != NULL;
}

void
expect_success(pid_t child)
{
	int status = -1;

	CHECK(child > 0);
	WAIT(waitpid(child, &status, WNOHANG) == child);
	CHECK_EQ(status, 0);
}

/* The fixture */

struct baseline {
	size_t heap_bytes;
	uint64_t mistakes;
};

static struct baseline
baseline_now(void)
{
	struct weir_sim_stats sim = weir_sim_stats();
	struct baseline now = {
		.mistakes = sim.rnrs + sim.cq_overruns + sim.full_posts + sim.invalid_posts +
			    sim.access_errors + sim.early_reuses,
	};
	struct rte_malloc_socket_stats heap;

	for (int socket = 0; socket < RTE_MAX_NUMA_NODES; socket++)
		if (rte_malloc_get_socket_stats(socket, &heap) == 0)
			now.heap_bytes += heap.heap_allocsz_bytes;
	CHECK_EQ(sim.devs + sim.mrs + sim.cqs + sim.qps + sim.listeners + sim.requests, 0);
	return now;
}

static void
release_everything(void)
{
	for (struct node *node = nodes; node != NULL; node = node->next) {
		node->frozen = false;
		node->max_events = EVENTS_MAX;
		node_unlisten(node);
	}
	for (struct probe *probe = probes; probe != NULL; probe = probe->next)
		probe_release(probe);
}

static void
expect_node_at_rest(const struct node *node)
{
	WAIT(node_get(node, "channels") == 0);
	CHECK_EQ(node_get(node, "rx_buffers_windows"), 0);
	CHECK_EQ(node_get(node, "rx_buffers_reserved"), 0);
	CHECK_EQ(node->tx_poller->unsignalled_buffers, 0);
}

static void
world_end(void)
{
	world.hurried = true;
	release_everything();
	for (struct node *node = nodes; node != NULL; node = node->next)
		if (node->poller != NULL)
			expect_node_at_rest(node);
	for (struct node *node = nodes; node != NULL; node = node->next)
		if (node->poller != NULL)
			CHECK_EQ(node_get(node, "buffers_in_use"), 0);
	for (struct node *next; nodes != NULL; nodes = next) {
		next = nodes->next;
		node_destroy(nodes);
		free(nodes);
	}
	for (struct probe *next; probes != NULL; probes = next) {
		next = probes->next;
		free(probes);
	}
	ends_close();
	pace_end();
}

void
world_run_as(void (*body)(void), struct world how)
{
	struct baseline before = baseline_now();
	unsigned int files = test_process_open_files();
	struct baseline after;

	world = how;
	test_variant = how.split ? ", with split pollers" : "";
	ends_step_hook = nodes_poll;
	body();
	world_end();
	after = baseline_now();
	CHECK_EQ(after.heap_bytes, before.heap_bytes);
	CHECK_EQ(test_process_open_files(), files);
	if (!world.device_may_object)
		CHECK_EQ(after.mistakes, before.mistakes);
}

void
world_run_whole(void (*body)(void))
{
	world_run_as(body, (struct world){.kind = WEIR_KIND_CHAN});
}

void
world_run(void (*body)(void))
{
	world_run_whole(body);
	world_run_as(body, (struct world){.kind = WEIR_KIND_CHAN, .split = true});
}
