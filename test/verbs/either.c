/* SPDX-License-Identifier: BSD-3-Clause */

/* "rdma://": verbs where both ends can, and tcp where not. */

#include <stdio.h>
#include <unistd.h>

#include "adapter.h"
#include "chan/chan.h"
#include "suite.h"

static struct uri
uri_with(const char *scheme, const char *host, const struct uri *port_of)
{
	struct uri uri;

	snprintf(uri.text, sizeof(uri.text), "%s://%s%s", scheme, host,
		 strrchr(port_of->text, ':'));
	return uri;
}

static void
expect_driver(struct link link, const char *driver)
{
	cr_assert_str_eq(probe_text(link.a, "driver"), driver, "%s", logged());
	cr_assert_str_eq(probe_text(link.b, "driver"), driver);
	exchange(link, 20);
	link_close(link);
}

static struct link
link_of(const char *connect_scheme, const char *listen_scheme, const char *listen_host)
{
	struct uri listen_uri = uri_of(listen_scheme, listen_host);
	struct uri uri = uri_with(connect_scheme, target_host(), &listen_uri);

	return link_at(node_create(""), &uri, node_create(""), &listen_uri);
}

VERBS_TEST(either, verbs_is_taken_where_both_ends_have_it)
{
	expect_driver(link_of("rdma", "rdma", target_host()), "verbs");
	expect_driver(link_of("rdma", "rdma", "0.0.0.0"), "verbs");
	expect_driver(link_of("rdma", "verbs", target_host()), "verbs");
	CHECK_MENTIONS(logged(), "connected by verbs");
	CHECK(strstr(logged(), "connected by tcp") == NULL);
}

VERBS_TEST(either, tcp_is_taken_where_one_end_has_no_rdma)
{
	struct uri loopback = uri_of("rdma", "127.0.0.1");

	expect_driver(link_of("tcp", "rdma", target_host()), "tcp");
	expect_driver(link_of("rdma", "tcp", target_host()), "tcp");
	CHECK_MENTIONS(logged(), "connected by tcp, since the listener has no RDMA");
	expect_driver(link_at(node_create(""), &loopback, node_create(""), &loopback), "tcp");
	CHECK_MENTIONS(logged(), "connected by tcp, since no RDMA device has the address");
}

VERBS_TEST(either, connectors_that_do_not_ask_by_tcp_reach_the_listener_too)
{
	struct uri uri = uri_of("rdma", target_host());
	struct uri everywhere = uri_of("rdma", "0.0.0.0");
	struct uri here = uri_with("verbs", target_host(), &everywhere);

	expect_driver(link_of("verbs", "rdma", target_host()), "verbs");
	expect_driver(link_at(node_create("fallback=off"), &uri, node_create(""), &uri), "verbs");
	expect_driver(link_at(node_create(""), &here, node_create(""), &everywhere), "verbs");
}

VERBS_TEST(either, listener_that_comes_late_is_still_reached_by_verbs)
{
	struct node *a = node_create("");

	for (uint64_t ms = 0; ms < 200; ms += 50) {
		struct node *b = node_open("");
		struct probe *probe;

		b->uri = uri_of("rdma", target_host());
		probe = probe_connect(a, &b->uri, NULL);
		STEP_FOR((step(), ({ CHECK_EQ(tx_error(probe, 1), EAGAIN); })), ms * MS);
		cr_assert_str_eq(probe_text(probe, "state"), "connecting");
		node_listen(b, NULL);
		probe_await_writable(probe);
		expect_driver(link_up(probe, node_await_arrival(b)), "verbs");
	}
}

/* The listener names its port, but takes requests only on another device. */
RXE_TEST(either, tcp_is_taken_when_verbs_fails_after_all)
{
	struct uri everywhere = uri_of("rdma", "0.0.0.0");
	struct uri uri = uri_with("rdma", "198.18.1.1", &everywhere);

	expect_driver(link_at(node_create(""), &uri, node_open(""), &everywhere), "tcp");
	CHECK_MENTIONS(logged(), "it cannot use the device asked for");
}

/* Nobody listens by tcp until the request by RDMA is in, so no port was named. */
RXE_TEST(either, blind_try_that_finds_no_room_is_followed_by_one_by_tcp)
{
	struct uri uri = uri_of("rdma", target_host());
	struct node *by_verbs = node_create("");
	struct node *by_tcp = node_create("");
	struct node *full = node_open("max_channels=1");
	struct probe *request;
	struct probe *probe;

	link_between(node_open(""), full);
	by_verbs->uri = uri_with("verbs", target_host(), &uri);
	node_listen(by_verbs, "accept=manual");
	probe = probe_connect(node_create(""), &uri, "connect_timeout=60s");
	request = node_await_arrival(by_verbs);
	by_tcp->uri = uri_with("tcp", target_host(), &uri);
	node_listen(by_tcp, NULL);
	accept_onto(request, full, NULL);
	EXPECT_CLOSED(request, -ENOBUFS);
	WAIT(probe->events[WEIR_EVENT_CONNECTED] != 0 || probe_is_closed(probe));
	if (probe_is_closed(probe))
		FAIL("it gave up: %s", probe_reason(probe));
	probe_await_writable(probe);
	expect_driver(link_up(probe, node_await_arrival(by_tcp)), "tcp");

	/* With nobody there by tcp, the second refusal is final. */
	uri = uri_with("rdma", target_host(), &full->uri);
	probe = probe_connect(probe->node, &uri, "connect_timeout=60s");
	EXPECT_CLOSED(probe, -ENOBUFS);
}

/* The control thread may hold its lock through a slow name lookup. */
RXE_TEST(either, finding_that_there_is_no_rdma_waits_for_no_lock)
{
	struct uri loopback = uri_of("rdma", "127.0.0.1");
	struct node *node = node_create("");

	CHECK_EQ(weir_poller_open_dev(node->poller, "tcp"), 0);
	alarm(10);
	weir_control_lock();
	CHECK(probe_connect(node, &loopback, NULL) != NULL);
	weir_control_unlock();
	alarm(0);
}

VERBS_TEST(either, fallback_can_be_forbidden_at_either_end)
{
	struct uri loopback = uri_of("rdma", "127.0.0.1");
	struct node *a = node_create("connect_timeout=500ms");
	struct node *b = node_create("");
	struct probe *probe;
	struct uri uri;

	CHECK(probe_connect(a, &loopback, "fallback=off") == NULL);
	CHECK_MENTIONS(weir_last_error(), "no RDMA device has the address");
	CHECK(weir_chan_listen(b->poller, loopback.text, "fallback=off", NULL) == NULL);

	b->uri = uri_of("tcp", target_host());
	node_listen(b, NULL);
	uri = uri_with("rdma", target_host(), &b->uri);
	probe = probe_connect(a, &uri, "fallback=off");
	WAIT(probe_is_closed(probe));
	CHECK_EQ(probe->events[WEIR_EVENT_CONNECTED], 0);
	node_unlisten(b);

	b->uri = uri_of("rdma", target_host());
	node_listen(b, "fallback=off");
	uri = uri_with("tcp", target_host(), &b->uri);
	probe = probe_connect(a, &uri, NULL);
	WAIT(probe_is_closed(probe));
	CHECK(probe->events[WEIR_EVENT_CONNECTED] == 0 && b->arrival == NULL);
}

VERBS_TEST(either, application_sees_one_request_and_its_rejection_is_final)
{
	struct node *b = node_create("");
	struct probe *request;
	struct probe *probe;

	b->uri = uri_of("rdma", target_host());
	node_listen(b, "accept=manual");
	probe = probe_connect(node_create(""), &b->uri, "greeting=hello");
	request = node_await_arrival(b);
	cr_assert_str_eq(probe_text(request, "driver"), "verbs");
	cr_assert_str_eq(probe_text(request, "greeting"), "hello");
	CHECK_EQ(weir_chan_reject(request->chan, "not today"), 0);
	request->released = true;
	EXPECT_CLOSED(probe, -EPERM);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "not today");
	CHECK(b->arrival == NULL);
}

VERBS_TEST(either, timeout_and_abort_end_a_channel_that_is_between_ways)
{
	struct uri nobody = uri_of("rdma", target_host());
	struct node *node = node_create("");
	struct probe *probe = probe_connect(node, &nobody, "connect_timeout=400ms");

	world.in_lockstep = true;
	EXPECT_CLOSED(probe, -ECONNREFUSED);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "nobody listens");
	world.in_lockstep = false;
	probe = probe_connect(node, &nobody, NULL);
	WAIT(probe->chan->conn.ways.switching);
	weir_chan_abort(probe->chan);
	EXPECT_CLOSED(probe, -ECONNABORTED);
}

VERBS_TEST(either, address_that_either_driver_holds_is_in_use)
{
	static const char *const schemes[] = {"tcp", "verbs", "rdma"};
	struct node *first = node_create("");
	struct node *second = node_create("");

	for (size_t i = 0; i < RTE_DIM(schemes); i++) {
		struct uri uri;

		first->uri = uri_of(schemes[i], target_host());
		node_listen(first, NULL);
		uri = uri_with("rdma", target_host(), &first->uri);
		CHECK(weir_chan_listen(second->poller, uri.text, NULL, NULL) == NULL);
		CHECK_EQ(rte_errno, EADDRINUSE);
		node_unlisten(first);
		second->uri = uri;
		node_listen(second, NULL);
		node_unlisten(second);
	}
}
