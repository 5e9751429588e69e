/* SPDX-License-Identifier: BSD-3-Clause */

/* Seeded garbage that is nearly sound, so that it gets past the first check. */

#include <stdlib.h>

#include "bystander.h"
#include "mock.h"

#define CLIENTS 60
#define MESSAGES_MAX 40

static unsigned short seed[3];

static uint32_t
draw(uint32_t bound)
{
	return nrand48(seed) % bound;
}

static void
spoil_some(void *bytes, size_t size)
{
	for (uint32_t left = draw(3); left > 0; left--)
		((uint8_t *)bytes)[draw(size)] ^= 1 << draw(8);
}

static void
write_garbage(struct mock *mock, const struct end *peer)
{
	struct {
		struct ring_header header;
		struct proxy_command command;
	} record = {{mock->qp, sizeof(record.command), .opcode = draw(WEIR_OP_RECV + 1)},
		    {peer->mr->remote_addr, peer->mr->rkey, .buffer.area = mock->area}};

	record.header.flags = draw(2) ? WEIR_WR_SIGNAL : 0;
	record.command.buffer.offset = draw(MOCK_AREA / 2);
	record.command.buffer.length = draw(MOCK_AREA / 2);
	if (record.header.opcode == WEIR_OP_RECV) {
		record.header.length = sizeof(record.command.buffer);
		memmove(&record.command, &record.command.buffer, sizeof(record.command.buffer));
	}
	if (draw(2))
		spoil_some(&record, sizeof(record));
	mock_record(&mock->cq, record.header, &record.command, sizeof(record.command));
}

PROXY_TEST(garbage, in_a_ring_ends_that_client_alone, SETUP("idle_sleep=100us,"))
{
	bystander_start();
	for (unsigned short i = 0; i < CLIENTS / 2; i++) {
		struct mock *mock = mock_open();
		struct end *peer = mock_join(mock);

		seed[0] = seed[1] = seed[2] = i;
		end_recv_many(peer, END_DEPTH, MOCK_AREA / END_DEPTH);
		for (int left = MESSAGES_MAX; left > 0 && !mock->hung_up; left--) {
			write_garbage(mock, peer);
			WAIT((mock_read(mock), mock->hung_up || mock_cq_is_read(&mock->cq)));
		}
		if (!mock->hung_up)
			mock_command(mock, UINT8_MAX, 0, (struct proxy_command){0});
		mock_expect_drop(mock, "dropped this client, which sent ");
		mock_close(mock);
		bystander_check_alone();
	}
}

/* Handles that the mock has been given, whatever has become of their objects. */
static uint32_t handles[MESSAGES_MAX + 3];
static uint32_t nb_handles;

/* Any call, on an object that mostly suits it. Its address stays whole: the mock's own listener. */
static struct proxy_packet
packet_draw(const struct mock *mock, const char *address)
{
	uint8_t type = PROXY_OPEN + draw(PROXY_DISCONNECT);
	struct proxy_packet packet = mock_packet(mock, type, mock->qp);

	if (type == PROXY_CREATE_QP)
		packet = mock_qp_packet(mock);
	else if (type == PROXY_ADD_AREA)
		packet = mock_area_packet(mock, mock->qp);
	else if (type == PROXY_REGISTER)
		packet = mock_export_packet(mock, 1 + draw(MOCK_AREA));
	else if (type == PROXY_LISTEN || type == PROXY_CONNECT)
		packet = mock_address_packet(mock, type, address);
	else if (type == PROXY_ACCEPT || type == PROXY_REJECT)
		packet.conn.request = mock->request;
	if (type == PROXY_DESTROY_CQ || type == PROXY_DEREGISTER || type == PROXY_UNLISTEN)
		packet.object = handles[draw(nb_handles)];
	if (draw(2))
		spoil_some(&packet.device, 4 * sizeof(uint32_t) + sizeof(packet.memory));
	return packet;
}

static void
call_garbage(struct mock *mock, const char *address)
{
	struct proxy_packet packet = packet_draw(mock, address);
	int seals = packet.type == PROXY_CREATE_CQ ? WEIR_FILE_SEALS : WEIR_FILE_SIZE_SEALS;

	if (mock_call(mock, packet, file_with_seals(MOCK_AREA, seals)) != 0)
		return;
	handles[nb_handles++] = mock->reply.object ?: packet.object;
	if (packet.type == PROXY_CREATE_QP)
		mock->qp = mock->reply.object;
}

PROXY_TEST(garbage, on_a_socket_ends_that_client_alone, SETUP("client_memory=64M,"),
	   SETUP(EAGER "client_memory=64M,"))
{
	uint32_t served = 0;

	bystander_start();
	for (unsigned short i = 0; i < CLIENTS; i++) {
		struct mock *mock = mock_open();
		struct uri uri = target_fresh_uri();
		const char *address = uri_address(&uri);

		seed[0] = seed[1] = seed[2] = i + CLIENTS * lender_info("eager_completion");
		handles[0] = mock->cq.handle;
		handles[1] = mock_make(mock, mock_address_packet(mock, PROXY_LISTEN, address), -1);
		nb_handles = 2;
		mock_make(mock, mock_address_packet(mock, PROXY_CONNECT, address), -1);
		WAIT((mock_read(mock), mock->request != 0));
		mock->qp = mock_make(mock, mock_qp_packet(mock), -1);
		for (int left = MESSAGES_MAX; left > 0 && !mock->hung_up; left--)
			call_garbage(mock, address);
		served += nb_handles - 2;
		mock_send(mock, (struct proxy_packet){0}, -1);
		mock_expect_drop(mock, "dropped this client, which sent ");
		mock_close(mock);
		bystander_check_alone();
	}
	CHECK_GE(served, CLIENTS);
}
