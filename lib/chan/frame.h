/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_FRAME_H
#define WEIR_FRAME_H

/* Building one frame's work request: inline, straight from the message, or in a copy. */

#include "chan/tx.h"

struct frame {
	struct weir_sge sges[CHAN_SGES_MAX];
	struct tx_slot hold;
	uint16_t messages; /* That end in this frame. */
	bool bounced;
	uint32_t length;	 /* Of the messages' bytes in it. */
	struct tx_cursor before; /* To go back to, if the post refuses it. */
	uint8_t trailer[WEIR_TRAILER_MAX];
};

static inline bool
frame_is_one_segment(const struct rte_mbuf *message)
{
	return message->nb_segs == 1 && message->pkt_len == message->data_len;
}

/* Whether the chain is what its pkt_len and nb_segs say. */
bool frame_chain_is_sound(const struct rte_mbuf *message);

/*
 * Each returns false, with nothing changed, if it needs a bounce buffer and there
 * is none. "word" is the credit word without its type.
 */

/* The next frame of messages[0], at the stage's cursor, which moves on. */
bool frame_build_message(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
			 struct rte_mbuf *message, uint32_t word);

/*
 * As many of the messages as fit and are sound. Also returns false if that is fewer than two;
 * the frame's "bounce" is NULL only if there was none.
 */
bool frame_build_packed(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
			struct rte_mbuf *const *messages, uint16_t count, uint32_t word);

/* A frame of Weir's own. Here "word" has its type. */
bool frame_build_bytes(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		       const void *bytes, uint32_t length, uint32_t word);

/* Control frames need no bounce buffer, so that a shortage of those never ends a channel. */
void frame_build_control(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
			 uint32_t word);

/* The word goes in the trailer, as the peer has not yet said that it takes immediates. */
void frame_build_hello(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		       const struct wire_hello *hello, uint32_t word);

/* The common case, in a few instructions: one segment, one frame and an immediate. */
static inline bool
frame_build_simple(const struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		   struct rte_mbuf *message, uint32_t word)
{
	uint32_t length = message->pkt_len;
	bool is_inline = length <= tx->max_inline;

	if (unlikely(message->nb_segs != 1 || length > tx->terms.first || length == 0 ||
		     !tx->use_imm))
		return false;
	frame->sges[0].addr = rte_pktmbuf_mtod(message, void *);
	frame->sges[0].length = length;
	if (!is_inline && !weir_port_find_key(tx->port, &frame->sges[0]))
		return false;
	frame->hold = (struct tx_slot){.message = is_inline ? NULL : message};
	frame->messages = 1;
	frame->bounced = false;
	frame->length = length;
	frame->before.sent = 0;
	wr->sges = frame->sges;
	wr->nb_sges = 1;
	wr->opcode = WEIR_OP_SEND;
	wr->flags = WEIR_WR_IMM | (is_inline ? WEIR_WR_INLINE : 0);
	wr->imm = rte_cpu_to_be_32(wire_word_typed(word, WIRE_WHOLE));
	return true;
}

#endif /* WEIR_FRAME_H */
