/* SPDX-License-Identifier: BSD-3-Clause */

/* Greetings that stall, are malformed or come from a later release, at the driver interface. */

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/process.h"
#include "mock.h"

#define UNHEARD_MAX 256
#define UNANSWERED_MAX 1024

TCP_TEST(handshake, listener_drops_each_bad_request_with_its_reason_and_goes_on)
{
	struct end *end = end_open((struct end_conf){.options = IMPATIENT});
	struct bad_greeting bad;
	unsigned int files;

	end_listen(end);
	files = test_process_open_files();
	for (unsigned int i = 0; bad_greeting_at(i, REQUEST, &bad); i++) {
		log_capture();
		mock_request_badly(&end->uri, &bad);
		cr_assert(log_mentions(bad.reason), "the log lacks '%s'", bad.reason);
		mock_close_all();
		CHECK_EQ(test_process_open_files(), files);
		CHECK_EQ(end_event_count(end), 0);
	}
	mock_join(end);
}

TCP_TEST(handshake, connector_reports_each_bad_answer_and_may_try_again)
{
	struct end *end = end_open((struct end_conf){.options = IMPATIENT});
	struct end *good = end_open((struct end_conf){0});
	struct uri uri = target_fresh_uri();
	int listener = mock_listen(&uri);
	struct bad_greeting bad;

	for (unsigned int i = 0; bad_greeting_at(i, ACCEPT, &bad); i++) {
		struct weir_dev_event event;
		int fd;

		end_connect(end, &uri);
		fd = mock_answer_badly(listener, &bad);
		event = end_expect_event(end, WEIR_DEV_UNREACHABLE);
		CHECK_MENTIONS(event.detail, bad.reason);
		CHECK_EQ(event.error, bad.error);
		mock_expect_hangup(fd);
	}
	ends_join(end, good, good);
}

TCP_TEST(handshake, connector_gives_up_on_a_listener_that_never_answers)
{
	struct end *end = end_open((struct end_conf){.options = "answer_timeout=100ms"});
	struct uri uri = target_fresh_uri();
	struct weir_dev_event event;

	mock_listen(&uri);
	end_connect(end, &uri);
	event = end_expect_event(end, WEIR_DEV_UNREACHABLE);
	CHECK_EQ(event.error, -ETIMEDOUT);
	CHECK_MENTIONS(event.detail, "answer_timeout (100 ms)");
}

/* From a later release, with three bytes of private data and a SEND right behind it. */
static struct bytes
greeting_with_extras(uint8_t kind)
{
	struct bytes bytes = greeting_of(kind, 1, 9, 3, 4 + 4 + 1000);

	put_pattern(&bytes, 3, 1, 0);
	put_number(&bytes, 0x7001, 2);
	put_number(&bytes, 0, 2);
	put_number(&bytes, 0xffff, 2);
	put_number(&bytes, 1000, 2);
	put_pattern(&bytes, 1000, 2, 0);
	put_head(&bytes, (struct mock_frame){.type = SEND, .length = 100});
	put_pattern(&bytes, 100, 3, 0);
	return bytes;
}

static void
expect_private(struct weir_dev_event event)
{
	CHECK(event.private.length == 3 && pattern_matches(event.private.data, 3, 1, 0));
}

static void
expect_early_send(struct end *end)
{
	CHECK_EQ(inbox_expect(&end->recvs, 1, WEIR_STATUS_OK).length, 100);
	CHECK(pattern_matches(end->memory, 100, 3, 0));
}

TCP_TEST(handshake, listener_skips_extensions_and_keeps_data_sent_before_the_accept)
{
	const struct bytes bytes = greeting_with_extras(REQUEST);
	struct end *end = end_open((struct end_conf){0});
	struct weir_dev_event event;

	end_listen(end);
	mock_say(mock_dial(&end->uri), &bytes);
	event = end_expect_event(end, WEIR_DEV_REQUEST);
	expect_private(event);
	ends_settle();
	end_recv(end, 1, 0, 100);
	end_accept(end, event.request);
	expect_early_send(end);
}

TCP_TEST(handshake, connector_skips_extensions_and_keeps_data_whole_or_byte_by_byte)
{
	const struct bytes bytes = greeting_with_extras(ACCEPT);
	const size_t strides[] = {bytes.size, 1};
	struct uri uri = target_fresh_uri();
	int listener = mock_listen(&uri);

	for (size_t i = 0; i < RTE_DIM(strides); i++) {
		struct end *end = end_open((struct end_conf){0});
		int fd;

		end_recv(end, 1, 0, 100);
		end_connect(end, &uri);
		fd = mock_take_request(listener);
		for (size_t at = 0; at < bytes.size; at += strides[i], ends_step())
			mock_write(fd, bytes.data + at, strides[i]);
		expect_private(end_expect_event(end, WEIR_DEV_ESTABLISHED));
		expect_early_send(end);
	}
}

TCP_TEST(handshake, silent_peers_are_bounded_in_number_and_lock_nobody_out)
{
	struct end *end = end_open((struct end_conf){.options = "greeting_timeout=3600s"});
	const struct bytes later = plain_greeting(TRY_LATER);
	int fds[UNHEARD_MAX + 40];
	unsigned int files;

	end_listen(end);
	files = test_process_open_files();
	for (size_t i = 0; i < RTE_DIM(fds); i++, ends_step())
		fds[i] = mock_dial(&end->uri);
	for (size_t i = 0; i < RTE_DIM(fds) - UNHEARD_MAX; i++) {
		mock_expect(fds[i], &later);
		mock_expect_hangup(fds[i]);
	}
	CHECK_EQ(test_process_open_files() - files, RTE_DIM(fds) + UNHEARD_MAX);
	mock_join(end);
}

TCP_TEST(handshake, unanswered_requests_are_bounded_in_number)
{
	struct end *end = end_open((struct end_conf){0});
	const struct bytes request = plain_greeting(REQUEST);
	struct weir_request *waiting[UNANSWERED_MAX];

	end_listen(end);
	for (size_t i = 0; i < RTE_DIM(waiting); i++) {
		mock_say(mock_dial(&end->uri), &request);
		waiting[i] = end_expect_event(end, WEIR_DEV_REQUEST).request;
	}
	end_connect(end, &end->uri);
	CHECK_EQ(end_expect_event(end, WEIR_DEV_UNREACHABLE).error, -ECONNREFUSED);
	for (size_t i = 0; i < RTE_DIM(waiting); i++)
		end->driver->reject(waiting[i], &(struct weir_private){0});
	mock_join(end);
}

TCP_TEST(handshake, listener_that_ran_out_of_descriptors_says_so_and_recovers)
{
	struct end *end = end_open((struct end_conf){0});
	const struct bytes request = plain_greeting(REQUEST);
	struct rlimit limit;

	end_listen(end);
	log_capture();
	mock_say(mock_dial(&end->uri), &request);
	CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
	ends_settle();
	CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
	CHECK(log_mentions("ulimit -n"));
	end_accept(end, end_expect_event(end, WEIR_DEV_REQUEST).request);
	end_expect_event(end, WEIR_DEV_ESTABLISHED);
}

/* Returns why the end, with no descriptor to spare, cannot connect. */
static struct weir_dev_event
connect_starved(struct end *end, const struct uri *uri)
{
	struct weir_dev_event event;
	struct rlimit limit;

	CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
	end_connect(end, uri);
	event = end_expect_event(end, WEIR_DEV_UNREACHABLE);
	CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
	return event;
}

TCP_TEST(handshake, failure_does_not_repeat_an_address_that_was_given_in_numbers)
{
	const struct uri uri = target_fresh_uri();
	struct weir_dev_event event = connect_starved(end_open((struct end_conf){0}), &uri);

	CHECK_MENTIONS(event.detail, "ulimit -n");
	CHECK(strstr(event.detail, uri_address(&uri)) == NULL);
}
