/* SPDX-License-Identifier: BSD-3-Clause */

/* Hellos that are late, early or malformed, on every driver. */

#include "chan/chan.h"
#include "common/pattern.h"
#include "meddler.h"
#include "traffic.h"

#define VERSIONS_AT 4

static uint32_t
cut_in_half(uint8_t *hello, uint32_t length)
{
	memmove(hello + WIRE_HELLO_SIZE / 2, hello + length - WIRE_WORD_SIZE, WIRE_WORD_SIZE);
	return WIRE_HELLO_SIZE / 2 + WIRE_WORD_SIZE;
}

static uint32_t
scramble(uint8_t *hello, uint32_t length)
{
	pattern_fill(hello, length, 1, 0);
	return length;
}

static uint32_t
raise_versions(uint8_t *hello, uint32_t length)
{
	hello[VERSIONS_AT] = hello[VERSIONS_AT + 1] = 200;
	return length;
}

static struct link
request_beside(struct link other)
{
	struct probe *connector = probe_connect(other.a->node, &other.b->node->uri, NULL);

	return (struct link){connector, node_await_arrival(other.b->node)};
}

static void
expect_never_opened(struct probe *acceptor, int status, const char *reason)
{
	EXPECT_CLOSED(acceptor, status);
	CHECK_MENTIONS(probe_reason(acceptor), reason);
	CHECK_EQ(acceptor->events[WEIR_EVENT_CONNECTED], 0);
}

static void
expect_hello_refused(struct link bystander, uint32_t (*edit)(uint8_t *hello, uint32_t length),
		     int status, const char *reason)
{
	struct link link = request_beside(bystander);

	edit_next_send(link.a, edit);
	accept_onto(link.b, link.b->node, NULL);
	/* An acceptor answers a version that it lacks, and leaves the hanging up to the peer. */
	WAIT(probe_is_closed(link.b) || link.a->events[WEIR_EVENT_CONNECTED] != 0);
	probe_release(link.a);
	expect_never_opened(link.b, status, reason);
}

CHAN_TEST_WHOLE(handshake, each_bad_hello_ends_with_its_own_reason_beside_a_bystander)
{
	struct link bystander = request_pending(NULL);
	struct link mute;

	accept_onto(bystander.b, bystander.b->node, NULL);
	link_up(bystander.a, bystander.b);
	expect_hello_refused(bystander, cut_in_half, -EPROTO, "a malformed hello");
	expect_hello_refused(bystander, scramble, -EPROTO, "broke the protocol");
	expect_hello_refused(bystander, raise_versions, -EPROTONOSUPPORT, "versions 200 to 200");

	mute = request_beside(bystander);
	mute.a->node->frozen = true;
	accept_onto(mute.b, mute.b->node, "connect_timeout=50ms");
	world.hurried = true;
	expect_never_opened(mute.b, -ETIMEDOUT, "connect_timeout");
	mute.a->node->frozen = false;
	exchange(bystander, 10);
}

static struct weir_dev_event established;
static bool has_established;

static bool
keep_established(const struct weir_dev_event *event)
{
	if (event->type != WEIR_DEV_ESTABLISHED)
		return true;
	established = *event;
	__atomic_store_n(&has_established, true, __ATOMIC_RELEASE);
	return false;
}

CHAN_TEST_WHOLE(handshake, hello_that_overtakes_the_end_of_the_accept_is_kept)
{
	struct link link = request_pending(NULL);

	has_established = false;
	filter_events(link.b, keep_established);
	accept_onto(link.b, link.b->node, NULL);
	WAIT(link.b->chan->rx.heard_hello && __atomic_load_n(&has_established, __ATOMIC_ACQUIRE));
	CHECK_EQ(link.b->events[WEIR_EVENT_CONNECTED], 0);
	deliver_event(link.b, &established);
	exchange(link_up(link.a, link.b), 10);
}
