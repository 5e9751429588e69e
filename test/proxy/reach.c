/* SPDX-License-Identifier: BSD-3-Clause */

/* What peers see of a client, and which of its memory they can reach. */

#include "chan/traffic.h"
#include "mock.h"
#include "stream/flow.h"

#define LENGTH (300 * KIB)

static struct weir_region *
region_of_pattern(const struct node *node, uint32_t seed)
{
	struct weir_region *region = weir_region_alloc(node->poller, LENGTH, 0);

	CHECK(region != NULL);
	pattern_fill(weir_region_addr(region), LENGTH, seed, 0);
	return region;
}

static void
move(struct probe *probe, int (*call)(struct weir_chan *, const struct weir_transfer *),
     struct weir_region *near, const struct weir_token *token)
{
	struct weir_slice slice = {near, 0, LENGTH};
	struct weir_transfer request = {&slice, 1, .token = token,
					.cookie = wide_number(probe->transfers)};

	probe->transfer_lengths[probe->transfers++] = LENGTH;
	CHECK_EQ(call(probe->chan, &request), 0);
	transfer(probe, 1);
	WAIT(probe->events[WEIR_EVENT_DONE] == probe->transfers);
	CHECK_EQ(probe->transfer_status, 0);
}

/* "from" reads the pattern that "far" has, and writes another. */
static void
expect_reach(struct probe *from, struct weir_region *far, uint32_t seed)
{
	struct weir_region *near = region_of_pattern(from->node, 0);
	struct weir_token token;

	CHECK_EQ(weir_chan_export(from->peer->chan, far, 0, LENGTH,
				  WEIR_RIGHT_READ | WEIR_RIGHT_WRITE, &token),
		 0);
	move(from, weir_transfer_read, near, &token);
	CHECK(pattern_matches(weir_region_addr(near), LENGTH, seed, 0));
	pattern_fill(weir_region_addr(near), LENGTH, seed + 1, 0);
	move(from, weir_transfer_write, near, &token);
	CHECK(pattern_matches(weir_region_addr(far), LENGTH, seed + 1, 0));
}

PROXY_TEST(reach, a_far_end_on_plain_shm_has_an_ordinary_channel, SETUP(SCARCE))
{
	struct node *client = node_open("");
	struct node *plain = node_open_direct("");
	struct link links[] = {link_across(client, plain), link_across(plain, client)};

	CHECK_EQ(strcmp(probe_text(links[0].b, "driver"), "shm"), 0);
	for (size_t i = 0; i < RTE_DIM(links); i++) {
		set_lengths(links[i].a, 0, 64 * KIB);
		set_lengths(links[i].b, 0, 64 * KIB);
		exchange(links[i], 200);
		expect_reach(links[i].a, region_of_pattern(links[i].b->node, 5), 5);
		link_close(links[i]);
	}
}

/* Most of its writes have many segments, so a reader that trusted their length would lose bytes. */
PROXY_TEST(reach, a_far_end_on_plain_shm_has_an_ordinary_stream,
	   SETUP("segment_size=1000,", .streams = true))
{
	struct node *client = node_open("");
	struct node *plain = node_open_direct("");
	struct link links[] = {link_across(client, plain), link_across(plain, client)};

	for (size_t i = 0; i < RTE_DIM(links); i++) {
		carry_both_ways(links[i], 3 * MIB);
		close_cleanly(links[i]);
	}
	CHECK_GE(lender_count("tx_staged"), 5 * MIB / 1000);
}

PROXY_TEST(reach, own_memory_is_a_source_but_cannot_be_exported, SETUP(""))
{
	static uint8_t own[LENGTH];
	struct node *client = node_open("");
	struct link link = link_across(client, node_open_direct(""));
	struct weir_region *near = weir_region_register(client->poller, own, LENGTH);
	struct weir_region *far = region_of_pattern(link.b->node, 1);
	struct weir_token token;

	CHECK(near != NULL);
	CHECK_EQ(weir_chan_export(link.a->chan, near, 0, LENGTH, WEIR_RIGHT_READ, &token),
		 -ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), "weir_region_alloc()");
	pattern_fill(own, LENGTH, 2, 0);
	CHECK_EQ(weir_chan_export(link.b->chan, far, 0, LENGTH, WEIR_RIGHT_WRITE, &token), 0);
	move(link.a, weir_transfer_write, near, &token);
	CHECK(pattern_matches(weir_region_addr(far), LENGTH, 2, 0));
}

PROXY_TEST(reach, own_memory_cannot_be_mapped_by_a_stream, SETUP("", .streams = true))
{
	static uint8_t own[LENGTH];
	struct link link = link_open("map_size=1");

	CHECK_EQ(weir_stream_map(link.a->stream, own, LENGTH, 0), -ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), "weir_region_alloc()");
	carry_both_ways(link, KIB);
}

PROXY_TEST(reach, a_region_outlives_the_daemon, SETUP(""))
{
	struct node *client = node_open("");
	struct node *plain = node_open_direct("");
	struct link link = link_across(client, plain);
	struct weir_region *region = region_of_pattern(client, 1);

	expect_reach(link.b, region, 1);
	lender_restart();
	EXPECT_CLOSED(link.a, -ENODEV);
	CHECK_MENTIONS(probe_reason(link.a), "weir-proxyd");
	link = link_across(client, plain);
	expect_reach(link.b, region, 2);
}

PROXY_TEST(reach, a_key_is_useless_on_another_clients_connection, SETUP(""))
{
	struct mock *owner = mock_open();
	struct end *friend = mock_join(owner);
	struct weir_sge sge = end_sge(friend, 0, KIB);
	struct weir_mapping file = {0};
	struct weir_mr export;

	mock_make(owner, mock_export_packet(owner, KIB),
		  weir_sized_file_create(&file, "mock", KIB, false));
	export = (struct weir_mr){.rkey = owner->reply.memory.rkey,
				  .remote_addr = owner->reply.memory.remote_addr};
	pattern_fill(file.base, KIB, 1, 0);
	for (enum weir_opcode opcode = WEIR_OP_WRITE; opcode <= WEIR_OP_READ; opcode++) {
		struct mock *other = mock_open();
		struct end *stranger = mock_join(other);
		struct weir_sge blank = end_sge(stranger, 0, KIB);

		mock_make(other, mock_export_packet(other, KIB), file_of_size(KIB));
		end_post(stranger, remote_wr(0, opcode, &blank, &export, 0));
		CHECK_EQ(end_expect_event(stranger, WEIR_DEV_DISCONNECTED).status,
			 WEIR_STATUS_REMOTE_ACCESS);
		CHECK(is_all_zero(blank.addr, KIB) && pattern_matches(file.base, KIB, 1, 0));
		mock_close(other);
	}
	end_post(friend, remote_wr(0, WEIR_OP_READ, &sge, &export, 0));
	inbox_expect(&friend->sends, 0, WEIR_STATUS_OK);
	CHECK(pattern_matches(sge.addr, KIB, 1, 0));
	weir_mapping_close(&file);
	mock_close(owner);
}
