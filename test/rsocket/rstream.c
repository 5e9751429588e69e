/* SPDX-License-Identifier: BSD-3-Clause */

/* The other end of "rstream -T v" and "riostream -T v". */

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_common.h>

#include "peer.h"

#define GREETING_BYTES 16
#define NO_MARK 0xff

static const struct script *script;
static uint8_t *outgoing;
static uint8_t *incoming;

/* Each direction is one count of bytes, modulo 256, that runs on across tests and connections. */

static void
count_out(size_t length)
{
	static uint64_t position;

	for (size_t i = 0; i < length; i++)
		outgoing[i] = position + i;
	if (script->spoiled - position < length)
		outgoing[script->spoiled - position] ^= 1;
	position += length;
}

static void
count_in(size_t length)
{
	static uint64_t position;

	for (size_t i = 0; i < length; i++)
		if (incoming[i] != (uint8_t)(position + i))
			errx(1, "byte %" PRIu64 " is wrong", position + i);
	position += length;
}

static void
send_counted(uint32_t count, size_t length)
{
	while (count-- != 0) {
		count_out(length);
		link_write(outgoing, length);
	}
}

static void
receive_counted(uint32_t count, size_t length)
{
	while (count-- != 0) {
		link_read(incoming, length);
		count_in(length);
	}
}

static void
exchange(uint32_t count, size_t length, bool then_shut_down)
{
	if (!script->link.is_client)
		receive_counted(count, length);
	send_counted(count, length);
	if (then_shut_down)
		link_shutdown();
	if (script->link.is_client)
		receive_counted(count, length);
}

static void
test_stream(struct shape shape)
{
	exchange(1, GREETING_BYTES, false);
	for (uint32_t round = 1; round <= shape.rounds; round++)
		exchange(shape.count, shape.size, script->half_close && round == shape.rounds);
}

/* Only the last copy is counted, and its last byte tells the peer that it has come. */
static void
place_marked(struct shape shape, uint8_t mark)
{
	outgoing[shape.size - 1] = mark - 1;
	for (uint32_t copy = 1; copy < shape.count; copy++)
		link_place(outgoing, shape.size);
	count_out(shape.size - 1);
	outgoing[shape.size - 1] = mark;
	link_place(outgoing, shape.size);
}

static void
await_marked(struct shape shape, uint8_t mark)
{
	link_await(&incoming[shape.size - 1], mark);
	count_in(shape.size - 1);
}

/* riostream's greetings are outside the count, and hold whatever its buffer did. */
static void
greet_uncounted(void)
{
	uint8_t greeting[GREETING_BYTES] = {0};

	if (!script->link.is_client)
		link_read(greeting, sizeof(greeting));
	link_write(greeting, sizeof(greeting));
	if (script->link.is_client)
		link_read(greeting, sizeof(greeting));
}

static void
test_placement(struct shape shape)
{
	incoming[shape.size - 1] = NO_MARK;
	link_map(incoming, shape.size);
	greet_uncounted();
	for (uint32_t round = 0; round < shape.rounds; round++) {
		if (script->link.is_client) {
			place_marked(shape, 2 * round);
			await_marked(shape, 2 * round + 1);
		} else {
			await_marked(shape, 2 * round);
			place_marked(shape, 2 * round + 1);
		}
	}
	link_unmap();
}

static const struct {
	uint32_t size;
	uint32_t times;
} schedule[] = {{64, 100000}, {4096, 10000}, {65536, 1000}, {1 << 20, 100}};

static void
run_schedule(void (*test)(struct shape), bool in_turns)
{
	link_open();
	for (size_t i = 0; i < RTE_DIM(schedule); i++)
		test((struct shape){.rounds = in_turns ? schedule[i].times : 1,
				    .count = in_turns ? 1 : schedule[i].times,
				    .size = schedule[i].size});
	link_close();
}

static void
play(const struct script *given, void (*test)(struct shape))
{
	size_t size = RTE_MAX(given->shape.size, schedule[RTE_DIM(schedule) - 1].size);

	script = given;
	outgoing = calloc(1, size);
	incoming = calloc(1, size);
	if (outgoing == NULL || incoming == NULL)
		err(1, "buffers of %zu bytes", size);
	if (script->shape.size == 0) {
		run_schedule(test, true);
		if (!script->turns_only)
			run_schedule(test, false);
	} else {
		link_open();
		test(script->shape);
		link_close();
	}
	free(outgoing);
	free(incoming);
}

void
play_rstream(const struct script *given)
{
	play(given, test_stream);
}

void
play_riostream(const struct script *given)
{
	play(given, test_placement);
}
