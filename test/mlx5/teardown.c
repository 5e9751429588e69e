/* SPDX-License-Identifier: BSD-3-Clause */

/* Destroying a QP whose entries lie unread among those of others. */

#include "suite.h"

#define QPS 3
#define EACH 4
#define SLOT 128
#define NEWCOMER_ID 999

/* One end's CQ, for both queues of every QP, is just deep enough. */
struct scene {
	struct pair hosts;
	struct pair pairs[QPS];
};

static uint32_t
length_of(uint32_t id, uint32_t round)
{
	return (id * 7 + round * 13) % 70 + 1;
}

/* Each of the near QPs gets messages, short enough to come in their entries, and sends some. */
static void
fill_with_entries(const struct scene *scene, uint32_t round)
{
	memset(scene->hosts.a->memory, 0, (size_t)QPS * EACH * SLOT);
	for (uint32_t id = 0; id < QPS * EACH; id++) {
		struct pair pair = scene->pairs[id % QPS];

		pattern_fill(pair.b->memory + (size_t)id * SLOT, SLOT, id + round, 0);
		end_recv(pair.a, id, (size_t)id * SLOT, SLOT);
		end_send(pair.b, id, (size_t)id * SLOT, length_of(id, round));
		adapter_catch_up();
		end_post(pair.a, send_wr(id, WEIR_OP_WRITE, NULL));
		adapter_catch_up();
	}
}

static void
expect_survivors(struct end *host, uint32_t victim, uint32_t round)
{
	for (uint32_t id = 0; id < QPS * EACH; id++) {
		if (id % QPS == victim)
			continue;
		CHECK_EQ(inbox_expect(&host->sends, id, WEIR_STATUS_OK).length,
			 length_of(id, round));
		CHECK(pattern_matches(host->memory + (size_t)id * SLOT, length_of(id, round),
				      id + round, 0));
		CHECK_EQ(inbox_expect(&host->sends, id, WEIR_STATUS_OK).opcode, WEIR_OP_WRITE);
	}
	ends_step();
	CHECK_EQ(inbox_count(&host->sends), 0);
}

static void
replace_one(struct scene *scene, uint32_t round)
{
	const uint32_t victim = round % QPS;
	struct pair pair = scene->pairs[victim];
	uint32_t number = qp_number(pair.a);
	uint32_t unread = connectx_unread_entries();

	end_destroy_qp(pair.a);
	for (uint32_t id = victim; id < QPS * EACH; id += QPS)
		memset(pair.a->memory + (size_t)id * SLOT, 0, SLOT);
	end_create_qp(pair.a);
	CHECK_EQ(qp_number(pair.a), number);

	/* Either a newcomer's first post or the next poll comes first. */
	if (round % 2 == 0)
		end_recv(pair.a, NEWCOMER_ID, 0, 0);
	else
		CHECK_EQ(scene->hosts.a->sends.cq->poll(scene->hosts.a->sends.cq,
							&(struct weir_wc){0}, 0),
			 0);
	CHECK_EQ(connectx_unread_entries(), unread - 2 * EACH);
	expect_survivors(scene->hosts.a, victim, round);
	for (uint32_t id = victim; id < QPS * EACH; id += QPS)
		CHECK(is_all_zero(pair.a->memory + (size_t)id * SLOT, SLOT));

	end_expect_event(pair.b, WEIR_DEV_DISCONNECTED);
	end_destroy_qp(pair.b);
	end_create_qp(pair.b);
	ends_join(pair.a, pair.b, scene->hosts.b);
	if (round % 2 == 0) {
		end_post(pair.b, (struct weir_send_wr){.opcode = WEIR_OP_SEND});
		inbox_expect(&scene->hosts.a->sends, NEWCOMER_ID, WEIR_STATUS_OK);
	}
	scene->hosts.b->sends.taken = scene->hosts.b->sends.added;
}

MLX5_TEST(teardown, leaves_no_entry_for_the_next_qp_of_that_number_and_all_of_the_others)
{
	const struct end_conf conf = {.depth = EACH + 1, .cq_depth = 63, .one_cq = true};
	uint64_t scattered = connectx_scattered();
	struct scene scene = {.hosts = pair_open(conf)};

	for (uint32_t i = 0; i < QPS; i++) {
		scene.pairs[i].a =
			end_open((struct end_conf){.depth = conf.depth, .host = scene.hosts.a});
		scene.pairs[i].b =
			end_open((struct end_conf){.depth = conf.depth, .host = scene.hosts.b});
		ends_join(scene.pairs[i].a, scene.pairs[i].b, scene.hosts.b);
	}
	/* The entries fall on every place in the ring, and across its end. */
	for (uint32_t round = 0; round < 130; round++) {
		fill_with_entries(&scene, round);
		replace_one(&scene, round);
	}
	CHECK_GE(connectx_scattered() - scattered, 500);
}

/* The model ends the test if the CQ overruns. */
MLX5_TEST(teardown, gives_back_the_room_of_unread_entries)
{
	struct end *end = end_open((struct end_conf){.cq_depth = 2 * END_DEPTH, .one_cq = true});

	for (int round = 0; round < 20; round++) {
		end_destroy_qp(end);
		end_create_qp(end);
		end_recv_many(end, END_DEPTH, 8);
		end->driver->disconnect(end->qp);
		adapter_catch_up();
		CHECK_EQ(connectx_unread_entries(), END_DEPTH);
	}
}

MLX5_TEST(teardown, works_in_a_cq_of_several_parts)
{
	const struct end_conf conf = {.options = "max_cq_depth=20", .one_cq = true};
	struct end *host = end_open(conf);
	struct end *ends[5];

	for (uint32_t i = 0; i < RTE_DIM(ends); i++) {
		ends[i] = end_open((struct end_conf){.host = host});
		end_recv(ends[i], i, 0, 8);
		host->driver->disconnect(ends[i]->qp);
	}
	adapter_catch_up();
	for (uint32_t i = 0; i < RTE_DIM(ends); i++)
		if (i != 3)
			end_destroy_qp(ends[i]);
	inbox_expect(&host->sends, 3, WEIR_STATUS_FLUSHED);
	ends_step();
	CHECK(inbox_count(&host->sends) == 0 && connectx_unread_entries() == 0);
}
