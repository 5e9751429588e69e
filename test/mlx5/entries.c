/* SPDX-License-Identifier: BSD-3-Clause */

/* The same CQEs through the driver and through libmlx5, and CQEs that make no sense. */

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "suite.h"

#define ID 42
#define ROOM 100
#define IMMEDIATE 0x01020304

static struct end *
connected_end(const char *spec)
{
	struct end *end;

	setenv("MLX5_CQE_SIZE", entries_are_wide() ? "128" : "64", 1);
	end = pair_open((struct end_conf){.spec = spec, .one_cq = true}).a;
	unsetenv("MLX5_CQE_SIZE");
	connectx.paused = true;
	return end;
}

/* Posts a request, with "room" bytes, for the entry to answer. */
static void
provoke(struct end *end, struct connectx_entry entry, enum weir_opcode opcode, uint32_t room)
{
	struct weir_sge sge = end_sge(end, 0, room);
	uint8_t bytes[64];

	memset(end->memory, 0, ROOM);
	pattern_fill(bytes, sizeof(bytes), 3, 0);
	entry.bytes = bytes;
	if (entry.receives)
		end_recv(end, ID, 0, room);
	else
		end_post(end, remote_wr(ID, opcode, &sge, end->mr, 0));
	connectx_inject(qp_number(end), &entry);
}

/* Returns our reading, once all that dev.h promises of it agrees with the verbs driver's. */
static struct weir_wc
read_both_ways(struct pair ends, struct connectx_entry entry, enum weir_opcode opcode,
	       uint32_t room)
{
	struct weir_wc theirs;
	struct weir_wc ours;

	provoke(ends.a, entry, opcode, room);
	provoke(ends.b, entry, opcode, room);
	ours = inbox_take(&ends.a->sends);
	theirs = inbox_expect(&ends.b->sends, ID, ours.status);
	CHECK_EQ(ours.id, ID);
	if (ours.status != WEIR_STATUS_OK)
		return ours;
	CHECK_EQ(ours.opcode, theirs.opcode);
	CHECK_EQ(memcmp(ends.a->memory, ends.b->memory, ROOM), 0);
	if (entry.receives) {
		CHECK(ours.length == theirs.length && ours.flags == theirs.flags);
		CHECK(ours.flags == 0 || ours.imm == theirs.imm);
	}
	return ours;
}

static struct pair
ours_and_theirs(void)
{
	struct end *ours = connected_end(NULL);

	return (struct pair){ours, connected_end("verbs")};
}

static void
expect_arrival_alike(struct pair ends, uint8_t kind, uint8_t format, uint32_t length)
{
	const struct connectx_entry entry = {.receives = true,
					     .kind = kind,
					     .format = format,
					     .length = length,
					     .imm = IMMEDIATE};
	struct weir_wc wc = read_both_ways(ends, entry, 0, ROOM);
	bool has_imm = kind == MLX5_CQE_RESP_WR_IMM || kind == MLX5_CQE_RESP_SEND_IMM;
	uint32_t copied = format == 0 ? 0 : length;

	CHECK(wc.status == WEIR_STATUS_OK && wc.length == length);
	CHECK_EQ(wc.opcode, kind == MLX5_CQE_RESP_WR_IMM ? WEIR_OP_RECV_WRITE : WEIR_OP_RECV);
	CHECK(has_imm ? wc.flags == WEIR_WR_IMM && wc.imm == RTE_BE32(IMMEDIATE) : wc.flags == 0);
	CHECK(pattern_matches(ends.a->memory, copied, 3, 0));
	CHECK(is_all_zero(ends.a->memory + copied, ROOM - copied));
}

MLX5_TEST(entries, every_kind_reads_as_through_libmlx5)
{
	struct pair ends = ours_and_theirs();

	for (enum weir_opcode opcode = WEIR_OP_SEND; opcode <= WEIR_OP_READ; opcode++) {
		const struct connectx_entry sent = {.kind = MLX5_CQE_REQ, .length = ROOM};
		struct weir_wc wc = read_both_ways(ends, sent, opcode, ROOM);

		CHECK(wc.status == WEIR_STATUS_OK && wc.opcode == opcode);
	}
	for (int kind = MLX5_CQE_RESP_WR_IMM; kind <= MLX5_CQE_RESP_SEND_INV; kind++) {
		for (uint32_t length = 0; length <= ROOM; length++) {
			expect_arrival_alike(ends, kind, 0, length);
			if (length <= 32)
				expect_arrival_alike(ends, kind, 1, length);
			if (length <= 64 && entries_are_wide())
				expect_arrival_alike(ends, kind, 2, length);
		}
	}
}

MLX5_TEST(entries, every_syndrome_reads_as_through_libmlx5)
{
	struct pair ends = ours_and_theirs();
	uint32_t seen = 0;

	for (unsigned int i = 0; i < 2 * (UINT8_MAX + 1); i++) {
		const struct connectx_entry entry = {
			.receives = i % 2,
			.kind = i % 2 ? MLX5_CQE_RESP_ERR : MLX5_CQE_REQ_ERR,
			.syndrome = i / 2,
		};

		seen |= 1u << read_both_ways(ends, entry, WEIR_OP_SEND, ROOM).status;
	}
	/* All from FLUSHED to FATAL, and never success. */
	CHECK_EQ(seen, (2u << WEIR_STATUS_FATAL) - (1u << WEIR_STATUS_FLUSHED));
}

MLX5_TEST(entries, the_first_failure_is_logged_in_the_adapters_terms)
{
	const struct connectx_entry entry = {.kind = MLX5_CQE_REQ_ERR, .syndrome = 0x02};
	struct end *end = connected_end(NULL);
	const char *first;
	char text[1024] = "";
	FILE *log = fmemopen(text, sizeof(text) - 1, "w");

	CHECK(log != NULL && rte_openlog_stream(log) == 0);
	rte_log_set_level(weir_logtype, RTE_LOG_WARNING);
	for (int i = 0; i < 2; i++) {
		provoke(end, entry, WEIR_OP_SEND, ROOM);
		inbox_expect(&end->sends, ID, WEIR_STATUS_FATAL);
	}
	rte_log_set_level(weir_logtype, RTE_LOG_ERR);
	rte_openlog_stream(stderr);
	fclose(log);
	CHECK_MENTIONS(text, "syndrome 0x02, vendor syndrome 0x5c");
	first = strchr(text, '\n');
	CHECK(first != NULL && first[1] == '\0');
}

static const struct connectx_entry good_arrival = {.receives = true, .kind = MLX5_CQE_RESP_SEND};

MLX5_TEST(entries, message_in_an_entry_that_overflows_its_buffer_fails_the_qp)
{
	const struct connectx_entry entry = {
		.receives = true, .kind = MLX5_CQE_RESP_SEND, .format = 1, .length = 21};
	struct pair ends = ours_and_theirs();

	CHECK_EQ(read_both_ways(ends, entry, 0, 20).status, WEIR_STATUS_LENGTH);
	CHECK(is_all_zero(ends.a->memory + 20, ROOM - 20));
	provoke(ends.a, good_arrival, 0, ROOM);
	inbox_expect(&ends.a->sends, ID, WEIR_STATUS_FLUSHED);
	CHECK_EQ(end_expect_event(ends.a, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_LENGTH);
}

/* Whatever was posted flushes, though a later entry says that it succeeded. */
static struct weir_dev_event
expect_distrust(struct connectx_entry entry, enum weir_dev_event_type type)
{
	struct connectx_entry later = {.receives = entry.receives,
				       .kind = entry.receives ? MLX5_CQE_RESP_SEND : MLX5_CQE_REQ};
	struct end *end = connected_end(NULL);
	struct weir_dev_event event;

	provoke(end, entry, WEIR_OP_READ, ROOM);
	provoke(end, later, WEIR_OP_READ, ROOM);
	event = end_expect_event(end, type);
	CHECK_MENTIONS(event.detail, "makes no sense");
	inbox_expect(&end->sends, ID, WEIR_STATUS_FLUSHED);
	inbox_expect(&end->sends, ID, WEIR_STATUS_FLUSHED);
	CHECK(is_all_zero(end->memory, ROOM));
	ends_close();
	return event;
}

MLX5_TEST(entries, one_that_fits_no_request_fails_its_qp)
{
	const struct connectx_entry entries[] = {
		{.kind = MLX5_CQE_REQ, .counter_error = 7},
		{.kind = MLX5_CQE_REQ_ERR, .counter_error = UINT16_MAX},
		{.kind = MLX5_CQE_REQ, .format = 1, .length = 8},
		{.receives = true, .kind = MLX5_CQE_RESP_SEND, .format = 1, .length = 33},
		{.receives = true,
		 .kind = MLX5_CQE_RESP_SEND,
		 .format = 2,
		 .length = entries_are_wide() ? 65 : 1},
	};

	for (size_t i = 0; i < RTE_DIM(entries); i++)
		CHECK_EQ(expect_distrust(entries[i], WEIR_DEV_DISCONNECTED).status,
			 WEIR_STATUS_FATAL);
}

MLX5_TEST(entries, arrival_with_no_receive_fails_its_qp)
{
	struct end *end = connected_end(NULL);

	end_recv(end, ID, 0, ROOM);
	connectx_inject(qp_number(end), &good_arrival);
	connectx_inject(qp_number(end), &good_arrival);
	CHECK_EQ(end_expect_event(end, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_FATAL);
	ends_settle();
	CHECK_EQ(inbox_count(&end->sends), 1);
}

MLX5_TEST(entries, one_of_no_known_kind_or_queue_fails_the_device)
{
	struct connectx_entry entry = good_arrival;

	for (entry.kind = MLX5_CQE_RESP_SEND_INV + 1; entry.kind <= MLX5_CQE_INVALID; entry.kind++)
		if (entry.kind != MLX5_CQE_REQ_ERR && entry.kind != MLX5_CQE_RESP_ERR)
			expect_distrust(entry, WEIR_DEV_REMOVED);
	expect_distrust((struct connectx_entry){.format = 3}, WEIR_DEV_REMOVED);
	expect_distrust((struct connectx_entry){.qp_error = 1}, WEIR_DEV_REMOVED);
}
