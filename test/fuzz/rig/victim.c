/* SPDX-License-Identifier: BSD-3-Clause */

#include "victim.h"

#include <stdlib.h>
#include <string.h>

#include <sanitizer/asan_interface.h>

#define GUARD_SIZE 64
#define OWN_BYTE 'v'

struct victim victim;

/* The guards are filled as well as poisoned, for copies that ASan does not follow. */
static uint8_t *
guarded_alloc(size_t length, uint8_t filling)
{
	uint8_t *guard = malloc(length + 2 * GUARD_SIZE);

	CHECK(guard != NULL);
	memset(guard, SECRET_BYTE, length + 2 * GUARD_SIZE);
	memset(guard + GUARD_SIZE, filling, length);
	ASAN_POISON_MEMORY_REGION(guard, GUARD_SIZE);
	ASAN_POISON_MEMORY_REGION(guard + GUARD_SIZE + length, GUARD_SIZE);
	return guard + GUARD_SIZE;
}

static void
guarded_free(uint8_t *bytes, size_t length)
{
	uint8_t *guard = bytes - GUARD_SIZE;

	ASAN_UNPOISON_MEMORY_REGION(guard, length + 2 * GUARD_SIZE);
	CHECK(is_all(guard, GUARD_SIZE, SECRET_BYTE));
	CHECK(is_all(bytes + length, GUARD_SIZE, SECRET_BYTE));
	free(guard);
}

void
victim_open(struct end_conf conf)
{
	conf.depth = VICTIM_DEPTH;
	conf.memory = 4 * KIB;
	victim = (struct victim){.end = end_open(conf)};
}

void
victim_export_regions(void)
{
	static const uint32_t rights[VICTIM_REGIONS] = {
		[VICTIM_READABLE] = WEIR_ACCESS_REMOTE_READ,
		[VICTIM_WRITABLE] = WEIR_ACCESS_REMOTE_WRITE,
		[VICTIM_BOTH] = ACCESS_ALL,
	};

	for (int i = 0; i < VICTIM_REGIONS; i++) {
		void *bytes =
			guarded_alloc(VICTIM_REGION, i == VICTIM_WRITABLE ? SECRET_BYTE : OWN_BYTE);

		victim.regions[i] = victim.end->driver->reg_mr(victim.end->dev, bytes,
							       VICTIM_REGION, rights[i]);
		CHECK(victim.regions[i] != NULL);
	}
}

struct soft_range
victim_draw_range(uint32_t length)
{
	const struct weir_mr *region = TAPE_PICK(victim.regions);
	uint32_t room = VICTIM_REGION - RTE_MIN(length, VICTIM_REGION);
	struct soft_range range = {region->remote_addr + tape_length(room), region->rkey, length};

	if (tape_rarely())
		range.addr += tape_flag() ? 1 : -1;
	return range;
}

/* Posting */

static struct weir_sge
queue_add(struct victim_queue *queue, enum weir_opcode opcode)
{
	uint32_t length = tape_length(tape_below(8) == 1 ? 70 * KIB : 5 * KIB);
	struct victim_buffer *buffer = &queue->buffers[queue->posted++ % VICTIM_DEPTH];

	*buffer = (struct victim_buffer){guarded_alloc(length, OWN_BYTE), length, opcode};
	return (struct weir_sge){buffer->bytes, length, 0};
}

static bool
queue_has_room(const struct victim_queue *queue)
{
	return queue->posted - queue->completed < VICTIM_DEPTH;
}

void
victim_post_recv(void)
{
	struct weir_recv_wr wr = {.id = victim.recvs.posted};

	if (!queue_has_room(&victim.recvs))
		return;
	wr.sge = queue_add(&victim.recvs, WEIR_OP_RECV);
	CHECK_EQ(victim.end->qp->post_recv(victim.end->qp, &wr, 1), 1);
}

static void
post_to_peer(struct weir_send_wr wr)
{
	if (victim.remote != NULL) {
		wr.remote_addr = victim.remote->remote_addr;
		wr.rkey = victim.remote->rkey;
	}
	end_post(victim.end, wr);
}

void
victim_write_from(struct weir_sge sge)
{
	struct victim_queue *sends = &victim.sends;

	if (!queue_has_room(sends))
		return;
	sends->buffers[sends->posted % VICTIM_DEPTH] =
		(struct victim_buffer){.opcode = WEIR_OP_WRITE};
	post_to_peer(send_wr(sends->posted++, WEIR_OP_WRITE, &sge));
}

static void
post_send(enum weir_opcode opcode)
{
	uint32_t id = victim.sends.posted;
	struct weir_sge whole = queue_add(&victim.sends, opcode);
	uint32_t first = tape_length(whole.length);
	struct weir_sge halves[] = {{whole.addr, first, 0},
				    {RTE_PTR_ADD(whole.addr, first), whole.length - first, 0}};
	struct weir_send_wr wr = send_wr(id, opcode, &whole);

	if (first > 0 && first < whole.length) {
		wr.sges = halves;
		wr.nb_sges = RTE_DIM(halves);
	}
	post_to_peer(wr);
}

void
victim_act(void)
{
	uint32_t choice = tape_below(8);

	if (choice < 4)
		victim_post_recv();
	else if (victim.established && queue_has_room(&victim.sends))
		post_send(RTE_MIN(choice - 4, (uint32_t)WEIR_OP_READ));
}

const struct victim_buffer *
victim_oldest(enum weir_opcode opcode)
{
	const struct victim_queue *queue = opcode == WEIR_OP_RECV ? &victim.recvs : &victim.sends;

	for (uint32_t id = queue->completed; id != queue->posted; id++)
		if (queue->buffers[id % VICTIM_DEPTH].opcode == opcode)
			return &queue->buffers[id % VICTIM_DEPTH];
	return NULL;
}

/* Checking */

static void
queue_pop(struct victim_queue *queue)
{
	const struct victim_buffer *buffer = &queue->buffers[queue->completed++ % VICTIM_DEPTH];

	if (buffer->bytes == NULL)
		return;
	if (buffer->opcode <= WEIR_OP_WRITE)
		CHECK(is_all(buffer->bytes, buffer->length, OWN_BYTE));
	CHECK(!holds_secret(buffer->bytes, buffer->length));
	guarded_free(buffer->bytes, buffer->length);
}

static void
queue_complete(struct victim_queue *queue, struct wc_inbox *inbox)
{
	while (inbox_count(inbox) != 0) {
		const struct victim_buffer *buffer =
			&queue->buffers[queue->completed % VICTIM_DEPTH];
		struct weir_wc wc = inbox_take(inbox);

		CHECK(queue->completed != queue->posted);
		CHECK_EQ(wc.id, queue->completed);
		CHECK_THAT(wc.status, <, WEIR_STATUS_COUNT);
		if (wc.status == WEIR_STATUS_OK && buffer->opcode != WEIR_OP_RECV)
			CHECK_EQ(wc.opcode, buffer->opcode);
		else if (wc.status == WEIR_STATUS_OK && wc.opcode == WEIR_OP_RECV)
			CHECK_LE(wc.length, buffer->length);
		else if (wc.status == WEIR_STATUS_OK && !victim.trusting)
			CHECK_EQ(wc.opcode, WEIR_OP_RECV_WRITE);
		queue_pop(queue);
	}
}

static void
take_request(const struct weir_dev_event *event)
{
	if (victim.answered || victim.rejects)
		victim.end->driver->reject(event->request, &victim.end->param.private);
	else
		end_accept(victim.end, event->request);
	if (!victim.answered)
		victim.heard = event->private;
	victim.answered = true;
}

static void
take_event(const struct weir_dev_event *event)
{
	CHECK_LE(event->private.length, WEIR_PRIVATE_MAX);
	CHECK(memchr(event->detail, '\0', sizeof(event->detail)) != NULL);
	CHECK_THAT(event->status, <, WEIR_STATUS_COUNT);
	if (event->type == WEIR_DEV_REQUEST) {
		take_request(event);
	} else if (event->type == WEIR_DEV_ESTABLISHED) {
		CHECK(victim.trusting || (!victim.established && !victim.ended));
		victim.established = true;
		if (!victim.answered)
			victim.heard = event->private;
	} else {
		CHECK(victim.trusting || (!victim.ended && event->type != WEIR_DEV_REMOVED));
		CHECK(victim.trusting || event->type != WEIR_DEV_UNREACHABLE || event->error < 0);
		victim.removed |= event->type == WEIR_DEV_REMOVED;
		victim.ended = true;
		victim.end->driver->disconnect(victim.end->qp);
	}
}

void
victim_step(void)
{
	struct end *end = victim.end;

	ends_step();
	queue_complete(&victim.sends, &end->sends);
	queue_complete(&victim.recvs, &end->recvs);
	while (end_event_count(end) != 0)
		take_event(&end->events[end->events_taken++ % END_EVENTS]);
}

static bool
is_idle(void)
{
	return victim.sends.completed == victim.sends.posted &&
	       victim.recvs.completed == victim.recvs.posted;
}

void
victim_close(void)
{
	struct end *end = victim.end;

	if (end->listener != NULL)
		end_unlisten(end);
	end->driver->disconnect(end->qp);
	STEP_PATIENTLY(victim_step(), is_idle() || (victim.trusting && tape.spoiled));
	end_destroy_qp(end);
	while (victim.sends.completed != victim.sends.posted)
		queue_pop(&victim.sends);
	while (victim.recvs.completed != victim.recvs.posted)
		queue_pop(&victim.recvs);
	for (int i = 0; i < VICTIM_REGIONS && victim.regions[i] != NULL; i++) {
		uint8_t *bytes = victim.regions[i]->addr;

		end->driver->dereg_mr(victim.regions[i]);
		CHECK(i != VICTIM_READABLE || is_all(bytes, VICTIM_REGION, OWN_BYTE));
		CHECK(i == VICTIM_WRITABLE || !holds_secret(bytes, VICTIM_REGION));
		guarded_free(bytes, VICTIM_REGION);
	}
}
