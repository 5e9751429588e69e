/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Messages on their way to the send queue. A burst goes to the device at once, as
 * far as the windows allow; a bounded rest waits for the stage's next turn.
 */

#include "chan/chan.h"
#include "chan/frame.h"

#define BATCH_MAX 32
#define PACK_WAITS_MAX 256

/* The queue takes no further message once it holds this much. */
#define QUEUE_BYTES_MAX (256 << 10)

/* Buffers that come back this soon are reused while the cache still has them. */
#define SIGNAL_BYTES (32 << 10)

/* Frames that share a doorbell. Building one changes nothing that cannot be undone. */
struct batch {
	uint16_t count;
	uint16_t messages;
	uint32_t held_buffers;
	uint32_t held_bytes;
	uint32_t smallest_pool;
	struct weir_send_wr wrs[BATCH_MAX];
	struct frame frames[BATCH_MAX];
};

static inline void
batch_note_held(struct batch *batch, const struct rte_mbuf *mbuf, uint32_t bytes)
{
	batch->held_buffers += mbuf->nb_segs;
	batch->held_bytes += bytes;
	batch->smallest_pool = RTE_MIN(batch->smallest_pool, mbuf->pool->size);
}

static inline bool
message_is_sendable(const struct chan_tx *tx, const struct rte_mbuf *message)
{
	return message->pkt_len <= tx->terms.max_message &&
	       (likely(frame_is_one_segment(message)) || frame_chain_is_sound(message));
}

static inline bool
batch_build_unpacked(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		     struct rte_mbuf *message, uint32_t word)
{
	/* A queued message was checked on its way in; tx_enqueue() explains a refusal. */
	if (tx->cursor.sent == 0 && tx->queued == 0 && unlikely(!message_is_sendable(tx, message)))
		return false;
	if (frame_build_simple(tx, frame, wr, message, word) ||
	    frame_build_message(tx, frame, wr, message, word))
		return true;
	tx->obstacle = WEIR_STALL_BUFFERS;
	weir_stage_schedule(&tx->stage);
	return false;
}

/*
 * A frame that would only wait in the device had better wait here, until its messages can be
 * packed. But a stuck peer may have the buffers, so it does that only for so many turns.
 */
static __rte_cold void
batch_wait_to_pack(struct chan_tx *tx, struct batch *batch)
{
	if (tx->pack_waits == PACK_WAITS_MAX ||
	    batch->frames[batch->count].length >= tx->qp->dev->caps.max_copy)
		return;
	tx->pack_waits += batch->count == 0;
	batch->wrs[batch->count].flags |= WEIR_WR_COPY;
}

static inline bool
batch_add(struct chan_tx *tx, struct batch *batch, struct rte_mbuf **messages, uint16_t count,
	  uint32_t word)
{
	struct frame *frame = &batch->frames[batch->count];
	struct weir_send_wr *wr = &batch->wrs[batch->count];
	bool packs = count > 1 && messages[0]->pkt_len < tx->terms.pack_below &&
		     messages[1]->pkt_len < tx->terms.pack_below;

	if (packs && frame_build_packed(tx, frame, wr, messages, count, word)) {
		tx->pack_waits = 0;
	} else {
		bool lacks_buffer = packs && frame->hold.bounce == NULL;

		if (!batch_build_unpacked(tx, frame, wr, messages[0], word))
			return false;
		if (unlikely(lacks_buffer))
			batch_wait_to_pack(tx, batch);
	}
	batch->count++;
	batch->messages += frame->messages;
	wr->id = tx->stage.tag | (uint16_t)(tx->sendq.posted + batch->count);
	if (frame->hold.message != NULL)
		batch_note_held(batch, frame->hold.message, frame->hold.message->pkt_len);
	if (frame->hold.bounce != NULL)
		batch_note_held(batch, frame->hold.bounce, frame->length);
	return true;
}

/* All the poller's unsignalled tails together stay under half of any pool that they draw on. */
static inline bool
batch_needs_signal(const struct chan_tx *tx, const struct batch *batch)
{
	return batch->held_buffers > 0 &&
	       (tx->tail_bytes + batch->held_bytes >= SIGNAL_BYTES ||
		chan_tx_bounces_are_scarce(tx) ||
		2 * (tx->stage.poller->unsignalled_buffers + batch->held_buffers) >=
			batch->smallest_pool);
}

static __rte_cold void
batch_undo(struct chan_tx *tx, struct batch *batch, uint16_t posted)
{
	chan_tx_post_refused(tx);
	tx->cursor = batch->frames[posted].before;
	while (batch->count > posted) {
		const struct frame *frame = &batch->frames[--batch->count];

		batch->messages -= frame->messages;
		if (frame->hold.bounce != NULL)
			chan_tx_free_bounce(tx, frame->hold.bounce);
	}
}

/* Each posted frame's slot takes what the device still needs, and the rest is freed. */
static inline void
batch_commit(struct chan_tx *tx, const struct batch *batch, struct rte_mbuf **messages)
{
	struct weir_tx_counters *counters = &tx->counters;
	uint64_t slot_bytes = 0;

	for (uint16_t i = 0; i < batch->count; i++) {
		const struct frame *frame = &batch->frames[i];

		tx->slots[(tx->sendq.posted + i) & tx->slot_mask] = frame->hold;
		slot_bytes += chan_tx_slot_bytes(tx, &frame->hold);
		if (frame->messages > 1) {
			weir_pool_free_burst(messages, frame->messages);
			weir_count(counters->tx_packed_frames, 1);
		} else if (frame->messages == 1 && frame->hold.message == NULL) {
			rte_pktmbuf_free(messages[0]);
		}
		messages += frame->messages;
		if (batch->wrs[i].flags & WEIR_WR_INLINE)
			weir_count(counters->tx_inline_frames, 1);
		if (frame->bounced)
			weir_count(counters->tx_bounced_frames, 1);
		weir_count(counters->tx_bytes, frame->length);
	}
	weir_count(counters->tx_messages, batch->messages);
	weir_count(tx->slot_bytes, slot_bytes);
}

static inline void
tx_note_posted(struct chan_tx *tx, union credit_news news, uint16_t frames, bool signalled)
{
	weir_count(tx->counters.tx_frames, frames);
	weir_count(tx->counters.tx_doorbells, 1);
	tx->stage.poller->pace.moved_data = true;
	chan_tx_spend_credit(tx, news, frames);
	sendq_post(&tx->sendq, frames, signalled);
	if (signalled)
		chan_tx_cover_tail(tx);
}

static inline void
tx_extend_tail(struct chan_tx *tx, const struct batch *batch)
{
	tx->tail_buffers += batch->held_buffers;
	tx->tail_bytes += batch->held_bytes;
	tx->stage.poller->unsignalled_buffers += batch->held_buffers;
	if (!weir_timer_is_armed(&tx->retire))
		chan_tx_arm_retire(tx);
}

/* Returns whether the device took all of it. */
static inline bool
batch_post(struct chan_tx *tx, struct batch *batch, struct rte_mbuf **messages,
	   union credit_news news, bool signal)
{
	uint16_t posted;
	bool whole;

	if (signal)
		batch->wrs[batch->count - 1].flags |= WEIR_WR_SIGNAL;
	posted = tx->qp->post_send(tx->qp, batch->wrs, batch->count);
	whole = posted == batch->count;
	if (unlikely(!whole)) {
		batch_undo(tx, batch, posted);
		if (posted == 0)
			return false;
		signal = false;
	}
	batch_commit(tx, batch, messages);
	tx_note_posted(tx, news, posted, signal);
	if (!signal && batch->held_buffers > 0)
		tx_extend_tail(tx, batch);
	return whole;
}

/* Builds and posts one batch, which is left in "batch". Returns whether another may follow. */
static inline bool
tx_send_batch(struct chan_tx *tx, struct batch *batch, struct rte_mbuf **messages, uint16_t count)
{
	union credit_news news = chan_news(chan_of_tx(tx));
	uint16_t credit = credit_data_room(&tx->credit, news);
	uint16_t until_signal = sendq_until_signal(&tx->sendq);
	uint16_t room = RTE_MIN(RTE_MIN(credit, until_signal), BATCH_MAX);
	uint32_t word = wire_word(news);
	bool built;

	batch->count = batch->messages = 0;
	batch->held_buffers = batch->held_bytes = 0;
	batch->smallest_pool = UINT32_MAX;
	if (unlikely(credit == 0)) {
		weir_count(tx->counters.tx_no_credit, 1);
		tx->obstacle = WEIR_STALL_CREDIT;
		return false;
	}
	if (unlikely(sendq_data_room(&tx->sendq) == 0)) {
		tx->obstacle = WEIR_STALL_SENDQ;
		return false;
	}
	do
		built = batch_add(tx, batch, messages + batch->messages, count - batch->messages,
				  word | wire_word_demand(credit - batch->count));
	while (built && batch->messages < count && batch->count < room);
	return batch->count > 0 &&
	       batch_post(tx, batch, messages, news,
			  batch->count == until_signal || batch_needs_signal(tx, batch)) &&
	       built;
}

/* Returns how many messages went whole. The cursor says how much of the next one did. */
static uint16_t
tx_send(struct chan_tx *tx, struct rte_mbuf **messages, uint16_t count)
{
	struct batch batch;
	uint16_t sent = 0;
	bool more;

	do {
		more = tx_send_batch(tx, &batch, messages + sent, count - sent);
		sent += batch.messages;
	} while (more && sent < count);
	return sent;
}

/*
 * A lone inline message, which is what latency is made of: tx_send() without the
 * batch. Returns false, with nothing done, wherever more thought is needed.
 */
static inline bool
tx_send_lone(struct chan_tx *tx, struct rte_mbuf *message)
{
	union credit_news news = chan_news(chan_of_tx(tx));
	const struct weir_sge sge = {rte_pktmbuf_mtod(message, void *), message->data_len, 0};
	bool signal = sendq_until_signal(&tx->sendq) == 1;
	const struct weir_send_wr wr = {
		.id = tx->stage.tag | (uint16_t)(tx->sendq.posted + 1),
		.sges = &sge,
		.nb_sges = 1,
		.opcode = WEIR_OP_SEND,
		.flags = WEIR_WR_IMM | WEIR_WR_INLINE | (signal ? WEIR_WR_SIGNAL : 0),
		.imm = rte_cpu_to_be_32(wire_word_typed(wire_word(news), WIRE_WHOLE)),
	};

	if (sge.length - 1 >= tx->lone_max || !frame_is_one_segment(message) || tx->queued != 0 ||
	    credit_data_room(&tx->credit, news) <= WIRE_WANTS_MORE_CREDITS ||
	    sendq_data_room(&tx->sendq) == 0)
		return false;
	if (unlikely(tx->qp->post_send(tx->qp, &wr, 1) == 0)) {
		chan_tx_post_refused(tx);
		return false;
	}
	tx->slots[tx->sendq.posted & tx->slot_mask] = (struct tx_slot){NULL, NULL};
	tx_note_posted(tx, news, 1, signal);
	weir_count(tx->counters.tx_inline_frames, 1);
	weir_count(tx->counters.tx_messages, 1);
	weir_count(tx->counters.tx_bytes, sge.length);
	rte_pktmbuf_free_seg(message);
	return true;
}

bool
chan_tx_has_room(const struct chan_tx *tx)
{
	return tx->queued < tx->queue_size && tx->queued_bytes < QUEUE_BYTES_MAX;
}

static __rte_cold void
message_refuse(const struct chan_tx *tx, const struct rte_mbuf *message)
{
	if (message->pkt_len > tx->terms.max_message)
		weir_fail(EMSGSIZE,
			  "a message of %u bytes is over the peer's limit of %u, which "
			  "follows from its max_message and memory, and the smaller frame_size",
			  message->pkt_len, tx->terms.max_message);
	else
		weir_fail(EINVAL, "an mbuf chain disagrees with its pkt_len or nb_segs");
}

void
chan_tx_note_stall(struct chan_tx *tx)
{
	bool waits = tx->queued > 0 || chan_transfers_wait(&tx->transfers);

	weir_stall_set(&tx->stall, waits ? tx->obstacle : WEIR_STALL_NONE);
}

/*
 * Sets rte_errno if it takes fewer than "count". The array is twice the queue's
 * size, so that it is compacted rarely and never wraps.
 */
static uint16_t
tx_enqueue(struct chan_tx *tx, struct rte_mbuf **messages, uint16_t count)
{
	uint16_t taken = 0;

	if (tx->queue_start > tx->queue_size) {
		memmove(tx->queue, tx->queue + tx->queue_start,
			tx->queued * sizeof(struct rte_mbuf *));
		tx->queue_start = 0;
	}
	for (; taken < count; taken++) {
		if (messages[taken]->pkt_len <= tx->terms.max_message && !chan_tx_has_room(tx)) {
			tx->duties |= TX_DUTY_WRITABLE;
			rte_errno = EAGAIN;
			break;
		}
		if (unlikely(!message_is_sendable(tx, messages[taken]))) {
			message_refuse(tx, messages[taken]);
			break;
		}
		tx->queue[tx->queue_start + tx->queued] = messages[taken];
		weir_count(tx->queued, 1);
		weir_count(tx->queued_bytes, messages[taken]->pkt_len);
	}
	chan_tx_note_stall(tx);
	return taken;
}

bool
chan_tx_send_queued(struct chan_tx *tx, uint16_t count)
{
	uint64_t bytes_before = tx->counters.tx_bytes - tx->cursor.sent;
	uint16_t sent = tx_send(tx, tx->queue + tx->queue_start, count);

	/* The messages are freed by now, so their lengths come from the count. */
	weir_count(tx->queued_bytes, bytes_before - (tx->counters.tx_bytes - tx->cursor.sent));
	weir_count(tx->queued, -sent);
	tx->queue_start += sent;
	return sent == count;
}

void
chan_tx_drop_queued(struct chan_tx *tx)
{
	rte_pktmbuf_free_bulk(tx->queue + tx->queue_start, tx->queued);
	tx->discarded = tx->queued;
	weir_publish(tx->queued, 0);
	weir_publish(tx->queued_bytes, 0);
}

int
chan_tx_refuse(struct chan_tx *tx)
{
	if ((tx->duties & TX_DUTY_CLOSE) || tx->done || chan_is_ending(chan_of_tx(tx)))
		return weir_fail(EPIPE, "the channel is closing or closed");
	rte_errno = EAGAIN;
	return -EAGAIN;
}

static __rte_noinline uint16_t
tx_burst(struct chan_tx *tx, struct rte_mbuf **mbufs, uint16_t count)
{
	uint16_t taken = likely(tx->queued == 0 && count > 0) ? tx_send(tx, mbufs, count) : 0;

	return likely(taken == count) ? taken
				      : taken + tx_enqueue(tx, mbufs + taken, count - taken);
}

uint16_t
weir_tx_burst(struct weir_chan *chan, struct rte_mbuf **mbufs, uint16_t count)
{
	struct chan_tx *tx = &chan->tx;

	if (weir_check_unforked() < 0)
		return 0;
	if (unlikely(chan_is_ending(chan) || !tx->accepting)) {
		chan_tx_refuse(tx);
		return 0;
	}
	if (unlikely(tx->duties & TX_DUTY_TRANSFERS))
		return tx_enqueue(tx, mbufs, count);
	return count == 1 && tx_send_lone(tx, mbufs[0]) ? 1 : tx_burst(tx, mbufs, count);
}
