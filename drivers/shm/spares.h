/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SHM_SPARES_H
#define WEIR_SHM_SPARES_H

/*
 * Room for deferred sends would be half of a QP's memory, and most QPs never use it. So they
 * borrow it from their CQ while any send waits. The CQ allocates when more of them do that than
 * have of late, and frees what lies unused.
 */

#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Written over the start of a block. */
struct shm_spare {
	SLIST_ENTRY(shm_spare) next;
	size_t size;
};

struct shm_spares {
	SLIST_HEAD(, shm_spare) blocks;
	unsigned int count;
	unsigned int unused; /* The lowest count since they last aged. */
};

static inline struct shm_spare *
shm_spares_pop(struct shm_spares *spares)
{
	struct shm_spare *spare = SLIST_FIRST(&spares->blocks);

	SLIST_REMOVE_HEAD(&spares->blocks, next);
	if (--spares->count < spares->unused)
		spares->unused = spares->count;
	return spare;
}

/* NULL if there is no memory. */
static inline void *
shm_spares_get(struct shm_spares *spares, size_t size)
{
	struct shm_spare *spare = spares->count == 0 ? NULL : shm_spares_pop(spares);

	if (spare != NULL && spare->size >= size)
		return spare;
	free(spare);
	return malloc(size);
}

static inline void
shm_spares_put(struct shm_spares *spares, void *block, size_t size)
{
	struct shm_spare *spare = block;

	spare->size = size;
	SLIST_INSERT_HEAD(&spares->blocks, spare, next);
	spares->count++;
}

/* Frees half of the blocks that have not been needed since the last call. One stays. */
static inline void
shm_spares_age(struct shm_spares *spares)
{
	for (unsigned int surplus = spares->unused / 2; surplus > 0; surplus--)
		free(shm_spares_pop(spares));
	spares->unused = spares->count;
}

static inline void
shm_spares_clear(struct shm_spares *spares)
{
	while (spares->count > 0)
		free(shm_spares_pop(spares));
}

#endif /* WEIR_SHM_SPARES_H */
