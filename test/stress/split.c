/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Split stages under TSan. Two ends, each with an RX thread and a TX thread, open
 * channel after channel, fill them both ways, and close or abort them. All the while,
 * telemetry is read; $RUNTIME_DIRECTORY must be a folder that no other process uses.
 *
 * Usage: stress DEVICE URI CHANNELS
 */

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>

#include <weir.h>

#include "common/pattern.h"
#include "watcher.h"

#define OPTIONS                                                                                    \
	"frame_size=1K,memory=2M,send_memory=2M,bounce_memory=64K,unpack_buffers=256,"             \
	"max_message=16K,window_max=8,window_idle=2ms,send_queue=8,signal_interval=4,tx_queue=8,"  \
	"keepalive_timeout=30s,connect_timeout=60s,linger=60s"
#define AT_ONCE 4
#define MESSAGES 300
#define BURST 8
#define ABORT_EVERY 5
#define TIME_LIMIT_S 240

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "line %d: not so: %s (%s)\n", __LINE__, #condition,        \
				weir_last_error());                                                \
			_exit(EXIT_FAILURE);                                                       \
		}                                                                                  \
	} while (0)

/* Shared by a channel's two ends, so that each can be held to what the other sent. */
struct flow {
	struct direction {
		struct flow *flow;
		struct weir_chan *chan; /* The sender's. Its TX thread's to use. */
		uint32_t sent;
		uint32_t received; /* By the same end, from the other. */
		int status;
	} ends[2];
	bool aborted;
};

struct end {
	unsigned int side;
	struct weir_poller *rx;
	struct weir_poller *tx;
	unsigned int closed;
};

static const char *uri;
static unsigned int flow_count;
static struct flow *flows;
static unsigned int ends_finished;

static uint32_t
message_length(uint32_t number)
{
	static const uint32_t lengths[] = {0, 8, 64, 64, 64, 200, 1024, 1025, 64, 64, 9000};

	return lengths[number % RTE_DIM(lengths)];
}

static bool
all_finished(void)
{
	return __atomic_load_n(&ends_finished, __ATOMIC_RELAXED) == 2;
}

static void
send_burst(const struct end *end, struct direction *direction)
{
	struct rte_mbuf *messages[BURST];
	uint16_t count = 0;
	uint16_t taken;

	for (; count < BURST && direction->sent + count < MESSAGES; count++) {
		uint32_t number = direction->sent + count;
		size_t offset = 0;

		messages[count] = weir_alloc(end->tx, message_length(number));
		if (messages[count] == NULL)
			break;
		for (struct rte_mbuf *m = messages[count]; m != NULL; m = m->next) {
			pattern_fill(rte_pktmbuf_mtod(m, void *), m->data_len, number, offset);
			offset += m->data_len;
		}
	}
	taken = weir_tx_burst(direction->chan, messages, count);
	REQUIRE(taken == count || rte_errno == EAGAIN || rte_errno == EPIPE);
	rte_pktmbuf_free_bulk(messages + taken, count - taken);
	direction->sent += taken;
	if (direction->sent == MESSAGES)
		weir_close(direction->chan);
}

static void *
tx_main(void *arg)
{
	const struct end *end = arg;
	struct weir_event events[4];

	while (!all_finished()) {
		uint16_t count = weir_poll(end->tx, events, RTE_DIM(events));

		for (uint16_t i = 0; i < count; i++) {
			struct direction *direction = events[i].context;

			REQUIRE(direction != NULL);
			direction->chan =
				events[i].type == WEIR_EVENT_WRITABLE ? events[i].chan : NULL;
		}
		for (unsigned int i = 0; i < flow_count; i++)
			if (flows[i].ends[end->side].chan != NULL)
				send_burst(end, &flows[i].ends[end->side]);
		sched_yield();
	}
	return NULL;
}

static void
receive_all(struct weir_chan *chan, struct direction *direction)
{
	struct rte_mbuf *message;
	uint64_t value;

	for (; weir_rx_burst(chan, &message, 1) == 1; direction->received++) {
		size_t offset = 0;

		REQUIRE(message->pkt_len == message_length(direction->received));
		for (const struct rte_mbuf *m = message; m != NULL; m = m->next) {
			REQUIRE(pattern_matches(rte_pktmbuf_mtod(m, void *), m->data_len,
						direction->received, offset));
			offset += m->data_len;
		}
		rte_pktmbuf_free(message);
	}
	REQUIRE(weir_chan_get_u64(chan, "rnr", &value) == 0 && value == 0);
}

static void
connect_flow(const struct end *end, unsigned int index)
{
	char options[32];

	snprintf(options, sizeof(options), "greeting=%u", index);
	if (end->side == 0 && index < flow_count)
		REQUIRE(weir_connect(end->rx, uri, options, &flows[index].ends[0]) != NULL);
}

static void
on_rx_event(struct end *end, const struct weir_event *event)
{
	struct direction *direction = event->context;
	char greeting[16];

	if (event->type == WEIR_EVENT_CONNECTED) {
		weir_chan_get(event->chan, "greeting", greeting, sizeof(greeting));
		weir_chan_set_context(event->chan,
				      &flows[strtoul(greeting, NULL, 10)].ends[end->side]);
		return;
	}
	REQUIRE(event->type == WEIR_EVENT_READABLE || event->type == WEIR_EVENT_CLOSED);
	receive_all(event->chan, direction);
	if (event->type == WEIR_EVENT_CLOSED) {
		direction->status = event->status;
		weir_release(event->chan);
		connect_flow(end, AT_ONCE + end->closed++);
	} else if (direction->flow->aborted && end->side == 1 && direction->received > 20) {
		weir_abort(event->chan);
	}
}

static void *
rx_main(void *arg)
{
	struct end *end = arg;
	struct weir_event events[4];

	for (unsigned int i = 0; i < AT_ONCE; i++)
		connect_flow(end, i);
	while (end->closed < flow_count) {
		uint16_t count = weir_poll(end->rx, events, RTE_DIM(events));

		for (uint16_t i = 0; i < count; i++)
			on_rx_event(end, &events[i]);
		sched_yield();
	}
	__atomic_fetch_add(&ends_finished, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void
check_flow(const struct flow *flow)
{
	for (unsigned int side = 0; side < 2; side++) {
		const struct direction *ours = &flow->ends[side];
		const struct direction *theirs = &flow->ends[!side];

		REQUIRE(ours->status == 0 || flow->aborted);
		REQUIRE(ours->received <= theirs->sent);
		if (ours->status == 0)
			REQUIRE(ours->received == theirs->sent && theirs->received == ours->sent &&
				RTE_MAX(ours->sent, theirs->sent) == MESSAGES);
	}
}

static void
end_open(struct end *end, const char *device)
{
	end->rx = weir_poller_create(OPTIONS);
	REQUIRE(end->rx != NULL);
	end->tx = weir_poller_split(end->rx);
	REQUIRE(end->tx != NULL && weir_poller_open_dev(end->rx, device) == 0);
	if (end->side == 1)
		REQUIRE(weir_listen(end->rx, uri, NULL, NULL) != NULL);
}

static void
end_close(const struct end *end)
{
	uint64_t in_use;

	REQUIRE(weir_poller_get_u64(end->rx, "buffers_in_use", &in_use) == 0 && in_use == 0);
	weir_poller_destroy(end->rx);
}

int
main(int argc, char **argv)
{
	char *eal_args[] = {"stress", "--no-huge", "--log-level=lib.weir:warning",
			    "--mbuf-pool-ops-name=shelf"};
	struct end ends[2] = {{.side = 0}, {.side = 1}};
	pthread_t threads[4];

	REQUIRE(argc == 4 && getenv("RUNTIME_DIRECTORY") != NULL);
	uri = argv[2];
	flow_count = strtoul(argv[3], NULL, 10);
	flows = calloc(flow_count, sizeof(*flows));
	REQUIRE(flows != NULL);
	for (unsigned int i = 0; i < flow_count; i++)
		flows[i] = (struct flow){{{.flow = &flows[i]}, {.flow = &flows[i]}},
					 i % ABORT_EVERY == ABORT_EVERY - 1};
	alarm(TIME_LIMIT_S);
	REQUIRE(weir_eal_init(RTE_DIM(eal_args), eal_args, OPTIONS, WEIR_EAL_KEEP_AFFINITY) == 0);

	for (unsigned int side = 0; side < 2; side++)
		end_open(&ends[side], argv[1]);
	watcher_start();
	for (unsigned int i = 0; i < RTE_DIM(threads); i++)
		REQUIRE(pthread_create(&threads[i], NULL, i < 2 ? rx_main : tx_main,
				       &ends[i % 2]) == 0);
	for (unsigned int i = 0; i < RTE_DIM(threads); i++)
		pthread_join(threads[i], NULL);
	REQUIRE(watcher_stop());
	for (unsigned int i = 0; i < flow_count; i++)
		check_flow(&flows[i]);
	for (unsigned int side = 0; side < 2; side++)
		end_close(&ends[side]);
	free(flows);
	printf("stress: %u channels on %s, all as sent\n", flow_count, argv[1]);
	return rte_eal_cleanup();
}
