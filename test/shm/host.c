/* SPDX-License-Identifier: BSD-3-Clause */

#include "shm/host.h"

#include <stdio.h>
#include <string.h>

#include <rte_mbuf.h>

#include "common/process.h"
#include "poller/poller.h"

#define SMALL_POOLS "memory=16M,max_message=1M,send_memory=4M,unpack_buffers=256,"

struct party server;
struct party suspect;
struct party bystander;

static struct party *const parties[] = {&server, &suspect, &bystander};
static unsigned int files_before;
static unsigned int rings_before;

static void
party_take(struct party *party, const struct weir_event *event)
{
	struct rte_mbuf *message;

	if (event->type == WEIR_EVENT_CONNECTED) {
		party->chans[party->opened++ % HOST_CHANNELS] = event->chan;
	} else if (event->type == WEIR_EVENT_READABLE) {
		for (; weir_rx_burst(event->chan, &message, 1) == 1; party->received++)
			rte_pktmbuf_free(message);
	} else if (event->type == WEIR_EVENT_CLOSED) {
		party->closed++;
		party->status = event->status;
		snprintf(party->reason, sizeof(party->reason), "%s", weir_chan_reason(event->chan));
		weir_chan_release(event->chan);
	}
}

void
host_step(void)
{
	struct weir_event events[16];

	for (unsigned int i = 0; i < RTE_DIM(parties); i++) {
		struct party *party = parties[i];
		uint16_t count = party->frozen ? 0 : weir_poll(party->poller, events, 16);

		for (uint16_t e = 0; e < count; e++)
			party_take(party, &events[e]);
	}
}

void
party_connect(struct party *party, unsigned int count)
{
	unsigned int ours = party->opened + count;
	unsigned int theirs = server.opened + count;

	while (count-- > 0)
		CHECK(weir_chan_connect(party->poller, HOST_URI, NULL, NULL) != NULL);
	HOST_WAIT(party->opened == ours && server.opened == theirs);
}

void
party_send(struct party *party, unsigned int chan, uint32_t length)
{
	struct rte_mbuf *message = weir_alloc(party->poller, length);

	if (message != NULL && weir_tx_burst(party->chans[chan], &message, 1) == 0)
		rte_pktmbuf_free(message);
}

struct shm_link *
suspect_link(void)
{
	struct shm_cq *cq = shm_cq_of(suspect.poller->cqs[0]);

	CHECK(!TAILQ_EMPTY(&cq->responders));
	return TAILQ_FIRST(&cq->responders);
}

void
host_start(const char *options)
{
	static const struct target shm = {.name = "shm", .spec = "shm"};
	char all[256];

	test_process_start();
	target_enter(&shm);
	snprintf(all, sizeof(all), SMALL_POOLS "%s", options);
	for (unsigned int i = 0; i < RTE_DIM(parties); i++) {
		parties[i]->poller = weir_poller_create(all);
		CHECK(parties[i]->poller != NULL);
	}
	CHECK(weir_chan_listen(server.poller, HOST_URI, NULL, NULL) != NULL);
	party_connect(&bystander, 1);
	files_before = test_process_open_files();
	rings_before = count_ring_mappings();
}

static uint64_t
server_number(const char *key)
{
	uint64_t value;

	CHECK_EQ(weir_poller_get_u64(server.poller, key, &value), 0);
	return value;
}

void
host_end(void)
{
	unsigned int received;

	weir_poller_destroy(suspect.poller);
	suspect.frozen = true;
	HOST_WAIT(server_number("channels") == 1 && test_process_open_files() == files_before &&
		  count_ring_mappings() == rings_before);
	HOST_WAIT(server_number("buffers_in_use") == server_number("rx_buffers_windows"));

	received = server.received;
	party_send(&bystander, 0, 100000);
	HOST_WAIT(server.received == received + 1);
	CHECK_EQ(bystander.closed, 0);

	weir_poller_destroy(bystander.poller);
	weir_poller_destroy(server.poller);
	CHECK_EQ(count_ring_mappings(), 0);
	test_process_check_leaks();
}
