/* SPDX-License-Identifier: BSD-3-Clause */

/* WRITEs and READs that the peer copies straight out of a lent file. */

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/loans.h"

#define LARGEST (5 * MIB + 3)
#define SOME (64 * KIB)

static const uint32_t sizes[] = {1,
				 SHM_LENT_READ_MIN - 1,
				 SHM_LENT_READ_MIN,
				 SHM_LENT_WRITE_MIN - 1,
				 SHM_LENT_WRITE_MIN,
				 SOME + 1,
				 SHM_REFERENCE_MAX,
				 SHM_REFERENCE_MAX + 1,
				 LARGEST};

static void
start_lent(size_t size)
{
	loans_start("", "", size);
	lend(&file);
}

static unsigned int
file_mappings(void)
{
	return count_mappings("memfd:" FILE_NAME);
}

static void
check_landed(size_t offset, uint32_t length)
{
	CHECK(pattern_matches(borrower->memory, length, 1, offset));
	CHECK(is_all_zero(borrower->memory + length, KIB));
	memset(borrower->memory, 0, length);
}

static void
check_write_and_read(size_t offset, uint32_t length)
{
	post_write(1, offset, length);
	CHECK_EQ(inbox_expect(&lender->sends, 1, WEIR_STATUS_OK).opcode, WEIR_OP_WRITE);
	fence();
	check_landed(offset, length);
	post_read(2, offset, length);
	CHECK_EQ(inbox_expect(&borrower->sends, 2, WEIR_STATUS_OK).opcode, WEIR_OP_READ);
	check_landed(offset, length);
}

static void
check_both_end_with(enum weir_status status)
{
	CHECK_EQ(end_expect_event(lender, WEIR_DEV_DISCONNECTED).status, status);
	CHECK_EQ(end_expect_event(borrower, WEIR_DEV_DISCONNECTED).status, status);
}

static void
revoke_and_reuse(void)
{
	lender->driver->dereg_mr(export);
	export = NULL;
	pattern_fill(file.mapping.base, file.mr->length, 2, 0);
}

LOAN_TEST(lending, every_size_arrives_up_to_the_files_last_byte)
{
	start_lent(LARGEST);
	for (uint32_t i = 0; i < RTE_DIM(sizes); i++)
		check_write_and_read(LARGEST - sizes[i], sizes[i]);
}

/* Bytes that had gone into the ring would not follow a change of the source. */
LOAN_TEST(lending, only_the_targets_owner_copies)
{
	start_lent(SOME);
	post_write(1, 0, SOME);
	CHECK(poll_once(&lender->sends));
	pattern_fill(file.mapping.base, SOME, 2, 0);
	poll_once(&lender->sends);
	CHECK_EQ(inbox_count(&lender->sends), 0);
	CHECK(is_all_zero(borrower->memory, SOME));
	CHECK(poll_once(&borrower->recvs));
	CHECK(pattern_matches(borrower->memory, SOME, 2, 0));
	inbox_expect(&lender->sends, 1, WEIR_STATUS_OK);

	post_read(2, 0, SOME);
	CHECK(!poll_once(&borrower->sends));
	CHECK(poll_once(&lender->recvs));
	pattern_fill(file.mapping.base, SOME, 3, 0);
	CHECK(poll_once(&borrower->sends));
	CHECK_EQ(inbox_count(&borrower->sends), 1);
	CHECK(pattern_matches(borrower->memory, SOME, 3, 0));
}

LOAN_TEST(lending, a_poll_says_when_it_moved_bytes_through_the_ring)
{
	loans_start("direct=off", "", SOME);
	post_write(1, 0, 0);
	CHECK(!poll_once(&lender->sends) && !poll_once(&borrower->recvs));
	post_write(2, 0, SOME);
	CHECK(poll_once(&lender->sends) && poll_once(&borrower->recvs));
	post_read(3, 0, 0);
	CHECK(!poll_once(&borrower->sends) && !poll_once(&lender->recvs));
	CHECK(!poll_once(&borrower->sends));
	post_read(4, 0, 1);
	CHECK(!poll_once(&borrower->sends) && poll_once(&lender->recvs));
	CHECK(poll_once(&borrower->sends) && !poll_once(&borrower->sends));
	CHECK_EQ(inbox_count(&borrower->sends), 2);
}

LOAN_TEST(lending, a_gather_list_mixes_files_and_other_memory)
{
	struct weir_send_wr wr;
	struct weir_sge sges[4];
	struct file other;
	struct weir_wc wc;
	uint32_t length = 0;

	start_lent(MIB);
	other = file_open(MIB);
	lend(&other);
	sges[0] = file_sge(&file, 7, 200001);
	sges[1] = end_sge(lender, 0, 70000);
	sges[2] = file_sge(&other, 9, 300000);
	sges[3] = file_sge(&file, 500000, 5);
	for (unsigned int i = 0; i < RTE_DIM(sges); length += sges[i++].length)
		pattern_fill(sges[i].addr, sges[i].length, 4, length);
	wr = remote_wr(1, WEIR_OP_WRITE, sges, borrower->mr, 0);
	wr.nb_sges = RTE_DIM(sges);
	wr.flags |= WEIR_WR_IMM;
	wr.imm = 77;
	end_recv(borrower, 2, 0, 1);
	end_post(lender, wr);
	inbox_expect(&lender->sends, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(borrower->memory, length, 4, 0));
	wc = inbox_expect(&borrower->recvs, 2, WEIR_STATUS_OK);
	CHECK(wc.opcode == WEIR_OP_RECV_WRITE && wc.imm == 77 && wc.length == length);
	file_close(&other);
}

LOAN_TEST(lending, a_file_is_mapped_from_its_first_long_use_until_it_is_deregistered)
{
	loans_start("", "", SOME);
	for (unsigned int round = 0; round < 3; round++) {
		check_write_and_read(0, SHM_LENT_READ_MIN - 1);
		ends_settle();
		CHECK_EQ(file_mappings(), 1);
		post_read(1, 0, SOME);
		inbox_expect(&borrower->sends, 1, WEIR_STATUS_OK);
		check_landed(0, SOME);
		ENDS_WAIT(link_of(lender)->loans.lent[0] != 0);
		CHECK_EQ(file_mappings(), 2);
		check_write_and_read(1, SOME - 1);

		revoke_and_reuse();
		file_close(&file);
		ENDS_WAIT(file_mappings() == 0);
		file = file_open(SOME);
		export = file_export(&file, 0, SOME, WEIR_ACCESS_REMOTE_READ);
	}
}

LOAN_TEST(lending, the_borrower_cannot_write_to_the_file)
{
	const struct weir_mapping *mapping;

	start_lent(SOME);
	mapping = &link_of(borrower)->loans.borrowed[0]->mapping;
	CHECK_EQ(mprotect(mapping->base, mapping->size, PROT_READ | PROT_WRITE), -1);
	CHECK_EQ(madvise(mapping->base, mapping->size, MADV_REMOVE), -1);
}

static void
check_is_never_lent(const char *lender_options, const char *borrower_options)
{
	loans_start(lender_options, borrower_options, MIB);
	check_write_and_read(0, MIB);
	ends_settle();
	check_write_and_read(0, MIB);
	CHECK_EQ(file_mappings(), 1);
}

LOAN_TEST(lending, not_with_direct_off_at_the_lender)
{
	check_is_never_lent("direct=off", "");
}

LOAN_TEST(lending, not_with_direct_off_at_the_borrower)
{
	check_is_never_lent("", "direct=off");
}

LOAN_TEST(lending, files_past_the_limit_use_the_ring)
{
	static struct file files[SHM_FILES_MAX];
	struct file *last = &files[SHM_FILES_MAX - 1];
	struct weir_sge sge;

	loans_start("", "", SOME);
	for (unsigned int i = 0; i < RTE_DIM(files); i++)
		files[i] = file_open(SHM_LENT_WRITE_MIN);
	lend(last - 1);
	sge = file_sge(last, 0, SHM_LENT_WRITE_MIN);
	CHECK_EQ(sge.lkey, 0);
	end_post(lender, remote_wr(1, WEIR_OP_WRITE, &sge, borrower->mr, 0));
	inbox_expect(&lender->sends, 1, WEIR_STATUS_OK);
	fence();
	check_landed(0, SHM_LENT_WRITE_MIN);
	for (unsigned int i = 0; i < RTE_DIM(files); i++)
		file_close(&files[i]);
}

LOAN_TEST(lending, an_offer_waits_for_a_full_socket_without_a_descriptor)
{
	struct shm_session *session;
	unsigned int files;

	loans_start("", "", SOME);
	session = shm_qp_of(lender->qp)->session;
	while (session->nb_outgoing == 0)
		shm_session_send(session, (struct shm_packet){.type = 200}, -1);
	files = test_process_open_files();
	post_write(1, 0, SOME);
	shm_sessions_on_alarm();
	CHECK_EQ(test_process_open_files(), files);
	ENDS_WAIT(file_mappings() == 2);
}

LOAN_TEST(lending, a_read_keeps_to_its_export)
{
	start_lent(MIB);
	lender->driver->dereg_mr(export);
	export = file_export(&file, 5000, SOME, WEIR_ACCESS_REMOTE_READ);
	post_read(1, 1, SOME - 1);
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_OK);
	check_landed(5001, SOME - 1);
	post_read(2, 1, SOME);
	inbox_expect(&borrower->sends, 2, WEIR_STATUS_FLUSHED);
	check_both_end_with(WEIR_STATUS_REMOTE_ACCESS);
	CHECK(is_all_zero(borrower->memory, SOME));
}

LOAN_TEST(lending, a_write_keeps_to_its_target)
{
	start_lent(MIB);
	end_post(lender, remote_wr(1, WEIR_OP_WRITE, (struct weir_sge[]){file_sge(&file, 0, MIB)},
				   borrower->mr, KIB + 1));
	inbox_expect(&lender->sends, 1, WEIR_STATUS_FLUSHED);
	check_both_end_with(WEIR_STATUS_REMOTE_ACCESS);
	CHECK(is_all_zero(borrower->memory, MIB + KIB));
}

static void
answer_read(uint64_t id)
{
	post_read(id, 0, SOME);
	poll_once(&borrower->sends);
	CHECK(poll_once(&lender->recvs));
}

LOAN_TEST(lending, a_read_fails_if_its_key_is_revoked_after_the_answer)
{
	start_lent(SOME);
	answer_read(1);
	revoke_and_reuse();
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_FLUSHED);
	check_both_end_with(WEIR_STATUS_REMOTE_ACCESS);
	CHECK(is_all_zero(borrower->memory, SOME));
}

LOAN_TEST(lending, a_read_outlives_the_revocation_of_another_key)
{
	start_lent(SOME);
	answer_read(1);
	lender->driver->dereg_mr(file_export(&file, 0, SOME, WEIR_ACCESS_REMOTE_READ));
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_OK);
	check_landed(0, SOME);
}

LOAN_TEST(lending, a_read_fails_if_its_key_is_revoked_after_the_lender_has_left)
{
	start_lent(SOME);
	answer_read(1);
	end_destroy_qp(lender);
	revoke_and_reuse();
	poll_once(&borrower->sends);
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_FLUSHED);
	CHECK(is_all_zero(borrower->memory, SOME));
}

/* A fault on the target's last page stops the copy there, for "interruption" to run. */
static void (*interruption)(void);

static void
on_fault(int signal_number)
{
	RTE_SET_USED(signal_number);
	mprotect(borrower->memory, SOME, PROT_READ | PROT_WRITE);
	interruption();
}

static void
interrupt_copy(void (*action)(void))
{
	size_t page = getpagesize();

	interruption = action;
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_RESETHAND},
		  NULL);
	CHECK_EQ(mprotect(borrower->memory + SOME - page, page, PROT_READ), 0);
}

LOAN_TEST(lending, a_read_fails_if_its_key_is_revoked_during_the_copy)
{
	start_lent(SOME);
	interrupt_copy(revoke_and_reuse);
	post_read(1, 0, SOME);
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_FLUSHED);
	check_both_end_with(WEIR_STATUS_REMOTE_ACCESS);
}

static struct pair
share_link(void)
{
	struct pair other;

	other.a = end_open((struct end_conf){.host = lender});
	other.b = end_open((struct end_conf){.host = borrower});
	ends_join(other.a, other.b, borrower);
	CHECK(link_of(other.a) == link_of(lender));
	return other;
}

/* The link outlives this QP, so that only the QP's own lease ends with it. */
static void
issue_write_and_send(void)
{
	share_link();
	end_recv(borrower, 3, SOME, 1);
	post_write(1, 0, SOME);
	end_send(lender, 2, 0, 0);
	CHECK(poll_once(&lender->sends));
}

/* With no poll of the lender's, and before the borrower can hear of it. */
static void
destroy_and_reuse(void)
{
	end_destroy_qp(lender);
	pattern_fill(file.mapping.base, SOME, 2, 0);
}

LOAN_TEST(lending, a_write_is_not_copied_once_its_source_is_given_back)
{
	start_lent(SOME);
	issue_write_and_send();
	destroy_and_reuse();
	poll_once(&borrower->recvs);
	inbox_expect(&borrower->recvs, 3, WEIR_STATUS_FLUSHED);
	CHECK(is_all_zero(borrower->memory, SOME));
}

LOAN_TEST(lending, no_send_follows_a_write_whose_source_is_given_back_during_the_copy)
{
	start_lent(SOME);
	interrupt_copy(destroy_and_reuse);
	issue_write_and_send();
	poll_once(&borrower->recvs);
	inbox_expect(&borrower->recvs, 3, WEIR_STATUS_FLUSHED);
}

LOAN_TEST(lending, a_send_behind_a_flushed_write_is_flushed)
{
	start_lent(SOME);
	issue_write_and_send();
	lender->driver->disconnect(lender->qp);
	poll_once(&borrower->recvs);
	inbox_expect(&lender->sends, 1, WEIR_STATUS_FLUSHED);
	inbox_expect(&lender->sends, 2, WEIR_STATUS_FLUSHED);
	CHECK_EQ(end_expect_event(borrower, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_OK);
}

LOAN_TEST(lending, a_write_that_was_carried_out_succeeds_though_the_peer_then_leaves)
{
	start_lent(SOME);
	issue_write_and_send();
	poll_once(&borrower->recvs);
	borrower->driver->disconnect(borrower->qp);
	lender->driver->disconnect(lender->qp);
	inbox_expect(&lender->sends, 1, WEIR_STATUS_OK);
	inbox_expect(&lender->sends, 2, WEIR_STATUS_OK);
	inbox_expect(&borrower->recvs, 3, WEIR_STATUS_OK);
	check_landed(0, SOME);
}

LOAN_TEST(lending, a_long_write_lets_the_links_other_qps_pass_and_fail)
{
	const uint32_t length = 16 * MIB;
	struct pair other;

	start_lent(length);
	other = share_link();
	post_write(1, 0, length);
	for (unsigned int i = 0; i < 100; i++)
		poll_once(&lender->sends);
	poll_once(&borrower->recvs);
	CHECK(is_all_zero(borrower->memory + 2 * MIB, KIB));

	end_recv(other.b, 3, length, 1);
	end_send(other.a, 2, 0, 0);
	inbox_expect(&borrower->recvs, 3, WEIR_STATUS_OK);
	CHECK(is_all_zero(borrower->memory + length / 2, KIB));
	inbox_expect(&lender->sends, 2, WEIR_STATUS_OK);
	end_destroy_qp(other.a);
	inbox_expect(&lender->sends, 1, WEIR_STATUS_OK);
	check_landed(0, length);
}
