/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CHAN_H
#define WEIR_CHAN_H

/*
 * A channel has three parts. The RX stage (rx.h) and the life cycle (below) run
 * on its home poller; the TX stage (tx.h) may run on another. They talk through
 * "struct chan_shared" and signals, and never touch each other's fields.
 */

#include "base/error.h"
#include "chan/rx.h"
#include "chan/tx.h"
#include "chan/ways.h"
#include "chan/wire.h"
#include "poller/poller.h"

/* A device that does not flush its queues in this time is not going to. */
#define CHAN_DRAIN_MS 1000

/* connect_timeout is counted in checks, so that a stall of our own uses up only one. */
#define CHAN_CONNECT_CHECKS 16

/* Signals to the TX stage. Each but the first is sent at most once. */
enum {
	CHAN_TX_WAKE = 1 << 0,	      /* There is news. */
	CHAN_TX_START = 1 << 1,	      /* The QP is established: send the hello. */
	CHAN_TX_OPEN = 1 << 2,	      /* The terms are agreed. */
	CHAN_TX_ANNOUNCE = 1 << 3,    /* The application has seen the channel. */
	CHAN_TX_PEER_CLOSED = 1 << 4, /* Its close has arrived, and the news covers it. */
	CHAN_TX_STOP = 1 << 5,	      /* Post no more, and wait for the queue to drain. */
	CHAN_TX_DETACH = 1 << 6,      /* The QP is gone, and nothing follows this. */
};

/* Signals from the TX stage, each sent at most once. */
enum {
	CHAN_RX_TX_DONE = 1 << 0,  /* It has closed or failed: end the channel. */
	CHAN_RX_DRAINED = 1 << 1,  /* It has let go of the QP. */
	CHAN_RX_DETACHED = 1 << 2, /* It has let go of the channel, and nothing follows this. */
};

/* Each cache line has one writer. */
struct chan_shared {
	/* From the RX stage. */
	uint64_t news __rte_cache_aligned;
	uint32_t wakes_sent;
	bool ending;

	/* From the TX stage. */
	uint32_t wakes_seen __rte_cache_aligned;
};

enum chan_state {
	CHAN_REQUESTED, /* Waits for weir_accept() or weir_reject(). */
	CHAN_CONNECTING,
	CHAN_OPEN,
	CHAN_ENDING,
	CHAN_CLOSED,
};

/* The steps of CHAN_ENDING. */
enum chan_teardown {
	CHAN_TEARDOWN_BEGIN,
	CHAN_TEARDOWN_DISCONNECT,
	CHAN_TEARDOWN_DRAIN, /* Both queues flush. */
	CHAN_TEARDOWN_DESTROY,
	CHAN_TEARDOWN_DETACH, /* The TX stage lets go. */
};

/* How well we know why the channel ended. The first cause of the highest rank stands. */
enum chan_rank {
	CHAN_CAUSE_NONE,
	CHAN_CAUSE_VAGUE, /* A flush, which has some other cause. */
	CHAN_CAUSE_KNOWN, /* Even so the close is clean, if both ends had finished it. */
};

struct weir_chan {
	struct chan_tx tx __rte_cache_aligned;
	struct chan_rx rx __rte_cache_aligned;
	struct chan_shared shared;

	/* Fixed before the TX stage starts, or before it opens. */
	struct weir_poller *poller;
	struct weir_qp *qp;
	struct weir_conf conf;
	struct wire_hello hello;
	struct wire_hello peer_hello;
	uint32_t keepalive_ms;
	void *context;

	enum chan_state state;
	enum chan_teardown teardown;
	struct weir_source source;
	struct weir_handle handle;
	struct weir_listener *listener; /* Until its poller has taken the request. */
	struct weir_request *request;	/* Until it is answered. */
	bool is_connector;
	bool visible; /* The application has the handle. */
	bool released;
	bool established;
	bool tx_started;
	bool tx_drained;
	bool tx_detached;
	bool announcing;
	bool spoiled; /* The close cannot count as clean. */
	bool rnr;
	uint32_t admitted_frames;
	uint32_t admitted_entries;
	uint32_t retry_ms;
	uint32_t connect_checks;
	struct chan_ways ways;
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

	enum chan_rank rank;
	int status;
	char reason[WEIR_DETAIL_MAX + 64];
	char job_reason[WEIR_DETAIL_MAX];
	char uri[WEIR_ADDRESS_MAX];
	char peer[WEIR_ADDRESS_MAX];

	struct weir_meter meter __rte_cache_aligned; /* Readers write to it. */
};

static inline struct weir_chan *
chan_of_rx(struct chan_rx *rx)
{
	return container_of(rx, struct weir_chan, rx);
}

static inline struct weir_chan *
chan_of_tx(struct chan_tx *tx)
{
	return container_of(tx, struct weir_chan, tx);
}

static inline union credit_news
chan_news(const struct weir_chan *chan)
{
	return (union credit_news){.word = __atomic_load_n(&chan->shared.news, __ATOMIC_ACQUIRE)};
}

static inline bool
chan_is_ending(const struct weir_chan *chan)
{
	return __atomic_load_n(&chan->shared.ending, __ATOMIC_RELAXED);
}

static inline const char *
chan_name(const struct weir_chan *chan)
{
	return chan->conf.name[0] != '\0' ? chan->conf.name : chan->uri;
}

/* chan.c */

struct weir_chan *chan_alloc(const struct weir_conf *conf, const char *uri, void *context);

/* Gives the channel its home. Whoever runs that poller then adds the handle to its list. */
void chan_bind(struct weir_chan *chan, struct weir_port *port);

/* Takes the channel's share of the poller, or fails through weir_fail(). */
int chan_admit(struct weir_chan *chan);
void chan_dismiss(struct weir_chan *chan);

/* "job" runs under the control lock, and ends with chan_job_return(). */
void chan_job_submit(struct weir_chan *chan, void (*job)(struct weir_mail *mail));
void chan_job_return(struct weir_chan *chan, void (*done)(struct weir_mail *mail));

/* For a "done" function: the channel, free for another job. */
struct weir_chan *chan_job_done(struct weir_mail *mail);

/* The "done" function of a job that needs no follow-up of its own. */
void chan_job_resume(struct weir_mail *mail);

/* connect.c */

/* Starts the handshake's clock, and the first attempt. */
void chan_start(struct weir_chan *chan);

/* Creates the QP of an admitted channel, then connects or accepts. */
void chan_attempt(struct weir_chan *chan);

/* Lengthens the pause between attempts, and returns it in milliseconds. */
uint32_t chan_back_off(struct weir_chan *chan);

void chan_on_dev_event(struct weir_watcher *watcher, const struct weir_dev_event *event);

/* Takes the peer's hello. Returns false if it is malformed. */
bool chan_hear_hello(struct weir_chan *chan, const uint8_t *bytes, uint32_t length);

/* query.c */

void chan_meter_init(struct weir_chan *chan);

/* Shows the channel to other threads. Call it once, when its names and terms are final. */
void chan_enrol(struct weir_chan *chan);

/* close.c */

/* Records why the channel is going to end, unless a cause of that rank is known. */
__rte_format_printf(4, 5) void chan_set_cause(struct weir_chan *chan, enum chan_rank rank,
					      int error, const char *format, ...);

/* Starts the teardown, if it has not started. */
void chan_end(struct weir_chan *chan);

/* Makes the coming end final, and not the step to another way of connecting. */
void chan_give_up(struct weir_chan *chan);

#define chan_fail(chan, error, ...)                                                                \
	do {                                                                                       \
		chan_set_cause(chan, CHAN_CAUSE_KNOWN, error, __VA_ARGS__);                        \
		chan_end(chan);                                                                    \
	} while (0)

void chan_fail_on_status(struct weir_chan *chan, enum weir_status status, const char *detail);

/* Takes the teardown as far as it can go now. It may free the channel. */
void chan_teardown(struct weir_chan *chan);

#endif /* WEIR_CHAN_H */
