/* SPDX-License-Identifier: BSD-3-Clause */

/* SENDs that the receiver copies straight out of a lent file. */

#include <string.h>

#include "shm/loans.h"

#define SIZE (512 * KIB)
#define FRAME (4 * KIB)

static void
start(void)
{
	loans_start("", "", SIZE);
	lend(&file);
}

static void
post_send(uint64_t id, size_t offset, uint32_t length, bool signalled)
{
	struct weir_sge sge = file_sge(&file, offset, length);
	struct weir_send_wr wr = send_wr(id, WEIR_OP_SEND, &sge);

	wr.flags = signalled ? WEIR_WR_SIGNAL : 0;
	end_post(lender, wr);
}

static void
check_nothing_completes_unaided(void)
{
	for (int i = 0; i < 3; i++)
		poll_once(&lender->sends);
	CHECK_EQ(inbox_count(&lender->sends), 0);
}

LOAN_TEST(lent_sends, every_size_arrives)
{
	static const uint32_t sizes[] = {SHM_LENT_WRITE_MIN - 1, SHM_LENT_WRITE_MIN,
					 RING_PAYLOAD_MAX + 1,	 SHM_REFERENCE_MAX,
					 SHM_REFERENCE_MAX + 1,	 SIZE};

	start();
	for (uint32_t i = 0; i < RTE_DIM(sizes); i++) {
		end_recv(borrower, i, 0, sizes[i]);
		post_send(i, SIZE - sizes[i], sizes[i], true);
		CHECK_EQ(inbox_expect(&borrower->recvs, i, WEIR_STATUS_OK).length, sizes[i]);
		CHECK(pattern_matches(borrower->memory, sizes[i], 1, SIZE - sizes[i]));
		CHECK_EQ(inbox_expect(&lender->sends, i, WEIR_STATUS_OK).opcode, WEIR_OP_SEND);
	}
}

/* Bytes that had gone into the ring would not follow a change of the source. */
LOAN_TEST(lent_sends, only_the_receiver_copies)
{
	start();
	end_recv(borrower, 1, 0, FRAME);
	post_send(1, 0, FRAME, true);
	check_nothing_completes_unaided();
	pattern_fill(file.mapping.base, FRAME, 2, 0);
	inbox_expect(&borrower->recvs, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(borrower->memory, FRAME, 2, 0));
	inbox_expect(&lender->sends, 1, WEIR_STATUS_OK);
}

/* Its completion gives back the buffers of all that went before, so it has to wait for them. */
static void
check_waits_for_an_unsignalled_one(struct weir_send_wr later)
{
	end_recv_many(borrower, 3, FRAME);
	post_send(1, 0, FRAME, false);
	post_send(2, 0, 64, false);
	end_post(lender, later);
	check_nothing_completes_unaided();
	inbox_expect(&lender->sends, later.id, WEIR_STATUS_OK);
	CHECK(pattern_matches(borrower->memory, FRAME, 1, 0));
	CHECK_EQ(inbox_count(&lender->sends), 0);

	/* Nothing is owed any more. */
	end_post(lender, remote_wr(9, WEIR_OP_WRITE, &(struct weir_sge){0}, borrower->mr, 0));
	poll_once(&lender->sends);
	CHECK_EQ(inbox_count(&lender->sends), 1);
}

LOAN_TEST(lent_sends, a_short_send_waits_for_an_unsignalled_one)
{
	start();
	check_waits_for_an_unsignalled_one(
		send_wr(3, WEIR_OP_SEND, (struct weir_sge[]){end_sge(lender, 0, 64)}));
}

LOAN_TEST(lent_sends, an_empty_write_waits_for_an_unsignalled_one)
{
	start();
	check_waits_for_an_unsignalled_one(
		remote_wr(3, WEIR_OP_WRITE, &(struct weir_sge){0}, borrower->mr, 0));
}

LOAN_TEST(lent_sends, a_read_vouches_for_an_unsignalled_one)
{
	start();
	check_waits_for_an_unsignalled_one(remote_wr(
		3, WEIR_OP_READ, (struct weir_sge[]){end_sge(lender, 0, 64)}, borrower->mr, 0));
}

LOAN_TEST(lent_sends, those_that_find_the_ring_full_keep_their_order)
{
	const uint32_t length = 64 * KIB;
	const uint32_t count = 16;

	loans_start("ring_size=128K", "", count * length);
	lend(&file);
	end_recv_many(borrower, count, length);
	for (uint32_t i = 0; i < count; i++)
		post_send(i, (size_t)i * length, length, i == count - 1);
	CHECK(shm_qp_of(lender->qp)->requester.backlogged);
	inbox_expect(&lender->sends, count - 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(borrower->memory, (size_t)count * length, 1, 0));
}

/* After the flush the source may hold anything, and a later message must not pass a lost one. */
LOAN_TEST(lent_sends, a_disconnect_takes_back_one_that_was_not_copied_and_all_after_it)
{
	start();
	end_recv_many(borrower, 3, FRAME);
	post_send(0, 0, FRAME, false);
	post_send(1, 0, 64, true);
	post_send(2, 0, 64, true);
	lender->driver->disconnect(lender->qp);
	for (uint64_t id = 0; id < 3; id++) {
		inbox_expect(&lender->sends, id, WEIR_STATUS_FLUSHED);
		inbox_expect(&borrower->recvs, id, WEIR_STATUS_FLUSHED);
	}
	CHECK(is_all_zero(borrower->memory, 3 * FRAME));
}

LOAN_TEST(lent_sends, one_keeps_to_its_receive)
{
	start();
	end_recv(borrower, 1, 0, FRAME - 1);
	post_send(1, 0, FRAME, true);
	inbox_expect(&lender->sends, 1, WEIR_STATUS_FLUSHED);
	CHECK_EQ(end_expect_event(borrower, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_LENGTH);
	CHECK(is_all_zero(borrower->memory, FRAME));
}

LOAN_TEST(lent_sends, one_needs_a_receive)
{
	start();
	post_send(1, 0, FRAME, true);
	CHECK_EQ(end_expect_event(borrower, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_RNR);
}
