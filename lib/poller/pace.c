/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller/pace.h"

#include <rte_eal.h>
#include <rte_lcore.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/futex.h"
#include "poller/poller.h"

/* After data has moved, more is likely: a poller keeps spinning this long. */
#define SPIN_NS 100000

/* Each sleep is this fraction of the quiet so far, so a short pause costs a short delay. */
#define QUIET_PER_SLEEP 4

#define FIRST_THREAD_ID RTE_MAX(1000, RTE_MAX_LCORE)

/* The lcore's ID, or one of our own for a thread that EAL does not know. */
static uint32_t
this_lcore(void)
{
	static __thread uint32_t thread_id;
	static uint32_t threads;

	if (rte_lcore_id() != LCORE_ID_ANY)
		return rte_lcore_id();
	if (thread_id == 0)
		thread_id = FIRST_THREAD_ID + __atomic_fetch_add(&threads, 1, __ATOMIC_RELAXED);
	return thread_id;
}

/* rte_gettid() asks the kernel once for each thread. */
static void
pace_note_thread(struct weir_pace *pace)
{
	weir_publish(pace->lcore, this_lcore());
	weir_publish(pace->tid, rte_gettid());
}

void
weir_pace_init(struct weir_poller *poller)
{
	const struct weir_conf *conf = &poller->home->conf;

	pace_note_thread(&poller->pace);
	poller->pace.longest_sleep = conf->idle == WEIR_IDLE_SLEEP ? conf->idle_sleep : 0;
}

void
weir_poller_wake(struct weir_poller *poller)
{
	uint32_t *rest = &poller->pace.rest;

	if (weir_check_unforked() == 0 &&
	    __atomic_exchange_n(rest, WEIR_REST_WOKEN, __ATOMIC_RELEASE) == WEIR_REST_ASLEEP)
		weir_futex_wake(rest);
}

/* Each exchange may take a wake-up, and with it what the waker wrote before. */
static void
sleep_unless_woken(uint32_t *rest, uint64_t ns)
{
	if (__atomic_exchange_n(rest, WEIR_REST_ASLEEP, __ATOMIC_ACQUIRE) != WEIR_REST_WOKEN)
		weir_futex_wait(rest, WEIR_REST_ASLEEP, ns);
	__atomic_exchange_n(rest, WEIR_REST_AWAKE, __ATOMIC_ACQUIRE);
}

static void
pace_sleep(struct weir_poller *poller, uint64_t now)
{
	struct weir_pace *pace = &poller->pace;
	uint64_t quiet = weir_clock_to_ns(now - pace->last_moved);

	if (quiet < SPIN_NS || weir_events_are_new(&poller->sources))
		return;
	sleep_unless_woken(&pace->rest, RTE_MIN(quiet / QUIET_PER_SLEEP, pace->longest_sleep));
	pace->last_read = weir_clock_read();
	weir_count(poller->counters.idle_cycles, pace->last_read - now);
	weir_count(poller->counters.sleep_cycles, pace->last_read - now);
	poller->wheel.turns_left = 1;
}

static __rte_noinline void
pace_attend(struct weir_poller *poller, uint64_t now, bool busy)
{
	/* A poller may be handed to another thread, which is noticed within a millisecond. */
	if (poller->pace.tick_ms != poller->wheel.now_ms)
		pace_note_thread(&poller->pace);
	poller->pace.tick_ms = poller->wheel.now_ms;
	if (poller->pace.longest_sleep != 0 && !busy)
		pace_sleep(poller, now);
}

static __rte_noinline void
pace_start(struct weir_poller *poller, uint64_t now)
{
	poller->pace.last_read = poller->pace.last_moved = now;
	pace_note_thread(&poller->pace);
}

/* A peer's one-sided transfers bring no completion, though a software device works for them. */
static inline bool
devices_moved_bytes(const struct weir_poller *poller)
{
	unsigned int nb_cqs = __atomic_load_n(&poller->nb_cqs, __ATOMIC_ACQUIRE);
	bool moved = false;

	for (unsigned int i = 0; i < nb_cqs; i++) {
		moved |= poller->cqs[i]->moved_bytes;
		poller->cqs[i]->moved_bytes = false;
	}
	return moved;
}

void
weir_pace_account(struct weir_poller *poller, bool reaped)
{
	struct weir_pace *pace = &poller->pace;
	uint64_t now = poller->wheel.last_read;
	bool moved = devices_moved_bytes(poller) || pace->moved_data;
	bool busy = reaped | pace->worked | moved;

	if (unlikely(pace->last_read == 0)) {
		pace_start(poller, now);
		return;
	}
	if (busy)
		weir_count(poller->counters.busy_cycles, now - pace->last_read);
	else
		weir_count(poller->counters.idle_cycles, now - pace->last_read);
	if (moved)
		pace->last_moved = now;
	pace->last_read = now;
	pace->worked = pace->moved_data = false;
	if (unlikely(pace->tick_ms != poller->wheel.now_ms || pace->longest_sleep != 0))
		pace_attend(poller, now, busy);
}
