/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_RING_H
#define WEIR_DRIVER_RING_H

/*
 * A one-way ring of records between two processes. Each writes only its own file
 * and maps the other's read-only: records live in the writer's, and the count of
 * bytes consumed in the reader's. Nothing read from the peer's file is trusted.
 *
 * A record announces itself by its stamp, so a small one crosses in the cache
 * lines that hold its data. The stamp is the record's position plus the ring's
 * random key, which payload left from an earlier lap cannot imitate.
 */

#include <stdbool.h>
#include <stdint.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#define RING_LINE 64
#define RING_PAYLOAD_MAX (33 << 10)

/* A record never wraps; it runs on into this much slack after the ring. */
#define RING_SLACK (36 << 10)

/* Positions start just short of the wrap of their low half. */
#define RING_START (UINT64_C(0x100000000) - 8 * RING_LINE)

#define SHM_RECORD_IMM (1u << 0)
#define SHM_RECORD_MORE (1u << 1)   /* The same request goes on in this QP's next record. */
#define SHM_RECORD_PLACED (1u << 2) /* A whole WRITE, whose bytes went through the window. */
#define SHM_RECORD_LENT (1u << 3)   /* A struct shm_reference stands for the bytes. */
#define SHM_RECORD_ACK (1u << 4)    /* Answer it, to vouch for all references so far. */

/* In the host's byte order, which both ends share. */
struct ring_header {
	uint32_t qpn; /* The reader's. */
	uint32_t length;
	uint32_t imm;
	uint8_t opcode;
	uint8_t flags;
	uint16_t unused;
};

/* The payload of every record of a WRITE or a READ starts with a struct soft_range. */
struct ring_record {
	uint64_t stamp;
	struct ring_header header;
	uint64_t unused;
	uint8_t payload[];
};

struct ring_writer {
	uint8_t *base;
	uint64_t mask;
	uint64_t key;
	uint64_t position;
	uint64_t limit; /* What the reader had made room for, when last asked. */
	uint64_t *produced;
	const uint64_t *consumed;
};

struct ring_reader {
	const uint8_t *base;
	uint64_t mask;
	uint64_t key;
	uint64_t position;
	uint64_t *consumed;
	const uint64_t *produced;
};

static inline uint32_t
ring_record_size(uint32_t length)
{
	return RTE_ALIGN_CEIL(sizeof(struct ring_record) + length, RING_LINE);
}

/* Whether the reader claims a position that it cannot be at. */
static inline bool
ring_writer_is_corrupt(const struct ring_writer *writer)
{
	return writer->position - __atomic_load_n(writer->consumed, __ATOMIC_RELAXED) >
	       writer->mask + 1;
}

/* The place for a record of "length" payload bytes, or NULL if the ring is full. */
static inline struct ring_record *
ring_writer_reserve(struct ring_writer *writer, uint32_t length)
{
	uint64_t end = writer->position + ring_record_size(length);

	if (unlikely(end > writer->limit)) {
		uint64_t consumed = __atomic_load_n(writer->consumed, __ATOMIC_ACQUIRE);

		if (consumed > writer->position || end > consumed + writer->mask + 1)
			return NULL;
		writer->limit = consumed + writer->mask + 1;
	}
	return (struct ring_record *)(writer->base + (writer->position & writer->mask));
}

static inline void
ring_writer_commit(struct ring_writer *writer, struct ring_record *record,
		   struct ring_header header)
{
	record->header = header;
	__atomic_store_n(&record->stamp, writer->key + writer->position, __ATOMIC_RELEASE);
	writer->position += ring_record_size(header.length);
	__atomic_store_n(writer->produced, writer->position, __ATOMIC_RELEASE);
}

/* Where the next record is going to be. */
static inline const struct ring_record *
ring_reader_next(const struct ring_reader *reader)
{
	return (const struct ring_record *)(reader->base + (reader->position & reader->mask));
}

/* The next record, or NULL. */
static inline const struct ring_record *
ring_reader_peek(const struct ring_reader *reader)
{
	const struct ring_record *record = ring_reader_next(reader);

	if (__atomic_load_n(&record->stamp, __ATOMIC_ACQUIRE) != reader->key + reader->position)
		return NULL;
	return record;
}

/* While waiting, so that a record's second line crosses with its first and not after it. */
static inline void
ring_reader_warm(const struct ring_reader *reader)
{
	__builtin_prefetch(RTE_PTR_ADD(ring_reader_next(reader), RING_LINE));
}

/* Copies from the peer's memory such that the compiler cannot read it again after a check. */
#define ring_read_once(type, from)                                                                 \
	({                                                                                         \
		type ring_value = *(const type *)(from);                                           \
		__asm__ volatile("" ::: "memory");                                                 \
		ring_value;                                                                        \
	})

static inline void
ring_reader_advance(struct ring_reader *reader, uint32_t length)
{
	reader->position += ring_record_size(length);
}

static inline void
ring_reader_publish(const struct ring_reader *reader)
{
	__atomic_store_n(reader->consumed, reader->position, __ATOMIC_RELEASE);
}

/* How far the writer says it has come, held to what is possible. */
static inline uint64_t
ring_reader_end(const struct ring_reader *reader)
{
	uint64_t ahead = __atomic_load_n(reader->produced, __ATOMIC_ACQUIRE) - reader->position;

	return reader->position + (ahead <= reader->mask + 1 ? ahead : 0);
}

/* Garbage in place of a stamp looks like an empty ring, until one asks the writer. */
static inline bool
ring_reader_is_corrupt(const struct ring_reader *reader)
{
	int64_t ahead = __atomic_load_n(reader->produced, __ATOMIC_ACQUIRE) - reader->position;

	/* The count trails the stamp, so the reader can be one record past it. */
	return ahead < -RING_SLACK || (ahead > 0 && ring_reader_peek(reader) == NULL);
}

#endif /* WEIR_DRIVER_RING_H */
