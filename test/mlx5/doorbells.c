/* SPDX-License-Identifier: BSD-3-Clause */

/* Which register a post rings, how, and when. */

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "suite.h"

#define PLAIN 8
#define HALF 256

static struct connectx_doorbell
write_inline(struct pair pair, uint32_t length, uint16_t count)
{
	struct end *host = pair.a->conf.host ?: pair.a;
	struct weir_sge sge = end_sge(pair.a, 0, length);
	struct connectx_doorbell doorbell;
	struct weir_send_wr wrs[200];

	for (uint16_t i = 0; i < count; i++) {
		wrs[i] = remote_wr(i, WEIR_OP_WRITE, &sge, pair.b->mr, 0);
		wrs[i].flags = WEIR_WR_INLINE | (i + 1 == count ? WEIR_WR_SIGNAL : 0);
	}
	CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, count), count);
	doorbell = connectx_doorbell(qp_number(pair.a));
	CHECK_EQ(doorbell.count, 1);
	inbox_expect(&host->sends, count - 1, WEIR_STATUS_OK);
	return doorbell;
}

static struct pair
pair_beside(struct pair hosts)
{
	struct pair pair = {end_open((struct end_conf){.host = hosts.a}),
			    end_open((struct end_conf){.host = hosts.b})};

	ends_join(pair.a, pair.b, hosts.b);
	return pair;
}

/* Before its bytes, an inline WRITE has 36 of headers. */
MLX5_TEST(doorbells, only_a_lone_request_that_fits_goes_by_blueflame)
{
	struct pair pair = pair_open((struct end_conf){.depth = 200, .max_inline = 512});

	CHECK_EQ(write_inline(pair, 28, 1).bytes, 64);
	CHECK_EQ(write_inline(pair, 29, 1).bytes, 128);
	CHECK_EQ(write_inline(pair, HALF - 36, 1).bytes, HALF);
	CHECK_EQ(write_inline(pair, HALF - 35, 1).bytes, PLAIN);
	CHECK_EQ(write_inline(pair, 8, 2).bytes, PLAIN);
	CHECK_EQ(write_inline(pair, 8, 200).bytes, PLAIN);
	CHECK_EQ(write_inline(pair_open((struct end_conf){.options = "blueflame=off"}), 8, 1).bytes,
		 PLAIN);
}

MLX5_TEST(doorbells, qps_of_one_cq_take_turns_at_the_halves_of_one_register)
{
	struct pair first = pair_open((struct end_conf){0});
	struct pair second = pair_beside(first);
	const char *base = rings_of(qp_of(first.a)).bf.reg;

	for (size_t i = 0; i < 12; i++) {
		uint16_t count = i % 4 == 3 ? 2 : 1;

		CHECK(write_inline(i % 3 == 1 ? second : first, 8, count).at ==
		      base + i % 2 * HALF);
	}
}

/* libmlx5 has only 16 for QPs with no thread domain. */
MLX5_TEST(doorbells, each_cq_has_a_register_of_its_own)
{
	struct end *end = end_open((struct end_conf){0});
	struct weir_qp_conf conf = end->qp->conf;
	struct weir_qp *first = end->qp;
	struct weir_qp *qps[40];
	void *registers[40];

	for (size_t i = 0; i < RTE_DIM(qps); i++) {
		conf.send_cq = end->driver->create_cq(end->dev, END_DEPTH);
		CHECK(conf.send_cq != NULL);
		end->qp = qps[i] = end->driver->create_qp(end->dev, &conf);
		CHECK(qps[i] != NULL);
		registers[i] = rings_of(qp_of(end)).bf.reg;
		for (size_t j = 0; j < i; j++)
			CHECK(registers[j] != registers[i]);
	}
	end->qp = first;
	for (size_t i = 0; i < RTE_DIM(qps); i++) {
		struct weir_cq *cq = qps[i]->conf.send_cq;

		end->driver->destroy_qp(qps[i]);
		end->driver->destroy_cq(cq);
	}
}

/* Without write combining, libmlx5 gives all QPs one register, which has no halves. */
MLX5_TEST(doorbells, a_shared_register_gets_only_plain_ones)
{
	struct pair pair;

	connectx.has_no_own_registers = true;
	setenv("MLX5_SHUT_UP_BF", "1", 1);
	pair = pair_open((struct end_conf){0});
	unsetenv("MLX5_SHUT_UP_BF");
	for (int i = 0; i < 3; i++) {
		struct connectx_doorbell doorbell = write_inline(pair, 8, 1);

		CHECK(doorbell.bytes == PLAIN && doorbell.at == rings_of(qp_of(pair.a)).bf.reg);
	}

	/* A later QP of the same CQ may be luckier, and leaves the first as it was. */
	connectx.has_no_own_registers = false;
	CHECK_EQ(write_inline(pair_beside(pair), 8, 1).bytes, 64);
	CHECK_EQ(write_inline(pair, 8, 1).bytes, PLAIN);
}

static struct {
	struct mlx5dv_qp rings;
	void *page;
	uint32_t record;
	const void *address;
} trap;

static void
on_first_store(int number __rte_unused, siginfo_t *info, void *context __rte_unused)
{
	trap.record = be32toh(trap.rings.dbrec[MLX5_SND_DBR]);
	trap.address = info->si_addr;
	mprotect(trap.page, 1, PROT_READ | PROT_WRITE);
}

MLX5_TEST(doorbells, the_record_is_written_before_the_register_and_that_from_its_start)
{
	struct sigaction action = {.sa_sigaction = on_first_store, .sa_flags = SA_SIGINFO};
	struct pair pair = pair_open((struct end_conf){0});
	struct sigaction before;

	trap.rings = rings_of(qp_of(pair.a));
	trap.page = RTE_PTR_ALIGN_FLOOR(trap.rings.bf.reg, getpagesize());
	CHECK_EQ(sigaction(SIGSEGV, &action, &before), 0);
	for (uint16_t count = 1; count <= 2; count++) {
		const void *rung;

		CHECK_EQ(mprotect(trap.page, 1, PROT_READ), 0);
		rung = write_inline(pair, 100, count).at;
		CHECK(trap.address == rung);
		CHECK_EQ(trap.record, be32toh(trap.rings.dbrec[MLX5_SND_DBR]));
	}
	CHECK_EQ(sigaction(SIGSEGV, &before, NULL), 0);
}
