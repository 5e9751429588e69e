/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/fork.h"

#include <pthread.h>

bool weir_forked;

static void
note_forked(void)
{
	weir_forked = true;
}

static void
watch(void)
{
	pthread_atfork(NULL, NULL, note_forked);
}

void
weir_fork_watch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch);
}
