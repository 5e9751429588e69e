/* SPDX-License-Identifier: BSD-3-Clause */

/* A poller's regions. */

#include "base/error.h"
#include "poller/poller.h"

static int
region_add(struct weir_poller *home, struct weir_region *region)
{
	for (unsigned int i = 0; i < home->nb_cqs; i++)
		if (!home->ports[i]->removed &&
		    weir_region_attach(region, home->ports[i]->dev, i) < 0)
			return -rte_errno;
	region->poller = home;
	region->export_gauge = &home->nb_exports;
	LIST_INSERT_HEAD(&home->regions, region, link);
	weir_count(home->nb_regions, 1);
	weir_count(home->region_bytes, region->length);
	return 0;
}

static struct weir_region *
region_make(struct weir_poller *poller, void *addr, size_t length, bool mappable)
{
	struct weir_region *region;
	int result;

	if (weir_check_unforked() < 0)
		return NULL;
	region = weir_region_create(addr, length, mappable);
	if (region == NULL)
		return NULL;
	weir_control_lock();
	result = region_add(poller->home, region);
	if (result < 0)
		weir_region_destroy(region);
	weir_control_unlock();
	if (result == 0)
		return region;
	rte_errno = -result;
	return NULL;
}

struct weir_region *
weir_region_alloc(struct weir_poller *poller, size_t length, unsigned int flags)
{
	if (length == 0)
		weir_fail(EINVAL, "a region cannot be empty");
	else if (flags & ~WEIR_REGION_MAPPABLE)
		weir_fail(EINVAL, "unknown region flags %#x", flags & ~WEIR_REGION_MAPPABLE);
	else
		return region_make(poller, NULL, length, flags & WEIR_REGION_MAPPABLE);
	return NULL;
}

struct weir_region *
weir_region_register(struct weir_poller *poller, void *addr, size_t length)
{
	return weir_range_check(addr, length) < 0 ? NULL : region_make(poller, addr, length, false);
}

void *
weir_region_addr(const struct weir_region *region)
{
	return region->addr;
}

static void
region_remove(struct weir_region *region)
{
	struct weir_poller *home = region->poller->home;

	weir_count(home->nb_regions, -1);
	weir_count(home->region_bytes, -region->length);
	LIST_REMOVE(region, link);
	weir_region_destroy(region);
}

int
weir_region_free(struct weir_region *region)
{
	if (region == NULL)
		return 0;
	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (region->slices_in_use > 0)
		return weir_fail(EBUSY, "transfers still use the region; poll until they are done");
	weir_control_lock();
	region_remove(region);
	weir_control_unlock();
	return 0;
}

void
weir_regions_free(struct weir_poller *poller)
{
	struct weir_region *next;

	weir_control_lock();
	for (struct weir_region *region = LIST_FIRST(&poller->regions); region != NULL;
	     region = next) {
		next = LIST_NEXT(region, link);
		region_remove(region);
	}
	weir_control_unlock();
}
