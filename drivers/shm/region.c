/* SPDX-License-Identifier: BSD-3-Clause */

/* Registered memory. Local buffers need no key here, so only what peers may access is listed. */

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "shm.h"

#define REMOTE_ACCESS (WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_REMOTE_READ)

struct shm_mr {
	struct weir_mr mr;
	bool allocated;
};

/* The bits above the index are random, so that a key is hard to guess. */
static int
key_add(struct shm_dev *dev, struct weir_mr *mr, uint32_t access)
{
	for (uint32_t index = 0; index < SHM_KEYS_MAX; index++) {
		struct shm_key *key = &dev->keys[index];

		if (key->rkey != 0)
			continue;
		key->access = access;
		key->addr = mr->addr;
		key->length = mr->length;
		mr->rkey = ((uint32_t)shm_random() | 1) * SHM_KEYS_MAX + index;
		__atomic_store_n(&key->rkey, mr->rkey, __ATOMIC_SEQ_CST);
		return 0;
	}
	return weir_fail(ENOSPC, "an shm device exports at most %d regions", SHM_KEYS_MAX);
}

static int
mr_allocate(struct shm_mr *mr)
{
	mr->mr.addr = mmap(NULL, mr->mr.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);
	if (mr->mr.addr == MAP_FAILED)
		return weir_fail(errno, "cannot allocate a region of %zu bytes: %s", mr->mr.length,
				 strerror(errno));
	mr->allocated = true;
	return 0;
}

struct weir_mr *
shm_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access)
{
	struct shm_mr *mr;

	if (access & WEIR_ACCESS_ON_DEMAND) {
		weir_fail(ENOTSUP, "shm has no on-demand paging, and needs none");
		return NULL;
	}
	mr = calloc(1, sizeof(*mr));
	if (mr == NULL)
		return weir_fail_no_memory();
	mr->mr = (struct weir_mr){.dev = dev, .addr = addr, .length = length};
	if ((addr == NULL && mr_allocate(mr) < 0) ||
	    ((access & REMOTE_ACCESS) && key_add(shm_dev_of(dev), &mr->mr, access) < 0)) {
		shm_dereg_mr(&mr->mr);
		return NULL;
	}
	return &mr->mr;
}

void
shm_dereg_mr(struct weir_mr *base)
{
	struct shm_mr *mr = container_of(base, struct shm_mr, mr);

	if (base->rkey != 0) {
		struct shm_key *key = &shm_dev_of(base->dev)->keys[base->rkey % SHM_KEYS_MAX];

		/* A responder either sees the key gone, or is seen here and has one record to copy.
		 */
		__atomic_store_n(&key->rkey, 0, __ATOMIC_SEQ_CST);
		while (__atomic_load_n(&key->users, __ATOMIC_SEQ_CST) != 0)
			sched_yield();
	}
	if (mr->allocated)
		munmap(base->addr, base->length);
	free(mr);
}

struct shm_key *
shm_key_get(struct shm_dev *dev, const struct shm_range *range, uint32_t access)
{
	struct shm_key *key = &dev->keys[range->rkey % SHM_KEYS_MAX];

	__atomic_fetch_add(&key->users, 1, __ATOMIC_SEQ_CST);
	if (range->rkey != 0 && __atomic_load_n(&key->rkey, __ATOMIC_SEQ_CST) == range->rkey) {
		uint64_t offset = range->addr - (uintptr_t)key->addr;

		if ((key->access & access) && offset <= key->length &&
		    range->length <= key->length - offset)
			return key;
	}
	shm_key_put(key);
	return NULL;
}

void
shm_key_put(struct shm_key *key)
{
	__atomic_fetch_sub(&key->users, 1, __ATOMIC_RELEASE);
}
