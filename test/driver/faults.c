/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests that fail, and the flush that follows. */

#include "suite.h"

#define BAD_ID 77

static void
expect_failure(struct wc_inbox *inbox, uint64_t id)
{
	struct weir_wc wc = inbox_take(inbox);

	CHECK_EQ(wc.id, id);
	CHECK(wc.status != WEIR_STATUS_OK);
}

static void
expect_disconnected(struct end *end, enum weir_status cause)
{
	enum weir_status status = end_expect_event(end, WEIR_DEV_DISCONNECTED).status;

	if (has_cap(end, WEIR_CAP_CAUSES))
		CHECK_EQ(status, cause);
}

/* The verdict comes in the completion, or else the connection ends at both ends. */
static void
expect_verdict(struct pair pair, struct weir_send_wr wr, enum weir_status cause)
{
	end_recv(pair.a, 1, 0, 1);
	end_post(pair.a, wr);
	if (has_cap(pair.a, WEIR_CAP_ACKED)) {
		inbox_expect(&pair.a->sends, wr.id, cause);
	} else {
		if (wr.opcode == WEIR_OP_READ)
			expect_failure(&pair.a->sends, wr.id);
		else
			CHECK_EQ(inbox_take(&pair.a->sends).id, wr.id);
		expect_disconnected(pair.a, cause);
		expect_disconnected(pair.b, cause);
	}
	inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_FLUSHED);
	end_send(pair.a, 2, 0, 1);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_FLUSHED);
}

DRIVER_TEST(faults, send_that_finds_no_receive_fails_the_qp)
{
	struct pair pair = pair_default();
	struct weir_sge sge = end_sge(pair.a, 0, 8);

	expect_verdict(pair, send_wr(BAD_ID, WEIR_OP_SEND, &sge), WEIR_STATUS_RNR);
}

DRIVER_TEST(faults, send_longer_than_its_receive_fails_and_stays_inside_it)
{
	const uint32_t lengths[] = {100, 300000};

	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		struct pair pair = pair_default();
		struct weir_sge sge = end_sge(pair.a, 0, lengths[i] + 1);

		memset(sge.addr, 0xff, sge.length);
		end_recv(pair.b, 5, 0, lengths[i]);
		expect_verdict(pair, send_wr(BAD_ID, WEIR_OP_SEND, &sge), WEIR_STATUS_LENGTH);
		expect_failure(&pair.b->recvs, 5);
		CHECK_EQ(pair.b->memory[lengths[i]], 0);
	}
}

#define REGION (4 * KIB)

struct trespass {
	uint32_t access; /* Of the region. */
	int64_t offset;
	uint32_t key_error;
	bool deregistered;
};

/* The region is the middle third of some memory, none of which may be read or written. */
static void
expect_no_access(enum weir_opcode opcode, struct trespass trespass)
{
	struct pair pair = pair_default();
	struct weir_sge sge = end_sge(pair.a, 0, 64);
	uint8_t own[3 * REGION];
	uint8_t *bytes = own_or_allocated(pair.b, own);
	struct weir_send_wr wr;
	struct weir_mr *mr;

	pattern_fill(bytes, sizeof(own), 8, 0);
	mr = pair.b->driver->reg_mr(pair.b->dev, bytes + REGION, REGION, trespass.access);
	CHECK(mr != NULL);
	wr = remote_wr(BAD_ID, opcode, &sge, mr, trespass.offset);
	wr.rkey ^= trespass.key_error;
	if (trespass.deregistered)
		pair.b->driver->dereg_mr(mr);
	expect_verdict(pair, wr, WEIR_STATUS_REMOTE_ACCESS);
	CHECK(pattern_matches(bytes, sizeof(own), 8, 0) && is_all_zero(sge.addr, sge.length));
	if (!trespass.deregistered)
		pair.b->driver->dereg_mr(mr);
	ends_close();
}

static void
expect_no_access_either_way(struct trespass trespass)
{
	trespass.access = ACCESS_ALL;
	expect_no_access(WEIR_OP_WRITE, trespass);
	expect_no_access(WEIR_OP_READ, trespass);
}

DRIVER_TEST(faults, wrong_remote_key_is_refused)
{
	expect_no_access_either_way((struct trespass){.key_error = 0x40000000});
}

DRIVER_TEST(faults, deregistered_key_is_refused)
{
	expect_no_access_either_way((struct trespass){.deregistered = true});
}

DRIVER_TEST(faults, range_outside_the_region_is_refused)
{
	expect_no_access_either_way((struct trespass){.offset = -1});
	expect_no_access_either_way((struct trespass){.offset = REGION - 63});
	expect_no_access_either_way((struct trespass){.offset = INT64_MIN});
}

DRIVER_TEST(faults, missing_right_is_refused)
{
	expect_no_access(WEIR_OP_WRITE,
			 (struct trespass){.access = ACCESS_ALL & ~WEIR_ACCESS_REMOTE_WRITE});
	expect_no_access(WEIR_OP_READ,
			 (struct trespass){.access = ACCESS_ALL & ~WEIR_ACCESS_REMOTE_READ});
}

DRIVER_TEST(faults, disconnect_flushes_receives_in_order)
{
	struct pair pair = pair_default();

	end_recv_many(pair.a, END_DEPTH, 8);
	pair.a->driver->disconnect(pair.a->qp);
	for (uint32_t i = 0; i < END_DEPTH; i++)
		inbox_expect(&pair.a->recvs, i, WEIR_STATUS_FLUSHED);
}

DRIVER_TEST(faults, qp_that_never_connected_flushes_too)
{
	struct end *end = end_open((struct end_conf){0});

	end_recv(end, 1, 0, 8);
	end->driver->disconnect(end->qp);
	end->driver->disconnect(end->qp);
	end_send(end, 2, 0, 8);
	inbox_expect(&end->recvs, 1, WEIR_STATUS_FLUSHED);
	inbox_expect(&end->sends, 2, WEIR_STATUS_FLUSHED);
}

DRIVER_TEST(faults, whatever_is_posted_after_a_failure_completes_unsignalled_or_not)
{
	struct pair pair = pair_default();

	pair.a->driver->disconnect(pair.a->qp);
	for (uint32_t i = 0; i < 3 * END_DEPTH; i++) {
		end_post(pair.a, (struct weir_send_wr){.id = i, .opcode = i % 3});
		end_recv(pair.a, i, 0, 8);
		inbox_expect(&pair.a->sends, i, WEIR_STATUS_FLUSHED);
		inbox_expect(&pair.a->recvs, i, WEIR_STATUS_FLUSHED);
	}
}

DRIVER_TEST(faults, unsignalled_sends_in_flight_flush_as_an_unbroken_tail)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST});
	struct weir_sge sge = end_sge(pair.a, 0, LARGEST);
	struct weir_send_wr wr = remote_wr(0, WEIR_OP_WRITE, &sge, pair.b->mr, 0);
	uint64_t first;

	for (wr.flags = 0; wr.id < END_DEPTH - 1; wr.id++)
		end_post(pair.a, wr);
	pair.a->driver->disconnect(pair.a->qp);
	end_post(pair.a, wr);
	first = inbox_take(&pair.a->sends).id;
	CHECK(first < END_DEPTH - 1);
	for (uint64_t id = first + 1; id < END_DEPTH; id++)
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_FLUSHED);
}

DRIVER_TEST(faults, failure_of_one_qp_spares_its_neighbour)
{
	struct pair good = pair_default();
	struct end *bad_a = end_open((struct end_conf){.host = good.a});
	struct end *bad_b = end_open((struct end_conf){.host = good.b});

	ends_join(bad_a, bad_b, good.b);
	end_recv(bad_a, 1, 0, 1);
	end_send(bad_a, BAD_ID, 0, 500000);
	CHECK_EQ(inbox_take(&good.a->sends).id, BAD_ID);
	inbox_expect(&good.a->recvs, 1, WEIR_STATUS_FLUSHED);
	fence(good.a, good.b);
	fence(good.b, good.a);
	CHECK_EQ(end_event_count(good.a) + end_event_count(good.b), 0);
}

DRIVER_TEST(faults, destroyed_qp_leaves_its_receive_buffers_alone)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST});

	memset(pair.a->memory, 0xff, LARGEST);
	end_recv(pair.b, 1, 0, LARGEST);
	end_send(pair.a, 2, 0, LARGEST);
	end_destroy_qp(pair.b);
	memset(pair.b->memory, 0, LARGEST);
	end_expect_event(pair.a, WEIR_DEV_DISCONNECTED);
	ends_settle();
	CHECK(is_all_zero(pair.b->memory, LARGEST));
	CHECK_EQ(end_event_count(pair.b), 0);
}
