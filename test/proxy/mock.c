/* SPDX-License-Identifier: BSD-3-Clause */

#include "mock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/socket.h"

/* The socket */

struct proxy_packet
mock_packet(const struct mock *mock, uint8_t type, uint32_t object)
{
	return (struct proxy_packet){
		.magic = PROXY_MAGIC,
		.version_min = PROXY_VERSION,
		.version_max = PROXY_VERSION,
		.type = type,
		.device = mock->device,
		.object = object,
	};
}

struct proxy_packet
mock_qp_packet(const struct mock *mock)
{
	struct proxy_packet packet = mock_packet(mock, PROXY_CREATE_QP, 0);

	packet.qp = (struct proxy_qp_args){mock->cq.handle, mock->cq.handle, MOCK_WINDOW,
					   MOCK_RECVS, 0};
	return packet;
}

struct proxy_packet
mock_address_packet(const struct mock *mock, uint8_t type, const char *address)
{
	struct proxy_packet packet = mock_packet(mock, type, mock->qp);

	snprintf(packet.text, sizeof(packet.text), "%s", address);
	if (type == PROXY_CONNECT)
		packet.conn.read_depth = END_READ_DEPTH;
	return packet;
}

struct proxy_packet
mock_area_packet(const struct mock *mock, uint32_t owner)
{
	struct proxy_packet packet = mock_packet(mock, PROXY_ADD_AREA, owner);

	packet.memory.length = MOCK_AREA;
	packet.memory.access = WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_READ_SINK;
	return packet;
}

struct proxy_packet
mock_export_packet(const struct mock *mock, uint64_t length)
{
	struct proxy_packet packet = mock_packet(mock, PROXY_REGISTER, 0);

	packet.memory.length = length;
	packet.memory.access = WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_REMOTE_READ;
	return packet;
}

/* It may have been dropped by now, which the next read shows. */
void
mock_send(const struct mock *mock, struct proxy_packet packet, int fd)
{
	ssize_t sent = local_socket_send(mock->socket, &packet, sizeof(packet), fd);

	CHECK(sent == sizeof(packet) || sent == -EPIPE || sent == -ECONNRESET);
	if (fd >= 0)
		close(fd);
}

/* "cq" gets the ring that comes with a reply, unless it is NULL. */
static bool
mock_read_for(struct mock *mock, struct mock_cq *cq)
{
	struct proxy_packet packet;
	int fd;
	ssize_t size = local_socket_receive(mock->socket, &packet, sizeof(packet), &fd);

	mock->hung_up = size == 0;
	if (size == 0 || size == -EAGAIN || size == -ECONNRESET)
		return false;
	CHECK(size == sizeof(packet) && packet.magic == PROXY_MAGIC && mock->farewell.type == 0);
	if (fd >= 0 && cq != NULL)
		CHECK(proxy_pipe_attach(&cq->pipe, packet.cq.key, fd) == 0);
	if (fd >= 0)
		close(fd);
	if (packet.type == PROXY_EVENT) {
		CHECK(packet.event.type < RTE_DIM(mock->events));
		mock->events[packet.event.type]++;
		mock->request = packet.event.request ?: mock->request;
		return false;
	}
	CHECK(packet.type == PROXY_REPLY || packet.type == PROXY_FAREWELL);
	*(packet.type == PROXY_REPLY ? &mock->reply : &mock->farewell) = packet;
	return packet.type == PROXY_REPLY;
}

bool
mock_read(struct mock *mock)
{
	return mock_read_for(mock, NULL);
}

static int
mock_await_reply(struct mock *mock, struct mock_cq *cq)
{
	WAIT(mock_read_for(mock, cq) || mock->hung_up);
	return mock->hung_up ? -EPIPE : mock->reply.error;
}

int
mock_call(struct mock *mock, struct proxy_packet packet, int fd)
{
	mock_send(mock, packet, fd);
	return mock_await_reply(mock, NULL);
}

uint32_t
mock_make(struct mock *mock, struct proxy_packet packet, int fd)
{
	if (mock_call(mock, packet, fd) != 0)
		FAIL("call %u failed: %s%s", packet.type, mock->reply.text, mock->farewell.text);
	return mock->reply.object;
}

static void
expect_cause(const struct proxy_packet *packet, int error, const char *cause)
{
	if (packet->error != -error || strstr(packet->text, cause) == NULL)
		FAIL("it was told %d (%s), not %d (%s)", packet->error, packet->text, -error,
		     cause);
}

void
mock_expect_refusal(struct mock *mock, struct proxy_packet packet, int fd, int error,
		    const char *cause)
{
	mock_call(mock, packet, fd);
	expect_cause(mock->hung_up ? &mock->farewell : &mock->reply, error, cause);
	CHECK(!mock->hung_up);
}

void
mock_expect_farewell(struct mock *mock, int error, const char *cause)
{
	for (struct patience patience = patience_start(); !mock->hung_up; step()) {
		if (!patience_holds(&patience))
			FAIL("it was not sent away for %s", cause);
		mock_read(mock);
	}
	expect_cause(&mock->farewell, error, cause);
}

void
mock_expect_drop(struct mock *mock, const char *offence)
{
	mock_expect_farewell(mock, EPROTO, offence);
	lender_expect_drop();
}

/* Objects */

int
file_with_seals(size_t size, int seals)
{
	int fd = memfd_create("mock", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	CHECK(fd >= 0 && (size == 0 || fallocate(fd, 0, 0, size) == 0) &&
	      fcntl(fd, F_ADD_SEALS, seals) == 0);
	return fd;
}

int
file_of_size(size_t size)
{
	return file_with_seals(size, WEIR_FILE_SIZE_SEALS);
}

struct mock *
mock_dial(void)
{
	struct mock *mock = calloc(1, sizeof(*mock));
	struct sockaddr_un path;

	CHECK(mock != NULL && local_socket_path(PROXY_DEFAULT_NAME, PROXY_SOCKET_KIND, &path) == 0);
	mock->socket = local_socket_connect(&path);
	CHECK(mock->socket >= 0);
	return mock;
}

void
mock_open_device(struct mock *mock)
{
	mock_make(mock, mock_packet(mock, PROXY_OPEN, 0), -1);
	mock->device = mock->reply.device;
}

int
mock_create_cq(struct mock *mock, struct mock_cq *cq)
{
	struct proxy_packet packet = mock_packet(mock, PROXY_CREATE_CQ, 0);
	int fd;
	int result;

	proxy_pipe_close(&cq->pipe);
	fd = proxy_pipe_create(&cq->pipe);
	CHECK(fd >= 0);
	packet.cq.key = cq->pipe.out.key;
	mock_send(mock, packet, fd);
	result = mock_await_reply(mock, cq);
	cq->handle = mock->reply.object;
	return result;
}

struct mock *
mock_open(void)
{
	struct mock *mock = mock_dial();

	mock_open_device(mock);
	CHECK_EQ(mock_create_cq(mock, &mock->cq), 0);
	mock->qp = mock_make(mock, mock_qp_packet(mock), -1);
	mock->area =
		mock_make(mock, mock_area_packet(mock, mock->cq.handle), file_of_size(MOCK_AREA));
	return mock;
}

void
mock_close(struct mock *mock)
{
	close(mock->socket);
	proxy_pipe_close(&mock->cq.pipe);
	proxy_pipe_close(&mock->other_cq.pipe);
	free(mock);
}

struct end *
mock_join(struct mock *mock)
{
	struct end *peer = end_open_direct((struct end_conf){.memory = MOCK_AREA, .one_cq = true});
	uint32_t before = mock->events[WEIR_DEV_ESTABLISHED];

	end_listen(peer);
	mock_make(mock, mock_address_packet(mock, PROXY_CONNECT, uri_address(&peer->uri)), -1);
	end_accept(peer, end_expect_event(peer, WEIR_DEV_REQUEST).request);
	end_expect_event(peer, WEIR_DEV_ESTABLISHED);
	WAIT((mock_read(mock), mock->events[WEIR_DEV_ESTABLISHED] > before));
	return peer;
}

/* The rings */

/* The header's length may lie. */
void
mock_record(struct mock_cq *cq, struct ring_header header, const void *payload, size_t size)
{
	struct ring_record *record;

	WAIT((record = ring_writer_reserve(&cq->pipe.out, size)) != NULL);
	memcpy(record->payload, payload, size);
	ring_writer_commit(&cq->pipe.out, record, header);
}

void
mock_command(struct mock *mock, uint8_t opcode, uint8_t flags, struct proxy_command command)
{
	struct ring_header header = {
		.qpn = mock->qp,
		.length = sizeof(command) + (flags & WEIR_WR_INLINE ? command.buffer.length : 0),
		.opcode = opcode,
		.flags = flags,
	};

	mock_record(&mock->cq, header, &command, sizeof(command));
}

void
mock_receives(struct mock_cq *cq, uint32_t qp, struct proxy_buffer buffer, uint32_t count)
{
	struct proxy_buffer buffers[PROXY_BATCH + 1];
	struct ring_header header = {qp, count * sizeof(buffer), .opcode = WEIR_OP_RECV};

	for (uint32_t i = 0; i < count; i++)
		buffers[i] = buffer;
	mock_record(cq, header, buffers, header.length);
}

uint32_t
mock_reap(struct mock_cq *cq)
{
	const struct ring_record *record = ring_reader_peek(&cq->pipe.in);
	uint32_t length;

	if (record == NULL)
		return 0;
	length = record->header.length;
	ring_reader_advance(&cq->pipe.in, length);
	ring_reader_publish(&cq->pipe.in);
	return length / sizeof(struct proxy_completion);
}
