/* SPDX-License-Identifier: BSD-3-Clause */

/* The locked-memory limit. */

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "suite.h"

#define LARGE "memory=64M"

/* Root then heeds the limit. It comes before any device is opened, since verbs refuses a changed
 * caller. */
static void
give_up_exemption(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3];

	CHECK_EQ(syscall(SYS_capget, &header, rights), 0);
	rights[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	CHECK_EQ(syscall(SYS_capset, &header, rights), 0);
}

static void
set_limit(rlim_t bytes)
{
	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, RLIM_INFINITY}), 0);
}

static void
expect_advice(unsigned int limit)
{
	const char *needed = strstr(weir_last_error(), "cannot register ");
	char text[64];

	snprintf(text, sizeof(text), "memlock limit is %u KiB", limit / KIB);
	CHECK_MENTIONS(weir_last_error(), text);
	CHECK_MENTIONS(weir_last_error(), "ulimit -l");
	CHECK(needed != NULL);
	CHECK_GE(strtoul(needed + strlen("cannot register "), NULL, 10), 64 * KIB);
}

VERBS_TEST(memlock, low_limit_names_itself_the_need_and_the_remedy)
{
	const unsigned int limits[] = {64 * KIB, 8 * MIB};
	struct node *node = node_create(LARGE);

	give_up_exemption();
	for (size_t i = 0; i < RTE_DIM(limits); i++) {
		set_limit(limits[i]);
		CHECK_EQ(node_open_dev(node, ""), -ENOMEM);
		expect_advice(limits[i]);
	}
	set_limit(RLIM_INFINITY);
	CHECK_EQ(node_open_dev(node, ""), 0);
	exchange(link_between(node, node_open("")), 10);
}

VERBS_TEST(memlock, limit_hit_while_accepting_leaves_the_request_to_be_answered)
{
	struct node *listener = node_create("");
	struct node *worker = node_create(LARGE);
	struct probe *request;
	struct probe *probe;

	give_up_exemption();
	node_listen(listener, "accept=manual");
	probe = probe_connect(node_open(""), &listener->uri, NULL);
	request = node_await_arrival(listener);
	set_limit(32 * MIB);
	CHECK_EQ(weir_chan_accept(request->chan, worker->poller, NULL, request), -ENOMEM);
	expect_advice(32 * MIB);
	set_limit(RLIM_INFINITY);
	CHECK_EQ(weir_chan_accept(request->chan, listener->poller, NULL, request), 0);
	exchange(link_up(probe, request), 10);
}

RXE_TEST(memlock, devices_that_pin_nothing_still_work_and_the_log_says_why)
{
	struct uri uri = uri_of("rdma", target_host());
	struct link link;

	give_up_exemption();
	set_limit(64 * KIB);
	link = link_at(node_create(""), &uri, node_create(""), &uri);
	set_limit(RLIM_INFINITY);
	cr_assert_str_eq(probe_text(link.a, "driver"), "tcp");
	CHECK_MENTIONS(logged(), "memlock limit is 64 KiB");
	CHECK_MENTIONS(logged(), "ulimit -l");
	exchange(link, 10);
}
