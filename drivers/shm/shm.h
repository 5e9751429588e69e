/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SHM_H
#define WEIR_SHM_H

/*
 * The shm driver. A session (a Unix socket) manages connections; a link (a pair of
 * shared files) carries all the QPs between two pollers.
 *
 * A QP and a link each have a requester half, which belongs to the thread of the
 * send CQ, and a responder half, which belongs to that of the receive CQ. Control
 * operations reach those threads by mail, and free an object after both let go.
 */

#include "base/error.h"
#include "base/mailbox.h"
#include "common/events.h"
#include "common/requester.h"
#include "common/responder.h"
#include "common/ring.h"
#include "loan.h"
#include "mem/file.h"
#include "spares.h"

#define SHM_QPS_MAX (1 << 16)
#define SHM_QP_INDEX(qpn) ((qpn) % SHM_QPS_MAX)
#define SHM_COPY_MAX (32 << 10) /* With its range, it fits in one record. */
#define SHM_RING_MIN (128 << 10)
#define SHM_RING_MAX (64 << 20)

struct shm_session;

struct shm_conf {
	uint64_t ring_size;
	uint64_t hugepages;
	uint64_t direct;
};

struct shm_dev {
	struct soft_dev soft;
	struct shm_conf conf;
	uint32_t file_serial;
	struct shm_file files[SHM_FILES_MAX];
	struct shm_export exports[SOFT_KEYS_MAX];
};

struct shm_cq {
	struct weir_cq cq;
	struct weir_mailbox mailbox;
	TAILQ_HEAD(, shm_link) responders;
	TAILQ_HEAD(, shm_qp) senders;		     /* That may have something to complete. */
	TAILQ_HEAD(shm_link_queue, shm_link) jammed; /* That have a backlog. */
	TAILQ_HEAD(, shm_qp) flushers;		     /* Failed, with receives to flush. */
	TAILQ_HEAD(, shm_link) readers; /* That have carried a request with a response. */
	struct shm_qp **qps;		/* By index. Written by control operations. */
	uint32_t turns;
	struct shm_spares spares;
};

/* The peer's shared region, mapped here. Its file is empty if there is none. */
struct shm_window {
	struct weir_mapping file;
	uint64_t addr; /* As the peer has it. */
	uint32_t rkey;
};

struct shm_link {
	struct {
		struct ring_writer requests;
		struct ring_reader responses;
		/* QPs that wait for room, and which nobody may overtake. */
		TAILQ_HEAD(shm_qp_queue, shm_qp) backlog;
		TAILQ_ENTRY(shm_link) jammed_link;
		bool reading;
		TAILQ_ENTRY(shm_link) link;
	} requester __rte_cache_aligned;

	struct {
		struct ring_reader requests;
		struct ring_writer responses;
		bool attached;
		TAILQ_ENTRY(shm_link) link;
	} responder __rte_cache_aligned;

	bool broken __rte_cache_aligned; /* The peer wrote nonsense. Set by either half. */
	struct shm_cq *send_cq;
	struct shm_cq *recv_cq;
	struct weir_mapping own;
	struct weir_mapping peer;
	struct hub_object object;
	struct weir_mail attach;
	struct weir_mail requester_detach;
	struct weir_mail responder_detach;
	struct shm_loans loans;

	/* The session's. */
	LIST_ENTRY(shm_link) in_session;
	uint32_t id;
	uint32_t nb_qps;
	bool unwanted; /* The acceptor has dropped it. */
};

enum shm_qp_state { SHM_QP_IDLE, SHM_QP_CONNECTING, SHM_QP_ACCEPTING, SHM_QP_UP, SHM_QP_DOWN };

struct shm_qp {
	struct weir_qp qp;
	struct shm_link *link;
	uint32_t qpn;
	uint32_t peer_qpn;
	uint8_t fault; /* The first enum weir_status that failed it; FLUSHED for a disconnect. */
	struct shm_lease lease; /* Of its sends' sources, until it fails. Index 0 if it has none. */

	struct {
		struct soft_sq sq;
		uint32_t read_index; /* No send before this one still waits for a response. */
		uint32_t read_offset;
		bool lending; /* No response has been asked for since the last reference. */
		bool active;
		bool backlogged;
		bool gone;
		TAILQ_ENTRY(shm_qp) link;
		TAILQ_ENTRY(shm_qp) backlog_link;
		struct shm_window window; /* Fixed before the QP is established. */
	} requester __rte_cache_aligned;

	struct {
		struct soft_rq rq;
		bool stopped; /* It takes no more requests. */
		bool failed;
		bool flushing;
		bool gone;
		uint64_t flush_at; /* The requests before this position were sent in time. */
		TAILQ_ENTRY(shm_qp) link;
	} responder __rte_cache_aligned;

	struct hub_object object __rte_cache_aligned;
	struct weir_mail requester_fail;
	struct weir_mail responder_fail;
	struct weir_mail requester_detach;
	struct weir_mail responder_detach;

	/* The session's. */
	enum shm_qp_state state;
	struct shm_session *session;
	const struct weir_mr *shared;
	LIST_ENTRY(shm_qp) in_session;
	struct hub_event established;
	struct hub_event ended;
};

static inline struct shm_cq *
shm_cq_of(struct weir_cq *cq)
{
	return container_of(cq, struct shm_cq, cq);
}

static inline struct shm_qp *
shm_qp_of(struct weir_qp *qp)
{
	return container_of(qp, struct shm_qp, qp);
}

static inline struct shm_dev *
shm_dev_of(struct weir_dev *dev)
{
	return container_of(dev, struct shm_dev, soft.dev);
}

static inline struct shm_dev *
shm_link_dev(const struct shm_link *link)
{
	return shm_dev_of(link->send_cq->cq.dev);
}

static inline bool
shm_file_covers(const struct weir_mr *file, const void *addr, size_t length)
{
	size_t offset = (uintptr_t)addr - (uintptr_t)file->addr;

	return offset <= file->length && length <= file->length - offset;
}

static inline struct shm_link *
shm_qp_link(const struct shm_qp *qp)
{
	return __atomic_load_n(&qp->link, __ATOMIC_ACQUIRE);
}

/* An unsignalled SEND asks for no response: that to a later request vouches for it. */
static inline bool
shm_send_may_ask(const struct soft_send *send)
{
	return send->opcode != WEIR_OP_SEND || (send->flags & WEIR_WR_SIGNAL);
}

static inline bool
shm_link_is_broken(const struct shm_link *link)
{
	return __atomic_load_n(&link->broken, __ATOMIC_RELAXED);
}

/* The QP that a record on "link" names. NULL for one that has gone, or that is not the link's. */
static inline struct shm_qp *
shm_cq_find_qp(const struct shm_cq *cq, const struct shm_link *link, uint32_t qpn)
{
	struct shm_qp *qp = __atomic_load_n(&cq->qps[SHM_QP_INDEX(qpn)], __ATOMIC_ACQUIRE);

	return likely(qp != NULL && qp->qpn == qpn && shm_qp_link(qp) == link) ? qp : NULL;
}

static inline void
shm_cq_post(struct shm_cq *cq, struct weir_mail *mail, void (*open)(struct weir_mail *mail))
{
	mail->open = open;
	weir_mailbox_post(&cq->mailbox, mail);
}

/* It may have something to complete. */
static inline void
shm_qp_activate(struct shm_qp *qp)
{
	struct shm_cq *cq = shm_cq_of(qp->qp.conf.send_cq);

	if (qp->requester.active)
		return;
	qp->requester.active = true;
	TAILQ_INSERT_TAIL(&cq->senders, qp, requester.link);
}

/* issue.c */

uint16_t shm_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count);
void shm_qp_set_backlogged(struct shm_qp *qp, bool backlogged);
void shm_cq_issue(struct shm_cq *cq);

/* requester.c */

uint16_t shm_requester_poll(struct shm_cq *cq, struct weir_wc *wcs, uint16_t max);
void shm_requester_fail(struct shm_qp *qp);
void shm_requester_forget(struct shm_qp *qp);

/* responder.c */

uint16_t shm_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count);
uint16_t shm_cq_poll(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);
void shm_responder_fail(struct shm_qp *qp);
void shm_responder_forget(struct shm_qp *qp);

/* qp.c */

struct weir_cq *shm_create_cq(struct weir_dev *dev, uint32_t depth);
void shm_destroy_cq(struct weir_cq *cq);
struct weir_qp *shm_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf);
void shm_destroy_qp(struct weir_qp *qp);
struct shm_qp *shm_qp_by_number(uint32_t qpn);

/* Any thread. Has both halves flush; only the first status counts. */
void shm_qp_fail(struct shm_qp *qp, enum weir_status status);

/* link.c */

/* What a peer needs besides the descriptor to read our file. */
struct shm_file_info {
	uint64_t key;
	uint64_t ring_size;
};

/* Makes a link with our file, whose descriptor the caller passes on and closes. */
struct shm_link *shm_link_create(struct shm_cq *send_cq, struct shm_cq *recv_cq,
				 struct shm_file_info *info, int *fd);

/* Checks and maps the peer's file, and starts to read it. */
int shm_link_attach(struct shm_link *link, const struct shm_file_info *info, int fd);
void shm_link_destroy(struct shm_link *link);

/* From a data operation: all its QPs are going to fail. */
void shm_link_break(struct shm_link *link);

/* lender.c */

struct weir_mr *shm_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access);
struct weir_mr *shm_reg_file(struct weir_dev *dev, void *addr, size_t length, int fd,
			     bool mappable);
void shm_dereg_mr(struct weir_mr *mr);

/* The peer says that it has mapped the file. */
void shm_loan_confirm(struct shm_link *link, uint32_t file_key);

/* borrower.c */

/* Returns whether the peer's file is sound, within the limits, and now mapped. */
bool shm_borrow(struct shm_link *link, uint32_t file_key, uint64_t length, int fd);
void shm_give_back(struct shm_link *link, uint32_t file_key);
void shm_give_back_all(struct shm_link *link);

/* driver.c */

/* Its alarm has the sessions look for QPs and links that failed on the data path, and for files to
 * lend. */
extern struct hub shm_hub;

#endif /* WEIR_SHM_H */
