/* SPDX-License-Identifier: BSD-3-Clause */

/* Getting the one connection. */

#ifndef CAT_MEET_H
#define CAT_MEET_H

#include <weir.h>

#include "common/args.h"

#define MEET_REFUSAL "the listener takes one connection"

/* Connects, or accepts a peer and frees the address. Gives an exit status once the stream is open.
 */
int meet_peer(struct weir_poller *poller, const struct app_args *args, struct weir_stream **stream);

#endif /* CAT_MEET_H */
