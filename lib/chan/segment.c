/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Cutting transfers into work requests, and keeping them in order with messages.
 *
 * A READ may fetch its bytes after later requests have taken effect. So nothing but
 * READs and control frames follows one until it has completed.
 */

#include "chan/chan.h"
#include "chan/frame.h"

#define BATCH_MAX 32

/* One request: a segment, or the notice after the last. */
struct step {
	struct frame frame;
	struct transfer_slot slot;
	struct transfer_progress after;
};

/* Requests that share a doorbell. They are built on copies, as the device may take only some. */
struct batch {
	uint16_t count;
	uint16_t credit;
	union credit_news news;
	struct sendq sendq;
	struct transfer_progress progress;
	struct weir_send_wr wrs[BATCH_MAX];
	struct step steps[BATCH_MAX];
};

static bool
held_up(struct chan_tx *tx, enum weir_stall_cause obstacle)
{
	tx->obstacle = obstacle;
	return false;
}

/* Returns the length of the segment that it took from the transfer's slices. */
static uint32_t
segment_gather(const struct chan_tx *tx, const struct transfer *transfer,
	       struct transfer_progress *progress, struct weir_send_wr *wr, struct weir_sge *sges)
{
	/* iWARP scatters a READ to a single entry. */
	uint16_t max_sges = transfer->opcode == WEIR_OP_READ ? 1 : tx->max_sges;
	uint32_t wanted = RTE_MIN(transfer->length - progress->moved, tx->segment_size);
	uint32_t length = 0;

	while (length < wanted && wr->nb_sges < max_sges) {
		const struct weir_sge *slice =
			&transfer_slice_at(&tx->transfers, progress->slice)->sge;
		uint32_t run = RTE_MIN(wanted - length, slice->length - progress->slice_offset);

		sges[wr->nb_sges++] = (struct weir_sge){
			RTE_PTR_ADD(slice->addr, progress->slice_offset), run, slice->lkey};
		length += run;
		progress->slice_offset += run;
		if (progress->slice_offset == slice->length) {
			progress->slice_offset = 0;
			progress->slice++;
		}
	}
	return length;
}

/* An empty transfer with no notice goes as an empty WRITE, for the sake of its completion. */
static bool
build_segment(struct chan_tx *tx, struct batch *batch, const struct transfer *transfer)
{
	struct transfer_progress *progress = &batch->progress;
	struct weir_send_wr *wr = &batch->wrs[batch->count];
	struct step *step = &batch->steps[batch->count];
	bool is_read = transfer->opcode == WEIR_OP_READ && transfer->length > 0;
	uint32_t length;

	if (progress->bytes_in_flight >= tx->transfer_window ||
	    (!is_read && progress->reads_in_flight > 0))
		return held_up(tx, WEIR_STALL_SENDQ);
	*wr = (struct weir_send_wr){
		.sges = step->frame.sges,
		.opcode = is_read ? WEIR_OP_READ : WEIR_OP_WRITE,
		.remote_addr = transfer->remote_addr + progress->moved,
		.rkey = transfer->rkey,
	};
	length = segment_gather(tx, transfer, progress, wr, step->frame.sges);
	progress->moved += length;
	progress->bytes_in_flight += length;
	progress->bytes_unsignalled += length;
	progress->reads_in_flight += is_read;
	step->frame.hold = (struct tx_slot){NULL, NULL};
	step->slot = (struct transfer_slot){
		length, is_read, progress->moved == transfer->length && !transfer->notifies};
	if (!is_read && length > 0 && length <= tx->max_inline)
		wr->flags |= WEIR_WR_INLINE;
	/* So a completion is on its way whenever the window is full, or a notice waits for a READ.
	 */
	if (2 * (uint64_t)progress->bytes_unsignalled >= tx->transfer_window ||
	    (is_read && progress->moved == transfer->length))
		wr->flags |= WEIR_WR_SIGNAL;
	return true;
}

static bool
build_notice(struct chan_tx *tx, struct batch *batch, const struct transfer *transfer)
{
	struct weir_send_wr *wr = &batch->wrs[batch->count];
	struct step *step = &batch->steps[batch->count];
	uint32_t word = wire_word_typed(wire_word(batch->news), WIRE_NOTICE);
	uint8_t notice[WIRE_NOTICE_SIZE];

	if (batch->progress.reads_in_flight > 0)
		return held_up(tx, WEIR_STALL_SENDQ);
	if (batch->credit == 0) {
		weir_count(tx->counters.tx_no_credit, 1);
		return held_up(tx, WEIR_STALL_CREDIT);
	}
	chan_notice_encode(transfer, notice);
	if (!frame_build_bytes(tx, &step->frame, wr, notice, sizeof(notice),
			       word | wire_word_demand(batch->credit))) {
		weir_stage_schedule(&tx->stage);
		return held_up(tx, WEIR_STALL_BUFFERS);
	}
	if (step->frame.sges[0].length <= tx->max_inline)
		wr->flags |= WEIR_WR_INLINE;
	step->slot = (struct transfer_slot){.is_last = true};
	batch->credit--;
	return true;
}

/* The messages that must go before the transfer with this count, or before any to come. */
static uint16_t
messages_ahead(const struct chan_tx *tx, uint32_t count)
{
	if (count == tx->transfers.accepted)
		return tx->queued;
	return transfer_at(&tx->transfers, count)->messages_before - tx->counters.tx_messages;
}

/* A transfer's last request is always signalled, so a failure is never blamed on an earlier one. */
static bool
batch_add(struct chan_tx *tx, struct batch *batch)
{
	struct transfer_progress *progress = &batch->progress;
	const struct transfer *transfer = transfer_at(&tx->transfers, progress->transfer);
	struct weir_send_wr *wr = &batch->wrs[batch->count];
	struct step *step = &batch->steps[batch->count];

	if (sendq_data_room(&batch->sendq) == 0)
		return held_up(tx, WEIR_STALL_SENDQ);
	if (!(transfer->notifies && progress->moved == transfer->length
		      ? build_notice(tx, batch, transfer)
		      : build_segment(tx, batch, transfer)))
		return false;
	if (step->slot.is_last) {
		progress->transfer++;
		progress->moved = 0;
	}
	if (step->slot.is_last || sendq_until_signal(&batch->sendq) == 1)
		wr->flags |= WEIR_WR_SIGNAL;
	if (wr->flags & WEIR_WR_SIGNAL)
		progress->bytes_unsignalled = 0;
	sendq_post(&batch->sendq, 1, wr->flags & WEIR_WR_SIGNAL);
	wr->id = tx->stage.tag | batch->sendq.posted;
	step->after = *progress;
	batch->count++;
	return true;
}

static void
step_count(struct chan_tx *tx, const struct step *step, const struct weir_send_wr *wr)
{
	struct weir_tx_counters *counters = &tx->counters;
	bool ends_read;

	if (wr->opcode == WEIR_OP_SEND) {
		weir_count(counters->tx_frames, 1);
		weir_count(counters->tx_notices, 1);
	} else {
		weir_count(counters->tx_segments, 1);
		weir_count(counters->tx_read_bytes, step->slot.is_read ? step->slot.bytes : 0);
		weir_count(counters->tx_write_bytes, step->slot.is_read ? 0 : step->slot.bytes);
	}
	if (!step->slot.is_last)
		return;
	ends_read = transfer_at(&tx->transfers, step->after.transfer - 1)->opcode == WEIR_OP_READ;
	weir_count(counters->tx_reads, ends_read);
	weir_count(counters->tx_writes, !ends_read);
}

/* Whatever bounce buffer the device still needs passes from the step to its slot. */
static void
step_commit(struct chan_tx *tx, struct step *step, const struct weir_send_wr *wr,
	    union credit_news news)
{
	uint16_t index = tx->sendq.posted & tx->slot_mask;

	tx->slots[index] = (struct tx_slot){NULL, NULL};
	if (!(wr->flags & WEIR_WR_INLINE))
		RTE_SWAP(tx->slots[index], step->frame.hold);
	weir_count(tx->slot_bytes, chan_tx_slot_bytes(tx, &tx->slots[index]));
	tx->transfers.slots[index] = step->slot;
	tx->transfers.progress = step->after;
	sendq_post(&tx->sendq, 1, wr->flags & WEIR_WR_SIGNAL);
	if (wr->flags & WEIR_WR_SIGNAL)
		chan_tx_cover_tail(tx);
	if (wr->opcode == WEIR_OP_SEND)
		chan_tx_spend_credit(tx, news, 1);
	step_count(tx, step, wr);
}

/* Returns whether the device took all of it. */
static bool
batch_post(struct chan_tx *tx, struct batch *batch)
{
	uint16_t posted = tx->qp->post_send(tx->qp, batch->wrs, batch->count);

	if (unlikely(posted < batch->count))
		chan_tx_post_refused(tx);
	for (uint16_t i = 0; i < batch->count; i++) {
		struct step *step = &batch->steps[i];

		if (i < posted)
			step_commit(tx, step, &batch->wrs[i], batch->news);
		if (step->frame.hold.bounce != NULL)
			chan_tx_free_bounce(tx, step->frame.hold.bounce);
	}
	weir_count(tx->counters.tx_doorbells, posted > 0);
	tx->stage.poller->pace.moved_data = true;
	return posted == batch->count;
}

/* A transfer is next. Returns whether more may follow the batch. */
static bool
send_batch(struct chan_tx *tx)
{
	struct batch batch;
	bool built;

	batch.count = 0;
	batch.news = chan_news(chan_of_tx(tx));
	batch.credit = credit_data_room(&tx->credit, batch.news);
	batch.sendq = tx->sendq;
	batch.progress = tx->transfers.progress;
	do
		built = batch_add(tx, &batch);
	while (built && batch.count < BATCH_MAX &&
	       batch.progress.transfer != tx->transfers.accepted &&
	       messages_ahead(tx, batch.progress.transfer) == 0);
	return batch.count > 0 && batch_post(tx, &batch) && built;
}

/* Returns whether more may follow. */
static bool
send_next(struct chan_tx *tx)
{
	const struct transfer_progress *progress = &tx->transfers.progress;
	uint16_t messages = messages_ahead(tx, progress->transfer);

	if (messages == 0)
		return chan_transfers_wait(&tx->transfers) && send_batch(tx);
	if (progress->reads_in_flight > 0)
		return held_up(tx, WEIR_STALL_SENDQ);
	return chan_tx_send_queued(tx, messages);
}

void
chan_transfers_send(struct chan_tx *tx)
{
	while (send_next(tx))
		;
	chan_tx_note_stall(tx);
	if (!chan_transfers_wait(&tx->transfers) && tx->transfers.progress.reads_in_flight == 0)
		tx->duties &= ~TX_DUTY_TRANSFERS;
}
