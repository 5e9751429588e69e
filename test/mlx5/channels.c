/* SPDX-License-Identifier: BSD-3-Clause */

/* Channels on an adapter that dies, or that has less to give. */

#include <stdio.h>
#include <sys/resource.h>

#include "chan/traffic.h"
#include "common/rxe.h"
#include "common/verbs/verbs.h"
#include "suite.h"

#define CHANNEL_TEST(name) TEST_CASE(channels, name, "mlx5", run_channels)

static void
run_channels(void (*body)(void))
{
	world_run_whole(body);
	connectx = (struct connectx_settings){0};
}

static uint32_t
number_of(const struct probe *probe)
{
	return verbs_qp_of(probe_qp(probe))->ibv->qp_num;
}

CHANNEL_TEST(adapter_that_dies_fails_each_channel_and_listener_once)
{
	struct link idle = link_open("");
	struct link busy = link_between(idle.a->node, idle.b->node);

	CHECK_EQ(offer(busy.b, BURST), BURST);
	connectx_fail_device(number_of(idle.a));
	connectx_fail_device(number_of(idle.b));
	EXPECT_CLOSED(idle.b, -ENODEV);
	EXPECT_CLOSED(busy.b, -ENODEV);
	CHECK_MENTIONS(probe_reason(busy.b), CONNECTX_DEVICE);
	CHECK_EQ(tx_error(busy.b, 1), EPIPE);
	WAIT(probe_is_closed(idle.a) && probe_is_closed(busy.a));
	CHECK_EQ(idle.b->node->listener_failures, 1);
}

CHANNEL_TEST(both_ends_take_the_smaller_mtu_and_a_short_rnr_timer_with_no_retry)
{
	struct link link;

	connectx.port_mtu = IBV_MTU_1024;
	link = link_open("");
	for (int i = 0; i < 2; i++) {
		struct connectx_path path = connectx_path(number_of(i == 0 ? link.a : link.b));

		CHECK_EQ(path.mtu, IBV_MTU_1024);
		CHECK_EQ(path.rnr_retries, 0);
		CHECK(rnr_timer_is_short(path.rnr_timer));
	}
}

CHANNEL_TEST(locked_memory_limit_names_itself_the_need_and_the_remedy)
{
	struct node *node = node_create("");
	struct rlimit before;
	int result;

	CHECK_EQ(getrlimit(RLIMIT_MEMLOCK, &before), 0);
	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, before.rlim_max}), 0);
	connectx.heeds_memlock = true;
	result = node_open_dev(node, "");
	connectx.heeds_memlock = false;
	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &before), 0);
	CHECK_EQ(result, -ENOMEM);
	CHECK_MENTIONS(weir_last_error(), "cannot register ");
	CHECK_MENTIONS(weir_last_error(), "memlock limit is 64 KiB");
	CHECK_MENTIONS(weir_last_error(), "ulimit -l");
	CHECK_EQ(node_open_dev(node, ""), 0);
	exchange(link_between(node, node), 10);
}

CHANNEL_TEST(sizes_about_a_lower_inline_limit_arrive_and_grants_flow)
{
	static const uint32_t limits[] = {0, 101, 128};

	for (size_t i = 0; i < RTE_DIM(limits); i++) {
		const uint32_t limit = limits[i];
		char options[32];
		struct link link;

		snprintf(options, sizeof(options), "max_inline=%u", limit);
		link = link_open_with("inline_max=220," FIXED_WINDOW(2), options);
		for (uint32_t length = limit > 0 ? limit - 1 : 1; length <= limit + 1; length++) {
			uint64_t before = probe_get(link.a, "tx_inline_frames");

			set_lengths(link.a, length, length);
			transfer(link.a, 10);
			CHECK_EQ(probe_get(link.a, "tx_inline_frames") - before,
				 length <= limit ? 10 : 0);
		}
		CHECK_GE(probe_get(link.b, "tx_grants_bare"), 4);
	}
}
