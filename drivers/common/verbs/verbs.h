/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_VERBS_H
#define WEIR_VERBS_H

/*
 * All that the verbs and mlx5 drivers share: they differ only in how they post and poll.
 *
 * A device is one port of an adapter, with a context and a protection domain of its own.
 * QPs are ours and not rdma_cm's, so that one can take receives before it connects, and
 * outlive an attempt that found nobody.
 *
 * Each of a QP's two queues belongs to the thread of its CQ. Control operations
 * reach those threads by mail, and a QP's memory is freed after both let go.
 */

#include <infiniband/verbs.h>

#include "base/error.h"
#include "cm.h"
#include "common/events.h"
#include "common/inet.h"
#include "knock.h"

#define VERBS_SGES_MAX 16
#define VERBS_CQ_PARTS_MAX 32

struct verbs_conf {
	char device[WEIR_TEXT_SIZE];
	uint64_t gid_index;
	uint64_t traffic_class;
	uint64_t ack_timeout;
	uint64_t retry_count;
	uint64_t imm;
	uint64_t paging;
	uint64_t open_read_sinks;
	uint64_t max_inline;
	uint64_t max_sges;
	uint64_t max_send_depth;
	uint64_t max_recv_depth;
	uint64_t max_cq_depth;
};

struct verbs_dev;
struct verbs_cq;
struct verbs_queue;

/* A driver's own part in the shared control operations. */
struct verbs_ops {
	/* Fails for an adapter that the driver cannot use. */
	int (*check_adapter)(struct ibv_device *adapter);
	/* As ibv_create_cq(), for the CQ's next part. */
	struct ibv_cq *(*create_part)(struct verbs_cq *cq, uint32_t depth);
	/* As ibv_create_qp(). The QP may be only a trial. */
	struct ibv_qp *(*create_qp)(const struct verbs_dev *dev, struct ibv_pd *pd,
				    struct ibv_qp_init_attr *attr);
	/* On the CQ's thread, once the device has destroyed the queue, or failed to make it. */
	void (*forget)(struct verbs_queue *queue);
};

struct verbs_dev {
	struct weir_dev dev;
	const struct verbs_ops *ops;
	struct verbs_conf conf;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *spacer; /* See device_allow_for_siw(). */
	uint8_t port;
	bool is_iwarp;
	bool connect_blocks;
	bool removed;
	bool talks_nonsense; /* Set by any of its CQs' threads. */
	uint8_t max_read_depth;
	uint16_t max_read_sges;
	uint32_t max_part_depth;
	uint32_t signal_from;	   /* Requests of this length are always signalled. */
	union inet_address source; /* From gid_index; else its family is 0. */
	int logged_gid;
	struct hub_watch async;
	struct hub_event removal;
	LIST_HEAD(, verbs_qp) qps;
	LIST_ENTRY(verbs_dev) link;
};

struct verbs_cq_part {
	struct ibv_cq *ibv;
	uint32_t room; /* Entries that no queue has been promised. The control side's. */
};

/* One of the device's CQs, until its queues need more entries than the device gives one. */
struct verbs_cq {
	struct weir_cq cq;
	uint32_t nb_parts; /* Raised by control operations. */
	uint32_t next_part;
	struct weir_mailbox mailbox;
	TAILQ_HEAD(, verbs_queue) halted;
	uint32_t part_depth;
	struct verbs_cq_part parts[VERBS_CQ_PARTS_MAX];
};

/* In a slot's flags, beside WEIR_WR_SIGNAL: the WRITE of a pair, which its SEND speaks for. */
#define VERBS_SLOT_LEADS (1u << 7)

struct verbs_slot {
	uint64_t id;
	uint32_t length;
	uint8_t opcode;
	uint8_t flags;
	uint16_t block; /* mlx5: the count of send blocks before it. */
};

/* A request's position is the count "posted" before it. */
struct verbs_queue {
	struct verbs_slot *slots;
	uint32_t mask;
	uint32_t handle; /* What the device's completions call the queue. */
	uint32_t posted;
	uint32_t completed;
	uint8_t carried;   /* The status of a pair's failed WRITE. */
	bool after_read;   /* The latest request is a READ. */
	bool halted;	   /* The QP is in the error state, and the queue on its CQ's list. */
	bool abandoned;	   /* The device is no longer asked to flush it. */
	uint64_t flush_at; /* When to abandon it; 0 until it is next seen waiting. */
	struct verbs_qp *qp;
	struct verbs_cq *cq;
	struct verbs_cq_part *part;
	uint32_t promised;
	TAILQ_ENTRY(verbs_queue) link;
	struct weir_mail halt;
	struct weir_mail detach;
} __rte_cache_aligned;

enum verbs_state {
	VERBS_IDLE,
	VERBS_CONNECTING,
	VERBS_ACCEPTING,
	VERBS_UP,
	VERBS_DOWN,
};

struct verbs_qp {
	struct weir_qp qp;
	struct ibv_qp *ibv;
	struct weir_mr *words; /* One for each send slot, where pairs cannot go inline. */
	bool may_send;
	bool was_up;  /* Settled before "may_send" is set. */
	uint32_t mtu; /* In bytes, once connected; 0 where the transport segments by itself. */
	int fault;    /* See verbs_qp_note_fault(). */
	struct verbs_queue sq;
	struct verbs_queue rq;

	/* The control side's. */
	struct hub_object object;
	LIST_ENTRY(verbs_qp) link;
	enum verbs_state state;
	struct verbs_endpoint endpoint;
	struct verbs_knock knock;
	uint8_t port_clashes;
	/* An iWARP request is out. Destroying its ID or QP would block until the peer answers. */
	bool awaits_answer;
	bool destroyed; /* By its owner, during that wait. */
	struct weir_conn_param param;
	struct hub_event outcome;
	struct hub_event ending;
};

extern struct hub verbs_hub;

static inline struct verbs_dev *
verbs_dev_of(struct weir_dev *dev)
{
	return container_of(dev, struct verbs_dev, dev);
}

static inline struct verbs_cq *
verbs_cq_of(struct weir_cq *cq)
{
	return container_of(cq, struct verbs_cq, cq);
}

static inline struct verbs_qp *
verbs_qp_of(struct weir_qp *qp)
{
	return container_of(qp, struct verbs_qp, qp);
}

/* Returns the request's length, or -1 if the QP cannot take it. */
static inline int64_t
verbs_request_length(const struct verbs_qp *qp, const struct weir_send_wr *wr)
{
	const struct weir_qp_conf *conf = &qp->qp.conf;
	int64_t length = 0;

	if (unlikely(wr->nb_sges > conf->max_sges || wr->opcode > WEIR_OP_READ))
		return -1;
	if (wr->opcode == WEIR_OP_READ &&
	    ((wr->flags & (WEIR_WR_INLINE | WEIR_WR_IMM)) ||
	     wr->nb_sges > verbs_dev_of(qp->qp.dev)->max_read_sges || qp->param.read_depth == 0))
		return -1;
	if (likely(wr->nb_sges == 1))
		length = wr->sges[0].length;
	else
		for (uint16_t i = 0; i < wr->nb_sges; i++)
			length += wr->sges[i].length;
	return length > (wr->flags & WEIR_WR_INLINE ? conf->max_inline : INT32_MAX) ? -1 : length;
}

/* device.c */

/* "dev" is zeroed heap memory but for its driver, "ops" and "conf". Failing or closing frees it. */
struct weir_dev *verbs_open(struct verbs_dev *dev);
void verbs_close(struct weir_dev *dev);

/* Fails, with the remedy, on a machine that has no RDMA device. */
int verbs_check_present(void);

/* Fails if this user may open none of them, which rdma-core reports as if there were none. */
int verbs_check_access(void);

/* Writes ADAPTER:PORT. */
void verbs_name_port(char name[WEIR_DEV_NAME_SIZE], struct ibv_context *context, uint8_t port);

/* async.c */

bool verbs_next_event(struct weir_dev_event *event);
int verbs_event_fd(void);

/*
 * From either queue's thread: has the control side fail the QP. "error" is why the device refused
 * a valid request, EMSGSIZE for a message that it accepted but that did not fit its receive, or
 * EBADMSG for a completion that fits no request.
 */
void verbs_qp_note_fault(struct verbs_qp *qp, int error);

/* From a CQ's thread: has the control side give the device up. True the first time. */
bool verbs_dev_note_nonsense(struct verbs_dev *dev);

int verbs_async_open(struct verbs_dev *dev);
void verbs_async_close(struct verbs_dev *dev);

/* Takes the events that wait now. */
void verbs_async_drain(struct verbs_dev *dev);

/* Every open device on that adapter gets WEIR_DEV_REMOVED. */
void verbs_adapter_removed(struct ibv_context *context);

/* route.c */

int verbs_route(const char *address, bool listening, char device[WEIR_DEV_NAME_SIZE]);

/* The two ends of a connection from this device to "address". */
int verbs_find_path(const struct verbs_dev *dev, const char *address, union inet_address *source,
		    union inet_address *peer);

/* Sets dev->source from the option gid_index. */
int verbs_apply_gid_index(struct verbs_dev *dev);

/* Logs the GID that a connection uses, unless it is the same as last time. */
void verbs_log_gid(struct verbs_dev *dev, uint8_t index);

/* memory.c */

struct weir_mr *verbs_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access);
void verbs_dereg_mr(struct weir_mr *mr);

/* What to add to the message when the kernel refuses memory with "error". */
const char *verbs_memory_remedy(int error);

/* cq.c */

/* "cq" is zeroes but for its "poll". It must be finished even if this fails. */
int verbs_cq_start(struct verbs_cq *cq, struct weir_dev *dev, uint32_t depth);
void verbs_cq_finish(struct verbs_cq *cq);

/* Finds the queue a place on a CQ, and may lower "*depth". It then holds a reference to its QP. */
int verbs_queue_attach(struct verbs_queue *queue, struct verbs_qp *qp, struct weir_cq *cq,
		       uint32_t *depth);
void verbs_queue_halt(struct verbs_queue *queue);
void verbs_queue_detach(struct verbs_queue *queue);

/* flush.c: all on the queue's thread. */

/* Once the QP is known to be in the error state. */
void verbs_queue_note_halted(struct verbs_queue *queue);

/* Takes a failed completion. Returns how many it wrote: none for the first half of a pair. */
uint16_t verbs_queue_fail(struct verbs_queue *queue, uint32_t position, enum ibv_wc_status status,
			  struct weir_wc *wc);

/* Flushes what the device has left undone. All parts must have been found empty after "now". */
uint16_t verbs_cq_flush(struct verbs_cq *cq, uint64_t now, struct weir_wc *wcs, uint16_t max);

/* qp.c */

/* At the start of "size" bytes that are otherwise zeroes. The caller supplies its posts. */
struct verbs_qp *verbs_qp_create(struct weir_dev *dev, const struct weir_qp_conf *conf,
				 struct ibv_pd *pd, size_t size);
void verbs_destroy_qp(struct weir_qp *qp);

/* Ends a QP that was destroyed while it awaited an answer. Blocks if that has not come. */
void verbs_qp_bury(struct verbs_qp *qp);

/* Lowers the device's inline size, which no query tells, to what it grants. */
int verbs_probe_inline(struct verbs_dev *dev);

/* Puts the QP in the error state and VERBS_DOWN, so that both queues flush. */
void verbs_qp_halt(struct verbs_qp *qp);

/* connection.c */

void verbs_qp_begin(struct verbs_qp *qp, enum verbs_state state,
		    const struct weir_conn_param *param);
struct rdma_conn_param verbs_qp_conn_param(const struct verbs_qp *qp);

/* Queues an event, and returns it for the rest to be filled in. */
struct weir_dev_event *verbs_qp_report(struct verbs_qp *qp, enum weir_dev_event_type type,
				       const char *detail);
void verbs_qp_established(struct verbs_qp *qp, const struct verbs_cm_event *event);

/* The cause is this thread's last error. */
void verbs_qp_unreachable(struct verbs_qp *qp, int error);

void verbs_disconnect(struct weir_qp *qp);

/* Halts the QP, and gives its owner the event that suits its state, if any. */
__rte_format_printf(3, 4) void verbs_qp_end(struct verbs_qp *qp, enum weir_status status,
					    const char *format, ...);

/* transition.c */

/* Takes the QP to ready-to-send, with a path MTU of at most "*mtu", which it lowers. */
int verbs_qp_make_ready(struct verbs_qp *qp, enum ibv_mtu *mtu);

/* connector.c */

void verbs_connect(struct weir_qp *qp, const char *address, const struct weir_conn_param *param);
void verbs_connector_take_event(struct verbs_qp *qp, const struct verbs_cm_event *event);

/* acceptor.c */

struct weir_dev_listener *verbs_listen(struct weir_dev *dev, const char *address,
				       const struct weir_listen_param *param);
void verbs_unlisten(struct weir_dev_listener *listener);
void verbs_accept(struct weir_qp *qp, struct weir_request *request,
		  const struct weir_conn_param *param);
void verbs_reject(struct weir_request *request, const struct weir_private *private);

#endif /* WEIR_VERBS_H */
