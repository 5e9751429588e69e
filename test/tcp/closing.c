/* SPDX-License-Identifier: BSD-3-Clause */

/* The ends of connections. */

#include <signal.h>
#include <sys/socket.h>

#include "common/process.h"
#include "mock.h"

#define LENGTH 50000

/* Sends to a mock that does not read until the socket is full. Returns how many completed. */
static uint32_t
fill_socket(struct end *end)
{
	uint32_t completed = 0;

	for (;; completed++) {
		pattern_fill(end->memory, LENGTH, completed, 0);
		end_send(end, completed, 0, LENGTH);
		ends_step();
		if (inbox_count(&end->sends) == 0)
			ends_settle();
		if (inbox_count(&end->sends) == 0)
			return completed;
		inbox_expect(&end->sends, completed, WEIR_STATUS_OK);
	}
}

TCP_TEST(closing, completed_sends_and_the_goodbye_reach_a_slow_peer_that_keeps_sending)
{
	struct end *end = end_open((struct end_conf){0});
	int fd = mock_join(end);
	uint32_t completed = fill_socket(end);
	uint8_t header[HEADER_SIZE];
	struct bytes chatter = {0};
	uint32_t arrived = 0;

	end_destroy_qp(end);
	put_head(&chatter, (struct mock_frame){.type = WRITE});
	for (;; arrived++) {
		mock_say(fd, &chatter);
		mock_read(fd, header, sizeof(header));
		if (header[0] != SEND)
			break;
		mock_read(fd, end->memory, LENGTH);
		CHECK(pattern_matches(end->memory, LENGTH, arrived, 0));
	}
	CHECK_GE(arrived, completed);
	CHECK(header[0] == GOODBYE && header[2] == 0);
	mock_expect_hangup(fd);
}

TCP_TEST(closing, peer_that_never_hangs_up_holds_a_socket_only_for_close_timeout)
{
	struct end *end = end_open((struct end_conf){.options = "close_timeout=100ms"});
	unsigned int files;

	mock_join(end);
	fill_socket(end);
	files = test_process_open_files();
	end_destroy_qp(end);
	CHECK_EQ(test_process_open_files(), files);
	ENDS_WAIT(test_process_open_files() == files - 1);
}

TCP_TEST(closing, cause_is_reported_even_behind_frames_that_nobody_polls_for)
{
	const uint8_t causes[][2] = {{1, WEIR_STATUS_RNR}, {250, WEIR_STATUS_FATAL}};

	for (size_t i = 0; i < RTE_DIM(causes); i++) {
		struct end *end = end_open((struct end_conf){0});
		struct weir_dev_event event;
		struct bytes bytes = {0};
		int fd = mock_join(end);

		end_recv_many(end, 2, 100);
		put_head(&bytes, (struct mock_frame){.type = SEND, .length = 100});
		put_pattern(&bytes, 100, 1, 0);
		put_head(&bytes, (struct mock_frame){.type = GOODBYE, .cause = causes[i][0]});
		mock_say(fd, &bytes);
		mock_close(fd);
		STEP_UNTIL((void)0, end->driver->next_event(&event), PATIENCE);
		CHECK(event.type == WEIR_DEV_DISCONNECTED && event.status == causes[i][1]);
		inbox_expect(&end->recvs, 0, WEIR_STATUS_OK);
		inbox_expect(&end->recvs, 1, WEIR_STATUS_FLUSHED);
		CHECK(pattern_matches(end->memory, 100, 1, 0));
	}
}

TCP_TEST(closing, sending_to_a_peer_that_is_gone_raises_no_signal)
{
	struct end *end = end_open((struct end_conf){0});
	sighandler_t before = signal(SIGPIPE, SIG_DFL);

	mock_close(mock_join(end));
	for (uint64_t id = 0; id < END_DEPTH; id++) {
		struct weir_wc wc;

		end_send(end, id, 0, id % 2 == 0 ? 8 : KIB);
		end->sends.cq->poll(end->sends.cq, &wc, 1);
	}
	CHECK_EQ(end_expect_event(end, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_PEER_LOST);
	signal(SIGPIPE, before);
}
