/* SPDX-License-Identifier: BSD-3-Clause */

/* Getting the one connection. */

#ifndef CAT_MEET_H
#define CAT_MEET_H

#include <weir.h>

#include "common/args.h"

/*
 * Starts to connect, or waits for a request, accepts it and frees the address. The
 * stream's WEIR_EVENT_CONNECTED is still to come. Gives an exit status.
 */
int meet_peer(struct weir_poller *poller, const struct app_args *args, struct weir_stream **stream);

#endif /* CAT_MEET_H */
