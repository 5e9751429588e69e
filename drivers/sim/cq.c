/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues. Polling is what frees queue slots, and what makes time pass. */

#include <stdlib.h>

#include <rte_debug.h>

#include "base/error.h"
#include "model.h"

/* Fills the fields that mean nothing in a failed completion. */
#define POISON 0xdb

static struct sim_cqe *
entry_at(const struct sim_cq *cq, uint32_t index)
{
	return &cq->entries[(cq->head + index) % cq->base.depth];
}

/* As on hardware, the CQ is lost for good, and with it each QP that uses it. */
static void
overrun(struct sim_cq *cq)
{
	struct sim_qp *qp;

	sim.stats.cq_overruns++;
	if (cq->overrun)
		return;
	cq->overrun = true;
	LIST_FOREACH(qp, &sim_dev(cq->base.dev)->qps, dev_link)
		if (qp->base.conf.send_cq == &cq->base || qp->base.conf.recv_cq == &cq->base)
			sim_qp_fault(qp, WEIR_STATUS_FATAL, "the completion queue overran");
}

static void
push(struct sim_cq *cq, struct sim_cqe entry)
{
	if (entry.wc.status != WEIR_STATUS_OK) {
		entry.wc.opcode = entry.wc.flags = POISON;
		entry.wc.length = entry.wc.imm = POISON * 0x01010101u;
	}
	if (cq->overrun || cq->count == cq->base.depth) {
		overrun(cq);
		return;
	}
	*entry_at(cq, cq->count++) = entry;
	sim.stats.peak_cq_use = RTE_MAX(sim.stats.peak_cq_use, cq->count);
}

void
sim_complete_send(struct sim_qp *qp, enum weir_status status)
{
	const struct sim_send *send = sim_send_at(qp, qp->sq.acked++);
	struct weir_wc wc = {
		.id = send->wr.id,
		.status = qp->sq.carried ?: status,
		.opcode = send->follows ? WEIR_OP_WRITE : send->wr.opcode,
	};

	qp->sq.executed = RTE_MAX(qp->sq.executed, qp->sq.acked);
	qp->sq.carried = send->leads ? status : WEIR_STATUS_OK;
	if (!send->leads && (wc.status != WEIR_STATUS_OK || (send->wr.flags & WEIR_WR_SIGNAL)))
		push(sim_cq(qp->base.conf.send_cq),
		     (struct sim_cqe){wc, qp, true, qp->sq.acked, 0});
}

void
sim_complete_recv(struct sim_qp *qp, struct sim_cqe entry)
{
	entry.qp = qp;
	entry.wc.id = qp->rq.slots[qp->rq.used++ % qp->base.conf.recv_depth].id;
	push(sim_cq(qp->base.conf.recv_cq), entry);
}

void
sim_cq_forget(struct sim_cq *cq, const struct sim_qp *qp)
{
	for (uint32_t i = 0; i < cq->count; i++)
		if (entry_at(cq, i)->qp == qp)
			entry_at(cq, i)->qp = NULL;
}

/* For all that their owner knew until now, these buffers had yet to be read. */
static void
compare_buffers(struct sim_qp *qp, uint64_t position)
{
	while (qp->sq.compared < position) {
		if (sim_send_is_intact(qp, sim_send_at(qp, qp->sq.compared++)))
			continue;
		sim.stats.early_reuses++;
		sim_qp_fault(qp, WEIR_STATUS_FATAL,
			     "a send's buffer was reused before it was known to have arrived");
	}
}

static void
note_polled(struct sim_qp *qp, const struct sim_cqe *entry)
{
	if (entry->is_send) {
		compare_buffers(qp, entry->position);
		qp->sq.freed = entry->position;
	} else {
		compare_buffers(qp, entry->vouches);
		qp->rq.seen = entry->position;
		qp->rq.freed++;
	}
}

static bool
is_held(const struct sim_qp *qp)
{
	return qp != NULL && ((qp->quirks & WEIR_SIM_HOLD_POLLS) ||
			      ((qp->quirks & WEIR_SIM_HURRY_DISCONNECT) && qp->ending.queued));
}

static struct weir_wc
pop(struct sim_cq *cq)
{
	struct sim_cqe entry = *entry_at(cq, 0);

	/* Rewinding leaves most of a deep queue untouched, and so without pages. */
	cq->head = --cq->count == 0 ? 0 : (cq->head + 1) % cq->base.depth;
	if (entry.qp != NULL)
		note_polled(entry.qp, &entry);
	return entry.wc;
}

static uint16_t
sim_poll(struct weir_cq *base, struct weir_wc *wcs, uint16_t max)
{
	struct sim_cq *cq = sim_cq(base);
	uint16_t count = 0;
	SIM_LOCK_SCOPE();

	sim_advance(sim_dev(base->dev)->conf.tick);
	sim_wire_run();
	while (count < max && cq->count != 0 && !is_held(entry_at(cq, 0)->qp))
		wcs[count++] = pop(cq);
	return count;
}

struct weir_cq *
sim_create_cq(struct weir_dev *dev, uint32_t depth)
{
	struct sim_cq *cq;
	SIM_LOCK_SCOPE();

	if (!sim_check_present(dev))
		return NULL;
	if (depth == 0) {
		weir_fail(EINVAL, "a completion queue needs at least one entry");
		return NULL;
	}
	depth = RTE_MIN(depth, dev->caps.max_cq_depth);
	cq = malloc(sizeof(*cq) + depth * sizeof(*cq->entries));
	if (cq == NULL)
		return weir_fail_no_memory();
	*cq = (struct sim_cq){
		.base = {.poll = sim_poll, .dev = dev, .depth = depth},
		.entries = (struct sim_cqe *)(cq + 1),
	};
	sim_dev(dev)->children++;
	sim.stats.cqs++;
	return &cq->base;
}

void
sim_destroy_cq(struct weir_cq *cq)
{
	SIM_LOCK_SCOPE();

	RTE_VERIFY(sim_cq(cq)->users == 0);
	sim_dev(cq->dev)->children--;
	sim.stats.cqs--;
	free(cq);
}
