/* SPDX-License-Identifier: BSD-3-Clause */

#include "bystander.h"

#include "chan/traffic.h"
#include "lender.h"

#define IN_FLIGHT 4

static struct link channel;

/* Its arrivals must not keep a wait for something else patient. */
static void
bystander_turn(void)
{
	uint64_t arrivals = test_arrivals;

	pump(channel.a, channel.b->received + IN_FLIGHT);
	test_arrivals = arrivals;
}

void
bystander_start(void)
{
	channel = link_open("");
	set_lengths(channel.a, 0, 4 * KIB);
	lender_step_hook = bystander_turn;
}

void
bystander_check(void)
{
	uint32_t goal = channel.a->sent + IN_FLIGHT;

	WAIT(channel.b->received >= goal);
}

void
bystander_check_alone(void)
{
	WAIT(lender_info("clients") == 1);
	bystander_check();
}
