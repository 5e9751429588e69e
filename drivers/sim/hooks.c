/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls of sim.h. */

#include "model.h"

struct weir_sim_stats
weir_sim_stats(void)
{
	SIM_LOCK_SCOPE();

	return sim.stats;
}

struct weir_sim_qp_stats
weir_sim_qp_stats(const struct weir_qp *base)
{
	const struct sim_qp *qp = (const struct sim_qp *)base;
	struct weir_sim_qp_stats stats;
	SIM_LOCK_SCOPE();

	stats = qp->stats;
	stats.send_slots_used = qp->sq.posted - qp->sq.freed;
	stats.recvs_ready = qp->rq.posted - qp->rq.used;
	return stats;
}

uint64_t
weir_sim_clock(void)
{
	return __atomic_load_n(&sim.now, __ATOMIC_RELAXED);
}

void
weir_sim_advance(uint64_t ns)
{
	SIM_LOCK_SCOPE();

	sim_advance(ns);
}

void
weir_sim_set_quirks(struct weir_qp *qp, uint32_t quirks)
{
	SIM_LOCK_SCOPE();

	sim_qp(qp)->quirks = quirks;
}

static void
arm(struct sim_trigger *trigger, uint32_t nth, int value)
{
	SIM_LOCK_SCOPE();

	*trigger = (struct sim_trigger){nth, value};
}

void
weir_sim_refuse_send(struct weir_qp *qp, uint32_t nth, int error)
{
	arm(&sim_qp(qp)->refuse_send, nth, error);
}

void
weir_sim_refuse_recv(struct weir_qp *qp, uint32_t nth, int error)
{
	arm(&sim_qp(qp)->refuse_recv, nth, error);
}

void
weir_sim_fail_send(struct weir_qp *qp, uint32_t nth, enum weir_status status)
{
	arm(&sim_qp(qp)->fail_send, nth, status);
}

void
weir_sim_fail_qp(struct weir_qp *qp, enum weir_status status)
{
	SIM_LOCK_SCOPE();

	sim.stats.injected_faults++;
	sim_qp_fault(sim_qp(qp), status, "");
}

void
weir_sim_remove(struct weir_dev *base)
{
	struct sim_dev *dev = sim_dev(base);
	struct sim_qp *qp;
	SIM_LOCK_SCOPE();

	if (dev->removed)
		return;
	dev->removed = true;
	LIST_FOREACH(qp, &dev->qps, dev_link)
		sim_qp_fail(qp);
	dev->removal.body.type = WEIR_DEV_REMOVED;
	sim_event_raise(&dev->removal, dev, sim.now + sim_draw_delay(dev));
}

void
weir_sim_divert_events(struct weir_dev *dev)
{
	SIM_LOCK_SCOPE();

	sim_dev(dev)->diverted = true;
}

bool
weir_sim_next_event(struct weir_dev *dev, struct weir_dev_event *event)
{
	SIM_LOCK_SCOPE();

	return sim_event_take(sim_dev(dev), event);
}
