/* SPDX-License-Identifier: BSD-3-Clause */

/* relay: an accepted channel and an onward one, as a pair. All of this is for their RX thread. */

#ifndef TESTPMD_RELAY_H
#define TESTPMD_RELAY_H

#include "testpmd/stream.h"

/*
 * Gives a request a partner that connects to @onward, and then wakes the request's "answer".
 * On the listener's lcore. False without memory.
 */
bool relay_pair(struct stream *requested, const struct target *onward);

void relay_dial(struct stream *stream);
void relay_on_settled(struct stream *stream, bool connected);

/* Ends @stream the way that its partner has ended, when the time for that has come. */
enum task_next relay_carry_ending(struct stream *stream);

/* Closes the pair that @stream is one of. */
void relay_close(struct stream *stream);

#endif /* TESTPMD_RELAY_H */
