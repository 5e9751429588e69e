/* SPDX-License-Identifier: BSD-3-Clause */

/* Each limit refuses with the name of its option, and takes nothing that a client had. */

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chan/traffic.h"
#include "mock.h"
#include "proxy/proxy.h"

/* An export takes all that the mock has left. */
static uint32_t
fill_memory(struct mock *mock)
{
	uint64_t room = lender_info("client_memory") - lender_info("memory_bytes");

	room = RTE_ALIGN_FLOOR(room, getpagesize());
	return mock_make(mock, mock_export_packet(mock, room), file_of_size(room));
}

static void
expect_over_memory(struct mock *mock, struct proxy_packet packet, int fd, const char *what)
{
	uint64_t held = lender_info("memory_bytes");

	mock_expect_refusal(mock, packet, fd, EDQUOT, "client_memory has no room");
	CHECK_MENTIONS(mock->reply.text, what);
	CHECK_EQ(lender_info("memory_bytes"), held);
}

PROXY_TEST(quotas, client_memory_covers_each_kind_of_object, SETUP("client_memory=2M,"))
{
	struct mock *mock = mock_open();
	uint32_t filler = fill_memory(mock);
	struct proxy_packet deep_qp = mock_qp_packet(mock);

	deep_qp.qp.recv_depth = 1024;
	expect_over_memory(mock, mock_packet(mock, PROXY_OPEN, 0), -1, "a device");
	expect_over_memory(mock, mock_packet(mock, PROXY_CREATE_CQ, 0),
			   file_with_seals(MOCK_AREA, WEIR_FILE_SEALS), "a completion queue");
	expect_over_memory(mock, deep_qp, -1, "a queue pair");
	expect_over_memory(mock, mock_area_packet(mock, mock->qp), file_of_size(MOCK_AREA),
			   "staging");
	expect_over_memory(mock, mock_export_packet(mock, 1), file_of_size(1), "exported memory");
	mock_close(mock_open());

	mock_make(mock, mock_packet(mock, PROXY_DEREGISTER, filler), -1);
	mock_make(mock, deep_qp, -1);
	mock_make(mock, mock_packet(mock, PROXY_CLOSE, 0), -1);
	WAIT(lender_info("clients") == 1);
	CHECK_EQ(lender_info("memory_bytes"), 0);
	mock_close(mock);
}

/* Holes are filled at the daemon's cost, and a worker waits while a client punches one. */
PROXY_TEST(quotas, a_file_has_no_holes_and_is_within_client_memory, SETUP("client_memory=2M,"))
{
	struct mock *mock = mock_open();
	int holed = file_of_size(MOCK_AREA);

	CHECK_EQ(fallocate(holed, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, MOCK_AREA), 0);
	mock_expect_refusal(mock, mock_export_packet(mock, 1), dup(holed), EINVAL, "holes");
	mock_expect_refusal(mock, mock_area_packet(mock, mock->qp), holed, EINVAL, "holes");
	mock_expect_refusal(mock, mock_export_packet(mock, 1), file_of_size(2 * MIB + 1), EDQUOT,
			    "client_memory");
	mock_make(mock, mock_export_packet(mock, 1), file_of_size(2 * MIB));
	mock_close(mock);
}

PROXY_TEST(quotas, a_file_counts_with_the_pages_past_its_end, SETUP("client_memory=2M,"))
{
	struct mock *mock = mock_open();
	int fd = file_with_seals(KIB, 0);

	CHECK_EQ(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 4 * MIB), 0);
	CHECK_EQ(fcntl(fd, F_ADD_SEALS, WEIR_FILE_SIZE_SEALS), 0);
	mock_expect_refusal(mock, mock_export_packet(mock, 1), fd, EDQUOT, "client_memory");
	mock_close(mock);
}

/* The file has no pages, so it gets as far as the check for holes. */
PROXY_TEST(quotas, a_file_may_be_rounded_up_to_a_hugepage, SETUP("client_memory=3M,"))
{
	struct mock *mock = mock_open();
	int fd = memfd_create("mock", MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_HUGETLB);
	struct stat status;

	CHECK(fd >= 0 && fstat(fd, &status) == 0);
	CHECK_EQ(ftruncate(fd, RTE_ALIGN_CEIL((off_t)(3 * MIB), status.st_blksize)), 0);
	CHECK_EQ(fcntl(fd, F_ADD_SEALS, WEIR_FILE_SIZE_SEALS), 0);
	mock_expect_refusal(mock, mock_export_packet(mock, 1), fd, EINVAL, "holes");
	mock_close(mock);
}

PROXY_TEST(quotas, all_the_clients_of_a_user_have_half_of_max_mappings, SETUP("max_mappings=400,"))
{
	struct mock *mocks[2] = {mock_open(), mock_open()};
	uint32_t export = 0;

	for (uint64_t held = lender_info("mappings"); held < 200; held++)
		export = mock_make(mocks[0], mock_export_packet(mocks[0], 1), file_of_size(1));
	mock_expect_refusal(mocks[1], mock_export_packet(mocks[1], 1), file_of_size(1), EDQUOT,
			    "max_mappings");
	mock_expect_refusal(mocks[1], mock_qp_packet(mocks[1]), -1, EDQUOT, "max_mappings");
	mock_expect_refusal(mocks[1], mock_packet(mocks[1], PROXY_OPEN, 0), -1, EDQUOT,
			    "max_mappings");
	mock_make(mocks[0], mock_packet(mocks[0], PROXY_DEREGISTER, export), -1);
	mock_make(mocks[1], mock_export_packet(mocks[1], 1), file_of_size(1));
	mock_close(mocks[0]);
	mock_close(mocks[1]);
}

/* The caller deregisters it. */
static struct weir_mr *
use_up_memory(const struct end *end)
{
	uint64_t room = lender_info("client_memory") - lender_info("memory_bytes");
	struct weir_mr *mr = end->driver->reg_mr(end->dev, NULL,
						 RTE_ALIGN_FLOOR(room, getpagesize()), ACCESS_ALL);

	CHECK(mr != NULL);
	return mr;
}

static void
expect_starved(struct end *end)
{
	struct weir_dev_event event = end_expect_event(end, WEIR_DEV_DISCONNECTED);

	CHECK_EQ(event.status, WEIR_STATUS_FATAL);
	CHECK_MENTIONS(event.detail, "client_memory");
}

static void
expect_writes_to_pass(struct pair pair, struct wc_inbox *inbox)
{
	pair_write(pair, 100, 0, MIB, WEIR_WR_SIGNAL);
	inbox_expect(inbox, 100, WEIR_STATUS_OK);
	WAIT(pair_has_written(pair, 100, 0, MIB));
}

PROXY_TEST(quotas, writes_make_do_with_the_staging_that_they_have, SETUP("client_memory=8M,"),
	   SETUP(EAGER "client_memory=8M,staging_scope=private,"))
{
	struct pair pair = pair_open_across((struct end_conf){0});
	struct weir_mr *filler = use_up_memory(pair.a);

	end_stop(pair.b);
	pair_write(pair, 1, 0, MIB, WEIR_WR_SIGNAL);
	WAIT(proxy_qp_of(pair.a->qp)->tx.stage->blocks_left == 0);
	end_resume(pair.b);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	WAIT(pair_has_written(pair, 1, 0, MIB));
	expect_writes_to_pass(pair, &pair.a->sends);
	CHECK_EQ(lender_count("staging_bytes"), 2 * FIRST_AREA);
	pair.a->driver->dereg_mr(filler);
}

PROXY_TEST(quotas, a_send_that_cannot_be_staged_ends_its_connection_alone,
	   SETUP("client_memory=8M,"))
{
	struct pair pair = pair_open_across((struct end_conf){0});
	struct pair other = pair_open_beside(pair.a);
	struct weir_mr *filler = use_up_memory(pair.a);

	end_recv(pair.b, 0, 0, MIB);
	end_send(pair.a, 1, 0, MIB);
	expect_starved(pair.a);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_FLUSHED);
	end_expect_event(pair.b, WEIR_DEV_DISCONNECTED);
	expect_writes_to_pass(other, &pair.a->sends);
	pair.a->driver->dereg_mr(filler);
}

/* The send would fit the first area, and leave no block of it. */
PROXY_TEST(quotas, a_long_send_does_not_take_the_last_block_from_writes, SETUP("client_memory=8M,"))
{
	struct pair pair = pair_open_across((struct end_conf){0});
	struct weir_mr *filler;

	end_recv(pair.b, 0, 0, FIRST_AREA);
	end_send(pair.a, 1, 0, FIRST_AREA);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	filler = use_up_memory(pair.a);
	expect_writes_to_pass(pair, &pair.a->sends);
	pair.a->driver->dereg_mr(filler);
}

PROXY_TEST(quotas, a_receive_that_cannot_be_staged_ends_its_connection_alone,
	   SETUP("client_memory=8M,"))
{
	struct pair pair = pair_open_across((struct end_conf){0});
	struct pair other = pair_open_beside(pair.a);
	struct end *late = end_open((struct end_conf){.host = pair.a});
	struct weir_recv_wr wr = {3, end_sge(pair.a, 0, FIRST_AREA)};
	struct weir_mr *filler = use_up_memory(pair.a);
	struct weir_dev_event event;

	end_recv(other.a, 1, 0, KIB);
	end_recv(pair.a, 2, KIB, KIB);
	CHECK_EQ(pair.a->qp->post_recv(pair.a->qp, &wr, 1), 1);
	expect_starved(pair.a);
	inbox_expect(&pair.a->recvs, 2, WEIR_STATUS_FLUSHED);
	inbox_expect(&pair.a->recvs, 3, WEIR_STATUS_FLUSHED);
	end_send(other.b, 0, 0, KIB);
	CHECK_EQ(inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_OK).length, KIB);

	CHECK_EQ(late->qp->post_recv(late->qp, &wr, 1), 1);
	end_connect(late, &other.b->uri);
	event = end_expect_event(late, WEIR_DEV_UNREACHABLE);
	CHECK_EQ(event.error, -ENOMEM);
	CHECK_MENTIONS(event.detail, "client_memory");
	CHECK_EQ(end_event_count(other.b), 0);
	pair.a->driver->dereg_mr(filler);
}

PROXY_TEST(quotas, a_channel_whose_window_outgrows_client_memory_says_so,
	   SETUP("client_memory=4M,"))
{
	struct node *client = node_open("frame_size=32K,memory=16M,window_min=4,window_max=256");
	struct link link = link_across(client, node_open_direct("frame_size=32K,send_memory=16M"));

	set_lengths(link.b, 30 * KIB, 30 * KIB);
	WAIT((offer(link.b, 8 * BURST), take(link.a, UINT32_MAX), probe_is_closed(link.a)));
	CHECK(link.a->status < 0 && link.a->received > 0);
	CHECK_MENTIONS(probe_reason(link.a), "client_memory");
}

PROXY_TEST(quotas, client_qps_covers_queue_pairs_listeners_and_exports, SETUP("client_qps=2,"))
{
	struct mock *mock = mock_open();
	struct uri uris[2] = {target_fresh_uri(), target_fresh_uri()};
	uint32_t listener =
		mock_make(mock, mock_address_packet(mock, PROXY_LISTEN, uri_address(&uris[0])), -1);

	mock_expect_refusal(mock, mock_qp_packet(mock), -1, EDQUOT, "client_qps=2");
	mock_expect_refusal(mock, mock_address_packet(mock, PROXY_LISTEN, uri_address(&uris[1])),
			    -1, EDQUOT, "client_qps=2");
	mock_close(mock_open());
	mock_make(mock, mock_packet(mock, PROXY_UNLISTEN, listener), -1);
	mock_make(mock, mock_qp_packet(mock), -1);

	for (int i = 0; i < 2 * 2 + 256; i++)
		mock_make(mock, mock_export_packet(mock, 1), file_of_size(1));
	mock_expect_refusal(mock, mock_export_packet(mock, 1), file_of_size(1), EDQUOT,
			    "client_qps");
	mock_close(mock);
}

PROXY_TEST(quotas, devices_and_their_completion_queues_are_limited, SETUP(""))
{
	struct mock *mock = mock_open();

	for (int i = 1; i < 4; i++)
		CHECK_EQ(mock_create_cq(mock, &mock->other_cq), 0);
	CHECK_EQ(mock_create_cq(mock, &mock->other_cq), -EDQUOT);
	CHECK_MENTIONS(mock->reply.text, "at most 4 completion queues");
	for (int i = 1; i < 64; i++)
		mock_open_device(mock);
	mock_expect_refusal(mock, mock_packet(mock, PROXY_OPEN, 0), -1, EDQUOT, "at most 64");
	mock_close(mock);
}

static void
expect_room_for_two(const char *option)
{
	struct mock *first = mock_open();
	struct mock *second = mock_open();
	struct node *third = node_create("");

	CHECK_EQ(node_open_dev(third, ""), -EUSERS);
	CHECK_MENTIONS(weir_last_error(), option);
	CHECK_EQ(lender_info("refused"), 1);
	mock_make(first, mock_qp_packet(first), -1);
	mock_close(second);
	WAIT(lender_info("clients") == 1);
	CHECK_EQ(node_open_dev(third, ""), 0);
	CHECK_EQ(lender_info("admitted"), 3);
	mock_close(first);
}

PROXY_TEST(quotas, max_clients_refuses_the_next, SETUP("max_clients=2,"))
{
	expect_room_for_two("max_clients=2");
}

PROXY_TEST(quotas, user_clients_refuses_the_next, SETUP("user_clients=2,"))
{
	expect_room_for_two("user_clients=2");
}
