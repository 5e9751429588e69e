/* SPDX-License-Identifier: BSD-3-Clause */

/* Which device and which GID a connection takes, and what is said when there is none. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adapter.h"
#include "suite.h"

#define REJECT_BAD_GID 12
#define NOBODY 65534

static struct link
link_by_route(const char *host)
{
	struct uri uri = uri_of("verbs", host);

	return link_at(node_create(""), &uri, node_create(""), &uri);
}

static void
expect_device(struct link link, const char *name)
{
	cr_assert_str_eq(probe_text(link.a, "device"), name);
	cr_assert_str_eq(probe_text(link.b, "device"), name);
	exchange(link, 20);
}

static void
expect_no_connect(struct node *node, const char *host, int error, const char *remedy)
{
	struct uri uri = uri_of("verbs", host);

	CHECK(probe_connect(node, &uri, NULL) == NULL);
	CHECK_EQ(rte_errno, error);
	CHECK_MENTIONS(weir_last_error(), remedy);
}

VERBS_TEST(routes, mlx5_refuses_another_device_and_points_to_verbs)
{
	struct uri uri = uri_of("mlx5", target_host());
	struct node *node = node_create("");

	CHECK(probe_connect(node, &uri, NULL) == NULL && rte_errno == ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), target_is_siw() ? "siw0 is not" : "rxe0 is not");
	CHECK_MENTIONS(weir_last_error(), "verbs://");
	uri = uri_of("mlx5", "0.0.0.0");
	CHECK(weir_chan_listen(node->poller, uri.text, NULL, node) == NULL && rte_errno == ENOTSUP);
	CHECK_MENTIONS(weir_last_error(), "verbs://");
}

VERBS_TEST(routes, ipv6_works)
{
	char host[64];

	snprintf(host, sizeof(host), "[%s]", getenv(target_is_siw() ? "SIW_ADDR6" : "RXE_ADDR6"));
	expect_device(link_by_route(host), target_is_siw() ? "siw0:1" : "rxe0:1");
}

RXE_TEST(routes, one_poller_uses_a_device_for_each_route_and_one_listener_serves_all)
{
	struct uri all = uri_of("verbs", "0.0.0.0");
	struct node *a = node_create("");
	struct node *b = node_create("");
	const char *hosts[] = {getenv("RXE_ADDR"), getenv("SIW_ADDR"), "198.18.1.1"};
	const char *names[] = {"rxe0:1", "siw0:1", "rxe1:1"};
	struct link links[RTE_DIM(hosts)];

	CHECK_EQ(weir_poller_open_dev(a->poller, "verbs,max_inline=24"), 0);
	for (size_t i = 0; i < RTE_DIM(hosts); i++) {
		struct uri uri;

		snprintf(uri.text, sizeof(uri.text), "verbs://%s%s", hosts[i],
			 strrchr(all.text, ':'));
		links[i] = link_at(a, &uri, b, &all);
	}
	for (size_t i = 0; i < RTE_DIM(hosts); i++) {
		expect_device(links[i], names[i]);
		CHECK_EQ(probe_qp(links[i].a)->conf.max_inline, 24);
	}
}

/* rxe1's table has a link-local GID, a gap, and two IPv4 ones; rxe2's has only IPv6. */
RXE_TEST(routes, routable_gid_of_the_source_address_wins_and_is_logged)
{
	expect_device(link_by_route("198.18.3.1"), "rxe1:1");
	CHECK_MENTIONS(logged(), "rxe1:1 uses GID 3 (RoCE v2, ::ffff:198.18.3.1)");
	expect_device(link_by_route("[fd00:2::1]"), "rxe2:1");
	CHECK_MENTIONS(logged(), "rxe2:1 uses GID 1 (RoCE v2, fd00:2::1)");
}

RXE_TEST(routes, gid_index_overrides_the_choice)
{
	struct uri uri = uri_of("verbs", "198.18.3.1");
	struct node *a = node_create("");
	struct link link;

	CHECK_EQ(weir_poller_open_dev(a->poller, "verbs,device=rxe1,gid_index=2"), -EINVAL);
	CHECK_MENTIONS(weir_last_error(), "ibv_devinfo");
	CHECK_EQ(weir_poller_open_dev(a->poller, "verbs,device=rxe1,gid_index=1"), 0);
	link = link_at(a, &uri, node_create(""), &uri);
	CHECK_MENTIONS(probe_text(link.b, "peer"), "198.18.1.1");
	CHECK_MENTIONS(logged(), "uses GID 1 (RoCE v2, ::ffff:198.18.1.1)");
	exchange(link, 20);
}

RXE_TEST(routes, named_devices_are_the_only_ones_used)
{
	struct uri elsewhere = uri_of("verbs", target_host());
	struct node *node = node_create("");
	struct probe *probe;

	CHECK_EQ(weir_poller_open_dev(node->poller, "verbs,device=rxe2:1"), 0);
	CHECK_EQ(weir_poller_open_dev(node->poller, "verbs,device=rxe2"), -EEXIST);
	CHECK(weir_chan_listen(node->poller, elsewhere.text, NULL, NULL) == NULL);
	CHECK_MENTIONS(weir_last_error(), "is on device rxe0:1, and the poller was given rxe2:1");
	probe = probe_connect(node, &elsewhere, NULL);
	EXPECT_CLOSED(probe, -ENETUNREACH);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "rxe2:1 has no IPv4 address");
	CHECK_EQ(weir_poller_open_dev(node->poller, "verbs,device=rxe0"), 0);
	expect_device(link_between(node, node_create("")), "rxe0:1");
}

RXE_TEST(routes, unknown_device_or_port_is_named)
{
	struct node *node = node_create("");

	CHECK_EQ(weir_poller_open_dev(node->poller, "verbs,device=mlx5_9"), -ENODEV);
	CHECK_MENTIONS(weir_last_error(), "'mlx5_9'");
	CHECK_MENTIONS(weir_last_error(), "rxe0");
	CHECK_EQ(weir_poller_open_dev(node->poller, "verbs,device=rxe0:2"), -ENODEV);
	CHECK_MENTIONS(weir_last_error(), "no port 2");
}

RXE_TEST(routes, no_device_and_no_route_each_say_what_to_do)
{
	struct node *node = node_create("");

	expect_no_connect(node, "198.19.0.1", ENETUNREACH, "'ip route'");
	expect_no_connect(node, "127.0.0.1", ENETUNREACH, "'rdma link'");
	adapter.absent = true;
	expect_no_connect(node, target_host(), ENODEV, "rdma link add");
}

/* Returns how opening rxe0 fails for a user whom "path" keeps out. */
static int
open_as_outsider(const char *path)
{
	struct node *node = node_create("");
	struct stat status;
	int result;

	CHECK(stat(path, &status) == 0 && chmod(path, status.st_mode & S_IRWXU) == 0);
	CHECK_EQ(seteuid(NOBODY), 0);
	result = weir_poller_open_dev(node->poller, "verbs,device=rxe0");
	CHECK(seteuid(0) == 0 && chmod(path, status.st_mode) == 0);
	CHECK_MENTIONS(weir_last_error(), "give this user access");
	return result;
}

RXE_TEST(routes, a_user_without_access_gets_eacces_whichever_file_is_closed)
{
	CHECK_EQ(open_as_outsider("/dev/infiniband"), -EACCES);
	CHECK_EQ(open_as_outsider("/dev/infiniband/rdma_cm"), -EACCES);
}

/* A peer of another RoCE version either refuses the GID or never sees the request. */
RXE_TEST(routes, roce_versions_that_differ_fail_at_connect_with_a_reason)
{
	struct uri silent = uri_of("verbs", "198.18.1.2");
	struct uri refusing = uri_of("verbs", target_host());
	struct node *node = node_create("");
	struct probe *probe = probe_connect(node, &silent, "connect_timeout=300ms");

	EXPECT_CLOSED(probe, -ETIMEDOUT);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "RoCE version");
	adapter.reject_reason = REJECT_BAD_GID;
	probe = probe_connect(node, &refusing, NULL);
	EXPECT_CLOSED(probe, -EPROTONOSUPPORT);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "RoCE version");
}

/* Nobody else is on the guest's networks, and they drop what is sent to others. */
VERBS_TEST(routes, silent_address_keeps_to_the_connect_timeout)
{
	struct uri silent = uri_of("verbs", target_is_siw() ? "198.51.100.200" : "192.0.2.200");
	struct probe *probe = probe_connect(node_create(""), &silent, "connect_timeout=300ms");

	EXPECT_CLOSED(probe, -ETIMEDOUT);
}

#define PORT_RANGE "/proc/sys/net/ipv4/ip_local_port_range"

SIW_TEST(routes, source_ports_that_tcp_sockets_hold_are_passed_over)
{
	struct node *holder = node_create("");
	struct node *a = node_open("");
	struct node *b = node_open("");

	shell("cat " PORT_RANGE " >/run/ports && echo 40000 40063 >" PORT_RANGE);
	for (unsigned int port = 40000; port < 40032; port++) {
		struct uri uri;

		snprintf(uri.text, sizeof(uri.text), "tcp://%s:%u", target_host(), port);
		CHECK(weir_chan_listen(holder->poller, uri.text, NULL, NULL) != NULL);
	}
	for (int round = 0; round < 10; round++)
		exchange(link_between(a, b), 1);
	shell("cat /run/ports >" PORT_RANGE);
}

RXE_TEST(routes, listener_binds_only_the_address_given)
{
	struct node *b = node_create("");
	struct probe *probe;
	struct uri other;

	b->uri = uri_of("rdma", "198.18.1.1");
	node_listen(b, NULL);
	snprintf(other.text, sizeof(other.text), "rdma://198.18.3.1%s", strrchr(b->uri.text, ':'));
	probe = probe_connect(node_create(""), &other, "connect_timeout=500ms");
	EXPECT_CLOSED(probe, -ECONNREFUSED);
}
