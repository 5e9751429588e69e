/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_MEDDLER_H
#define TEST_MEDDLER_H

/*
 * Faults on any driver, made by standing between a channel and its device. Each of the three
 * kinds serves one QP, one CQ or one filter at a time.
 */

#include "poller/stage.h"
#include "world.h"

/* Posts */

/* Stops a post at the nth request from now, counted from 1, with that rte_errno. */
void refuse_send(const struct probe *probe, uint32_t nth, int error);
void refuse_recv(const struct probe *probe, uint32_t nth, int error);

/* From now on, every nth send finds the queue full. */
void refuse_sends_for_ever(const struct probe *probe, uint32_t nth);

/* Posts that were stopped since the QP was first meddled with. */
uint32_t refusals(void);

/* "edit" changes the bytes of the next send, and returns their length, which must not grow. */
void edit_next_send(const struct probe *probe, uint32_t (*edit)(uint8_t *bytes, uint32_t length));

/* Completions */

#define DAM_MAX 512

/* What has been kept, in order. A test may change it. */
extern struct dam {
	struct weir_wc wcs[DAM_MAX];
	uint32_t kept;
} dam;

/* Keeps that stage's completions from its poller. Two stages of one CQ may be held at once. */
void dam_hold(const struct probe *probe, enum weir_stage_kind stage);

/* Lets them pass, and keeps copies. */
void dam_copy(const struct probe *probe, enum weir_stage_kind stage);

/* The next polls give what was kept, ahead of all else. */
void dam_open(void);

/* Events */

/* The channel gets only the device's events that pass. "passes" runs under the control lock. */
void filter_events(const struct probe *probe, bool (*passes)(const struct weir_dev_event *event));

/* Hands over an event that was kept back. */
void deliver_event(const struct probe *probe, const struct weir_dev_event *event);

#endif /* TEST_MEDDLER_H */
