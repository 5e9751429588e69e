/* SPDX-License-Identifier: BSD-3-Clause */

/* The forwarding lcores together, and what they share. A process has one. */

#ifndef TESTPMD_ENGINE_H
#define TESTPMD_ENGINE_H

#include "common/args.h"
#include "testpmd/port.h"
#include "testpmd/stream.h"

/*
 * A close waits for the peer to read, and a slow reader is no reason to lose
 * messages. Keepalives deal with a dead peer, and a signal has its own limit.
 */
#define ENGINE_DEFAULT_OPTIONS "linger=3600s"

struct engine {
	/* Fixed before the lcores start. */
	struct worker *workers; /* The first is on the main lcore. */
	unsigned int worker_count;
	struct port *port; /* NULL if there is none. */
	bool once;

	/* The first lcore's. */
	struct target onward;
	uint64_t exit_idle; /* In cycles; 0 for never. */

	/* Published. */
	bool stopping;	 /* Listeners and channels are to close. */
	bool finished;	 /* The lcores are to return. */
	bool failed;	 /* And has said why. */
	bool has_served; /* An accepted channel has opened. */
	uint64_t give_up_time;

	/* Tallied. */
	unsigned int listeners;
	unsigned int streams;
	unsigned int open_streams;
	unsigned int dialling;
	unsigned int dial_failures;
};

extern struct engine engine;

static inline void
tally(unsigned int *count, int change)
{
	__atomic_fetch_add(count, change, __ATOMIC_ACQ_REL);
}

/* Gives each of @pollers its lcore, or two if they are @split. Gives an exit status. */
int engine_create(const struct app_args *args, unsigned int pollers, bool split);
void engine_destroy(void);

/* Forwards on every lcore, the calling main one included, until "finished". */
void engine_run(void);

/* Each lcore calls this about once a millisecond. */
void engine_tick(struct worker *worker);

/* The worker that a new channel should go to. Any thread. */
struct worker *engine_least_loaded(void);

/* Closes @stream, with its partner if it has one. RX thread. */
void engine_close_stream(struct stream *stream);

/* The sum over the lcores. Any thread. */
struct stats engine_stats(void);

#endif /* TESTPMD_ENGINE_H */
