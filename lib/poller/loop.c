/* SPDX-License-Identifier: BSD-3-Clause */

/* One turn of a poller. */

#include <rte_ring_elem.h>

#include "poller/poller.h"

#define REAP_BURST 64
#define SIGNAL_BURST 64

/* With fewer stages than this, all stay in the cache. */
#define COLD_STAGES_MIN 128

static void
take_signals(struct weir_poller *poller)
{
	struct weir_signal signals[SIGNAL_BURST];
	unsigned int count = rte_ring_sc_dequeue_burst_elem(poller->signals, signals,
							    sizeof(signals[0]), SIGNAL_BURST, NULL);

	for (unsigned int i = 0; i < count; i++)
		weir_stage_deliver(&signals[i]);
}

/* NULL for a completion that has outlived its stage. */
static inline struct weir_stage *
stage_of(const struct weir_poller *poller, uint64_t id)
{
	struct weir_stage *stage = poller->stages[WEIR_TAG_INDEX(id)];

	return likely(stage != NULL && stage->tag == WEIR_TAG_OF(id)) ? stage : NULL;
}

/* In a pass of their own, the cache misses of many stages overlap. */
static __rte_noinline void
warm_stages(const struct weir_poller *poller, const struct weir_wc *wcs, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		const struct weir_stage *stage = stage_of(poller, wcs[i].id);

		if (stage != NULL && stage->warm != NULL)
			stage->warm(stage);
	}
}

static inline void
hand_over(const struct weir_poller *poller, const struct weir_wc *wcs, uint16_t count)
{
	struct weir_stage *stage = stage_of(poller, wcs->id);

	if (likely(stage != NULL))
		stage->complete(stage, wcs, count);
}

/* Each run of completions goes to its stage in one call. */
static __rte_noinline void
hand_over_runs(const struct weir_poller *poller, const struct weir_wc *wcs, uint16_t count)
{
	if (unlikely(count >= REAP_BURST / 4 &&
		     poller->nb_stages - poller->nb_free_indexes >= COLD_STAGES_MIN))
		warm_stages(poller, wcs, count);
	for (uint16_t first = 0, end = 0; first < count; first = end) {
		uint64_t tag = WEIR_TAG_OF(wcs[first].id);

		while (++end < count && WEIR_TAG_OF(wcs[end].id) == tag)
			;
		hand_over(poller, &wcs[first], end - first);
	}
}

static __rte_always_inline uint16_t
reap(const struct weir_poller *poller, struct weir_cq *cq)
{
	struct weir_wc wcs[REAP_BURST];
	uint16_t count = cq->poll(cq, wcs, REAP_BURST);

	if (count == 1)
		hand_over(poller, wcs, 1);
	else if (count > 1)
		hand_over_runs(poller, wcs, count);
	return count;
}

static inline void
run_stages(struct weir_poller *poller, enum weir_stage_kind kind)
{
	for (unsigned int left = poller->nb_scheduled[kind]; left > 0; left--) {
		struct weir_stage *stage = TAILQ_FIRST(&poller->scheduled[kind]);

		weir_stage_unschedule(stage);
		stage->work(stage);
	}
}

uint16_t
weir_poll(struct weir_poller *poller, struct weir_event *events, uint16_t max)
{
	unsigned int nb_cqs = __atomic_load_n(&poller->nb_cqs, __ATOMIC_ACQUIRE);
	unsigned int reaped = 0;

	if (weir_check_unforked() < 0)
		return 0;
	if (unlikely(__atomic_load_n(&poller->pumps_control, __ATOMIC_RELAXED)))
		weir_control_pump();
	if (unlikely(!weir_mailbox_is_empty(&poller->mailbox)))
		weir_mailbox_read(&poller->mailbox);
	if (poller->signals != NULL)
		take_signals(poller);

	for (unsigned int i = 0; i < nb_cqs; i++)
		reaped += reap(poller, poller->cqs[i]);
	run_stages(poller, WEIR_STAGE_RX); /* Refill. */
	run_stages(poller, WEIR_STAGE_TX); /* Send and grant. */
	/* Timers come last, so that nobody is judged before we reap. */
	if (weir_wheel_turn(&poller->wheel, reaped > 0))
		weir_pace_account(poller, reaped > 0);
	if (reaped > 0)
		poller->pace.worked = true;

	if (TAILQ_EMPTY(&poller->sources))
		return 0;
	if (max > 0 && weir_events_collect_readable(&poller->sources, events))
		return 1;
	return weir_events_collect(&poller->sources, events, max);
}
