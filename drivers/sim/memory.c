/* SPDX-License-Identifier: BSD-3-Clause */

/* Registered memory. No key is used twice, and a local key never serves as a remote one. */

#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "model.h"

static bool
check_registration(struct weir_dev *dev, size_t length, uint32_t access)
{
	if ((access & WEIR_ACCESS_ON_DEMAND) && !(dev->caps.flags & WEIR_CAP_ON_DEMAND)) {
		weir_fail(ENOTSUP, "the sim device has no on-demand paging; give it paging=on");
		return false;
	}
	if (length == 0) {
		weir_fail(EINVAL, "a region of memory cannot be empty");
		return false;
	}
	return sim_check_present(dev);
}

struct weir_mr *
sim_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access)
{
	struct sim_mr *mr;
	SIM_LOCK_SCOPE();

	if (!check_registration(dev, length, access))
		return NULL;
	mr = calloc(1, sizeof(*mr));
	if (mr == NULL)
		return weir_fail_no_memory();
	mr->allocated = addr == NULL && !(access & WEIR_ACCESS_ON_DEMAND);
	if (mr->allocated)
		addr = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			    0);
	if (addr == MAP_FAILED) {
		free(mr);
		return weir_fail_no_memory();
	}
	mr->base = (struct weir_mr){.dev = dev, .addr = addr, .length = length};
	mr->base.lkey = ++sim.last_key;
	mr->base.rkey = ++sim.last_key;
	mr->base.remote_addr = (uintptr_t)addr;
	mr->access = access;
	LIST_INSERT_HEAD(&sim_dev(dev)->mrs, mr, link);
	sim.stats.mrs++;
	return &mr->base;
}

void
sim_dereg_mr(struct weir_mr *base)
{
	struct sim_mr *mr = (struct sim_mr *)base;
	SIM_LOCK_SCOPE();

	LIST_REMOVE(mr, link);
	sim.stats.mrs--;
	if (mr->allocated)
		munmap(base->addr, base->length);
	free(mr);
}

static bool
mr_allows(const struct sim_mr *mr, uint64_t addr, uint64_t length, uint32_t access)
{
	uint64_t offset = addr - (uintptr_t)mr->base.addr;

	return (mr->access & access) == access && offset <= mr->base.length &&
	       length <= mr->base.length - offset;
}

bool
sim_local_allowed(struct weir_dev *dev, const struct weir_sge *sge, uint32_t access)
{
	const struct sim_mr *mr;

	if (dev->caps.flags & WEIR_CAP_ANY_MEMORY)
		return true;
	LIST_FOREACH(mr, &sim_dev(dev)->mrs, link)
		if (mr->base.lkey == sge->lkey)
			return mr_allows(mr, (uintptr_t)sge->addr, sge->length, access);
	return false;
}

bool
sim_remote_allowed(struct weir_dev *dev, const struct sim_send *send, uint32_t access)
{
	const struct sim_mr *mr;

	if (send->length == 0)
		return true;
	LIST_FOREACH(mr, &sim_dev(dev)->mrs, link)
		if (mr->base.rkey == send->wr.rkey)
			return mr_allows(mr, send->wr.remote_addr, send->length, access);
	return false;
}
