/* SPDX-License-Identifier: BSD-3-Clause */

/* A lender that offers unsound files, or writes references and responses by hand. */

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/loans.h"

#define SIZE (256 * KIB + 100)
#define PIECE (8 * KIB)
#define OFFERED_KEY (SHM_FILES_MAX + 9)

/* Files */

/* Its first "filled" bytes exist, and so do "beyond" bytes past its end. */
static int
make_file(off_t size, off_t filled, off_t beyond, int seals)
{
	int fd = memfd_create("offered", MFD_ALLOW_SEALING);

	CHECK_EQ(ftruncate(fd, size), 0);
	for (off_t at = 0; at < filled; at += KIB)
		CHECK_EQ(pwrite(fd, "x", 1, at), 1);
	CHECK(beyond == 0 || fallocate(fd, FALLOC_FL_KEEP_SIZE, size, beyond) == 0);
	CHECK_EQ(fcntl(fd, F_ADD_SEALS, seals), 0);
	return fd;
}

static int
sound_file(void)
{
	return make_file(MIB, MIB, 0, WEIR_FILE_SEALS);
}

static void
send_loan_packet(enum shm_packet_type type, uint32_t key, uint64_t length, int fd)
{
	shm_session_send(shm_qp_of(lender->qp)->session,
			 (struct shm_packet){
				 .type = type, .link = link_of(lender)->id, .loan = {key, length}},
			 fd);
}

/* Packets are read in order, so the borrower has read all others once it has mapped this one. */
static unsigned int
offered_mappings(void)
{
	struct file marker = file_open(SHM_LENT_WRITE_MIN);

	lend(&marker);
	file_close(&marker);
	return count_mappings("memfd:offered");
}

static void
check_is_declined(int fd, uint64_t length)
{
	send_loan_packet(SHM_LEND, OFFERED_KEY, length, fd);
	CHECK_EQ(offered_mappings(), 0);
}

LOAN_TEST(borrowing, a_file_that_could_raise_a_signal_or_cost_us_pages_is_declined)
{
	int pipe_ends[2];

	loans_start("", "", SIZE);
	check_is_declined(make_file(MIB, MIB, 0, WEIR_FILE_SEALS & ~F_SEAL_SHRINK), MIB);
	check_is_declined(make_file(MIB, MIB, 0, WEIR_FILE_SEALS & ~F_SEAL_FUTURE_WRITE), MIB);
	check_is_declined(make_file(8 * MIB, MIB, 0, WEIR_FILE_SEALS), MIB);
	check_is_declined(make_file(4 * MIB, MIB, 4 * MIB, WEIR_FILE_SEALS), MIB);
	check_is_declined(sound_file(), MIB + 1);
	check_is_declined(sound_file(), 0);
	check_is_declined(-1, MIB);
	CHECK_EQ(pipe(pipe_ends), 0);
	close(pipe_ends[1]);
	check_is_declined(pipe_ends[0], MIB);
}

LOAN_TEST(borrowing, a_slot_holds_one_file_until_that_is_recalled)
{
	loans_start("", "", SIZE);
	send_loan_packet(SHM_LEND, OFFERED_KEY, MIB, sound_file());
	send_loan_packet(SHM_LEND, OFFERED_KEY + SHM_FILES_MAX, MIB, sound_file());
	send_loan_packet(SHM_RECALL, OFFERED_KEY + SHM_FILES_MAX, 0, -1);
	CHECK_EQ(offered_mappings(), 1);
	/* The answer was to no offer of the driver's. */
	CHECK_EQ(link_of(lender)->loans.lent[SHM_FILE_SLOT(OFFERED_KEY)], 0);
	send_loan_packet(SHM_RECALL, OFFERED_KEY, 0, -1);
	send_loan_packet(SHM_RECALL, OFFERED_KEY, 0, -1);
	ENDS_WAIT(count_mappings("memfd:offered") == 0);
}

LOAN_TEST(borrowing, a_link_maps_only_so_many_bytes_and_none_once_it_has_gone)
{
	uint64_t *bytes;

	loans_start("", "", SIZE);
	bytes = &link_of(borrower)->loans.borrowed_bytes;
	*bytes = SHM_BORROWED_MAX - 2 * MIB + 1;
	send_loan_packet(SHM_LEND, OFFERED_KEY, 1, sound_file());
	send_loan_packet(SHM_LEND, OFFERED_KEY + 1, 1, sound_file());
	CHECK_EQ(offered_mappings(), 1);
	end_destroy_qp(lender);
	end_destroy_qp(borrower);
	ENDS_WAIT(count_mappings("memfd:offered") == 0);
}

/* Records */

static struct shm_reference
start_with_reference(void)
{
	loans_start("", "", SIZE);
	lend(&file);
	return (struct shm_reference){
		.file_key = file.mr->lkey,
		.length = PIECE,
		.offset = SIZE - PIECE,
		.lease = shm_qp_of(lender->qp)->lease,
	};
}

static void
forge(struct ring_writer *writer, struct ring_header header, const void *payload, size_t length)
{
	struct ring_record *record = ring_writer_reserve(writer, header.length);

	CHECK(record != NULL);
	memcpy(record->payload, payload, length);
	header.qpn = shm_qp_of(lender->qp)->peer_qpn;
	ring_writer_commit(writer, record, header);
}

static void
forge_write(struct shm_reference reference, uint32_t room)
{
	const struct {
		struct soft_range range;
		struct shm_reference reference;
	} payload = {{(uintptr_t)borrower->memory, borrower->mr->rkey, PIECE}, reference};

	forge(&link_of(lender)->requester.requests,
	      (struct ring_header){.length = sizeof(payload.range) + room,
				   .opcode = WEIR_OP_WRITE,
				   .flags = SHM_RECORD_LENT},
	      &payload, sizeof(payload));
}

static void
forge_send(struct shm_reference reference, uint32_t room)
{
	end_recv(borrower, 1, 0, PIECE);
	forge(&link_of(lender)->requester.requests,
	      (struct ring_header){
		      .length = room, .opcode = WEIR_OP_SEND, .flags = SHM_RECORD_LENT},
	      &reference, sizeof(reference));
}

/* The lender's driver is left behind, so that it sees no request to answer by itself. */
static void
forge_answer(struct shm_reference reference, uint32_t room)
{
	post_read(1, 0, PIECE);
	poll_once(&borrower->sends);
	shm_qp_of(lender->qp)->responder.stopped = true;
	forge(&link_of(lender)->responder.responses,
	      (struct ring_header){
		      .length = room, .opcode = WEIR_OP_READ, .flags = SHM_RECORD_LENT},
	      &reference, sizeof(reference));
}

static void
check_ends_untouched(enum weir_status status)
{
	CHECK_EQ(end_expect_event(borrower, WEIR_DEV_DISCONNECTED).status, status);
	CHECK(is_all_zero(borrower->memory, SIZE));
}

LOAN_TEST(borrowing, sound_forgeries_are_carried_out)
{
	struct shm_reference reference = start_with_reference();

	forge_write(reference, shm_reference_room(PIECE));
	fence();
	CHECK(pattern_matches(borrower->memory, PIECE, 1, reference.offset));
	reference.offset = 1;
	forge_answer(reference, shm_reference_room(PIECE));
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(borrower->memory, PIECE, 1, 1));
	reference.offset = 2;
	forge_send(reference, shm_reference_room(PIECE));
	inbox_expect(&borrower->recvs, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(borrower->memory, PIECE, 1, 2));
}

/* A READ takes bytes that are in no file for those of a file that has been recalled. */
#define FORGERY(name, read_status, send_status, change)                                            \
	static void name(void (*forger)(struct shm_reference reference, uint32_t room))            \
	{                                                                                          \
		struct shm_reference reference = start_with_reference();                           \
		uint32_t room = shm_reference_room(PIECE);                                         \
                                                                                                   \
		change;                                                                            \
		forger(reference, room);                                                           \
	}                                                                                          \
	LOAN_TEST(borrowing, write_with_##name)                                                    \
	{                                                                                          \
		name(forge_write);                                                                 \
		check_ends_untouched(WEIR_STATUS_PROTOCOL);                                        \
	}                                                                                          \
	LOAN_TEST(borrowing, send_with_##name)                                                     \
	{                                                                                          \
		name(forge_send);                                                                  \
		check_ends_untouched(WEIR_STATUS_##send_status);                                   \
	}                                                                                          \
	LOAN_TEST(borrowing, answer_with_##name)                                                   \
	{                                                                                          \
		name(forge_answer);                                                                \
		check_ends_untouched(WEIR_STATUS_##read_status);                                   \
	}

FORGERY(a_byte_past_the_file, REMOTE_ACCESS, PROTOCOL, reference.offset++)
FORGERY(an_offset_that_wraps, REMOTE_ACCESS, PROTOCOL, reference.offset = -(uint64_t)PIECE)
FORGERY(a_file_never_lent, REMOTE_ACCESS, PROTOCOL, reference.file_key++)
FORGERY(another_file_in_the_slot, REMOTE_ACCESS, PROTOCOL, reference.file_key += SHM_FILES_MAX)
FORGERY(a_lease_past_the_table, PROTOCOL, PROTOCOL, reference.lease.index = SHM_LEASES_MAX)
FORGERY(more_bytes_than_it_has_paid_for, PROTOCOL, PROTOCOL, room--)
FORGERY(more_bytes_than_the_range, PROTOCOL, LENGTH,
	(reference.offset = 0, reference.length++, room++))
FORGERY(half_a_reference, PROTOCOL, PROTOCOL, room = sizeof(reference) / 2)

LOAN_TEST(borrowing, an_answer_with_bytes_cannot_reach_the_source_of_a_write)
{
	struct ring_writer *writer;
	struct ring_record *record;

	start_with_reference();
	post_write(1, 0, PIECE);
	poll_once(&lender->sends);
	writer = &link_of(borrower)->responder.responses;
	record = ring_writer_reserve(writer, PIECE);
	CHECK(record != NULL);
	memset(record->payload, 0, PIECE);
	ring_writer_commit(writer, record,
			   (struct ring_header){.qpn = shm_qp_of(lender->qp)->qpn,
						.length = PIECE,
						.opcode = WEIR_OP_READ});
	poll_once(&lender->sends);
	CHECK_EQ(end_expect_event(lender, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_PROTOCOL);
	CHECK(pattern_matches(file.mapping.base, PIECE, 1, 0));
}

LOAN_TEST(borrowing, an_acknowledgement_cannot_complete_a_read)
{
	start_with_reference();
	post_read(1, 0, PIECE);
	poll_once(&borrower->sends);
	forge(&link_of(lender)->responder.responses, (struct ring_header){.opcode = WEIR_OP_WRITE},
	      "", 0);
	poll_once(&borrower->sends);
	inbox_expect(&borrower->sends, 1, WEIR_STATUS_FLUSHED);
	check_ends_untouched(WEIR_STATUS_PROTOCOL);
}
