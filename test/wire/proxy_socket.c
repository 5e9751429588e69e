/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls, replies and events between the proxy driver and weir-proxyd. */

#include <errno.h>
#include <string.h>

#include "proxy.h"

#define DAEMON_OPTIONS                                                                             \
	"idle=sleep,inline_threshold=32,segment_size=16K,staging=1M,staging_scope=shared,"         \
	"eager_completion=off"

/* A packet: this, its type, 00, a device, an object, an error, arguments at 24, text at 128. */
#define PROXY "<57505831 01 01 "
#define REPLY PROXY "80 00 "
#define EVENT PROXY "81 00 "

struct proxy_scene scene;

static void
forward_as_later(enum way way, int socket, uint8_t *packet, size_t size, int fd)
{
	packet[7] = 0xee;
	memset(packet + 20, 0xee, 4);
	memset(packet + 96, 0xee, 32);
	tap_forward_as_later(socket, packet, size, fd, way == BACK);
}

static void
expect_bare_reply(void)
{
	tap_expect(BACK, RECORDED(REPLY "@384"));
}

static void
expect_bare_call(const char *type, uint32_t object)
{
	tap_expect(FORTH, RECORDED(PROXY "%s 00 <%08x <%08x @384", type, scene.device, object));
	expect_bare_reply();
}

/* Returns the new object's handle. */
static uint32_t
expect_object(struct recording reply)
{
	return number_at(tap_expect(BACK, reply) + 12, 4);
}

static void
expect_device_and_export(void)
{
	const uint8_t *reply;

	tap_expect(FORTH, RECORDED(PROXY "01 00 @384"));
	reply = tap_expect(BACK, RECORDED(REPLY "..*4 @24 <00000000 <00000005 <00004000 <00000020 "
						"<00004000 00*4 <0000000000100000 @384"));
	scene.device = number_at(reply + 8, 4);
	CHECK_EQ(scene.client->dev->caps.max_copy, 16 * KIB);

	tap_expect(FORTH, RECORDED(PROXY "08 00 <%08x @32 <0000000000010000 @48 <00000006 @384",
				   scene.device));
	CHECK_EQ(tap_take_file(FORTH).size, 64 * KIB);
	scene.export =
		expect_object(RECORDED(REPLY "00*4 ..*4 @40 <%016" PRIx64 " 00*4 <%08x @384",
				       scene.client->mr->remote_addr, scene.client->mr->rkey));
}

static void
expect_cq(void)
{
	const uint8_t *call = tap_expect(
		FORTH, RECORDED(PROXY "03 00 <%08x @24 ..*8 <00000400 @384", scene.device));
	const uint8_t *reply = tap_expect(BACK, RECORDED(REPLY "00*4 ..*4 @24 ..*8 @384"));

	scene.cq = number_at(reply + 12, 4);
	scene.keys[FORTH] = number_at(call + 24, 8);
	scene.keys[BACK] = number_at(reply + 24, 8);
	scene.rings[FORTH] = tap_take_file(FORTH);
	scene.rings[BACK] = tap_take_file(BACK);
}

static uint32_t
expect_area(const char *access, struct weir_mapping *file)
{
	tap_expect(FORTH, RECORDED(PROXY "07 00 <%08x <%08x @32 <0000000000040000 @48 %s @384",
				   scene.device, scene.cq, access));
	*file = tap_take_file(FORTH);
	return expect_object(RECORDED(REPLY "00*4 ..*4 @384"));
}

static void
expect_qp(void)
{
	tap_expect(FORTH,
		   RECORDED(PROXY "05 00 <%08x @24 <%08x <%08x <00000050 <00000010 <fffffff8 @384",
			    scene.device, scene.cq, scene.cq));
	scene.qp = expect_object(RECORDED(REPLY "00*4 ..*4 @32 <00000050 <00000010 @384"));
	scene.send_area = expect_area("21", &scene.send_staging);
	scene.recv_area = expect_area("01", &scene.recv_staging);
}

static void
run_once(void (*body)(void), tap_forward *forward)
{
	scene = (struct proxy_scene){
		.daemon = daemon_start((struct daemon_conf){"shm", DAEMON_OPTIONS, NULL})};
	tap_open_local("tap.proxy", "proxyd.proxy", forward);
	scene.peer = end_open((struct end_conf){0});
	scene.client =
		end_open((struct end_conf){.spec = "proxy,daemon=tap,hugepages=off,timeout=off",
					   .memory = 64 * KIB,
					   .one_cq = true});
	expect_device_and_export();
	expect_cq();
	expect_qp();
	body();
	ends_close();
	tap_close();
	if (scene.daemon != NULL)
		daemon_stop(scene.daemon);
}

void
proxy_run(void (*body)(void))
{
	run_once(body, tap_forward_plainly);
	run_once(body, forward_as_later);
}

static void
connect_to_peer(void)
{
	scene.client->param = (struct weir_conn_param){.private = private_of(RECORDED("'ask'")),
						       .rnr_retry = 5,
						       .read_depth = 4,
						       .give_up_ms = 0x12345};
	end_connect(scene.client, &scene.peer->uri);
	tap_expect(FORTH,
		   RECORDED(PROXY "0c 00 <%08x <%08x @28 <00012345 05 04 03 'ask' @128 '%s' @384",
			    scene.device, scene.qp, uri_address(&scene.peer->uri)));
	expect_bare_reply();
}

static struct weir_request *
request_at_peer(void)
{
	struct weir_dev_event request;

	end_listen(scene.peer);
	connect_to_peer();
	request = end_expect_event(scene.peer, WEIR_DEV_REQUEST);
	expect_private(request.private, RECORDED("'ask'"));
	return request.request;
}

void
proxy_join(void)
{
	struct weir_request *request = request_at_peer();

	scene.peer->param.private = private_of(RECORDED("'sure'"));
	end_accept(scene.peer, request);
	tap_expect(BACK,
		   RECORDED(EVENT "<%08x <%08x @28 01 00 04 'sure' @384", scene.device, scene.qp));
	expect_private(end_expect_event(scene.client, WEIR_DEV_ESTABLISHED).private,
		       RECORDED("'sure'"));
	end_expect_event(scene.peer, WEIR_DEV_ESTABLISHED);
}

PROXY_TEST(proxy_socket, connection_and_the_end_of_each_object)
{
	proxy_join();
	end_send(scene.peer, 0, 0, 1);
	tap_expect(BACK, RECORDED(EVENT "<%08x <%08x @28 04 02 @384", scene.device, scene.qp));
	CHECK_EQ(end_expect_event(scene.client, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_RNR);
	scene.client->driver->disconnect(scene.client->qp);
	expect_bare_call("0f", scene.qp);

	ends_close();
	expect_bare_call("06", scene.qp);
	expect_bare_call("04", scene.cq);
	expect_bare_call("09", scene.export);
	expect_bare_call("02", 0);
}

PROXY_TEST(proxy_socket, connects_that_fail)
{
	struct weir_private why = private_of(RECORDED("'no'"));

	scene.peer->uri = target_fresh_uri();
	connect_to_peer();
	tap_expect(BACK, RECORDED(EVENT "<%08x <%08x <ffffff91 @28 02 @128 'nobody listens' ..*242",
				  scene.device, scene.qp));
	CHECK_EQ(end_expect_event(scene.client, WEIR_DEV_UNREACHABLE).error, -ECONNREFUSED);

	scene.peer->driver->reject(request_at_peer(), &why);
	tap_expect(BACK,
		   RECORDED(EVENT "<%08x <%08x @28 03 00 02 'no' @384", scene.device, scene.qp));
	expect_private(end_expect_event(scene.client, WEIR_DEV_REJECTED).private, RECORDED("'no'"));
}

/* Returns the request, and its handle in "handle". */
static struct weir_request *
request_at_client(uint32_t listener, uint32_t *handle)
{
	struct weir_dev_event request;
	const uint8_t *event;

	scene.peer->param.private = private_of(RECORDED("'ask'"));
	end_connect(scene.peer, &scene.client->uri);
	event = tap_expect(BACK,
			   RECORDED(EVENT "<%08x <%08x @24 ..*4 00 00 03 'ask' @128 'pid ' ..*252",
				    scene.device, listener));
	*handle = number_at(event + 24, 4);
	request = end_expect_event(scene.client, WEIR_DEV_REQUEST);
	expect_private(request.private, RECORDED("'ask'"));
	CHECK(strcmp(request.detail, (const char *)event + 128) == 0);
	return request.request;
}

PROXY_TEST(proxy_socket, listener_rejects_and_accepts)
{
	struct end *client = scene.client;
	struct weir_private why = private_of(RECORDED("'no'"));
	uint32_t listener;
	uint32_t handle;

	client->uri = (struct uri){"shm://door"};
	end_listen(client);
	tap_expect(FORTH, RECORDED(PROXY "0a 00 <%08x @128 'door' @384", scene.device));
	listener = expect_object(RECORDED(REPLY "00*4 ..*4 @384"));

	client->driver->reject(request_at_client(listener, &handle), &why);
	tap_expect(FORTH, RECORDED(PROXY "0e 00 @24 <%08x @34 02 'no' @384", handle));
	expect_bare_reply();
	expect_private(end_expect_event(scene.peer, WEIR_DEV_REJECTED).private, RECORDED("'no'"));

	end_destroy_qp(scene.peer);
	end_create_qp(scene.peer);
	client->param.private = private_of(RECORDED("'sure'"));
	end_accept(client, request_at_client(listener, &handle));
	tap_expect(FORTH, RECORDED(PROXY "0d 00 <%08x <%08x @24 <%08x @33 04 04 'sure' @384",
				   scene.device, scene.qp, handle));
	expect_bare_reply();
	tap_expect(BACK, RECORDED(EVENT "<%08x <%08x @28 01 @384", scene.device, scene.qp));
	expect_private(end_expect_event(scene.peer, WEIR_DEV_ESTABLISHED).private,
		       RECORDED("'sure'"));

	end_unlisten(client);
	expect_bare_call("0b", listener);
}

PROXY_TEST(proxy_socket, error_and_farewell)
{
	struct weir_listen_param param = {.group = "no.such.group"};

	CHECK(scene.client->driver->listen(scene.client->dev, "door", &param) == NULL);
	CHECK_MENTIONS(weir_last_error(), "allow_group 'no.such.group'");
	tap_expect(FORTH, RECORDED(PROXY "0a 00 <%08x @24 'no.such.group' @128 'door' @384",
				   scene.device));
	tap_expect(BACK, RECORDED(REPLY "@16 <ffffffea @128 'allow_group' ..*245"));

	daemon_stop(scene.daemon);
	scene.daemon = NULL;
	tap_expect(BACK, RECORDED(PROXY "82 00 @16 <ffffffed @128 'was stopped' @384"));
	CHECK_MENTIONS(end_expect_event(scene.client, WEIR_DEV_REMOVED).detail, "was stopped");
}
