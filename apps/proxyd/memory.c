/* SPDX-License-Identifier: BSD-3-Clause */

/* A client's memory: vetting its files, and mapping and registering them. */

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxyd/proxyd.h"

#define LOCAL_ACCESS (WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_READ_SINK)
#define REMOTE_ACCESS (WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_REMOTE_READ)

/* Each area takes a mapping, of which a process has only so many. */
#define AREA_MIN (128 << 10)

/* A stream has a ring, and a channel an export or two. */
#define EXPORTS_PER_QP 2
#define EXPORTS_SPARE 256

/* Returns the size of its pages, or -errno. */
static int64_t
file_check(int fd, const struct proxy_memory_args *args)
{
	struct stat status;
	uint64_t extent;

	if (!weir_file_is_sealed(fd, WEIR_FILE_SIZE_SEALS, &status))
		return weir_fail(EPROTO, "memory that is not a file of a sealed size");
	if (args->length == 0 || args->offset > (uint64_t)status.st_size ||
	    args->length > status.st_size - args->offset)
		return weir_fail(EPROTO, "a range that is empty, or not within its file");
	/* A worker waits while a hole is punched. The file's pages bound that, past its end too. */
	extent = RTE_MAX(status.st_size, status.st_blocks * S_BLKSIZE);
	if (extent > RTE_ALIGN_CEIL(server.conf.client_memory, (uint64_t)status.st_blksize))
		return weir_fail(EDQUOT,
				 "client_memory is less than the whole region of %" PRIu64 " bytes",
				 extent);
	/* Whoever fills a hole pays for its pages. */
	if (status.st_blocks * S_BLKSIZE < status.st_size)
		return weir_fail(EINVAL, "that memory has holes");
	return status.st_blksize;
}

/* Before Linux 6.2, only writable memory can be registered, whatever the rights. */
static int
memory_map(struct memory *memory, int fd, off_t start, size_t size, bool must_write)
{
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, start);

	if (base == MAP_FAILED && errno == EPERM && must_write)
		return weir_fail(EPERM, "that memory is sealed against writing, as a mappable "
					"region is once shm has lent it; use a region of its own");
	if (base == MAP_FAILED && errno == EPERM)
		base = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, start);
	if (base == MAP_FAILED)
		return weir_fail(errno, "cannot map %zu bytes: %s", size, strerror(errno));
	memory->mapping = (struct weir_mapping){base, size};
	return 0;
}

/* Every page is faulted in now, where a shortage is an error and not a signal. */
static int
pages_populate(uint8_t *addr, size_t length, bool writable)
{
	uint8_t *start = RTE_PTR_ALIGN_FLOOR(addr, getpagesize());

	if (madvise(start, addr - start + length,
		    writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) < 0 &&
	    errno != EINVAL)
		return weir_fail(ENOMEM, "there are no pages for %zu bytes", length);
	return 0;
}

static struct cost
pages_cost(const struct proxy_memory_args *args)
{
	return (struct cost){
		RTE_ALIGN_CEIL(args->offset % getpagesize() + args->length, getpagesize()), 1};
}

/* An area is sealed between the mapping and the faults, and so can never have a hole. */
static bool
memory_equip(struct memory *memory, const struct call *call, size_t page)
{
	const struct proxy_memory_args *args = &call->packet->memory;
	bool is_area = memory->object.kind == KIND_AREA;
	bool must_write = is_area || (args->access & WEIR_ACCESS_REMOTE_WRITE);
	struct handles *objects = &call->device->objects;
	size_t lead = args->offset % page;
	uint8_t *addr;

	if (memory_map(memory, call->fd, (off_t)(args->offset - lead),
		       RTE_ALIGN_CEIL(lead + args->length, page), must_write) < 0)
		return false;
	if (is_area && !weir_seal_file(call->fd)) {
		weir_fail(EPROTO, "staging that cannot be sealed");
		return false;
	}
	addr = memory->mapping.base + lead;
	/* The guard must find an export as soon as a peer can reach it, and a worker an area no
	 * sooner. */
	if (pages_populate(addr, args->length, must_write) < 0 ||
	    (!is_area && handles_add(objects, &memory->object) < 0))
		return false;
	memory->mr = server.driver->reg_mr(call->device->dev, addr, args->length, args->access);
	return memory->mr != NULL && (!is_area || handles_add(objects, &memory->object) == 0);
}

static struct memory *
memory_create(struct call *call, enum kind kind, const struct object *owner)
{
	const struct proxy_memory_args *args = &call->packet->memory;
	struct holdings *held = &call->client->held;
	int64_t page = file_check(call->fd, args);
	struct memory *memory;
	int error;

	if (page < 0 || client_charge(call->client, pages_cost(args),
				      kind == KIND_AREA ? "staging" : "exported memory") < 0)
		return NULL;
	memory = malloc(sizeof(*memory));
	if (memory == NULL) {
		client_refund(call->client, pages_cost(args));
		return weir_fail_no_memory();
	}
	*memory = (struct memory){.object = {.kind = kind, .device = call->device},
				  .owner = owner,
				  .cost = pages_cost(args)};
	held->staging_bytes += kind == KIND_AREA ? memory->cost.bytes : 0;
	held->exports += kind == KIND_EXPORT;
	if (memory_equip(memory, call, page)) {
		call->reply.object = memory->object.handle;
		return memory;
	}
	error = rte_errno;
	memory_free(memory);
	rte_errno = error;
	return NULL;
}

/* An area's owner is gone by now, so no worker gets as far as its registration. */
void
memory_free(struct memory *memory)
{
	struct device *device = memory->object.device;
	struct holdings *held = &device->client->held;

	if (memory->mr != NULL)
		server.driver->dereg_mr(memory->mr);
	handles_remove(&device->objects, &memory->object);
	device_sync(device);
	weir_mapping_close(&memory->mapping);
	client_refund(device->client, memory->cost);
	held->staging_bytes -= memory->object.kind == KIND_AREA ? memory->cost.bytes : 0;
	held->exports -= memory->object.kind == KIND_EXPORT;
	free(memory);
}

int
area_add(struct call *call)
{
	const struct proxy_memory_args *args = &call->packet->memory;
	struct cq *cq = handles_find(&call->device->objects, call->packet->object, KIND_CQ);
	struct qp *qp = handles_find(&call->device->objects, call->packet->object, KIND_QP);
	struct memory **areas;
	struct memory *area;

	if (cq == NULL && qp == NULL)
		return weir_fail(EPROTO, "staging for no CQ or queue pair of its own");
	if (args->offset != 0 || args->length < AREA_MIN || args->length > PROXY_AREA_MAX ||
	    (args->access & ~LOCAL_ACCESS))
		return weir_fail(EPROTO, "staging of an impossible place, length or access");
	area = memory_create(call, KIND_AREA, cq != NULL ? &cq->object : &qp->object);
	if (area == NULL)
		return -rte_errno;
	areas = cq != NULL ? &cq->areas : &qp->areas;
	area->next = *areas;
	*areas = area;
	return 0;
}

void
areas_free(struct memory *first)
{
	for (struct memory *next; first != NULL; first = next) {
		next = first->next;
		memory_free(first);
	}
}

int
export_add(struct call *call)
{
	uint64_t limit = server.conf.client_qps * EXPORTS_PER_QP + EXPORTS_SPARE;
	const struct proxy_memory_args *args = &call->packet->memory;
	const struct memory *export;

	if (args->access == 0 || (args->access & ~REMOTE_ACCESS))
		return weir_fail(EPROTO, "an export with no right, or an unknown one");
	if (call->client->held.exports >= limit)
		return weir_fail(EDQUOT,
				 "client_qps allows only %" PRIu64 " exports and stream rings",
				 limit);
	export = memory_create(call, KIND_EXPORT, NULL);
	if (export == NULL)
		return -rte_errno;
	call->reply.memory.rkey = export->mr->rkey;
	call->reply.memory.remote_addr = export->mr->remote_addr;
	return 0;
}
