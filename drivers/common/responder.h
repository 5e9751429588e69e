/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_RESPONDER_H
#define WEIR_DRIVER_RESPONDER_H

/*
 * The receive queue of a software device, and the rules for placing a peer's
 * requests. A request comes in pieces: the driver asks where each belongs, copies
 * it there, adds its length to "offset", and finishes the request after the last.
 */

#include <errno.h>
#include <stdlib.h>

#include <rte_bitops.h>
#include <rte_branch_prediction.h>
#include <rte_errno.h>

#include "common/region.h"

struct soft_rq {
	uint32_t posted;
	uint32_t completed;
	uint32_t mask;
	uint32_t offset; /* Into the request that is being carried out. */
	struct weir_recv_wr *recvs;
};

static inline bool
soft_rq_alloc(struct soft_rq *rq, const struct weir_qp_conf *conf)
{
	uint32_t slots = rte_align32pow2(RTE_MAX(conf->recv_depth, 1u));

	rq->mask = slots - 1;
	rq->recvs = calloc(slots, sizeof(struct weir_recv_wr));
	return rq->recvs != NULL;
}

static inline void
soft_rq_free(const struct soft_rq *rq)
{
	free(rq->recvs);
}

static inline uint16_t
soft_rq_post(struct soft_rq *rq, const struct weir_qp_conf *conf, const struct weir_recv_wr *wrs,
	     uint16_t count)
{
	uint32_t room = conf->recv_depth - (rq->posted - rq->completed);

	if (unlikely(count > room)) {
		count = room;
		rte_errno = EAGAIN;
	}
	for (uint16_t i = 0; i < count; i++)
		rq->recvs[rq->posted++ & rq->mask] = wrs[i];
	return count;
}

static inline bool
soft_rq_is_empty(const struct soft_rq *rq)
{
	return rq->completed == rq->posted;
}

/* Whether a piece lies within a range, and reaches its end if and only if no more follow. */
static inline bool
soft_piece_fits(const struct soft_range *range, uint32_t offset, uint32_t length, bool more)
{
	uint64_t end = (uint64_t)offset + length;

	return more ? end < range->length : end == range->length;
}

/* Finds the place for the next "length" bytes of a SEND. */
static inline enum weir_status
soft_place_send(const struct soft_rq *rq, uint32_t length, uint8_t **to)
{
	const struct weir_sge *sge = &rq->recvs[rq->completed & rq->mask].sge;

	if (unlikely(soft_rq_is_empty(rq)))
		return WEIR_STATUS_RNR;
	if (unlikely((uint64_t)rq->offset + length > sge->length))
		return WEIR_STATUS_LENGTH;
	*to = RTE_PTR_ADD(sge->addr, rq->offset);
	return WEIR_STATUS_OK;
}

/* The same for a WRITE, whose place is held on success. */
static inline enum weir_status
soft_place_write(const struct soft_rq *rq, struct weir_dev *dev, const struct soft_range *range,
		 uint32_t length, bool more, struct soft_hold *to)
{
	if (!soft_piece_fits(range, rq->offset, length, more))
		return WEIR_STATUS_PROTOCOL;
	if (!soft_hold(dev, range, rq->offset, WEIR_ACCESS_REMOTE_WRITE, to))
		return WEIR_STATUS_REMOTE_ACCESS;
	return WEIR_STATUS_OK;
}

/* Ends a SEND or a WRITE. Returns how many completions it stored, or -1 if it finds no receive. */
static inline int
soft_rq_finish(struct soft_rq *rq, enum weir_opcode opcode, bool has_imm, rte_be32_t imm,
	       struct weir_wc *wc)
{
	uint32_t length = rq->offset;

	rq->offset = 0;
	if (opcode == WEIR_OP_WRITE && !has_imm)
		return 0;
	if (opcode == WEIR_OP_WRITE && soft_rq_is_empty(rq))
		return -1;
	*wc = (struct weir_wc){
		.id = rq->recvs[rq->completed++ & rq->mask].id,
		.length = length,
		.imm = imm,
		.opcode = opcode == WEIR_OP_SEND ? WEIR_OP_RECV : WEIR_OP_RECV_WRITE,
		.flags = has_imm ? WEIR_WR_IMM : 0,
	};
	return 1;
}

static inline uint16_t
soft_rq_flush(struct soft_rq *rq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = 0;

	while (count < max && !soft_rq_is_empty(rq))
		wcs[count++] = (struct weir_wc){.id = rq->recvs[rq->completed++ & rq->mask].id,
						.status = WEIR_STATUS_FLUSHED};
	return count;
}

#endif /* WEIR_DRIVER_RESPONDER_H */
