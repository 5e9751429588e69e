/* SPDX-License-Identifier: BSD-3-Clause */
/* weir-proxyd's reading of a client's calls, files and command ring, beside a bystander. */

#include <fcntl.h>
#include <unistd.h>

#include "common/socket.h"
#include "proxy/mock.h"
#include "rig/inline_daemon.h"
#include "rig/record.h"

#define AREA_SIZE (132 * KIB)
/* What follows it in the file is not the daemon's to touch. */
#define AREA_LENGTH (AREA_SIZE - 100)
#define PEER_SIZE (8 * KIB)
#define HANDLES_KEPT 8
/* With these, the client's socket never fills. */
#define PACKETS_PER_STEP 8

static struct play {
	struct mock *client;
	struct end *peer; /* On the daemon's device, directly. */
	struct weir_mapping area;
	uint32_t handles[HANDLES_KEPT]; /* The latest, whatever has become of their objects. */
	uint32_t nb_handles;
	uint32_t recvs;
	bool peer_has_joined;
	bool peer_is_established;
} play;

static void
peer_take_events(void)
{
	struct end *peer = play.peer;

	peer->sends.taken = peer->sends.added;
	peer->recvs.taken = peer->recvs.added;
	while (end_event_count(peer) != 0) {
		struct weir_dev_event *event = &peer->events[peer->events_taken++ % END_EVENTS];

		play.peer_is_established |= event->type == WEIR_DEV_ESTABLISHED;
		if (event->type != WEIR_DEV_REQUEST)
			continue;
		if (play.peer_has_joined)
			peer->driver->reject(event->request, &peer->param.private);
		else
			end_accept(peer, event->request);
		play.peer_has_joined = true;
	}
}

static void
turn(void)
{
	inline_daemon_turn();
	peer_take_events();
}

static void
steps(void)
{
	fuzz_steps();
	for (int i = 0; i < PACKETS_PER_STEP && !play.client->hung_up; i++)
		mock_read(play.client);
}

/* Calls */

static struct proxy_packet
draw_packet(uint8_t type)
{
	const struct mock *client = play.client;
	struct proxy_packet packet = mock_packet(client, type, client->qp);

	if (type == PROXY_CREATE_QP)
		packet = mock_qp_packet(client);
	else if (type == PROXY_ADD_AREA)
		packet = mock_area_packet(client, tape_flag() ? client->qp : client->cq.handle);
	else if (type == PROXY_REGISTER)
		packet = mock_export_packet(client, 0);
	else if (type == PROXY_LISTEN)
		packet = mock_address_packet(client, type, "client");
	else if (type == PROXY_CONNECT)
		packet = mock_address_packet(client, type,
					     tape_flag() ? "client" : uri_address(&play.peer->uri));
	else if (type == PROXY_ACCEPT || type == PROXY_REJECT)
		packet.conn.request = client->request;
	else if (type == PROXY_DESTROY_CQ || type == PROXY_DEREGISTER || type == PROXY_UNLISTEN)
		packet.object = play.handles[(play.nb_handles - 1 - tape_below(4)) % HANDLES_KEPT];
	if (type == PROXY_ADD_AREA || type == PROXY_REGISTER)
		packet.memory.length = tape_length(AREA_SIZE);
	if (type == PROXY_CREATE_QP && client->other_cq.handle != 0)
		packet.qp.recv_cq = client->other_cq.handle;
	if (type == PROXY_REGISTER)
		packet.memory.offset = tape_rarely() ? tape_number() : tape_length(AREA_SIZE);
	return packet;
}

static int
draw_file(uint8_t type)
{
	int seals = type == PROXY_CREATE_CQ ? WEIR_FILE_SEALS : WEIR_FILE_SIZE_SEALS;
	size_t size = type == PROXY_CREATE_CQ ? MOCK_AREA : AREA_SIZE;

	if (tape_rarely())
		return file_with_seals(tape_length(size), seals ^ 1 << tape_below(5));
	if (tape_rarely() ||
	    (type != PROXY_CREATE_CQ && type != PROXY_ADD_AREA && type != PROXY_REGISTER))
		return -1;
	return file_with_seals(size, seals);
}

static void
call(uint8_t type)
{
	struct mock *client = play.client;
	struct proxy_packet packet = draw_packet(type);

	tape_spoil(&packet, offsetof(struct proxy_packet, bytes) + sizeof(packet.memory));
	if (tape_rarely())
		memset(packet.bytes + tape_below(2) * 8, 'a',
		       tape_length(sizeof(packet.bytes) - 16));
	if (tape_rarely() && tape_flag())
		memset(packet.text, tape_below(256), tape_length(sizeof(packet.text)));
	if (tape_rarely() && tape_flag()) {
		local_socket_send(client->socket, &packet, tape_length(sizeof(packet) - 1), -1);
		STEP_PATIENTLY(steps(), client->hung_up);
		return;
	}
	if (mock_call(client, packet, draw_file(type)) != 0) {
		CHECK(client->hung_up ||
		      (client->reply.error < 0 && client->reply.text[0] != '\0'));
		return;
	}
	if (client->reply.object != 0)
		play.handles[play.nb_handles++ % HANDLES_KEPT] = client->reply.object;
	if (packet.type == PROXY_CREATE_QP && tape_flag()) {
		client->qp = client->reply.object;
		play.recvs = 0;
	}
}

/* Commands */

static struct ring_writer *
draw_ring(void)
{
	struct mock *client = play.client;
	bool strays = client->other_cq.handle != 0 && tape_below(4) == 1;

	return strays ? &client->other_cq.pipe.out : &client->cq.pipe.out;
}

static struct proxy_buffer
draw_buffer(void)
{
	uint32_t length = tape_length(4 * KIB);

	return (struct proxy_buffer){play.client->area,
				     tape_length(AREA_LENGTH - length) + tape_rarely(), length};
}

static void
command(uint8_t opcode)
{
	struct ring_header header = {play.client->qp, sizeof(struct proxy_command),
				     .opcode = opcode};
	struct proxy_command sound = {play.peer->mr->remote_addr, play.peer->mr->rkey,
				      draw_buffer(), .recvs = play.recvs};

	header.flags =
		tape_rarely() && tape_flag() ? tape_below(256) : tape_flag() * WEIR_WR_SIGNAL;
	header.flags |= opcode != WEIR_OP_READ && tape_below(4) == 1 ? WEIR_WR_IMM : 0;
	if (opcode != WEIR_OP_READ && server.terms.inline_threshold > 0 && tape_flag()) {
		sound.buffer.length = 1 + tape_length(server.terms.inline_threshold - 1);
		header.length += sound.buffer.length;
		header.flags |= WEIR_WR_INLINE;
	}
	record_forge(draw_ring(), header, &sound, sizeof(sound));
}

static void
command_receives(void)
{
	struct proxy_buffer buffers[PROXY_BATCH + 1];
	uint32_t count = tape_rarely() ? tape_length(RTE_DIM(buffers)) : 1;
	struct ring_header header = {play.client->qp, count * sizeof(*buffers),
				     .opcode = WEIR_OP_RECV};

	for (uint32_t i = 0; i < count; i++)
		buffers[i] = draw_buffer();
	record_forge(draw_ring(), header, buffers, header.length);
	play.recvs += count;
}

static void
peer_post(void)
{
	struct weir_qp *qp = play.peer->qp;
	struct weir_recv_wr receive = {0, end_sge(play.peer, PEER_SIZE, PEER_SIZE)};
	struct weir_sge sge = end_sge(play.peer, 0, tape_length(KIB));
	struct weir_send_wr send = send_wr(0, WEIR_OP_SEND, &sge);

	qp->post_recv(qp, &receive, 1);
	if (play.peer_is_established && play.recvs > 0 && tape_flag())
		qp->post_send(qp, &send, 1);
}

static void
act(void)
{
	struct cq *cq = TAILQ_FIRST(&server.workers[0].cqs);
	uint32_t choice = tape_below(32);

	if (choice < 12)
		command(choice % (WEIR_OP_READ + 1));
	else if (choice < 15)
		command_receives();
	else if (choice < 19)
		peer_post();
	else if (choice == 19)
		mock_reap(&play.client->cq);
	else if (choice == 20)
		tape_spoil(play.client->cq.pipe.in.consumed, sizeof(uint64_t));
	else if (choice == 21 && cq != NULL)
		cq->turns = AUDIT_TURNS - 1;
	else
		call(tape_below(PROXY_DISCONNECT + 2));
}

static void
client_open(void)
{
	struct mock *client = play.client = mock_dial();
	int fd = weir_sized_file_create(&play.area, "fuzz", AREA_SIZE, false);
	struct proxy_packet packet;

	CHECK_GE(fd, 0);
	memset(play.area.base + AREA_LENGTH, SECRET_BYTE, AREA_SIZE - AREA_LENGTH);
	mock_open_device(client);
	CHECK_EQ(mock_create_cq(client, &client->cq), 0);
	client->qp = mock_make(client, mock_qp_packet(client), -1);
	packet = mock_area_packet(client, client->cq.handle);
	packet.memory.length = AREA_LENGTH;
	play.handles[play.nb_handles++] = client->cq.handle;
	client->area = mock_make(client, packet, fd);
	if (tape_below(4) == 1)
		CHECK_EQ(mock_create_cq(client, &client->other_cq), 0);
}

/* If the peer connects, the answer is left to the tape. */
static void
meet(void)
{
	struct mock *client = play.client;
	const char *address = uri_address(&play.peer->uri);

	if (tape_below(4) != 1) {
		end_listen(play.peer);
		mock_make(client, mock_address_packet(client, PROXY_CONNECT, address), -1);
		STEP_PATIENTLY(steps(), client->events[WEIR_DEV_ESTABLISHED] > 0);
		return;
	}
	play.handles[play.nb_handles++] =
		mock_make(client, mock_address_packet(client, PROXY_LISTEN, address), -1);
	end_connect(play.peer, &play.peer->uri);
	play.peer_has_joined = true;
	STEP_PATIENTLY(steps(), client->request != 0);
	call(tape_below(4) == 1 ? PROXY_REJECT : PROXY_ACCEPT);
}

void
fuzz_one(void)
{
	struct mock *bystander;

	fuzz_enter("sim");
	inline_daemon_open();
	play = (struct play){.peer = end_open((struct end_conf){.memory = 2 * PEER_SIZE,
								.beside_pollers = true})};
	ends_step_hook = turn;
	play.peer->uri = target_fresh_uri();
	end_recv_many(play.peer, 2, PEER_SIZE);
	bystander = mock_dial();
	client_open();
	meet();
	while (tape.left > 0 && !play.client->hung_up) {
		act();
		if (tape_below(4) != 1)
			steps();
	}
	steps();
	if (play.client->farewell.type != 0)
		CHECK_EQ(play.client->farewell.error, -EPROTO);
	mock_close(play.client);
	mock_open_device(bystander);
	mock_close(bystander);
	ENDS_WAIT(server.nb_clients == 0);

	CHECK(is_all(play.area.base + AREA_LENGTH, AREA_SIZE - AREA_LENGTH, SECRET_BYTE));
	CHECK(!holds_secret(play.peer->memory, 2 * PEER_SIZE));
	CHECK(tape.spoiled || memchr(play.peer->memory, SECRET_BYTE, 2 * PEER_SIZE) == NULL);
	weir_mapping_close(&play.area);
	ends_close();
	inline_daemon_close();
}
