/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One-sided requests under TSan. Each of two ends has a thread for each CQ. Both READ
 * and WRITE at once, and are disconnected in mid-flow. In half the rounds their memory
 * is registered as a file, if the driver takes files.
 *
 * Usage: race DEVICE URI
 */

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_memory.h>

#include <weir.h>

#include "common/pattern.h"
#include "dev/dev.h"
#include "mem/file.h"

#define ROUNDS 10
#define REQUESTS 300 /* That each end completes in a round, before the disconnect. */
#define DEPTH 24u
#define SLOT (150u << 10)
#define TIME_LIMIT_S 120

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "line %d: not so: %s (%s)\n", __LINE__, #condition,        \
				weir_last_error());                                                \
			_exit(EXIT_FAILURE);                                                       \
		}                                                                                  \
	} while (0)

struct memory {
	uint8_t source[SLOT];
	uint8_t written[SLOT];
	uint8_t read[DEPTH][SLOT];
};

struct end {
	struct weir_qp_conf conf;
	struct weir_qp *qp;
	struct weir_dev *dev;
	struct weir_mr *file; /* Or NULL. */
	struct weir_mr *mr;
	int fd;
	struct memory *memory;
	const struct end *peer;
	uint32_t completed;
};

static const struct weir_driver *driver;
static struct end ends[2];

static uint32_t
length_of(uint32_t number)
{
	return number % 5 == 0 ? SLOT : number * 37 % 5000 + 1;
}

static void
post(const struct end *end, uint32_t number)
{
	bool is_read = number % 4 != 0;
	const struct memory *theirs = end->peer->memory;
	struct weir_sge sge = {is_read ? end->memory->read[number % DEPTH] : end->memory->source,
			       length_of(number), (end->file ?: end->mr)->lkey};
	const struct weir_send_wr wr = {
		.id = number,
		.sges = &sge,
		.nb_sges = 1,
		.opcode = is_read ? WEIR_OP_READ : WEIR_OP_WRITE,
		.flags = WEIR_WR_SIGNAL,
		.remote_addr = (uintptr_t)(is_read ? theirs->source : theirs->written),
		.rkey = end->peer->mr->rkey,
	};

	REQUIRE(end->qp->post_send(end->qp, &wr, 1) == 1);
}

/* A completed READ's buffer is ours again, flushed or not. */
static void
check(const struct end *end, const struct weir_wc *wc)
{
	uint8_t *bytes = end->memory->read[wc->id % DEPTH];

	if (wc->status == WEIR_STATUS_OK && wc->opcode == WEIR_OP_READ)
		REQUIRE(pattern_matches(bytes, length_of(wc->id), end->peer - ends, 0));
	memset(bytes, 0, length_of(wc->id));
}

static void *
requester_main(void *arg)
{
	struct end *end = arg;
	bool failed = false;
	struct weir_wc wc;

	for (uint32_t posted = 0, done = 0; !failed || done != posted; sched_yield()) {
		while (!failed && posted - done < DEPTH)
			post(end, posted++);
		while (end->conf.send_cq->poll(end->conf.send_cq, &wc, 1) == 1) {
			REQUIRE(wc.id == done++);
			check(end, &wc);
			failed |= wc.status != WEIR_STATUS_OK;
			REQUIRE(!failed || done > REQUESTS);
			__atomic_store_n(&end->completed, done, __ATOMIC_RELAXED);
		}
	}
	return NULL;
}

static void *
responder_main(void *arg)
{
	const struct end *end = arg;
	struct weir_wc wc;

	REQUIRE(end->qp->post_recv(end->qp, &(struct weir_recv_wr){0}, 1) == 1);
	while (end->conf.recv_cq->poll(end->conf.recv_cq, &wc, 1) == 0)
		sched_yield();
	REQUIRE(wc.status == WEIR_STATUS_FLUSHED);
	return NULL;
}

static struct weir_dev_event
await_event(enum weir_dev_event_type type)
{
	struct weir_dev_event event;

	while (!driver->next_event(&event))
		sched_yield();
	REQUIRE(event.type == type);
	return event;
}

static void
join_ends(const char *address)
{
	const struct weir_conn_param param = {.read_depth = DEPTH};

	for (struct end *end = ends; end < ends + 2; end++) {
		end->completed = 0;
		end->qp = driver->create_qp(end->dev, &end->conf);
		REQUIRE(end->qp != NULL);
	}
	driver->connect(ends[0].qp, address, &param);
	driver->accept(ends[1].qp, await_event(WEIR_DEV_REQUEST).request, &param);
	await_event(WEIR_DEV_ESTABLISHED);
	await_event(WEIR_DEV_ESTABLISHED);
}

static void
end_register(struct end *end, bool as_file)
{
	if (as_file) {
		end->file = driver->reg_file(end->dev, end->memory, sizeof(struct memory), end->fd,
					     true);
		REQUIRE(end->file != NULL);
	}
	end->mr = driver->reg_mr(end->dev, end->memory, sizeof(struct memory),
				 WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_REMOTE_WRITE |
					 WEIR_ACCESS_REMOTE_READ);
	REQUIRE(end->mr != NULL);
}

static void
end_deregister(struct end *end)
{
	driver->dereg_mr(end->mr);
	if (end->file != NULL)
		driver->dereg_mr(end->file);
	end->file = NULL;
}

/* Meanwhile the driver lends its files. */
static void
await_requests(const struct end *end)
{
	struct weir_dev_event event;

	while (__atomic_load_n(&end->completed, __ATOMIC_RELAXED) < REQUESTS) {
		REQUIRE(!driver->next_event(&event));
		usleep(200);
	}
}

static void
run_round(unsigned int quitter)
{
	pthread_t threads[4];

	for (unsigned int i = 0; i < RTE_DIM(threads); i++)
		REQUIRE(pthread_create(&threads[i], NULL, i < 2 ? requester_main : responder_main,
				       &ends[i % 2]) == 0);
	for (const struct end *end = ends; end < ends + 2; end++)
		await_requests(end);
	driver->disconnect(ends[quitter].qp);
	REQUIRE(await_event(WEIR_DEV_DISCONNECTED).status == WEIR_STATUS_OK);
	driver->disconnect(ends[!quitter].qp);
	for (unsigned int i = 0; i < RTE_DIM(threads); i++)
		pthread_join(threads[i], NULL);
	for (struct end *end = ends; end < ends + 2; end++) {
		REQUIRE(pattern_matches(end->memory->written, SLOT, end->peer - ends, 0));
		memset(end->memory->written, 0, SLOT);
		end_deregister(end);
		driver->destroy_qp(end->qp);
	}
}

static void
end_open(struct end *end, const char *device)
{
	struct weir_dev *dev = weir_dev_open(device, SOCKET_ID_ANY);
	struct weir_mapping mapping;

	REQUIRE(dev != NULL);
	end->dev = dev;
	end->fd = weir_sealed_file_create(&mapping, "race", sizeof(struct memory), false);
	end->conf = (struct weir_qp_conf){
		.send_cq = driver->create_cq(dev, DEPTH),
		.recv_cq = driver->create_cq(dev, 1),
		.send_depth = DEPTH,
		.recv_depth = 1,
		.max_sges = 1,
	};
	REQUIRE(end->fd >= 0 && end->conf.send_cq != NULL && end->conf.recv_cq != NULL);
	end->memory = (struct memory *)mapping.base;
	end->peer = &ends[end == ends];
	pattern_fill(end->memory->source, SLOT, end - ends, 0);
}

int
main(int argc, char **argv)
{
	struct weir_dev_listener *listener;
	const char *address;

	REQUIRE(argc == 3);
	driver = weir_driver_for_uri(argv[2], &address);
	REQUIRE(driver != NULL);
	alarm(TIME_LIMIT_S);
	for (struct end *end = ends; end < ends + 2; end++)
		end_open(end, argv[1]);
	listener = driver->listen(ends[1].dev, address, &(struct weir_listen_param){0});
	REQUIRE(listener != NULL);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		for (struct end *end = ends; end < ends + 2; end++)
			end_register(end, round % 4 < 2 && driver->reg_file != NULL);
		join_ends(address);
		run_round(round % 2);
	}
	driver->unlisten(listener);
	printf("race: %d rounds on %s, all as written\n", ROUNDS, argv[1]);
	return 0;
}
