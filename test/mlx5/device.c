/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening the device, and its options. test/verbs has the refusal of other devices. */

#include <stdlib.h>

#include <rte_memory.h>

#include "suite.h"

MLX5_TEST(device, wqe_signatures_are_refused_whatever_their_value)
{
	const char *const names[] = {"MLX5_QP_SIGNATURE", "MLX5_SRQ_SIGNATURE"};

	for (size_t i = 0; i < RTE_DIM(names); i++) {
		setenv(names[i], "0", 1);
		CHECK(weir_dev_open("mlx5", SOCKET_ID_ANY) == NULL && rte_errno == ENOTSUP);
		unsetenv(names[i]);
		CHECK_MENTIONS(weir_last_error(), names[i]);
		CHECK_MENTIONS(weir_last_error(), "verbs://");
	}
}

MLX5_TEST(device, signatures_that_are_turned_on_later_fail_a_new_qp)
{
	struct end *end = end_open((struct end_conf){0});

	setenv("MLX5_QP_SIGNATURE", "1", 1);
	CHECK(end->driver->create_qp(end->dev, &end->qp->conf) == NULL && rte_errno == ENOTSUP);
	unsetenv("MLX5_QP_SIGNATURE");
}

/* libmlx5 would abort when the control thread destroys a QP during a poll. */
MLX5_TEST(device, verbs_refuses_a_libmlx5_without_locks)
{
	setenv("MLX5_SINGLE_THREADED", "1", 1);
	CHECK(weir_dev_open("verbs", SOCKET_ID_ANY) == NULL && rte_errno == ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), "MLX5_SINGLE_THREADED");
	end_open((struct end_conf){0});
	unsetenv("MLX5_SINGLE_THREADED");
}

MLX5_TEST(device, one_that_dies_is_flushed_by_the_driver_and_then_left_alone)
{
	struct pair pair = pair_open((struct end_conf){0});
	const volatile __be32 *records = rings_of(qp_of(pair.a)).dbrec;

	connectx_fail_device(qp_number(pair.a));
	for (uint32_t id = 0; id < 3; id++) {
		end_recv(pair.a, id, 0, 8);
		end_send(pair.a, id, 0, 8);
		inbox_expect(&pair.a->recvs, id, WEIR_STATUS_FLUSHED);
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_FLUSHED);
		CHECK(be32toh(records[MLX5_RCV_DBR]) == 1 && be32toh(records[MLX5_SND_DBR]) == 1);
	}
	end_expect_event(pair.a, WEIR_DEV_REMOVED);
}

static uint64_t
scattered_of(const char *options, uint32_t length)
{
	struct pair pair = pair_open((struct end_conf){.options = options});
	uint64_t before = connectx_scattered();

	pattern_fill(pair.a->memory, length, length, 0);
	end_recv(pair.b, 1, 0, length);
	end_send(pair.a, 2, 0, length);
	CHECK_EQ(inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK).length, length);
	CHECK(pattern_matches(pair.b->memory, length, length, 0));
	return connectx_scattered() - before;
}

MLX5_TEST(device, short_messages_come_in_their_entries_unless_that_is_turned_off)
{
	CHECK_EQ(scattered_of("", 32), 1);
	CHECK_EQ(scattered_of("", 64), entries_are_wide());
	CHECK_EQ(scattered_of("", 65), 0);
	CHECK_EQ(scattered_of("scatter_to_cqe=off", 32), 0);
}

MLX5_TEST(device, the_deepest_queue_of_the_longest_requests_fills_and_drains)
{
	struct pair pair = pair_open(
		(struct end_conf){.options = "max_inline=1024", .depth = 2048, .max_inline = 1024});
	struct weir_sge sge = end_sge(pair.a, 0, pair.a->qp->conf.max_inline);
	struct weir_send_wr wr = remote_wr(0, WEIR_OP_WRITE, &sge, pair.b->mr, 0);

	CHECK(sge.length == 972 && pair.a->qp->conf.send_depth == 2048);
	CHECK_EQ(rings_of(qp_of(pair.a)).sq.wqe_cnt, 32768);
	for (uint32_t round = 0; round < 3; round++) {
		pattern_fill(sge.addr, sge.length, round, 0);
		for (wr.id = 1; wr.id <= 2048; wr.id++) {
			wr.flags = WEIR_WR_INLINE | (wr.id == 2048 ? WEIR_WR_SIGNAL : 0);
			end_post(pair.a, wr);
		}
		end_expect_refusal(pair.a, wr, EAGAIN);
		inbox_expect(&pair.a->sends, 2048, WEIR_STATUS_OK);
		CHECK(pattern_matches(pair.b->memory, sge.length, round, 0));
	}
}
