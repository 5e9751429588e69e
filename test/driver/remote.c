/* SPDX-License-Identifier: BSD-3-Clause */

/* WRITE and READ that succeed. */

#include "suite.h"

static void
transfer(struct pair pair, enum weir_opcode opcode, uint32_t length, const struct weir_mr *mr,
	 size_t offset)
{
	struct weir_sge sge = end_sge(pair.a, 1, length);

	end_post(pair.a, remote_wr(length, opcode, &sge, mr, offset));
	CHECK_EQ(inbox_expect(&pair.a->sends, length, WEIR_STATUS_OK).opcode, opcode);
}

DRIVER_TEST(remote, write_of_every_size_lands_without_a_receive)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST + 4 * KIB});

	for (uint32_t i = 0; i < RTE_DIM(sizes); i++) {
		pattern_fill(pair.a->memory + 1, sizes[i], i, 0);
		transfer(pair, WEIR_OP_WRITE, sizes[i], pair.b->mr, 5);
		fence(pair.a, pair.b);
		CHECK(pattern_matches(pair.b->memory + 5, sizes[i], i, 0));
		CHECK(is_all_zero(pair.b->memory, 5));
		CHECK(is_all_zero(pair.b->memory + 5 + sizes[i], 128));
	}
	CHECK_EQ(inbox_count(&pair.b->sends), 0);
}

DRIVER_TEST(remote, read_of_every_size_has_landed_when_it_completes)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST + 4 * KIB});

	for (uint32_t i = 0; i < RTE_DIM(sizes); i++) {
		pattern_fill(pair.b->memory + 5, sizes[i] + 128, i, 0);
		transfer(pair, WEIR_OP_READ, sizes[i], pair.b->mr, 5);
		CHECK(pattern_matches(pair.a->memory + 1, sizes[i], i, 0));
		CHECK(is_all_zero(pair.a->memory + 1 + sizes[i], 128));
	}
	CHECK_EQ(inbox_count(&pair.b->sends) + inbox_count(&pair.b->recvs), 0);
}

DRIVER_TEST(remote, empty_requests_ignore_key_and_address)
{
	struct pair pair = pair_default();
	const struct weir_mr nowhere = {.remote_addr = 1, .rkey = 0xbad};

	transfer(pair, WEIR_OP_WRITE, 0, &nowhere, 0);
	transfer(pair, WEIR_OP_READ, 0, &nowhere, 0);
	fence(pair.a, pair.b);
}

DRIVER_TEST(remote, registered_memory_is_reached_up_to_its_last_byte)
{
	struct pair pair = pair_default();
	uint8_t own[3000] = {0};
	uint8_t *bytes = own_or_allocated(pair.b, own);
	struct weir_mr *mr = pair.b->driver->reg_mr(pair.b->dev, bytes, sizeof(own), ACCESS_ALL);

	CHECK(mr != NULL && mr->addr == bytes && mr->length == sizeof(own));
	pattern_fill(pair.a->memory + 1, 1000, 9, 0);
	transfer(pair, WEIR_OP_WRITE, 1000, mr, 2000);
	fence(pair.a, pair.b);
	CHECK(is_all_zero(bytes, 2000) && pattern_matches(bytes + 2000, 1000, 9, 0));
	transfer(pair, WEIR_OP_READ, sizeof(own), mr, 0);
	CHECK_EQ(memcmp(pair.a->memory + 1, bytes, sizeof(own)), 0);
	pair.b->driver->dereg_mr(mr);
}

static void
expect_remote_access_refused(const struct end *end, void *addr, size_t length)
{
	CHECK(end->driver->reg_mr(end->dev, addr, length, WEIR_ACCESS_REMOTE_READ) == NULL);
	CHECK_EQ(rte_errno, ENOTSUP);
	CHECK(end->driver->reg_mr(end->dev, addr, length, ACCESS_ALL) == NULL);
	CHECK_EQ(rte_errno, ENOTSUP);
}

TEST_CASE(remote, memory_that_is_in_no_file_serves_only_locally, "proxy", driver_test_run)
{
	struct pair pair = pair_default();
	uint8_t own[3000];
	struct weir_sge sge = {.addr = own, .length = sizeof(own)};

	CHECK(has_cap(pair.a, WEIR_CAP_FILES_ONLY));
	expect_remote_access_refused(pair.a, own, sizeof(own));
	expect_remote_access_refused(pair.a, pair.b->memory, KIB);
	expect_remote_access_refused(pair.a, pair.a->memory + KIB, 4 * MIB);
	pattern_fill(pair.b->memory, sizeof(own), 1, 0);
	end_post(pair.a, remote_wr(1, WEIR_OP_READ, &sge, pair.b->mr, 0));
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	CHECK(pattern_matches(own, sizeof(own), 1, 0));
}

DRIVER_TEST(remote, write_with_immediate_uses_a_receive_and_completes_once)
{
	struct pair pair = pair_default();

	for (uint32_t length = 0; length <= 300000; length += 150000) {
		struct weir_sge sge = end_sge(pair.a, 0, length);
		struct weir_send_wr wr = remote_wr(1, WEIR_OP_WRITE, &sge, pair.b->mr, 64);
		struct weir_wc wc;

		wr.flags |= WEIR_WR_IMM;
		wr.imm = rte_cpu_to_be_32(length + 1);
		pattern_fill(sge.addr, length, length, 0);
		end_recv(pair.b, 2, 0, 64);
		end_post(pair.a, wr);
		wc = inbox_expect(&pair.b->recvs, 2, WEIR_STATUS_OK);
		if (has_cap(pair.a, WEIR_CAP_IMM)) {
			CHECK(wc.opcode == WEIR_OP_RECV_WRITE && wc.flags == WEIR_WR_IMM);
			CHECK_EQ(wc.imm, wr.imm);
			CHECK(wc.length == length || target_is_proxy());
		} else {
			CHECK(wc.opcode == WEIR_OP_RECV && wc.length == sizeof(wr.imm));
			CHECK_EQ(memcmp(pair.b->memory, &wr.imm, sizeof(wr.imm)), 0);
			memset(pair.b->memory, 0, sizeof(wr.imm));
		}
		CHECK(is_all_zero(pair.b->memory, 64));
		CHECK(pattern_matches(pair.b->memory + 64, length, length, 0));
		CHECK_EQ(inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK).opcode, WEIR_OP_WRITE);
	}
	fence(pair.a, pair.b);
}

static void
fill_with_immediates(struct weir_send_wr *wrs, uint32_t count, uint32_t first_id)
{
	for (uint32_t i = 0; i < count; i++)
		wrs[i] = (struct weir_send_wr){
			.id = first_id + i,
			.opcode = WEIR_OP_WRITE,
			.flags = WEIR_WR_IMM | WEIR_WR_SIGNAL,
			.imm = first_id + i,
		};
}

/* The depth is odd, so that the last slot is too little for a pair. */
DRIVER_TEST(remote, writes_with_immediates_give_back_exactly_the_slots_that_they_took)
{
	const uint32_t depth = 13;
	struct pair pair = pair_open((struct end_conf){.depth = depth});
	const uint32_t fit = has_cap(pair.a, WEIR_CAP_IMM) ? depth : depth / 2;
	const uint32_t *words = (const uint32_t *)pair.b->memory;
	struct weir_send_wr wrs[20];

	for (uint32_t first = 0; first < 10 * fit; first += fit) {
		end_recv_many(pair.b, fit, sizeof(*words));
		fill_with_immediates(wrs, RTE_DIM(wrs), first);
		CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, RTE_DIM(wrs)), fit);
		CHECK_EQ(rte_errno, EAGAIN);
		memset(wrs, 0, sizeof(wrs));
		for (uint32_t i = 0; i < fit; i++) {
			struct weir_wc wc = inbox_expect(&pair.b->recvs, i, WEIR_STATUS_OK);

			CHECK_EQ(has_cap(pair.a, WEIR_CAP_IMM) ? wc.imm : words[i], first + i);
			inbox_expect(&pair.a->sends, first + i, WEIR_STATUS_OK);
		}
	}
	fence(pair.a, pair.b);
}

DRIVER_TEST(remote, writes_with_immediates_flush_once_each)
{
	struct pair pair = pair_default();
	struct weir_send_wr wrs[3];

	fill_with_immediates(wrs, RTE_DIM(wrs), 0);
	pair.a->driver->disconnect(pair.a->qp);
	CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, RTE_DIM(wrs)), RTE_DIM(wrs));
	end_send(pair.a, RTE_DIM(wrs), 0, 1);
	for (uint32_t id = 0; id <= RTE_DIM(wrs); id++)
		inbox_expect(&pair.a->sends, id, WEIR_STATUS_FLUSHED);
}

DRIVER_TEST(remote, write_gathers_and_read_sees_it)
{
	struct pair pair = pair_default();
	struct weir_send_wr write = remote_wr(1, WEIR_OP_WRITE, NULL, pair.b->mr, 0);
	struct weir_sge sges[4];
	struct weir_sge back;

	write.sges = sges;
	for (; write.nb_sges < pair.a->qp->conf.max_sges; write.nb_sges++) {
		uint32_t i = write.nb_sges;

		sges[i] = end_sge(pair.a, MIB - (i + 1) * 100000, 70001);
		pattern_fill(sges[i].addr, 70001, 3, i * 70001);
	}
	back = end_sge(pair.a, 0, write.nb_sges * 70001);
	end_post(pair.a, write);
	end_post(pair.a, remote_wr(2, WEIR_OP_READ, &back, pair.b->mr, 0));
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	CHECK(pattern_matches(back.addr, back.length, 3, 0));
}

DRIVER_TEST(remote, reads_beyond_the_read_depth_wait_their_turn_in_both_directions)
{
	const uint32_t part = 256 * KIB;
	const uint32_t half = END_DEPTH * part;
	struct pair pair = pair_open((struct end_conf){.memory = 2 * half});
	struct end *ends[] = {pair.a, pair.b};

	for (uint32_t e = 0; e < 2; e++)
		pattern_fill(ends[e]->memory, half, e, 0);
	for (uint32_t n = 0; n < 2 * END_DEPTH; n++) {
		struct weir_sge sge = end_sge(ends[n % 2], half + n / 2 * part, part);

		end_post(ends[n % 2],
			 remote_wr(n, WEIR_OP_READ, &sge, ends[1 - n % 2]->mr, n / 2 * part));
	}
	for (uint32_t n = 0; n < 2 * END_DEPTH; n++)
		inbox_expect(&ends[n % 2]->sends, n, WEIR_STATUS_OK);
	for (uint32_t e = 0; e < 2; e++)
		CHECK(pattern_matches(ends[e]->memory + half, half, 1 - e, 0));
}

DRIVER_TEST(remote, send_completes_after_the_read_before_it)
{
	struct pair pair = pair_open((struct end_conf){.memory = LARGEST});
	struct weir_sge sge = end_sge(pair.a, 0, LARGEST);
	struct weir_send_wr read = remote_wr(1, WEIR_OP_READ, &sge, pair.b->mr, 0);

	pattern_fill(pair.b->memory, LARGEST, 4, 0);
	read.flags = 0;
	end_recv(pair.b, 3, 0, 1);
	end_post(pair.a, read);
	end_send(pair.a, 2, 0, 0);
	inbox_expect(&pair.a->sends, 2, WEIR_STATUS_OK);
	CHECK(pattern_matches(pair.a->memory, LARGEST, 4, 0));
}

/* The peer is not polled until the link is full, and the source changes after each post. */
TEST_CASE(remote, a_copied_write_leaves_at_once_or_not_at_all, "shm", driver_test_run)
{
	struct pair pair = pair_open((struct end_conf){.depth = 64, .memory = 2 * MIB});
	uint32_t length = pair.a->dev->caps.max_copy;
	struct weir_sge sge = end_sge(pair.a, 0, length);
	struct weir_send_wr wr;
	uint32_t taken = 0;

	for (;; taken++) {
		wr = remote_wr(taken, WEIR_OP_WRITE, &sge, pair.b->mr, (size_t)taken * length);
		wr.flags = WEIR_WR_COPY;
		pattern_fill(pair.a->memory, length, taken, 0);
		if (pair.a->qp->post_send(pair.a->qp, &wr, 1) == 0)
			break;
	}
	CHECK_EQ(rte_errno, EAGAIN);
	CHECK(taken > 0 && taken < 64);
	fence(pair.a, pair.b);
	for (uint32_t i = 0; i < taken; i++)
		CHECK(pattern_matches(pair.b->memory + (size_t)i * length, length, i, 0));
	CHECK(is_all_zero(pair.b->memory + (size_t)taken * length, length));
	end_post(pair.a, wr);
	sge.length = 2 * length;
	end_expect_refusal(pair.a, wr, EINVAL);
}

/* Returns whether the bytes were there before the peer was polled. */
static bool
write_to_shared_region(const char *options)
{
	const uint32_t length = 8 * KIB;
	struct end_conf conf = {.options = options};
	struct pair pair = {end_open(conf), end_open(conf)};
	struct weir_mr *mr = pair.b->driver->reg_mr(pair.b->dev, NULL, length + 1,
						    WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_SHARED);
	struct weir_sge sge = end_sge(pair.a, 0, length);
	bool early;

	pair.b->param.shared = mr;
	ends_join(pair.a, pair.b, pair.b);
	pattern_fill(pair.a->memory, length, 1, 0);
	end_post(pair.a, remote_wr(1, WEIR_OP_WRITE, &sge, mr, 1));
	early = !is_all_zero(mr->addr, length);
	inbox_expect(&pair.a->sends, 1, WEIR_STATUS_OK);
	fence(pair.a, pair.b);

	/* One byte past the end. */
	end_post(pair.a, remote_wr(2, WEIR_OP_WRITE, &sge, mr, 2));
	CHECK_EQ(end_expect_event(pair.b, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_REMOTE_ACCESS);
	CHECK(is_all_zero(mr->addr, 1) && pattern_matches((char *)mr->addr + 1, length, 1, 0));
	end_destroy_qp(pair.b);
	pair.b->driver->dereg_mr(mr);
	return early;
}

TEST_CASE(remote, a_shared_region_is_written_directly_and_within_its_bounds, "shm", driver_test_run)
{
	CHECK(write_to_shared_region("direct=on"));
	CHECK(!write_to_shared_region("direct=off"));
}
