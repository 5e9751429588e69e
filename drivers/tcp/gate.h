/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TCP_GATE_H
#define WEIR_TCP_GATE_H

/*
 * Guards one direction of a socket. A data operation that finds the gate taken or
 * shut does not wait, but tries again in a later poll. Only a control operation waits.
 */

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define GATE_OPEN (1u << 0)
#define GATE_TAKEN (1u << 1)

/* Shut while it is zero. */
struct gate {
	uint32_t state;
};

static inline void
gate_open(struct gate *gate)
{
	__atomic_store_n(&gate->state, GATE_OPEN, __ATOMIC_RELEASE);
}

static inline bool
gate_enter(struct gate *gate)
{
	uint32_t open = GATE_OPEN;

	return __atomic_compare_exchange_n(&gate->state, &open, GATE_OPEN | GATE_TAKEN, false,
					   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static inline void
gate_leave(struct gate *gate)
{
	__atomic_fetch_and(&gate->state, ~GATE_TAKEN, __ATOMIC_RELEASE);
}

/* What the gate guards is the caller's from then on. */
static inline void
gate_shut(struct gate *gate)
{
	__atomic_fetch_and(&gate->state, ~GATE_OPEN, __ATOMIC_RELAXED);
	while (__atomic_load_n(&gate->state, __ATOMIC_ACQUIRE) != 0)
		sched_yield();
}

#endif /* WEIR_TCP_GATE_H */
