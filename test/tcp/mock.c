/* SPDX-License-Identifier: BSD-3-Clause */

#include "mock.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "common/inet.h"
#include "common/process.h"
#include "poller/control.h"

#define SOCKETS_MAX 4096

static bool is_ours[SOCKETS_MAX];
static FILE *log_file;

void
mock_close(int fd)
{
	is_ours[fd] = false;
	close(fd);
}

void
mock_close_all(void)
{
	for (int fd = 0; fd < SOCKETS_MAX; fd++)
		if (is_ours[fd])
			mock_close(fd);
	if (log_file == NULL)
		return;
	rte_log_set_level(weir_logtype, RTE_LOG_ERR);
	rte_openlog_stream(NULL);
	fclose(log_file);
	log_file = NULL;
}

void
mock_run(void (*body)(void))
{
	unsigned int files = test_process_open_files();
	struct rlimit limit;

	CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	limit.rlim_cur = SOCKETS_MAX;
	CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
	body();
	mock_close_all();
	ends_close();
	CHECK_EQ(test_process_open_files(), files);
}

void
log_capture(void)
{
	log_file = fdopen(memfd_create("log", MFD_CLOEXEC), "w");
	CHECK(log_file != NULL);
	rte_openlog_stream(log_file);
	rte_log_set_level(weir_logtype, RTE_LOG_INFO);
}

bool
log_mentions(const char *text)
{
	static char log[64 * KIB];
	ssize_t size = pread(fileno(log_file), log, sizeof(log), 0);

	return size > 0 && memmem(log, size, text, strlen(text)) != NULL;
}

/* The wire */

void
put_number(struct bytes *bytes, uint64_t value, unsigned int width)
{
	CHECK_LE(bytes->size + width, sizeof(bytes->data));
	while (width-- > 0)
		bytes->data[bytes->size++] = value >> (8 * width);
}

void
put_pattern(struct bytes *bytes, size_t length, uint32_t seed, size_t offset)
{
	CHECK_LE(bytes->size + length, sizeof(bytes->data));
	pattern_fill(bytes->data + bytes->size, length, seed, offset);
	bytes->size += length;
}

void
put_head(struct bytes *bytes, struct mock_frame frame)
{
	put_number(bytes, frame.type, 1);
	put_number(bytes, frame.flags, 1);
	put_number(bytes, frame.cause, 1);
	put_number(bytes, 0, 1);
	put_number(bytes, frame.length, 4);
	put_number(bytes, frame.imm, 4);
	if (frame.type != WRITE && frame.type != READ)
		return;
	put_number(bytes, frame.mr == NULL ? 0 : (uintptr_t)frame.mr->addr, 8);
	put_number(bytes, frame.mr == NULL ? 0 : frame.mr->rkey, 4);
	put_number(bytes, frame.range, 4);
}

struct bytes
greeting_of(uint8_t kind, uint8_t lowest, uint8_t highest, uint8_t private_length,
	    uint16_t extensions_length)
{
	struct bytes bytes = {8, "WEIR/TCP"};

	put_number(&bytes, lowest, 1);
	put_number(&bytes, highest, 1);
	put_number(&bytes, kind, 1);
	put_number(&bytes, private_length, 1);
	put_number(&bytes, extensions_length, 2);
	put_number(&bytes, 0, 6);
	return bytes;
}

struct bytes
plain_greeting(uint8_t kind)
{
	return greeting_of(kind, 1, 1, 0, 0);
}

/* Sockets */

static int
adopt(int fd)
{
	const int on = 1;

	CHECK(fd >= 0 && fd < SOCKETS_MAX);
	is_ours[fd] = true;
	CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0);
	CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0);
	return fd;
}

static union inet_address
address_of(const struct uri *uri)
{
	union inet_address found[INET_CHOICES_MAX];

	CHECK_EQ(weir_inet_resolve(uri_address(uri), found), 1);
	return found[0];
}

int
mock_dial(const struct uri *uri)
{
	union inet_address address = address_of(uri);
	int fd = adopt(socket(AF_INET, SOCK_STREAM, 0));

	CHECK(connect(fd, &address.any, inet_length(&address)) == 0);
	return fd;
}

int
mock_listen(const struct uri *uri)
{
	union inet_address address = address_of(uri);
	int fd = adopt(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));

	CHECK(bind(fd, &address.any, inet_length(&address)) == 0 && listen(fd, 8) == 0);
	return fd;
}

int
mock_take_request(int listener)
{
	uint8_t request[GREETING_SIZE + UINT8_MAX] = {0};
	int fd;

	ENDS_WAIT((fd = accept(listener, NULL, NULL)) >= 0);
	mock_read(adopt(fd), request, GREETING_SIZE);
	CHECK(memcmp(request, greeting_of(REQUEST, 1, 1, request[11], 0).data, GREETING_SIZE) == 0);
	mock_read(fd, request + GREETING_SIZE, request[11]);
	return fd;
}

int
mock_join(struct end *end)
{
	struct end *host = end->conf.host ?: end;
	const struct bytes request = plain_greeting(REQUEST);
	const struct bytes acceptance = plain_greeting(ACCEPT);
	int fd;

	if (host->listener == NULL)
		end_listen(host);
	fd = mock_dial(&host->uri);
	mock_say(fd, &request);
	end_accept(end, end_expect_event(host, WEIR_DEV_REQUEST).request);
	end_expect_event(end, WEIR_DEV_ESTABLISHED);
	mock_expect(fd, &acceptance);
	return fd;
}

/* Adds a system call's result to "done", and returns whether that has reached "size". */
static bool
has_moved(ssize_t result, size_t *done, size_t size)
{
	if (result == 0 || (result < 0 && errno != EAGAIN))
		FAIL("the connection ended after %zu of %zu bytes", *done, size);
	*done += RTE_MAX(result, 0);
	return *done == size;
}

void
mock_write(int fd, const void *data, size_t size)
{
	size_t done = 0;

	ENDS_WAIT(size == 0 || has_moved(send(fd, RTE_PTR_ADD(data, done), size - done,
					      MSG_DONTWAIT | MSG_NOSIGNAL),
					 &done, size));
}

void
mock_say(int fd, const struct bytes *bytes)
{
	mock_write(fd, bytes->data, bytes->size);
}

void
mock_read(int fd, void *data, size_t size)
{
	size_t done = 0;

	ENDS_WAIT(size == 0 ||
		  has_moved(recv(fd, RTE_PTR_ADD(data, done), size - done, MSG_DONTWAIT), &done,
			    size));
}

void
mock_expect(int fd, const struct bytes *bytes)
{
	struct bytes got;

	mock_read(fd, got.data, bytes->size);
	for (size_t at = 0; at < bytes->size; at++)
		if (got.data[at] != bytes->data[at])
			FAIL("byte %zu is %u, not %u", at, got.data[at], bytes->data[at]);
}

void
mock_expect_hangup(int fd)
{
	ssize_t got;
	uint8_t byte;

	ENDS_WAIT((got = recv(fd, &byte, 1, MSG_DONTWAIT)) >= 0 || errno != EAGAIN);
	CHECK_LE(got, 0);
}

/* Bad greetings */

static struct bytes
first_half(struct bytes bytes)
{
	bytes.size /= 2;
	return bytes;
}

static struct bytes
with_noise(struct bytes bytes, size_t length)
{
	put_pattern(&bytes, length, 99, 0);
	return bytes;
}

static struct bytes
with_overlong_extension(uint8_t kind)
{
	struct bytes bytes = greeting_of(kind, 1, 1, 0, 8);

	put_number(&bytes, 7, 2);
	put_number(&bytes, 5, 2);
	return with_noise(bytes, 4);
}

bool
bad_greeting_at(unsigned int index, uint8_t kind, struct bad_greeting *bad)
{
	const char *foreign = "first bytes are not Weir's";
	const struct bad_greeting all[] = {
		{first_half(plain_greeting(kind)), false, -ETIMEDOUT, "stopped after 10 bytes",
		 TRY_LATER},
		{with_noise(greeting_of(kind, 1, 1, 9, 0), 8), false, -ETIMEDOUT,
		 "stopped after 28 bytes", TRY_LATER},
		{first_half(plain_greeting(kind)), true, -EPROTO, "hung up 10 bytes into", 0},
		{{0}, true, -EPROTO, "hung up without a greeting", 0},
		{with_noise((struct bytes){0}, 64), false, -EPROTO, foreign, 0},
		{{20, "MPA ID Req Frame"}, false, -EPROTO, foreign, 0},
		{{3, "WEB"}, false, -EPROTO, foreign, 0},
		{greeting_of(kind, 2, 5, 0, 0), false, -EPROTONOSUPPORT,
		 "versions 2 to 5, and we speak 1 to 1", NO_VERSION},
		{greeting_of(kind, 1, 1, 57, 0), false, -EPROTO, "too long", 0},
		{greeting_of(kind, 1, 1, 0, 1025), false, -EPROTO, "too long", 0},
		{with_overlong_extension(kind), false, -EPROTO, "an extension runs past", 0},
		{plain_greeting(77), false, -EPROTO, "of kind 77", 0},
	};

	if (index < RTE_DIM(all))
		*bad = all[index];
	return index < RTE_DIM(all);
}

void
mock_request_badly(const struct uri *uri, const struct bad_greeting *bad)
{
	const struct bytes answer = plain_greeting(bad->answer);
	int fd;

	/* greeting_timeout must not start before all has been said. */
	weir_control_lock();
	fd = mock_dial(uri);
	mock_say(fd, &bad->bytes);
	if (bad->hangs_up)
		shutdown(fd, SHUT_WR);
	weir_control_unlock();
	if (bad->answer != 0)
		mock_expect(fd, &answer);
	mock_expect_hangup(fd);
	mock_close(fd);
}

int
mock_answer_badly(int listener, const struct bad_greeting *bad)
{
	int fd = mock_take_request(listener);

	weir_control_lock();
	mock_say(fd, &bad->bytes);
	if (bad->hangs_up)
		shutdown(fd, SHUT_WR);
	weir_control_unlock();
	return fd;
}
