/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <rte_cycles.h>

void
weir_futex_wait(uint32_t *word, uint32_t value, uint64_t ns)
{
	struct timespec length = {.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};

	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &length);
}

void
weir_futex_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}
