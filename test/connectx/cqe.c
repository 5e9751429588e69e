/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing completion entries. Each byte that has no meaning in one holds junk. */

#include "model.h"

#define FIELDS 64
#define JUNK 0x5c
#define CONSUMED_MASK 0xffffff

static uint64_t scattered;

static uint32_t
cq_unread(const struct cq *cq)
{
	uint32_t record = be32toh(cq->record[0]);
	uint32_t unread = (cq->produced - record) & CONSUMED_MASK;

	INSIST(record <= CONSUMED_MASK && unread <= cq->count,
	       "a CQ's record is %u, with %u entries written", record, cq->produced);
	return unread;
}

/* "opcode" is the WQE's, on the send side. The last byte hands the entry over. */
static void
cq_write(struct cq *cq, const struct qp *qp, const struct connectx_entry *entry, uint8_t opcode,
	 uint16_t counter)
{
	uint8_t *start = cq->entries + (size_t)(cq->produced % cq->count) * cq->entry_size;
	uint8_t *fields = start + cq->entry_size - FIELDS;
	uint8_t lap = cq->produced / cq->count % 2;

	INSIST(cq_unread(cq) < cq->count, "a CQ overruns");
	memset(start, JUNK, cq->entry_size - 1);
	if (entry->format == 1)
		memcpy(fields, entry->bytes, 32);
	else if (entry->format == 2 && start != fields)
		memcpy(start, entry->bytes, 64);
	scattered += entry->format != 0;
	put_be32(fields + 32, qp->user_index);
	if (entry->kind == ENTRY_WRITE_IMM || entry->kind == ENTRY_SEND_IMM)
		put_be32(fields + 36, entry->imm);
	if (entry->kind == ENTRY_SEND_FAILED || entry->kind == ENTRY_RECV_FAILED)
		fields[55] = entry->syndrome;
	else if (entry->kind != ENTRY_SENT || opcode == OP_READ)
		put_be32(fields + 44, entry->length);
	put_be32(fields + 56, (uint32_t)opcode << 24 | (qp->number + entry->qp_error));
	counter += entry->counter_error;
	fields[60] = counter >> 8;
	fields[61] = counter;
	__atomic_store_n(&fields[63], entry->kind << 4 | entry->format << 2 | lap,
			 __ATOMIC_RELEASE);
	cq->produced++;
}

void
complete_send(struct qp *qp, const struct request *request, struct connectx_entry entry)
{
	if (request->signalled || entry.kind != ENTRY_SENT)
		cq_write(qp->send_cq, qp, &entry, request->opcode, qp->blocks_done);
	qp->blocks_done += request->nb_blocks;
	qp->rnrs = 0;
	qp->unanswered_since = 0;
}

void
complete_receive(struct qp *qp, struct connectx_entry entry)
{
	cq_write(qp->recv_cq, qp, &entry, JUNK, qp->receives_done);
	qp->receives_done += receives_waiting(qp) > 0;
}

void
connectx_inject(uint32_t qp_number, const struct connectx_entry *entry)
{
	struct request request;
	struct qp *qp;

	model_lock();
	qp = qp_get(qp_number);
	if (entry->receives) {
		complete_receive(qp, *entry);
	} else {
		INSIST(qp->blocks_done != qp->blocks_rung, "there is no send to complete");
		request_read(qp, qp->blocks_done, &request);
		complete_send(qp, &request, *entry);
	}
	model_unlock();
}

void
connectx_set_entry_count(uint32_t qp_number, uint32_t count)
{
	model_lock();
	qp_get(qp_number)->recv_cq->produced = count;
	model_unlock();
}

uint32_t
connectx_unread_entries(void)
{
	uint32_t unread = 0;

	model_lock();
	for (uint32_t handle = 0; handle < HANDLES_MAX; handle++)
		if (table_find(&cqs, handle) != NULL)
			unread += cq_unread(table_get(&cqs, handle));
	model_unlock();
	return unread;
}

uint64_t
connectx_scattered(void)
{
	return scattered;
}
