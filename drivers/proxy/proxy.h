/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PROXY_H
#define WEIR_PROXY_H

/*
 * The proxy driver: the client of weir-proxyd. A control operation is a call on the process's
 * session. A request becomes one or more commands in its CQ's ring, and waits here, not in the
 * daemon, until there is ring, window and staging for the next.
 *
 * A QP's send half belongs to the thread of its send CQ, and its receive half to that of its
 * receive CQ. A QP is freed after both let go.
 */

#include <sys/un.h>

#include "base/error.h"
#include "common/events.h"
#include "common/requester.h"
#include "common/responder.h"
#include "proxy/pipe.h"
#include "proxy/pool.h"

struct proxy_conf {
	char daemon[WEIR_TEXT_SIZE];
	uint64_t hugepages;
	uint64_t timeout;
};

/* A socket to a daemon. It lasts while a device or a request needs it. */
struct proxy_session {
	struct hub_watch watch; /* Closed once the daemon is lost. */
	struct hub_deadline ticker;
	unsigned int users;
	LIST_ENTRY(proxy_session) link;
	LIST_HEAD(, proxy_dev) devs;
	LIST_HEAD(, weir_request) requests;
	struct sockaddr_un path;
	int error; /* Why it was lost, as the next. */
	char reason[WEIR_DETAIL_MAX];
};

struct proxy_dev {
	struct weir_dev dev;
	struct proxy_terms terms;
	uint32_t block_size; /* Outgoing staging is taken in blocks. */
	uint32_t handle;
	struct proxy_conf conf;
	struct proxy_session *session;
	LIST_ENTRY(proxy_dev) link;
	LIST_HEAD(, proxy_cq) cqs;
	LIST_HEAD(, proxy_qp) qps;
	LIST_HEAD(, proxy_listener) listeners;
	LIST_HEAD(, proxy_mr) files; /* Those within which memory can be exported. */
	bool broken;		     /* The daemon wrote nonsense. Set by any thread. */
	uint64_t pulse;		     /* As last seen, */
	uint64_t silent_ns;	     /* and for how long. */
	bool removed;
	struct hub_event removal;
	char refusal[WEIR_DETAIL_MAX]; /* Why a pool could not grow. */
};

/* Outgoing staging: a CQ's, or one QP's. */
struct proxy_stage {
	uint32_t blocks_left;
	uint32_t blocks_held;
	LIST_HEAD(, proxy_qp) holders; /* Whose last command may hold a block, unsignalled. */
	struct proxy_pool pool;
};

struct proxy_cq {
	struct weir_cq cq;
	struct proxy_pipe pipe;
	struct weir_mailbox mailbox;
	uint32_t taken; /* Entries of the next completion record. */
	unsigned int nb_senders;
	TAILQ_HEAD(, proxy_qp) senders;	  /* With something to issue or to complete. */
	TAILQ_HEAD(, proxy_qp) receivers; /* With receives to issue. */
	struct proxy_qp **qps;		  /* By index. Written by control operations. */
	struct proxy_stage stage;
	struct proxy_pool receive_pool;
	uint32_t handle;
	LIST_ENTRY(proxy_cq) link;
};

/* What is left to do when a command retires. */
struct proxy_piece {
	const uint8_t *fetched; /* A READ's bytes, or NULL. */
	uint32_t send;		/* The index of its request. */
	uint32_t offset;
	uint32_t length;
	bool eager;
	bool finishes; /* The request is then done. */
};

struct proxy_qp {
	struct weir_qp qp;
	uint32_t handle;
	uint8_t read_depth;
	bool established; /* Set by control operations, as the next. */
	bool ended;
	bool starved; /* It needs staging that was refused. Set by either half. */

	struct {
		struct soft_sq sq;
		uint32_t commands; /* Issued so far. */
		uint32_t retired;
		uint32_t window;
		uint32_t piece_mask;
		struct proxy_piece *pieces;
		struct proxy_stage *stage;
		struct proxy_chunk *oldest; /* The chunks that it holds, in order. */
		struct proxy_chunk *newest;
		uint32_t newest_used;
		uint32_t nb_chunks;
		uint8_t cause; /* For the first request that fails. */
		bool tail_signalled;
		bool holding;
		bool active;
		TAILQ_ENTRY(proxy_qp) link;
		LIST_ENTRY(proxy_qp) in_holders;
	} tx __rte_cache_aligned;

	struct {
		struct soft_rq rq;
		struct proxy_chunk **chunks; /* Beside the queue's entries. */
		uint32_t issued;	     /* This and the next are read by other threads. */
		bool backlogged;
		TAILQ_ENTRY(proxy_qp) link;
	} rx __rte_cache_aligned;

	struct hub_object object __rte_cache_aligned;
	struct weir_mail tx_detach;
	struct weir_mail rx_detach;
	struct proxy_stage *own_stage; /* NULL if it shares. */

	/* The control side's. */
	LIST_ENTRY(proxy_qp) link;
	struct proxy_packet deferred; /* A connect or accept that waits; of type 0 if none does. */
	bool joined;		      /* The daemon has had one. */
	bool told_of_end;
	struct hub_event outcome;
	struct hub_event end;
};

struct proxy_listener {
	struct weir_dev_listener listener;
	uint32_t handle;
	LIST_ENTRY(proxy_listener) link;
};

struct weir_request {
	struct proxy_session *session;
	const struct proxy_listener *listener; /* Only while its event is queued. */
	uint32_t handle;
	LIST_ENTRY(weir_request) link;
	struct hub_event arrival;
};

static inline struct proxy_dev *
proxy_dev_of(struct weir_dev *dev)
{
	return container_of(dev, struct proxy_dev, dev);
}

static inline struct proxy_cq *
proxy_cq_of(struct weir_cq *cq)
{
	return container_of(cq, struct proxy_cq, cq);
}

static inline struct proxy_qp *
proxy_qp_of(struct weir_qp *qp)
{
	return container_of(qp, struct proxy_qp, qp);
}

/* NULL for one that has been destroyed. */
static inline struct proxy_qp *
proxy_cq_find_qp(const struct proxy_cq *cq, uint32_t handle)
{
	struct proxy_qp *qp =
		__atomic_load_n(&cq->qps[PROXY_HANDLE_INDEX(handle)], __ATOMIC_ACQUIRE);

	return likely(qp != NULL && qp->handle == handle) ? qp : NULL;
}

static inline bool
proxy_qp_is_backlogged(const struct proxy_qp *qp)
{
	return __atomic_load_n(&qp->rx.backlogged, __ATOMIC_ACQUIRE);
}

/* For tests that tell a peer of a receive by other means than its QP. Its receive CQ's thread. */
static inline bool
proxy_receives_are_in_place(struct weir_qp *qp)
{
	const struct ring_writer *ring = &proxy_cq_of(qp->conf.recv_cq)->pipe.out;

	return !proxy_qp_is_backlogged(proxy_qp_of(qp)) &&
	       __atomic_load_n(ring->consumed, __ATOMIC_ACQUIRE) == ring->position;
}

/* session.c */

/* Its alarm has the sessions look for pools to grow, and for QPs that wait or starve. */
extern struct hub proxy_hub;

LIST_HEAD(proxy_session_list, proxy_session);
extern struct proxy_session_list proxy_sessions;

/* A reference to the session with the daemon of that name, which is made if need be. */
struct proxy_session *proxy_session_get(const char *name);
void proxy_session_hold(struct proxy_session *session);
void proxy_session_put(struct proxy_session *session);

/*
 * Sends the packet, with "fd" unless that is -1, and replaces it with the reply. The reply's
 * descriptor is the caller's to close, if it asks for one. Events are queued meanwhile.
 */
int proxy_call(struct proxy_session *session, struct proxy_packet *packet, int fd, int *reply_fd);

static inline int
proxy_dev_call(struct proxy_dev *dev, struct proxy_packet *packet, int fd, int *reply_fd)
{
	packet->device = dev->handle;
	return proxy_call(dev->session, packet, fd, reply_fd);
}

/* A call that ends an object. It fails only if the daemon is lost, which ends that too. */
void proxy_dev_release(struct proxy_dev *dev, enum proxy_packet_type type, uint32_t object);

/* Gives the daemon up, and has its devices removed. "what" follows its name in the reason. */
void proxy_session_lose(struct proxy_session *session, int error, const char *what);

/* connect.c */

struct weir_dev_listener *proxy_listen(struct weir_dev *dev, const char *address,
				       const struct weir_listen_param *param);
void proxy_unlisten(struct weir_dev_listener *listener);
void proxy_connect(struct weir_qp *qp, const char *address, const struct weir_conn_param *param);
void proxy_accept(struct weir_qp *qp, struct weir_request *request,
		  const struct weir_conn_param *param);
void proxy_reject(struct weir_request *request, const struct weir_private *private);
void proxy_disconnect(struct weir_qp *qp);

void proxy_take_event(struct proxy_session *session, const struct proxy_packet *packet);
void proxy_dev_report_removed(struct proxy_dev *dev, const char *reason);

/* Makes its deferred call if it may, or ends it if it is starved. */
void proxy_qp_attend(struct proxy_qp *qp);
void proxy_qp_drop_deferred(struct proxy_qp *qp);

/* memory.c */

struct weir_mr *proxy_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access);
struct weir_mr *proxy_reg_file(struct weir_dev *dev, void *addr, size_t length, int fd,
			       bool mappable);
void proxy_dereg_mr(struct weir_mr *mr);

/* qp.c */

struct weir_cq *proxy_create_cq(struct weir_dev *dev, uint32_t depth);
void proxy_destroy_cq(struct weir_cq *cq);
struct weir_qp *proxy_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf);
void proxy_destroy_qp(struct weir_qp *qp);

/* From a data operation. */
void proxy_qp_starve(struct proxy_qp *qp);

/* stage.c */

/* Room for the next command's bytes, or NULL if it must wait. May add WEIR_WR_SIGNAL. */
uint8_t *proxy_stage_take(struct proxy_qp *qp, struct proxy_buffer *buffer, uint8_t *flags);

/* Gives back the chunks that only commands before "retired" used. */
void proxy_stage_release(struct proxy_qp *qp, uint32_t retired);
void proxy_stage_leave(struct proxy_qp *qp);

/* send.c */

uint16_t proxy_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count);

/* Has the daemon say when all its commands so far are over. False if that must wait. */
bool proxy_send_probe(struct proxy_qp *qp);

/* False if the daemon's count is impossible. */
bool proxy_send_retire(struct proxy_qp *qp, uint32_t count, enum weir_status status);
uint16_t proxy_send_poll(struct proxy_cq *cq, struct weir_wc *wcs, uint16_t max);
void proxy_send_forget(struct proxy_qp *qp);

/* receive.c */

uint16_t proxy_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count);
uint16_t proxy_cq_poll(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);
void proxy_receive_forget(struct proxy_qp *qp);

#endif /* WEIR_PROXY_H */
