/* SPDX-License-Identifier: BSD-3-Clause */

/* Each check that the daemon makes of a packet, beside a bystander. */

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bystander.h"
#include "mock.h"

#define RING_FILE_SIZE (256 * KIB) /* More than enough. */
#define NO_HANDLE 0x7fff7fff

/* A sound call of a type, which a case then spoils. */
struct attempt {
	struct proxy_packet packet;
	int fd;
};

static struct attempt
attempt_of(const struct mock *mock, uint8_t type)
{
	struct uri uri = target_fresh_uri();

	switch (type) {
	case PROXY_CREATE_CQ:
		return (struct attempt){mock_packet(mock, type, 0),
					file_with_seals(RING_FILE_SIZE, WEIR_FILE_SEALS)};
	case PROXY_CREATE_QP:
		return (struct attempt){mock_qp_packet(mock), -1};
	case PROXY_ADD_AREA:
		return (struct attempt){mock_area_packet(mock, mock->qp), file_of_size(MOCK_AREA)};
	case PROXY_REGISTER:
		return (struct attempt){mock_export_packet(mock, MOCK_AREA),
					file_of_size(MOCK_AREA)};
	case PROXY_LISTEN:
	case PROXY_CONNECT:
		return (struct attempt){mock_address_packet(mock, type, uri_address(&uri)), -1};
	default:
		return (struct attempt){mock_packet(mock, type, mock->qp), -1};
	}
}

/* With EPROTO it must be dropped. Any other error is a refusal, after which it is served. */
static void
attempt_expect(struct mock *mock, struct attempt attempt, int error, const char *cause)
{
	uint64_t held = lender_info("memory_bytes");

	if (error == EPROTO) {
		mock_send(mock, attempt.packet, attempt.fd);
		mock_expect_drop(mock, cause);
	} else {
		mock_expect_refusal(mock, attempt.packet, attempt.fd, error, cause);
		CHECK_EQ(lender_info("memory_bytes"), held);
		mock_make(mock, mock_qp_packet(mock), -1);
	}
	mock_close(mock);
	bystander_check_alone();
}

/* Fields */

#define SET(field, to)                                                                             \
	offsetof(struct proxy_packet, field), RTE_SIZEOF_FIELD(struct proxy_packet, field), to

static const struct bad_field {
	uint8_t type;
	size_t offset;
	size_t size; /* Past 8 bytes, each is set to the value. */
	uint64_t value;
	int error;
	const char *cause;
} bad_fields[] = {
	{PROXY_OPEN, SET(magic, 0), EPROTO, "a malformed packet"},
	{PROXY_OPEN, SET(text, 'x'), EPROTO, "a malformed packet"},
	{PROXY_OPEN, SET(version_min, PROXY_VERSION + 1), EPROTONOSUPPORT, "speaks version 1"},
	{PROXY_OPEN, SET(version_max, PROXY_VERSION - 1), EPROTONOSUPPORT, "speaks version 1"},
	{PROXY_OPEN, SET(type, 0), ENOTSUP, "knows no call 0"},
	{PROXY_OPEN, SET(type, PROXY_DISCONNECT + 1), ENOTSUP, "knows no call"},
	{PROXY_OPEN, SET(type, PROXY_REPLY), ENOTSUP, "knows no call"},
	{PROXY_CLOSE, SET(device, 0), EPROTO, "no device of its own"},
	{PROXY_CREATE_QP, SET(device, NO_HANDLE), EPROTO, "no device of its own"},
	{PROXY_DESTROY_QP, SET(object, 0), EPROTO, "no object of its own"},
	{PROXY_DISCONNECT, SET(object, NO_HANDLE), EPROTO, "no object of its own"},
	{PROXY_CREATE_QP, SET(qp.send_cq, NO_HANDLE), EPROTO, "on no CQ of its own"},
	{PROXY_CREATE_QP, SET(qp.recv_cq, 0), EPROTO, "on no CQ of its own"},
	{PROXY_CREATE_QP, SET(qp.window, 0), EPROTO, "an empty queue"},
	{PROXY_CREATE_QP, SET(qp.recv_depth, 0), EPROTO, "an empty queue"},
	{PROXY_ADD_AREA, SET(object, NO_HANDLE), EPROTO, "staging for no CQ or queue pair"},
	{PROXY_ADD_AREA, SET(memory.offset, 4096), EPROTO, "staging of an impossible"},
	{PROXY_ADD_AREA, SET(memory.length, 4096), EPROTO, "staging of an impossible"},
	{PROXY_ADD_AREA, SET(memory.length, PROXY_AREA_MAX + 1), EPROTO,
	 "staging of an impossible"},
	{PROXY_ADD_AREA, SET(memory.access, WEIR_ACCESS_REMOTE_READ), EPROTO,
	 "staging of an impossible"},
	{PROXY_ADD_AREA, SET(memory.length, MOCK_AREA + 1), EPROTO, "not within its file"},
	{PROXY_REGISTER, SET(memory.access, 0), EPROTO, "an export with no right"},
	{PROXY_REGISTER, SET(memory.access, WEIR_ACCESS_REMOTE_READ | WEIR_ACCESS_ON_DEMAND),
	 EPROTO, "an export with no right"},
	{PROXY_REGISTER, SET(memory.length, 0), EPROTO, "a range that is empty"},
	{PROXY_REGISTER, SET(memory.length, UINT64_MAX), EPROTO, "not within its file"},
	{PROXY_REGISTER, SET(memory.offset, 1), EPROTO, "not within its file"},
	{PROXY_REGISTER, SET(memory.offset, -(uint64_t)MOCK_AREA), EPROTO, "not within its file"},
	{PROXY_LISTEN, SET(listen.group, 'x'), EPROTO, "a group's name that does not end"},
	{PROXY_LISTEN, offsetof(struct proxy_packet, text), WEIR_ADDRESS_MAX, 'x', EPROTO,
	 "an address that is too long"},
	{PROXY_CONNECT, offsetof(struct proxy_packet, text), WEIR_ADDRESS_MAX, 'x', EPROTO,
	 "an address that is too long"},
	{PROXY_LISTEN, SET(text[4], '/'), EINVAL, "name"},
	{PROXY_CONNECT, SET(text[4], '/'), EINVAL, "name"},
	{PROXY_CONNECT, SET(conn.private.length, WEIR_PRIVATE_MAX + 1), EPROTO,
	 "impossible parameters"},
	{PROXY_CONNECT, SET(conn.rnr_retry, WEIR_RNR_RETRY_FOREVER + 1), EPROTO,
	 "impossible parameters"},
	{PROXY_ACCEPT, SET(conn.request, NO_HANDLE), EPROTO, "an answer to no request"},
	{PROXY_REJECT, SET(conn.request, 0), EPROTO, "an answer to no request"},
};

static void
field_spoil(struct proxy_packet *packet, const struct bad_field *bad)
{
	uint8_t *field = (uint8_t *)packet + bad->offset;
	uint32_t half = bad->value;

	if (bad->size == sizeof(bad->value))
		memcpy(field, &bad->value, bad->size);
	else if (bad->size == sizeof(half))
		memcpy(field, &half, bad->size);
	else
		memset(field, (int)bad->value, bad->size);
}

PROXY_TEST(bad_calls, each_field_is_checked, SETUP(""))
{
	bystander_start();
	for (const struct bad_field *bad = bad_fields; bad < bad_fields + RTE_DIM(bad_fields);
	     bad++) {
		struct mock *mock = mock_open();
		struct attempt attempt = attempt_of(mock, bad->type);

		field_spoil(&attempt.packet, bad);
		attempt_expect(mock, attempt, bad->error, bad->cause);
	}
}

/* Files */

enum { NO_FILE = -1, A_PIPE = -2 };

static const struct bad_file {
	uint8_t type;
	int seals; /* Or one of those. */
	size_t size;
	int error;
	const char *cause;
} bad_files[] = {
	{PROXY_CREATE_CQ, NO_FILE, 0, EMFILE, "no file came"},
	{PROXY_CREATE_CQ, A_PIPE, 0, EPROTO, "a ring that is not a sealed file"},
	{PROXY_CREATE_CQ, WEIR_FILE_SIZE_SEALS, RING_FILE_SIZE, EPROTO, "a ring that is not"},
	{PROXY_CREATE_CQ, WEIR_FILE_SEALS & ~F_SEAL_SHRINK, RING_FILE_SIZE, EPROTO,
	 "a ring that is not"},
	{PROXY_CREATE_CQ, WEIR_FILE_SEALS, PROXY_RING_SIZE, EPROTO, "a ring that is not"},
	{PROXY_ADD_AREA, NO_FILE, 0, EMFILE, "no file came"},
	{PROXY_ADD_AREA, A_PIPE, 0, EPROTO, "not a file of a sealed size"},
	{PROXY_ADD_AREA, F_SEAL_GROW, MOCK_AREA, EPROTO, "not a file of a sealed size"},
	{PROXY_ADD_AREA, WEIR_FILE_SIZE_SEALS, MOCK_AREA - 1, EPROTO, "not within its file"},
	{PROXY_ADD_AREA, WEIR_FILE_SIZE_SEALS | F_SEAL_SEAL, MOCK_AREA, EPROTO, "cannot be sealed"},
	{PROXY_ADD_AREA, WEIR_FILE_SEALS, MOCK_AREA, EPERM, "sealed against writing"},
	{PROXY_REGISTER, NO_FILE, 0, EMFILE, "no file came"},
	{PROXY_REGISTER, 0, MOCK_AREA, EPROTO, "not a file of a sealed size"},
	{PROXY_REGISTER, WEIR_FILE_SIZE_SEALS, 0, EPROTO, "not within its file"},
	{PROXY_REGISTER, WEIR_FILE_SEALS, MOCK_AREA, EPERM, "sealed against writing"},
};

static int
bad_file_open(const struct bad_file *bad)
{
	int ends[2];

	if (bad->seals == NO_FILE)
		return -1;
	if (bad->seals != A_PIPE)
		return file_with_seals(bad->size, bad->seals);
	CHECK(pipe(ends) == 0 && close(ends[1]) == 0);
	return ends[0];
}

PROXY_TEST(bad_calls, each_file_is_checked, SETUP(""))
{
	bystander_start();
	for (const struct bad_file *bad = bad_files; bad < bad_files + RTE_DIM(bad_files); bad++) {
		struct mock *mock = mock_open();
		struct attempt attempt = attempt_of(mock, bad->type);

		close(attempt.fd);
		attempt.fd = bad_file_open(bad);
		attempt_expect(mock, attempt, bad->error, bad->cause);
	}
}

PROXY_TEST(bad_calls, staging_is_sealed_against_holes, SETUP(""))
{
	struct mock *mock = mock_open();
	int fd = file_of_size(MOCK_AREA);

	mock_make(mock, mock_area_packet(mock, mock->qp), dup(fd));
	CHECK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, MOCK_AREA) < 0);
	CHECK_EQ(errno, EPERM);
	close(fd);
	mock_close(mock);
}

/* Handles, and the state of their objects */

static struct attempt
cq_in_use(struct mock *mock)
{
	return (struct attempt){mock_packet(mock, PROXY_DESTROY_CQ, mock->cq.handle), -1};
}

static struct attempt
cq_as_qp(struct mock *mock)
{
	return (struct attempt){mock_packet(mock, PROXY_DESTROY_QP, mock->cq.handle), -1};
}

static struct attempt
qp_as_listener(struct mock *mock)
{
	return attempt_of(mock, PROXY_UNLISTEN);
}

static struct attempt
area_as_export(struct mock *mock)
{
	return (struct attempt){mock_packet(mock, PROXY_DEREGISTER, mock->area), -1};
}

static struct attempt
device_as_request(struct mock *mock)
{
	struct attempt attempt = attempt_of(mock, PROXY_REJECT);

	attempt.packet.conn.request = mock->device;
	return attempt;
}

/* Its successor has the same place in the table. */
static struct attempt
destroyed_qp(struct mock *mock)
{
	struct attempt attempt = attempt_of(mock, PROXY_DESTROY_QP);

	mock_make(mock, attempt.packet, -1);
	CHECK_EQ(PROXY_HANDLE_INDEX(mock_make(mock, mock_qp_packet(mock), -1)),
		 PROXY_HANDLE_INDEX(mock->qp));
	return attempt;
}

static struct attempt
qp_of_its_other_device(struct mock *mock)
{
	mock_open_device(mock);
	return attempt_of(mock, PROXY_DISCONNECT);
}

static struct attempt
second_connection(struct mock *mock)
{
	mock_join(mock);
	return attempt_of(mock, PROXY_CONNECT);
}

/* It connects to its own listener. */
static struct attempt
answer_to_request(struct mock *mock, uint8_t type)
{
	struct attempt attempt = attempt_of(mock, PROXY_LISTEN);

	mock_make(mock, attempt.packet, -1);
	mock_make(mock, mock_address_packet(mock, PROXY_CONNECT, attempt.packet.text), -1);
	WAIT((mock_read(mock), mock->request != 0));
	attempt = attempt_of(mock, type);
	attempt.packet.conn.request = mock->request;
	return attempt;
}

static struct attempt
accept_onto_connector(struct mock *mock)
{
	return answer_to_request(mock, PROXY_ACCEPT);
}

static struct attempt
long_rejection(struct mock *mock)
{
	struct attempt attempt = answer_to_request(mock, PROXY_REJECT);

	attempt.packet.conn.private.length = UINT8_MAX;
	return attempt;
}

static struct attempt
second_answer(struct mock *mock)
{
	struct attempt attempt = answer_to_request(mock, PROXY_REJECT);

	mock_make(mock, attempt.packet, -1);
	return attempt;
}

PROXY_TEST(bad_calls, each_handle_is_checked_for_kind_age_and_state, SETUP(""))
{
	static const struct {
		struct attempt (*prepare)(struct mock *mock);
		const char *offence;
	} cases[] = {
		{cq_in_use, "a CQ that is in use"},
		{cq_as_qp, "no object of its own"},
		{qp_as_listener, "no object of its own"},
		{area_as_export, "no object of its own"},
		{device_as_request, "an answer to no request"},
		{destroyed_qp, "no object of its own"},
		{qp_of_its_other_device, "no object of its own"},
		{second_connection, "a queue pair that has had one"},
		{accept_onto_connector, "a queue pair that has had one"},
		{long_rejection, "impossible parameters"},
		{second_answer, "an answer to no request"},
	};

	bystander_start();
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct mock *mock = mock_open();

		attempt_expect(mock, cases[i].prepare(mock), EPROTO, cases[i].offence);
	}
}

PROXY_TEST(bad_calls, handles_reach_nothing_of_another_client, SETUP(""))
{
	struct mock *owner = mock_open();
	struct mock *other = mock_open();
	struct end *peer = mock_join(owner);
	uint32_t second_qp = mock_make(owner, mock_qp_packet(owner), -1);

	CHECK(other->device == owner->device && other->qp == owner->qp);
	mock_make(other, mock_packet(other, PROXY_DISCONNECT, owner->qp), -1);
	mock_send(other, mock_packet(other, PROXY_DESTROY_QP, second_qp), -1);
	mock_expect_drop(other, "no object of its own");
	mock_close(other);

	other = mock_dial();
	mock_send(other, mock_packet(owner, PROXY_CLOSE, 0), -1);
	mock_expect_drop(other, "no device of its own");
	mock_close(other);

	end_recv(peer, 0, 0, 0);
	mock_command(owner, WEIR_OP_SEND, 0, (struct proxy_command){0});
	inbox_expect(&peer->sends, 0, WEIR_STATUS_OK);
	CHECK_EQ(lender_info("qps"), 2);
	mock_close(owner);
}

/* The socket */

static void
send_with_two_files(const struct mock *mock, struct proxy_packet packet)
{
	int fds[2] = {file_of_size(MOCK_AREA), file_of_size(MOCK_AREA)};
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(fds))];
	} passed = {.header = {CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS}};
	struct msghdr message = {.msg_iov = &(struct iovec){&packet, sizeof(packet)},
				 .msg_iovlen = 1,
				 .msg_control = &passed,
				 .msg_controllen = sizeof(passed)};

	memcpy(passed.space + CMSG_LEN(0), fds, sizeof(fds));
	CHECK_EQ(sendmsg(mock->socket, &message, 0), sizeof(packet));
	close(fds[0]);
	close(fds[1]);
}

PROXY_TEST(bad_calls, a_packet_may_be_longer_but_not_shorter_and_has_one_file, SETUP(""))
{
	struct mock *mock = mock_dial();
	struct proxy_packet packets[2] = {mock_packet(mock, PROXY_OPEN, 0)};

	bystander_start();
	packets[0].version_max++;
	CHECK_EQ(send(mock->socket, packets, sizeof(packets), 0), sizeof(packets));
	WAIT(mock_read(mock));
	CHECK_EQ(mock->reply.error, 0);
	CHECK_EQ(send(mock->socket, packets, sizeof(*packets) - 1, 0), sizeof(*packets) - 1);
	mock_expect_drop(mock, "a malformed packet");
	mock_close(mock);

	mock = mock_open();
	send_with_two_files(mock, mock_area_packet(mock, mock->qp));
	mock_expect_drop(mock, "a malformed packet");
	mock_close(mock);
	bystander_check_alone();
}

/* The peer is stopped, so the reply waits for a drain. */
PROXY_TEST(bad_calls, a_call_waits_for_the_last_reply, SETUP(EAGER))
{
	struct mock *mock = mock_open();
	struct end *peer = mock_join(mock);
	struct proxy_command write = {peer->mr->remote_addr, peer->mr->rkey,
				      .buffer = {mock->area, 0, LINK_RING}};

	bystander_start();
	end_stop(peer);
	lender_pause();
	mock_command(mock, WEIR_OP_WRITE, 0, write);
	mock_command(mock, WEIR_OP_WRITE, 0, write);
	mock_send(mock, mock_packet(mock, PROXY_DESTROY_QP, mock->qp), -1);
	mock_send(mock, mock_qp_packet(mock), -1);
	lender_resume();
	mock_expect_drop(mock, "a call before the reply to its last");
	mock_close(mock);
	bystander_check_alone();
}

PROXY_TEST(bad_calls, the_daemon_looks_up_no_host_name, SETUP("", .dev = "tcp"))
{
	struct mock *mock = mock_open();

	mock_send(mock, mock_address_packet(mock, PROXY_LISTEN, "localhost:20000"), -1);
	mock_expect_drop(mock, "a host name in place of an address");
	mock_close(mock);
}

/* Its last close waits for a minute, or until "listener" is closed. */
static int
lingering_socket(int *listener)
{
	static const char bytes[64 * KIB];
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct linger linger = {.l_onoff = 1, .l_linger = 60};
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	*listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CHECK(bind(*listener, (struct sockaddr *)&address, size) == 0 && listen(*listener, 1) == 0);
	CHECK_EQ(getsockname(*listener, (struct sockaddr *)&address, &size), 0);
	CHECK_EQ(connect(fd, (struct sockaddr *)&address, size), 0);
	CHECK_EQ(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), 0);
	while (send(fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		;
	return fd;
}

/* The daemon is paused so that the last close is its own. */
PROXY_TEST(bad_calls, a_descriptor_that_is_slow_to_close_holds_up_nobody, SETUP(""))
{
	for (int unread = 0; unread < 2; unread++) {
		struct mock *mock = mock_open();
		int listener;

		lender_pause();
		if (unread)
			mock_send(mock, (struct proxy_packet){0}, -1);
		mock_send(mock, mock_export_packet(mock, 1), lingering_socket(&listener));
		lender_resume();
		mock_expect_drop(mock, unread ? "a malformed packet" : "not a file");
		mock_close(mock);
		mock_close(mock_open());
		close(listener);
	}
}
