/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SHM_SESSION_H
#define WEIR_SHM_SESSION_H

/*
 * A session is one socket from a connecting poller to an address. All its QPs are
 * set up and ended through it, and its end tells of the peer's death. It lasts
 * while the connector has a QP. Only control operations touch it.
 */

#include "common/outbox.h"
#include "common/socket.h"
#include "shm.h"

#define SHM_MAGIC 0x57534d31 /* "WSM1" */
#define SHM_VERSION 1
#define SHM_SOCKET_KIND "sock"

enum shm_packet_type {
	SHM_REQUEST = 1, /* To the acceptor: from, versions, private. */
	SHM_ACCEPT,	 /* To the connector: to, from, link, private. */
	SHM_READY,	 /* To the acceptor: to. */
	SHM_REJECT,	 /* To the connector: to, private. */
	SHM_REFUSE,	 /* To the connector: to, and an enum shm_refusal as the code. */
	SHM_DENY,	 /* To the connector, before hanging up on its user. */
	SHM_LINK,	 /* Both ways, the acceptor first: link, file, and the descriptor. */
	SHM_UNLINK,	 /* To the connector: link. */
	SHM_DISCONNECT,	 /* Both ways: to, and an enum weir_status as the code. */
	SHM_WINDOW,	 /* Before ACCEPT or READY: to, rkey, window, and the descriptor. */
	SHM_LEND,	 /* Both ways: link, loan, and the descriptor. */
	SHM_BORROWED,	 /* Answers LEND, unless the file is declined: link, loan.key. */
	SHM_RECALL,	 /* Follows LEND: link, loan.key. */
};

enum shm_refusal { SHM_REFUSE_CLOSED, SHM_REFUSE_BUSY, SHM_REFUSE_VERSION, SHM_REFUSE_FAILED };

/*
 * In the host's byte order. What a type does not use is sent as zeroes, and ignored. Later
 * releases may use that, and add types and bytes at the end, which are skipped. Each packet has
 * its sender's range of versions, and the highest in common holds for the link's files too.
 */
struct shm_packet {
	uint32_t magic;
	uint8_t version_min;
	uint8_t version_max;
	uint8_t type;
	uint8_t code;
	uint32_t to;
	uint32_t from;
	uint32_t link;
	uint32_t rkey;
	union {
		struct shm_file_info file; /* Of a link. */
		struct {
			uint64_t addr;
			uint64_t length;
		} window;
		struct {
			uint64_t key;
			uint64_t length;
		} loan;
	};
	struct weir_private private;
	uint8_t padding[7];
};

struct shm_listener;

struct weir_request {
	LIST_ENTRY(weir_request) in_session;
	struct shm_session *session;
	uint32_t peer_qpn;
	struct hub_event event;
};

struct shm_session {
	struct hub_watch watch; /* Closed once the session has ended. */
	LIST_ENTRY(shm_session) link;
	/* Returns -errno, through weir_fail(), to end the session. */
	int (*on_packet)(struct shm_session *session, const struct shm_packet *packet, int fd);
	bool is_connector;
	bool serving; /* One of its packets is being handled, so it must not be freed. */
	LIST_HEAD(, shm_qp) qps;
	LIST_HEAD(, shm_link) links;
	unsigned int nb_links;
	struct outbox outbox;
	unsigned int nb_outgoing;

	/* A connector's. */
	struct sockaddr_un path;
	struct shm_cq *send_cq;
	struct shm_cq *recv_cq;
	bool stale; /* Its listener closed or a link broke, so new QPs need a new socket. */

	/* An acceptor's. */
	struct shm_listener *listener; /* NULL once that has closed. */
	LIST_HEAD(, weir_request) requests;
	unsigned int nb_requests;
	uint32_t last_link_id;
	char peer[48];
};

LIST_HEAD(shm_session_list, shm_session);
extern struct shm_session_list shm_sessions;

/* session.c */

/* Takes over the descriptor, also when it fails. */
struct shm_session *shm_session_create(int fd);

/* Takes over "passed_fd". A session that cannot send is shut, and ends when that is read. */
void shm_session_send(struct shm_session *session, struct shm_packet packet, int passed_fd);

/* Frees the session if nothing needs it any more. */
void shm_session_tidy(struct shm_session *session);

struct shm_link *shm_session_link(const struct shm_session *session, uint32_t id);

/* Makes our file for a link, and sends it. */
struct shm_link *shm_session_offer_link(struct shm_session *session, uint32_t id,
					struct shm_cq *send_cq, struct shm_cq *recv_cq);
void shm_session_drop_link(struct shm_session *session, struct shm_link *link);

/* connection.c */

static inline bool
shm_qp_has_peer(const struct shm_qp *qp)
{
	return qp->state == SHM_QP_UP || qp->state == SHM_QP_ACCEPTING;
}

/* The session's QP of that number, if it is in that state. */
struct shm_qp *shm_session_qp(const struct shm_session *session, uint32_t qpn,
			      enum shm_qp_state state);

void shm_qp_join_session(struct shm_qp *qp, struct shm_session *session, enum shm_qp_state state);
void shm_qp_join_link(struct shm_qp *qp, struct shm_link *link, uint32_t peer_qpn);
void shm_qp_leave_session(struct shm_qp *qp);

void shm_qp_report_established(struct shm_qp *qp, const struct weir_private *private);
void shm_qp_report_unreachable(struct shm_qp *qp, int error, const char *detail);
void shm_qp_report_rejected(struct shm_qp *qp, const struct weir_private *private);

/* Fails the QP and queues its DISCONNECTED, without a word to the peer. */
void shm_qp_report_down(struct shm_qp *qp, enum weir_status status, const char *detail);

void shm_disconnect(struct weir_qp *qp);
void shm_sessions_on_alarm(void);

/* lender.c */

/* Offers the files that its links want lent, while the socket takes them. */
void shm_session_lend(struct shm_session *session);

/* window.c. Both are for a QP that is not yet established. */

void shm_window_offer(struct shm_qp *qp, uint32_t peer_qpn);
void shm_window_take(struct shm_qp *qp, const struct shm_packet *packet, int fd);

/* connector.c */

void shm_connect(struct weir_qp *qp, const char *address, const struct weir_conn_param *param);

/* acceptor.c */

struct weir_dev_listener *shm_listen(struct weir_dev *dev, const char *address,
				     const struct weir_listen_param *param);
void shm_unlisten(struct weir_dev_listener *listener);
void shm_accept(struct weir_qp *qp, struct weir_request *request,
		const struct weir_conn_param *param);
void shm_reject(struct weir_request *request, const struct weir_private *private);

#endif /* WEIR_SHM_SESSION_H */
