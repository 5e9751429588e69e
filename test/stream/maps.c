/* SPDX-License-Identifier: BSD-3-Clause */

/* Mappings, and placement into them. */

#include "flow.h"

#define PART 1000
#define FAR (UINT64_C(1) << 40)

static uint8_t (*memory)[PART]; /* Three parts. */

static struct link
link_for_maps(const char *options)
{
	struct link link = link_open(options);

	memory = memory_to_map(link.b->node, 3 * PART);
	return link;
}

/* Returns once the peer has it. */
static void
map(struct probe *probe, void *addr, size_t length, uint64_t offset)
{
	CHECK_EQ(weir_stream_map(probe->stream, addr, length, offset), 0);
	carry(probe, 1);
}

/* Returns once it has landed. */
static void
land(struct probe *probe, size_t length, uint64_t offset)
{
	place_all(probe, length, offset);
	carry(probe, 1);
}

STREAM_TEST(host, message_buffers_cannot_be_mapped)
{
	struct link link = link_open(SMALL);
	struct rte_mbuf *mbuf = weir_alloc(link.a->node->poller, 16);

	CHECK(mbuf != NULL);
	CHECK_EQ(weir_stream_map(link.a->stream, rte_pktmbuf_mtod(mbuf, void *), 16, 0), -EPERM);
	rte_pktmbuf_free(mbuf);
}

static void
expect_no_leak_of_credit(uint32_t mappings)
{
	struct link link = link_for_maps(TINY);

	for (uint32_t i = 0; i < mappings; i++) {
		uint64_t offset = i * 10;

		map(link.b, memory[i % 3], 10, offset);
		land(link.a, 10, offset);
		CHECK(pattern_matches(memory[i % 3], 10, link.a->salt, offset));
		CHECK_EQ(weir_stream_unmap(link.b->stream, offset), 0);
	}
	carry_both_ways(link, KIB);
	close_cleanly(link);
}

STREAM_TEST(device, more_mappings_than_credits_come_and_go)
{
	expect_no_leak_of_credit(12);
}

STREAM_TEST(host, hundreds_of_mappings_come_and_go_on_two_credits)
{
	expect_no_leak_of_credit(300);
}

STREAM_TEST(host, mappings_with_no_data_between_them_need_no_credit_that_data_would_bring)
{
	struct link link = link_for_maps(TINY ",map_size=200");

	for (uint64_t i = 0; i < 256; i++)
		CHECK_EQ(weir_stream_map(link.b->stream, &memory[0][i], 1, i), 0);
	CHECK_EQ(weir_stream_map(link.b->stream, memory[1], 1, FAR), -ENOSPC);
	carry(link.b, 1);
	land(link.a, 256, 0);
	CHECK(pattern_matches(memory[0], 256, link.a->salt, 0));
}

STREAM_TEST(device, placement_spans_adjacent_mappings_and_stops_at_their_end)
{
	struct link link = link_for_maps(SMALL);

	map(link.b, memory[2], PART, FAR);
	map(link.b, memory[0], PART, FAR + PART);
	CHECK_EQ(place(link.a, 2, FAR - 1), -ENOENT);
	CHECK_EQ(place(link.a, PART + 2, FAR + PART - 1), -ENOENT);
	CHECK_EQ(place(link.a, 1, FAR + 2 * PART), -ENOENT);
	CHECK_EQ(place(link.a, 2, UINT64_MAX), -ENOENT);
	carry(link.a, 1);
	CHECK(is_all_zero(memory, 3 * PART));
	land(link.a, 2 * PART, FAR);
	CHECK(pattern_matches(memory[2], PART, link.a->salt, FAR));
	CHECK(pattern_matches(memory[0], PART, link.a->salt, FAR + PART));
	CHECK(is_all_zero(memory[1], PART));
	close_cleanly(link);
}

STREAM_TEST(host, placement_is_no_event_and_waits_behind_bytes_that_were_written_first)
{
	struct link link = link_for_maps(SMALL);
	uint32_t readables;

	map(link.b, memory, PART, 0);
	readables = link.b->events[WEIR_EVENT_READABLE];
	CHECK_EQ(place(link.a, 10, 0), 10);
	WAIT(pattern_matches(memory, 10, link.a->salt, 0));
	settle();
	CHECK_EQ(link.b->events[WEIR_EVENT_READABLE], readables);
	put_all(link.a, RING + 10);
	place(link.a, 10, 10);
	settle();
	CHECK(is_all_zero(&memory[0][10], 10));
	get_all(link.b);
	weir_stream_shutdown(link.a->stream);
	CHECK_EQ(place(link.a, 1, 0), -EPIPE);
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, placement_waits_behind_a_mapping_that_waits_for_credit)
{
	struct link link = link_for_maps(TINY ",send_queue=16,segment_size=1");

	map(link.b, memory[0], PART, 0);
	settle();
	link.b->node->frozen = true;
	put_all(link.a, probe_get(link.a, "tx_credit"));
	CHECK_EQ(weir_stream_map(link.a->stream, memory[1], PART, 0), 0);
	settle();
	CHECK_EQ(place(link.a, 1, 0), -EAGAIN);
	link.b->node->frozen = false;
	land(link.a, 1, 0);
	CHECK(pattern_matches(memory[0], 1, link.a->salt, 0));
}

STREAM_TEST(host, bad_mappings_are_refused_and_a_full_table_until_one_is_unmapped)
{
	struct link link = link_between(node_open(SMALL ",map_size=0"), node_open("map_size=2"));
	struct weir_stream *stream = link.a->stream;

	memory = memory_to_map(link.a->node, 3 * PART);
	CHECK_EQ(weir_stream_map(link.b->stream, memory, 1, 0), -ENOSPC);
	CHECK_EQ(weir_stream_map(stream, memory, 0, 0), -EINVAL);
	CHECK_EQ(weir_stream_map(stream, memory, UINT64_C(1) << 32, 0), -EINVAL);
	CHECK_EQ(weir_stream_map(stream, memory, 2, INT64_MAX), -EINVAL);
	CHECK_EQ(weir_stream_map(stream, memory[0], 100, 100), 0);
	CHECK_EQ(weir_stream_map(stream, memory[1], 100, 199), -EEXIST);
	CHECK_EQ(weir_stream_map(stream, memory[1], 100, 1), -EEXIST);
	CHECK_EQ(weir_stream_map(stream, memory[1], 300, 0), -EEXIST);
	CHECK_EQ(weir_stream_map(stream, memory[1], 100, 0), 0);
	CHECK_EQ(weir_stream_map(stream, memory[2], 100, 200), -ENOSPC);
	CHECK_EQ(weir_stream_unmap(stream, 150), -ENOENT);
	CHECK_EQ(weir_stream_unmap(stream, 100), 0);
	CHECK_EQ(weir_stream_unmap(stream, 100), -ENOENT);
	map(link.a, memory[2], 100, 200);
	land(link.b, 100, 200);
	CHECK(pattern_matches(memory[2], 100, link.b->salt, 200));
	close_cleanly(link);
	CHECK_EQ(weir_stream_map(stream, memory, 1, FAR), -ENOTCONN);
}

TEST_CASE(device, memory_outside_a_region_cannot_be_mapped_through_a_daemon, "proxy", flow_run)
{
	struct link link = link_for_maps(SMALL ",map_size=1");
	static uint8_t own[PART];

	CHECK_EQ(weir_stream_map(link.b->stream, own, PART, 0), -ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), "weir_region_alloc");
	map(link.b, memory, PART, 0);
	land(link.a, PART, 0);
	CHECK(pattern_matches(memory, PART, link.a->salt, 0));
	close_cleanly(link);
}

/* The old entry, in a lower index, must not hide the new one. */
STREAM_TEST(host, offset_that_is_mapped_anew_leads_to_the_new_memory)
{
	struct link link = link_for_maps(SMALL);

	map(link.b, memory[0], PART, 0);
	map(link.b, memory[1], PART, FAR);
	CHECK_EQ(weir_stream_unmap(link.b->stream, 0), 0);
	CHECK_EQ(weir_stream_unmap(link.b->stream, FAR), 0);
	map(link.b, memory[2], PART, FAR);
	land(link.a, PART, FAR);
	CHECK(pattern_matches(memory[2], PART, link.a->salt, FAR));
	CHECK(is_all_zero(memory, 2 * PART));
	close_cleanly(link);
}

STREAM_TEST(host, placement_fails_with_no_harm_once_the_news_of_an_unmapping_has_come)
{
	struct link link = link_for_maps(SMALL);

	map(link.b, memory, PART, 0);
	CHECK_EQ(weir_stream_unmap(link.b->stream, 0), 0);
	carry(link.b, 1);
	CHECK_EQ(place(link.a, 1, 0), -ENOENT);
	close_cleanly(link);
}

STREAM_TEST_ON_SIM(host, mappings_end_with_a_release_at_once_and_with_the_closed_event)
{
	struct link released = link_for_maps(SMALL);
	struct link closed = link_between(released.a->node, released.b->node);
	uint32_t regions = weir_sim_stats().mrs;

	map(closed.b, memory[0], PART, 0);
	CHECK_EQ(weir_sim_stats().mrs, regions + 1);
	close_cleanly(closed);
	CHECK_EQ(weir_sim_stats().mrs, regions);
	world.device_may_object = true;
	map(released.b, memory[1], PART, 0);
	CHECK_EQ(place(released.a, PART, 0), PART);
	probe_release(released.b);
	released.b->node->frozen = true;
	WAIT(probe_is_closed(released.a));
	CHECK(is_all_zero(memory, 3 * PART));
}

STREAM_TEST(device, write_on_its_way_to_memory_that_was_unmapped_resets_the_stream)
{
	struct link link = link_for_maps(SMALL);

	world.device_may_object = true;
	map(link.b, memory, PART, 0);
	CHECK_EQ(weir_stream_unmap(link.b->stream, 0), 0);
	CHECK_EQ(place(link.a, PART, 0), PART);
	weir_stream_close(link.a->stream);
	WAIT(probe_is_closed(link.a) && probe_is_closed(link.b));
	CHECK(link.a->status != 0 && link.b->status != 0);
	CHECK(is_all_zero(memory, 3 * PART));
}
