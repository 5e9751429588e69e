/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PROXYD_HANDLES_H
#define PROXYD_HANDLES_H

/*
 * The names that a client has for the daemon's objects: an index, and a generation that makes
 * an old name miss. The control thread changes a table, and a worker may read it meanwhile.
 */

#include "proxy/wire.h"

enum kind { KIND_DEVICE, KIND_REQUEST, KIND_CQ, KIND_QP, KIND_AREA, KIND_EXPORT, KIND_LISTENER };

/* At the start of each. */
struct object {
	uint32_t handle;
	enum kind kind;
	struct device *device; /* NULL for a request. */
};

struct handles {
	struct object **slots;
	uint32_t used; /* No index from here on has ever been given. */
	uint32_t first_free;
	uint64_t serial;
};

int handles_open(struct handles *table);
void handles_close(struct handles *table);

/* The object must be ready for a worker to find. */
int handles_add(struct handles *table, struct object *object);

/* A worker may still be using it. One that was never added is ignored. */
void handles_remove(struct handles *table, const struct object *object);

/* Whether it names nothing now, but may once have. */
bool handles_is_stale(const struct handles *table, uint32_t handle);

static inline void *
handles_at(const struct handles *table, uint32_t index, enum kind kind)
{
	struct object *object = __atomic_load_n(&table->slots[index], __ATOMIC_ACQUIRE);

	return likely(object != NULL && object->kind == kind) ? object : NULL;
}

static inline void *
handles_find(const struct handles *table, uint32_t handle, enum kind kind)
{
	struct object *object = handles_at(table, PROXY_HANDLE_INDEX(handle), kind);

	return likely(object != NULL && object->handle == handle) ? object : NULL;
}

/* The body may remove the object. */
#define HANDLES_FOREACH(object, table, kind)                                                       \
	for (uint32_t index = 0; index < __atomic_load_n(&(table)->used, __ATOMIC_RELAXED);        \
	     index++)                                                                              \
		if (((object) = handles_at(table, index, kind)) != NULL)

#endif /* PROXYD_HANDLES_H */
