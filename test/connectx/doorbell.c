/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Doorbells. A page of registers is plain memory here, filled with a byte that no doorbell is
 * made of, and looked at after each post.
 */

#include "model.h"

#define REGISTERS_AT 0x800
#define HALF (REGISTER_SIZE / 2)
#define HALVES 4
#define UNTOUCHED 0xa5
#define PLAIN_DOORBELL 8

void
uar_clear(const struct uar *uar)
{
	memset(uar->page + REGISTERS_AT, UNTOUCHED, (size_t)HALVES * HALF);
}

static bool
is_untouched(const uint8_t *bytes, size_t length)
{
	return length == 0 || (bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/* Returns how many bytes of "last" the half holds: the first 8, all, or none. */
static uint32_t
half_holds(const uint8_t *half, const struct request *last)
{
	uint32_t whole = last->nb_blocks * BLOCK;

	if (memcmp(half, last->wqe, PLAIN_DOORBELL) != 0)
		return 0;
	if (is_untouched(half + PLAIN_DOORBELL, HALF - PLAIN_DOORBELL))
		return PLAIN_DOORBELL;
	INSIST(whole <= HALF && memcmp(half, last->wqe, whole) == 0 &&
		       is_untouched(half + whole, HALF - whole),
	       "the BlueFlame copy is not the WQE");
	return whole;
}

static void
take_doorbell(struct qp *qp, uint32_t record)
{
	const uint8_t *registers = qp->uar->page + REGISTERS_AT;
	struct request last;

	INSIST(qp->was_ready, "sends are posted to a QP that has not been ready for them");
	INSIST(record <= UINT16_MAX && (uint16_t)(record - qp->blocks_done) <= qp->nb_blocks,
	       "the send record is %u, with %u blocks done", record, qp->blocks_done);
	do {
		request_read(qp, qp->blocks_rung, &last);
		INSIST(last.nb_blocks <= (uint16_t)(record - qp->blocks_rung),
		       "the send record is inside a WQE");
		qp->blocks_rung += last.nb_blocks;
	} while (qp->blocks_rung != record);
	for (const uint8_t *half = registers; half < registers + (size_t)HALVES * HALF;
	     half += HALF) {
		uint32_t bytes = half_holds(half, &last);

		qp->doorbell.count += !is_untouched(half, HALF);
		if (bytes > 0) {
			qp->doorbell.at = half;
			qp->doorbell.bytes = bytes;
		}
	}
	INSIST(qp->doorbell.at != NULL, "the send record has moved, with no doorbell for it");
	uar_clear(qp->uar);
}

void
connectx_before_post(void)
{
	model_lock();
}

void
connectx_after_post(uint32_t qp_number)
{
	struct qp *qp = qp_get(qp_number);
	uint32_t record = be32toh(qp->records[1]);

	qp->doorbell = (struct connectx_doorbell){0};
	if (record != qp->blocks_rung)
		take_doorbell(qp, record);
	else
		INSIST(is_untouched(qp->uar->page + REGISTERS_AT, (size_t)HALVES * HALF),
		       "a doorbell rang, but the send record has not moved");
	qp_wake(qp);
	model_unlock();
}

struct connectx_doorbell
connectx_doorbell(uint32_t qp_number)
{
	struct connectx_doorbell doorbell;

	model_lock();
	doorbell = qp_get(qp_number)->doorbell;
	model_unlock();
	return doorbell;
}
