/* SPDX-License-Identifier: BSD-3-Clause */

#include "blk/buffers.h"

bool
buffers_init(struct buffers *buffers, struct weir_poller *poller)
{
	/* Only the one client maps it, and sees what it wrote or is free to read anyway. */
	buffers->region = weir_region_alloc(poller, BUFFERS_SIZE, WEIR_REGION_MAPPABLE);
	if (buffers->region == NULL)
		return false;
	buffers->base = weir_region_addr(buffers->region);
	return true;
}

void
buffers_fini(struct buffers *buffers)
{
	weir_region_free(buffers->region);
}

uint8_t *
buffers_take(struct buffers *buffers, uint32_t length)
{
	uint32_t pages = (length + FILE_PAGE - 1) / FILE_PAGE;
	uint32_t first = 0;

	for (uint32_t page = 0; page < BUFFERS_PAGES;) {
		if (buffers->taken[page] != 0) {
			page += buffers->taken[page];
			first = page;
		} else if (++page - first == pages) {
			buffers->taken[first] = pages;
			return buffers->base + (size_t)first * FILE_PAGE;
		}
	}
	return NULL;
}

void
buffers_give(struct buffers *buffers, const uint8_t *buffer)
{
	buffers->taken[(buffer - buffers->base) / FILE_PAGE] = 0;
}
