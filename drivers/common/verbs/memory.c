/* SPDX-License-Identifier: BSD-3-Clause */

/* Registered memory, and what to say when the locked-memory limit refuses it. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/pages.h"
#include "verbs.h"

#define KIB 1024

struct verbs_mr {
	struct weir_mr mr;
	struct ibv_mr *ibv;
	size_t pinned;
	bool allocated;
};

/* The kernel counts each registration against the limit, even of the same pages. */
static size_t pinned_bytes;

static bool
limit_may_explain(int error, struct rlimit *limit)
{
	return (error == ENOMEM || error == EPERM) && getrlimit(RLIMIT_MEMLOCK, limit) == 0 &&
	       limit->rlim_cur != RLIM_INFINITY;
}

const char *
verbs_memory_remedy(int error)
{
	struct rlimit limit;

	return limit_may_explain(error, &limit) ? "; try a higher locked-memory limit ('ulimit -l')"
						: "";
}

static void
explain_refusal(const struct weir_mr *mr, int error)
{
	struct rlimit limit;

	if (limit_may_explain(error, &limit) && pinned_bytes + mr->length > limit.rlim_cur)
		weir_fail(ENOMEM,
			  "the memlock limit is %zu KiB, with %zu KiB in use; raise it "
			  "('ulimit -l', LimitMEMLOCK=), or lower memory, or a stream's rx_ring",
			  (size_t)limit.rlim_cur / KIB, pinned_bytes / KIB);
	else
		weir_fail(error, "%s refused to register memory: %s%s", mr->dev->name,
			  strerror(error), verbs_memory_remedy(error));
}

/* No child inherits private pages, so a fork cannot move them from under the device. */
static int
mr_allocate(struct verbs_mr *mr)
{
	if (weir_mr_map(&mr->mr) < 0)
		return -rte_errno;
	mr->allocated = true;
	if (!weir_mr_is_in_heap(&mr->mr))
		madvise(mr->mr.addr, mr->mr.length, MADV_DONTFORK);
	return 0;
}

/*
 * DPDK's mlx5 driver turns on libibverbs' fork protection as it loads, which hides every
 * registered page from a child, and with it whatever else lies in that page. A kernel
 * that copies pinned pages at a fork has no need of that.
 */
static void
mr_leave_to_children(const struct weir_mr *mr)
{
	char *start = RTE_PTR_ALIGN_FLOOR((char *)mr->addr, getpagesize());

	if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED)
		madvise(start, RTE_PTR_DIFF(mr->addr, start) + mr->length, MADV_DOFORK);
}

static unsigned int
access_flags(const struct verbs_dev *dev, uint32_t access)
{
	unsigned int flags = 0;

	/* iWARP answers a READ with tagged writes, which adapters check as any other. */
	if ((access & WEIR_ACCESS_READ_SINK) && dev->is_iwarp && dev->conf.open_read_sinks)
		access |= WEIR_ACCESS_REMOTE_WRITE;
	if (access & (WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_REMOTE_WRITE))
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (access & WEIR_ACCESS_REMOTE_WRITE)
		flags |= IBV_ACCESS_REMOTE_WRITE;
	if (access & WEIR_ACCESS_REMOTE_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	if (access & WEIR_ACCESS_ON_DEMAND)
		flags |= IBV_ACCESS_ON_DEMAND;
	return flags;
}

static int
mr_register(struct verbs_mr *mr, uint32_t access)
{
	struct weir_mr *base = &mr->mr;
	bool on_demand = access & WEIR_ACCESS_ON_DEMAND;

	if (on_demand && !(base->dev->caps.flags & WEIR_CAP_ON_DEMAND))
		return weir_fail(ENOTSUP, "RDMA device %s has no on-demand paging",
				 base->dev->name);
	if (base->addr == NULL && !on_demand && mr_allocate(mr) < 0)
		return -rte_errno;
	mr->ibv = ibv_reg_mr(verbs_dev_of(base->dev)->pd, base->addr, base->length,
			     access_flags(verbs_dev_of(base->dev), access));
	if (mr->ibv == NULL) {
		explain_refusal(base, errno);
		return -rte_errno;
	}
	if (!on_demand && (!mr->allocated || weir_mr_is_in_heap(base)))
		mr_leave_to_children(base);
	mr->pinned = on_demand ? 0 : base->length;
	pinned_bytes += mr->pinned;
	base->lkey = mr->ibv->lkey;
	base->rkey = mr->ibv->rkey;
	base->remote_addr = (uintptr_t)base->addr;
	return 0;
}

struct weir_mr *
verbs_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));

	if (mr == NULL)
		return weir_fail_no_memory();
	mr->mr = (struct weir_mr){.dev = dev, .addr = addr, .length = length};
	if (mr_register(mr, access) == 0)
		return &mr->mr;
	verbs_dereg_mr(&mr->mr);
	return NULL;
}

void
verbs_dereg_mr(struct weir_mr *base)
{
	struct verbs_mr *mr = container_of(base, struct verbs_mr, mr);

	if (mr->ibv != NULL)
		ibv_dereg_mr(mr->ibv);
	if (mr->allocated)
		weir_mr_unmap(base);
	pinned_bytes -= mr->pinned;
	free(mr);
}
