/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Carries out requests. Each takes two steps, with a drawn delay before both: it
 * reaches the peer, and then it is acknowledged. So the peer's answer to a send
 * can overtake that send's completion, as it can on a real fabric.
 */

#include <string.h>

#include "base/clock.h"
#include "model.h"

static void *
remote_buffer(const struct sim_send *send)
{
	return (void *)(uintptr_t)send->wr.remote_addr;
}

static bool
local_buffers_allowed(struct sim_qp *qp, const struct sim_send *send)
{
	uint32_t access = send->wr.opcode == WEIR_OP_READ ? WEIR_ACCESS_LOCAL_WRITE : 0;

	if (send->wr.flags & WEIR_WR_INLINE)
		return true;
	for (uint16_t i = 0; i < send->wr.nb_sges; i++)
		if (!sim_local_allowed(qp->base.dev, &send->wr.sges[i], access))
			return false;
	return true;
}

/* Each step is one-to-one, so a change within one word always shows. */
static uint64_t
checksum_add(uint64_t sum, const uint8_t *bytes, uint32_t length)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t word;

	for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		sum = (sum ^ sum >> 32 ^ word) * odd;
	}
	while (length-- > 0)
		sum = (sum ^ *bytes++) * odd;
	return sum;
}

static uint64_t
checksum(const struct sim_send *send)
{
	uint64_t sum = 0;

	for (uint16_t i = 0; i < send->wr.nb_sges; i++)
		sum = checksum_add(sum, send->wr.sges[i].addr, send->wr.sges[i].length);
	return sum;
}

/* A QP that has failed sends nothing again, so its buffers are no longer at risk. */
bool
sim_send_is_intact(struct sim_qp *qp, const struct sim_send *send)
{
	if (qp->failed || !send->may_be_reread)
		return true;
	return local_buffers_allowed(qp, send) && checksum(send) == send->checksum;
}

static void
gather(struct sim_send *send, uint8_t *to)
{
	send->may_be_reread = !(send->wr.flags & WEIR_WR_INLINE);
	if (send->may_be_reread)
		send->checksum = checksum(send);
	for (uint16_t i = 0; i < send->wr.nb_sges; to += send->wr.sges[i++].length)
		memmove(to, send->wr.sges[i].addr, send->wr.sges[i].length);
}

static void
scatter(const struct sim_send *send, const uint8_t *from)
{
	for (uint16_t i = 0; i < send->wr.nb_sges; from += send->wr.sges[i++].length)
		memmove(send->wr.sges[i].addr, from, send->wr.sges[i].length);
}

static void
complete_arrival(struct sim_qp *peer, const struct sim_send *send, enum weir_opcode opcode)
{
	struct sim_cqe entry = {
		.wc = {.opcode = opcode, .length = send->length},
		.position = peer->peer->sq.executed + 1,
		.vouches = send->vouches,
	};

	if (send->wr.flags & WEIR_WR_IMM) {
		entry.wc.flags = WEIR_WR_IMM;
		entry.wc.imm = send->wr.imm;
	}
	sim_complete_recv(peer, entry);
}

static enum weir_status
refuse_arrival(struct sim_qp *peer, enum weir_status status)
{
	sim_complete_recv(peer, (struct sim_cqe){.wc.status = status});
	return WEIR_STATUS_LENGTH;
}

static enum weir_status
serve_send(struct sim_qp *peer, struct sim_send *send)
{
	const struct weir_sge *sge =
		&peer->rq.slots[peer->rq.used % peer->base.conf.recv_depth].sge;

	if (send->length > sge->length)
		return refuse_arrival(peer, WEIR_STATUS_LENGTH);
	if (sge->length != 0 && !sim_local_allowed(peer->base.dev, sge, WEIR_ACCESS_LOCAL_WRITE))
		return refuse_arrival(peer, WEIR_STATUS_LOCAL_ACCESS);
	gather(send, sge->addr);
	complete_arrival(peer, send, WEIR_OP_RECV);
	return WEIR_STATUS_OK;
}

static enum weir_status
serve_write(struct sim_qp *peer, struct sim_send *send)
{
	if (!sim_remote_allowed(peer->base.dev, send, WEIR_ACCESS_REMOTE_WRITE))
		return WEIR_STATUS_REMOTE_ACCESS;
	gather(send, remote_buffer(send));
	if (send->wr.flags & WEIR_WR_IMM)
		complete_arrival(peer, send, WEIR_OP_RECV_WRITE);
	return WEIR_STATUS_OK;
}

static enum weir_status
serve_read(struct sim_qp *peer, const struct sim_send *send)
{
	if (peer->param.read_depth == 0 ||
	    !sim_remote_allowed(peer->base.dev, send, WEIR_ACCESS_REMOTE_READ))
		return WEIR_STATUS_REMOTE_ACCESS;
	scatter(send, remote_buffer(send));
	return WEIR_STATUS_OK;
}

/* The responder's side. Returns its verdict. */
static enum weir_status
serve(struct sim_qp *peer, struct sim_send *send)
{
	bool has_imm = send->wr.flags & WEIR_WR_IMM;

	if (has_imm && !(peer->base.dev->caps.flags & WEIR_CAP_IMM))
		return WEIR_STATUS_PROTOCOL;
	if ((has_imm || send->wr.opcode == WEIR_OP_SEND) && peer->rq.used == peer->rq.posted)
		return WEIR_STATUS_RNR;
	if (send->wr.opcode == WEIR_OP_SEND)
		return serve_send(peer, send);
	return send->wr.opcode == WEIR_OP_WRITE ? serve_write(peer, send) : serve_read(peer, send);
}

/* Completes the request in hand, and so acknowledges those before it. */
static void
complete_current(struct sim_qp *qp, enum weir_status status)
{
	while (qp->sq.acked < qp->sq.executed)
		sim_complete_send(qp, WEIR_STATUS_OK);
	if (!qp->failed)
		sim_complete_send(qp, status);
}

/* As with verbs, the completion is all the notice that the requester gets. */
static void
fail_current(struct sim_qp *qp, enum weir_status status)
{
	complete_current(qp, status);
	sim_qp_fail(qp);
}

/* Without acknowledgements it is as on siw: the sender sees only that the peer hung up. */
static void
take_refusal(struct sim_qp *qp, const struct sim_send *send, enum weir_status verdict)
{
	bool acked = qp->base.dev->caps.flags & WEIR_CAP_ACKED;

	if (!acked || verdict != WEIR_STATUS_RNR)
		sim_qp_fault(qp->peer,
			     acked || verdict == WEIR_STATUS_REMOTE_ACCESS ? verdict
									   : WEIR_STATUS_BROKEN,
			     "");
	if (acked) {
		fail_current(qp, verdict);
		return;
	}
	if (send->wr.opcode != WEIR_OP_READ)
		complete_current(qp, WEIR_STATUS_OK);
	sim_qp_fault(qp, WEIR_STATUS_OK, "");
}

static bool
retry_after_rnr(struct sim_qp *qp, struct sim_send *send)
{
	if (!(qp->base.dev->caps.flags & WEIR_CAP_ACKED))
		return false;
	if (qp->param.rnr_retry < WEIR_RNR_RETRY_FOREVER &&
	    send->rnr_retries++ == qp->param.rnr_retry)
		return false;
	send->due = sim.now + sim_dev(qp->base.dev)->conf.rnr_delay;
	return true;
}

static bool
peer_answers(const struct sim_qp *qp)
{
	return qp->peer != NULL && !qp->peer->failed && !sim_is_silent(qp->peer) &&
	       !sim_is_silent(qp);
}

static void
wait_for_answer(struct sim_qp *qp, struct sim_send *send)
{
	uint64_t timeout =
		sim_dev(qp->base.dev)->conf.retry_timeout ?: qp->param.give_up_ms * WEIR_NS_PER_MS;

	if (send->give_up == 0)
		send->give_up = timeout == 0 ? SIM_NEVER : sim.now + timeout;
	if (sim.now >= send->give_up) {
		sim.stats.retry_timeouts++;
		fail_current(qp, WEIR_STATUS_PEER_LOST);
	}
}

/* Returns whether the request reached the peer, so that the next may follow. */
static bool
transmit(struct sim_qp *qp, struct sim_send *send)
{
	enum weir_status verdict = serve(qp->peer, send);

	if (qp->failed) /* The arrival overran a CQ that this QP shares. */
		return false;
	if (verdict == WEIR_STATUS_OK) {
		send->due = sim.now + sim_draw_delay(sim_dev(qp->base.dev));
		qp->sq.executed++;
		return true;
	}
	if (verdict == WEIR_STATUS_RNR)
		sim.stats.rnrs++;
	else
		sim.stats.access_errors++;
	if (verdict != WEIR_STATUS_RNR || !retry_after_rnr(qp, send))
		take_refusal(qp, send, verdict);
	return false;
}

static bool
execute_next(struct sim_qp *qp)
{
	struct sim_send *send = sim_send_at(qp, qp->sq.executed);

	if (qp->sq.executed == qp->sq.posted || send->due > sim.now ||
	    (qp->quirks & WEIR_SIM_HOLD_SENDS))
		return false;
	if (send->doom != WEIR_STATUS_OK) {
		fail_current(qp, send->doom);
	} else if (!local_buffers_allowed(qp, send)) {
		sim.stats.access_errors++;
		fail_current(qp, qp->base.dev->caps.flags & WEIR_CAP_ACKED
					 ? WEIR_STATUS_LOCAL_ACCESS
					 : WEIR_STATUS_BROKEN);
	} else if (!peer_answers(qp)) {
		wait_for_answer(qp, send);
	} else {
		return transmit(qp, send);
	}
	return false;
}

static void
run_qp(struct sim_qp *qp)
{
	while (!qp->failed && execute_next(qp))
		;
	while (!qp->failed && !(qp->quirks & WEIR_SIM_HOLD_ACKS) &&
	       qp->sq.acked < qp->sq.executed && sim_send_at(qp, qp->sq.acked)->due <= sim.now)
		sim_complete_send(qp, WEIR_STATUS_OK);
}

void
sim_wire_wake(struct sim_qp *qp)
{
	if (!qp->busy)
		TAILQ_INSERT_TAIL(&sim.busy, qp, busy_link);
	qp->busy = true;
}

void
sim_wire_forget(struct sim_qp *qp)
{
	if (qp->busy)
		TAILQ_REMOVE(&sim.busy, qp, busy_link);
	qp->busy = false;
}

/* Devices work whether or not their owners poll, so any poll moves them all. */
void
sim_wire_run(void)
{
	struct sim_qp *next;

	for (struct sim_qp *qp = TAILQ_FIRST(&sim.busy); qp != NULL; qp = next) {
		next = TAILQ_NEXT(qp, busy_link);
		run_qp(qp);
		if (qp->failed || qp->sq.acked == qp->sq.posted)
			sim_wire_forget(qp);
	}
}
