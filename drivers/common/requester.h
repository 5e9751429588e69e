/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_REQUESTER_H
#define WEIR_DRIVER_REQUESTER_H

/*
 * The send queue of a software device: checking requests, keeping them until the
 * driver has issued them, in pieces if need be, and completing them in order.
 */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>
#include <rte_branch_prediction.h>
#include <rte_errno.h>

#include "base/copy.h"
#include "common/region.h"

struct soft_send {
	uint64_t id;
	uint8_t opcode;
	uint8_t flags;
	bool done;
};

/* The rest of a send that is not issued straight from the caller's request, or of a READ. */
struct soft_deferred {
	struct soft_range range; /* Its length is the request's. */
	rte_be32_t imm;
	struct weir_sge sges[]; /* Inline data follows the first. */
};

struct soft_sq {
	/* Counts of sends: freed <= scanned <= issued <= posted, until a flush. */
	uint32_t posted;
	uint32_t issued;
	uint32_t scanned;
	uint32_t freed;
	uint32_t mask;
	uint32_t issue_offset; /* Into the first send that is not wholly issued. */
	uint32_t deferred_size;
	bool failed; /* What is not done is flushed. */
	struct soft_send *sends;
	uint8_t *deferred;
};

/* Leaves "deferred" to a driver that seldom needs it. The caller's to free, whatever the result. */
static inline bool
soft_sq_alloc_sends(struct soft_sq *sq, const struct weir_qp_conf *conf)
{
	uint32_t slots = rte_align32pow2(RTE_MAX(conf->send_depth, 1u));
	size_t list_size = RTE_MAX(conf->max_sges * sizeof(struct weir_sge),
				   sizeof(struct weir_sge) + conf->max_inline);

	sq->mask = slots - 1;
	sq->deferred_size =
		RTE_ALIGN_CEIL(sizeof(struct soft_deferred) + list_size, sizeof(void *));
	sq->sends = calloc(slots, sizeof(struct soft_send));
	return sq->sends != NULL;
}

static inline size_t
soft_sq_deferred_bytes(const struct soft_sq *sq)
{
	return (size_t)(sq->mask + 1) * sq->deferred_size;
}

static inline bool
soft_sq_alloc(struct soft_sq *sq, const struct weir_qp_conf *conf)
{
	/* Not cleared, so that it costs no memory until it is used. */
	if (soft_sq_alloc_sends(sq, conf))
		sq->deferred = malloc(soft_sq_deferred_bytes(sq));
	return sq->deferred != NULL;
}

static inline void
soft_sq_free(const struct soft_sq *sq)
{
	free(sq->sends);
	free(sq->deferred);
}

static inline struct soft_send *
soft_send_at(const struct soft_sq *sq, uint32_t index)
{
	return &sq->sends[index & sq->mask];
}

static inline struct soft_deferred *
soft_deferred_at(const struct soft_sq *sq, uint32_t index)
{
	return (struct soft_deferred *)(sq->deferred +
					(size_t)(index & sq->mask) * sq->deferred_size);
}

/* The longest unbroken run, of 1 to "length" bytes, at "offset" in a list that has that many. */
static inline struct weir_sge
soft_sges_run(const struct weir_sge *sge, uint32_t offset, uint32_t length)
{
	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	return (struct weir_sge){.addr = RTE_PTR_ADD(sge->addr, offset),
				 .length = RTE_MIN(length, sge->length - offset)};
}

/* Copies the stretch of a gather list that starts at "offset". "copy" is meant to be inlined. */
static __rte_always_inline void
soft_gather(uint8_t *to, const struct weir_sge *sges, uint32_t offset, uint32_t length,
	    void (*copy)(void *to, const void *from, size_t length))
{
	for (uint32_t at = 0; at < length;) {
		struct weir_sge run = soft_sges_run(sges, offset + at, length - at);

		copy(to + at, run.addr, run.length);
		at += run.length;
	}
}

static inline void
soft_scatter(const struct weir_sge *sges, uint32_t offset, const uint8_t *from, uint32_t length)
{
	for (uint32_t at = 0; at < length;) {
		struct weir_sge run = soft_sges_run(sges, offset + at, length - at);

		weir_copy(run.addr, from + at, run.length);
		at += run.length;
	}
}

/* Returns the request's length, or -1 if the QP could never take it. */
static inline int64_t
soft_wr_length(const struct weir_qp_conf *conf, const struct weir_send_wr *wr)
{
	int64_t length = 0;

	if (unlikely(wr->nb_sges > conf->max_sges || wr->opcode > WEIR_OP_READ ||
		     (wr->opcode == WEIR_OP_READ && (wr->flags & (WEIR_WR_INLINE | WEIR_WR_IMM)))))
		return -1;
	for (uint16_t i = 0; i < wr->nb_sges; i++)
		length += wr->sges[i].length;
	return length > (wr->flags & WEIR_WR_INLINE ? conf->max_inline : INT32_MAX) ? -1 : length;
}

/* Returns the request's length, or -1 and rte_errno if the post must stop at it. */
static inline int64_t
soft_sq_admit(const struct soft_sq *sq, const struct weir_qp_conf *conf,
	      const struct weir_send_wr *wr, bool takes_sends)
{
	int64_t length = soft_wr_length(conf, wr);

	if (unlikely(length < 0 || !takes_sends)) {
		rte_errno = EINVAL;
		return -1;
	}
	if (unlikely(sq->posted - sq->freed == conf->send_depth)) {
		rte_errno = EAGAIN;
		return -1;
	}
	return length;
}

/* Keeps what is needed to issue the request later. Comes before its soft_sq_push(). */
static inline void
soft_sq_defer(struct soft_sq *sq, const struct weir_send_wr *wr, uint32_t length)
{
	struct soft_deferred *deferred = soft_deferred_at(sq, sq->posted);

	deferred->range = (struct soft_range){wr->remote_addr, wr->rkey, length};
	deferred->imm = wr->imm;
	if (wr->flags & WEIR_WR_INLINE) {
		deferred->sges[0] = (struct weir_sge){.addr = &deferred->sges[1], .length = length};
		soft_gather(deferred->sges[0].addr, wr->sges, 0, length, weir_copy);
	} else if (wr->nb_sges > 0) {
		memcpy(deferred->sges, wr->sges, wr->nb_sges * sizeof(*wr->sges));
	}
}

/* "done" is for a request that the driver has issued whole, with none waiting ahead of it. */
static inline void
soft_sq_push(struct soft_sq *sq, const struct weir_send_wr *wr, bool done)
{
	*soft_send_at(sq, sq->posted++) = (struct soft_send){wr->id, wr->opcode, wr->flags, done};
	sq->issued += done;
}

/* The bytes that a deferred send carries to the peer. */
static inline uint32_t
soft_sq_payload(const struct soft_sq *sq, uint32_t index)
{
	if (soft_send_at(sq, index)->opcode == WEIR_OP_READ)
		return 0;
	return soft_deferred_at(sq, index)->range.length;
}

/* Notes that the next "length" bytes of payload have been issued. */
static inline void
soft_sq_advance(struct soft_sq *sq, uint32_t length)
{
	sq->issue_offset += length;
	if (sq->issue_offset == soft_sq_payload(sq, sq->issued)) {
		sq->issue_offset = 0;
		sq->issued++;
	}
}

/* How much of a poll sends may fill. With all of it, a busy writer would never receive. */
static inline uint16_t
soft_send_share(uint16_t max)
{
	return (max + 1) / 2;
}

static inline uint16_t
soft_sq_complete(struct soft_sq *sq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;

	while (sq->scanned != sq->posted && count < max) {
		const struct soft_send *send = soft_send_at(sq, sq->scanned);

		if (!send->done && !sq->failed)
			break;
		sq->scanned++;
		if (send->done && !(send->flags & WEIR_WR_SIGNAL))
			continue;
		sq->freed = sq->scanned;
		wcs[count++] = (struct weir_wc){
			.id = send->id,
			.status = send->done ? WEIR_STATUS_OK : WEIR_STATUS_FLUSHED,
			.opcode = send->opcode,
		};
	}
	return count;
}

#endif /* WEIR_DRIVER_REQUESTER_H */
