/* SPDX-License-Identifier: BSD-3-Clause */

/* Messages arrive once, whole and in order, however they are framed. */

#include "spy.h"
#include "traffic.h"

static void
transfer_one(struct probe *from, uint32_t length)
{
	send_length(from, length);
	take_all(from->peer);
}

CHAN_TEST(delivery, every_length_up_to_past_the_inline_and_packing_limits)
{
	struct link link = link_open("");

	for (uint32_t length = 0; length < 530; length++) {
		set_lengths(link.a, length, length);
		transfer(link.a, 1);
		transfer(link.a, 3);
	}
}

CHAN_TEST(delivery, lengths_around_each_frame_boundary)
{
	const uint32_t frames[] = {1, 2, 3, 8, 9, 127};
	struct link link = link_open("");

	for (size_t i = 0; i < RTE_DIM(frames); i++) {
		for (uint32_t length = frames[i] * FRAME - 9; length <= frames[i] * FRAME + 9;
		     length++) {
			uint64_t before = probe_get(link.a, "tx_frames");

			transfer_one(link.a, length);
			CHECK_EQ(probe_get(link.a, "tx_frames") - before,
				 (length + FRAME - 1) / FRAME);
		}
	}
	transfer_one(link.b, MAX_MESSAGE);
}

CHAN_TEST(delivery, mixed_traffic_both_ways)
{
	struct link link = link_open("");

	set_lengths(link.a, 0, 4 * FRAME);
	set_lengths(link.b, 0, 40 * FRAME);
	exchange(link, 1500);
	CHECK_EQ(probe_get(link.a, "tx_bytes"), probe_get(link.b, "rx_bytes"));
	CHECK_EQ(probe_get(link.a, "tx_messages"), 1500);
	CHECK_EQ(probe_get(link.a, "rx_messages"), 1500);
	link_close(link);
}

CHAN_TEST(delivery, smallest_queues_still_carry_everything)
{
	struct link link = link_open("window_max=2,send_queue=4,tx_queue=1,signal_interval=4096,"
				     "bounce_memory=16K,unpack_buffers=1");

	set_lengths(link.a, 0, 8 * FRAME);
	set_lengths(link.b, 0, 100);
	exchange(link, 500);
	link_close(link);
}

CHAN_TEST(delivery, message_of_64_mib_passes_through_a_small_window)
{
	struct node *a = node_open("frame_size=32K,send_memory=65M");
	struct node *b = node_open("frame_size=32K,memory=88M,max_message=64M,window_max=16");
	struct link link = link_between(a, b);

	CHECK_EQ(probe_get(link.a, "tx_max_message"), 64 * MIB);
	CHECK_EQ(tx_error(link.a, 64 * MIB + 1), EMSGSIZE);
	transfer_one(link.a, 64 * MIB);
}

CHAN_TEST(delivery, message_over_the_peers_limit_stops_the_burst_and_harms_nothing)
{
	struct link link = link_between(node_open(""), node_open("max_message=1000"));
	struct rte_mbuf *messages[] = {alloc_message(link.b, 10),
				       alloc_message(link.b, MAX_MESSAGE + 1)};

	CHECK_EQ(tx_error(link.a, 1001), EMSGSIZE);
	CHECK_MENTIONS(weir_last_error(), "1000");
	transfer_one(link.a, 1000);
	CHECK_EQ(weir_tx_burst(link.b->chan, messages, 2), 1);
	CHECK_EQ(rte_errno, EMSGSIZE);
	rte_pktmbuf_free(messages[1]);
	WAIT(weir_rx_burst(link.a->chan, messages, 2) == 1);
	rte_pktmbuf_free(messages[0]);
}

CHAN_TEST(delivery, limit_is_lowered_to_what_the_receivers_memory_can_hold)
{
	struct link link = link_between(node_open(""), node_open("memory=128K"));
	uint32_t limit = probe_get(link.a, "tx_max_message");

	CHECK_THAT(limit, <, 128 * KIB);
	CHECK_EQ(limit, probe_get(link.b, "rx_max_message"));
	CHECK_EQ(tx_error(link.a, limit + 1), EMSGSIZE);
	CHECK_MENTIONS(weir_last_error(), probe_text(link.a, "tx_max_message"));
	CHECK_MENTIONS(weir_last_error(), "memory");
	transfer_one(link.a, limit);
}

CHAN_TEST(delivery, chain_whose_lengths_disagree_is_refused)
{
	struct link link = link_open("");
	struct rte_mbuf *message = alloc_message(link.a, 2 * FRAME);

	message->pkt_len++;
	CHECK(weir_tx_burst(link.a->chan, &message, 1) == 0 && rte_errno == EINVAL);
	message->pkt_len--;
	message->nb_segs++;
	CHECK(weir_tx_burst(link.a->chan, &message, 1) == 0 && rte_errno == EINVAL);
	message->nb_segs--;
	send_mbuf(link.a, message);
	take_all(link.b);
}

static struct rte_mbuf *
ragged_chain(const struct probe *probe, uint32_t segments, uint32_t longest)
{
	struct rte_mbuf *chain = alloc_message(probe, 0);

	for (uint32_t i = 1; i < segments; i++)
		CHECK_EQ(rte_pktmbuf_chain(
				 chain, alloc_message(probe, i % 5 == 0 ? 0 : i * 769 % longest)),
			 0);
	return chain;
}

CHAN_TEST(delivery, ragged_chains_with_empty_segments_are_sent_whole)
{
	const uint32_t longest[] = {4, 40, 400, FRAME};
	struct link link = link_open("tx_queue=256");

	for (size_t i = 0; i < RTE_DIM(longest); i++) {
		for (uint32_t segments = 1; segments <= 21; segments++)
			send_mbuf(link.a, ragged_chain(link.a, segments, longest[i]));
		take_all(link.b);
	}
}

CHAN_TEST(delivery, burst_of_small_messages_shares_one_frame_and_one_credit)
{
	struct link link = link_open("window_max=2");

	set_lengths(link.a, 0, 60);
	spy_on(link.a);
	CHECK_EQ(offer(link.a, BURST), BURST);
	CHECK(spy.sends == 1 && probe_get(link.a, "tx_packed_frames") == 1);
	WAIT(probe_get(link.b, "rx_held") == 1);
	CHECK_EQ(take(link.b, BURST - 1), BURST - 1);
	settle();
	CHECK_EQ(probe_get(link.a, "tx_credit"), 1);
	CHECK_EQ(take(link.b, BURST), 1);
	WAIT(probe_get(link.a, "tx_credit") == 2);
}

CHAN_TEST(delivery, lone_small_message_is_not_held_back_for_company)
{
	struct link link = link_open("");

	spy_on(link.a);
	send_length(link.a, 8);
	CHECK_EQ(spy.sends, 1);
}

CHAN_TEST(delivery, packing_obeys_the_lower_pack_max)
{
	struct link link =
		link_between(node_open("window_min=60"), node_open("window_min=60,pack_max=100"));

	set_lengths(link.a, 101, 101);
	transfer(link.a, BURST);
	CHECK_EQ(probe_get(link.a, "tx_frames"), BURST);
	set_lengths(link.a, 100, 100);
	transfer(link.a, BURST);
	CHECK_EQ(probe_get(link.a, "tx_frames"), BURST + 2);
}

CHAN_TEST(delivery, burst_of_whole_frames_rings_one_doorbell)
{
	struct link link = link_open(FIXED_WINDOW(32));

	spy_on(link.a);
	CHECK_EQ(offer(link.a, 16), 16);
	CHECK(spy.sends == 16 && spy.doorbells == 1);
}

CHAN_TEST(delivery, short_message_goes_inline_where_it_can_and_is_freed_at_once)
{
	struct link link = link_open("inline_max=64");
	const struct weir_caps *caps = &node_dev(link.a->node)->caps;
	bool can = caps->max_inline >= 64 && (caps->max_sges > 1 || (caps->flags & WEIR_CAP_IMM));

	spy_on(link.a);
	send_length(link.a, 40);
	CHECK_EQ((spy.first_sends[0].flags & WEIR_WR_INLINE) != 0, can);
	CHECK(!can || rte_mempool_full(weir_poller_pool(link.a->node->poller)));
	send_length(link.a, 65);
	CHECK_EQ(probe_get(link.a, "tx_inline_frames"), can);
	take_all(link.b);
}

CHAN_TEST(delivery, what_is_queued_for_a_stopped_reader_is_bounded)
{
	struct link few = link_open(FIXED_WINDOW(4) ",tx_queue=10");
	struct link large = link_open("window_max=4,tx_queue=4096");

	offer_until_blocked(few.a);
	CHECK_EQ(few.a->sent, 4 + 10);
	set_lengths(large.a, 64 * KIB, 64 * KIB);
	offer_until_blocked(large.a);
	CHECK_LE(large.a->sent, 8);
	take_all(few.b);
	take_all(large.b);
}

CHAN_TEST(delivery, bursts_that_are_only_short_leave_the_last_error_alone)
{
	struct link link = link_open(FIXED_WINDOW(2));

	CHECK_EQ(weir_address_check("nonsense"), -EINVAL);
	offer_until_blocked(link.a);
	CHECK_EQ(rx_error(link.a), EAGAIN);
	CHECK_MENTIONS(weir_last_error(), "nonsense");
}

CHAN_TEST(delivery, channel_between_two_ends_of_one_poller)
{
	struct node *node = node_open("");
	struct link link = link_between(node, node);

	set_lengths(link.a, 0, 8 * FRAME);
	exchange(link, 300);
	link_close(link);
}

static void
expect_aligned_after(const struct rte_mbuf *message, uint32_t header)
{
	const struct rte_mbuf *part = message;

	if (header != 0) {
		CHECK_EQ(part->data_len, RTE_MIN(message->pkt_len, header));
		part = part->next;
	}
	for (; part != NULL; part = part->next) {
		CHECK_EQ(rte_pktmbuf_mtod(part, uintptr_t) % (4 * KIB), 0);
		CHECK(part->next == NULL || part->data_len % (4 * KIB) == 0);
	}
}

static void
expect_alignment(const char *options, uint32_t header)
{
	const uint32_t lengths[] = {1, 47, 48, 49, 100, 100, 4096, 4144, 8192, 8241, 100000};
	struct link link = link_between(node_open("frame_size=11K"), node_open(options));

	/* With no credit at first, the short ones queue up and could be packed. */
	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		send_length(link.a, lengths[i]);
	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		struct rte_mbuf *message = receive(link.b);

		expect_aligned_after(message, header);
		rte_pktmbuf_free(message);
	}
}

CHAN_TEST(delivery, what_follows_the_header_lands_in_aligned_segments)
{
	expect_alignment("frame_size=16K,rx_align=4K,rx_header=48", 48);
	expect_alignment("frame_size=4K,rx_align=4K", 0);
}
