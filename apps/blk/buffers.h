/* SPDX-License-Identifier: BSD-3-Clause */

/* The target's buffers for one client, which so can neither starve another nor see its bytes. */

#ifndef BLK_BUFFERS_H
#define BLK_BUFFERS_H

#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

#include "blk/file.h"

#define BUFFERS_SIZE (4u << 20)
#define BUFFERS_PAGES (BUFFERS_SIZE / FILE_PAGE)

struct buffers {
	struct weir_region *region;
	uint8_t *base;
	uint16_t taken[BUFFERS_PAGES]; /* At the first page of each buffer, how many it has. */
};

/* False if the region cannot be had: weir_last_error() says why. */
bool buffers_init(struct buffers *buffers, struct weir_poller *poller);
void buffers_fini(struct buffers *buffers);

/* The lowest room for @length bytes, as that is likeliest to be cached. NULL for now. */
uint8_t *buffers_take(struct buffers *buffers, uint32_t length);
void buffers_give(struct buffers *buffers, const uint8_t *buffer);

#endif /* BLK_BUFFERS_H */
