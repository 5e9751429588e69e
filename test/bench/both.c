/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both ends of a channel on one CPU, which leaves the other to a daemon. It sends messages, or
 * writes with notices, for a while, and prints how many arrived in a second. The receiver checks
 * the length, and the number in the first and last word, of each.
 *
 * Usage: both CPU LISTEN CONNECT send|write SIZE BATCH MILLISECONDS OPTIONS
 *
 * BATCH is the messages in a burst, or the writes that may be unfinished.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_mbuf.h>

#include <weir.h>

#define BATCH_MAX 32
#define EVENTS_MAX 32
#define WARM_UP_MS 50

/* A write's place is not used again before its notice has been checked. */
#define PLACES 4

static struct end {
	struct weir_poller *poller;
	struct weir_chan *chan;
	struct weir_region *region;
	uint64_t done;
} sender, receiver;

static uint32_t size;
static uint16_t batch;
static uint64_t sent;
static uint64_t arrived;
static struct weir_token token;

static void
require(bool condition, const char *cause)
{
	if (condition)
		return;
	fprintf(stderr, "both: %s\n", cause);
	exit(EXIT_FAILURE);
}

static void
end_poll(struct end *end)
{
	struct weir_event events[EVENTS_MAX];
	uint16_t count = weir_poll(end->poller, events, EVENTS_MAX);

	for (const struct weir_event *event = events; event < events + count; event++) {
		if (unlikely(event->type == WEIR_EVENT_CLOSED))
			require(false, weir_chan_reason(event->chan));
		if (event->type == WEIR_EVENT_WRITABLE)
			end->chan = event->chan;
		end->done += event->type == WEIR_EVENT_DONE;
	}
}

static uint64_t *
first_word(const struct rte_mbuf *message)
{
	return rte_pktmbuf_mtod(message, uint64_t *);
}

static uint64_t *
last_word(struct rte_mbuf *message)
{
	struct rte_mbuf *last = rte_pktmbuf_lastseg(message);

	return rte_pktmbuf_mtod_offset(last, uint64_t *, last->data_len - sizeof(uint64_t));
}

static void
messages_turn(void)
{
	static struct rte_mbuf *waiting[BATCH_MAX];
	static uint16_t nb_waiting;
	struct rte_mbuf *got[BATCH_MAX];
	uint16_t count;

	while (nb_waiting < batch &&
	       (waiting[nb_waiting] = weir_alloc(sender.poller, size)) != NULL) {
		*first_word(waiting[nb_waiting]) = *last_word(waiting[nb_waiting]) = sent++;
		nb_waiting++;
	}
	count = weir_tx_burst(sender.chan, waiting, nb_waiting);
	nb_waiting -= count;
	memmove(waiting, waiting + count, nb_waiting * sizeof(struct rte_mbuf *));
	end_poll(&sender);
	end_poll(&receiver);
	do {
		count = weir_rx_burst(receiver.chan, got, BATCH_MAX);
		for (uint16_t i = 0; i < count; i++, arrived++)
			require(got[i]->pkt_len == size && *first_word(got[i]) == arrived &&
					*last_word(got[i]) == arrived,
				"a message is wrong");
		rte_pktmbuf_free_bulk(got, count);
	} while (count == BATCH_MAX);
}

static uint64_t *
words_at(const struct end *end, uint64_t place)
{
	return RTE_PTR_ADD(weir_region_addr(end->region), place * size);
}

static void
writes_turn(void)
{
	const uint32_t last = size / sizeof(uint64_t) - 1;
	struct weir_notice notice;
	struct rte_mbuf *got;

	if (sent - sender.done < batch && sent - arrived < PLACES) {
		struct weir_slice slice = {sender.region, sent % batch * size, size};
		struct weir_transfer transfer = {&slice, 1, WEIR_TRANSFER_NOTIFY, &token,
						 .offset = sent % PLACES * size};

		words_at(&sender, sent % batch)[0] = words_at(&sender, sent % batch)[last] = sent;
		require(weir_transfer_write(sender.chan, &transfer) == 0, weir_last_error());
		sent++;
	}
	end_poll(&sender);
	end_poll(&receiver);
	while (weir_rx_burst(receiver.chan, &got, 1) == 1) {
		const uint64_t *words = words_at(&receiver, arrived % PLACES);

		require(weir_notice_get(got, &notice) == 1 && notice.length == size &&
				words[0] == arrived && words[last] == arrived,
			"a write is wrong");
		rte_pktmbuf_free(got);
		arrived++;
	}
}

static void
regions_make(void)
{
	sender.region = weir_region_alloc(sender.poller, (size_t)batch * size, 0);
	receiver.region = weir_region_alloc(receiver.poller, (size_t)PLACES * size, 0);
	require(sender.region != NULL && receiver.region != NULL &&
			weir_chan_export(receiver.chan, receiver.region, 0, (size_t)PLACES * size,
					 WEIR_RIGHT_WRITE, &token) == 0,
		weir_last_error());
}

/* Returns the arrivals in a second. */
static double
run_for(void (*turn)(void), uint64_t ms)
{
	uint64_t before = arrived;
	uint64_t start = rte_rdtsc();
	uint64_t now;

	do {
		for (int i = 0; i < 16; i++)
			turn();
		now = rte_rdtsc();
	} while (now - start < ms * rte_get_tsc_hz() / MS_PER_S);
	return (double)(arrived - before) * (double)rte_get_tsc_hz() / (double)(now - start);
}

int
main(int argc, char **argv)
{
	void (*turn)(void);
	char options[512];

	require(argc == 9,
		"usage: both CPU LISTEN CONNECT send|write SIZE BATCH MILLISECONDS OPTIONS");
	turn = strcmp(argv[4], "write") == 0 ? writes_turn : messages_turn;
	size = strtoul(argv[5], NULL, 10);
	batch = strtoul(argv[6], NULL, 10);
	require(size > 0 && size % sizeof(uint64_t) == 0 && batch > 0 && batch <= BATCH_MAX,
		"the size is not whole words, or the batch is out of range");
	snprintf(options, sizeof(options), "pollers=2,%s", argv[8]);
	require(weir_eal_init(3, (char *[]){argv[0], "-l", argv[1]}, options, 0) == 0,
		weir_last_error());
	sender.poller = weir_poller_create(options);
	receiver.poller = weir_poller_create(options);
	require(sender.poller != NULL && receiver.poller != NULL &&
			weir_chan_listen(receiver.poller, argv[2], NULL, NULL) != NULL &&
			weir_chan_connect(sender.poller, argv[3], NULL, NULL) != NULL,
		weir_last_error());
	while (sender.chan == NULL || receiver.chan == NULL) {
		end_poll(&sender);
		end_poll(&receiver);
	}
	if (turn == writes_turn)
		regions_make();
	run_for(turn, WARM_UP_MS);
	printf("%.0f\n", run_for(turn, strtoul(argv[7], NULL, 10)));
	return EXIT_SUCCESS;
}
