/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_FUTEX_H
#define WEIR_FUTEX_H

/* A sleep that another thread of the process can end. */

#include <stdint.h>

/* Sleeps for up to "ns" if the word holds "value". It may return early for no reason. */
void weir_futex_wait(uint32_t *word, uint32_t value, uint64_t ns);

void weir_futex_wake(uint32_t *word);

#endif /* WEIR_FUTEX_H */
