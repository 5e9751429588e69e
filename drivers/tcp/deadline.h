/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TCP_DEADLINE_H
#define WEIR_TCP_DEADLINE_H

/* Timeouts of the control side, in nanoseconds of real time, behind one descriptor. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct tcp_deadline {
	TAILQ_ENTRY(tcp_deadline) link;
	uint64_t due;
	void (*on_due)(struct tcp_deadline *deadline); /* NULL unless it is armed. */
};

uint64_t tcp_now(void);

int tcp_deadlines_open(void);
void tcp_deadlines_close(void);

void tcp_deadline_arm(struct tcp_deadline *deadline, uint64_t delay,
		      void (*on_due)(struct tcp_deadline *deadline));
void tcp_deadline_cancel(struct tcp_deadline *deadline);

#endif /* WEIR_TCP_DEADLINE_H */
