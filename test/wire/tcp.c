/* SPDX-License-Identifier: BSD-3-Clause */

/* The tcp driver's greetings and frames, and its answer to iWARP. */

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/inet.h"
#include "tap.h"
#include "tcp/wire.h"

#define TCP_TEST(name) TEST_CASE(tcp, name, "tcp", tap_run)

static struct end *connector;
static struct end *acceptor;

static struct weir_request *
request_through_tap(void)
{
	struct weir_dev_event request;
	struct uri uri;

	connector = end_open((struct end_conf){0});
	acceptor = end_open((struct end_conf){0});
	end_listen(acceptor);
	uri = tap_open_tcp(&acceptor->uri);
	connector->param.private = private_of(RECORDED("'ask'"));
	end_connect(connector, &uri);
	tap_expect(FORTH, RECORDED("'WEIR/TCP' 01 01 01 03 0000 00*6 'ask'"));
	request = end_expect_event(acceptor, WEIR_DEV_REQUEST);
	expect_private(request.private, RECORDED("'ask'"));
	return request.request;
}

static void
join_through_tap(void)
{
	struct weir_request *request = request_through_tap();

	acceptor->param.private = private_of(RECORDED("'sure'"));
	end_accept(acceptor, request);
	tap_expect(BACK, RECORDED("'WEIR/TCP' 01 01 02 04 0000 00*6 'sure'"));
	expect_private(end_expect_event(connector, WEIR_DEV_ESTABLISHED).private,
		       RECORDED("'sure'"));
	end_expect_event(acceptor, WEIR_DEV_ESTABLISHED);
	memcpy(connector->memory, "hello", 5);
}

TCP_TEST(rejection)
{
	struct weir_request *request = request_through_tap();
	struct weir_private why = private_of(RECORDED("'no'"));

	acceptor->driver->reject(request, &why);
	tap_expect(BACK, RECORDED("'WEIR/TCP' 01 01 03 02 0000 00*6 'no'"));
	expect_private(end_expect_event(connector, WEIR_DEV_REJECTED).private, RECORDED("'no'"));
}

TCP_TEST(try_later)
{
	struct weir_request *request = request_through_tap();

	acceptor->driver->reject(request, &(struct weir_private){0});
	tap_expect(BACK, RECORDED("'WEIR/TCP' 01 01 04 00 0000 00*6"));
	CHECK_EQ(end_expect_event(connector, WEIR_DEV_UNREACHABLE).error, -ECONNREFUSED);
}

static void
post(enum weir_opcode opcode, uint32_t length, size_t remote_offset, uint32_t imm)
{
	struct weir_sge sge = end_sge(connector, 0, length);
	struct weir_send_wr wr = remote_wr(1, opcode, &sge, acceptor->mr, remote_offset);

	wr.flags |= imm != 0 ? WEIR_WR_IMM : 0;
	wr.imm = rte_cpu_to_be_32(imm);
	end_post(connector, wr);
}

TCP_TEST(send_write_read_and_goodbye)
{
	uint64_t addr;
	uint32_t key;

	join_through_tap();
	addr = acceptor->mr->remote_addr;
	key = acceptor->mr->rkey;
	end_recv_many(acceptor, 3, 8);

	post(WEIR_OP_SEND, 5, 0, 0);
	tap_expect(FORTH, RECORDED("00 00 00 00 00000005 00000000 'hello'"));
	CHECK_EQ(inbox_take(&acceptor->recvs).flags, 0);
	post(WEIR_OP_SEND, 2, 0, 0xa1a2a3a4);
	tap_expect(FORTH, RECORDED("00 01 00 00 00000002 a1a2a3a4 'he'"));
	CHECK_EQ(inbox_take(&acceptor->recvs).imm, RTE_BE32(0xa1a2a3a4));
	post(WEIR_OP_WRITE, 3, 16, 0xb1b2b3b4);
	tap_expect(FORTH,
		   RECORDED("01 01 00 00 00000003 b1b2b3b4 %016" PRIx64 " %08x 00000003 'hel'",
			    addr + 16, key));
	CHECK_EQ(inbox_take(&acceptor->recvs).opcode, WEIR_OP_RECV_WRITE);
	expect_bytes(acceptor->memory, 20, RECORDED("'hello' @8 'he' @16 'hel' 00"));

	post(WEIR_OP_READ, 4, 1, 0);
	tap_expect(FORTH, RECORDED("02 00 00 00 00000000 00000000 %016" PRIx64 " %08x 00000004",
				   addr + 1, key));
	tap_expect(BACK, RECORDED("03 00 00 00 00000004 00000000 'ello'"));
	ENDS_WAIT(inbox_count(&connector->sends) == 4);
	expect_bytes(connector->memory, 5, RECORDED("'elloo'"));

	connector->driver->disconnect(connector->qp);
	tap_expect(FORTH, RECORDED("04 00 00 00 00000000 00000000"));
	CHECK_EQ(end_expect_event(acceptor, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_OK);
}

TCP_TEST(long_request_goes_on_in_another_frame)
{
	join_through_tap();
	end_recv(acceptor, 0, 0, 128 * KIB);
	post(WEIR_OP_SEND, 64 * KIB + 1, 0, 0);
	tap_expect(FORTH, RECORDED("00 02 00 00 00010000 00000000 'hello'"));
	tap_take(FORTH, 64 * KIB - 5);
	tap_expect(FORTH, RECORDED("00 00 00 00 00000001 00000000 00"));
	CHECK_EQ(inbox_take(&acceptor->recvs).length, 64 * KIB + 1);
}

TCP_TEST(goodbye_gives_its_cause)
{
	static const enum weir_status causes[] = {
		WEIR_STATUS_OK,	      WEIR_STATUS_RNR,
		WEIR_STATUS_LENGTH,   WEIR_STATUS_REMOTE_ACCESS,
		WEIR_STATUS_PROTOCOL, WEIR_STATUS_FATAL,
	};

	join_through_tap();
	post(WEIR_OP_SEND, 5, 0, 0);
	tap_expect(BACK, RECORDED("04 00 01 00 00000000 00000000"));
	CHECK_EQ(end_expect_event(connector, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_RNR);
	for (size_t cause = 0; cause < RTE_DIM(causes); cause++) {
		CHECK_EQ(tcp_cause_encode(causes[cause]), cause);
		CHECK_EQ(tcp_cause_decode(cause), causes[cause]);
	}
	CHECK_EQ(tcp_cause_decode(200), WEIR_STATUS_FATAL);
}

static void
expect_answer(const struct uri *uri, struct recording request, struct recording answer)
{
	union inet_address found[INET_CHOICES_MAX];
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	uint8_t got[RECORDING_MAX];
	ssize_t size;

	CHECK(weir_inet_resolve(uri_address(uri), found) == 1 &&
	      connect(fd, &found->any, inet_length(found)) == 0);
	CHECK_EQ(send(fd, request.bytes, request.size, 0), request.size);
	ENDS_WAIT((size = recv(fd, got, sizeof(got), MSG_DONTWAIT)) >= 0 || errno != EAGAIN);
	close(fd);
	expect_bytes(got, RTE_MAX(size, 0), answer);
}

TCP_TEST(strangers_are_told_why_not)
{
	acceptor = end_open((struct end_conf){0});
	end_listen(acceptor);
	expect_answer(&acceptor->uri, RECORDED("'WEIR/TCP' f0 f1 01 00 0000 00*6"),
		      RECORDED("'WEIR/TCP' 01 01 05 00 0000 00*6"));

	acceptor->listener->iwarp_refusal = private_of(RECORDED("'why'"));
	expect_answer(&acceptor->uri, RECORDED("'MPA ID Req Frame' 40 01 0000"),
		      RECORDED("'MPA ID Rep Frame' 20 01 0003 'why'"));
	expect_answer(&acceptor->uri, RECORDED("'MPA ID Req Frame' 10 02 0004 0010 0010"),
		      RECORDED("'MPA ID Rep Frame' 30 02 0007 00*4 'why'"));
}
