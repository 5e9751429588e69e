/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What two Weir ends add to rsocket's protocol. test/stream/wire.c has the words, slots and
 * entries that are rsocket's own.
 */

#include <string.h>

#include "recording.h"
#include "stream/flow.h"
#include "stream/wire.h"

#define RING_AT (64 * KIB)

STREAM_TEST_ON_SIM(stream, terms_have_each_field_in_its_place)
{
	static const struct stream_terms terms = {
		.big_endian = true,
		.credits = 0x0102,
		.map_size = 768,
		.table_addr = 0x1112131415161718,
		.table_rkey = 0x191a1b1c,
		.nb_slots = 0x1d1e1f20,
		.first = {0x2122232425262728, 0x292a2b2c, 0x2d2e2f30},
		.code = WIRE_CODE_COULD_RDMA,
		.has_imm = true,
		.id = 0x3132333435363738,
	};
	struct recording recorded =
		RECORDED("01 03 0102 000000 83 1112131415161718 191a1b1c 1d1e1f20 2122232425262728 "
			 "292a2b2c 2d2e2f30 'WEIR' 05 01 0000 3132333435363738");
	struct weir_private private = private_of(recorded);
	struct stream_terms decoded;

	expect_private(stream_terms_encode(&terms), recorded);
	CHECK(stream_terms_decode(&decoded, &private) == NULL && decoded.is_weir);
	expect_private(stream_terms_encode(&decoded), recorded);
}

static bool
has_imm(const struct end *end)
{
	return end->dev->caps.flags & WEIR_CAP_IMM;
}

/* Without immediates a word is in its sender's byte order. */
static void
expect_word(struct end *end, struct recording expected)
{
	struct weir_wc wc = inbox_take(&end->recvs);
	rte_be32_t word = wc.imm;

	CHECK_EQ(wc.status, WEIR_STATUS_OK);
	if (!has_imm(end))
		word = rte_cpu_to_be_32(number_at(end->memory + KIB + wc.id * 4, 4));
	expect_bytes(&word, sizeof(word), expected);
}

/* The word follows "bytes", which go to the start of the library's slot table plus "offset". */
static void
say(struct end *end, uint32_t word, const uint8_t *terms, uint32_t offset, struct recording bytes)
{
	struct weir_sge sge = end_sge(end, 2 * KIB, bytes.size);
	struct weir_send_wr wr = send_wr(0, WEIR_OP_WRITE, &sge);

	memcpy(sge.addr, bytes.bytes, bytes.size);
	wr.remote_addr = wire_get64(terms + 8) + offset;
	wr.rkey = wire_get32(terms + 16);
	wr.flags |= WEIR_WR_IMM;
	wr.imm = has_imm(end) ? rte_cpu_to_be_32(word) : word;
	end_post(end, wr);
	inbox_expect(&end->sends, 0, WEIR_STATUS_OK);
}

/* Its spare bits and bytes are in use, as a later release may have them. */
static struct weir_private
later_terms(const struct end *end)
{
	return private_of(RECORDED("01 f2 0020 eeeeee 00 %016" PRIx64 " %08x 00000002 %016" PRIx64
				   " %08x 00000100 'WEIR' 00 %s eeee 0102030405060708",
				   end->mr->remote_addr, end->mr->rkey,
				   end->mr->remote_addr + RING_AT, end->mr->rkey,
				   has_imm(end) ? "ff" : "fe"));
}

STREAM_TEST_ON_SIM(stream, grants_say_if_they_bring_a_buffer_and_the_end_is_confirmed)
{
	struct end *end = end_open((struct end_conf){.beside_pollers = true});
	struct node *node = node_open(SMALL ",map_size=3");
	struct weir_private theirs;
	struct probe *probe;

	for (uint32_t id = 0; id < END_DEPTH; id++)
		end_recv(end, id, KIB + id * 4, 4);
	end->param.private = later_terms(end);
	node_listen(node, NULL);
	end_connect(end, &node->uri);
	theirs = end_expect_event(end, WEIR_DEV_ESTABLISHED).private;
	expect_private(theirs, RECORDED("01 02 0010 000000 03 ..*12 00000002 ..*12 00000800 "
					"'WEIR' 00 %02x 0000 0102030405060708",
					has_imm(end)));
	probe = node_await_arrival(node);

	say(end, 0x90000020, theirs.data, 16,
	    RECORDED("<%016" PRIx64 " <%08x <00000100", end->mr->remote_addr + RING_AT + KIB,
		     end->mr->rkey));
	expect_word(end, RECORDED("90000010"));
	expect_bytes(end->memory + 16, 16,
		     RECORDED("<%016" PRIx64 " <%08x <00000800",
			      wire_get64(theirs.data + 24) + 2 * KIB,
			      wire_get32(theirs.data + 32)));

	put_all(probe, 0x110);
	expect_word(end, RECORDED("00000100"));
	expect_word(end, RECORDED("00000010"));
	CHECK(pattern_matches(end->memory + RING_AT + KIB, 0x10, probe->salt, 0x100));

	say(end, 0xe0000000, theirs.data, 0, RECORDED(" "));
	expect_word(end, RECORDED("e0000000"));
	expect_word(end, RECORDED("e0000100"));
	CHECK(!probe_is_closed(probe));
	say(end, 0xe0000100, theirs.data, 0, RECORDED(" "));
	EXPECT_CLOSED(probe, 0);
}
