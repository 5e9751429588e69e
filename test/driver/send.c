/* SPDX-License-Identifier: BSD-3-Clause */

/* SEND, in each of its forms. */

#include "suite.h"

#define IMMEDIATE RTE_BE32(0x01020304)

static struct weir_wc
expect_arrival(struct end *end, uint64_t id, size_t offset, uint32_t length, uint32_t seed)
{
	struct weir_wc wc = inbox_expect(&end->recvs, id, WEIR_STATUS_OK);

	CHECK_EQ(wc.opcode, WEIR_OP_RECV);
	CHECK_EQ(wc.length, length);
	CHECK(pattern_matches(end->memory + offset, length, seed, 0));
	return wc;
}

DRIVER_TEST(send, every_size_arrives_and_touches_nothing_else)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST + 4 * KIB});

	for (uint32_t i = 0; i < RTE_DIM(sizes); i++) {
		pattern_fill(pair.a->memory + 1, sizes[i], i, 0);
		end_recv(pair.b, i, 3, sizes[i] + 64);
		end_send(pair.a, UINT64_MAX - i, 1, sizes[i]);
		CHECK_EQ(expect_arrival(pair.b, i, 3, sizes[i], i).flags, 0);
		CHECK(is_all_zero(pair.b->memory, 3));
		CHECK(is_all_zero(pair.b->memory + 3 + sizes[i], 128));
		CHECK_EQ(inbox_expect(&pair.a->sends, UINT64_MAX - i, WEIR_STATUS_OK).opcode,
			 WEIR_OP_SEND);
	}
}

DRIVER_TEST(send, large_sends_cross_without_blocking_each_other)
{
	struct pair pair = pair_open((struct end_conf){.memory = 2 * LARGEST});
	struct end *ends[] = {pair.a, pair.b};

	for (uint32_t i = 0; i < 2; i++) {
		pattern_fill(ends[i]->memory, LARGEST, i, 0);
		end_recv(ends[i], 1, LARGEST, LARGEST);
	}
	for (uint32_t i = 0; i < 2; i++)
		end_send(ends[i], 2, 0, LARGEST);
	for (uint32_t i = 0; i < 2; i++) {
		expect_arrival(ends[i], 1, LARGEST, LARGEST, 1 - i);
		inbox_expect(&ends[i]->sends, 2, WEIR_STATUS_OK);
	}
}

DRIVER_TEST(send, immediate_arrives_or_is_refused)
{
	struct pair pair = pair_default();

	for (uint32_t length = 0; length <= 100000; length += 50000) {
		struct weir_sge sge = end_sge(pair.a, 0, length);
		struct weir_send_wr wr = send_wr(1, WEIR_OP_SEND, &sge);
		struct weir_wc wc;

		wr.flags |= WEIR_WR_IMM;
		wr.imm = length == 0 ? 0 : IMMEDIATE;
		if (!has_cap(pair.a, WEIR_CAP_IMM)) {
			end_expect_refusal(pair.a, wr, EINVAL);
			continue;
		}
		pattern_fill(sge.addr, length, length, 0);
		end_recv(pair.b, 2, 0, MIB);
		end_post(pair.a, wr);
		wc = expect_arrival(pair.b, 2, 0, length, length);
		CHECK_EQ(wc.flags, WEIR_WR_IMM);
		CHECK_EQ(wc.imm, wr.imm);
		inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	}
	fence(pair.a, pair.b);
}

static struct weir_send_wr
inline_wr(uint64_t id, const struct weir_sge *sge)
{
	struct weir_send_wr wr = send_wr(id, WEIR_OP_SEND, sge);

	wr.flags |= WEIR_WR_INLINE;
	return wr;
}

DRIVER_TEST(send, inline_is_copied_by_the_post_up_to_the_granted_size)
{
	struct pair pair = pair_default();
	uint8_t bytes[4 * KIB];
	struct weir_sge sge = {.addr = bytes};

	for (sge.length = 1; sge.length <= pair.a->qp->conf.max_inline; sge.length++) {
		pattern_fill(bytes, sge.length, sge.length, 0);
		end_recv(pair.b, 1, 0, sge.length);
		end_post(pair.a, inline_wr(2, &sge));
		memset(bytes, 0, sge.length);
		expect_arrival(pair.b, 1, 0, sge.length, sge.length);
		inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	}
	end_expect_refusal(pair.a, inline_wr(3, &sge), EINVAL);
	fence(pair.a, pair.b);
}

DRIVER_TEST(send, inline_is_copied_even_behind_a_long_send)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST + 4 * KIB});
	uint8_t bytes[4 * KIB];
	struct weir_sge sge = {.addr = bytes, .length = pair.a->qp->conf.max_inline};

	pattern_fill(bytes, sge.length, 7, 0);
	end_recv(pair.b, 1, 0, LARGEST);
	end_recv(pair.b, 2, LARGEST, 4 * KIB);
	end_send(pair.a, 1, 0, LARGEST);
	end_post(pair.a, inline_wr(2, &sge));
	memset(bytes, 0, sge.length);
	inbox_expect(&pair.b->recvs, 1, WEIR_STATUS_OK);
	expect_arrival(pair.b, 2, LARGEST, sge.length, 7);
}

/* Scatters one pattern backwards through memory, and returns its length. */
static uint32_t
fill_gather_list(struct end *end, struct weir_sge *sges, uint16_t count, uint32_t unit)
{
	uint32_t length = 0;

	for (uint16_t i = 0; i < count; length += sges[i++].length) {
		sges[i] = end_sge(end, (size_t)(count - i) * MIB + i, unit * (i + 1));
		pattern_fill(sges[i].addr, sges[i].length, unit, length);
	}
	return length;
}

DRIVER_TEST(send, gather_list_is_joined_in_order_up_to_the_granted_length)
{
	struct pair pair = pair_open((struct end_conf){.memory = 8 * MIB});
	struct weir_send_wr wr = send_wr(1, WEIR_OP_SEND, NULL);
	const uint32_t units[] = {1, 333, 200001};
	struct weir_sge sges[6];

	wr.sges = sges;
	for (wr.nb_sges = 1; wr.nb_sges <= pair.a->qp->conf.max_sges; wr.nb_sges++) {
		for (size_t i = 0; i < RTE_DIM(units); i++) {
			uint32_t length = fill_gather_list(pair.a, sges, wr.nb_sges, units[i]);

			end_recv(pair.b, 2, 0, length);
			end_post(pair.a, wr);
			memset(sges, 0, sizeof(sges)); /* The list itself is read by the post. */
			expect_arrival(pair.b, 2, 0, length, units[i]);
			inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
		}
	}
	fill_gather_list(pair.a, sges, wr.nb_sges, 1);
	end_expect_refusal(pair.a, wr, EINVAL);
}

DRIVER_TEST(send, inline_takes_a_gather_list)
{
	struct pair pair = pair_open((struct end_conf){.memory = 8 * MIB});
	struct weir_send_wr wr = inline_wr(1, NULL);
	struct weir_sge sges[4];
	uint32_t length;

	wr.sges = sges;
	wr.nb_sges = pair.a->qp->conf.max_sges;
	length = fill_gather_list(pair.a, sges, wr.nb_sges, 3);
	if (length > pair.a->qp->conf.max_inline) {
		end_expect_refusal(pair.a, wr, EINVAL);
		return;
	}
	end_recv(pair.b, 2, 0, length);
	end_post(pair.a, wr);
	expect_arrival(pair.b, 2, 0, length, 3);
}

static uint32_t
varied_length(uint32_t number)
{
	return number * 2654435761u % (number % 16 == 0 ? 32 * KIB : 300);
}

#define SLOT (32 * KIB)

static void
send_varied(struct pair pair, uint32_t first, uint32_t count)
{
	struct weir_recv_wr wrs[END_DEPTH];

	for (uint32_t i = 0; i < count; i++)
		wrs[i] = (struct weir_recv_wr){
			first + i, end_sge(pair.b, (first + i) % END_DEPTH * SLOT, SLOT)};
	CHECK_EQ(pair.b->qp->post_recv(pair.b->qp, wrs, count), count);
	end_await_receives(pair.b);
	for (uint32_t number = first; number < first + count; number++) {
		size_t offset = number % END_DEPTH * SLOT;

		pattern_fill(pair.a->memory + offset, varied_length(number), number, 0);
		end_send(pair.a, number, offset, varied_length(number));
	}
}

/* A daemon must have each receive before its send is posted, so it gets several at once. */
DRIVER_TEST(send, order_holds_while_the_queues_wrap)
{
	const uint32_t total = 70000;
	const uint32_t burst = target_is_proxy() ? 14 : 1;
	struct pair pair = pair_default();
	uint32_t posted = 0;

	for (uint32_t done = 0; done < total; done++) {
		for (; posted < total && posted + burst - done <= END_DEPTH; posted += burst)
			send_varied(pair, posted, burst);
		expect_arrival(pair.b, done, done % END_DEPTH * SLOT, varied_length(done), done);
		inbox_expect(&pair.a->sends, done, WEIR_STATUS_OK);
	}
}

DRIVER_TEST(send, buffer_may_be_reused_once_it_completes)
{
	struct pair pair = pair_default();

	end_recv_many(pair.b, 4, 200 * KIB);
	for (uint32_t i = 0; i < 4; i++) {
		pattern_fill(pair.a->memory, 200 * KIB, i, 0);
		end_send(pair.a, i, 0, 200 * KIB);
		inbox_expect(&pair.a->sends, i, WEIR_STATUS_OK);
	}
	for (uint32_t i = 0; i < 4; i++)
		expect_arrival(pair.b, i, i * 200 * KIB, 200 * KIB, i);
}

DRIVER_TEST(send, unregistered_memory_works_only_where_the_device_says_so)
{
	struct pair pair = pair_default();
	uint8_t bytes[1000];
	struct weir_sge sge = {bytes, sizeof(bytes), pair.a->mr->lkey};

	pattern_fill(bytes, sizeof(bytes), 5, 0);
	end_recv(pair.b, 1, 0, sizeof(bytes));
	end_post(pair.a, send_wr(2, WEIR_OP_SEND, &sge));
	if (has_cap(pair.a, WEIR_CAP_ANY_MEMORY)) {
		expect_arrival(pair.b, 1, 0, sizeof(bytes), 5);
		inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	} else {
		inbox_expect(&pair.a->sends, 2,
			     has_cap(pair.a, WEIR_CAP_ACKED) ? WEIR_STATUS_LOCAL_ACCESS
							     : WEIR_STATUS_BROKEN);
		CHECK(is_all_zero(pair.b->memory, sizeof(bytes)));
	}
}

DRIVER_TEST(send, on_demand_key_covers_all_memory_or_is_refused)
{
	struct pair pair = pair_default();
	struct weir_mr *all =
		pair.a->driver->reg_mr(pair.a->dev, NULL, SIZE_MAX, WEIR_ACCESS_ON_DEMAND);
	uint8_t bytes[1000];
	struct weir_sge sge = {.addr = bytes, .length = sizeof(bytes)};

	CHECK_EQ(all != NULL, has_cap(pair.a, WEIR_CAP_ON_DEMAND));
	if (all == NULL)
		return;
	sge.lkey = all->lkey;
	pattern_fill(bytes, sizeof(bytes), 5, 0);
	end_recv(pair.b, 1, 0, sizeof(bytes));
	end_post(pair.a, send_wr(2, WEIR_OP_SEND, &sge));
	expect_arrival(pair.b, 1, 0, sizeof(bytes), 5);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	pair.a->driver->dereg_mr(all);
}
