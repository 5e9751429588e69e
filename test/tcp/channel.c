/* SPDX-License-Identifier: BSD-3-Clause */

/* The same bad greetings, as an application sees them. The fixture checks for leaks. */

#include <sys/socket.h>

#include "chan/traffic.h"
#include "chan/wire.h"
#include "mock.h"

#define CHANNEL_TEST(name) TEST_CASE(channel, name, "tcp", world_run)

CHANNEL_TEST(each_bad_answer_closes_the_channel_with_its_reason)
{
	struct node *node = node_open_with("", IMPATIENT);
	struct uri uri = target_fresh_uri();
	int listener = mock_listen(&uri);
	struct bad_greeting bad;

	for (unsigned int i = 0; bad_greeting_at(i, ACCEPT, &bad); i++) {
		struct probe *probe = probe_connect(node, &uri, NULL);
		int fd = mock_answer_badly(listener, &bad);

		EXPECT_CLOSED(probe, bad.error);
		CHECK_MENTIONS(weir_chan_reason(probe->chan), bad.reason);
		mock_expect_hangup(fd);
		probe_release(probe);
	}
	mock_close_all();
}

CHANNEL_TEST(connect_timeout_ends_a_stalled_greeting_if_it_is_the_shorter)
{
	const struct bad_greeting stalled = {.bytes = {4, "WEIR"}};
	struct node *node = node_open_with("", "greeting_timeout=3600s");
	struct uri uri = target_fresh_uri();
	int listener = mock_listen(&uri);
	struct probe *probe = probe_connect(node, &uri, "connect_timeout=300ms");
	int fd;

	world.in_lockstep = true;
	fd = mock_answer_badly(listener, &stalled);
	EXPECT_CLOSED(probe, -ETIMEDOUT);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "connect_timeout");
	mock_expect_hangup(fd);
	mock_close_all();
}

CHANNEL_TEST(bad_requests_reach_no_application_and_harm_no_channel)
{
	struct link link = link_open_with("", IMPATIENT);
	struct node *server = link.b->node;
	struct bad_greeting bad;

	for (unsigned int i = 0; bad_greeting_at(i, REQUEST, &bad); i++) {
		mock_request_badly(&server->uri, &bad);
		exchange(link, 10);
		CHECK(server->arrival == NULL && node_get(server, "channels") == 1);
	}
	link_close(link_between(link.a->node, server));
}

/* Passes on what has come so far. */
static void
relay(int from, int to)
{
	struct bytes bytes;
	ssize_t size = recv(from, bytes.data, sizeof(bytes.data), MSG_DONTWAIT);

	if (size > 0)
		mock_write(to, bytes.data, size);
}

/* The mock stands between two channels, and accepts the connector before the listener has. */
CHANNEL_TEST(hello_sent_before_the_application_accepts_is_kept)
{
	const struct weir_private private = wire_private_encode(WIRE_CODE_NONE, "");
	const struct bytes request = greeting_of(REQUEST, 1, 1, private.length, 0);
	const struct bytes acceptance = plain_greeting(ACCEPT);
	struct uri uri = target_fresh_uri();
	int listener = mock_listen(&uri);
	struct probe *a = probe_connect(node_open(""), &uri, NULL);
	int near = mock_take_request(listener);
	struct node *server = node_open("");
	uint8_t early[GREETING_SIZE + WEIR_PRIVATE_MAX];
	struct probe *b;
	int far;

	node_listen(server, "accept=manual");
	far = mock_dial(&server->uri);
	mock_say(far, &request);
	mock_write(far, private.data, private.length);
	mock_say(near, &acceptance);
	WAIT(recv(near, early, HEADER_SIZE + 1, MSG_PEEK | MSG_DONTWAIT) > HEADER_SIZE);
	relay(near, far);
	b = node_await_arrival(server);
	CHECK_EQ(weir_chan_accept(b->chan, server->poller, NULL, b), 0);
	mock_read(far, early, GREETING_SIZE);
	mock_read(far, early + GREETING_SIZE, early[11]);
	STEP_UNTIL((step(), relay(far, near)), a->events[WEIR_EVENT_CONNECTED] != 0, PATIENCE);
	link_up(a, b);
	mock_close_all();
}
