/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_DEADLINE_H
#define WEIR_DRIVER_DEADLINE_H

/* Timeouts of the control side, in nanoseconds of real time, behind one descriptor of a hub's. */

#include <stdint.h>
#include <sys/queue.h>

struct hub;
struct hub_watch;

struct hub_deadline {
	TAILQ_ENTRY(hub_deadline) link;
	uint64_t due;
	void (*on_due)(struct hub_deadline *deadline); /* NULL unless it is armed. */
};

TAILQ_HEAD(hub_deadlines, hub_deadline);

uint64_t hub_now(void);

void hub_deadline_arm(struct hub *hub, struct hub_deadline *deadline, uint64_t delay,
		      void (*on_due)(struct hub_deadline *deadline));
void hub_deadline_cancel(struct hub *hub, struct hub_deadline *deadline);

/* For the hub: what its timer's readiness calls. */
void hub_deadlines_serve(struct hub_watch *timer);

#endif /* WEIR_DRIVER_DEADLINE_H */
