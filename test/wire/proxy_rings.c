/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands and completions between the proxy driver and weir-proxyd. */

#include <string.h>
#include <unistd.h>

#include "proxy.h"
#include "ring.h"

#define AT_PRODUCED 0
#define AT_CONSUMED 128
#define AT_PULSE 256
#define AT_RING 4096
#define RING_SIZE (128 * KIB)
#define FILE_SIZE (168 * KIB)

static struct ring_view commands;
static struct ring_view completions;

static struct ring_view
view_of(enum way way)
{
	const uint8_t *file = scene.rings[way].base;

	CHECK_EQ(scene.rings[way].size, RTE_ALIGN_CEIL(FILE_SIZE, getpagesize()));
	return (struct ring_view){file + AT_RING,
				  RING_SIZE,
				  scene.keys[way],
				  file + AT_PRODUCED,
				  scene.rings[!way].base + AT_CONSUMED,
				  0};
}

static void
join(void)
{
	commands = view_of(FORTH);
	completions = view_of(BACK);
	proxy_join();
	memcpy(scene.client->memory, "hello", 5);
}

/* "rest" is a count or a length, an immediate, a status, an opcode and flags. */
static struct weir_wc
expect_completion(const char *rest)
{
	expect_record(&completions, RECORDED("00*4 <00000010 00*4 00 00" RECORD_SPARE "<%08x %s 00",
					     scene.qp, rest));
	return inbox_take(&scene.client->sends);
}

static void
post(struct end *from, enum weir_opcode opcode, uint32_t length, uint32_t imm)
{
	const struct end *to = from == scene.client ? scene.peer : scene.client;
	struct weir_sge sge = end_sge(from, 0, length);
	struct weir_send_wr wr = opcode == WEIR_OP_SEND ? send_wr(1, opcode, &sge)
							: remote_wr(1, opcode, &sge, to->mr, KIB);

	wr.flags |= imm != 0 ? WEIR_WR_IMM : 0;
	wr.imm = rte_cpu_to_be_32(imm);
	end_post(from, wr);
}

PROXY_TEST(proxy_rings, send_write_and_read)
{
	const struct weir_mr *mr = scene.peer->mr;
	const uint8_t *command;

	join();
	end_recv(scene.peer, 0, 0, 8);
	post(scene.client, WEIR_OP_SEND, 5, 0xa1a2a3a4);
	expect_record(&commands, RECORDED("<%08x <00000025 a1a2a3a4 00 07" RECORD_SPARE
					  "00*20 <00000005 <fffffff8 00*4 'hello'",
					  scene.qp));
	CHECK_EQ(expect_completion("<fffffff9 00*4 00 00 00").status, WEIR_STATUS_OK);
	CHECK_EQ(inbox_take(&scene.peer->recvs).imm, RTE_BE32(0xa1a2a3a4));

	post(scene.client, WEIR_OP_WRITE, 33, 0);
	command = expect_record(
		&commands, RECORDED("<%08x <00000020 00*4 01 01" RECORD_SPARE "<%016" PRIx64
				    " <%08x <%08x ..*4 <00000021 <fffffff8 00*4",
				    scene.qp, mr->remote_addr + KIB, mr->rkey, scene.send_area));
	expect_bytes(scene.send_staging.base + number_at(command + 16, 4), 5, RECORDED("'hello'"));
	expect_completion("<fffffffa 00*4 00 00 00");
	ENDS_WAIT(memcmp(scene.peer->memory + KIB, "hello", 5) == 0);

	memcpy(scene.peer->memory + KIB, "world", 5);
	post(scene.client, WEIR_OP_READ, 5, 0);
	expect_record(&commands,
		      RECORDED("<%08x <00000020 00*4 02 01" RECORD_SPARE "<%016" PRIx64
			       " <%08x <%08x ..*4 <00000005 <fffffff8 00*4",
			       scene.qp, mr->remote_addr + KIB, mr->rkey, scene.send_area));
	expect_completion("<fffffffb 00*4 00 00 00");
	expect_bytes(scene.client->memory, 5, RECORDED("'world'"));
}

static const uint8_t *
receive(void)
{
	const uint8_t *buffer;

	end_recv(scene.client, 0, 0, 100);
	buffer = expect_record(&commands, RECORDED("<%08x <0000000c 00*4 03 00" RECORD_SPARE
						   "<%08x ..*4 <00000064",
						   scene.qp, scene.recv_area));
	return scene.recv_staging.base + number_at(buffer + 4, 4);
}

PROXY_TEST(proxy_rings, receives_and_the_flush)
{
	const uint8_t *staged;
	struct weir_wc wc;

	join();
	memcpy(scene.peer->memory, "abc", 3);
	staged = receive();
	post(scene.peer, WEIR_OP_SEND, 3, 0);
	CHECK_EQ(expect_completion("<00000003 00*4 00 03 00").length, 3);
	expect_bytes(staged, 3, RECORDED("'abc'"));

	receive();
	post(scene.peer, WEIR_OP_WRITE, 2, 0xb1b2b3b4);
	wc = expect_completion("<00000002 b1b2b3b4 00 04 04");
	CHECK(wc.opcode == WEIR_OP_RECV_WRITE && wc.imm == RTE_BE32(0xb1b2b3b4));

	scene.client->driver->disconnect(scene.client->qp);
	expect_record(&completions, RECORDED("00*4 <00000010 00*4 00 00" RECORD_SPARE
					     "<%08x <fffffff8 00*4 01 00 00 00",
					     scene.qp));
}

PROXY_TEST(proxy_rings, daemon_shows_its_pulse)
{
	const uint64_t *pulse = (const uint64_t *)(scene.rings[BACK].base + AT_PULSE);
	uint64_t before = __atomic_load_n(pulse, __ATOMIC_RELAXED);

	ENDS_WAIT(__atomic_load_n(pulse, __ATOMIC_RELAXED) > before);
}
