/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Registered memory. Local buffers are copied, and so need no key. What peers may reach is a
 * range of a file, which the daemon maps and registers.
 */

#include <unistd.h>

#include "common/pages.h"
#include "proxy.h"

#define REMOTE_ACCESS (WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_REMOTE_READ)

/* Anything shorter would waste most of a hugepage. */
#define HUGEPAGE_WORTH (1 << 20)

struct proxy_mr {
	struct weir_mr mr;
	uint32_t handle;	  /* 0 unless the daemon has registered it. */
	int fd;			  /* Of the file that it starts, if it is listed; or -1. */
	struct weir_mapping file; /* Empty unless the file is ours. */
	bool allocated;		  /* In private pages. */
	LIST_ENTRY(proxy_mr) link;
};

static struct proxy_mr *
mr_create(struct weir_dev *dev, void *addr, size_t length)
{
	struct proxy_mr *mr = malloc(sizeof(*mr));

	if (mr == NULL)
		return weir_fail_no_memory();
	*mr = (struct proxy_mr){.mr = {.dev = dev, .addr = addr, .length = length}, .fd = -1};
	return mr;
}

static void
mr_list(struct proxy_mr *mr, int fd)
{
	mr->fd = fd;
	LIST_INSERT_HEAD(&proxy_dev_of(mr->mr.dev)->files, mr, link);
}

static int
mr_register(struct proxy_mr *mr, int fd, uint64_t offset, uint32_t access)
{
	struct proxy_packet packet = {.type = PROXY_REGISTER};

	packet.memory = (struct proxy_memory_args){
		.offset = offset, .length = mr->mr.length, .access = access & REMOTE_ACCESS};
	if (proxy_dev_call(proxy_dev_of(mr->mr.dev), &packet, fd, NULL) < 0)
		return -rte_errno;
	mr->handle = packet.object;
	mr->mr.rkey = packet.memory.rkey;
	mr->mr.remote_addr = packet.memory.remote_addr;
	return 0;
}

static int
mr_export_new(struct proxy_mr *mr, uint32_t access)
{
	size_t length = mr->mr.length;
	bool try_hugepages = proxy_dev_of(mr->mr.dev)->conf.hugepages && length >= HUGEPAGE_WORTH;
	int fd = weir_sized_file_create(&mr->file, "weir-proxy-region", length, try_hugepages);
	int result;

	if (fd < 0)
		return weir_fail(errno, "cannot allocate a region of %zu bytes: %s", length,
				 strerror(errno));
	mr->mr.addr = mr->file.base;
	result = mr_register(mr, fd, 0, access);
	/* No part of a connection's ring is registered again, so it need not cost a descriptor. */
	if (access & WEIR_ACCESS_SHARED)
		close(fd);
	else
		mr_list(mr, fd);
	return result;
}

static int
mr_export_part(struct proxy_mr *mr, uint32_t access)
{
	const struct proxy_mr *file;

	LIST_FOREACH(file, &proxy_dev_of(mr->mr.dev)->files, link) {
		size_t offset = (uintptr_t)mr->mr.addr - (uintptr_t)file->mr.addr;

		if (offset <= file->mr.length && mr->mr.length <= file->mr.length - offset)
			return mr_register(mr, file->fd, offset, access);
	}
	return weir_fail(ENOTSUP, "weir-proxyd cannot reach the application's own memory; "
				  "take what peers are to access from weir_region_alloc()");
}

static int
mr_provide(struct proxy_mr *mr, uint32_t access)
{
	if (access & WEIR_ACCESS_ON_DEMAND)
		return weir_fail(ENOTSUP, "proxy has no on-demand paging, and needs none");
	if (access & REMOTE_ACCESS)
		return mr->mr.addr == NULL ? mr_export_new(mr, access) : mr_export_part(mr, access);
	if (mr->mr.addr != NULL)
		return 0;
	mr->allocated = weir_mr_map(&mr->mr) == 0;
	return mr->allocated ? 0 : -rte_errno;
}

struct weir_mr *
proxy_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access)
{
	struct proxy_mr *mr = mr_create(dev, addr, length);

	if (mr == NULL)
		return NULL;
	if (mr_provide(mr, access) == 0)
		return &mr->mr;
	proxy_dereg_mr(&mr->mr);
	return NULL;
}

struct weir_mr *
proxy_reg_file(struct weir_dev *dev, void *addr, size_t length, int fd, bool mappable __rte_unused)
{
	struct proxy_mr *mr = mr_create(dev, addr, length);

	if (mr == NULL)
		return NULL;
	mr_list(mr, fd);
	return &mr->mr;
}

void
proxy_dereg_mr(struct weir_mr *base)
{
	struct proxy_mr *mr = container_of(base, struct proxy_mr, mr);

	if (mr->handle != 0)
		proxy_dev_release(proxy_dev_of(base->dev), PROXY_DEREGISTER, mr->handle);
	if (mr->fd >= 0)
		LIST_REMOVE(mr, link);
	if (mr->fd >= 0 && mr->file.base != NULL)
		close(mr->fd);
	weir_mapping_close(&mr->file);
	if (mr->allocated)
		weir_mr_unmap(base);
	free(mr);
}
