/* SPDX-License-Identifier: BSD-3-Clause */

/* Each check that the daemon makes of a client's rings, beside a bystander. */

#include "bystander.h"
#include "mock.h"

#define SEGMENT (128 * KIB)
#define COMMAND sizeof(struct proxy_command)
#define NO_HANDLE 0x7fff7fff

/* Nothing of the offence has reached the peer by the time that it hears of the end. */
static void
expect_drop(struct mock *mock, struct end *peer, const char *offence)
{
	mock_expect_drop(mock, offence);
	mock_close(mock);
	end_expect_event(peer, WEIR_DEV_DISCONNECTED);
	peer->driver->disconnect(peer->qp);
	inbox_expect(&peer->sends, 0, WEIR_STATUS_FLUSHED);
	bystander_check_alone();
}

static struct end *
peer_with_receive(struct mock *mock)
{
	struct end *peer = mock_join(mock);

	end_recv(peer, 0, 0, MOCK_AREA);
	return peer;
}

/* Where a handle is 0, it is the mock's own. */
static const struct bad_record {
	struct ring_header header;
	struct proxy_buffer buffer;
	const char *offence;
} bad_records[] = {
#define HEADER(kind, bits, bytes)                                                                  \
	{                                                                                          \
		.opcode = WEIR_OP_##kind, .flags = (bits), .length = (bytes)                       \
	}
	{HEADER(SEND, 0, UINT32_MAX), {0}, "a record of an impossible length"},
	{HEADER(RECV_WRITE, 0, COMMAND), {0}, "an unknown command"},
	{{.qpn = NO_HANDLE, .length = COMMAND}, {0}, "a handle that it never had"},
	{HEADER(SEND, WEIR_WR_COPY, COMMAND), {0}, "a command with unknown flags"},
	{HEADER(SEND, 0, COMMAND - 1), {0}, "whose length does not fit it"},
	{HEADER(SEND, 0, COMMAND + 8), {.length = 8}, "whose length does not fit it"},
	{HEADER(SEND, WEIR_WR_INLINE, COMMAND), {0}, "whose length does not fit it"},
	{HEADER(SEND, WEIR_WR_INLINE, COMMAND + 8), {.length = 9}, "whose length does not fit it"},
	{HEADER(SEND, WEIR_WR_INLINE, 0), {.length = -(uint32_t)COMMAND}, "does not fit it"},
	{HEADER(READ, WEIR_WR_INLINE, COMMAND + 8), {.length = 8}, "whose length does not fit it"},
	{HEADER(SEND, WEIR_WR_INLINE, COMMAND + 257), {.length = 257}, "too long for its kind"},
	{HEADER(SEND, 0, COMMAND), {.length = PROXY_SEND_MAX + 1}, "too long for its kind"},
	{HEADER(WRITE, 0, COMMAND), {.length = SEGMENT + 1}, "too long for its kind"},
	{HEADER(READ, 0, COMMAND), {.length = SEGMENT + 1}, "too long for its kind"},
	{HEADER(READ, WEIR_WR_IMM, COMMAND), {.length = 8}, "a request that the device refuses"},
	{HEADER(SEND, 0, COMMAND), {NO_HANDLE, 0, 8}, "a buffer in no area"},
	{HEADER(SEND, 0, COMMAND), {0, MOCK_AREA - 7, 8}, "not within its area"},
	{HEADER(SEND, 0, COMMAND), {0, 0, MOCK_AREA + 1}, "not within its area"},
	{HEADER(READ, 0, COMMAND), {0, UINT32_MAX - 3, 8}, "not within its area"},
	{HEADER(RECV, 0, 0), {0}, "receives of an impossible length"},
	{HEADER(RECV, 0, sizeof(struct proxy_buffer) + 1), {0}, "receives of an impossible length"},
	{HEADER(RECV, 0, sizeof(struct proxy_buffer)), {NO_HANDLE, 0, 8}, "a buffer in no area"},
	{HEADER(RECV, 0, sizeof(struct proxy_buffer)), {0, MOCK_AREA, 1}, "not within its area"},
};

PROXY_TEST(bad_commands, each_field_is_checked, SETUP(""))
{
	bystander_start();
	for (size_t i = 0; i < RTE_DIM(bad_records); i++) {
		struct mock *mock = mock_open();
		struct end *peer = peer_with_receive(mock);
		struct ring_header header = bad_records[i].header;
		struct proxy_command command = {.buffer = bad_records[i].buffer};

		header.qpn = header.qpn ?: mock->qp;
		command.buffer.area = command.buffer.area ?: mock->area;
		if (header.opcode == WEIR_OP_RECV)
			mock_record(&mock->cq, header, &command.buffer, sizeof(command.buffer));
		else
			mock_record(&mock->cq, header, &command, sizeof(command));
		expect_drop(mock, peer, bad_records[i].offence);
	}
}

static void
send_from(struct mock *mock, uint32_t area)
{
	mock_command(mock, WEIR_OP_SEND, 0, (struct proxy_command){.buffer = {area, 0, 8}});
}

static void
area_of_another_qp(struct mock *mock)
{
	uint32_t qp = mock_make(mock, mock_qp_packet(mock), -1);

	send_from(mock, mock_make(mock, mock_area_packet(mock, qp), file_of_size(MOCK_AREA)));
}

static void
area_of_another_cq(struct mock *mock)
{
	CHECK_EQ(mock_create_cq(mock, &mock->other_cq), 0);
	send_from(mock, mock_make(mock, mock_area_packet(mock, mock->other_cq.handle),
				  file_of_size(MOCK_AREA)));
}

static void
area_of_another_client(struct mock *mock)
{
	struct mock *owner = mock_open();

	send_from(mock,
		  mock_make(owner, mock_area_packet(owner, owner->qp), file_of_size(MOCK_AREA)));
	WAIT((mock_read(mock), mock->hung_up));
	mock_close(owner);
}

static void
export_as_area(struct mock *mock)
{
	send_from(mock, mock_make(mock, mock_export_packet(mock, KIB), file_of_size(KIB)));
}

static void
cq_as_qp(struct mock *mock)
{
	mock->qp = mock->cq.handle;
	send_from(mock, mock->area);
}

static void
send_before_connecting(struct mock *mock)
{
	mock->qp = mock_make(mock, mock_qp_packet(mock), -1);
	send_from(mock, mock->area);
}

static void
send_in_another_ring(struct mock *mock)
{
	struct proxy_command command = {0};

	CHECK_EQ(mock_create_cq(mock, &mock->other_cq), 0);
	mock_record(&mock->other_cq, (struct ring_header){.qpn = mock->qp, .length = COMMAND},
		    &command, COMMAND);
}

static void
receive_in_another_ring(struct mock *mock)
{
	CHECK_EQ(mock_create_cq(mock, &mock->other_cq), 0);
	mock_receives(&mock->other_cq, mock->qp, (struct proxy_buffer){0}, 1);
}

static void
send_after_no_receive(struct mock *mock)
{
	mock_command(mock, WEIR_OP_SEND, 0, (struct proxy_command){.recvs = 1});
}

static void
too_long_a_batch(struct mock *mock)
{
	mock_receives(&mock->cq, mock->qp, (struct proxy_buffer){0}, PROXY_BATCH + 1);
}

static void
too_many_receives(struct mock *mock)
{
	mock_receives(&mock->cq, mock->qp, (struct proxy_buffer){0}, MOCK_RECVS + 1);
}

/* The daemon is paused so that none retires meanwhile. */
static void
window_overrun(struct mock *mock)
{
	lender_pause();
	for (int i = 0; i <= MOCK_WINDOW; i++)
		mock_command(mock, WEIR_OP_WRITE, 0, (struct proxy_command){0});
	lender_resume();
}

static void
wrong_stamp(struct mock *mock)
{
	mock->cq.pipe.out.key += 2;
	send_from(mock, mock->area);
}

static void
count_written_goes_back(struct mock *mock)
{
	__atomic_store_n(mock->cq.pipe.out.produced, 0, __ATOMIC_RELEASE);
}

/* The daemon looks at that count once it has filled the ring, here with flushed receives. */
static void
count_read_runs_ahead(struct mock *mock)
{
	struct proxy_packet packet = mock_qp_packet(mock);
	uint32_t qp;

	packet.qp.recv_depth = PROXY_RING_SIZE / sizeof(struct proxy_completion);
	qp = mock_make(mock, packet, -1);
	mock_make(mock, mock_packet(mock, PROXY_DISCONNECT, qp), -1);
	__atomic_store_n(mock->cq.pipe.in.consumed, UINT64_MAX / 2, __ATOMIC_RELEASE);
	for (uint32_t i = 0; i < packet.qp.recv_depth / PROXY_BATCH; i++)
		mock_receives(&mock->cq, qp, (struct proxy_buffer){0}, PROXY_BATCH);
}

PROXY_TEST(bad_commands, each_handle_count_and_stamp_is_checked, SETUP("idle_sleep=100us,"))
{
	static const struct {
		void (*commit)(struct mock *mock);
		const char *offence;
	} cases[] = {
		{area_of_another_qp, "a buffer in no area"},
		{area_of_another_cq, "a buffer in no area"},
		{area_of_another_client, "a buffer in no area"},
		{export_as_area, "a buffer in no area"},
		{cq_as_qp, "a handle that it never had"},
		{send_before_connecting, "a request that the device refuses"},
		{send_in_another_ring, "a send in the wrong ring"},
		{receive_in_another_ring, "a receive in the wrong ring"},
		{send_after_no_receive, "a send after receives that never came"},
		{too_long_a_batch, "receives of an impossible length"},
		{too_many_receives, "more receives than its queue holds"},
		{window_overrun, "more commands than its window"},
		{wrong_stamp, "garbage in its command ring"},
		{count_written_goes_back, "garbage in its command ring"},
		{count_read_runs_ahead, "an impossible count of completions read"},
	};

	bystander_start();
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct mock *mock = mock_open();
		struct end *peer = peer_with_receive(mock);

		cases[i].commit(mock);
		expect_drop(mock, peer, cases[i].offence);
	}
}

PROXY_TEST(bad_commands, what_is_just_within_bounds_is_served, SETUP(""))
{
	struct mock *mock = mock_open();
	struct end *peer = mock_join(mock);
	uint32_t gone = mock_make(mock, mock_qp_packet(mock), -1);

	mock_make(mock, mock_packet(mock, PROXY_DESTROY_QP, gone), -1);
	end_recv_many(peer, MOCK_WINDOW, 8);
	lender_pause();
	mock_receives(&mock->cq, gone, (struct proxy_buffer){0}, 1);
	mock_receives(&mock->cq, mock->qp, (struct proxy_buffer){mock->area, 0, MOCK_AREA},
		      MOCK_RECVS);
	for (int i = 0; i < MOCK_WINDOW; i++)
		mock_command(mock, WEIR_OP_SEND, 0,
			     (struct proxy_command){.buffer = {mock->area, MOCK_AREA - 8, 8},
						    .recvs = MOCK_RECVS});
	lender_resume();
	for (int i = 0; i < MOCK_WINDOW; i++)
		CHECK_EQ(inbox_expect(&peer->sends, i, WEIR_STATUS_OK).length, 8);
	mock_close(mock);
}
