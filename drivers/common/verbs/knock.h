/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_VERBS_KNOCK_H
#define WEIR_VERBS_KNOCK_H

/*
 * siw makes its TCP connection inside rdma_connect(), which a silent peer would block for
 * minutes. A knock is a connection of our own that shows first that the port answers.
 *
 * A siw listener should not see it: one with a backlog of 1 drops a request that comes before it
 * has taken the knock. So the handshake's last segment is held back, and a reset goes instead.
 * Where it is too late for that, the knock stays open until the request behind it has been
 * answered, since a siw listener dies if a connection closes before it has taken it.
 */

#include <rdma/rdma_cma.h>

#include "common/events.h"

struct verbs_knock {
	struct hub_watch watch;
	void (*on_answer)(struct verbs_knock *knock, int error); /* NULL unless one is out. */
};

/* Knocks from the ID's local address at its peer's. Returns 0 or an errno. */
int verbs_knock_start(struct verbs_knock *knock, struct rdma_cm_id *id,
		      void (*on_answer)(struct verbs_knock *knock, int error));
void verbs_knock_stop(struct verbs_knock *knock);

#endif /* WEIR_VERBS_KNOCK_H */
