/* SPDX-License-Identifier: BSD-3-Clause */

/* Connection management. */

#include <poll.h>

#include "common/process.h"
#include "suite.h"

static struct pair
pair_listening(void)
{
	struct pair pair;

	pair.a = end_open((struct end_conf){0});
	pair.b = end_open((struct end_conf){0});
	end_listen(pair.b);
	return pair;
}

static struct weir_request *
request_from(struct pair pair)
{
	end_connect(pair.a, &pair.b->uri);
	return end_expect_event(pair.b, WEIR_DEV_REQUEST).request;
}

static struct weir_private
private_data(uint8_t length, uint32_t seed)
{
	struct weir_private private = {.length = length};

	pattern_fill(private.data, length, seed, 0);
	return private;
}

/* InfiniBand pads private data, so it may arrive longer than it left. */
static void
expect_private(const struct weir_dev_event *event, uint8_t length, uint32_t seed)
{
	CHECK_GE(event->private.length, length);
	CHECK_LE(event->private.length, WEIR_PRIVATE_MAX);
	CHECK(pattern_matches(event->private.data, length, seed, 0));
}

static void
expect_established(struct pair pair)
{
	end_expect_event(pair.a, WEIR_DEV_ESTABLISHED);
	end_expect_event(pair.b, WEIR_DEV_ESTABLISHED);
	fence(pair.a, pair.b);
	fence(pair.b, pair.a);
}

DRIVER_TEST(connect, private_data_travels_both_ways)
{
	const uint8_t lengths[] = {0, 1, WEIR_PRIVATE_MAX};

	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		struct pair pair = pair_listening();
		struct weir_dev_event event;

		pair.a->param.private = private_data(lengths[i], 1);
		pair.b->param.private = private_data(lengths[i], 2);
		end_connect(pair.a, &pair.b->uri);
		event = end_expect_event(pair.b, WEIR_DEV_REQUEST);
		expect_private(&event, lengths[i], 1);
		CHECK(event.detail[0] != '\0');
		end_accept(pair.b, event.request);
		event = end_expect_event(pair.a, WEIR_DEV_ESTABLISHED);
		expect_private(&event, lengths[i], 2);
	}
}

DRIVER_TEST(connect, rejection_carries_private_data_and_the_qp_still_flushes)
{
	struct pair pair = pair_listening();
	struct weir_private reason = private_data(WEIR_PRIVATE_MAX, 3);
	struct weir_dev_event event;

	end_recv(pair.a, 1, 0, 8);
	pair.b->driver->reject(request_from(pair), &reason);
	event = end_expect_event(pair.a, WEIR_DEV_REJECTED);
	expect_private(&event, WEIR_PRIVATE_MAX, 3);
	pair.a->driver->disconnect(pair.a->qp);
	inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_FLUSHED);
}

DRIVER_TEST(connect, unreachable_qp_keeps_its_receives_and_may_try_again)
{
	struct pair pair = pair_listening();
	struct uri nowhere = target_fresh_uri();

	end_recv(pair.a, 1, 0, 8);
	for (int attempt = 0; attempt < 3; attempt++) {
		end_connect(pair.a, &nowhere);
		CHECK_EQ(end_expect_event(pair.a, WEIR_DEV_UNREACHABLE).error, -ECONNREFUSED);
	}
	ends_join(pair.a, pair.b, pair.b);
	end_send(pair.b, 2, 0, 8);
	inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_OK);
}

DRIVER_TEST(connect, send_is_refused_before_the_qp_is_established)
{
	struct pair pair = pair_listening();

	end_expect_refusal(pair.a, send_wr(1, WEIR_OP_WRITE, NULL), EINVAL);
	end_accept(pair.b, request_from(pair));
	expect_established(pair);
}

DRIVER_TEST(connect, first_send_finds_a_receive_posted_before_the_accept)
{
	struct pair pair = pair_listening();

	end_recv(pair.b, 1, 0, 8);
	end_accept(pair.b, request_from(pair));
	end_expect_event(pair.a, WEIR_DEV_ESTABLISHED);
	end_send(pair.a, 2, 0, 8);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
}

DRIVER_TEST(connect, address_is_taken_until_its_listener_closes)
{
	struct pair pair = pair_listening();
	struct weir_listen_param param = {.context = pair.a};

	CHECK(pair.a->driver->listen(pair.a->dev, uri_address(&pair.b->uri), &param) == NULL);
	CHECK_EQ(rte_errno, EADDRINUSE);
	CHECK_MENTIONS(weir_last_error(), uri_address(&pair.b->uri));
	end_unlisten(pair.b);
	pair.a->uri = pair.b->uri;
	ends_join(pair.b, pair.a, pair.a);
}

DRIVER_TEST(connect, malformed_address_is_refused)
{
	const struct weir_driver *driver = weir_driver_for_spec(target->spec);

	CHECK_EQ(driver->check_address(""), -EINVAL);
	CHECK_EQ(driver->check_address("not/an address"), -EINVAL);
	CHECK_MENTIONS(weir_last_error(), "not/an address");
}

DRIVER_TEST(connect, request_outlives_its_listener)
{
	struct pair pair = pair_listening();
	struct weir_request *request = request_from(pair);

	end_unlisten(pair.b);
	end_accept(pair.b, request);
	expect_established(pair);
}

DRIVER_TEST(connect, request_outlives_its_device_and_goes_to_another)
{
	struct pair pair = pair_listening();
	struct weir_dev *doorman = weir_dev_open(target_spec(0), 0);
	struct weir_listen_param param = {.context = pair.b};
	struct weir_dev_listener *listener;
	struct weir_request *request;

	CHECK(doorman != NULL);
	end_unlisten(pair.b);
	listener = doorman->driver->listen(doorman, uri_address(&pair.b->uri), &param);
	CHECK(listener != NULL);
	request = request_from(pair);
	doorman->driver->unlisten(listener);
	doorman->driver->close(doorman);
	end_accept(pair.b, request);
	expect_established(pair);
}

static void
expect_refused(struct end *end)
{
	int error = end_expect_event(end, WEIR_DEV_UNREACHABLE).error;

	CHECK(error == -ECONNREFUSED || error == -ECONNABORTED);
}

DRIVER_TEST(connect, unseen_request_ends_with_its_listener)
{
	struct pair pair = pair_listening();

	end_connect(pair.a, &pair.b->uri);
	end_unlisten(pair.b);
	expect_refused(pair.a);
	CHECK_EQ(end_event_count(pair.b), 0);
}

DRIVER_TEST(connect, empty_rejection_is_as_if_nobody_listened)
{
	struct pair pair = pair_listening();

	pair.b->driver->reject(request_from(pair), &(struct weir_private){0});
	expect_refused(pair.a);
}

DRIVER_TEST(connect, accepting_a_peer_that_gave_up_ends_in_disconnected)
{
	struct pair pair = pair_listening();
	struct weir_request *request = request_from(pair);

	end_destroy_qp(pair.a);
	end_accept(pair.b, request);
	ENDS_WAIT(end_event_count(pair.b) != 0);
	if (pair.b->events[pair.b->events_taken].type == WEIR_DEV_ESTABLISHED)
		pair.b->events_taken++;
	end_expect_event(pair.b, WEIR_DEV_DISCONNECTED);
	CHECK_EQ(end_event_count(pair.a), 0);
}

DRIVER_TEST(connect, device_connects_to_itself)
{
	struct end *a = end_open((struct end_conf){0});
	struct end *b = end_open((struct end_conf){.host = a});

	ends_join(a, b, b);
	pattern_fill(a->memory, 1000, 6, 0);
	end_recv(b, 1, 1000, 1000);
	end_send(a, 2, 0, 1000);
	inbox_expect(&a->recvs, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(a->memory + 1000, 1000, 6, 0));
}

DRIVER_TEST(connect, completed_sends_arrive_ahead_of_the_flush)
{
	const uint32_t count = 10;
	struct pair pair = pair_default();

	end_recv_many(pair.b, END_DEPTH, KIB);
	pattern_fill(pair.a->memory, count * KIB, 7, 0);
	for (uint32_t i = 0; i < count; i++)
		end_send(pair.a, i, i * KIB, KIB);
	ENDS_WAIT(inbox_count(&pair.a->sends) == count);
	pair.a->driver->disconnect(pair.a->qp);
	end_destroy_qp(pair.a);
	CHECK_EQ(end_expect_event(pair.b, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_OK);
	pair.b->driver->disconnect(pair.b->qp);
	for (uint32_t i = 0; i < END_DEPTH; i++)
		inbox_expect(&pair.b->recvs, i, i < count ? WEIR_STATUS_OK : WEIR_STATUS_FLUSHED);
	CHECK(pattern_matches(pair.b->memory, count * KIB, 7, 0));
}

DRIVER_TEST(connect, send_that_the_peer_has_not_polled_for_survives_a_disconnect)
{
	struct pair pair = pair_default();
	struct weir_cq *cq = pair.a->sends.cq;
	struct weir_dev_event event;
	struct weir_wc wc;

	end_recv(pair.b, 1, 0, 100);
	end_send(pair.a, 2, 0, 100);
	STEP_UNTIL(pair.a->driver->next_event(&event), cq->poll(cq, &wc, 1) == 1, PATIENCE);
	CHECK_EQ(wc.status, WEIR_STATUS_OK);
	pair.a->driver->disconnect(pair.a->qp);
	end_destroy_qp(pair.a);
	STEP_UNTIL((void)0, pair.b->driver->next_event(&event), PATIENCE);
	CHECK(event.type == WEIR_DEV_DISCONNECTED && event.context == pair.b);
	pair.b->driver->disconnect(pair.b->qp);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
}

DRIVER_TEST(connect, crossing_disconnects_give_at_most_one_event_each)
{
	struct pair pair = pair_default();

	end_recv(pair.a, 1, 0, 8);
	end_recv(pair.b, 1, 0, 8);
	pair.a->driver->disconnect(pair.a->qp);
	pair.b->driver->disconnect(pair.b->qp);
	inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_FLUSHED);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_FLUSHED);
	ends_settle();
	CHECK_LE(end_event_count(pair.a), 1);
	CHECK_LE(end_event_count(pair.b), 1);
}

DRIVER_TEST(connect, destroyed_qp_gets_no_event)
{
	struct pair pair = pair_default();

	pair.a->driver->disconnect(pair.a->qp);
	end_destroy_qp(pair.b);
	ends_settle();
	CHECK_EQ(end_event_count(pair.b), 0);
}

static bool
event_is_announced(const struct weir_driver *driver)
{
	struct pollfd watch = {.events = POLLIN};

	if (driver->event_fd == NULL)
		return true;
	watch.fd = driver->event_fd();
	return poll(&watch, 1, 10) == 1;
}

DRIVER_TEST(connect, events_come_to_a_caller_that_only_waits_for_them)
{
	struct pair pair = pair_listening();
	const struct weir_driver *driver = pair.a->driver;
	struct weir_dev_event event;
	int established = 0;

	end_connect(pair.a, &pair.b->uri);
	STEP_UNTIL((void)0, event_is_announced(driver) && driver->next_event(&event), PATIENCE);
	CHECK_EQ(event.type, WEIR_DEV_REQUEST);
	end_accept(pair.b, event.request);
	for (uint64_t limit = target_now() + PATIENCE; established < 2;) {
		CHECK(target_now() < limit);
		if (event_is_announced(driver))
			while (driver->next_event(&event))
				established += event.type == WEIR_DEV_ESTABLISHED;
	}
}

DRIVER_TEST(connect, churn_leaks_no_descriptor)
{
	unsigned int baseline;
	struct pair pair;

	pair_default();
	ends_close();
	baseline = test_process_open_files();
	pair = pair_default();
	for (int round = 0, rounds = target_connections(200); round < rounds; round++) {
		fence(pair.a, pair.b);
		end_destroy_qp(round % 2 ? pair.a : pair.b);
		end_destroy_qp(round % 2 ? pair.b : pair.a);
		end_create_qp(pair.a);
		end_create_qp(pair.b);
		ends_join(pair.a, pair.b, pair.b);
	}
	ends_close();
	CHECK_EQ(test_process_open_files(), baseline);
}
