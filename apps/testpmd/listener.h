/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners. They run on the first lcore, and hand each request to the least loaded one. */

#ifndef TESTPMD_LISTENER_H
#define TESTPMD_LISTENER_H

#include <stdio.h>

#include "testpmd/stream.h"

struct listener;

/* 0, or -errno with weir_last_error() set. */
int listener_open(const struct target *target);

/* Closes the listener at @uri, or all of them for NULL. Gives how many that was. */
unsigned int listener_close(const char *uri);

/* Writes a line for each listener: @prefix and its address. */
void listener_list(FILE *stream, const char *prefix);

void listener_on_request(struct weir_chan *chan);
void listener_on_failure(struct listener *listener);

#endif /* TESTPMD_LISTENER_H */
