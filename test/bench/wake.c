/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Times how long an idle echo server takes to answer. It opens channels, prints "open",
 * and sends PROBES messages, each after a pause. It then prints the 99th percentile of
 * their round trips in nanoseconds. With no probes it stays idle until it is killed.
 *
 * Usage: wake CPU URI CHANNELS PROBES
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_mbuf.h>
#include <rte_random.h>

#include <weir.h>

/* Long enough for a sleeper to back off all the way, and never in step with its sleeps. */
#define PAUSE_MIN_US 10000
#define PAUSE_SPREAD_US 2000

static struct weir_poller *poller;

static void
require(bool condition, const char *cause)
{
	if (condition)
		return;
	fprintf(stderr, "wake: %s\n", cause);
	exit(EXIT_FAILURE);
}

static bool
poll_for(enum weir_event_type type)
{
	struct weir_event event;

	if (weir_poll(poller, &event, 1) == 0)
		return false;
	require(event.type != WEIR_EVENT_CLOSED, weir_chan_reason(event.chan));
	return event.type == type;
}

static uint64_t
round_trip(struct weir_chan *chan)
{
	uint64_t pause_us = PAUSE_MIN_US + rte_rand_max(PAUSE_SPREAD_US);
	uint64_t start = rte_rdtsc() + pause_us * rte_get_tsc_hz() / US_PER_S;
	struct rte_mbuf *message = weir_alloc(poller, 64);

	while (rte_rdtsc() < start)
		poll_for(WEIR_EVENT_READABLE);
	require(message != NULL && weir_tx_burst(chan, &message, 1) == 1, weir_last_error());
	while (weir_rx_burst(chan, &message, 1) == 0)
		poll_for(WEIR_EVENT_READABLE);
	rte_pktmbuf_free(message);
	return (rte_rdtsc() - start) * NS_PER_S / rte_get_tsc_hz();
}

static int
compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

int
main(int argc, char **argv)
{
	struct weir_chan *chan = NULL;
	uint64_t *times;
	size_t probes;

	require(argc == 5, "usage: wake CPU URI CHANNELS PROBES");
	require(weir_eal_init(3, (char *[]){argv[0], "-l", argv[1]}, NULL, 0) == 0,
		weir_last_error());
	poller = weir_poller_create(NULL);
	require(poller != NULL, weir_last_error());
	for (size_t left = strtoul(argv[3], NULL, 10); left > 0; left--) {
		chan = weir_chan_connect(poller, argv[2], NULL, NULL);
		require(chan != NULL, weir_last_error());
		while (!poll_for(WEIR_EVENT_WRITABLE))
			;
	}
	puts("open");
	fflush(stdout);

	probes = strtoul(argv[4], NULL, 10);
	if (probes == 0)
		for (;;)
			poll_for(WEIR_EVENT_READABLE);
	times = calloc(probes, sizeof(*times));
	require(times != NULL && chan != NULL, "no memory, or no channel");
	for (size_t i = 0; i < probes; i++)
		times[i] = round_trip(chan);
	qsort(times, probes, sizeof(*times), compare);
	printf("%ju\n", (uintmax_t)times[(probes - 1) * 99 / 100]);
	free(times);
	return EXIT_SUCCESS;
}
