/* SPDX-License-Identifier: BSD-3-Clause */

#include "mem/region.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#include "base/error.h"

static int
region_allocate(struct weir_region *region)
{
	if (region->length > weir_host_memory())
		return weir_fail(ENOMEM, "a region of %zu bytes exceeds this host's memory",
				 region->length);
	region->fd = weir_sized_file_create(&region->file, "weir-region", region->length, true);
	if (region->fd < 0)
		return weir_fail(errno, "cannot allocate a region of %zu bytes: %s", region->length,
				 strerror(errno));
	region->addr = region->file.base;
	return 0;
}

struct weir_region *
weir_region_create(void *addr, size_t length, bool mappable)
{
	struct weir_region *region = malloc(sizeof(*region));

	if (region == NULL)
		return weir_fail_no_memory();
	*region = (struct weir_region){
		.addr = addr, .length = length, .fd = -1, .mappable = mappable};
	if (addr != NULL || region_allocate(region) == 0)
		return region;
	free(region);
	return NULL;
}

void
weir_region_destroy(struct weir_region *region)
{
	weir_exports_end(&region->exports);
	for (unsigned int i = 0; i < WEIR_DEVS_MAX; i++)
		weir_region_detach(region, i);
	weir_mapping_close(&region->file);
	if (region->fd >= 0)
		close(region->fd);
	free(region);
}

int
weir_region_attach(struct weir_region *region, struct weir_dev *dev, unsigned int index)
{
	const struct weir_driver *driver = dev->driver;
	struct weir_mr *mr;

	if (region->fd >= 0 && driver->reg_file != NULL)
		mr = driver->reg_file(dev, region->addr, region->length, region->fd,
				      region->mappable);
	else if (dev->caps.flags & WEIR_CAP_ANY_MEMORY)
		return 0;
	else
		mr = driver->reg_mr(dev, region->addr, region->length,
				    WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_READ_SINK);
	if (mr == NULL)
		return weir_fail(rte_errno, "cannot register a region of %zu bytes: %s",
				 region->length, weir_last_error());
	region->mrs[index] = mr;
	region->lkeys[index] = mr->lkey;
	return 0;
}

void
weir_region_detach(struct weir_region *region, unsigned int index)
{
	struct weir_mr *mr = region->mrs[index];

	if (mr != NULL)
		mr->dev->driver->dereg_mr(mr);
	region->mrs[index] = NULL;
	region->lkeys[index] = 0;
}

struct weir_export *
weir_export_begin(struct weir_region *region, struct weir_dev *dev, uint64_t offset,
		  uint64_t length, uint32_t access, struct weir_export_list *holder)
{
	struct weir_export *export = malloc(sizeof(*export));

	if (export == NULL)
		return weir_fail_no_memory();
	export->region = region;
	export->mr = dev->driver->reg_mr(dev, region->addr + offset, length, access);
	if (export->mr == NULL) {
		free(export);
		return NULL;
	}
	LIST_INSERT_HEAD(&region->exports, export, of_region);
	LIST_INSERT_HEAD(holder, export, of_holder);
	__atomic_fetch_add(region->export_gauge, 1, __ATOMIC_RELAXED);
	return export;
}

void
weir_export_end(struct weir_export *export)
{
	export->mr->dev->driver->dereg_mr(export->mr);
	__atomic_fetch_sub(export->region->export_gauge, 1, __ATOMIC_RELAXED);
	LIST_REMOVE(export, of_region);
	LIST_REMOVE(export, of_holder);
	free(export);
}

void
weir_exports_end(struct weir_export_list *exports)
{
	while (!LIST_EMPTY(exports))
		weir_export_end(LIST_FIRST(exports)); /* NOLINT(clang-analyzer-unix.Malloc) */
}
