/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading work-queue entries, by their offsets. */

#include "model.h"

#define INLINE_BIT 0x80000000u
#define END_OF_LIST_KEY 0x100
#define SIGNAL_FLAG 0x08
#define OTHER_FLAGS 0x82 /* Fence and solicited event. Both change nothing here. */

static void
pieces_add(struct pieces *pieces, const uint8_t *pointer)
{
	struct piece piece = {get_be64(pointer + 8), get_be32(pointer), get_be32(pointer + 4)};

	INSIST(!(piece.length & INLINE_BIT), "inline data among the pointers of a WQE");
	if (piece.length == 0)
		piece.length = 1u << 31;
	pieces->list[pieces->count++] = piece;
	pieces->length += piece.length;
}

static void
read_data(struct request *request, const uint8_t *at, const uint8_t *end)
{
	uint32_t length = at < end ? get_be32(at) & ~INLINE_BIT : 0;

	request->is_inline = at < end && (get_be32(at) & INLINE_BIT);
	request->local.count = 0;
	request->local.length = 0;
	if (!request->is_inline) {
		for (; at < end; at += SEGMENT)
			pieces_add(&request->local, at);
		return;
	}
	INSIST(request->opcode != OP_READ, "a READ has inline data");
	INSIST(length > 0 && (4 + length + SEGMENT - 1) / SEGMENT * SEGMENT == (size_t)(end - at),
	       "%u inline bytes in %td bytes of a WQE", length, end - at);
	request->local.list[request->local.count++] = (struct piece){(uintptr_t)at + 4, length, 0};
	request->local.length = length;
}

static void
read_control(const struct qp *qp, uint16_t counter, struct request *request)
{
	const uint8_t *wqe = request->wqe;
	bool has_imm = wqe[3] == OP_SEND_IMM || wqe[3] == OP_WRITE_IMM;

	INSIST(get_be32(wqe) >> 8 == counter, "the WQE at block %u says that it is at %u", counter,
	       get_be32(wqe) >> 8);
	INSIST(get_be32(wqe + 4) >> 8 == qp->number, "a WQE has another QP's number");
	INSIST(has_imm || wqe[3] == OP_SEND || wqe[3] == OP_WRITE || wqe[3] == OP_READ,
	       "a WQE has the opcode %#x", wqe[3]);
	INSIST((get_be32(wqe + 8) & ~(SIGNAL_FLAG | OTHER_FLAGS)) == 0 &&
		       (has_imm || get_be32(wqe + 12) == 0),
	       "a WQE's control segment has bits set that must be 0");
	request->opcode = wqe[3];
	request->signalled = wqe[11] & SIGNAL_FLAG;
	request->imm = get_be32(wqe + 12);
}

void
request_read(const struct qp *qp, uint16_t counter, struct request *request)
{
	const uint8_t size = qp->blocks[counter % qp->nb_blocks * BLOCK + 7];
	const uint8_t *at = request->wqe + SEGMENT;

	INSIST(size > 0 && size < PIECES_MAX, "a WQE has %u segments", size);
	request->nb_blocks = (size * SEGMENT + BLOCK - 1) / BLOCK;
	for (size_t i = 0; i < request->nb_blocks; i++)
		memcpy(request->wqe + i * BLOCK, qp->blocks + (counter + i) % qp->nb_blocks * BLOCK,
		       BLOCK);
	read_control(qp, counter, request);
	if (request->opcode != OP_SEND && request->opcode != OP_SEND_IMM) {
		INSIST(size > 1 && get_be32(at + 12) == 0, "a WQE has no sound remote address");
		request->remote = (struct piece){get_be64(at), 0, get_be32(at + 8)};
		at += SEGMENT;
	}
	read_data(request, at, request->wqe + (size_t)size * SEGMENT);
	request->remote.length = request->local.length;
}

uint16_t
receives_waiting(const struct qp *qp)
{
	uint32_t record = be32toh(qp->records[0]);
	uint16_t waiting = record - qp->receives_done;

	INSIST(record <= UINT16_MAX && waiting <= qp->nb_receives,
	       "the receive record is %u, with %u done", record, qp->receives_done);
	return waiting;
}

void
receive_read(const struct qp *qp, struct pieces *pieces)
{
	const uint8_t *at =
		qp->receives + (size_t)(qp->receives_done % qp->nb_receives) * qp->receive_size;
	const uint8_t *end = at + qp->receive_size;

	pieces->count = 0;
	pieces->length = 0;
	for (; at < end && (get_be32(at) != 0 || get_be32(at + 4) != END_OF_LIST_KEY);
	     at += SEGMENT)
		pieces_add(pieces, at);
}
