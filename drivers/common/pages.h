/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_PAGES_H
#define WEIR_DRIVER_PAGES_H

#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "dev/dev.h"

/* Gives a region with no address zeroed pages of its own, which munmap() frees. */
static inline int
weir_mr_map(struct weir_mr *mr)
{
	mr->addr =
		mmap(NULL, mr->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mr->addr == MAP_FAILED)
		return weir_fail(errno, "cannot allocate a region of %zu bytes: %s", mr->length,
				 strerror(errno));
	return 0;
}

#endif /* WEIR_DRIVER_PAGES_H */
