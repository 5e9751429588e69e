/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_BYTES_H
#define WEIR_BYTES_H

/* Big-endian numbers at any alignment. */

#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>

static inline uint16_t
wire_get16(const void *at)
{
	rte_be16_t value;

	memcpy(&value, at, sizeof(value));
	return rte_be_to_cpu_16(value);
}

static inline uint32_t
wire_get32(const void *at)
{
	rte_be32_t value;

	memcpy(&value, at, sizeof(value));
	return rte_be_to_cpu_32(value);
}

static inline void
wire_put16(void *at, uint16_t number)
{
	rte_be16_t value = rte_cpu_to_be_16(number);

	memcpy(at, &value, sizeof(value));
}

static inline void
wire_put32(void *at, uint32_t number)
{
	rte_be32_t value = rte_cpu_to_be_32(number);

	memcpy(at, &value, sizeof(value));
}

static inline uint64_t
wire_get64(const void *at)
{
	return (uint64_t)wire_get32(at) << 32 | wire_get32((const uint8_t *)at + 4);
}

static inline void
wire_put64(void *at, uint64_t number)
{
	wire_put32(at, number >> 32);
	wire_put32((uint8_t *)at + 4, number);
}

#endif /* WEIR_BYTES_H */
