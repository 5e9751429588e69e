/* SPDX-License-Identifier: BSD-3-Clause */

#include "link.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <rte_common.h>
#include <rte_eal.h>

#include <weir.h>

#define PATIENCE_SECONDS 40

static struct link_settings settings;
static struct weir_poller *poller;
static struct weir_listener *listener;

static struct end {
	struct weir_stream *stream;
	bool closed;
} current, next;

void
link_init(const struct link_settings *given)
{
	settings = *given;
	if (weir_eal_init(0, NULL, settings.options, WEIR_EAL_KEEP_AFFINITY) < 0 ||
	    (poller = weir_poller_create(settings.options)) == NULL ||
	    (settings.dev != NULL && weir_poller_open_dev(poller, settings.dev) < 0))
		errx(1, "%s", weir_last_error());
	if (settings.is_client)
		return;
	listener = weir_stream_listen(poller, settings.uri, NULL, NULL);
	if (listener == NULL)
		errx(1, "%s", weir_last_error());
	warnx("listening at %s", settings.uri);
}

void
link_fini(void)
{
	weir_poller_destroy(poller);
	rte_eal_cleanup();
}

static void
print_counters(const struct weir_stream *stream)
{
	static const char *const keys[] = {"peer_is_weir",	"rnr",
					   "rx_bytes",		"rx_frames",
					   "rx_control_frames", "tx_bytes",
					   "tx_frames",		"tx_control_frames",
					   "tx_inline_frames",	"tx_grants_bare",
					   "tx_placed_bytes",	"tx_credit",
					   "tx_credit_bytes",	"tx_unsent_bytes"};
	char device[64];
	uint64_t value;

	if (weir_stream_get(stream, "device", device, sizeof(device)) < 0)
		errx(1, "%s", weir_last_error());
	printf("{\"device\": \"%s\"", device);
	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		if (weir_stream_get_u64(stream, keys[i], &value) < 0)
			errx(1, "%s", weir_last_error());
		printf(", \"%s\": %" PRIu64, keys[i], value);
	}
	puts("}");
}

static void
take_event(const struct weir_event *event)
{
	if (event->type == WEIR_EVENT_LISTENER_FAILED)
		errx(1, "the listener failed");
	/* A client's second connection can arrive before its first has closed here. */
	if (event->type == WEIR_EVENT_CONNECTED)
		next.stream = event->stream;
	if (event->type != WEIR_EVENT_CLOSED)
		return;
	if (event->status != 0) {
		print_counters(event->stream);
		errx(1, "the stream failed: %s", weir_stream_reason(event->stream));
	}
	(event->stream == current.stream ? &current : &next)->closed = true;
}

/* One turn of a wait that began at "since". Software RDMA needs a CPU too, hence the yield. */
static void
poll_for(const char *what, time_t since)
{
	struct weir_event events[8];
	uint16_t count = weir_poll(poller, events, RTE_DIM(events));

	for (uint16_t i = 0; i < count; i++)
		take_event(&events[i]);
	if (count != 0)
		return;
	sched_yield();
	if (time(NULL) - since <= PATIENCE_SECONDS)
		return;
	if (current.stream != NULL)
		print_counters(current.stream);
	errx(1, "waited %d s for %s", PATIENCE_SECONDS, what);
}

void
link_open(void)
{
	time_t since = time(NULL);

	if (settings.is_client && weir_stream_connect(poller, settings.uri, NULL, NULL) == NULL)
		errx(1, "%s", weir_last_error());
	while (next.stream == NULL)
		poll_for("a connection", since);
	warnx("connected");
	current = next;
	next = (struct end){0};
}

void
link_shutdown(void)
{
	weir_stream_shutdown(current.stream);
}

void
link_close(void)
{
	time_t since = time(NULL);
	char extra;

	weir_stream_close(current.stream);
	while (!current.closed)
		poll_for("the stream to close", since);
	if (weir_stream_read(current.stream, &extra, 1) != 0)
		errx(1, "the input does not end where it should");
	print_counters(current.stream);
	weir_stream_release(current.stream);
	current = (struct end){0};
}

/* Repeats a call, which is told how much is done, until it has moved all the bytes. */
static void
move_all(ssize_t (*call)(void *data, size_t length, size_t done), void *data, size_t length,
	 const char *what)
{
	time_t since = time(NULL);

	for (size_t done = 0; done < length;) {
		ssize_t moved = call((char *)data + done, length - done, done);

		if (moved > 0) {
			done += moved;
			since = time(NULL);
		} else if (moved == -EAGAIN) {
			poll_for(what, since);
		} else {
			errx(1, "%s while waiting for %s",
			     moved == 0 ? "the input ended" : strerror(-moved), what);
		}
	}
}

static ssize_t
read_some(void *data, size_t length, size_t done __rte_unused)
{
	return weir_stream_read(current.stream, data, length);
}

static ssize_t
write_some(void *data, size_t length, size_t done __rte_unused)
{
	return weir_stream_write(current.stream, data, length);
}

static ssize_t
place_some(void *data, size_t length, size_t done)
{
	return weir_stream_place(current.stream, data, length, done);
}

void
link_read(void *data, size_t length)
{
	move_all(read_some, data, length, "bytes");
}

void
link_write(const void *data, size_t length)
{
	move_all(write_some, (void *)data, length, "room to write");
}

void
link_place(const void *data, size_t length)
{
	move_all(place_some, (void *)data, length, "room to place");
}

void
link_map(void *data, size_t length)
{
	if (weir_stream_map(current.stream, data, length, 0) < 0)
		errx(1, "%s", weir_last_error());
}

void
link_unmap(void)
{
	if (!current.closed && weir_stream_unmap(current.stream, 0) < 0)
		errx(1, "%s", weir_last_error());
}

void
link_await(const uint8_t *byte, uint8_t value)
{
	time_t since = time(NULL);

	while (__atomic_load_n(byte, __ATOMIC_ACQUIRE) != value) {
		if (current.closed)
			errx(1, "the stream closed before %u was placed", value);
		poll_for("the peer to place its buffer", since);
	}
}
