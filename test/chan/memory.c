/* SPDX-License-Identifier: BSD-3-Clause */

/* Whose memory a message is in, when it is copied, and when it comes back. */

#include <pthread.h>
#include <stdlib.h>

#include "spy.h"
#include "traffic.h"

#define LENGTH 1500

static bool
node_has(const struct node *node, uint32_t cap)
{
	return (node_dev(node)->caps.flags & cap) != 0;
}

/* A first fragment's length, and a word that is no immediate, need a gather entry. */
static uint32_t
frames_to_copy(const struct node *node, uint32_t frames, bool registered)
{
	if (!registered && !node_has(node, WEIR_CAP_ANY_MEMORY))
		return frames;
	if (node_dev(node)->caps.max_sges > 1)
		return 0;
	return node_has(node, WEIR_CAP_IMM) ? frames > 1 : frames;
}

static const void *
address_at(const struct rte_mbuf *part, uint32_t offset)
{
	for (; offset >= part->data_len; part = part->next)
		offset -= part->data_len;
	return rte_pktmbuf_mtod_offset(part, const void *, offset);
}

/* Sends the message, and checks by its last frame's address whether the device got a copy. */
static void
expect_sent(struct probe *probe, struct rte_mbuf *message, bool registered)
{
	uint32_t frames = (message->pkt_len + FRAME - 1) / FRAME;
	uint32_t copies = frames_to_copy(probe->node, frames, registered);
	const void *addr = address_at(message, (frames - 1) * FRAME);
	uint64_t bounced = probe_get(probe, "tx_bounced_frames");

	memset(&spy, 0, sizeof(spy));
	send_mbuf(probe, message);
	take_all(probe->peer);
	CHECK_EQ(spy_saw_send_from(addr), copies < frames);
	CHECK_EQ(probe_get(probe, "tx_bounced_frames") - bounced, copies);
}

static struct link
spied_link(const char *options)
{
	struct link link = link_open(options);

	spy_on(link.a);
	return link;
}

static struct rte_mbuf *
alloc_from(struct rte_mempool *pool)
{
	struct rte_mbuf *message = rte_pktmbuf_alloc(pool);

	CHECK(message != NULL && rte_pktmbuf_append(message, LENGTH) != NULL);
	return message;
}

CHAN_TEST(memory, send_from_weirs_pool_is_zero_copy)
{
	struct link link = spied_link("");

	expect_sent(link.a, alloc_message(link.a, LENGTH), true);
	expect_sent(link.a, alloc_message(link.a, 5 * FRAME), true);
	expect_sent(link.a, alloc_from(weir_poller_pool(link.a->node->tx_poller)), true);
}

CHAN_TEST(memory, receive_is_zero_copy)
{
	struct link link = link_open(FIXED_WINDOW(2));
	struct rte_mbuf *message;

	spy_on(link.b);
	transfer(link.a, 2 + CONTROL_RESERVE); /* Uses up what was posted unwatched. */
	send_length(link.a, 5 * FRAME);
	message = receive(link.b);
	for (const struct rte_mbuf *part = message; part != NULL; part = part->next)
		CHECK(spy_saw_recv_into(rte_pktmbuf_mtod(part, void *)));
	rte_pktmbuf_free(message);
}

CHAN_TEST(memory, received_message_goes_on_without_a_copy)
{
	struct link link = spied_link("");

	send_length(link.b, 3 * FRAME);
	expect_sent(link.a, receive(link.a), true);
}

CHAN_TEST(memory, received_message_goes_on_through_another_poller)
{
	struct link first = link_open("");
	struct link second = spied_link("");

	send_length(first.a, 3 * FRAME);
	expect_sent(second.a, receive(first.b), false);
}

CHAN_TEST(memory, applications_pool_is_copied_only_while_unregistered)
{
	struct rte_mempool *pool = app_pool_create("app", 64, FRAME);
	struct link link = spied_link("");
	struct weir_poller *poller = link.a->node->poller;

	expect_sent(link.a, alloc_from(pool), false);
	CHECK_EQ(weir_pool_register(poller, pool), 0);
	CHECK_EQ(weir_pool_register(poller, pool), -EEXIST);
	expect_sent(link.a, alloc_from(pool), true);
	WAIT(rte_mempool_full(pool));
	CHECK_EQ(weir_pool_unregister(poller, pool), 0);
	CHECK_EQ(weir_pool_unregister(poller, pool), -ENOENT);
	expect_sent(link.a, alloc_from(pool), false);
	WAIT(rte_mempool_full(pool));
	rte_mempool_free(pool);
}

CHAN_TEST(memory, registration_reaches_a_device_opened_later)
{
	struct rte_mempool *pool = app_pool_create("app", 64, FRAME);
	struct node *node = node_create("");
	struct link link;

	CHECK_EQ(weir_pool_register(node->poller, pool), 0);
	CHECK_EQ(node_open_dev(node, ""), 0);
	link = link_between(node, node_open(""));
	spy_on(link.a);
	expect_sent(link.a, alloc_from(pool), true);
	node_destroy(node);
	CHECK(rte_mempool_full(pool));
	rte_mempool_free(pool);
}

struct external {
	struct rte_mbuf_ext_shared_info info;
	uint32_t frees;
	uint8_t bytes[60000];
};

static void
count_free(void *addr __rte_unused, void *external)
{
	((struct external *)external)->frees++;
}

static struct rte_mbuf *
attach(const struct probe *probe, struct external *external)
{
	struct rte_mbuf *message = alloc_message(probe, 0);

	external->info = (struct rte_mbuf_ext_shared_info){count_free, external, 1};
	rte_pktmbuf_attach_extbuf(message, external->bytes, RTE_BAD_IOVA, sizeof(external->bytes),
				  &external->info);
	message->pkt_len = message->data_len = sizeof(external->bytes);
	return message;
}

CHAN_TEST_WHOLE(memory, range_that_is_empty_or_wraps_cannot_be_registered)
{
	struct weir_poller *poller = node_open("")->poller;

	CHECK_EQ(weir_pool_register(poller, NULL), -EINVAL);
	CHECK_EQ(weir_mem_register(poller, NULL, 1), -EINVAL);
	CHECK_EQ(weir_mem_register(poller, &poller, 0), -EINVAL);
	CHECK_EQ(weir_mem_register(poller, &poller, SIZE_MAX), -EINVAL);
}

CHAN_TEST(memory, external_buffer_is_copied_only_while_unregistered_and_freed_once)
{
	struct link link = spied_link("");
	struct external external = {0};

	expect_sent(link.a, attach(link.a, &external), false);
	WAIT(external.frees == 1);
	CHECK_EQ(weir_mem_register(link.a->node->poller, external.bytes, sizeof(external.bytes)),
		 0);
	expect_sent(link.a, attach(link.a, &external), true);
	WAIT(external.frees == 2);
	CHECK_EQ(weir_mem_unregister(link.a->node->poller, external.bytes), 0);
	link_close(link);
	CHECK_EQ(external.frees, 2);
}

CHAN_TEST(memory, buffer_that_runs_past_its_registration_still_arrives)
{
	struct link link = link_open("");
	struct external external = {0};

	CHECK_EQ(weir_mem_register(link.a->node->poller, external.bytes, 5000), 0);
	send_mbuf(link.a, attach(link.a, &external));
	take_all(link.b);
	WAIT(external.frees == 1);
}

CHAN_TEST(memory, on_demand_paging_spares_the_copy_or_is_refused_clearly)
{
	struct node *plain = node_open("");
	struct node *paging = node_create("on_demand=on");
	struct external external = {0};
	struct link link;

	if (!node_has(plain, WEIR_CAP_ON_DEMAND | WEIR_CAP_ANY_MEMORY)) {
		CHECK_EQ(node_open_dev(paging, ""), -ENOTSUP);
		CHECK_MENTIONS(weir_last_error(), "on_demand=off");
		return;
	}
	CHECK_EQ(node_open_dev(paging, ""), 0);
	link = link_between(paging, plain);
	spy_on(link.a);
	expect_sent(link.a, attach(link.a, &external), true);
	WAIT(external.frees == 1);
}

CHAN_TEST(memory, message_longer_than_the_bounce_pool_is_copied_through_it)
{
	struct link link = link_open("bounce_memory=16K,window_min=60");
	struct external external = {0};

	send_mbuf(link.a, attach(link.a, &external));
	take_all(link.b);
	WAIT(external.frees == 1);
}

CHAN_TEST(memory, messages_are_received_into_the_applications_pool)
{
	struct rte_mempool *pool = app_pool_create("inbound", 256, 1024);
	struct link link =
		link_between(node_open(""), node_open("rx_pool=inbound,max_message=32K"));

	CHECK_THAT(probe_get(link.a, "tx_frame_size"), <, 1024);
	set_lengths(link.a, 0, 8 * KIB);
	for (int round = 0; round < 10; round++) {
		send_all(link.a, 20);
		while (link.b->received < link.a->sent) {
			struct rte_mbuf *message = receive(link.b);

			for (const struct rte_mbuf *part = message; part != NULL; part = part->next)
				CHECK(part->pool == pool);
			rte_pktmbuf_free(message);
		}
	}
	node_destroy(link.b->node);
	CHECK(rte_mempool_full(pool));
	rte_mempool_free(pool);
}

CHAN_TEST(memory, unfit_rx_pool_is_refused_by_name)
{
	struct rte_mempool *pool = app_pool_create("narrow", 256, 64);

	CHECK(weir_poller_create("rx_pool=narrow") == NULL && rte_errno == EINVAL);
	CHECK_MENTIONS(weir_last_error(), "narrow");
	CHECK(weir_poller_create("rx_pool=absent") == NULL && rte_errno == EINVAL);
	CHECK_MENTIONS(weir_last_error(), "absent");
	rte_mempool_free(pool);
}

static bool
chain_has_references(const struct rte_mbuf *chain, uint16_t count)
{
	for (; chain != NULL; chain = chain->next)
		if (rte_mbuf_refcnt_read(chain) != count)
			return false;
	return true;
}

static void
expect_shared_chain_untouched(struct link *links, size_t count, uint32_t length)
{
	struct rte_mbuf *chain = alloc_message(links[0].a, length);
	uint8_t *buffer = chain->buf_addr;
	uint8_t buffer_before[2 * FRAME];
	uint8_t mbuf_before[sizeof(*chain)];

	message_fill(chain, length);
	memcpy(mbuf_before, chain, sizeof(mbuf_before));
	memcpy(buffer_before, buffer, chain->buf_len);
	for (size_t i = 0; i < count; i++) {
		rte_pktmbuf_refcnt_update(chain, 1);
		CHECK_EQ(weir_tx_burst(links[i].a->chan, &chain, 1), 1);
	}
	for (size_t i = 0; i < count; i++) {
		struct rte_mbuf *copy;

		WAIT(weir_rx_burst(links[i].b->chan, &copy, 1) == 1);
		CHECK(copy->pkt_len == length && message_matches(copy, length));
		rte_pktmbuf_free(copy);
	}
	WAIT(chain_has_references(chain, 1));
	CHECK(memcmp(mbuf_before, (const uint8_t *)chain, sizeof(mbuf_before)) == 0 &&
	      message_matches(chain, length));
	CHECK_EQ(memcmp(buffer_before, buffer, chain->buf_len), 0);
	rte_pktmbuf_free(chain);
}

CHAN_TEST(memory, one_chain_goes_to_several_channels_unmodified)
{
	struct node *hub = node_open("");
	struct link links[] = {
		link_between(hub, node_open("")),
		link_between(hub, node_open("frame_size=700")),
		link_between(hub, node_open("rx_align=1K,rx_header=10")),
	};
	const uint32_t lengths[] = {20, LENGTH, 10 * FRAME + 1};

	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		expect_shared_chain_untouched(links, RTE_DIM(links), lengths[i]);
}

CHAN_TEST_ON_SIM(memory, sent_mbuf_is_freed_within_two_milliseconds)
{
	struct link link = link_open(FIXED_WINDOW(64) ",signal_interval=4");
	struct rte_mempool *pool = weir_poller_pool(link.a->node->poller);

	for (uint32_t round = 0; round < 12; round++) {
		STEP_FOR(step(), MS * round / 12);
		for (uint32_t i = 0; i <= round; i++)
			transfer(link.a, 1);
		STEP_UNTIL(step(), rte_mempool_full(pool), 2 * MS);
	}
}

static void *
free_message(void *message)
{
	rte_pktmbuf_free(message);
	return NULL;
}

CHAN_TEST(memory, received_messages_may_be_freed_on_another_thread)
{
	struct link link = link_open("");

	set_lengths(link.a, 0, 4 * FRAME);
	send_all(link.a, 16);
	while (link.b->received < 16) {
		pthread_t thread;

		CHECK_EQ(pthread_create(&thread, NULL, free_message, receive(link.b)), 0);
		pthread_join(thread, NULL);
	}
}

#define HELD_MAX 256

CHAN_TEST(memory, holding_every_buffer_is_back_pressure_and_keepalives_still_flow)
{
	struct link link =
		link_open(FIXED_WINDOW(16) ",memory=128K,max_message=4K,keepalive_timeout=40ms");
	struct rte_mbuf *held[HELD_MAX];
	uint32_t count = hold_all(link, held, RTE_DIM(held));

	CHECK_GE(count, 64 - CONTROL_RESERVE);
	CHECK_EQ(probe_get(link.a, "tx_credit"), 0);
	CHECK(probe_get(link.b, "rx_no_buffers") > 0);
	pass_time(200 * MS);
	transfer(link.b, 100);
	rte_pktmbuf_free_bulk(held, count);
	transfer(link.a, 100);
}

CHAN_TEST(memory, holding_every_unpacked_message_says_enobufs)
{
	struct link link = link_open("unpack_buffers=8");
	struct rte_mbuf *held[BURST];
	uint16_t count;

	set_lengths(link.a, 10, 10);
	CHECK_EQ(offer(link.a, BURST), BURST);
	WAIT(probe_get(link.b, "rx_held") == 1);
	count = weir_rx_burst(link.b->chan, held, BURST);
	CHECK(count >= 8 && count < BURST && rte_errno == ENOBUFS);
	CHECK_EQ(rx_error(link.b), ENOBUFS);
	for (uint16_t i = 0; i < count; i++)
		check_received(link.b, held[i]);
	rte_pktmbuf_free_bulk(held, count);
	take_all(link.b);
}

CHAN_TEST(memory, alloc_tells_empty_for_now_from_never)
{
	struct node *node = node_open("send_memory=16K");
	struct rte_mbuf *all = weir_alloc(node->poller, 16 * KIB);

	CHECK(all != NULL && all->nb_segs == 8 && all->pkt_len == 16 * KIB);
	CHECK(weir_alloc(node->poller, 16 * KIB) == NULL && rte_errno == ENOBUFS);
	CHECK(weir_alloc(node->poller, 16 * KIB + 1) == NULL && rte_errno == EMSGSIZE);
	CHECK_EQ(node_get(node, "alloc_failures"), 1);
	rte_pktmbuf_free(all);
}
