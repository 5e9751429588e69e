/* SPDX-License-Identifier: BSD-3-Clause */

/* Faults that come as events end the channels that they touch, with a reason, and no others. */

#include <stdio.h>

#include "adapter.h"
#include "chan/chan.h"
#include "suite.h"

static struct link
link_on(struct node *a, const char *host)
{
	struct uri uri = uri_of("verbs", host);
	struct link link = link_at(a, &uri, node_create(""), &uri);

	exchange(link, 20);
	return link;
}

/* It comes up first: rxe takes no connection, rping's either, after a disconnect while down. */
RXE_TEST(async, port_works_again_when_up_and_ends_its_channels_when_down)
{
	struct node *node = node_create("");
	struct link bystander = link_on(node, target_host());
	struct uri uri = uri_of("verbs", "198.18.4.1");
	struct node *far = node_create("");
	struct link link;

	far->uri = uri;
	node_listen(far, NULL);
	shell("ip link set card3 down");
	WAIT(strstr(logged(), "rxe3:1 went down") != NULL);
	shell("ip link set card3 up");
	link = link_at(node, &uri, far, NULL);
	exchange(link, 20);

	shell("ip link set card3 down");
	EXPECT_CLOSED(link.a, -ENETDOWN);
	CHECK_MENTIONS(weir_chan_reason(link.a->chan), "port went down: rxe3:1");
	WAIT(probe_is_closed(link.b));
	exchange(bystander, 20);
}

static void
write_into_peers_pool(struct link link)
{
	const struct weir_mr *pool = link.b->chan->conn.handle.port->own_keys.ranges[0].mr;
	struct weir_sge sge = {.addr = &link, .length = 8};
	struct weir_send_wr wr = remote_wr(0, WEIR_OP_WRITE, &sge, pool, 0);

	wr.flags |= WEIR_WR_INLINE;
	link.a->node->frozen = true;
	CHECK_EQ(probe_qp(link.a)->post_send(probe_qp(link.a), &wr, 1), 1);
}

/* siw raises an event for it, and rxe only flushes. */
VERBS_TEST(async, write_into_a_pool_is_refused_and_ends_that_channel_alone)
{
	struct link link = link_open("");
	struct link bystander = link_between(link.a->node, link.b->node);

	write_into_peers_pool(link);
	EXPECT_CLOSED(link.b, target_is_siw() ? -EKEYREJECTED : -ECONNRESET);
	if (target_is_siw())
		CHECK_MENTIONS(weir_chan_reason(link.b->chan), "siw0:1 reports");
	link.a->node->frozen = false;
	WAIT(probe_is_closed(link.a));
	exchange(bystander, 20);
}

SIW_TEST(async, cause_is_told_though_the_control_thread_hears_of_it_late)
{
	struct link link = link_open("");

	weir_control_lock();
	write_into_peers_pool(link);
	WAIT(link.b->chan->conn.state == CONN_ENDING);
	pass_time(50 * MS);
	weir_control_unlock();
	EXPECT_CLOSED(link.b, -EKEYREJECTED);
}

VERBS_TEST(async, overrun_of_a_completion_queue_ends_its_channels)
{
	struct node *a = node_open(FIXED_WINDOW(64));
	struct node *b;
	struct link link;

	adapter.true_cq_entries = 7;
	b = node_open(FIXED_WINDOW(64));
	adapter.true_cq_entries = 0;
	link = link_between(a, b);
	CHECK_EQ(offer(link.a, BURST), BURST);
	b->frozen = true;
	WAIT(link.b->chan->conn.handle.port->removed);
	b->frozen = false;
	EXPECT_CLOSED(link.b, -ENODEV);
	CHECK_MENTIONS(weir_chan_reason(link.b->chan), "completion queue");
	WAIT(probe_is_closed(link.a));
}

VERBS_TEST(async, post_that_the_device_refuses_ends_the_channel)
{
	struct link link = link_open("");

	adapter.refused_entry = 1;
	adapter.refusal = ENOMEM;
	CHECK_EQ(offer(link.a, 1), 1);
	EXPECT_CLOSED(link.a, -EIO);
	CHECK_MENTIONS(weir_chan_reason(link.a->chan), "refused a request");
	EXPECT_CLOSED(link.b, -ECONNRESET);
}

/* Providers return the error, or -1 and leave it in errno. */
VERBS_TEST(async, chain_that_is_refused_midway_ends_the_channel_and_names_the_error)
{
	static const int refusals[] = {ENOMEM, -1};
	struct node *a = node_open(FIXED_WINDOW(16));
	struct node *b = node_open(FIXED_WINDOW(16));

	for (size_t i = 0; i < RTE_DIM(refusals); i++) {
		struct link link = link_between(a, b);

		adapter.refused_entry = 5;
		adapter.refusal = refusals[i];
		CHECK_EQ(offer(link.a, 8), 8);
		EXPECT_CLOSED(link.a, -EIO);
		CHECK_MENTIONS(weir_chan_reason(link.a->chan), strerror(ENOMEM));
		EXPECT_CLOSED(link.b, -ECONNRESET);
		CHECK_LE(take(link.b, BURST), 4);
	}
}

/* rxe finishes a removal only when this process has gone, so it has a suite to itself. */
RXE_TEST(removal, removed_device_ends_its_channels_and_its_listener)
{
	struct node *node = node_create("");
	struct link bystander = link_on(node, target_host());
	struct link link = link_on(node, "198.18.5.1");
	struct node *wide = node_create(""); /* Listens everywhere, having opened rxe4 first. */
	struct uri here;

	CHECK_EQ(weir_poller_open_dev(wide->poller, "verbs"), 0);
	CHECK_EQ(weir_poller_open_dev(wide->poller, "verbs,device=rxe4"), 0);
	wide->uri = uri_of("rdma", "0.0.0.0");
	node_listen(wide, NULL);
	snprintf(here.text, sizeof(here.text), "rdma://%s%s", target_host(),
		 strrchr(wide->uri.text, ':'));
	offer(link.a, BURST);
	shell("rdma link delete rxe4 </dev/null >/dev/null 2>&1 &");
	EXPECT_CLOSED(link.a, -ENODEV);
	EXPECT_CLOSED(link.b, -ENODEV);
	CHECK_MENTIONS(weir_chan_reason(link.a->chan), "rxe4:1");
	WAIT(link.b->node->listener_failures == 1);
	cr_assert_str_eq(probe_text(link_at(node, &here, wide, NULL).a, "driver"), "verbs");
	CHECK_EQ(wide->listener_failures, 0);
	exchange(bystander, 20);
}
