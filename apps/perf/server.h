/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_SERVER_H
#define PERF_SERVER_H

#include <stdbool.h>

#include <weir.h>

/* With a longer queue, a client that does not read its echoes could hold everyone's buffers. */
#define SERVER_DEFAULT_OPTIONS "tx_queue=1"

struct server_settings {
	const char *uri;
	bool stream;
	bool once;
	/* If not -1, gets a byte once clients can connect, and the server prints no results. */
	int parent_fd;
};

/* Serves until a signal, or with "once" until its client has gone. Gives the exit status. */
int server_run(struct weir_poller *poller, const struct server_settings *settings);

#endif /* PERF_SERVER_H */
