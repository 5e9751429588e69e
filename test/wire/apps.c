/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The messages of weir-blk and weir-perf. test/e2e/test_blk.py and test_perf_checks.py play
 * them to the programs themselves.
 */

#include <errno.h>
#include <string.h>

#include "blk/protocol.h"
#include "perf/payload.h"
#include "perf/protocol.h"
#include "perf/slots.h"
#include "perf/test.h"
#include "tap.h"

/* They need no device, and tcp has the fewest targets to repeat them on. */
#define APP_TEST(name) TEST_CASE(apps, name, "tcp", tap_run)

/* The structs are the bytes, so their layout holds for both directions. */
APP_TEST(blk_hello_and_welcome)
{
	const struct blk_wire_hello hello = {
		.magic = RTE_BE32(BLK_MAGIC),
		.min_version = RTE_BE16(BLK_VERSION),
		.max_version = RTE_BE16(2),
		.client_id = {"client"},
		.buffers = {"token"},
	};
	const struct blk_wire_welcome welcome = {
		.magic = RTE_BE32(BLK_MAGIC),
		.version = RTE_BE16(BLK_VERSION),
		.status = RTE_BE16(2),
		.flags = RTE_BE32(BLK_DISK_READ_ONLY),
		.depth = RTE_BE32(3),
		.size = RTE_BE64(4),
		.block_size = RTE_BE32(5),
		.max_length = RTE_BE32(6),
		.run_id = {"run"},
		.disk_id = {"disk"},
	};

	expect_bytes(&hello, sizeof(hello), RECORDED("'WBLK' 0001 0002 'client' @24 'token' @56"));
	expect_bytes(
		&welcome, sizeof(welcome),
		RECORDED("'WBLK' 0001 0002 00000001 00000003 0000000000000004 00000005 00000006 "
			 "'run' @48 'disk' @64"));
}

APP_TEST(blk_requests_and_replies)
{
	static const enum blk_op ops[] = {BLK_OP_READ, BLK_OP_WRITE, BLK_OP_FLUSH, BLK_OP_TRIM,
					  BLK_OP_ZERO};
	static const int errors[] = {0,	     EIO,	 EINVAL, EROFS,		 ENOSPC,
				     ENOMEM, EOPNOTSUPP, EPERM,	 EPROTONOSUPPORT};

	for (unsigned int i = 0; i < RTE_DIM(ops); i++) {
		const struct blk_wire_request request = {
			.id = RTE_BE32(7),
			.op = rte_cpu_to_be_16(ops[i]),
			.flags = rte_cpu_to_be_16(i % 2 == 0 ? BLK_FLAG_FUA : BLK_FLAG_MAY_TRIM),
			.offset = RTE_BE64(8),
			.length = RTE_BE64(9),
			.buffer = RTE_BE64(10),
		};

		expect_bytes(&request, sizeof(request),
			     RECORDED("00000007 %04x %04x @15 08 @23 09 @31 0a", i + 1, i % 2 + 1));
	}
	for (unsigned int i = 0; i < RTE_DIM(errors); i++) {
		const struct blk_wire_reply reply = {
			.id = RTE_BE32(0x70),
			.status = rte_cpu_to_be_32(blk_status_encode(-errors[i]))};

		expect_bytes(&reply, sizeof(reply), RECORDED("00000070 %08x", i));
		CHECK_EQ(blk_status_decode(i), -errors[i]);
	}
	CHECK_EQ(blk_status_decode(200), -EIO);
	CHECK_EQ(BLK_BATCH, 16);
}

APP_TEST(perf_control)
{
	const struct perf_control control = {
		.type = 0x0101,
		.client_id = 2,
		.channels = 3,
		.channel_index = 4,
		.kind = 5,
		.size = 6,
		.verify = 7,
		.copy = 8,
		.op = 9,
		.depth = 10,
		.private = 11,
		.messages = 12,
		.errors = 13,
		.rnr = 0x0e0f,
		.token = {"token"},
	};
	struct recording recorded =
		RECORDED("'weirprf1' 01 01 @16 02 @24 03 @32 04 @40 05 @48 06 @56 07 @64 08 @72 09 "
			 "@80 0a @88 0b @96 0c @104 0d @112 0f 0e @120 'token' @152");
	struct perf_control_bytes packed;
	struct perf_control decoded;

	perf_control_pack(&control, &packed);
	expect_bytes(&packed, sizeof(packed), recorded);
	CHECK(perf_control_unpack(&packed, &decoded));
	perf_control_pack(&decoded, &packed);
	expect_bytes(&packed, sizeof(packed), recorded);
}

APP_TEST(perf_numbers_and_data)
{
	const uint8_t types[] = {PERF_REQUEST, PERF_READY,   PERF_BUSY,	    PERF_FINISH,
				 PERF_RESULT,  PERF_CHECKED, PERF_NO_MEMORY};
	const uint8_t kinds[] = {PERF_LAT, PERF_RATE, PERF_BW};
	const uint8_t ops[] = {PERF_OP_MESSAGE, PERF_OP_WRITE, PERF_OP_READ};
	const uint8_t copies[] = {PERF_COPY_NONE, PERF_COPY_WRITE, PERF_COPY_READ, PERF_COPY_BOTH};
	struct recording recorded = RECORDED("<0002000000000002 <076b609f7c746c6b <f8e8d8d4");
	uint8_t data[20];

	expect_bytes(types, sizeof(types), RECORDED("01 02 03 04 05 06 07"));
	expect_bytes(kinds, sizeof(kinds), RECORDED("00 01 02"));
	expect_bytes(ops, sizeof(ops), RECORDED("00 01 02"));
	expect_bytes(copies, sizeof(copies), RECORDED("00 01 02 03"));

	payload_fill_part(data, sizeof(data), perf_first_sequence(2), 0);
	expect_bytes(data, sizeof(data), recorded);
	CHECK(payload_part_matches(recorded.bytes, recorded.size, perf_first_sequence(2), 0));
	CHECK(slot_stride(0) == 64 && slot_stride(65) == 128);
}
