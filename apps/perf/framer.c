/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/framer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "perf/payload.h"
#include "perf/test.h"

/* Bounds what a client can make the server allocate for each stream. */
#define BUFFER_MAX (1u << 20)

bool
framer_start(struct framer *framer, const struct perf_control *request)
{
	size_t length = RTE_ALIGN_CEIL(RTE_MIN(request->size, BUFFER_MAX), RTE_CACHE_LINE_SIZE);

	framer->size = request->size;
	framer->verify = request->verify;
	framer->copy_writes = request->copy & PERF_COPY_WRITE;
	framer->copy_reads = request->copy & PERF_COPY_READ;
	framer->buffer = aligned_alloc(RTE_CACHE_LINE_SIZE, length);
	if (framer->buffer == NULL)
		return false;
	payload_touch(framer->buffer, length);
	return true;
}

void
framer_free(struct framer *framer)
{
	free(framer->buffer);
}

static uint8_t *
buffer_position(const struct framer *framer)
{
	return framer->buffer + framer->offset % BUFFER_MAX;
}

/* From there to the end of the message, or of the buffer. */
static uint32_t
buffer_run(const struct framer *framer)
{
	return RTE_MIN(framer->size - framer->offset, BUFFER_MAX - framer->offset % BUFFER_MAX);
}

/* These four move the next part of a data message, and give its length as the library does. */

static ssize_t
write_part(struct framer *framer, uint64_t sequence)
{
	uint8_t *data = buffer_position(framer);
	uint32_t length = buffer_run(framer);

	if (framer->staged == framer->offset) {
		payload_write_part(data, length, sequence, framer->offset, framer->verify);
		framer->staged += length;
	}
	return weir_stream_write(framer->stream, data, length);
}

static ssize_t
commit_part(struct framer *framer, uint64_t sequence)
{
	void *data;
	ssize_t length = weir_stream_reserve(framer->stream, &data);
	int result;

	if (length < 0)
		return length;
	length = RTE_MIN((size_t)length, framer->size - framer->offset);
	payload_write_part(data, length, sequence, framer->offset, framer->verify);
	result = weir_stream_commit(framer->stream, length);
	return result < 0 ? result : length;
}

static void
check_part(struct framer *framer, const void *data, size_t length, uint64_t sequence)
{
	framer->wrong |=
		!payload_check_part(data, length, sequence, framer->offset, framer->verify);
}

static ssize_t
read_part(struct framer *framer, uint64_t sequence)
{
	uint8_t *data = buffer_position(framer);
	ssize_t length = weir_stream_read(framer->stream, data, buffer_run(framer));

	if (length > 0)
		check_part(framer, data, length, sequence);
	return length;
}

static ssize_t
borrow_part(struct framer *framer, uint64_t sequence)
{
	const void *data;
	ssize_t length = weir_stream_borrow(framer->stream, &data);

	if (length <= 0)
		return length;
	length = RTE_MIN((size_t)length, framer->size - framer->offset);
	check_part(framer, data, length, sequence);
	weir_stream_consume(framer->stream, length);
	return length;
}

/* Accounts for a part of a message of @size bytes. Gives 1 if more of it is to come. */
static int
advance(struct framer *framer, ssize_t moved, uint32_t size)
{
	if (moved < 0)
		return (int)moved;
	if (unlikely(moved == 0))
		return framer->offset == 0 ? -ENODATA : -EBADMSG;
	framer->offset += moved;
	if (framer->offset < size)
		return 1;
	framer->offset = 0;
	framer->staged = 0;
	return 0;
}

int
framer_send(struct framer *framer, uint64_t sequence)
{
	int result;

	do {
		ssize_t moved = framer->copy_writes ? write_part(framer, sequence)
						    : commit_part(framer, sequence);

		result = advance(framer, moved, framer->size);
	} while (result > 0);
	return result;
}

int
framer_receive(struct framer *framer, uint64_t sequence, uint64_t *errors)
{
	int result;

	do {
		ssize_t moved = framer->copy_reads ? read_part(framer, sequence)
						   : borrow_part(framer, sequence);

		result = advance(framer, moved, framer->size);
	} while (result > 0);
	if (unlikely(framer->wrong) && result == 0) {
		framer->wrong = false;
		++*errors;
	}
	return result;
}

int
framer_send_control(struct framer *framer, const struct perf_control *control)
{
	const uint32_t size = sizeof(framer->control.bytes);
	int result;

	if (framer->offset == 0)
		perf_control_pack(control, &framer->control);
	do {
		ssize_t moved =
			weir_stream_write(framer->stream, framer->control.bytes + framer->offset,
					  size - framer->offset);

		result = advance(framer, moved, size);
	} while (result > 0);
	return result;
}

int
framer_receive_control(struct framer *framer, struct perf_control *control)
{
	const uint32_t size = sizeof(framer->control.bytes);
	int result;

	do {
		ssize_t moved =
			weir_stream_read(framer->stream, framer->control.bytes + framer->offset,
					 size - framer->offset);

		result = advance(framer, moved, size);
	} while (result > 0);
	return result == 0 && !perf_control_unpack(&framer->control, control) ? -EBADMSG : result;
}

ssize_t
framer_discard(struct framer *framer)
{
	uint8_t unwanted[4096];
	ssize_t length = weir_stream_read(framer->stream, unwanted, sizeof(unwanted));

	return length == 0 ? -ENODATA : length;
}
