/* SPDX-License-Identifier: BSD-3-Clause */

/* The lock, the tables of objects, and giving up. */

#include "model.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define NUMBER_BASE 0x800000u
#define NUMBER_SHIFT 9

struct connectx_settings connectx;
struct table cqs, qps, regions;

/* A post holds it, and may raise an alarm or map memory. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void
model_lock(void)
{
	pthread_mutex_lock(&lock);
}

void
model_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void
model_fault(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("The modelled adapter objects: ", stderr);
	vfprintf(stderr, format, args);
	fputs("\n", stderr);
	va_end(args);
	abort();
}

void *
table_add(struct table *table, size_t size, uint32_t *handle)
{
	for (*handle = 0; table->objects[*handle] != NULL; ++*handle)
		INSIST(*handle + 1 < HANDLES_MAX, "too many objects");
	table->objects[*handle] = calloc(1, size);
	return table_get(table, *handle);
}

void *
table_find(const struct table *table, uint32_t handle)
{
	return handle < HANDLES_MAX ? table->objects[handle] : NULL;
}

void *
table_get(const struct table *table, uint32_t handle)
{
	void *object = table_find(table, handle);

	INSIST(object != NULL, "no object has the handle %u", handle);
	return object;
}

void
table_remove(struct table *table, uint32_t handle)
{
	free(table_get(table, handle));
	table->objects[handle] = NULL;
}

uint32_t
qp_number_of(uint32_t handle)
{
	return NUMBER_BASE + (handle << NUMBER_SHIFT);
}

struct qp *
qp_find(uint32_t number)
{
	struct qp *qp = table_find(&qps, (number - NUMBER_BASE) >> NUMBER_SHIFT);

	return qp != NULL && qp->number == number ? qp : NULL;
}

struct qp *
qp_get(uint32_t number)
{
	struct qp *qp = qp_find(number);

	INSIST(qp != NULL, "there is no QP %#x", number);
	return qp;
}
