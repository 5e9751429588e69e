/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TCP_H
#define WEIR_TCP_H

/*
 * The tcp driver: one socket for each QP.
 *
 * A QP's requester belongs to the thread of its send CQ, and its responder to that
 * of its receive CQ. The responder does all the reading; both write, whole frames at
 * a time. A control operation ends a connection, whatever the cause: it shuts the
 * gates, takes the socket away, and has both halves flush, by mail.
 */

#include <sys/uio.h>

#include "common/events.h"
#include "common/requester.h"
#include "common/responder.h"
#include "gate.h"
#include "wire.h"

#define TCP_READER_SIZE (64u << 10)

/* A frame and a GOODBYE. */
#define TCP_SPILL_SIZE (TCP_HEAD_MAX + TCP_PAYLOAD_MAX + TCP_HEAD_MAX)

struct tcp_conf {
	uint64_t greeting_timeout;
	uint64_t answer_timeout;
	uint64_t close_timeout;
};

struct tcp_dev {
	struct soft_dev soft;
	struct tcp_conf conf;
};

struct tcp_qp;

/* QPs that take turns. */
struct tcp_rota {
	TAILQ_HEAD(, tcp_turn) turns;
	unsigned int count;
};

struct tcp_turn {
	TAILQ_ENTRY(tcp_turn) link;
	bool listed;
};

struct tcp_cq {
	struct weir_cq cq;
	struct weir_mailbox mailbox;
	struct tcp_rota requesters; /* With something to issue or to complete. */
	struct tcp_rota responders; /* With something to read, place, answer or flush. */
	struct tcp_rota connected;  /* The responders whose sockets are in the epoll set. */
	int epoll_fd;
};

/* The rest of a frame that the socket took only a part of. Nothing may overtake it. */
struct tcp_spill {
	uint8_t *bytes;
	uint32_t start;
	uint32_t end;
};

struct tcp_reader {
	uint8_t *bytes;
	uint32_t start;
	uint32_t end;
	struct tcp_frame frame;
	uint32_t left; /* Of that frame's payload. */
	bool in_frame;
	bool in_request; /* The last frame of "request_type" promised more. */
	uint8_t request_type;
	bool stopped;
	bool heard_goodbye;
	uint8_t peer_cause;
	const struct weir_sge *response_sges;
	uint32_t response_offset;
};

/* The peer's READs that are yet to be answered. */
struct tcp_debts {
	struct soft_range ranges[TCP_READS_MAX];
	uint32_t added;
	uint32_t paid;
	uint32_t offset; /* Into the first. */
};

/* Our READs. The responder places their data, as it is the one to read it. */
struct tcp_reads {
	uint32_t sends[TCP_READS_MAX]; /* Their indices in the send queue. */
	uint32_t asked;		       /* Written by the requester. */
	uint32_t answered;	       /* Written by the responder. */
};

struct tcp_attempt;

enum tcp_qp_state { TCP_QP_IDLE, TCP_QP_UP, TCP_QP_DOWN };

struct tcp_qp {
	struct weir_qp qp;
	struct hub_watch socket; /* The data path may use it from inside a gate. */
	bool takes_sends;
	uint8_t fault; /* The first enum weir_status that the data path met. */
	const char *fault_detail;
	int socket_error;

	struct {
		struct soft_sq sq;
		/* Counts of sends: written <= sq.issued <= cleared <= sq.posted. */
		uint32_t written; /* No part of these is in the spill. */
		uint32_t cleared; /* These need not wait for an earlier READ's answer. */
		uint32_t reads_done;
		uint32_t held_sends; /* Posted since the socket was last tried. */
		uint64_t held_bytes;
		struct tcp_turn turn;
	} requester __rte_cache_aligned;

	struct gate write_gate;
	struct tcp_spill spill;
	struct tcp_reads reads __rte_cache_aligned;

	struct {
		struct soft_rq rq;
		struct tcp_debts debts;
		bool owes_spill; /* It left the end of a response there. */
		bool ended; /* The reader is its own again, and holds all that will ever come. */
		struct tcp_turn turn;
		struct tcp_turn connected;
	} responder __rte_cache_aligned;

	struct gate read_gate;
	struct tcp_reader reader;

	struct hub_object object __rte_cache_aligned;
	struct weir_mail responder_start;
	struct weir_mail requester_end;
	struct weir_mail responder_end;
	struct weir_mail requester_detach;
	struct weir_mail responder_detach;
	struct weir_mail fault_mail;

	/* For control operations alone. */
	enum tcp_qp_state state;
	struct tcp_attempt *attempt;
	uint32_t give_up_ms;
	uint32_t silent_checks;
	struct hub_deadline silence;
	struct hub_event established;
	struct hub_event ended;
};

static inline struct tcp_cq *
tcp_cq_of(struct weir_cq *cq)
{
	return container_of(cq, struct tcp_cq, cq);
}

static inline struct tcp_qp *
tcp_qp_of(struct weir_qp *qp)
{
	return container_of(qp, struct tcp_qp, qp);
}

static inline const struct tcp_conf *
tcp_conf_of(struct weir_dev *dev)
{
	return &container_of(dev, struct tcp_dev, soft.dev)->conf;
}

static inline void
tcp_rota_add(struct tcp_rota *rota, struct tcp_turn *turn)
{
	if (turn->listed)
		return;
	turn->listed = true;
	rota->count++;
	TAILQ_INSERT_TAIL(&rota->turns, turn, link);
}

static inline void
tcp_rota_remove(struct tcp_rota *rota, struct tcp_turn *turn)
{
	if (!turn->listed)
		return;
	turn->listed = false;
	rota->count--;
	TAILQ_REMOVE(&rota->turns, turn, link);
}

/* driver.c */

extern struct hub tcp_hub;

/* writer.c */

#define TCP_BATCH_FRAMES 64
#define TCP_BATCH_IOVS 160
#define TCP_BATCH_STAGE (16u << 10)

/* Frames for one system call. Heads and short payloads are joined in the stage. */
struct tcp_batch {
	unsigned int nb_frames;
	unsigned int nb_iovs;
	uint32_t size;
	uint32_t staged;
	struct {
		uint32_t end; /* In the batch. */
		uint32_t payload;
	} frames[TCP_BATCH_FRAMES];
	struct iovec iovs[TCP_BATCH_IOVS];
	uint8_t stage[TCP_BATCH_STAGE];
};

void tcp_batch_init(struct tcp_batch *batch);
bool tcp_batch_has_room(const struct tcp_batch *batch);

/* The payload is the stretch of "sges" that starts at "offset". */
void tcp_batch_add(struct tcp_batch *batch, const struct tcp_frame *frame,
		   const struct weir_sge *sges, uint32_t offset);

/* Enters the write gate, and stays there only if the spill is or becomes empty. */
bool tcp_writer_enter(struct tcp_qp *qp);

/* Returns how many frames need not be sent again. The last may be partly in the spill. */
unsigned int tcp_writer_send(struct tcp_qp *qp, const struct tcp_batch *batch);

static inline bool
tcp_spill_is_empty(const struct tcp_spill *spill)
{
	return spill->start == spill->end;
}

/* requester.c */

uint16_t tcp_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count);
uint16_t tcp_requesters_poll(struct tcp_cq *cq, struct weir_wc *wcs, uint16_t max);

/* reader.c */

/* Carries out the frames that the reader holds. */
uint16_t tcp_reader_execute(struct tcp_qp *qp, struct weir_wc *wcs, uint16_t max);

/* From inside the gate, once those are used up. Returns whether more may be waiting. */
bool tcp_reader_fill(struct tcp_qp *qp);

/* With the gate shut: takes in all that has arrived, and looks ahead for a GOODBYE. */
bool tcp_reader_take_rest(struct tcp_qp *qp);

/* responder.c */

uint16_t tcp_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count);
uint16_t tcp_responders_poll(struct tcp_cq *cq, struct weir_wc *wcs, uint16_t max);

/* qp.c */

struct weir_cq *tcp_create_cq(struct weir_dev *dev, uint32_t depth);
void tcp_destroy_cq(struct weir_cq *cq);
struct weir_qp *tcp_create_qp(struct weir_dev *dev, const struct weir_qp_conf *conf);
void tcp_destroy_qp(struct weir_qp *qp);

/* These tell the threads of the QP's CQs that it has a connection, and that it has failed. */
void tcp_qp_mail_start(struct tcp_qp *qp);
void tcp_qp_mail_end(struct tcp_qp *qp);

/* connection.c */

/* Queues an event, and returns it for the rest to be filled in. */
struct weir_dev_event *tcp_qp_report(struct tcp_qp *qp, enum weir_dev_event_type type,
				     const char *detail);

/* Fails the QP, and queues its DISCONNECTED. It must have no socket. */
void tcp_qp_report_down(struct tcp_qp *qp, enum weir_status status, const char *detail);

/* Takes over a socket that both greetings have crossed, also when it fails. */
int tcp_qp_establish(struct tcp_qp *qp, int fd, const struct weir_private *private);
void tcp_disconnect(struct weir_qp *qp);

/* From inside a gate. Has the connection ended soon. FLUSHED stands for the peer's GOODBYE. */
void tcp_qp_fault(struct tcp_qp *qp, enum weir_status status, const char *detail);

/* From inside a gate, with the errno of a system call that moved no data. */
void tcp_qp_note_error(struct tcp_qp *qp, int error);

void tcp_serve_faults(void);

/* closer.c */

/* Takes over the socket and the spill, sends the one on the other, and closes without a reset. */
void tcp_close_gently(int fd, struct tcp_spill *spill, uint64_t timeout);

/* Before the last device closes. Waits, but not for long, until peers have all that was sent. */
void tcp_closers_finish(void);

/* silence.c */

/* Fails an established QP whose peer's host is silent for "give_up_ms". */
void tcp_silence_watch(struct tcp_qp *qp);

/* connector.c */

void tcp_connect(struct weir_qp *qp, const char *address, const struct weir_conn_param *param);
void tcp_attempt_cancel(struct tcp_qp *qp);

/* acceptor.c */

struct weir_dev_listener *tcp_listen(struct weir_dev *dev, const char *address,
				     const struct weir_listen_param *param);
void tcp_unlisten(struct weir_dev_listener *listener);
void tcp_accept(struct weir_qp *qp, struct weir_request *request,
		const struct weir_conn_param *param);
void tcp_reject(struct weir_request *request, const struct weir_private *private);

#endif /* WEIR_TCP_H */
