/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_REGION_H
#define WEIR_DRIVER_REGION_H

/*
 * The registered memory of a device that carries out work requests in software.
 * Local buffers need no key there, so only what peers may access is listed.
 */

#include "dev/dev.h"

#define SOFT_KEYS_MAX 1024
#define SOFT_SGES_MAX 16

/* Completions are made as they are polled, so there is no queue to overrun. */
#define SOFT_CAPS                                                                                  \
	{                                                                                          \
		.flags = WEIR_CAP_IMM | WEIR_CAP_ANY_MEMORY, .max_inline = 512,                    \
		.max_sges = SOFT_SGES_MAX, .max_send_depth = 1 << 14, .max_recv_depth = 1 << 14,   \
		.max_cq_depth = INT32_MAX,                                                         \
	}

/* All that a WRITE or a READ covers. */
struct soft_range {
	uint64_t addr;
	uint32_t rkey;
	uint32_t length;
};

struct soft_key {
	uint32_t rkey;	/* 0 while the entry is free. */
	uint32_t users; /* Responders in the middle of an access. */
	uint32_t access;
	uint8_t *addr;
	size_t length;
};

struct soft_dev {
	struct weir_dev dev;
	struct soft_key keys[SOFT_KEYS_MAX];
};

/* Memory that cannot be deregistered until soft_release(). */
struct soft_hold {
	uint8_t *addr;
	struct soft_key *key; /* NULL if none is needed. */
};

/* Here and below, "dev" is that of a struct soft_dev. */
struct weir_mr *soft_reg_mr(struct weir_dev *dev, void *addr, size_t length, uint32_t access);
void soft_dereg_mr(struct weir_mr *mr);

/* As soft_reg_mr(). With "own_mapping", what it allocates is not part of EAL's heap. */
struct weir_mr *soft_register(struct weir_dev *dev, void *addr, size_t length, uint32_t access,
			      bool own_mapping);

/* Holds the range from "offset" on, if its key allows this access. An empty one needs no key. */
bool soft_hold(struct weir_dev *dev, const struct soft_range *range, uint32_t offset,
	       uint32_t access, struct soft_hold *hold);

static inline void
soft_release(const struct soft_hold *hold)
{
	if (hold->key != NULL)
		__atomic_fetch_sub(&hold->key->users, 1, __ATOMIC_RELEASE);
}

#endif /* WEIR_DRIVER_REGION_H */
