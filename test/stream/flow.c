/* SPDX-License-Identifier: BSD-3-Clause */

#include "flow.h"

#include <stdlib.h>

#include "common/rxe.h"

#define IOVS 4
#define SPOILED 0xee

static uint8_t buffer[FLOW_MAX];
static unsigned short seed[3];
static void *blocks[32];
static unsigned int nb_blocks;

/* Streams retry after an RNR, so only the device's own count shows one. */
static uint64_t
kernel_rnrs(void)
{
	return target_runs_on("rxe0") ? rnr_counts().sent : 0;
}

static void
run(void (*body)(void), bool split)
{
	uint64_t rnrs = kernel_rnrs();
	uint32_t hash = 0;

	for (const char *c = target->name; *c != '\0'; c++)
		hash = hash * 31 + *c;
	seed[0] = split;
	seed[1] = hash;
	seed[2] = hash >> 16;
	world_run_as(body, (struct world){.kind = WEIR_KIND_STREAM, .split = split});
	CHECK_EQ(kernel_rnrs(), rnrs);
	while (nb_blocks != 0)
		free(blocks[--nb_blocks]);
}

void
flow_run(void (*body)(void))
{
	run(body, false);
}

void
flow_run_split(void (*body)(void))
{
	run(body, true);
}

void *
memory_to_map(const struct node *node, size_t length)
{
	if (node_dev(node)->caps.flags & WEIR_CAP_FILES_ONLY) {
		struct weir_region *region = weir_region_alloc(node->tx_poller, length, 0);

		CHECK(region != NULL);
		return weir_region_addr(region);
	}
	CHECK(nb_blocks < RTE_DIM(blocks));
	blocks[nb_blocks] = calloc(1, length);
	CHECK(blocks[nb_blocks] != NULL);
	return blocks[nb_blocks++];
}

uint32_t
draw_below(uint32_t bound)
{
	return nrand48(seed) % bound;
}

uint32_t
draw_size(uint32_t max)
{
	uint32_t bound = 2u << draw_below(rte_fls_u32(max));

	return 1 + draw_below(RTE_MIN(bound, max));
}

/* Cuts the buffer's first bytes into entries, some of them empty. */
static void
cut_up(struct iovec iov[IOVS], size_t length)
{
	size_t at = 0;

	for (int i = 0; i < IOVS; i++) {
		size_t part = i == IOVS - 1 ? length - at : draw_size(length - at + 1) - 1;

		iov[i] = (struct iovec){buffer + at, part};
		at += part;
	}
}

/* Writing */

/* The caller's memory is free on return, so it is spoiled at once. */
static ssize_t
count_sent(struct probe *probe, ssize_t taken, size_t offered)
{
	CHECK_LE(taken, offered);
	CHECK(taken != 0 || offered == 0);
	if (taken > 0) {
		memset(buffer, SPOILED, taken);
		probe->sent += taken;
	}
	return taken;
}

ssize_t
put(struct probe *probe, size_t length)
{
	pattern_fill(buffer, length, probe->salt, probe->sent);
	return count_sent(probe, weir_stream_write(probe->stream, buffer, length), length);
}

static ssize_t
put_gathered(struct probe *probe, size_t length)
{
	struct iovec iov[IOVS];

	cut_up(iov, length);
	pattern_fill(buffer, length, probe->salt, probe->sent);
	return count_sent(probe, weir_stream_writev(probe->stream, iov, IOVS), length);
}

static ssize_t
put_in_ring(struct probe *probe, size_t length)
{
	void *run;
	ssize_t lent = weir_stream_reserve(probe->stream, &run);

	if (lent < 0)
		return lent;
	CHECK_GE(lent, 1);
	length = RTE_MIN(length, (size_t)lent);
	pattern_fill(run, length, probe->salt, probe->sent);
	CHECK_EQ(weir_stream_commit(probe->stream, length), 0);
	probe->sent += length;
	return length;
}

ssize_t
put_anyhow(struct probe *probe, size_t length)
{
	static ssize_t (*const forms[])(struct probe *, size_t) = {put, put_gathered, put_in_ring};

	return forms[draw_below(RTE_DIM(forms))](probe, length);
}

ssize_t
place(struct probe *probe, size_t length, uint64_t offset)
{
	ssize_t taken;

	pattern_fill(buffer, length, probe->salt, offset);
	taken = weir_stream_place(probe->stream, buffer, length, offset);
	CHECK_LE(taken, length);
	memset(buffer, SPOILED, length);
	return taken;
}

/* Reading */

static ssize_t
check_next(const struct probe *probe, const void *bytes, ssize_t got, size_t asked)
{
	CHECK_LE(got, asked);
	if (got <= 0)
		return got;
	CHECK_LE(probe->received + got, probe->peer->sent);
	if (!pattern_matches(bytes, got, probe->peer->salt, probe->received))
		FAIL("the %zd bytes from %u on are wrong", got, probe->received);
	return got;
}

static void
advance(struct probe *probe, size_t length)
{
	probe->received += length;
	test_arrivals++;
}

static ssize_t
count_received(struct probe *probe, ssize_t got, size_t asked)
{
	if (check_next(probe, buffer, got, asked) > 0)
		advance(probe, got);
	return got;
}

ssize_t
get(struct probe *probe, size_t length)
{
	return count_received(probe, weir_stream_read(probe->stream, buffer, length), length);
}

static ssize_t
get_scattered(struct probe *probe, size_t length)
{
	struct iovec iov[IOVS];

	cut_up(iov, length);
	return count_received(probe, weir_stream_readv(probe->stream, iov, IOVS), length);
}

/* Drops a part of what was seen, so that the next call sees the rest again. */
static ssize_t
consume_some(struct probe *probe, ssize_t seen)
{
	if (seen <= 0)
		return seen;
	seen -= draw_size(seen) - 1;
	CHECK_EQ(weir_stream_consume(probe->stream, seen), 0);
	advance(probe, seen);
	return seen;
}

static ssize_t
get_by_peeking(struct probe *probe, size_t length)
{
	ssize_t seen = weir_stream_peek(probe->stream, buffer, length);

	return consume_some(probe, check_next(probe, buffer, seen, length));
}

static ssize_t
get_from_ring(struct probe *probe, size_t length)
{
	const void *run = NULL;
	ssize_t lent = weir_stream_borrow(probe->stream, &run);

	return consume_some(probe, check_next(probe, run, RTE_MIN(lent, (ssize_t)length), length));
}

ssize_t
get_anyhow(struct probe *probe, size_t length)
{
	static ssize_t (*const forms[])(struct probe *, size_t) = {get, get_scattered,
								   get_by_peeking, get_from_ring};

	return forms[draw_below(RTE_DIM(forms))](probe, length);
}

ssize_t
drain(struct probe *probe)
{
	ssize_t got;

	while ((got = get(probe, FLOW_MAX)) > 0)
		;
	return got;
}

/* Waiting */

static bool
put_towards(struct probe *probe, uint32_t goal)
{
	ssize_t taken = put(probe, RTE_MIN(goal - probe->sent, 64 * KIB));

	CHECK(taken >= 0 || taken == -EAGAIN);
	return probe->sent == goal;
}

void
put_all(struct probe *probe, uint32_t length)
{
	uint32_t goal = probe->sent + length;

	WAIT(put_towards(probe, goal));
}

static bool
place_towards(struct probe *probe, uint64_t *offset, uint64_t end)
{
	ssize_t taken = place(probe, end - *offset, *offset);

	CHECK(taken > 0 || taken == -EAGAIN);
	*offset += RTE_MAX(taken, 0);
	return *offset == end;
}

void
place_all(struct probe *probe, size_t length, uint64_t offset)
{
	uint64_t end = offset + length;

	WAIT(place_towards(probe, &offset, end));
}

void
get_all(struct probe *probe)
{
	WAIT((drain(probe), probe->received == probe->peer->sent));
}

void
put_until_blocked(struct probe *probe, uint32_t piece)
{
	uint32_t before;

	do {
		before = probe->sent;
		WAIT(put(probe, piece) == -EAGAIN);
		settle();
	} while (probe->sent != before);
}

void
await_unread(struct probe *probe, uint32_t length)
{
	WAIT(probe_get(probe, "rx_unread_bytes") == length);
}

static void
expect_flowing(const struct probe *probe, ssize_t result)
{
	if (result <= 0 && result != -EAGAIN)
		FAIL("a call gave %zd amid traffic: %s", result, probe_reason(probe));
}

bool
flow_turn(struct probe *from, uint32_t goal, uint32_t max_size)
{
	for (uint32_t calls = draw_below(4); calls > 0 && from->sent < goal; calls--) {
		uint32_t size = draw_size(max_size);

		expect_flowing(from, put_anyhow(from, RTE_MIN(size, goal - from->sent)));
	}
	for (uint32_t calls = draw_below(4); calls > 0 && from->peer->received < goal; calls--)
		expect_flowing(from->peer, get_anyhow(from->peer, draw_size(max_size)));
	return from->peer->received == goal;
}

static uint32_t
size_for(uint32_t length)
{
	return RTE_MIN(length, 64 * KIB);
}

void
carry(struct probe *from, uint32_t length)
{
	uint32_t goal = from->sent + length;

	WAIT(flow_turn(from, goal, size_for(length)));
}

void
carry_both_ways(struct link link, uint32_t length)
{
	uint32_t goal_a = link.a->sent + length;
	uint32_t goal_b = link.b->sent + length;

	WAIT(flow_turn(link.a, goal_a, size_for(length)) +
		     flow_turn(link.b, goal_b, size_for(length)) ==
	     2);
}

void
expect_end_of_input(struct probe *probe)
{
	WAIT(drain(probe) != -EAGAIN);
	CHECK_EQ(get(probe, 1), 0);
	CHECK_EQ(probe->received, probe->peer->sent);
}

void
expect_clean_end(struct link link)
{
	WAIT((drain(link.a), drain(link.b), probe_is_closed(link.a) && probe_is_closed(link.b)));
	EXPECT_CLOSED(link.a, 0);
	EXPECT_CLOSED(link.b, 0);
	expect_end_of_input(link.a);
	expect_end_of_input(link.b);
	CHECK_EQ(link.a->discarded + link.b->discarded, 0);
	CHECK_EQ(probe_get(link.a, "rnr") + probe_get(link.b, "rnr"), 0);
}

void
close_cleanly(struct link link)
{
	weir_stream_close(link.a->stream);
	expect_clean_end(link);
}
