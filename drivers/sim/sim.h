/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SIM_H
#define WEIR_SIM_H

/*
 * What tests may see of the simulated fabric, and do to it. Any thread may make
 * these calls. The QPs and devices given to them must be this driver's.
 */

#include "dev/dev.h"

/* Over all devices, since the process started. */
struct weir_sim_stats {
	/* Mistakes of the caller's, which correct code keeps at 0. */
	uint64_t rnrs;		/* Attempts that found no receive, retries included. */
	uint64_t cq_overruns;	/* Completions that found their CQ full. */
	uint64_t full_posts;	/* Posts cut short by a full queue. */
	uint64_t invalid_posts; /* Posts cut short by a request that the QP cannot take. */
	uint64_t access_errors; /* Bad keys, ranges and rights, and receives too short. */
	uint64_t early_reuses;	/* Send buffers changed before they were known to have arrived. */

	uint64_t injected_faults;
	uint64_t retry_timeouts;
	uint32_t peak_cq_use;

	/* Objects that exist now. */
	uint32_t devs;
	uint32_t mrs;
	uint32_t cqs;
	uint32_t qps;
	uint32_t listeners;
	uint32_t requests;
};

struct weir_sim_qp_stats {
	uint64_t sends; /* Requests of any kind that the send queue took. */
	uint64_t inline_sends;
	uint64_t signalled_sends;
	uint64_t doorbells;
	uint32_t send_slots_used;
	uint32_t peak_send_slots_used;
	uint32_t unsignalled_tail; /* Requests since the latest that was signalled. */
	uint32_t recvs_ready;	   /* Posted, and not yet used by the peer. */
};

struct weir_sim_stats weir_sim_stats(void);
struct weir_sim_qp_stats weir_sim_qp_stats(const struct weir_qp *qp);

/* Nanoseconds. Fit for weir_clock_override. */
uint64_t weir_sim_clock(void);
void weir_sim_advance(uint64_t ns);

/* Its requests stay in the send queue, unread. */
#define WEIR_SIM_HOLD_SENDS (1u << 0)
/* Its requests reach the peer, but do not complete until the QP fails. */
#define WEIR_SIM_HOLD_ACKS (1u << 1)
/* A poll stops short at the first of its completions. */
#define WEIR_SIM_HOLD_POLLS (1u << 2)
/* Nothing reaches or leaves it, news of a disconnect included: a pulled cable. */
#define WEIR_SIM_SILENT (1u << 3)
/* It is never told that the peer disconnected. */
#define WEIR_SIM_DROP_DISCONNECT (1u << 4)
/* It is told at once, and before any completion that it has not yet polled. */
#define WEIR_SIM_HURRY_DISCONNECT (1u << 5)

/* Replaces the QP's set of the bits above. */
void weir_sim_set_quirks(struct weir_qp *qp, uint32_t quirks);

/* A post stops once, with "error", at the nth request from now. The next is number 1. */
void weir_sim_refuse_send(struct weir_qp *qp, uint32_t nth, int error);
void weir_sim_refuse_recv(struct weir_qp *qp, uint32_t nth, int error);

/* The nth request posted from now is not carried out, and completes with "status". */
void weir_sim_fail_send(struct weir_qp *qp, uint32_t nth, enum weir_status status);

/* An asynchronous fault: the QP flushes and gets DISCONNECTED with "status". */
void weir_sim_fail_qp(struct weir_qp *qp, enum weir_status status);

/* The device gets REMOVED and falls silent. Its QPs never flush. */
void weir_sim_remove(struct weir_dev *dev);

/*
 * From now on the device's events come from weir_sim_next_event() alone, so that
 * a test can drive it by hand in a process whose pollers call next_event.
 */
void weir_sim_divert_events(struct weir_dev *dev);
bool weir_sim_next_event(struct weir_dev *dev, struct weir_dev_event *event);

#endif /* WEIR_SIM_H */
