/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/region.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "common/pages.h"
#include "common/random.h"

#define REMOTE_ACCESS (WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_REMOTE_READ)

struct soft_mr {
	struct weir_mr mr;
	bool allocated;
};

static struct soft_key *
key_at(struct weir_dev *dev, uint32_t rkey)
{
	return &container_of(dev, struct soft_dev, dev)->keys[rkey % SOFT_KEYS_MAX];
}

/* The bits above the index are random, so that a key is hard to guess. */
static int
key_add(struct weir_mr *mr, uint32_t access)
{
	for (uint32_t index = 0; index < SOFT_KEYS_MAX; index++) {
		struct soft_key *key = key_at(mr->dev, index);

		if (key->rkey != 0)
			continue;
		key->access = access;
		key->addr = mr->addr;
		key->length = mr->length;
		mr->rkey = ((uint32_t)weir_random() | 1) * SOFT_KEYS_MAX + index;
		__atomic_store_n(&key->rkey, mr->rkey, __ATOMIC_SEQ_CST);
		return 0;
	}
	return weir_fail(ENOSPC, "%s exports at most %d regions from a device",
			 mr->dev->driver->name, SOFT_KEYS_MAX);
}

static int
mr_allocate(struct soft_mr *mr, bool own_mapping)
{
	if ((own_mapping ? weir_mr_map_private(&mr->mr) : weir_mr_map(&mr->mr)) < 0)
		return -rte_errno;
	mr->allocated = true;
	return 0;
}

struct weir_mr *
soft_register(struct weir_dev *dev, void *addr, size_t length, uint32_t access, bool own_mapping)
{
	struct soft_mr *mr;

	if (access & WEIR_ACCESS_ON_DEMAND) {
		weir_fail(ENOTSUP, "%s has no on-demand paging, and needs none", dev->driver->name);
		return NULL;
	}
	mr = calloc(1, sizeof(*mr));
	if (mr == NULL)
		return weir_fail_no_memory();
	mr->mr = (struct weir_mr){.dev = dev, .addr = addr, .length = length};
	if ((addr == NULL && mr_allocate(mr, own_mapping) < 0) ||
	    ((access & REMOTE_ACCESS) && key_add(&mr->mr, access) < 0)) {
		soft_dereg_mr(&mr->mr);
		return NULL;
	}
	mr->mr.remote_addr = (uintptr_t)mr->mr.addr;
	return &mr->mr;
}

struct weir_mr *
soft_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access)
{
	return soft_register(dev, addr, length, access, false);
}

void
soft_dereg_mr(struct weir_mr *base)
{
	struct soft_mr *mr = container_of(base, struct soft_mr, mr);

	if (base->rkey != 0) {
		struct soft_key *key = key_at(base->dev, base->rkey);

		/* A responder either sees the key gone, or is seen here and has one piece to copy.
		 */
		__atomic_store_n(&key->rkey, 0, __ATOMIC_SEQ_CST);
		while (__atomic_load_n(&key->users, __ATOMIC_SEQ_CST) != 0)
			sched_yield();
	}
	if (mr->allocated)
		weir_mr_unmap(base);
	free(mr);
}

bool
soft_hold(struct weir_dev *dev, const struct soft_range *range, uint32_t offset, uint32_t access,
	  struct soft_hold *hold)
{
	struct soft_key *key = key_at(dev, range->rkey);

	*hold = (struct soft_hold){0};
	if (range->length == 0)
		return true;
	hold->key = key;
	__atomic_fetch_add(&key->users, 1, __ATOMIC_SEQ_CST);
	if (range->rkey != 0 && __atomic_load_n(&key->rkey, __ATOMIC_SEQ_CST) == range->rkey) {
		uint64_t start = range->addr - (uintptr_t)key->addr;

		if ((key->access & access) && start <= key->length &&
		    range->length <= key->length - start) {
			hold->addr = key->addr + start + offset;
			return true;
		}
	}
	soft_release(hold);
	return false;
}
