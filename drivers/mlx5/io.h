/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_MLX5_IO_H
#define WEIR_MLX5_IO_H

/*
 * Every access whose order the adapter depends on, with its barriers. test/mlx5/barriers.py
 * finds the accesses in the machine code by the names of these functions.
 */

#include <rte_atomic.h>

#include "dv.h"

#define DV_CONSUMED_MASK 0xffffff

typedef uint64_t __attribute__((may_alias)) dv_word;
typedef uint64_t __attribute__((may_alias, vector_size(DV_SEGMENT))) dv_vector;

/* Orders, and pushes out, stores to write-combining memory. Neither C11 nor DPDK has this. */
static __rte_always_inline void
combining_barrier(void)
{
#if defined(RTE_ARCH_X86)
	__asm__ volatile("sfence" : : : "memory");
#elif defined(RTE_ARCH_ARM64)
	__asm__ volatile("dsb st" : : : "memory");
#else
#error "The mlx5 driver has no barriers for this architecture."
#endif
}

static __rte_always_inline void
store_queue_record(const struct dv_queue *queue, rte_be32_t value)
{
	*queue->record = value;
}

static __rte_always_inline void
store_cq_record(const struct dv_ring *ring, rte_be32_t value)
{
	*ring->record = value;
}

static __rte_always_inline void
store_register_word(char *to, const char *from)
{
	*(volatile dv_word *)to = *(const dv_word *)from;
}

/* The adapter needs ascending stores, which memcpy() does not promise. */
static __rte_always_inline void
store_register_block(char *to, const char *from)
{
#pragma GCC unroll 4
	for (unsigned int i = 0; i < DV_BLOCK / sizeof(dv_vector); i++)
		((volatile dv_vector *)to)[i] = ((const dv_vector *)from)[i];
}

static __rte_always_inline uint8_t
load_cqe_owner(const struct mlx5_cqe64 *cqe)
{
	return *(const volatile uint8_t *)&cqe->op_own;
}

/* Hands the adapter the WQEs before "count". */
static __rte_always_inline void
dv_queue_publish(const struct dv_queue *queue, uint16_t count)
{
	rte_io_wmb();
	store_queue_record(queue, rte_cpu_to_be_32(count));
}

static __rte_always_inline char *
dv_sq_block(const struct dv_sq *sq, uint32_t counter)
{
	return sq->queue.ring + (size_t)(counter & sq->queue.mask) * DV_BLOCK;
}

/*
 * Publishes the sends up to sq->head, of which the last starts at block "last". By BlueFlame, the
 * register gets that whole WQE, which saves the adapter fetching it.
 */
static __rte_always_inline void
dv_sq_ring(struct dv_sq *sq, uint16_t last, bool by_blueflame)
{
	struct dv_register *doorbell = sq->doorbell;
	char *to = doorbell->base + doorbell->offset;
	uint16_t head = sq->head;

	dv_queue_publish(&sq->queue, head);
	combining_barrier();
	if (by_blueflame) {
		do {
			store_register_block(to, dv_sq_block(sq, last));
			to += DV_BLOCK;
		} while (++last != head);
	} else {
		store_register_word(to, dv_sq_block(sq, last));
	}
	combining_barrier();
	doorbell->offset ^= doorbell->half;
}

static __rte_always_inline struct mlx5_cqe64 *
dv_ring_entry(const struct dv_ring *ring, uint32_t index)
{
	return (struct mlx5_cqe64 *)(ring->first +
				     (size_t)(index & (ring->count - 1)) * ring->entry_size);
}

/*
 * The entry, if the adapter has written it on this lap, or NULL. Only then may the rest be read.
 * dv_create_part() leaves a new ring as if a lap had been written, so the owner bit tells all.
 */
static __rte_always_inline const struct mlx5_cqe64 *
dv_ring_peek(const struct dv_ring *ring, uint32_t index, uint8_t *op_own)
{
	const struct mlx5_cqe64 *cqe = dv_ring_entry(ring, index);

	*op_own = load_cqe_owner(cqe);
	if ((*op_own & MLX5_CQE_OWNER_MASK) != ((index & ring->count) != 0))
		return NULL;
	rte_io_rmb();
	return cqe;
}

/* Gives back the entries before ring->consumed, once all reads of them are done. */
static __rte_always_inline void
dv_ring_release(const struct dv_ring *ring)
{
	rte_be32_t value = rte_cpu_to_be_32(ring->consumed & DV_CONSUMED_MASK);

	rte_io_rmb();
	store_cq_record(ring, value);
}

static __rte_always_inline uint32_t
load_cqe_qp_number(const struct mlx5_cqe64 *cqe)
{
	return rte_be_to_cpu_32(cqe->sop_drop_qpn) & 0xffffff;
}

#endif /* WEIR_MLX5_IO_H */
