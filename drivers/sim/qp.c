/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs: their life, what a post accepts, and the flush. */

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "model.h"

#define KNOWN_FLAGS (WEIR_WR_SIGNAL | WEIR_WR_INLINE | WEIR_WR_IMM | WEIR_WR_SURE)
#define REQUEST_MAX (UINT64_C(1) << 31) /* InfiniBand's limit. */

/* Also takes sends that arrived but are not acknowledged: their fate is unknown. */
static void
flush(struct sim_qp *qp)
{
	if (sim_dev(qp->base.dev)->removed)
		return;
	while (qp->sq.acked < qp->sq.posted)
		sim_complete_send(qp, WEIR_STATUS_FLUSHED);
	while (qp->rq.used < qp->rq.posted)
		sim_complete_recv(qp, (struct sim_cqe){.wc.status = WEIR_STATUS_FLUSHED});
}

void
sim_qp_fail(struct sim_qp *qp)
{
	qp->failed = true;
	flush(qp);
}

void
sim_qp_fault(struct sim_qp *qp, enum weir_status status, const char *detail)
{
	sim_cm_end(qp, status, detail);
	sim_qp_fail(qp);
}

static int
trigger_count(struct sim_trigger *trigger)
{
	return trigger->countdown != 0 && --trigger->countdown == 0 ? trigger->value : 0;
}

/* The trigger's value if it fires, "by_chance" if the rate does, or else 0. */
static int
injected_fault(struct sim_qp *qp, struct sim_trigger *trigger, uint64_t rate, int by_chance)
{
	int fault = trigger_count(trigger);

	if (fault == 0 && sim_draw_fault(sim_dev(qp->base.dev), rate))
		fault = by_chance;
	sim.stats.injected_faults += fault != 0;
	return fault;
}

static uint64_t
request_length(const struct weir_send_wr *wr)
{
	uint64_t length = 0;

	for (uint16_t i = 0; i < wr->nb_sges; i++)
		length += wr->sges[i].length;
	return length;
}

static bool
gather_list_is_valid(const struct sim_qp *qp, const struct weir_send_wr *wr)
{
	uint64_t limit = (wr->flags & WEIR_WR_INLINE) ? qp->base.conf.max_inline : REQUEST_MAX;

	if (wr->nb_sges > qp->base.conf.max_sges)
		return false;
	/* Some adapters take an entry of length 0 to mean 2 GiB. */
	for (uint16_t i = 0; i < wr->nb_sges; i++)
		if (wr->sges[i].length == 0)
			return false;
	return request_length(wr) <= limit;
}

static bool
lacks_imm(const struct sim_qp *qp, const struct weir_send_wr *wr)
{
	return (wr->flags & WEIR_WR_IMM) && !(qp->base.dev->caps.flags & WEIR_CAP_IMM);
}

static bool
send_is_valid(const struct sim_qp *qp, const struct weir_send_wr *wr)
{
	if (!(qp->established || qp->failed) || wr->opcode > WEIR_OP_READ ||
	    (wr->flags & ~KNOWN_FLAGS))
		return false;
	if (lacks_imm(qp, wr) && (wr->opcode != WEIR_OP_WRITE || qp->base.conf.send_depth < 2))
		return false;
	if (wr->opcode == WEIR_OP_READ &&
	    ((wr->flags & (WEIR_WR_IMM | WEIR_WR_INLINE)) || qp->param.read_depth == 0))
		return false;
	return gather_list_is_valid(qp, wr);
}

static int
send_refusal(struct sim_qp *qp, const struct weir_send_wr *wr)
{
	if (!send_is_valid(qp, wr)) {
		sim.stats.invalid_posts++;
		return EINVAL;
	}
	if (qp->sq.posted - qp->sq.freed + lacks_imm(qp, wr) >= qp->base.conf.send_depth) {
		sim.stats.full_posts++;
		return EAGAIN;
	}
	return injected_fault(qp, &qp->refuse_send, sim_dev(qp->base.dev)->conf.refuse_sends,
			      EAGAIN);
}

static int
recv_refusal(struct sim_qp *qp)
{
	if (qp->rq.posted - qp->rq.freed == qp->base.conf.recv_depth) {
		sim.stats.full_posts++;
		return EAGAIN;
	}
	return injected_fault(qp, &qp->refuse_recv, sim_dev(qp->base.dev)->conf.refuse_recvs,
			      EAGAIN);
}

/* Gives the newest request a gather list, and inline bytes, that outlive the post. */
static void
keep_gather_list(struct sim_qp *qp, struct weir_send_wr *wr)
{
	size_t slot = qp->sq.posted % qp->base.conf.send_depth;
	struct weir_sge *sges = &qp->sq.sges[slot * qp->base.conf.max_sges];
	uint8_t *bytes = &qp->sq.inline_bytes[slot * qp->base.conf.max_inline];

	for (uint16_t i = 0; i < wr->nb_sges; i++) {
		sges[i] = wr->sges[i];
		if (wr->flags & WEIR_WR_INLINE) {
			sges[i].addr = memcpy(bytes, sges[i].addr, sges[i].length);
			bytes += sges[i].length;
		}
	}
	wr->sges = sges;
}

static void
enqueue_send(struct sim_qp *qp, const struct weir_send_wr *wr)
{
	struct sim_dev *dev = sim_dev(qp->base.dev);
	struct sim_send *send = sim_send_at(qp, qp->sq.posted);

	*send = (struct sim_send){.wr = *wr, .length = request_length(wr), .vouches = qp->rq.seen};
	send->due = sim.now + sim_draw_delay(dev);
	send->doom = injected_fault(qp, &qp->fail_send, dev->conf.fail_sends, WEIR_STATUS_FATAL);
	keep_gather_list(qp, &send->wr);
	qp->sq.posted++;

	qp->stats.sends++;
	qp->stats.inline_sends += (wr->flags & WEIR_WR_INLINE) != 0;
	qp->stats.signalled_sends += (wr->flags & WEIR_WR_SIGNAL) != 0;
	qp->stats.unsignalled_tail =
		wr->flags & WEIR_WR_SIGNAL ? 0 : qp->stats.unsignalled_tail + 1;
	qp->stats.peak_send_slots_used =
		RTE_MAX(qp->stats.peak_send_slots_used, qp->sq.posted - qp->sq.freed);
}

/* The word stays in the request's own slot, so it needs no inline room and no key. */
static void
enqueue_pair(struct sim_qp *qp, const struct weir_send_wr *wr)
{
	struct weir_send_wr write = *wr;
	struct sim_send *send;

	write.flags &= WEIR_WR_INLINE;
	enqueue_send(qp, &write);
	sim_send_at(qp, qp->sq.posted - 1)->leads = true;
	enqueue_send(qp, &(struct weir_send_wr){
				 .id = wr->id,
				 .opcode = WEIR_OP_SEND,
				 .flags = (wr->flags & WEIR_WR_SIGNAL) | WEIR_WR_INLINE,
				 .imm = wr->imm,
			 });
	send = sim_send_at(qp, qp->sq.posted - 1);
	send->follows = true;
	send->word = (struct weir_sge){.addr = &send->wr.imm, .length = sizeof(send->wr.imm)};
	send->wr.sges = &send->word;
	send->wr.nb_sges = 1;
	send->length = send->word.length;
}

static uint16_t
sim_post_send(struct weir_qp *base, const struct weir_send_wr *wrs, uint16_t count)
{
	struct sim_qp *qp = sim_qp(base);
	uint16_t taken = 0;
	int error = 0;
	SIM_LOCK_SCOPE();

	for (; taken < count && (error = send_refusal(qp, &wrs[taken])) == 0; taken++) {
		if (lacks_imm(qp, &wrs[taken]))
			enqueue_pair(qp, &wrs[taken]);
		else
			enqueue_send(qp, &wrs[taken]);
	}
	qp->stats.doorbells += taken != 0;
	if (qp->failed)
		flush(qp);
	else
		sim_wire_wake(qp);
	if (error != 0)
		rte_errno = error;
	return taken;
}

static uint16_t
sim_post_recv(struct weir_qp *base, const struct weir_recv_wr *wrs, uint16_t count)
{
	struct sim_qp *qp = sim_qp(base);
	uint16_t taken = 0;
	int error = 0;
	SIM_LOCK_SCOPE();

	while (taken < count && (error = recv_refusal(qp)) == 0)
		qp->rq.slots[qp->rq.posted++ % base->conf.recv_depth] = wrs[taken++];
	if (qp->failed)
		flush(qp);
	if (error != 0)
		rte_errno = error;
	return taken;
}

static bool
check_conf(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	if (conf->send_cq == NULL || conf->send_cq->dev != dev || conf->recv_cq == NULL ||
	    conf->recv_cq->dev != dev || conf->send_depth == 0 || conf->recv_depth == 0) {
		weir_fail(EINVAL, "a QP needs CQs of its own device, and depths of at least 1");
		return false;
	}
	return sim_check_present(dev);
}

/* One block, with the queues after the QP in falling order of alignment. */
static struct sim_qp *
qp_alloc(const struct weir_qp_conf *conf)
{
	size_t sends = conf->send_depth;
	size_t send_size = sizeof(struct sim_send) + conf->max_sges * sizeof(struct weir_sge) +
			   conf->max_inline;
	struct sim_qp *qp = calloc(1, sizeof(*qp) + sends * send_size +
					      conf->recv_depth * sizeof(struct weir_recv_wr));

	if (qp == NULL)
		return weir_fail_no_memory();
	qp->rq.slots = (struct weir_recv_wr *)(qp + 1);
	qp->sq.slots = (struct sim_send *)(qp->rq.slots + conf->recv_depth);
	qp->sq.sges = (struct weir_sge *)(qp->sq.slots + sends);
	qp->sq.inline_bytes = (uint8_t *)(qp->sq.sges + sends * conf->max_sges);
	return qp;
}

struct weir_qp *
sim_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf)
{
	struct weir_qp_conf granted = weir_qp_conf_grant(dev, conf);
	struct sim_qp *qp;
	SIM_LOCK_SCOPE();

	qp = check_conf(dev, &granted) ? qp_alloc(&granted) : NULL;
	if (qp == NULL)
		return NULL;
	qp->base = (struct weir_qp){sim_post_send, sim_post_recv, dev, granted};
	qp->outcome.qp = qp->ending.qp = qp;
	LIST_INSERT_HEAD(&sim_dev(dev)->qps, qp, dev_link);
	sim_cq(granted.send_cq)->users++;
	sim_cq(granted.recv_cq)->users++;
	sim.stats.qps++;
	return &qp->base;
}

/* Its completions stay in the CQs, as the interface allows, to catch those who forget. */
void
sim_destroy_qp(struct weir_qp *base)
{
	struct sim_cq *cqs[] = {sim_cq(base->conf.send_cq), sim_cq(base->conf.recv_cq)};
	struct sim_qp *qp = sim_qp(base);
	SIM_LOCK_SCOPE();

	sim_cm_leave(qp);
	sim_event_cancel(&qp->outcome);
	sim_event_cancel(&qp->ending);
	sim_wire_forget(qp);
	for (size_t i = 0; i < RTE_DIM(cqs); i++) {
		sim_cq_forget(cqs[i], qp);
		cqs[i]->users--;
	}
	LIST_REMOVE(qp, dev_link);
	sim.stats.qps--;
	free(qp);
}
