/* SPDX-License-Identifier: BSD-3-Clause */

/* Carrying out requests, at both ends at once: a whole message is one step. */

#include <stdlib.h>
#include <time.h>

#include "model.h"

#define REQUESTS_PER_STEP 8
#define RNR_FOREVER 7
#define TIMEOUT_UNIT_NS UINT64_C(4096)

/* A syndrome, or one of the first two. */
enum outcome {
	TRY_AGAIN = -1,
	DONE = 0,
	LOCAL_LENGTH = 0x01,
	LOCAL_PROTECTION = 0x04,
	FLUSHED = 0x05,
	REMOTE_INVALID = 0x12,
	REMOTE_ACCESS = 0x13,
	REMOTE_OPERATION = 0x14,
	RETRIES_EXHAUSTED = 0x15,
	RNR_EXHAUSTED = 0x16,
};

static TAILQ_HEAD(, qp) busy = TAILQ_HEAD_INITIALIZER(busy);

void
qp_wake(struct qp *qp)
{
	if (!qp->is_busy)
		TAILQ_INSERT_TAIL(&busy, qp, busy_link);
	qp->is_busy = true;
}

void
qp_rest(struct qp *qp)
{
	if (qp->is_busy)
		TAILQ_REMOVE(&busy, qp, busy_link);
	qp->is_busy = false;
}

static void
qp_break(struct qp *qp)
{
	qp->state = IBV_QPS_ERR;
	qp_wake(qp);
}

static bool
may_touch(const struct qp *qp, struct piece piece, uint32_t rights)
{
	const struct region *region = table_find(&regions, (piece.key >> 8) - 2);

	return region != NULL && region->key == piece.key && region->pd == qp->pd &&
	       (region->access & rights) == rights && piece.address >= region->start &&
	       piece.length <= region->length &&
	       piece.address - region->start <= region->length - piece.length;
}

/* Of the first "length" bytes. */
static bool
may_touch_all(const struct qp *qp, const struct pieces *pieces, uint64_t length, uint32_t rights)
{
	for (uint32_t i = 0; length > 0; i++) {
		struct piece piece = pieces->list[i];

		if (piece.length > length)
			piece.length = length;
		if (!may_touch(qp, piece, rights))
			return false;
		length -= piece.length;
	}
	return true;
}

/* "to" has room for all of "from". */
static void
copy(const struct piece *to, const struct piece *from, uint64_t length)
{
	for (uint32_t filled = 0, taken = 0, part; length > 0; length -= part) {
		part = to->length - filled < from->length - taken ? to->length - filled
								  : from->length - taken;
		memmove(user_pointer(to->address + filled), user_pointer(from->address + taken),
			part);
		filled += part;
		taken += part;
		if (filled == to->length) {
			to++;
			filled = 0;
		}
		if (taken == from->length) {
			from++;
			taken = 0;
		}
	}
}

static enum outcome
refuse_receive(struct qp *peer, enum outcome own, enum outcome senders)
{
	complete_receive(peer, (struct connectx_entry){.kind = ENTRY_RECV_FAILED, .syndrome = own});
	qp_break(peer);
	return senders;
}

static enum outcome
deliver_send(struct qp *peer, const struct request *request)
{
	uint8_t bytes[64] = {0};
	struct connectx_entry entry = {
		.kind = request->opcode == OP_SEND ? ENTRY_SEND : ENTRY_SEND_IMM,
		.length = request->local.length,
		.imm = request->imm,
		.bytes = bytes,
	};
	struct pieces buffer;

	receive_read(peer, &buffer);
	/* An adapter need not look at a buffer that it does not write. */
	if (peer->scatters && entry.length > 0 && entry.length <= peer->recv_cq->entry_size / 2) {
		entry.format = entry.length <= 32 ? 1 : 2;
		buffer.list[0] = (struct piece){(uintptr_t)bytes, sizeof(bytes), 0};
	} else if (entry.length > buffer.length) {
		return refuse_receive(peer, LOCAL_LENGTH, REMOTE_INVALID);
	} else if (!may_touch_all(peer, &buffer, entry.length, IBV_ACCESS_LOCAL_WRITE)) {
		return refuse_receive(peer, LOCAL_PROTECTION, REMOTE_OPERATION);
	}
	copy(buffer.list, request->local.list, entry.length);
	complete_receive(peer, entry);
	return DONE;
}

/* An empty request needs no key. */
static enum outcome
deliver_access(struct qp *peer, const struct request *request)
{
	uint32_t right =
		request->opcode == OP_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	const struct piece *remote = &request->remote;

	if (!(peer->access & right) || (remote->length > 0 && !may_touch(peer, *remote, right))) {
		uverbs_raise(peer, IBV_EVENT_QP_ACCESS_ERR);
		qp_break(peer);
		return REMOTE_ACCESS;
	}
	if (request->opcode == OP_READ)
		copy(request->local.list, remote, remote->length);
	else
		copy(remote, request->local.list, remote->length);
	if (request->opcode == OP_WRITE_IMM)
		complete_receive(peer, (struct connectx_entry){.kind = ENTRY_WRITE_IMM,
							       .length = remote->length,
							       .imm = request->imm});
	return DONE;
}

static enum outcome
await_answer(struct qp *qp)
{
	struct timespec time;
	uint64_t now;

	clock_gettime(CLOCK_MONOTONIC, &time);
	now = time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
	qp->unanswered_since = qp->unanswered_since ?: now;
	if (now - qp->unanswered_since < (TIMEOUT_UNIT_NS << qp->timeout) * (qp->retries + 1))
		return TRY_AGAIN;
	return RETRIES_EXHAUSTED;
}

/* The sequence numbers keep a stale sender from a later QP with its peer's number. */
static bool
answers(const struct qp *peer, const struct qp *qp)
{
	return peer != NULL && (peer->state == IBV_QPS_RTR || peer->state == IBV_QPS_RTS) &&
	       peer->peer == qp->number && peer->recv_psn == qp->send_psn;
}

static enum outcome
attempt(struct qp *qp, const struct request *request)
{
	bool needs_receive = request->opcode != OP_WRITE && request->opcode != OP_READ;
	struct qp *peer = qp_find(qp->peer);

	if (qp->state == IBV_QPS_ERR)
		return FLUSHED;
	if (!request->is_inline &&
	    !may_touch_all(qp, &request->local, request->local.length,
			   request->opcode == OP_READ ? IBV_ACCESS_LOCAL_WRITE : 0))
		return LOCAL_PROTECTION;
	if (!answers(peer, qp))
		return await_answer(qp);
	if (needs_receive && receives_waiting(peer) == 0)
		return qp->rnr_retries == RNR_FOREVER || qp->rnrs++ < qp->rnr_retries
			       ? TRY_AGAIN
			       : RNR_EXHAUSTED;
	if (request->opcode == OP_SEND || request->opcode == OP_SEND_IMM)
		return deliver_send(peer, request);
	return deliver_access(peer, request);
}

static bool
qp_send_one(struct qp *qp)
{
	struct request request;
	enum outcome outcome;

	request_read(qp, qp->blocks_done, &request);
	outcome = attempt(qp, &request);
	if (outcome == TRY_AGAIN)
		return false;
	if (outcome != DONE)
		qp_break(qp);
	complete_send(
		qp, &request,
		(struct connectx_entry){.kind = outcome == DONE ? ENTRY_SENT : ENTRY_SEND_FAILED,
					.syndrome = outcome,
					.length = request.local.length});
	return true;
}

/* Returns whether it has more to do. */
static bool
qp_step(struct qp *qp)
{
	static unsigned int seed = 1;
	unsigned int left = rand_r(&seed) % REQUESTS_PER_STEP;

	while (left > 0 && qp->blocks_done != qp->blocks_rung && qp_send_one(qp))
		left--;
	for (; left > 0 && qp->state == IBV_QPS_ERR && receives_waiting(qp) > 0; left--)
		refuse_receive(qp, FLUSHED, FLUSHED);
	return qp->blocks_done != qp->blocks_rung ||
	       (qp->state == IBV_QPS_ERR && receives_waiting(qp) > 0);
}

bool
connectx_step(void)
{
	struct qp *next;
	bool is_busy;

	model_lock();
	for (struct qp *qp = TAILQ_FIRST(&busy); qp != NULL && !connectx.paused; qp = next) {
		bool has_more = qp_step(qp);

		next = TAILQ_NEXT(qp, busy_link);
		if (!has_more)
			qp_rest(qp);
	}
	is_busy = !TAILQ_EMPTY(&busy);
	model_unlock();
	return is_busy;
}
