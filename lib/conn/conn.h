/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CONN_H
#define WEIR_CONN_H

/*
 * The life cycle that channels and streams share: listening, connecting, a place on a
 * poller, and the teardown. It runs in the RX stage of the protocol that embeds it.
 */

#include "base/error.h"
#include "conn/private.h"
#include "conn/ways.h"
#include "poller/poller.h"

/* A device that does not flush its queues in this time is not going to. */
#define CONN_DRAIN_MS 1000

/* connect_timeout is counted in checks, so that a stall of our own uses up only one. */
#define CONN_CONNECT_CHECKS 16

enum conn_state {
	CONN_REQUESTED, /* Waits for the application to answer. */
	CONN_CONNECTING,
	CONN_OPEN,
	CONN_ENDING,
	CONN_CLOSED,
};

/* The steps of CONN_ENDING. */
enum conn_teardown {
	CONN_TEARDOWN_BEGIN,
	CONN_TEARDOWN_DISCONNECT,
	CONN_TEARDOWN_DRAIN,  /* Both queues flush. */
	CONN_TEARDOWN_DETACH, /* The QP is destroyed, and then the TX stage lets go. */
};

/* How well we know why the connection ended. The first cause of the highest rank stands. */
enum conn_rank {
	CONN_CAUSE_NONE,
	CONN_CAUSE_VAGUE, /* A flush, which has some other cause. */
	CONN_CAUSE_KNOWN, /* Even so the close is clean, if both ends had finished it. */
};

/* What a protocol adds, in the order of use. "Locked" calls run on the control thread. */
struct conn_ops {
	enum weir_kind kind;
	const char *noun;
	unsigned int scope; /* Of its own options. */
	bool splits;	    /* Its TX stage runs on the second poller of a pair. */
	int key_error;	    /* What it ends with when a device refuses a key. */
	size_t size;	    /* Of the handle, and where in it the connection is. */
	size_t offset;

	/* Locked. Gives a request's code, or WIRE_CODE_MISMATCH and why. */
	enum wire_code (*screen)(const struct weir_private *request, const char **why);
	void (*init)(struct weir_conn *conn); /* Sets the stages. Locked, for a request. */

	/* Says what queues it wants, and takes its share of the poller's buffers. */
	int (*admit)(struct weir_conn *conn, struct weir_qp_conf *queues);
	void (*dismiss)(struct weir_conn *conn);

	/* Locked, after each attempt's QP is made. The depths are at most those asked for. */
	int (*equip)(struct weir_conn *conn, uint32_t send_depth, uint32_t recv_depth);
	/* Posts the receives and fills in "param", or fails the connection. */
	void (*prepare)(struct weir_conn *conn);
	void (*established)(struct weir_conn *conn);

	/* The teardown. Each question is repeated until the answer is yes. */
	bool (*stop)(struct weir_conn *conn);
	bool (*drain)(struct weir_conn *conn, bool overdue); /* After a yes it takes no more. */
	void (*unequip)(struct weir_conn *conn);	     /* Locked, after the QP. Or NULL. */
	bool (*detach)(struct weir_conn *conn);	 /* Has another poller let go? Or NULL. */
	void (*rewind)(struct weir_conn *conn);	 /* For another attempt, instead of finishing. */
	bool (*finish)(struct weir_conn *conn);	 /* Sets the event's length. Was the close clean? */
	void (*discard)(struct weir_conn *conn); /* The application has let go, at any time. */
	void (*free)(struct weir_conn *conn);	 /* Locked. */

	/* Any thread. Both add to what is filled in, the first only once it has opened. */
	void (*describe)(const struct weir_conn *conn, struct weir_chan_view *view);
	void (*measure)(const struct weir_conn *conn, struct weir_traffic *traffic);
};

struct weir_conn {
	/* What a TX stage on another poller reads. It changes once at most while that runs. */
	const struct conn_ops *ops;
	struct weir_poller *poller;
	struct weir_qp *qp;
	struct weir_stage *stage; /* The RX stage. */
	struct weir_stage *tx_stage;
	bool ending; /* For good. */
	struct weir_conf conf;
	void *context;

	enum conn_state state;
	enum conn_teardown teardown;
	struct weir_source source;
	struct weir_handle handle;
	struct weir_listener *listener; /* Until its poller has taken the request. */
	struct weir_request *request;	/* Until it is answered. */
	bool is_connector;
	bool visible; /* The application has the handle. */
	bool released;
	bool established;
	bool opened;
	bool spoiled; /* The close cannot count as clean. */
	bool rnr;
	uint32_t retry_ms;
	uint32_t connect_checks;
	struct weir_qp_conf queues; /* As asked for, and admitted. */
	struct weir_conn_param param;
	struct weir_private peer_private; /* The request, or once established the reply. */
	struct conn_ways ways;
	struct weir_timer handshake;
	struct weir_timer drain;
	struct weir_timer retry;
	struct weir_timer grace; /* Runs while a flush has no known cause. */

	/* One job at a time goes to the control thread, and comes back. */
	struct weir_mail job;
	bool job_out;
	int job_error;

	/* Device events, on their way from the control thread. */
	struct weir_watcher watcher;
	struct weir_mail established_mail;
	struct weir_mail failure_mail;
	bool failure_posted;
	struct weir_dev_event failure;

	enum conn_rank rank;
	int status;
	char reason[WEIR_DETAIL_MAX + 64];
	char job_reason[WEIR_DETAIL_MAX];
	char uri[WEIR_ADDRESS_MAX];
	char peer[WEIR_ADDRESS_MAX];

	struct weir_meter meter __rte_cache_aligned; /* Readers write to it. */
};

static inline const char *
conn_name(const struct weir_conn *conn)
{
	return conn->conf.name[0] != '\0' ? conn->conf.name : conn->uri;
}

/* The public handle that a connection is part of, or NULL for NULL. */
static inline void *
conn_handle(struct weir_conn *conn)
{
	return conn == NULL ? NULL : conn->source.handle;
}

static inline void
conn_set_context(struct weir_conn *conn, void *context)
{
	__atomic_store_n(&conn->context, context, __ATOMIC_RELAXED);
}

static inline const char *
conn_reason(const struct weir_conn *conn)
{
	return conn->state == CONN_CLOSED ? conn->reason : "";
}

/* conn.c */

/* "request" is the event that asks for it, or NULL. */
struct weir_conn *conn_alloc(const struct conn_ops *ops, const struct weir_conf *conf,
			     const char *uri, const struct weir_dev_event *request);

/* Gives the connection its home. Whoever runs that poller then adds the handle to its list. */
void conn_bind(struct weir_conn *conn, struct weir_port *port);

/* Takes the connection's share of the poller, or fails through weir_fail(). */
int conn_admit(struct weir_conn *conn);
void conn_dismiss(struct weir_conn *conn);

/* "job" runs under the control lock, and ends with conn_job_return(). */
void conn_job_submit(struct weir_conn *conn, void (*job)(struct weir_mail *mail));
void conn_job_return(struct weir_conn *conn, void (*done)(struct weir_mail *mail));

/* For a "done" function: the connection, free for another job. */
struct weir_conn *conn_job_done(struct weir_mail *mail);

/* The "done" function of a job that needs no follow-up of its own. */
void conn_job_resume(struct weir_mail *mail);

/* connect.c */

struct weir_conn *conn_connect(const struct conn_ops *ops, struct weir_poller *poller,
			       const char *uri, const char *options, void *context);

/* Starts the handshake's clock, and the first attempt. */
void conn_start(struct weir_conn *conn);

/* Creates the QP of an admitted connection, then connects or accepts. */
void conn_attempt(struct weir_conn *conn);

/* Lengthens the pause between attempts, and returns it in milliseconds. */
uint32_t conn_back_off(struct weir_conn *conn);

void conn_on_dev_event(struct weir_watcher *watcher, const struct weir_dev_event *event);

/*
 * Shows the connection to the application and to other threads, once, when its terms are
 * final. One that is ending opens too, so that what came before the end is delivered.
 */
void conn_open(struct weir_conn *conn, uint64_t id);

/* listen.c */

struct weir_listener *conn_listen(const struct conn_ops *ops, struct weir_poller *poller,
				  const char *uri, const char *options, void *context);

/* answer.c */

/* Hands a request to the poller of "port", which may be another thread's. */
void conn_accept_onto(struct weir_conn *conn, struct weir_port *port);
int conn_accept(struct weir_conn *conn, struct weir_poller *poller, const char *options,
		void *context);
int conn_reject(struct weir_conn *conn, const char *reason);

/* query.c */

void conn_meter_init(struct weir_conn *conn);
void conn_enrol(struct weir_conn *conn, uint64_t id);
int conn_get(const struct weir_conn *conn, const char *key, char *text, size_t size);
int conn_get_u64(const struct weir_conn *conn, const char *key, uint64_t *value);

/* close.c */

/* Records why the connection is going to end, unless a cause of that rank is known. */
__rte_format_printf(4, 5) void conn_set_cause(struct weir_conn *conn, enum conn_rank rank,
					      int error, const char *format, ...);

/* Starts the teardown, if it has not started. */
void conn_end(struct weir_conn *conn);

/* Makes the coming end final, and not the step to another way of connecting. */
void conn_give_up(struct weir_conn *conn);

#define conn_fail(conn, error, ...)                                                                \
	do {                                                                                       \
		conn_set_cause(conn, CONN_CAUSE_KNOWN, error, __VA_ARGS__);                        \
		conn_end(conn);                                                                    \
	} while (0)

/* For a peer that sent "what". */
void conn_fail_on_violation(struct weir_conn *conn, const char *what);

void conn_abort(struct weir_conn *conn);
void conn_release(struct weir_conn *conn);

void conn_fail_on_status(struct weir_conn *conn, enum weir_status status, const char *detail);

/* Takes the teardown as far as it can go now. It may free the connection. */
void conn_teardown(struct weir_conn *conn);

#endif /* WEIR_CONN_H */
