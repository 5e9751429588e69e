/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_POLLER_PRIVATE_H
#define WEIR_POLLER_PRIVATE_H

#include <weir.h>

#include "base/fork.h"
#include "conf/options.h"
#include "credit/budget.h"
#include "mem/pool.h"
#include "mem/region.h"
#include "poller/events.h"
#include "poller/pace.h"
#include "poller/port.h"
#include "poller/stage.h"
#include "poller/timer.h"
#include "telemetry/registry.h"

#define WEIR_PORTS_MAX WEIR_DEVS_MAX

/* Registered bytes for each stage, for its control frames. */
#define WEIR_SCRATCH_SIZE 64

struct weir_handle;

struct weir_handle_ops {
	/* Called for every port that is removed, the handle's own or not. */
	void (*dev_removed)(struct weir_handle *handle, const struct weir_port *port);
	/* May be repeated. The handle leaves the list at once, or after some turns. */
	void (*release)(struct weir_handle *handle);
};

/* What the poller knows of a channel or a listener. */
struct weir_handle {
	LIST_ENTRY(weir_handle) link;
	const struct weir_handle_ops *ops;
	struct weir_port *port;
};

/* A stage's place in the queue for reassembly memory. */
struct weir_waiter {
	TAILQ_ENTRY(weir_waiter) link;
};

TAILQ_HEAD(weir_waiter_queue, weir_waiter);

struct weir_app_memory {
	LIST_ENTRY(weir_app_memory) link;
	struct weir_memory memory;
};

struct weir_poller {
	/* Every poller has these. */
	struct weir_mailbox mailbox;
	struct rte_ring *signals; /* From the other poller of a pair. */
	bool pumps_control;
	unsigned int nb_cqs;
	unsigned int nb_scheduled[WEIR_STAGE_KINDS];
	struct weir_stage_queue scheduled[WEIR_STAGE_KINDS];
	struct weir_source_queue sources;
	struct weir_stage **stages;
	uint32_t nb_stages;
	uint32_t unsignalled_buffers; /* Held by all its TX stages, with no completion coming. */
	uint32_t bounces_out;
	struct weir_cq *cqs[WEIR_PORTS_MAX];
	uint16_t *free_indexes;
	uint32_t nb_free_indexes;
	uint32_t generation;
	struct weir_pace pace;
	struct weir_wheel wheel;
	struct weir_poller_counters counters __rte_cache_aligned;
	struct weir_tally tally __rte_cache_aligned;

	/* Both are the poller itself unless it was split. */
	struct weir_poller *home;
	struct weir_poller *tx_poller;

	/* Only the home poller has these. */
	struct weir_conf conf;
	int socket_id;
	struct weir_pools pools;
	char *scratch;
	size_t scratch_size;
	struct weir_port *ports[WEIR_PORTS_MAX];     /* As many as CQs. */
	LIST_HEAD(, weir_app_memory) app_memory;     /* Under the control lock. */
	LIST_HEAD(, weir_dev_defaults) dev_defaults; /* Likewise. */
	LIST_HEAD(, weir_region) regions;	     /* Likewise. */
	uint64_t nb_regions;
	uint64_t region_bytes;
	uint64_t nb_exports;
	uint64_t alloc_failed_at __rte_cache_aligned; /* 0 if the latest weir_alloc() worked. */
	struct budget budget __rte_cache_aligned;
	struct weir_waiter_queue modest_waiters;
	struct weir_waiter_queue large_waiters;
	LIST_HEAD(, weir_handle) handles;
	uint32_t channels;
};

static inline bool
weir_poller_is_split(const struct weir_poller *poller)
{
	return poller->home != poller->tx_poller;
}

/* Fails with -EINVAL for the second poller of a pair, and as weir_check_unforked() does. */
int weir_poller_check_home(const struct weir_poller *poller);

/* Once no channel is left to use them. */
void weir_regions_free(struct weir_poller *poller);

/* Show a poller or a port that is ready to other threads, until weir_registry_remove(). */
void weir_poller_enrol(struct weir_poller *poller);
void weir_port_enrol(struct weir_port *port);

/* From any thread: has the poller run "open" at the start of its next turn. */
static inline void
weir_poller_post(struct weir_poller *poller, struct weir_mail *mail,
		 void (*open)(struct weir_mail *mail))
{
	mail->open = open;
	weir_mailbox_post(&poller->mailbox, mail);
}

/* Asks for one call of work(). From within work(), that is in the next turn. */
static inline void
weir_stage_schedule(struct weir_stage *stage)
{
	if (stage->scheduled)
		return;
	stage->scheduled = true;
	stage->poller->nb_scheduled[stage->kind]++;
	TAILQ_INSERT_TAIL(&stage->poller->scheduled[stage->kind], stage, link);
}

static inline void
weir_stage_unschedule(struct weir_stage *stage)
{
	stage->scheduled = false;
	stage->poller->nb_scheduled[stage->kind]--;
	TAILQ_REMOVE(&stage->poller->scheduled[stage->kind], stage, link);
}

static inline void
weir_stage_deliver(const struct weir_signal *signal)
{
	signal->stage->signals |= signal->bits;
	weir_stage_schedule(signal->stage);
}

static inline void *
weir_stage_scratch(const struct weir_stage *stage)
{
	return stage->poller->home->scratch +
	       (size_t)WEIR_TAG_INDEX(stage->tag) * WEIR_SCRATCH_SIZE;
}

#endif /* WEIR_POLLER_PRIVATE_H */
