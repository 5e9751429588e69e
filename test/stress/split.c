/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Split stages under TSan. Two ends, each with an RX thread and a TX thread, open
 * channel after channel, fill them both ways with messages and transfers, and close them,
 * abort them or revoke a token in use. All the while, telemetry is read;
 * $RUNTIME_DIRECTORY must be a folder that no other process uses.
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
#include "common/require.h"
#include "mover.h"
#include "watcher.h"

#define OPTIONS                                                                                    \
	"frame_size=1K,memory=2M,send_memory=2M,bounce_memory=64K,unpack_buffers=256,"             \
	"max_message=16K,window_max=8,window_idle=2ms,send_queue=8,signal_interval=4,tx_queue=8,"  \
	"segment_size=1K,transfer_queue=2,transfer_window=2K,"                                     \
	"keepalive_timeout=30s,connect_timeout=60s,linger=60s"
#define AT_ONCE 4
#define MESSAGES 300
#define BURST 8
#define ABORT_EVERY 5
#define REVOKE_EVERY 7
#define NOTICE_EVERY (MESSAGES / MOVES) /* Of the messages, and in the place of one. */
#define TIME_LIMIT_S 240

/* Shared by a channel's two ends, so that each can be held to what the other sent. */
struct flow {
	struct direction {
		struct flow *flow;
		struct weir_chan *chan; /* The sender's. Its TX thread's to use. */
		uint32_t sent;
		uint32_t received; /* By the same end, from the other. */
		int status;
		struct mover mover;
	} ends[2];
	bool aborted;
	bool revoked;
};

struct end {
	unsigned int side;
	struct weir_poller *rx;
	struct weir_poller *tx;
	struct weir_region *inboxes; /* One for each flow. */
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

static bool
is_notice(uint32_t number)
{
	return number % NOTICE_EVERY == NOTICE_EVERY / 2;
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

		if (is_notice(number))
			break;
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
		weir_chan_close(direction->chan);
}

static void
send_more(const struct end *end, struct flow *flow)
{
	struct direction *ours = &flow->ends[end->side];
	struct direction *theirs = &flow->ends[!end->side];

	if (flow->revoked && end->side == 1 && ours->sent > MESSAGES / 4)
		mover_revoke(&ours->mover, ours->chan);
	if (is_notice(ours->sent))
		ours->sent += mover_start(&ours->mover, &theirs->mover, ours->chan);
	else
		send_burst(end, ours);
}

static void
on_tx_event(const struct end *end, const struct weir_event *event)
{
	struct direction *direction = event->context;

	REQUIRE(direction != NULL);
	if (event->type == WEIR_EVENT_DONE) {
		mover_done(&direction->mover, event);
	} else if (event->type == WEIR_EVENT_TX_ENDED) {
		mover_close(&direction->mover);
		direction->chan = NULL;
	} else if (direction->chan == NULL) {
		/* A peer that has mapped a region may go on copying from it. */
		bool mappable = (direction->flow - flows) % 2 == 0 && !direction->flow->revoked;

		direction->chan = event->chan;
		mover_open(&direction->mover, end->tx, event->chan, mappable);
	}
}

static void *
tx_main(void *arg)
{
	const struct end *end = arg;
	struct weir_event events[4];

	while (!all_finished()) {
		uint16_t count = weir_poll(end->tx, events, RTE_DIM(events));

		for (uint16_t i = 0; i < count; i++)
			on_tx_event(end, &events[i]);
		for (unsigned int i = 0; i < flow_count; i++)
			if (flows[i].ends[end->side].chan != NULL)
				send_more(end, &flows[i]);
		sched_yield();
	}
	return NULL;
}

static void
check_message(const struct rte_mbuf *message, uint32_t number)
{
	size_t offset = 0;

	REQUIRE(message->pkt_len == message_length(number));
	for (const struct rte_mbuf *m = message; m != NULL; m = m->next) {
		REQUIRE(pattern_matches(rte_pktmbuf_mtod(m, void *), m->data_len, number, offset));
		offset += m->data_len;
	}
}

static void
receive_all(struct weir_chan *chan, struct direction *direction)
{
	struct rte_mbuf *message;
	uint64_t value;

	for (; weir_rx_burst(chan, &message, 1) == 1; direction->received++) {
		if (is_notice(direction->received))
			mover_check_notice(&direction->mover, message,
					   direction->received / NOTICE_EVERY);
		else
			check_message(message, direction->received);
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
		REQUIRE(weir_chan_connect(end->rx, uri, options, &flows[index].ends[0]) != NULL);
}

static void
on_rx_event(struct end *end, const struct weir_event *event)
{
	struct direction *direction = event->context;
	char greeting[16];

	if (event->type == WEIR_EVENT_CONNECTED) {
		size_t index;

		weir_chan_get(event->chan, "greeting", greeting, sizeof(greeting));
		index = strtoul(greeting, NULL, 10);
		direction = &flows[index].ends[end->side];
		weir_chan_set_context(event->chan, direction);
		mover_offer_inbox(&direction->mover, event->chan, end->inboxes, index);
		return;
	}
	REQUIRE(event->type == WEIR_EVENT_READABLE || event->type == WEIR_EVENT_CLOSED);
	receive_all(event->chan, direction);
	if (event->type == WEIR_EVENT_CLOSED) {
		direction->status = event->status;
		weir_chan_release(event->chan);
		connect_flow(end, AT_ONCE + end->closed++);
	} else if (direction->flow->aborted && end->side == 1 && direction->received > 20) {
		weir_chan_abort(event->chan);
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

		REQUIRE(ours->status == 0 || flow->aborted || flow->revoked);
		REQUIRE(ours->mover.done == ours->mover.started);
		REQUIRE(ours->mover.status == 0 || ours->mover.status == ours->status);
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
	end->inboxes = weir_region_alloc(end->tx, flow_count * MOVER_INBOX, 0);
	REQUIRE(end->inboxes != NULL);
	if (end->side == 1)
		REQUIRE(weir_chan_listen(end->rx, uri, NULL, NULL) != NULL);
}

static void
end_close(const struct end *end)
{
	uint64_t in_use;

	REQUIRE(weir_poller_get_u64(end->rx, "exports", &in_use) == 0 && in_use == 0);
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
					 i % ABORT_EVERY == ABORT_EVERY - 1,
					 i % REVOKE_EVERY == REVOKE_EVERY - 1};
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
