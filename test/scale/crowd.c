/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Opening the channels, their events, and closing them. After the work the client waits for
 * every window to shrink, and sends an empty message, on which both ends take stock.
 */

#include <sys/mman.h>

#include <rte_cycles.h>
#include <rte_errno.h>

#include "crowd.h"

#define EVENTS_MAX 64
#define BURST 64
#define BURSTS_PER_TURN 4
#define PATIENCE_MS 60000
#define TURNS_PER_CHECK 4096
#define SHRINK_CHECK_MS 50
#define WARM_BYTES_EACH ((size_t)64 << 10)

struct crowd crowd;

static bool took_stock;

void
crowd_report(const char *key, double value)
{
	printf("%s.%s %.3f\n", crowd.is_server ? "server" : "client", key, value);
	fflush(stdout);
}

uint64_t
crowd_cycles(uint64_t ms)
{
	return ms * rte_get_tsc_hz() / MS_PER_S;
}

uint64_t
crowd_get(const char *key)
{
	uint64_t value;

	REQUIRE(weir_poller_get_u64(crowd.poller, key, &value) == 0);
	return value;
}

void
crowd_echo(struct member *member, struct rte_mbuf **messages, uint16_t count)
{
	REQUIRE(weir_tx_burst(member->chan, messages, count) == count);
}

static void
take_stock(struct member *member, struct rte_mbuf *empty)
{
	cost_report(empty);
	took_stock = true;
	if (crowd.is_server)
		crowd_echo(member, &empty, 1);
	else
		rte_pktmbuf_free(empty);
}

static void
on_readable(struct member *member)
{
	struct rte_mbuf *messages[BURST];
	uint16_t count = BURST;

	for (int burst = 0; burst < BURSTS_PER_TURN && count == BURST; burst++) {
		count = weir_rx_burst(member->chan, messages, BURST);
		if (count == 0)
			return;
		crowd.arrivals += count;
		if (unlikely(messages[0]->pkt_len == 0))
			take_stock(member, messages[0]);
		else if (crowd.is_server)
			crowd.work->server_takes(member, messages, count);
		else
			crowd.work->client_takes(member, messages, count);
	}
}

static void
on_connected(struct weir_chan *chan)
{
	REQUIRE(crowd.opened < crowd.size);
	if (crowd.is_server) {
		crowd.members[crowd.opened].chan = chan;
		weir_chan_set_context(chan, &crowd.members[crowd.opened]);
	}
	crowd.opened++;
}

static void
on_event(const struct weir_event *event)
{
	struct member *member = event->context;

	if (likely(event->type == WEIR_EVENT_READABLE)) {
		on_readable(member);
	} else if (event->type == WEIR_EVENT_WRITABLE && member->blocked) {
		member->blocked = false;
		crowd.work->on_room(member);
	} else if (event->type == WEIR_EVENT_CONNECTED) {
		on_connected(event->chan);
	} else if (event->type == WEIR_EVENT_CLOSED) {
		if (event->status != 0)
			rte_exit(EXIT_FAILURE, "%s\n", weir_chan_reason(event->chan));
		weir_chan_release(event->chan);
		crowd.closed++;
	}
}

static void
check_progress(void)
{
	static uint64_t known;
	static uint64_t deadline;
	uint64_t progress = 1 + crowd.opened + crowd.closed + crowd.arrivals;

	if (progress != known)
		deadline = rte_rdtsc() + crowd_cycles(PATIENCE_MS);
	known = progress;
	REQUIRE(rte_rdtsc() < deadline);
}

void
crowd_poll(void)
{
	static uint32_t turns;
	struct weir_event events[EVENTS_MAX];
	uint16_t count = weir_poll(crowd.poller, events, EVENTS_MAX);

	for (uint16_t i = 0; i < count; i++)
		on_event(&events[i]);
	if (unlikely(++turns % TURNS_PER_CHECK == 0))
		check_progress();
}

struct rte_mbuf *
crowd_alloc(uint32_t length)
{
	struct rte_mbuf *message;

	while (unlikely((message = weir_alloc(crowd.poller, length)) == NULL)) {
		REQUIRE(rte_errno == ENOBUFS);
		crowd_poll();
	}
	return message;
}

void
crowd_send(struct member *member, struct rte_mbuf *message)
{
	while (unlikely(weir_tx_burst(member->chan, &message, 1) == 0)) {
		REQUIRE(rte_errno == EAGAIN);
		crowd_poll();
	}
	member->sent++;
}

static void
crowd_start(void)
{
	crowd.members = calloc(crowd.size, sizeof(*crowd.members));
	REQUIRE(crowd.members != NULL);
	cost_start();
}

static void
crowd_finish(void)
{
	while (crowd.closed < crowd.size)
		crowd_poll();
	crowd_report("messages", (double)crowd_get("rx_messages"));
	REQUIRE(crowd_get("buffers_in_use") == 0 && crowd_get("rx_buffers_windows") == 0);
	free(crowd.members);
}

void
crowd_serve(void)
{
	crowd_start();
	while (!took_stock)
		crowd_poll();
	if (crowd.work->server_reports != NULL)
		crowd.work->server_reports();
	crowd_finish();
}

static bool
all_are_idle(void)
{
	uint64_t least = crowd_get("window_min") * crowd.size;

	return crowd_get("tx_memory") == 0 && crowd_get("rx_window") == least &&
	       crowd_get("tx_credit") == least;
}

static void
await_idle(void)
{
	do
		for (uint64_t end = rte_rdtsc() + crowd_cycles(SHRINK_CHECK_MS); rte_rdtsc() < end;)
			crowd_poll();
	while (!all_are_idle());
}

static void
open_all(const char *uri)
{
	uint64_t start = rte_rdtsc();

	for (struct member *member = crowd.members; member < crowd.members + crowd.size; member++) {
		member->chan = weir_chan_connect(crowd.poller, uri, NULL, member);
		REQUIRE(member->chan != NULL);
	}
	while (crowd.opened < crowd.size)
		crowd_poll();
	crowd_report("set_up_ms", (double)(rte_rdtsc() - start) / (double)crowd_cycles(1));
}

/*
 * A hypervisor may take free pages back, and then a first touch takes ten times as long. A small
 * run finds enough that were used lately, and a large one does not. This evens that out.
 */
static void
warm_free_pages(void)
{
	size_t size = crowd.size * WARM_BYTES_EACH;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	REQUIRE(pages != MAP_FAILED && munmap(pages, size) == 0);
}

void
crowd_lead(const char *uri, uint64_t amount)
{
	crowd_start();
	if (getenv("CROWD_WARM") != NULL)
		warm_free_pages();
	open_all(uri);
	crowd.work->lead(amount);
	await_idle();
	crowd_send(crowd.members, crowd_alloc(0));
	while (!took_stock)
		crowd_poll();
	for (uint32_t i = 0; i < crowd.size; i++)
		weir_chan_close(crowd.members[i].chan);
	crowd_finish();
}
