/* SPDX-License-Identifier: BSD-3-Clause */

/* Frames that are malformed, or that arrive in pieces. */

#include <sys/socket.h>

#include "mock.h"

#define READS_MAX 16
#define IMMEDIATE 0x01020304

static void
expect_goodbye(int fd, enum weir_status status)
{
	const uint8_t causes[] = {[WEIR_STATUS_LENGTH] = 2,
				  [WEIR_STATUS_REMOTE_ACCESS] = 3,
				  [WEIR_STATUS_PROTOCOL] = 4};
	struct bytes goodbye = {0};

	put_head(&goodbye, (struct mock_frame){.type = GOODBYE, .cause = causes[status]});
	mock_expect(fd, &goodbye);
	mock_expect_hangup(fd);
}

/* Posts a READ into the end's memory, and takes it off the wire. */
static void
await_read(struct end *end, int fd, uint64_t id, size_t offset, uint32_t length)
{
	struct weir_sge sge = end_sge(end, offset, length);
	struct bytes request = {0};

	end_post(end, remote_wr(id, WEIR_OP_READ, &sge, end->mr, 0));
	put_head(&request, (struct mock_frame){.type = READ, .mr = end->mr, .range = length});
	mock_expect(fd, &request);
}

struct offence {
	const char *detail;
	struct mock_frame frames[2]; /* Their payloads are zeroes. */
	unsigned int times;
	bool during_read;
	enum weir_status status;
};

static void
commit(int fd, const struct offence *offence)
{
	struct bytes bytes = {0};

	for (unsigned int i = 0; i < (offence->times ?: 1); i++) {
		struct mock_frame frame = offence->frames[i > 0 && offence->frames[1].type != 0];

		put_head(&bytes, frame);
		bytes.size += frame.length <= 64 ? frame.length : 0;
	}
	mock_say(fd, &bytes);
}

static void
expect_punished(struct pair neighbours, const struct offence *offence)
{
	enum weir_status status = offence->status ?: WEIR_STATUS_PROTOCOL;
	struct end *host = neighbours.b;
	struct end *end = end_open((struct end_conf){.host = host});
	int fd = mock_join(end);
	struct weir_dev_event event;

	end_recv(end, 1, 0, 32);
	if (offence->during_read)
		await_read(end, fd, 2, 0, 32);
	commit(fd, offence);
	event = end_expect_event(end, WEIR_DEV_DISCONNECTED);
	CHECK_MENTIONS(event.detail, offence->detail);
	CHECK_EQ(event.status, status);
	inbox_expect(&host->recvs, 1, WEIR_STATUS_FLUSHED);
	if (offence->during_read)
		inbox_expect(&host->sends, 2, WEIR_STATUS_FLUSHED);
	expect_goodbye(fd, status);

	end_recv(host, 3, 0, 8);
	end_send(neighbours.a, 4, 0, 8);
	inbox_expect(&host->recvs, 3, WEIR_STATUS_OK);
	CHECK(pattern_matches(host->memory + 32, KIB, 5, 0));
}

TCP_TEST(frames, each_malformed_frame_fails_its_qp_alone)
{
	struct pair neighbours = pair_open((struct end_conf){0});
	const struct weir_mr *mr = neighbours.b->mr;
	const struct offence offences[] = {
		{"unknown type", .frames = {{.type = 5}}},
		{"unknown type", .frames = {{.type = 127}}},
		{"over 64 KiB", .frames = {{.type = SEND, .length = FRAME_MAX + 1}}},
		{"over 64 KiB", .frames = {{.type = 200, .length = UINT32_MAX}}},
		{"not fit its range",
		 .frames = {{.type = WRITE, .length = 64, .mr = mr, .range = 32}}},
		{"not fit its range",
		 .frames = {{.type = WRITE, .length = 8, .mr = mr, .range = 32}}},
		{"not fit its range",
		 .frames = {{.type = WRITE, .flags = MORE, .length = 32, .mr = mr, .range = 32}}},
		{"not fit its range", .frames = {{.type = WRITE, .length = 64}}},
		{"not fit its range",
		 .frames = {{.type = WRITE, .flags = MORE, .length = 30, .mr = mr, .range = 32},
			    {.type = WRITE, .length = 8, .mr = mr, .range = 8}},
		 .times = 2},
		{"middle of another",
		 .frames = {{.type = SEND, .flags = MORE, .length = 8},
			    {.type = WRITE, .length = 8, .mr = mr, .range = 16}},
		 .times = 2},
		{"READ with data", .frames = {{.type = READ, .length = 8, .mr = mr, .range = 8}}},
		{"READ with data", .frames = {{.type = READ, .flags = MORE, .mr = mr, .range = 8}}},
		{"too many READs", .frames = {{.type = READ, .mr = mr, .range = 8}},
		 .times = READS_MAX + 1},
		{"to no READ", .frames = {{.type = RESPONSE, .length = 8}}},
		{"not fit its READ", .frames = {{.type = RESPONSE, .length = 33}},
		 .during_read = true},
		{"not fit its READ", .frames = {{.type = RESPONSE, .length = 31}},
		 .during_read = true},
		{"not fit its READ", .frames = {{.type = RESPONSE, .flags = MORE, .length = 20}},
		 .times = 2, .during_read = true},
		{"", .frames = {{.type = SEND, .flags = MORE, .length = 20}}, .times = 2,
		 .status = WEIR_STATUS_LENGTH},
		{"", .frames = {{.type = WRITE, .length = 8, .range = 8}},
		 .status = WEIR_STATUS_REMOTE_ACCESS},
		{"", .frames = {{.type = READ, .mr = mr, .range = MIB + 1}},
		 .status = WEIR_STATUS_REMOTE_ACCESS},
	};

	pattern_fill(neighbours.b->memory + 32, KIB, 5, 0);
	for (size_t i = 0; i < RTE_DIM(offences); i++)
		expect_punished(neighbours, &offences[i]);
	CHECK_EQ(end_event_count(neighbours.a) + end_event_count(neighbours.b), 0);
}

/* Every kind of frame, with a response and a skippable frame in the middle of a SEND. */
static struct bytes
medley(const struct weir_mr *mr)
{
	struct bytes bytes = {0};

	put_head(&bytes, (struct mock_frame){
				 .type = SEND, .flags = IMM | MORE, .length = 9, .imm = IMMEDIATE});
	put_pattern(&bytes, 9, 1, 0);
	put_head(&bytes, (struct mock_frame){.type = RESPONSE, .flags = MORE, .length = 5});
	put_pattern(&bytes, 5, 2, 0);
	put_head(&bytes, (struct mock_frame){.type = 128, .length = 7});
	put_pattern(&bytes, 7, 9, 0);
	put_head(&bytes,
		 (struct mock_frame){
			 .type = SEND, .flags = IMM | 0x80, .length = 11, .imm = IMMEDIATE});
	put_pattern(&bytes, 11, 1, 9);
	put_head(&bytes, (struct mock_frame){
				 .type = WRITE, .flags = MORE, .length = 3, .mr = mr, .range = 10});
	put_pattern(&bytes, 3, 3, 0);
	put_head(&bytes, (struct mock_frame){
				 .type = WRITE, .flags = IMM, .length = 7, .mr = mr, .range = 10});
	put_pattern(&bytes, 7, 3, 3);
	put_head(&bytes, (struct mock_frame){.type = RESPONSE, .length = 10});
	put_pattern(&bytes, 10, 2, 5);
	put_head(&bytes, (struct mock_frame){.type = READ, .mr = mr, .range = 10});
	put_head(&bytes, (struct mock_frame){.type = SEND});
	return bytes;
}

static void
expect_medley(struct end *end, int fd)
{
	struct weir_wc wc = inbox_expect(&end->recvs, 1, WEIR_STATUS_OK);
	struct bytes response = {0};

	CHECK(wc.length == 20 && wc.flags == WEIR_WR_IMM && wc.imm == RTE_BE32(IMMEDIATE));
	CHECK(pattern_matches(end->memory + 100, 20, 1, 0));
	wc = inbox_expect(&end->recvs, 2, WEIR_STATUS_OK);
	CHECK(wc.opcode == WEIR_OP_RECV_WRITE && wc.length == 10);
	CHECK_EQ(inbox_expect(&end->recvs, 3, WEIR_STATUS_OK).length, 0);
	inbox_expect(&end->sends, 4, WEIR_STATUS_OK);
	CHECK(pattern_matches(end->memory + 400, 15, 2, 0));
	put_head(&response, (struct mock_frame){.type = RESPONSE, .length = 10});
	put_pattern(&response, 10, 3, 0);
	mock_expect(fd, &response);
}

static void
prepare_for_medley(struct end *end, int fd)
{
	memset(end->memory, 0, KIB);
	for (uint64_t id = 1; id <= 3; id++)
		end_recv(end, id, id * 100, 100);
	await_read(end, fd, 4, 400, 15);
}

TCP_TEST(frames, stream_may_be_split_at_any_byte_or_at_all_of_them)
{
	struct end *end = end_open((struct end_conf){0});
	const struct bytes bytes = medley(end->mr);
	int fd = mock_join(end);

	for (size_t split = 0; split < bytes.size; split++) {
		prepare_for_medley(end, fd);
		mock_write(fd, bytes.data, split);
		ends_step();
		mock_write(fd, bytes.data + split, bytes.size - split);
		expect_medley(end, fd);
	}
	prepare_for_medley(end, fd);
	for (size_t at = 0; at < bytes.size; at++, ends_step())
		mock_write(fd, bytes.data + at, 1);
	expect_medley(end, fd);
}

TCP_TEST(frames, long_skippable_frame_is_skipped)
{
	struct end *end = end_open((struct end_conf){0});
	struct bytes skipped = {0};
	struct bytes send = {0};
	int fd = mock_join(end);

	put_head(&skipped, (struct mock_frame){.type = 255, .length = FRAME_MAX});
	put_head(&send, (struct mock_frame){.type = SEND});
	end_recv(end, 1, 0, 8);
	mock_say(fd, &skipped);
	ends_step();
	mock_write(fd, end->memory, FRAME_MAX);
	mock_say(fd, &send);
	inbox_expect(&end->recvs, 1, WEIR_STATUS_OK);
}

TCP_TEST(frames, region_deregistered_in_the_middle_of_a_frame_is_left_alone)
{
	struct end *end = end_open((struct end_conf){0});
	struct weir_mr *mr = end->driver->reg_mr(end->dev, end->memory, FRAME_MAX, ACCESS_ALL);
	struct bytes bytes = {0};
	int fd = mock_join(end);

	put_head(&bytes, (struct mock_frame){
				 .type = WRITE, .length = FRAME_MAX, .mr = mr, .range = FRAME_MAX});
	put_pattern(&bytes, 100, 1, 0);
	mock_say(fd, &bytes);
	ENDS_WAIT(pattern_matches(end->memory, 100, 1, 0));
	end->driver->dereg_mr(mr);
	mock_say(fd, &bytes);
	CHECK_EQ(end_expect_event(end, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_REMOTE_ACCESS);
	CHECK(is_all_zero(end->memory + 100, FRAME_MAX));
}

TCP_TEST(frames, stream_cut_at_any_byte_is_a_lost_peer_and_completes_nothing)
{
	struct end *host = end_open((struct end_conf){0});
	struct bytes bytes = {0};

	put_head(&bytes, (struct mock_frame){.type = SEND, .length = HEADER_SIZE + 1});
	put_head(&bytes, (struct mock_frame){.type = GOODBYE}); /* As payload. */
	for (size_t cut = 0; cut <= bytes.size; cut++) {
		struct end *end = end_open((struct end_conf){.host = host});
		int fd = mock_join(end);

		end_recv(end, 1, 0, 100);
		mock_write(fd, bytes.data, cut);
		if (cut % 2 == 0)
			ends_step();
		mock_close(fd);
		CHECK_EQ(end_expect_event(end, WEIR_DEV_DISCONNECTED).status,
			 WEIR_STATUS_PEER_LOST);
		inbox_expect(&host->recvs, 1, WEIR_STATUS_FLUSHED);
	}
}

TCP_TEST(frames, reads_past_the_limit_wait_for_answers)
{
	struct end *end = end_open((struct end_conf){.depth = READS_MAX + 1});
	struct bytes response = {0};
	struct bytes request = {0};
	int fd = mock_join(end);
	uint8_t byte;

	for (uint64_t id = 0; id < READS_MAX; id++)
		await_read(end, fd, id, 0, 0);
	end_post(end, send_wr(READS_MAX, WEIR_OP_READ, NULL));
	ends_settle();
	CHECK_EQ(recv(fd, &byte, 1, MSG_DONTWAIT), -1);
	put_head(&response, (struct mock_frame){.type = RESPONSE});
	mock_say(fd, &response);
	inbox_expect(&end->sends, 0, WEIR_STATUS_OK);
	put_head(&request, (struct mock_frame){.type = READ});
	mock_expect(fd, &request);
}
