/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A channel, and the messages on their way to and from it. Its RX and TX halves are
 * tasks that may run on two lcores, so each keeps to its own fields.
 */

#ifndef TESTPMD_STREAM_H
#define TESTPMD_STREAM_H

#include "testpmd/pace.h"
#include "testpmd/queue.h"
#include "testpmd/worker.h"

#define TARGET_TEXT_SIZE 512
#define REFUSAL_SIZE 49 /* What weir_chan_reject() takes. */

/* What weir_chan_connect() or weir_chan_listen() is given. */
struct target {
	char uri[TARGET_TEXT_SIZE];
	char options[TARGET_TEXT_SIZE];
};

/* In the order that a stream passes through them. It may skip some. */
enum stream_state {
	STREAM_REQUESTED, /* The handle is still the listener's. */
	STREAM_UNDIALLED, /* A relay's onward channel, before weir_chan_connect(). */
	STREAM_CONNECTING,
	STREAM_OPEN,
	STREAM_CLOSED, /* What it received may remain to be read. */
};

enum stream_verdict { STREAM_UNANSWERED, STREAM_ACCEPTED, STREAM_REFUSED };

struct stream_rx {
	struct task task;
	enum stream_state state;
	bool listed;
	bool awaited;	/* It counts in engine.dialling. */
	bool cancelled; /* Connecting was called off, which is no failure. */
	bool hurried;	/* It is ending, so neither "stop" nor the rate holds it up. */
	bool drained;	/* Nothing more can be read. */
	bool doomed;	/* A relay is about to abort it, and takes no more that would be lost. */
	bool clean;	/* It closed cleanly. */
	uint64_t messages;
	uint64_t open_time;
	uint64_t busy_time; /* When a relay last saw it with something to send. */
	struct pace pace;
	struct rte_mbuf **held;
	uint32_t held_count;
	uint32_t held_size;
	LIST_ENTRY(stream) link;
	struct queue incoming;
};

struct stream_tx {
	struct task task;
	bool writable;
	bool closed;	/* The channel takes nothing more. */
	bool from_port; /* So "outgoing" is lost if it cannot be sent. */
	uint64_t messages;
	uint64_t made; /* Towards the count. */
	unsigned int starts;
	unsigned int counts_set;
	struct pace pace;
	struct queue outgoing;
};

struct stream {
	struct refcount refs;

	/* Fixed before the stream connects. */
	struct weir_chan *chan;
	uint64_t number;
	struct stream *partner; /* In a relay; on the same lcores. The RX half holds it. */
	struct target onward;

	/* For the listener's lcore. */
	struct task answer;
	char refusal[REFUSAL_SIZE];

	struct stream_rx rx __rte_cache_aligned;
	struct stream_tx tx __rte_cache_aligned;

	/* Published between threads. */
	enum stream_verdict verdict __rte_cache_aligned;
	bool failed;	  /* And has said why. What still arrives is lost. */
	bool closing;	  /* To TX: send what is held, then close. */
	bool ended;	  /* To TX: the channel has closed. */
	bool tx_finished; /* To RX: it has let go of the channel. */
	bool dropped;	  /* Something that was passed to it could not be sent. */
	bool loaded; /* "passed" is the TX half's while this is set, and else the RX thread's. */
	struct queue passed;
};

/* Whether it came from a listener. */
static inline bool
stream_is_accepted(const struct stream *stream)
{
	return stream->answer.worker != NULL;
}

/* A stream for @worker's poller, which frees itself once it has closed. NULL without memory. */
struct stream *stream_create(struct worker *worker, enum stream_state state);

/* Gives the stream its channel, and so its number. */
void stream_attach(struct stream *stream, struct weir_chan *chan);

/* Ends a stream that never got a channel. RX thread. */
void stream_abandon(struct stream *stream);

void stream_on_event(struct stream *stream, const struct weir_event *event);

/* Sends what is held, closes, and reads the rest. RX thread. */
void stream_close(struct stream *stream);

/* Logs the cause and has the channel aborted. Either thread. */
__rte_cold __rte_format_printf(2, 3) void stream_fail(struct stream *stream, const char *format,
						      ...);

/* Gives a stream that is not open yet its turn. RX thread. */
void stream_establish(struct stream *stream);

/* Releases the channel of a stream that has nothing more to do. RX thread. */
void stream_retire(struct stream *stream);

/* Whether the channel holds messages. RX thread. */
bool stream_has_unread(const struct stream *stream);

enum task_next stream_run_rx(struct task *task);
enum task_next stream_run_tx(struct task *task);

/* For the modes, on the RX thread. Each takes one burst, or what the rate allows. */

/* Reads into @queue, which is empty. Gives how many. */
uint16_t stream_read(struct stream *stream, struct queue *queue);

void stream_discard(struct stream *stream);

/* Reads for @to to send, unless that still holds the last burst. */
void stream_pass(struct stream *from, struct stream *to);

/* Frees what was passed to @stream, which cannot send it. For whichever thread has "passed". */
void stream_drop_passed(struct stream *stream, struct worker *worker);

#endif /* TESTPMD_STREAM_H */
