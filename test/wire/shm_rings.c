/* SPDX-License-Identifier: BSD-3-Clause */

/* The records on an shm link, and its loans. */

#include <string.h>
#include <unistd.h>

#include "ring.h"
#include "shm.h"
#include "shm/shm.h"

/* In a link's file. Each count of bytes consumed is 128 after the one of bytes produced. */
#define AT_REQUESTS_PRODUCED 0
#define AT_RESPONSES_PRODUCED 256
#define AT_ALL_ENDED 512
#define AT_TERMS 516
#define AT_RESPONSES (36 * KIB)
#define AT_REQUESTS (200 * KIB)

#define FILE_SIZE (64 * KIB)

/* Each ring has a record's QP as its reader numbers it. */
static struct ring_view requests[2];
static struct ring_view responses[2];

#define TO_ACCEPTOR(format, ...) RECORDED("<%08x " format, shm_sides[BACK].qpn, ##__VA_ARGS__)
#define TO_CONNECTOR(format, ...) RECORDED("<%08x " format, shm_sides[FORTH].qpn, ##__VA_ARGS__)
#define RANGE "<%016" PRIx64 " <%08x "

static struct ring_view
view_of(enum way way, size_t offset, size_t size, size_t produced)
{
	const struct shm_side *side = &shm_sides[way];

	return (struct ring_view){side->file.base + offset,
				  size,
				  side->key,
				  side->file.base + produced,
				  shm_sides[!way].file.base + produced + 128,
				  0};
}

static void
join(bool windows)
{
	shm_join(windows);
	for (enum way way = FORTH; way <= BACK; way++) {
		requests[way] = view_of(way, AT_REQUESTS, 256 * KIB, AT_REQUESTS_PRODUCED);
		responses[way] = view_of(way, AT_RESPONSES, 128 * KIB, AT_RESPONSES_PRODUCED);
	}
	memcpy(connector->memory, "hello", 5);
}

static void
post(enum weir_opcode opcode, struct weir_sge sge, const struct weir_mr *to, uint32_t imm)
{
	struct weir_send_wr wr = remote_wr(1, opcode, &sge, to, 16);

	wr.flags |= imm != 0 ? WEIR_WR_IMM : 0;
	wr.imm = rte_cpu_to_be_32(imm);
	end_post(connector, wr);
}

SHM_TEST(shm_rings, send_write_and_read)
{
	const struct weir_mr *mr;

	join(false);
	mr = acceptor->mr;
	end_recv_many(acceptor, 3, 8);
	post(WEIR_OP_SEND, end_sge(connector, 0, 5), mr, 0);
	expect_record(&requests[FORTH], TO_ACCEPTOR("<00000005 00*4 00 00" RECORD_SPARE "'hello'"));
	CHECK_EQ(inbox_take(&acceptor->recvs).flags, 0);
	post(WEIR_OP_SEND, end_sge(connector, 0, 2), mr, 0xa1a2a3a4);
	expect_record(&requests[FORTH],
		      TO_ACCEPTOR("<00000002 a1a2a3a4 00 01" RECORD_SPARE "'he'"));
	CHECK_EQ(inbox_take(&acceptor->recvs).imm, RTE_BE32(0xa1a2a3a4));

	post(WEIR_OP_WRITE, end_sge(connector, 0, 3), mr, 0xb1b2b3b4);
	expect_record(&requests[FORTH],
		      TO_ACCEPTOR("<00000013 b1b2b3b4 01 01" RECORD_SPARE RANGE "<00000003 'hel'",
				  mr->remote_addr + 16, mr->rkey));
	CHECK_EQ(inbox_take(&acceptor->recvs).opcode, WEIR_OP_RECV_WRITE);
	expect_bytes(acceptor->memory, 20, RECORDED("'hello' @8 'he' @16 'hel' 00"));

	post(WEIR_OP_READ, end_sge(connector, 8, 8), mr, 0);
	expect_record(&requests[FORTH],
		      TO_ACCEPTOR("<00000012 00*4 02 00" RECORD_SPARE RANGE "<00000008",
				  mr->remote_addr + 16, mr->rkey));
	expect_record(&responses[BACK],
		      TO_CONNECTOR("<00000008 00*4 02 00" RECORD_SPARE "'hel' 00*5"));
	expect_bytes(connector->memory + 8, 4, RECORDED("'hel' 00"));
}

SHM_TEST(shm_rings, long_request_goes_on_in_another_record)
{
	join(false);
	end_recv(acceptor, 0, 0, 64 * KIB);
	post(WEIR_OP_SEND, end_sge(connector, 0, 33 * KIB + 1), acceptor->mr, 0);
	expect_record(&requests[FORTH], TO_ACCEPTOR("<00008400 00*4 00 02" RECORD_SPARE "'hello'"));
	expect_record(&requests[FORTH], TO_ACCEPTOR("<00000001 00*4 00 00" RECORD_SPARE "00"));
	CHECK_EQ(inbox_take(&acceptor->recvs).length, 33 * KIB + 1);
}

SHM_TEST(shm_rings, write_through_a_window)
{
	const struct weir_mr *window;

	join(true);
	window = acceptor->param.shared;
	end_recv(acceptor, 0, 0, 0);
	post(WEIR_OP_WRITE, end_sge(connector, 0, 4 * KIB), window, 0xb1b2b3b4);
	expect_record(&requests[FORTH],
		      TO_ACCEPTOR("<00000010 b1b2b3b4 01 05" RECORD_SPARE RANGE "<00001000",
				  window->remote_addr + 16, window->rkey));
	CHECK_EQ(inbox_take(&acceptor->recvs).length, 4 * KIB);
	expect_bytes(window->addr, 21, RECORDED("@16 'hello'"));
}

static uint32_t
term_of(uint64_t lease)
{
	return number_at(shm_sides[FORTH].file.base + AT_TERMS + 4 * lease, 4);
}

/* A reference is a file's key, a length, an offset, and a lease's index and term. */
#define REFERENCE "<%08x <00001000 <0000000000000008 ..*4 00*4"

static void
lend(const struct weir_mr *file, struct weir_sge sge)
{
	post(WEIR_OP_WRITE, sge, acceptor->mr, 0);
	expect_record(&requests[FORTH], TO_ACCEPTOR("<00001010 00*4 01 00"));
	tap_expect(FORTH, RECORDED(SHM "0b 00 @16 <00000001 @24 <%016x <0000000000010000 @104",
				   file->lkey));
	CHECK_EQ(tap_take_file(FORTH).size, FILE_SIZE);
	tap_expect(BACK, RECORDED(SHM "0c 00 @16 <00000001 @24 <%016x @104", file->lkey));
	ENDS_WAIT(shm_loans_try(&shm_qp_of(connector->qp)->link->loans, file->lkey));
}

static void
expect_lent_write(const struct weir_mr *file, struct weir_sge sge)
{
	memset(acceptor->memory, 0, sge.length);
	post(WEIR_OP_WRITE, sge, acceptor->mr, 0);
	expect_record(&requests[FORTH],
		      TO_ACCEPTOR("<00000410 00*4 01 18" RECORD_SPARE RANGE "<00001000 " REFERENCE,
				  acceptor->mr->remote_addr + 16, acceptor->mr->rkey, file->lkey));
	expect_record(&responses[BACK], TO_CONNECTOR("00*4 00*4 01 00" RECORD_SPARE));
	expect_bytes(acceptor->memory, 20, RECORDED("@16 'lent'"));
}

static void
expect_lent_send(const struct weir_mr *file, struct weir_sge sge)
{
	end_recv(acceptor, 0, 8 * KIB, sge.length);
	post(WEIR_OP_SEND, sge, acceptor->mr, 0);
	expect_record(&requests[FORTH],
		      TO_ACCEPTOR("<00000400 00*4 00 18" RECORD_SPARE REFERENCE, file->lkey));
	expect_record(&responses[BACK], TO_CONNECTOR("00*4 00*4 00 00" RECORD_SPARE));
	CHECK_EQ(inbox_take(&acceptor->recvs).length, sge.length);
	expect_bytes(acceptor->memory + 8 * KIB, 4, RECORDED("'lent'"));
}

static void
expect_lent_read_and_revocation(const struct weir_mr *file)
{
	struct weir_mr *export = connector->driver->reg_mr(connector->dev, file->addr, FILE_SIZE,
							   WEIR_ACCESS_REMOTE_READ);
	struct weir_sge sge = end_sge(acceptor, 0, 4 * KIB);
	uint64_t lease;

	end_post(acceptor, remote_wr(2, WEIR_OP_READ, &sge, export, 8));
	expect_record(&requests[BACK],
		      TO_CONNECTOR("<00000410 00*4 02 00" RECORD_SPARE RANGE "<00001000",
				   export->remote_addr + 8, export->rkey));
	lease = number_at(expect_record(&responses[FORTH],
					TO_ACCEPTOR("<00000400 00*4 02 08" RECORD_SPARE REFERENCE,
						    file->lkey)) +
				  16,
			  4);
	inbox_expect(&acceptor->sends, 2, WEIR_STATUS_OK);
	expect_bytes(acceptor->memory, 4, RECORDED("'lent'"));
	CHECK_EQ(term_of(lease), 0);
	connector->driver->dereg_mr(export);
	CHECK_EQ(term_of(lease), 1);
}

SHM_TEST(shm_rings, loan_from_offer_to_recall)
{
	struct weir_mapping mapping;
	int fd = weir_sealed_file_create(&mapping, "lent", FILE_SIZE, false);
	struct weir_mr *file;
	struct weir_sge sge;

	join(false);
	memcpy(mapping.base + 8, "lent", 4);
	file = connector->driver->reg_file(connector->dev, mapping.base, FILE_SIZE, fd, true);
	sge = (struct weir_sge){mapping.base + 8, 4 * KIB, file->lkey};
	lend(file, sge);
	expect_lent_write(file, sge);
	expect_lent_send(file, sge);
	expect_lent_read_and_revocation(file);

	connector->driver->dereg_mr(file);
	tap_expect(FORTH, RECORDED(SHM "0d 00 @16 <00000001 @24 <%016x @104", sge.lkey));
	weir_mapping_close(&mapping);
	close(fd);

	expect_bytes(shm_sides[BACK].file.base + AT_ALL_ENDED, 4, RECORDED("00*4"));
	end_destroy_qp(acceptor);
	expect_bytes(shm_sides[BACK].file.base + AT_ALL_ENDED, 4, RECORDED("<00000001"));
	end_create_qp(acceptor);
}
