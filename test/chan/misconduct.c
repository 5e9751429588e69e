/* SPDX-License-Identifier: BSD-3-Clause */

/* A peer that breaks the protocol ends its own channel, with a reason, and no other. */

#include "common/pattern.h"
#include "mock.h"
#include "traffic.h"

#define WINDOW 4

struct scene {
	struct node *node;
	struct link bystander;
	struct mock mock;
};

static void
scene_open(struct scene *scene)
{
	scene->bystander = link_open("window_min=4,window_max=4,connect_timeout=100ms");
	scene->node = scene->bystander.b->node;
}

static void
expect_verdict(struct scene *scene, struct probe *probe, int status, const char *reason)
{
	EXPECT_CLOSED(probe, status);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), reason);
	end_expect_event(scene->mock.end, WEIR_DEV_DISCONNECTED);
	exchange(scene->bystander, 10);
}

/* Hellos */

struct bad_hello {
	uint8_t offset;
	uint8_t count;
	uint8_t bytes[8];
	uint8_t length; /* Of the whole hello, or 0 for the usual. */
	int status;
	const char *reason;
};

static void
open_spoiled(struct mock *mock, const struct bad_hello *bad)
{
	mock_open(mock);
	memcpy(mock->hello + bad->offset, bad->bytes, bad->count);
	mock->hello_length = bad->length ?: mock->hello_length;
}

/* The application never hears of an accepted channel that did not open. */
static void
expect_turned_away(struct scene *scene)
{
	uint64_t failed = node_get(scene->node, "handshakes_failed");

	world.hurried = true;
	end_expect_event(scene->mock.end, WEIR_DEV_DISCONNECTED);
	WAIT(node_get(scene->node, "handshakes_failed") == failed + 1);
	world.hurried = false;
	CHECK(scene->node->arrival == NULL);
	exchange(scene->bystander, 10);
}

static void
expect_hellos_refused(const struct bad_hello *bad, size_t count)
{
	struct scene scene;

	scene_open(&scene);
	for (; count > 0; count--, bad++) {
		struct probe *probe;

		open_spoiled(&scene.mock, bad);
		probe = mock_accept(&scene.mock, scene.node);
		mock_hear_hello(&scene.mock);
		mock_send_hello(&scene.mock);
		expect_verdict(&scene, probe, bad->status, bad->reason);
		CHECK_EQ(probe->events[WEIR_EVENT_CONNECTED], 0);

		open_spoiled(&scene.mock, bad);
		mock_connect(&scene.mock, scene.node);
		mock_send_hello(&scene.mock);
		expect_turned_away(&scene);
	}
}

CHAN_TEST_ON_SIM(misconduct, malformed_hello)
{
	static const struct bad_hello hellos[] = {
		{0, 4, "HTTP", 0, -EPROTO, "malformed hello"},
		{0, 0, "", 22, -EPROTO, "malformed hello"},
		{4, 2, {3, 2}, 0, -EPROTO, "malformed hello"},	       /* Versions 3 to 2. */
		{32, 2, {0, 0}, 0, -EPROTO, "malformed hello"},	       /* No frames. */
		{34, 4, {0, 9, 0, 8}, 0, -EPROTO, "malformed hello"},  /* Windows of 9 to 8. */
		{36, 2, {0x80, 0}, 0, -EPROTO, "malformed hello"},     /* A window past the wrap. */
		{44, 4, {0, 1, 0, 9}, 52, -EPROTO, "malformed hello"}, /* A cut extension. */
		{44, 2, {0, 1}, 46, -EPROTO, "malformed hello"},
	};

	expect_hellos_refused(hellos, RTE_DIM(hellos));
}

CHAN_TEST_ON_SIM(misconduct, hello_with_no_common_version_or_unworkable_terms)
{
	static const struct bad_hello hellos[] = {
		{4, 2, {2, 7}, 0, -EPROTONOSUPPORT, "versions 2 to 7"},
		{6, 1, {2}, 0, -EPROTONOSUPPORT, "control reserve is 2"},
		{20, 4, {0, 0, 0, 0}, 0, -EPROTONOSUPPORT, "frame_size is 0"},
		{34, 2, {0, 1}, 0, -EPROTONOSUPPORT, "window_min is 1"},
		{40, 2, {0x10, 0}, 0, -EPROTONOSUPPORT, "4096"},
	};

	expect_hellos_refused(hellos, RTE_DIM(hellos));
}

CHAN_TEST_ON_SIM(misconduct, silence_or_data_in_place_of_a_hello)
{
	struct scene scene;
	struct probe *probe;

	scene_open(&scene);
	mock_open(&scene.mock);
	mock_connect(&scene.mock, scene.node);
	expect_turned_away(&scene);

	mock_open(&scene.mock);
	mock_connect(&scene.mock, scene.node);
	mock_send(&scene.mock, MOCK_WHOLE, "early", 5);
	expect_turned_away(&scene);

	mock_open(&scene.mock);
	probe = mock_accept(&scene.mock, scene.node);
	world.hurried = true;
	expect_verdict(&scene, probe, -ETIMEDOUT, "connect_timeout");
}

CHAN_TEST_ON_SIM(misconduct, request_that_is_not_weirs_is_rejected)
{
	const struct weir_private strangers[] = {{0}, {6, "GET / "}, {8, "WEIR\0\3hi"}};
	struct scene scene;

	scene_open(&scene);
	for (size_t i = 0; i < RTE_DIM(strangers); i++) {
		mock_open(&scene.mock);
		scene.mock.end->param.private = strangers[i];
		end_connect(scene.mock.end, &scene.node->uri);
		end_expect_event(scene.mock.end, WEIR_DEV_REJECTED);
	}
	CHECK_EQ(node_get(scene.node, "channels"), 1);
}

/* Frames */

struct frame_spec {
	uint8_t type;
	uint32_t length;
	uint8_t head[8];
	uint32_t total; /* If not 0, the frame ends with this length. */
};

struct offence {
	const char *reason;
	uint32_t count;
	struct frame_spec frames[2];
};

#define GOOD_FIRST                                                                                 \
	{                                                                                          \
		MOCK_FIRST, KIB + 4, {0}, 3 * KIB                                                  \
	}

static void
send_spec(struct mock *mock, const struct frame_spec *spec)
{
	uint8_t bytes[2 * FRAME] = {0};
	rte_be32_t total = rte_cpu_to_be_32(spec->total);

	memcpy(bytes, spec->head, sizeof(spec->head));
	if (spec->total != 0)
		memcpy(bytes + spec->length - sizeof(total), &total, sizeof(total));
	mock_send(mock, spec->type, bytes, spec->length);
}

/* A good message goes first, which must still be delivered. */
static struct probe *
join_and_send_one(struct scene *scene)
{
	struct probe *probe;

	mock_open(&scene->mock);
	probe = mock_join(&scene->mock, scene->node, true);
	mock_send(&scene->mock, MOCK_WHOLE, "good", 4);
	return probe;
}

static void
expect_only_the_good(struct probe *probe, uint16_t count)
{
	struct rte_mbuf *messages[BURST];

	CHECK_EQ(weir_rx_burst(probe->chan, messages, BURST), count);
	CHECK_EQ(rte_errno, ECONNRESET);
	for (uint16_t i = 0; i < count; i++)
		CHECK_EQ(messages[i]->pkt_len, 4);
	rte_pktmbuf_free_bulk(messages, count);
}

static void
expect_offences_caught(const struct offence *offence, size_t count)
{
	struct scene scene;

	scene_open(&scene);
	for (; count > 0; count--, offence++) {
		struct probe *probe = join_and_send_one(&scene);

		for (uint32_t i = 0; i < offence->count; i++)
			send_spec(&scene.mock, &offence->frames[i]);
		mock_send(&scene.mock, MOCK_WHOLE, "too late", 8);
		expect_verdict(&scene, probe, -EPROTO, offence->reason);
		expect_only_the_good(probe, 1);
	}
}

CHAN_TEST_ON_SIM(misconduct, malformed_packed_frame)
{
	static const struct offence offences[] = {
		{"bad count", 1, {{MOCK_PACKED, 0, {0}, 0}}},
		{"bad count", 1, {{MOCK_PACKED, 2, {0, 0}, 0}}},
		{"bad count", 1, {{MOCK_PACKED, 100, {0xff, 0xff}, 0}}},
		{"bad lengths", 1, {{MOCK_PACKED, 15, {0, 2, 0, 5, 0, 5}, 0}}},
		{"bad lengths", 1, {{MOCK_PACKED, 17, {0, 2, 0, 5, 0, 5}, 0}}},
		{"bad lengths", 1, {{MOCK_PACKED, 105, {0, 1, 0, 101}, 0}}},
	};

	expect_offences_caught(offences, RTE_DIM(offences));
}

CHAN_TEST_ON_SIM(misconduct, bad_fragments)
{
	static const struct offence offences[] = {
		{"out of turn", 1, {{MOCK_NEXT, KIB, {0}, 0}}},
		{"wrong length", 1, {{MOCK_FIRST, 100, {0}, 3 * KIB}}},
		{"out of range", 1, {{MOCK_FIRST, KIB + 4, {0}, KIB}}},
		{"out of range", 1, {{MOCK_FIRST, KIB + 4, {0}, MAX_MESSAGE + 1}}},
		{"out of range", 1, {{MOCK_FIRST, KIB + 4, {0}, UINT32_MAX}}},
		{"wrong length", 2, {GOOD_FIRST, {MOCK_NEXT, KIB - 1, {0}, 0}}},
		{"wrong length", 2, {{MOCK_FIRST, KIB + 4, {0}, KIB + 1}, {MOCK_NEXT, 2, {0}, 0}}},
		{"out of turn", 2, {GOOD_FIRST, GOOD_FIRST}},
		{"out of turn", 2, {GOOD_FIRST, {MOCK_WHOLE, 1, {0}, 0}}},
		{"out of turn", 2, {GOOD_FIRST, {MOCK_CLOSE, 0, {0}, 0}}},
	};

	expect_offences_caught(offences, RTE_DIM(offences));
}

CHAN_TEST_ON_SIM(misconduct, frames_too_long_of_no_type_or_out_of_turn)
{
	static const struct offence offences[] = {
		{"too long", 1, {{MOCK_WHOLE, KIB + 1, {0}, 0}}},
		{"unknown type", 1, {{0x07, 1, {0}, 0}}},
		{"hello out of turn", 1, {{MOCK_HELLO, 44, "WEIR", 0}}},
		{"after its close", 1, {{MOCK_CLOSE, 0, {0}, 0}}},
		{"close out of turn", 2, {{MOCK_CLOSE, 0, {0}, 0}, {MOCK_CLOSE, 0, {0}, 0}}},
	};

	expect_offences_caught(offences, RTE_DIM(offences));
}

CHAN_TEST_ON_SIM(misconduct, frame_with_no_credit_word_or_longer_than_a_receive)
{
	static const uint8_t bytes[FRAME + 100];
	struct scene scene;
	struct probe *probe;

	scene_open(&scene);
	probe = join_and_send_one(&scene);
	mock_send_raw(&scene.mock, bytes, 3);
	expect_verdict(&scene, probe, -EPROTO, "no credit word");

	world.device_may_object = true;
	probe = join_and_send_one(&scene);
	mock_send_raw(&scene.mock, bytes, sizeof(bytes));
	expect_verdict(&scene, probe, -EPROTO, "did not fit its receive");
	expect_only_the_good(probe, 1);
}

CHAN_TEST_ON_SIM(misconduct, data_beyond_its_credit)
{
	struct scene scene;
	struct probe *probe;

	scene_open(&scene);
	probe = join_and_send_one(&scene);
	for (int i = 0; i < WINDOW; i++)
		mock_send(&scene.mock, MOCK_WHOLE, "more", 4);
	expect_verdict(&scene, probe, -EPROTO, "beyond its credit");
	expect_only_the_good(probe, WINDOW);
}

CHAN_TEST_ON_SIM(misconduct, counts_that_retreat_or_leap)
{
	const struct {
		int limit;
		int control_seen;
	} moves[] = {{-1, 0}, {MOCK_WINDOW + 1, 0}, {0x8000, 0}, {0, -1}, {0, CONTROL_RESERVE + 1}};
	struct scene scene;

	scene_open(&scene);
	for (size_t i = 0; i < RTE_DIM(moves); i++) {
		struct probe *probe = join_and_send_one(&scene);

		scene.mock.limit += moves[i].limit;
		scene.mock.control_seen += moves[i].control_seen;
		mock_send(&scene.mock, MOCK_UPDATE, NULL, 0);
		expect_verdict(&scene, probe, -EPROTO, "retreats or leaps");
		expect_only_the_good(probe, 1);
	}
}

/* With RNR retry 0 this is an error at once, and not a stall. */
CHAN_TEST_ON_SIM(misconduct, grant_of_receives_that_were_never_posted)
{
	struct scene scene;
	struct probe *probe;

	world.device_may_object = true;
	scene_open(&scene);
	probe = join_and_send_one(&scene);
	scene.mock.limit += MOCK_WINDOW;
	mock_send(&scene.mock, MOCK_UPDATE, NULL, 0);
	CHECK_EQ(offer(probe, 2 * MOCK_WINDOW), 2 * MOCK_WINDOW);
	/* As on siw, a sender with no acknowledgements sees only that the peer hung up. */
	if (!(node_dev(scene.node)->caps.flags & WEIR_CAP_ACKED)) {
		expect_verdict(&scene, probe, -ECONNRESET, "without a clean close");
		return;
	}
	expect_verdict(&scene, probe, -EPROTO, "RNR");
	CHECK_EQ(probe_get(probe, "rnr"), 1);
}
