/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_PACE_H
#define TEST_PACE_H

/*
 * Keeps a test's pollers from running ahead of weir-proxyd. The daemon and the control thread
 * are then part of each step, as another driver's device is, and a stall of theirs is the test's.
 */

/* Waits until the daemon has had a turn, and staging that was asked for is there. */
void pace_keep(void);

/* Closes the device that it takes for that. */
void pace_end(void);

#endif /* TEST_PACE_H */
