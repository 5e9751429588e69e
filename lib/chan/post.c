/* SPDX-License-Identifier: BSD-3-Clause */

/* The send queue's slots: posting single requests, completions, and the unsignalled tail. */

#include "chan/chan.h"

#define FREE_BURST 64

static void
slots_free(struct chan_tx *tx, uint16_t first, uint16_t count)
{
	struct rte_mbuf *messages[FREE_BURST];
	unsigned int held = 0;
	uint64_t bytes = 0;

	for (uint16_t i = 0; i < count; i++) {
		const struct tx_slot *slot = &tx->slots[(first + i) & tx->slot_mask];

		bytes += chan_tx_slot_bytes(tx, slot);
		if (slot->bounce != NULL)
			chan_tx_free_bounce(tx, slot->bounce);
		if (slot->message == NULL)
			continue;
		messages[held++] = slot->message;
		if (held == FREE_BURST) {
			weir_pool_free_burst(messages, held);
			held = 0;
		}
	}
	if (held > 0)
		weir_pool_free_burst(messages, held);
	weir_count(tx->slot_bytes, -bytes);
	weir_count(tx->counters.tx_slots_freed, count);
}

/* After a failure the device may hold a transfer's bytes until its QP is gone. */
static void
slots_complete(struct chan_tx *tx, uint16_t position)
{
	uint16_t first = tx->sendq.completed;
	uint16_t count = sendq_complete(&tx->sendq, position);

	slots_free(tx, first, count);
	if (chan_transfers_are_unfinished(&tx->transfers) && !tx->sendq_failed)
		chan_transfers_complete(tx, first, count);
}

static __rte_cold void
sendq_fail(struct chan_tx *tx, enum weir_status status)
{
	if (status != WEIR_STATUS_FLUSHED && tx->phase < TX_DRAINED)
		tx->request_fault = tx->request_fault ?: status;
	tx->sendq_failed = true;
	chan_tx_done(tx, (struct chan_tx_failure){.status = status});
}

void
chan_tx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count)
{
	struct chan_tx *tx = container_of(stage, struct chan_tx, stage);

	for (const struct weir_wc *wc = wcs; wc < wcs + count; wc++) {
		if (unlikely(wc->status != WEIR_STATUS_OK))
			sendq_fail(tx, wc->status);
		slots_complete(tx, (uint16_t)wc->id);
	}
	weir_count(tx->counters.tx_completions, count);
	if (tx->phase != TX_OPEN || chan_tx_has_work(tx, chan_news(chan_of_tx(tx))))
		weir_stage_schedule(stage);
}

void
chan_tx_free_slots(struct chan_tx *tx)
{
	tx->sendq_failed = true;
	slots_complete(tx, tx->sendq.posted);
	chan_tx_cover_tail(tx);
}

void
chan_tx_post_refused(struct chan_tx *tx)
{
	tx->obstacle = WEIR_STALL_SENDQ;
	if (rte_errno == EAGAIN)
		weir_stage_schedule(&tx->stage);
	else
		chan_tx_done(tx, (struct chan_tx_failure){EIO, "the device refused a send", 0});
}

bool
chan_tx_post_one(struct chan_tx *tx, struct weir_send_wr *wr, struct rte_mbuf *bounce)
{
	if (bounce != NULL || sendq_until_signal(&tx->sendq) == 1)
		wr->flags |= WEIR_WR_SIGNAL;
	wr->id = tx->stage.tag | (uint16_t)(tx->sendq.posted + 1);
	if (tx->qp->post_send(tx->qp, wr, 1) == 0) {
		chan_tx_post_refused(tx);
		if (bounce != NULL)
			chan_tx_free_bounce(tx, bounce);
		return false;
	}
	tx->slots[tx->sendq.posted & tx->slot_mask] = (struct tx_slot){.bounce = bounce};
	if (bounce != NULL)
		weir_count(tx->slot_bytes, tx->bounce_size);
	sendq_post(&tx->sendq, 1, wr->flags & WEIR_WR_SIGNAL);
	if (wr->flags & WEIR_WR_SIGNAL)
		chan_tx_cover_tail(tx);
	weir_count(tx->counters.tx_doorbells, 1);
	return true;
}

/* An empty WRITE needs nothing of the peer. The queue has room whenever it has a tail. */
bool
chan_tx_retire(struct chan_tx *tx)
{
	struct weir_send_wr marker = {.opcode = WEIR_OP_WRITE, .flags = WEIR_WR_SIGNAL};

	if (sendq_tail(&tx->sendq) == 0)
		return true;
	RTE_ASSERT(sendq_has_control_room(&tx->sendq));
	if (!chan_tx_post_one(tx, &marker, NULL))
		return false;
	weir_count(tx->counters.tx_retires, 1);
	return true;
}

/* Traffic that signals by itself needs no marker. */
static void
tx_check_tail(struct weir_timer *timer)
{
	struct chan_tx *tx = container_of(timer, struct chan_tx, retire);

	if (tx->tail_buffers == 0)
		return;
	if (tx->sendq.signalled != tx->signalled_at_check) {
		chan_tx_arm_retire(tx);
		return;
	}
	tx->duties |= TX_DUTY_RETIRE;
	weir_stage_schedule(&tx->stage);
}

void
chan_tx_arm_retire(struct chan_tx *tx)
{
	tx->signalled_at_check = tx->sendq.signalled;
	weir_timer_arm(&tx->stage.poller->wheel, &tx->retire, 0, tx_check_tail);
}
