/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * In each of AMOUNT rounds, every channel sends a message, and gets it back. They are of up
 * to four frames, and every byte is checked.
 */

#include "common/pattern.h"
#include "crowd.h"

#define LENGTH_MAX (32 << 10)

static uint32_t
seed_of(const struct member *member, uint64_t number)
{
	return number * crowd.size + (member - crowd.members);
}

static uint32_t
length_of(uint32_t seed)
{
	return 1 + seed * 2654435761u % (LENGTH_MAX >> seed % 7);
}

static void
check(struct member *member, struct rte_mbuf **messages, uint16_t count)
{
	uint32_t seed = seed_of(member, member->received++);

	REQUIRE(count == 1 && messages[0]->pkt_len == length_of(seed));
	REQUIRE(message_matches(messages[0], seed));
	rte_pktmbuf_free(messages[0]);
}

static void
lead(uint64_t rounds)
{
	for (uint64_t round = 0; round < rounds; round++) {
		for (uint32_t i = 0; i < crowd.size; i++) {
			uint32_t seed = seed_of(&crowd.members[i], round);
			struct rte_mbuf *message = crowd_alloc(length_of(seed));

			message_fill(message, seed);
			crowd_send(&crowd.members[i], message);
		}
		while (crowd.arrivals < (round + 1) * crowd.size)
			crowd_poll();
	}
}

const struct work echo_work = {"echo", lead, check, crowd_echo, NULL, NULL};
