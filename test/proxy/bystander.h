/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_BYSTANDER_H
#define TEST_BYSTANDER_H

/* An honest client, whose channel has verified messages under way in each step of a test. */

void bystander_start(void);

/* Messages sent from now on arrive too. */
void bystander_check(void);

/* Waits until the daemon has no other client, and then checks. */
void bystander_check_alone(void);

#endif /* TEST_BYSTANDER_H */
