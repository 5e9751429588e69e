/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_REGION_H
#define WEIR_REGION_H

/*
 * A region is registered with each of its poller's devices for local use alone. Every
 * export is a registration of its own, so a key never covers more than was exported.
 * All the functions here are control operations.
 */

#include "dev/dev.h"
#include "mem/file.h"
#include "mem/range.h"

/* Of one poller. */
#define WEIR_DEVS_MAX 16

struct weir_poller;

struct weir_export {
	LIST_ENTRY(weir_export) of_region;
	LIST_ENTRY(weir_export) of_holder;
	struct weir_region *region;
	struct weir_mr *mr;
};

LIST_HEAD(weir_export_list, weir_export);

struct weir_region {
	const struct weir_poller *poller;
	uint8_t *addr;
	size_t length;
	uint32_t slices_in_use;		    /* By unfinished transfers. The TX thread's. */
	uint32_t lkeys[WEIR_DEVS_MAX];	    /* By the device's index in the poller. */
	struct weir_mr *mrs[WEIR_DEVS_MAX]; /* NULL where a device needs none. */
	struct weir_mapping file;	    /* Empty if the memory is the application's. */
	int fd;				    /* Or -1. Kept for devices that open later. */
	bool mappable;
	struct weir_export_list exports;
	uint64_t *export_gauge;
	LIST_ENTRY(weir_region) link;
};

/* With no address, it is allocated. */
struct weir_region *weir_region_create(void *addr, size_t length, bool mappable);
void weir_region_destroy(struct weir_region *region);

int weir_region_attach(struct weir_region *region, struct weir_dev *dev, unsigned int index);
void weir_region_detach(struct weir_region *region, unsigned int index);

/* Adds the export to the list of its "holder" as well. */
struct weir_export *weir_export_begin(struct weir_region *region, struct weir_dev *dev,
				      uint64_t offset, uint64_t length, uint32_t access,
				      struct weir_export_list *holder);
void weir_export_end(struct weir_export *export);

/* Ends all the exports of a region or of a holder. */
void weir_exports_end(struct weir_export_list *exports);

#endif /* WEIR_REGION_H */
