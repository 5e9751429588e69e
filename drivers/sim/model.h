/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SIM_MODEL_H
#define WEIR_SIM_MODEL_H

/*
 * The simulated fabric. One lock guards all of it: the driver's operations and
 * the hooks take it, and every other function here expects it held.
 */

#include <pthread.h>

#include "sim.h"

#define SIM_NEVER UINT64_MAX
#define SIM_RATE_SCALE 1000000

/* Each field is described in device.c. */
struct sim_conf {
	uint64_t imm;
	uint64_t paging;
	uint64_t any_memory;
	uint64_t acked;
	uint64_t max_inline;
	uint64_t max_sges;
	uint64_t max_send_depth;
	uint64_t max_recv_depth;
	uint64_t max_cq_depth;
	uint64_t seed;
	uint64_t tick;
	uint64_t delay;
	uint64_t rnr_delay;
	uint64_t retry_timeout;
	uint64_t refuse_sends;
	uint64_t refuse_recvs;
	uint64_t fail_sends;
};

/* Part of the object that it concerns, so that raising one cannot fail. */
struct sim_event {
	TAILQ_ENTRY(sim_event) link;
	bool queued;
	uint64_t due;
	struct sim_dev *dev;
	struct sim_qp *qp; /* Or NULL. */
	struct weir_dev_event body;
};

struct sim_mr {
	struct weir_mr base;
	LIST_ENTRY(sim_mr) link;
	uint32_t access;
	bool allocated;
};

struct sim_dev {
	struct weir_dev base;
	struct sim_conf conf;
	uint64_t random_state;
	LIST_HEAD(, sim_mr) mrs;
	LIST_HEAD(, sim_qp) qps;
	uint32_t children; /* CQs and listeners. */
	bool removed;
	bool diverted;
	struct sim_event removal;
};

struct sim_cqe {
	struct weir_wc wc;
	struct sim_qp *qp; /* NULL once destroyed. */
	bool is_send;
	uint64_t position; /* The sender's "posted" just after the request; else 0. */
	uint64_t vouches;  /* Of an arrival: as in the request. */
};

struct sim_cq {
	struct weir_cq base;
	struct sim_cqe *entries;
	uint32_t head;
	uint32_t count;
	uint32_t users;
	bool overrun;
};

struct sim_send {
	struct weir_send_wr wr; /* With its own copy of the gather list and inline bytes. */
	uint64_t length;
	uint64_t vouches;  /* The QP's "seen" when it was posted. */
	uint64_t due;	   /* Of its next attempt, and then of its acknowledgement. */
	uint64_t give_up;  /* 0 until an attempt goes unanswered. */
	uint64_t checksum; /* Of what the peer was sent. */
	bool leads;	   /* The WRITE of a pair, which the SEND after it speaks for. */
	bool follows;
	struct weir_sge word;  /* The gather list of one that follows. */
	bool may_be_reread;    /* The checksum is valid. */
	uint8_t rnr_retries;   /* Used so far. */
	enum weir_status doom; /* An injected failure, or OK. */
};

/* Fires once, at the nth request counted. */
struct sim_trigger {
	uint32_t countdown;
	int value;
};

struct sim_qp {
	struct weir_qp base;
	LIST_ENTRY(sim_qp) dev_link;
	TAILQ_ENTRY(sim_qp) busy_link;
	bool busy;

	/* Cumulative, with freed <= acked <= executed <= posted. */
	struct {
		struct sim_send *slots;
		struct weir_sge *sges;
		uint8_t *inline_bytes;
		enum weir_status carried; /* Of a pair's failed WRITE. */
		uint64_t compared;	  /* With their checksums. */
		uint64_t freed;
		uint64_t acked;
		uint64_t executed;
		uint64_t posted;
	} sq;

	/* Cumulative, with freed <= used <= posted. */
	struct {
		struct weir_recv_wr *slots;
		uint64_t freed;
		uint64_t used;
		uint64_t posted;
		uint64_t seen; /* The "position" of the latest arrival polled. */
	} rq;

	struct sim_qp *peer;
	struct weir_request *request; /* Its own, while unanswered. */
	struct weir_conn_param param;
	bool paired;	  /* Stays set when the peer is gone. */
	bool established; /* Its owner has been told so. */
	bool failed;
	bool ended; /* DISCONNECTED has been raised, or must not be. */
	struct sim_event outcome;
	struct sim_event ending;

	uint32_t quirks;
	struct sim_trigger refuse_send;
	struct sim_trigger refuse_recv;
	struct sim_trigger fail_send;
	struct weir_sim_qp_stats stats;
};

struct sim_listener {
	struct weir_dev_listener base;
	LIST_ENTRY(sim_listener) link;
	char name[WEIR_ADDRESS_MAX];
};

struct sim_fabric {
	pthread_mutex_t lock;
	uint64_t now;
	uint32_t last_key;
	uint32_t last_request;
	TAILQ_HEAD(, sim_qp) busy; /* QPs with requests to carry out or acknowledge. */
	TAILQ_HEAD(sim_event_queue, sim_event) events; /* In order of "due". */
	LIST_HEAD(, sim_listener) listeners;
	struct weir_sim_stats stats;
};

extern struct sim_fabric sim;

static inline void
sim_unlock(pthread_mutex_t **lock)
{
	pthread_mutex_unlock(*lock);
}

/* Holds the lock until the enclosing block ends. */
#define SIM_LOCK_SCOPE()                                                                           \
	pthread_mutex_t *sim_held __attribute__((cleanup(sim_unlock))) = &sim.lock;                \
	pthread_mutex_lock(sim_held)

static inline struct sim_dev *
sim_dev(struct weir_dev *dev)
{
	return (struct sim_dev *)dev;
}

static inline struct sim_qp *
sim_qp(struct weir_qp *qp)
{
	return (struct sim_qp *)qp;
}

static inline struct sim_cq *
sim_cq(struct weir_cq *cq)
{
	return (struct sim_cq *)cq;
}

static inline struct sim_send *
sim_send_at(const struct sim_qp *qp, uint64_t position)
{
	return &qp->sq.slots[position % qp->base.conf.send_depth];
}

static inline bool
sim_is_silent(const struct sim_qp *qp)
{
	return (qp->quirks & WEIR_SIM_SILENT) || sim_dev(qp->base.dev)->removed;
}

/* device.c */
void sim_advance(uint64_t ns);
uint64_t sim_draw_delay(struct sim_dev *dev);
bool sim_draw_fault(struct sim_dev *dev, uint64_t rate);
bool sim_check_present(struct weir_dev *dev); /* Else fails with ENODEV. */

/* memory.c */
struct weir_mr *sim_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access);
void sim_dereg_mr(struct weir_mr *mr);
bool sim_local_allowed(struct weir_dev *dev, const struct weir_sge *sge, uint32_t access);
bool sim_remote_allowed(struct weir_dev *dev, const struct sim_send *send, uint32_t access);

/* cq.c */
struct weir_cq *sim_create_cq(struct weir_dev *dev, uint32_t depth);
void sim_destroy_cq(struct weir_cq *cq);
void sim_cq_forget(struct sim_cq *cq, const struct sim_qp *qp);
void sim_complete_send(struct sim_qp *qp, enum weir_status status); /* The oldest unacked. */
void sim_complete_recv(struct sim_qp *qp, struct sim_cqe entry);    /* The oldest unused. */

/* qp.c */
struct weir_qp *sim_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf);
void sim_destroy_qp(struct weir_qp *qp);
void sim_qp_fail(struct sim_qp *qp);
void sim_qp_fault(struct sim_qp *qp, enum weir_status status, const char *detail);

/* wire.c */
void sim_wire_wake(struct sim_qp *qp);
void sim_wire_forget(struct sim_qp *qp);
void sim_wire_run(void);
bool sim_send_is_intact(struct sim_qp *qp, const struct sim_send *send);

/* cm.c */
struct weir_dev_listener *sim_listen(struct weir_dev *dev, const char *address,
				     const struct weir_listen_param *param);
void sim_unlisten(struct weir_dev_listener *listener);
void sim_connect(struct weir_qp *qp, const char *address, const struct weir_conn_param *param);
void sim_accept(struct weir_qp *qp, struct weir_request *request,
		const struct weir_conn_param *param);
void sim_reject(struct weir_request *request, const struct weir_private *private);
void sim_disconnect(struct weir_qp *qp);
void sim_cm_leave(struct sim_qp *qp);
void sim_cm_end(struct sim_qp *qp, enum weir_status status, const char *detail);
void sim_cm_handed_out(struct sim_event *event);

/* event.c */
void sim_event_raise(struct sim_event *event, struct sim_dev *dev, uint64_t due);
void sim_event_cancel(struct sim_event *event);
bool sim_event_take(const struct sim_dev *diverted, struct weir_dev_event *body);
bool sim_next_event(struct weir_dev_event *body);

#endif /* WEIR_SIM_MODEL_H */
